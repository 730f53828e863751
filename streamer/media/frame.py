"""A decoded video frame that converts only the requested regions from YUV."""

import functools
import re
import struct
from typing import NamedTuple, Self

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange

from models.arrays import Pixels
from streamer.media.color import BT601, BT709, BT2020, HLG, PQ, ColorFormat
from streamer.media.transform import Plane, apply_orientation, render_upright_region, resample_region
from streamer.media.types import FULL_FRAME_BOX, THUMBNAIL_SIZE_PX, Box, Orientation, Size

_PLANAR_YUV_PATTERN = re.compile(r"yuv[aj]?4\d\dp(?:\d+le)?")
# The keys are the MatrixCoefficients values of ITU-T H.273.
_LUMA_WEIGHTS_BY_MATRIX = {1: BT709, 5: BT601, 6: BT601, 7: BT709, 9: BT2020, 10: BT2020}


class DisplayProperties(NamedTuple):
    """The transform from a stream's stored frames to its displayed frames."""

    orientation: Orientation = Orientation()
    pixel_aspect_ratio: float = 1.0

    @classmethod
    def from_stream(cls, stream: av.VideoStream, av_frame: av.VideoFrame) -> Self:
        """Read the properties from `stream` and one of its frames.

        Call it once per stream: accessing side data keeps `av_frame` alive until the next garbage collection.
        """
        matrix = av_frame.side_data.get("DISPLAYMATRIX")
        orientation = Orientation.from_display_matrix(struct.unpack("9i", bytes(matrix))) if matrix else Orientation()
        return cls(orientation, float(stream.sample_aspect_ratio or 1))


class DecodedFrame:
    """Implements `Frame` for an `av.VideoFrame`."""

    def __init__(self, av_frame: av.VideoFrame, time_s: float, display: DisplayProperties) -> None:
        self.time_s = time_s
        self._av_frame = av_frame
        self._display = display
        self._cached_planes: tuple[list[Plane], ColorFormat] | None = None

    @property
    def size_px(self) -> Size:
        """Displayed width and height."""
        width_px = max(1, round(self._av_frame.width * self._display.pixel_aspect_ratio))
        return self._display.orientation.transform_size((width_px, self._av_frame.height))

    def render_thumbnail(self) -> Pixels:
        """Return the full frame as (36, 64, 3) YUV."""
        planes, color_format = self._get_planes()
        orientation = self._display.orientation
        size_px = orientation.transform_size(THUMBNAIL_SIZE_PX)
        resized_planes = [cv2.resize(plane, size_px, interpolation=cv2.INTER_LINEAR) for plane in planes]
        return apply_orientation(color_format.to_limited_range_yuv(*resized_planes), orientation)

    def render_region(self, box: Box, size_px: Size) -> Pixels:
        """Return `box` scaled to `size_px`, as (height, width, 3) BGR. The area outside the frame is black."""
        return render_upright_region(box, size_px, self._display.orientation, self._render_stored_region)

    def render_luma(self, size_px: Size) -> Pixels:
        """Return the full frame's Y plane scaled to `size_px`, in 8 bits. Its range and transfer are not converted."""
        (luma, *_), color_format = self._get_planes()
        orientation = self._display.orientation
        resized = resample_region(luma, FULL_FRAME_BOX, orientation.transform_size(size_px))
        return apply_orientation(color_format.to_uint8(resized), orientation)

    def get_passthrough_frame(self) -> av.VideoFrame | None:
        """Return the decoder's frame if it is upright, progressive, planar, limited-range SDR BT.709; else None."""
        av_frame, (_, color_format) = self._av_frame, self._get_planes()
        needs_conversion = (
            color_format.luma_weights != BT709
            or color_format.is_full_range
            or color_format.hdr_transfer is not None
            or self._display.orientation != Orientation()
            or av_frame.interlaced_frame
            or not _PLANAR_YUV_PATTERN.fullmatch(av_frame.format.name)
        )
        return None if needs_conversion else av_frame

    def _render_stored_region(self, box: Box, size_px: Size) -> Pixels:
        planes, color_format = self._get_planes()
        return color_format.to_bgr(*(resample_region(plane, box, size_px) for plane in planes))

    def _get_planes(self) -> tuple[list[Plane], ColorFormat]:
        """Return views of the Y, U and V planes, and their color format."""
        if self._cached_planes is None:
            av_frame, transfer = self._av_frame, self._av_frame.color_trc
            # Only one field is used: the two are captured at different times, which causes combing on motion.
            row_step = 2 if av_frame.interlaced_frame and av_frame.height >= 4 else 1
            if not _PLANAR_YUV_PATTERN.fullmatch(pixel_format := av_frame.format.name):
                av_frame = _to_planar_yuv(av_frame)
                pixel_format = av_frame.format.name
            # Players assume BT.709 for untagged video of 720p and above.
            is_hd = av_frame.width >= 1280 or av_frame.height > 576
            color_format = _get_color_format(pixel_format, av_frame.colorspace, av_frame.color_range, transfer, is_hd)
            dtype, item_bytes = (np.uint8, 1) if color_format.bit_depth == 8 else (np.uint16, 2)
            planes = [
                np.ndarray(
                    shape=(plane.height // row_step, plane.width),
                    dtype=dtype,
                    buffer=memoryview(plane),
                    strides=(plane.line_size * row_step, item_bytes),
                )
                for plane in av_frame.planes[:3]
            ]
            self._cached_planes = planes, color_format
        return self._cached_planes


@functools.cache
def _get_color_format(pixel_format: str, matrix: int, color_range: int, transfer: int, is_hd: bool) -> ColorFormat:
    depth_match = re.search(r"p(\d+)", pixel_format)
    return ColorFormat(
        luma_weights=_LUMA_WEIGHTS_BY_MATRIX.get(matrix, BT709 if is_hd else BT601),
        is_full_range=color_range == ColorRange.JPEG or pixel_format.startswith("yuvj"),
        bit_depth=int(depth_match[1]) if depth_match else 8,
        hdr_transfer=transfer if transfer in (PQ, HLG) else None,
    )


def _to_planar_yuv(av_frame: av.VideoFrame) -> av.VideoFrame:
    """Convert an uncommon pixel format: RGB, grayscale, palette, or the packed YUV of webcams."""
    if av_frame.format.is_rgb or av_frame.format.has_palette:
        return av_frame.reformat(format="yuv444p", dst_colorspace="ITU709", dst_color_range="MPEG", threads=1)
    return av_frame.reformat(format="yuv420p", threads=1)
