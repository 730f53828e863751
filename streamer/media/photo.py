"""Decodes photo files."""

import contextlib
import io
import math
from collections.abc import Iterator
from pathlib import Path

from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from models.arrays import Pixels
from streamer.errors import LimitError, UnreadableError, is_resource_error
from streamer.media.image_io import PILLOW_ERRORS, is_animation, list_pages, open_image, read_exif_tag
from streamer.media.jpeg_xl import JpegXlImageFile
from streamer.media.memory import check_memory_budget, fits_memory_budget
from streamer.media.metadata import is_camera_photo, normalize_tag_text, read_photo_date, read_photo_title
from streamer.media.photo_color import find_color_conversion, find_icc_transform
from streamer.media.photo_frame import Jpeg, PhotoFrame, StoredImage, get_array_size
from streamer.media.pixels import convert_array_to_rgb, decode_rgb
from streamer.media.raw import RawImageFile, is_raw_file
from streamer.media.types import (
    MAX_PHOTO_PIXELS,
    Frame,
    MediaInfo,
    MediaKind,
    Orientation,
    Size,
    check_image_size,
)

# A JPEG is first decoded at half size if its long side keeps this length. The search for small faces needs that much.
_MIN_DOWNSCALED_SIDE_PX = 1800
_HEADER_BYTES = 1 << 14
_MIN_FULL_PREVIEW_SCALE = 0.9
_ASPECT_RATIO_TOLERANCE = 0.02
_IDENTITY = Orientation()


class _PartialDecodeError(Exception):
    """Decoding failed in a format whose rows before the error can be recovered."""


def detect_media_kind(path: str | Path) -> MediaKind:
    """Return "photo" if the content of `path` is a still image, else "video", which the video reader validates."""
    try:
        with open_image(path) as image:
            is_moving = is_animation(image) and len(list_pages(image)) == 1
            is_heif_sequence = getattr(image, "custom_mimetype", None) in ("image/heic-sequence", "image/heif-sequence")
            return "video" if is_moving or is_heif_sequence else "photo"
    except PILLOW_ERRORS as error:
        if is_resource_error(error):
            raise
        with contextlib.suppress(*PILLOW_ERRORS):
            if is_raw_file(path):
                return "photo"  # `open_photo` raises the error.
        return "video"


def open_photo(
    path: str | Path, page_index: int = 0, default_orientation: Orientation = _IDENTITY
) -> tuple[MediaInfo, Frame]:
    """Decode one page of a photo, and return its metadata and its frame. A `page_index` past the end gives the last.

    `default_orientation` applies to the first page if the file has no orientation of its own.

    Not thread-safe: it sets Pillow's process-wide LOAD_TRUNCATED_IMAGES while it reads a truncated photo.

    Raises:
        UnreadableError: The format is unknown, or no part of the page can be decoded.
        LimitError: The size exceeds `MAX_PHOTO_PIXELS`, `MAX_SIDE_PX` or the memory budget.
    """
    try:
        with contextlib.suppress(_PartialDecodeError):
            return _read_photo(Path(path), page_index, default_orientation, corruption=None)
        with _allow_truncated_images():
            return _read_photo(
                Path(path), page_index, default_orientation, corruption="the photo is truncated or corrupt"
            )
    except UnidentifiedImageError as error:
        raise UnreadableError("the file is not a photo of a known format") from error
    except PILLOW_ERRORS as error:
        reason = getattr(error, "strerror", None) or normalize_tag_text(str(error))
        raise UnreadableError(f"the photo cannot be read: {reason}") from error


@contextlib.contextmanager
def _allow_truncated_images() -> Iterator[None]:
    """The flag suppresses decoder errors in every format, so it is set only after a strict decode has failed."""
    ImageFile.LOAD_TRUNCATED_IMAGES = True
    try:
        yield
    finally:
        ImageFile.LOAD_TRUNCATED_IMAGES = False


def _read_photo(
    path: Path, page_index: int, default_orientation: Orientation, corruption: str | None
) -> tuple[MediaInfo, Frame]:
    with open_image(path) as image:
        pages = list_pages(image)
        page_index = min(page_index, len(pages) - 1)
        image.seek(pages[page_index])
        check_image_size(*image.size, MAX_PHOTO_PIXELS)
        if isinstance(image, RawImageFile):
            frame, corruption = _decode_raw_frame(image, path, corruption)
        elif isinstance(image, JpegXlImageFile):
            frame = _decode_jpeg_xl_frame(image, path)
            corruption = "only the first frame of an animated JPEG XL is read" if image.is_animated else corruption
        else:
            frame = _decode_frame(image, path)
        if page_index == 0 and _read_orientation(image) == _IDENTITY == Orientation.from_exif(
            image.info.get("original_orientation")
        ):
            frame.set_orientation(default_orientation)
        info = MediaInfo(
            "photo",
            *frame.size_px,
            captured_at=read_photo_date(image),
            title=read_photo_title(image),
            corruption=corruption,
            page_count=len(pages),
            is_camera_photo=is_camera_photo(image),
        )
    frame.time_s = float(page_index)
    return info, frame


def _decode_frame(image: Image.Image, path: Path) -> PhotoFrame:
    size_px = image.size  # A downscaled decode changes it.
    if image.format == "JPEG":
        header, stored_image = b"", _decode_jpeg(path.read_bytes(), image, path)
    else:
        with path.open("rb") as file:
            header = file.read(_HEADER_BYTES)
        stored_image = StoredImage(_decode_with_pillow(image, path, header))
        size_px = image.size if image.format == "HEIF" else size_px  # libheif may correct the size of the header.
    return PhotoFrame(stored_image, size_px, _read_orientation(image), find_color_conversion(image, header))


def _decode_jpeg(data: bytes, image: Image.Image, path: Path) -> StoredImage:
    """Decode `data`, which is open as `image`, at a reduced size if it is large."""
    # A progressive decode keeps every coefficient, in 16 bits.
    coefficient_bytes = 2 * len(image.getbands()) if image.info.get("progressive") else 0
    fixed_bytes = coefficient_bytes + len(data) / math.prod(image.size)
    factor = 1 if fits_memory_budget(image.size, fixed_bytes + 7) else 2
    check_memory_budget(image.size, fixed_bytes + 7 / factor**2, "this type of JPEG")
    jpeg = Jpeg(data, image.width, is_half_size_only=factor == 2)
    if image.mode == "RGB" or not find_icc_transform(image, image.mode):
        # simplejpeg rejects a file with any defect. Pillow then decodes what it can.
        with contextlib.suppress(ValueError):
            width_px = jpeg.select_width_px(_MIN_DOWNSCALED_SIDE_PX * image.width / max(image.size))
            return StoredImage(jpeg.decode(width_px), jpeg)
    image.draft(None, (max(1, image.width // factor), max(1, image.height // factor)))
    return StoredImage(_decode_with_pillow(image, path, b""))


def _decode_embedded_jpeg(data: bytes, path: Path) -> tuple[StoredImage, Size]:
    with Image.open(io.BytesIO(data), formats=["JPEG"]) as image:
        size_px = image.size
        check_image_size(*size_px, MAX_PHOTO_PIXELS)
        return _decode_jpeg(data, image, path), size_px


def _decode_with_pillow(image: Image.Image, path: Path, header: bytes) -> Pixels:
    try:
        return decode_rgb(image, path, header)
    except OSError as error:
        if image.format in ("JPEG", "PNG") and not ImageFile.LOAD_TRUNCATED_IMAGES and not is_resource_error(error):
            raise _PartialDecodeError from error
        raise


def _decode_jpeg_xl_frame(image: JpegXlImageFile, path: Path) -> PhotoFrame:
    decoded = image.decode()
    if isinstance(decoded, bytes):
        (stored_image, size_px), orientation = _decode_embedded_jpeg(decoded, path), _read_orientation(image)
    else:  # libjxl has applied the orientation.
        stored_image = StoredImage(convert_array_to_rgb(decoded))
        size_px, orientation = get_array_size(decoded), Orientation()
    return PhotoFrame(stored_image, size_px, orientation, find_color_conversion(image, b""))


def _decode_raw_frame(image: RawImageFile, path: Path, corruption: str | None) -> tuple[PhotoFrame, str | None]:
    """Return the full-size preview; else the developed sensor data; else a smaller preview and the reason."""
    orientation = _read_orientation(image)
    preview, preview_size_px = _decode_raw_preview(image, path)
    preview_frame = None
    if preview:
        upright_size_px = orientation.transform_size(image.size)
        if _has_same_aspect_ratio(preview_size_px, image.size):
            preview_frame = PhotoFrame(preview, image.size, orientation)
        elif _has_same_aspect_ratio(preview_size_px, upright_size_px):  # Some cameras store it upright.
            preview_frame = PhotoFrame(preview, upright_size_px, Orientation())
        if preview_frame and image.is_supported and max(preview_size_px) >= _MIN_FULL_PREVIEW_SCALE * max(image.size):
            return preview_frame, corruption
    try:
        rgb = image.develop()
    except (OSError, LimitError) as error:
        if not preview or is_resource_error(error):
            raise
        reason = f"only the preview of {preview_size_px[0]}x{preview_size_px[1]} is read: {error}"
        return preview_frame or PhotoFrame(preview, preview_size_px, orientation), reason
    size_px = image.size if _has_same_aspect_ratio(get_array_size(rgb), image.size) else get_array_size(rgb)
    return PhotoFrame(StoredImage(rgb), size_px, orientation), corruption


def _decode_raw_preview(image: RawImageFile, path: Path) -> tuple[StoredImage | None, Size]:
    preview = image.extract_preview()
    if isinstance(preview, bytes):
        with contextlib.suppress(_PartialDecodeError, *PILLOW_ERRORS):
            return _decode_embedded_jpeg(preview, path)
    elif preview is not None:
        return StoredImage(preview), get_array_size(preview)
    return None, (0, 0)


def _has_same_aspect_ratio(first: Size, second: Size) -> bool:
    return math.isclose(first[0] * second[1], second[0] * first[1], rel_tol=_ASPECT_RATIO_TOLERANCE)


def _read_orientation(image: Image.Image) -> Orientation:
    """Call after decoding: some Pillow plugins apply the orientation themselves and then remove the tag."""
    return Orientation.from_exif(read_exif_tag(image, ExifTags.Base.Orientation))
