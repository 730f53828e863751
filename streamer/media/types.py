"""Data types and size limits of the media package. Imports no decoder, so any process can use it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol, Self

from models.arrays import Pixels
from streamer.errors import LimitError, UnreadableError
from streamer.media.dates import DateCandidate

Box = tuple[float, float, float, float]  # Left, top, width and height, as fractions of the image.
Size = tuple[int, int]  # Width and height in pixels.
MediaKind = Literal["video", "photo"]

FULL_FRAME_BOX: Box = (0.0, 0.0, 1.0, 1.0)
THUMBNAIL_SIZE_PX: Size = (64, 36)
# A video frame that is displayed for longer is a still image, as in a slide show or a screen recording.
MIN_STILL_DURATION_S = 0.4
SEGMENT_S = 1.024  # Of transcoded playback. A whole number of AAC frames at 48 kHz.
MAX_PHOTO_PIXELS = 250_000_000
MAX_VIDEO_PIXELS = 70_000_000
MAX_SIDE_PX = 65_535
MAX_PAGE_COUNT = 1000

# The keys under which the fields of `Chunk` are stored in scan checkpoints. They are part of the library format.
_CHUNK_KEY_BY_FIELD = {
    "start_s": "start_s",
    "end_s": "end_s",
    "seek_offset": "place",
    "start_keyframe_id": "start_key",
    "end_keyframe_id": "end_key",
}


class NoVideoStreamError(UnreadableError):
    """A valid file without a picture that can be decoded, such as audio. A directory scan skips it without failing."""


class OwnExportError(NoVideoStreamError):
    """A video that castlist exported. It is skipped too, because its people would be counted twice."""


class Frame(Protocol):
    """An upright image with square pixels. Pixel data is converted only on request."""

    @property
    def time_s(self) -> float:
        """Presentation time from the start of the file; for a live stream, seconds since the Unix epoch."""

    @property
    def size_px(self) -> Size:
        """Displayed width and height."""

    def render_thumbnail(self) -> Pixels:
        """Return the full frame as (36, 64, 3) YUV. Cheap enough to call on every frame."""

    def render_region(self, box: Box, size_px: Size) -> Pixels:
        """Return `box` scaled to `size_px`, as (height, width, 3) BGR. The area outside the frame is black."""


class Orientation(NamedTuple):
    """The transform from a stored image to the upright image: first the transposition, then the flips."""

    transpose: bool = False
    flip_x: bool = False
    flip_y: bool = False

    @classmethod
    def from_exif(cls, value: object) -> Self:
        """Convert an EXIF Orientation value. Anything but 2 to 8 gives the identity."""
        return cls(value in (5, 6, 7, 8), value in (2, 3, 6, 7), value in (3, 4, 7, 8))

    @classmethod
    def from_display_matrix(cls, matrix: Sequence[int]) -> Self:
        """Round FFmpeg's 3x3 display matrix, which maps (x, y) to (ax + cy, bx + dy), to a multiple of 90 degrees."""
        a, b, _, c, d = matrix[:5]
        return cls(True, c < 0, b < 0) if abs(b) > abs(a) else cls(False, a < 0, d < 0)

    def transform_size(self, size_px: Size) -> Size:
        """Convert a stored size to the upright size, or the reverse."""
        return (size_px[1], size_px[0]) if self.transpose else size_px

    def to_stored_box(self, upright_box: Box) -> Box:
        """Convert a box in the upright image to a box in the stored image."""
        left, top, width, height = upright_box
        left = 1 - left - width if self.flip_x else left
        top = 1 - top - height if self.flip_y else top
        return (top, left, height, width) if self.transpose else (left, top, width, height)

    def to_upright_box(self, stored_box: Box) -> Box:
        """Convert a box in the stored image to a box in the upright image."""
        inverse = self._replace(flip_x=self.flip_y, flip_y=self.flip_x) if self.transpose else self
        return inverse.to_stored_box(stored_box)


class PhotoHeader(NamedTuple):
    """The properties of a photo that XMP face regions depend on."""

    stored_size_px: Size  # Before `orientation` is applied.
    orientation: Orientation
    xmp_packet: bytes  # Empty if the photo has no embedded XMP.


class CaptureTags(NamedTuple):
    """The tags inside a file that identify its capture."""

    dates: list[DateCandidate]
    content_identifier: str | None = None  # Equal in the still and the movie of a Live Photo.
    exposure_key: str | None = None  # The camera model and the time of the exposure, which an edited copy keeps.
    person_names: Sequence[str] = ()  # The people that it is tagged with.
    keywords: Sequence[str] = ()


@dataclass(frozen=True)
class MediaInfo:
    """The result of probing a file. The size is that of the upright image with square pixels."""

    kind: MediaKind
    width_px: int
    height_px: int
    duration_s: float = 0.0
    frame_rate: str | None = None  # An exact ratio, such as "30000/1001".
    timecode: str | None = None  # Of the first frame. A semicolon before the frame number means drop-frame.
    captured_at: str | None = None  # ISO 8601.
    title: str | None = None
    corruption: str | None = None  # Why a part of the file is not indexed, such as a photo's rows or a second lens.
    page_count: int = 1  # Of a photo. The time of a page is its index.
    is_camera_photo: bool = False  # Its camera recorded the orientation, so it is almost certainly upright.


@dataclass(frozen=True)
class Chunk:
    """An independently decodable interval of a video. Its boundaries depend only on the file.

    Attributes:
        start_s: Presentation time of the first keyframe.
        end_s: `start_s` of the next chunk, or the duration of the video.
        seek_offset: Timestamp or byte offset to seek to. None to read from the start of the file.
        start_keyframe_id: Timestamp or byte offset of the first keyframe. None for the first chunk.
        end_keyframe_id: `start_keyframe_id` of the next chunk. None for the last chunk.
    """

    start_s: float
    end_s: float
    seek_offset: int | None = None
    start_keyframe_id: int | None = None
    end_keyframe_id: int | None = None

    def to_dict(self) -> dict[str, float | None]:
        """Return the JSON object that represents this chunk in a scan checkpoint."""
        return {key: getattr(self, field) for field, key in _CHUNK_KEY_BY_FIELD.items()}

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """The inverse of `to_dict`."""
        return cls(**{field: values[key] for field, key in _CHUNK_KEY_BY_FIELD.items()})


def check_image_size(width_px: int, height_px: int, max_pixels: int) -> None:
    """Raise `LimitError` if the image exceeds `max_pixels` or `MAX_SIDE_PX`. Call it before decoding."""
    if width_px * height_px > max_pixels:
        raise LimitError(
            f"the image size {width_px}x{height_px} exceeds the limit of {max_pixels // 1_000_000} megapixels"
        )
    if max(width_px, height_px) > MAX_SIDE_PX:
        raise LimitError(f"the image size {width_px}x{height_px} exceeds the limit of {MAX_SIDE_PX:,} pixels a side")
