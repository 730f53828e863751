"""Reads camera RAW and DNG files through LibRaw."""

import contextlib
import io
import itertools
import math
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING

from PIL import ExifTags, Image, ImageFile

from models.arrays import Pixels
from streamer.media.file_types import RAW_EXTENSIONS, get_extension
from streamer.media.memory import check_memory_budget, fits_memory_budget
from streamer.media.types import Size

if TYPE_CHECKING:
    import rawpy

_HEADER_BYTES = 1 << 20
_MAX_SEARCHED_BYTES, _MAX_JPEG_COUNT = 32 << 20, 64  # Limits of the search for a preview without LibRaw.
_JPEG_START_PATTERN = re.compile(rb"\xff\xd8\xff[\xc0\xc4\xdb\xe0-\xef]")
# CR2, CR3, CRW, RAF, ORF, RW2, MRW and X3F.
_SIGNATURE_PATTERN = re.compile(
    rb"II\*\0.{4}CR|.{4}ftypcrx |II.{4}HEAPCCDR|FUJIFILM|IIR[OS]|MMOR|IIU\0|\0MRM|FOVb", re.DOTALL
)
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*")
_OTHER_PHOTO_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG")
# RAF has the EXIF of a JPEG, MRW has a TTW block, and CR3 has IFD0 in the box CMT1 and the Exif IFD in CMT2.
_IFD0_PATTERN = re.compile(rb"(?:Exif\0\0|\0TTW.{4}|CMT1)(?=II\*\0|MM\0\*)", re.DOTALL)
_CR3_EXIF_PATTERN = re.compile(rb"CMT2(?=II\*\0|MM\0\*)")
XMP_PATTERN = re.compile(rb"<x:xmpmeta.*?</x:xmpmeta>", re.DOTALL)
_EXIF_ORIENTATION_BY_FLIP = (1, 2, 4, 3, 5, 8, 6, 7)
# Bytes per pixel of the sensor data, LibRaw's working image and the result.
_MOSAIC_BYTES_PER_PIXEL = 2 + 8 + 3
_LINEAR_BYTES_PER_PIXEL = 8 + 8 + 3


def is_raw_file(path: str | Path) -> bool:
    """Return whether the signature, the TIFF tags or else the extension of `path` denote camera RAW."""
    with Path(path).open("rb") as file:
        header = file.read(16)
        if _SIGNATURE_PATTERN.match(header):
            return True
        if get_extension(path) in RAW_EXTENSIONS:
            return not header.startswith(_OTHER_PHOTO_SIGNATURES)
        if not header.startswith(_TIFF_SIGNATURES):
            return False
        with warnings.catch_warnings(action="ignore"), contextlib.suppress(Exception):  # Any error of a corrupt tag.
            tags = _load_tiff_tags(file, header)
            # In NEF, ARW and similar files, IFD0 is a thumbnail whose SubIFDs hold the sensor data.
            has_sensor_ifd = ExifTags.Base.SubIFDs in tags and ExifTags.Base.Make in tags
            return ExifTags.Base.DNGVersion in tags or (has_sensor_ifd and tags.get(ExifTags.Base.NewSubfileType) == 1)
        return False


def _load_tiff_tags(file: IO[bytes], header: bytes) -> Image.Exif:
    """Read IFD0 regardless of the magic number in `header`, which ORF and RW2 change."""
    tags, is_little_endian = Image.Exif(), header.startswith(b"II")
    tags.endian = "<" if is_little_endian else ">"
    tags.load_from_fp(file, int.from_bytes(header[4:8], "little" if is_little_endian else "big"))
    return tags


def _find_largest_jpeg(file: IO[bytes]) -> tuple[Size, int] | None:
    """Return the size and the offset of the largest 8-bit color JPEG in `file`, which excludes sensor data."""
    file.seek(0)
    content, previews = file.read(_MAX_SEARCHED_BYTES), []
    for match in itertools.islice(_JPEG_START_PATTERN.finditer(content), _MAX_JPEG_COUNT):
        header = io.BytesIO(content[match.start() : match.start() + _HEADER_BYTES])
        with contextlib.suppress(Exception), Image.open(header, formats=["JPEG"]) as jpeg:  # Any error of a header.
            if jpeg.mode == "RGB":
                previews.append((jpeg.size, match.start()))
    return max(previews, key=lambda preview: math.prod(preview[0]), default=None)


class RawImageFile(ImageFile.ImageFile):
    """The header of a RAW file, as a Pillow image. Its size is the camera's default crop, before the orientation.

    Its methods raise `OSError` if LibRaw fails.

    Attributes:
        is_supported: False if LibRaw cannot open the file. Its size is then that of its largest embedded JPEG.
    """

    format = "RAW"

    def _open(self) -> None:
        self._mode = "RGB"
        self._tags = Image.Exif()
        with contextlib.suppress(Exception):  # Pillow raises many types on corrupt tags, which are optional.
            self._read_tags()
        self.is_supported = True
        try:
            self._read_libraw_header()
        except OSError:
            assert self.fp is not None
            if not (preview := _find_largest_jpeg(self.fp)):
                raise
            self.is_supported, (self._size, self._preview_offset) = False, preview

    def _read_libraw_header(self) -> None:
        with self._open_libraw() as raw:
            sizes = raw.sizes
        left, top = sizes.crop_left_margin - sizes.left_margin, sizes.crop_top_margin - sizes.top_margin
        has_crop = (
            0 <= left < left + sizes.crop_width <= sizes.width and 0 <= top < top + sizes.crop_height <= sizes.height
        )
        self._sensor_size = sizes.width, sizes.height
        self._crop_origin = (left, top) if has_crop else (0, 0)
        self._size = (sizes.crop_width, sizes.crop_height) if has_crop else self._sensor_size
        self._tags[ExifTags.Base.Orientation] = _EXIF_ORIENTATION_BY_FLIP[sizes.flip % 8]

    def getexif(self) -> Image.Exif:
        """Return the camera's tags, with the orientation that LibRaw determined."""
        return self._tags

    def extract_preview(self) -> bytes | Pixels | None:
        """Return the largest preview, as JPEG or as (height, width, 3) RGB, or None if there is none."""
        if not self.is_supported:
            assert self.fp is not None
            self.fp.seek(self._preview_offset)
            return self.fp.read(_MAX_SEARCHED_BYTES)  # A decoder stops at the end of the image.
        with contextlib.suppress(OSError), self._open_libraw() as raw:
            data = raw.extract_thumb().data
            return data if isinstance(data, bytes) else data.copy() if data.shape[2] == 3 else None
        return None

    def develop(self) -> Pixels:
        """Demosaic the sensor data to (height, width, 3) RGB, at half size if the memory budget requires it."""
        import rawpy

        with self._open_libraw() as raw:
            if raw.raw_type == rawpy.RawType.Stack:
                check_memory_budget(self._sensor_size, _LINEAR_BYTES_PER_PIXEL, "linear RAW without a full preview")
            rgb = raw.postprocess(
                demosaic_algorithm=rawpy.DemosaicAlgorithm.LINEAR,
                half_size=not fits_memory_budget(self._sensor_size, _MOSAIC_BYTES_PER_PIXEL),
                use_camera_wb=True,
                user_flip=0,
            )
        rgb = rgb if rgb.shape[2] == 3 else rgb.repeat(3, axis=2)
        for factor in 1, 2:
            # Any other size means that LibRaw has resampled a sensor with diagonal or oblong pixels.
            if rgb.shape[1::-1] == tuple(-(-side // factor) for side in self._sensor_size):
                left, top, width, height = (value // factor for value in (*self._crop_origin, *self.size))
                return rgb[top : top + height, left : left + width]
        return rgb

    @contextlib.contextmanager
    def _open_libraw(self) -> Iterator[rawpy.RawPy]:
        import rawpy

        assert self.fp is not None
        try:
            # rawpy rejects a name that is not UTF-8, and LibRaw derives the names of companion files from it.
            with rawpy.imread(f"/dev/fd/{self.fp.fileno()}") as raw:
                yield raw
        except rawpy.LibRawUnsufficientMemoryError as error:
            raise MemoryError from error
        except (rawpy.LibRawError, NotImplementedError) as error:
            raise OSError("LibRaw does not support this camera or compression, or the file is corrupt") from error

    def _read_tags(self) -> None:
        assert self.fp is not None
        self.fp.seek(0)
        header = self.fp.read(_HEADER_BYTES)
        if header.startswith((b"II", b"MM")):
            self._tags = _load_tiff_tags(self.fp, header)
            if isinstance(xmp_packet := self._tags.get(ExifTags.Base.XMLPacket), bytes):
                self.info["xmp"] = xmp_packet
            return
        if match := XMP_PATTERN.search(header):
            self.info["xmp"] = match[0]
        if match := _IFD0_PATTERN.search(header):
            self._tags.load(header[match.end() :])
        if match := _CR3_EXIF_PATTERN.search(header):
            (exif_ifd := Image.Exif()).load(header[match.end() :])
            self._tags.get_ifd(ExifTags.IFD.Exif).update(exif_ifd)
