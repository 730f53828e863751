"""Configures Pillow and opens photo files with it. Pillow's parsers can crash, so use this only in a worker."""

import functools
import io
import math
import re
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pillow_heif
from PIL import (
    AvifImagePlugin,
    ExifTags,
    Image,
    Jpeg2KImagePlugin,
    JpegImagePlugin,
    PcxImagePlugin,
    PsdImagePlugin,
    TiffImagePlugin,
    WebPImagePlugin,
)

from streamer.errors import LimitError, UnreadableError
from streamer.media import jpeg_xl
from streamer.media.raw import XMP_PATTERN, RawImageFile, is_raw_file
from streamer.media.types import MAX_PAGE_COUNT, MIN_STILL_DURATION_S, Orientation, PhotoHeader

# What Pillow raises on a corrupt file. A tag of the wrong type or length surfaces as one of the last three.
PILLOW_ERRORS = (
    OSError,
    ValueError,
    SyntaxError,
    EOFError,
    RuntimeError,
    struct.error,
    LookupError,
    TypeError,
    AttributeError,
)
_JPEG_SIGNATURE = b"\xff\xd8\xff"
# Imported explicitly: given a format whose plugin is not loaded, `Image.open` would import all forty plugins.
_EXTRA_PLUGINS = (
    WebPImagePlugin.WebPImageFile,
    Jpeg2KImagePlugin.Jpeg2KImageFile,
    PsdImagePlugin.PsdImageFile,
    PcxImagePlugin.PcxImageFile,
)
_FORMATS = (
    *("JPEG", "PNG", "HEIF", "AVIF", "TIFF", "JPEGXL", "BMP", "GIF", "PPM"),
    *(str(plugin.format) for plugin in _EXTRA_PLUGINS),
)
_JP2_EXIF_UUID = b"uuidJpgTiffExif->JP2"
_JP2_SEARCHED_BYTES = 1 << 18
_PSD_RESOURCE_IDS = {"exif": 1058, "xmp": 1060}
_AVIF_EXIF_ITEM_PATTERN = re.compile(rb"(infe.{8}(?:..)?)Exif", re.DOTALL)
# The TIFF tags that Pillow parses while it opens a page, although the pixels do not depend on them.
_OPTIONAL_TIFF_TAGS: dict[int, type | tuple[type, ...]] = {
    ExifTags.Base.NewSubfileType: int,
    ExifTags.Base.Orientation: int,
    ExifTags.Base.XResolution: (TiffImagePlugin.IFDRational, int, float),
    ExifTags.Base.YResolution: (TiffImagePlugin.IFDRational, int, float),
    ExifTags.Base.ResolutionUnit: int,
    ExifTags.Base.InterColorProfile: bytes,
    ExifTags.Base.XMLPacket: (bytes, tuple),
}
_MAX_BRIEF_ANIMATION_FRAMES = 10
_MAX_BRIEF_ANIMATION_PIXELS = 12_500_000  # Pillow takes up to 20 bytes a pixel to composite frames.
_TIFF_THUMBNAIL_OR_MASK = 0b101  # Bits of NewSubfileType.


def _omit_corrupt_tags(exif: Image.Exif, *tags: ExifTags.Base) -> Image.Exif:
    for tag in tags:
        try:
            exif.get(tag)
        except PILLOW_ERRORS:
            del exif[tag]
    return exif


class _TolerantJpegImageFile(JpegImagePlugin.JpegImageFile):
    """Accepts a JPEG with corrupt resolution tags. An MPO file opens as its first JPEG."""

    def getexif(self) -> Image.Exif:
        """Omit unparsable resolution tags: Pillow reads them while opening, and would reject the whole file."""
        return _omit_corrupt_tags(super().getexif(), ExifTags.Base.XResolution, ExifTags.Base.ResolutionUnit)


class _TolerantTiffImageFile(TiffImagePlugin.TiffImageFile):
    """Accepts a TIFF with corrupt optional tags, and leaves its pixels as stored."""

    def getexif(self) -> Image.Exif:
        """Omit an unparsable orientation, which Pillow reads while opening."""
        return _omit_corrupt_tags(super().getexif(), ExifTags.Base.Orientation)

    def _setup(self) -> None:
        if not isinstance(self.info.get("xmp", b""), bytes):
            del self.info["xmp"]
        self.info.pop("icc_profile", None)  # Of the previous page.
        for tag, expected_type in _OPTIONAL_TIFF_TAGS.items():
            with suppress(*PILLOW_ERRORS):
                if tag not in self.tag_v2 or isinstance(self.tag_v2[tag], expected_type):
                    continue
            del self.tag_v2[tag]
        super()._setup()
        assert self._tile_size is not None
        self._size = self._tile_size

    def load_end(self) -> None:
        """Skip Pillow's transposition, which copies the image."""


class _TolerantAvifImageFile(AvifImagePlugin.AvifImageFile):
    """Accepts an AVIF with corrupt EXIF."""

    def _open(self) -> None:
        try:
            super()._open()
        except PILLOW_ERRORS:
            assert self.fp is not None
            self.fp.seek(0)
            # libavif ignores an item of an unknown type. The orientation is a property of the image, so it remains.
            content = _AVIF_EXIF_ITEM_PATTERN.sub(rb"\1skip", self.fp.read(), count=1)
            file, self.fp = self.fp, io.BytesIO(content)
            try:
                super()._open()
            finally:
                self.fp = file


@functools.cache
def configure_pillow() -> None:
    """Register the openers of this package and of HEIF, and disable Pillow's size limit, once per process."""
    pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False, decode_threads=1)
    Image.register_open("JPEG", _TolerantJpegImageFile, lambda prefix: prefix.startswith(_JPEG_SIGNATURE))
    Image.register_open("TIFF", _TolerantTiffImageFile, TiffImagePlugin._accept)
    Image.register_open("AVIF", _TolerantAvifImageFile, AvifImagePlugin._accept)
    Image.register_open("JPEGXL", jpeg_xl.JpegXlImageFile, lambda prefix: prefix.startswith(jpeg_xl.SIGNATURES))
    # Pillow's default rejects a phone's 200 megapixels. `MAX_PHOTO_PIXELS` is checked before decoding instead.
    Image.MAX_IMAGE_PIXELS = None


@contextmanager
def open_image(path: str | Path) -> Iterator[Image.Image]:
    """Open a photo of a supported format without decoding it. Raises one of `PILLOW_ERRORS`."""
    configure_pillow()
    with (
        warnings.catch_warnings(action="ignore"),
        RawImageFile(path) if is_raw_file(path) else Image.open(path, formats=_FORMATS) as image,
    ):
        if image.format == "JPEG2000":
            _load_jp2_metadata(image, Path(path))
        elif isinstance(image, PsdImagePlugin.PsdImageFile):
            resources = {resource_id: data for resource_id, _, data in image.resources}
            image.info |= {key: resources[number] for key, number in _PSD_RESOURCE_IDS.items() if number in resources}
        yield image


def _load_jp2_metadata(image: Image.Image, path: Path) -> None:
    with path.open("rb") as file:
        header = file.read(_JP2_SEARCHED_BYTES)
    if exif := header.partition(_JP2_EXIF_UUID)[2]:
        image.info["exif"] = exif
    if match := XMP_PATTERN.search(header):
        image.info["xmp"] = match[0]


def is_animation(image: Image.Image) -> bool:
    """Return whether `image` is a GIF, PNG, WebP or AVIF with several frames."""
    return image.format in ("GIF", "PNG", "WEBP", "AVIF") and getattr(image, "is_animated", False)


def _is_too_brief_to_track(animation: Image.Image) -> bool:
    if (
        math.prod(animation.size) > _MAX_BRIEF_ANIMATION_PIXELS
        or getattr(animation, "n_frames", 1) > _MAX_BRIEF_ANIMATION_FRAMES
    ):
        return False
    animation.load()  # WebP and AVIF report a frame's duration only after decoding it.
    return bool(animation.info.get("duration", 0) / 1000 <= MIN_STILL_DURATION_S)


def list_pages(image: Image.Image) -> list[int]:
    """Return the frame numbers of the pages of the newly opened `image`, the primary one first.

    TIFF, HEIF and an animation that is too brief for tracking have several. Thumbnails and masks are not pages.

    Raises:
        LimitError: There are more than `MAX_PAGE_COUNT`.
    """
    first_frame = image.tell()
    if is_animation(image) and _is_too_brief_to_track(image):
        return list(range(getattr(image, "n_frames", 1)))
    if image.format == "HEIF":
        return list(dict.fromkeys([first_frame, *range(getattr(image, "n_frames", 1))]))
    if not isinstance(image, TiffImagePlugin.TiffImageFile) or not image.is_animated:
        return [first_frame]
    frames = []
    assert image.fp is not None
    image.fp.seek(0)
    # A separate directory is read, because `image.seek` fails on a page in an unsupported mode.
    tags = TiffImagePlugin.ImageFileDirectory_v2(image.fp.read(16 if image.tag_v2._bigtiff else 8))
    visited_offsets: set[int] = set()
    while tags.next and tags.next not in visited_offsets:
        if len(visited_offsets) == MAX_PAGE_COUNT:
            raise LimitError(f"the file exceeds the limit of {MAX_PAGE_COUNT:,} pages")
        visited_offsets.add(tags.next)
        is_page = True
        with suppress(*PILLOW_ERRORS, OverflowError):
            image.fp.seek(tags.next)
            tags.load(image.fp)
            is_page = not tags.get(ExifTags.Base.NewSubfileType, 0) & _TIFF_THUMBNAIL_OR_MASK
        if is_page:
            frames.append(len(visited_offsets) - 1)
    return frames or [first_frame]


def read_exif_tag(image: Image.Image, tag: ExifTags.Base, ifd: ExifTags.IFD | None = None) -> object:
    """Return the value of `tag` in `ifd` (by default IFD0), or None if it is absent or cannot be parsed."""
    try:
        exif = image.getexif()
        return (exif if ifd is None else exif.get_ifd(ifd)).get(tag)
    except PILLOW_ERRORS:
        return None


def read_photo_header(path: Path) -> PhotoHeader:
    """Return the stored size, orientation and embedded XMP of a photo. Raises `UnreadableError`."""
    try:
        with open_image(path) as image:
            image.seek(list_pages(image)[0])
            xmp_packet = image.info.get("xmp") or b""
            # The HEIF plugin reports the upright size, and resets the orientation tag.
            exif_value = image.info.get("original_orientation") or read_exif_tag(image, ExifTags.Base.Orientation)
            orientation = Orientation.from_exif(exif_value)
            size_px = orientation.transform_size(image.size) if image.format == "HEIF" else image.size
    except PILLOW_ERRORS as error:
        raise UnreadableError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
    return PhotoHeader(size_px, orientation, xmp_packet)
