"""Reads JPEG XL. pillow_jxl's own plugin decodes while it opens a file, before any size limit can be checked."""

import contextlib
import io
import struct
from collections.abc import Iterator
from typing import Any

import brotli
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile

from streamer.media.memory import check_memory_budget
from streamer.media.types import MAX_PHOTO_PIXELS, Size, check_image_size

_CODESTREAM_SIGNATURE = b"\xff\x0a"
SIGNATURES = (_CODESTREAM_SIGNATURE, b"\0\0\0\x0cJXL \r\n\x87\n")
_MAX_HEADER_BYTES = 64
_MAX_METADATA_BYTES = 16 << 20
_ASPECT_RATIOS = ((1, 1), (12, 10), (4, 3), (3, 2), (16, 9), (5, 4), (2, 1))
_DECODER_BYTES_PER_PIXEL = 2.5  # In addition to the output and its copy.


class _BitReader:
    """Reads the fields of ISO/IEC 18181-1, least significant bit first."""

    def __init__(self, data: bytes) -> None:
        self._bits = int.from_bytes(data, "little")

    def read_bits(self, count: int) -> int:
        value, self._bits = self._bits & ((1 << count) - 1), self._bits >> count
        return value

    def read_u32(self, *distributions: tuple[int, int]) -> int:
        """Read a selector of one of four (offset, bit count) `distributions`, and then the value."""
        offset, count = distributions[self.read_bits(2)]
        return offset + self.read_bits(count)

    def read_size(self) -> Size:
        is_small = self.read_bits(1)

        def read_side() -> int:
            return 8 * (self.read_bits(5) + 1) if is_small else self.read_u32((1, 9), (1, 13), (1, 18), (1, 30))

        height = read_side()
        if ratio_index := self.read_bits(3):
            numerator, denominator = _ASPECT_RATIOS[ratio_index - 1]
            return height * numerator // denominator, height
        return read_side(), height


class JpegXlImageFile(ImageFile.ImageFile):
    """The header of a JPEG XL file, as a Pillow image. Its size is that before the orientation."""

    format = "JXL"
    is_animated = False

    def _open(self) -> None:
        self._mode = "RGB"
        self._orientation, self._sample_bytes, self._channel_count = 1, 1, 3
        self._parse_header(self._read_boxes())

    def getexif(self) -> Image.Exif:
        """Return the tags, with the codestream's orientation, which overrides theirs."""
        exif = super().getexif()
        exif[ExifTags.Base.Orientation] = self._orientation
        return exif

    def decode(self) -> bytes | NDArray[Any]:
        """Return the JPEG that the file was losslessly converted from, or else its upright (h, w, channels) samples."""
        import pillow_jxl

        check_image_size(*self.size, MAX_PHOTO_PIXELS)
        output_bytes = self._channel_count * self._sample_bytes
        check_memory_budget(self.size, 2 * output_bytes + _DECODER_BYTES_PER_PIXEL, "this type of JPEG XL")
        assert self.fp is not None
        self.fp.seek(0)
        try:
            result: Any = pillow_jxl.Decoder(num_threads=0)(self.fp.read())
        except RuntimeError as error:  # Its message is advice on building libjxl.
            raise OSError("the JPEG XL data is truncated or corrupt") from error
        is_jpeg, header, data, icc_profile, _ = result
        if is_jpeg:
            with contextlib.suppress(OSError), Image.open(io.BytesIO(data), formats=["JPEG"]) as jpeg:
                self.info.update({key: jpeg.info[key] for key in ("exif", "xmp", "icc_profile") if key in jpeg.info})
            return bytes(data)
        self.info["icc_profile"] = bytes(icc_profile or b"")
        dtype = {"I;16": np.uint16, "F;16": np.float32, "F": np.float32}.get(header.mode, np.uint8)
        return np.frombuffer(data, dtype).reshape(header.height, header.width, -1)

    def _read_boxes(self) -> bytes:
        """Store the metadata boxes, and return the start of the codestream."""
        assert self.fp is not None
        header = self.fp.read(_MAX_HEADER_BYTES)
        if header.startswith(_CODESTREAM_SIGNATURE):
            return header
        header = b""
        for box_type, size_bytes in self._iterate_boxes():
            if box_type in (b"jxlc", b"jxlp") and len(header) < _MAX_HEADER_BYTES:
                header += self.fp.read(min(size_bytes, _MAX_HEADER_BYTES))[4 if box_type == b"jxlp" else 0 :]
            elif box_type in (b"Exif", b"xml ", b"brob"):
                self._store_metadata(box_type, self.fp.read(min(size_bytes, _MAX_METADATA_BYTES)))
        return header

    def _iterate_boxes(self) -> Iterator[tuple[bytes, int]]:
        """Yield the type and payload size of each box, with the file positioned at the payload."""
        assert self.fp is not None
        offset, file_bytes = 0, self.fp.seek(0, io.SEEK_END)
        while offset + 8 <= file_bytes:
            self.fp.seek(offset)
            size_bytes, box_type = struct.unpack(">I4s", self.fp.read(8))
            if size_bytes == 1:
                size_bytes = int.from_bytes(self.fp.read(8))
            offset = min(offset + size_bytes, file_bytes) if size_bytes >= 8 else file_bytes
            yield box_type, max(0, offset - self.fp.tell())

    def _store_metadata(self, box_type: bytes, payload: bytes) -> None:
        if box_type == b"brob":
            try:
                box_type, payload = (
                    payload[:4],
                    brotli.Decompressor().process(payload[4:], output_buffer_limit=_MAX_METADATA_BYTES),
                )
            except brotli.error:
                return
        if box_type == b"Exif":
            self.info["exif"] = payload[4 + int.from_bytes(payload[:4]) :] or payload
        elif box_type == b"xml ":
            self.info["xmp"] = payload

    def _parse_header(self, codestream: bytes) -> None:
        if not codestream.startswith(_CODESTREAM_SIGNATURE):
            raise OSError("the JPEG XL file has no codestream")
        reader = _BitReader(codestream[2:])
        self._size = reader.read_size()
        if reader.read_bits(1):  # all_default
            return
        if reader.read_bits(1):  # extra_fields
            self._orientation = reader.read_bits(3) + 1
            if reader.read_bits(1):  # have_intrinsic_size
                reader.read_size()
            has_preview = reader.read_bits(1)
            self.is_animated = not has_preview and bool(reader.read_bits(1))
            if has_preview or self.is_animated:
                self._sample_bytes, self._channel_count = 2, 4  # The fields that follow are not parsed.
                return
        if reader.read_bits(1):  # float_sample
            self._sample_bytes, self._channel_count = 4, 4
            return
        self._sample_bytes = 1 if reader.read_u32((8, 0), (10, 0), (12, 0), (1, 6)) <= 8 else 2
        reader.read_bits(1)  # modular_16bit_buffers
        self._channel_count += reader.read_u32((0, 0), (1, 0), (2, 4), (1, 12))
