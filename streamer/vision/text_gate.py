"""A cheap test for lines of text, which selects the frames that OCR reads.

A line is a horizontal run of high-contrast strokes. In a video it must also be static, which excludes tickers, rolling
credits and most textures.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from models.arrays import Pixels
from streamer.media.frame import DecodedFrame
from streamer.media.types import FULL_FRAME_BOX, Frame, Size
from streamer.vision.types import ScoredFaceSample, TextRegion, Tracklet

SAMPLE_INTERVAL_S = 1.0
MAX_IMAGE_SIDE_PX = 960
MIN_EDGE_CONTRAST = 52
MIN_LINE_HEIGHT_PX, MAX_LINE_HEIGHT_PX = 5, 56
MIN_LINE_ASPECT_RATIO, MAX_LINE_ASPECT_RATIO = 3.0, 45.0
MIN_STROKE_COUNT = 8
MIN_STROKES_PER_HEIGHT = 1.3
# The edges of horizontal strokes relative to those of vertical ones. Stripes, railings and book spines have few.
MIN_HORIZONTAL_EDGE_RATIO = 0.45
# The edge density just above and below a line, relative to that inside it. A texture continues there.
MAX_MARGIN_DENSITY_RATIO = 0.3
MIN_STATIC_EDGE_IOU = 0.6

_WORD_GAP_KERNEL = np.ones((1, 15), np.uint8)
_MIN_LINE_KERNEL = np.ones((3, 25), np.uint8)

type _Rectangle = tuple[int, int, int, int]  # Left, top, width and height, in pixels.


@dataclass
class _Line:
    rectangle: _Rectangle
    edges: Pixels
    start_s: float
    end_s: float


class TextGate:
    """Samples the frames of one chunk or photo, and records where and when they show a line of text."""

    def __init__(self) -> None:
        self._visible_lines: list[_Line] = []
        self._regions: list[TextRegion] = []
        self._image_shape: tuple[int, ...] = ()
        self._next_sample_s = -math.inf
        self._sample_count = 0

    def observe_frames(self, frames: Iterable[DecodedFrame]) -> Iterator[Frame]:
        """Yield `frames`, and sample one of them every SAMPLE_INTERVAL_S."""
        for frame in frames:
            if frame.time_s >= self._next_sample_s:
                self._add_sample(frame.time_s, frame.render_luma(_get_image_size(frame)))
            yield frame

    def observe_photo(self, frame: Frame) -> None:
        """Take `frame` as the only sample."""
        image = frame.render_region(FULL_FRAME_BOX, _get_image_size(frame))
        self._add_sample(frame.time_s, np.asarray(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)))

    def _add_sample(self, time_s: float, luma: Pixels) -> None:
        """Extend the lines that `luma` still shows, end the others, and start those that are new."""
        edges = _find_edges(luma[:, 2:], luma[:, :-2])
        previous_lines, self._visible_lines = self._visible_lines, []
        for line in previous_lines:
            if edges.shape == self._image_shape and _is_static(line, edges):
                line.end_s = time_s
                self._visible_lines.append(line)
            elif line.end_s > line.start_s:
                self._regions.append(self._to_region(line))
        self._visible_lines += [
            _Line(rectangle, _crop_image(edges, rectangle).copy(), time_s, time_s)
            for rectangle in _find_lines(luma, edges)
            if not any(_is_same_line(rectangle, line.rectangle) for line in self._visible_lines)
        ]
        self._image_shape, self._next_sample_s = edges.shape, time_s + SAMPLE_INTERVAL_S
        self._sample_count += 1

    def list_regions(self, tracklets: Sequence[Tracklet[ScoredFaceSample]]) -> list[TextRegion]:
        """Return the static lines that are on screen with, and below the center of, a face of `tracklets`."""
        lines = [line for line in self._visible_lines if line.end_s > line.start_s or self._sample_count == 1]
        faces = [(boxes[0, 0], boxes[-1, 0], boxes[0, 2] + boxes[0, 4] / 2) for boxes in (t.boxes for t in tracklets)]
        return [
            region
            for region in self._regions + [self._to_region(line) for line in lines]
            if any(start <= region.end_s and end >= region.start_s and y < region.box[1] for start, end, y in faces)
        ]

    def _to_region(self, line: _Line) -> TextRegion:
        (left, top, width, height), (height_px, width_px) = line.rectangle, self._image_shape
        box = left / width_px, top / height_px, width / width_px, height / height_px
        return TextRegion(line.start_s, line.end_s, box)


def _get_image_size(frame: Frame) -> Size:
    scale = min(1.0, MAX_IMAGE_SIDE_PX / max(frame.size_px))
    return max(3, round(frame.size_px[0] * scale)), max(3, round(frame.size_px[1] * scale))


def _find_edges(image: Pixels, shifted_image: Pixels) -> Pixels:
    """Return 1 where the two images differ by more than MIN_EDGE_CONTRAST, and 0 elsewhere."""
    return np.asarray(cv2.threshold(cv2.absdiff(image, shifted_image), MIN_EDGE_CONTRAST, 1, cv2.THRESH_BINARY)[1])


def _crop_image(image: Pixels, rectangle: _Rectangle) -> Pixels:
    left, top, width, height = rectangle
    return image[max(top, 0) : max(top + height, 0), left : left + width]


def _find_lines(luma: Pixels, edges: Pixels) -> Iterator[_Rectangle]:
    joined = cv2.erode(cv2.dilate(edges, _WORD_GAP_KERNEL), _MIN_LINE_KERNEL)
    for contour in cv2.findContours(joined, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
        left, top, width, height = cv2.boundingRect(contour)
        rectangle = max(left - 5, 0), max(top - 1, 0), width + 10, height + 2  # Reverts the net erosion.
        if _is_text(luma, edges, rectangle):
            yield rectangle


def _is_text(luma: Pixels, edges: Pixels, rectangle: _Rectangle) -> bool:
    left, top, width, height = rectangle
    if not MIN_LINE_HEIGHT_PX <= height <= MAX_LINE_HEIGHT_PX:
        return False
    if not MIN_LINE_ASPECT_RATIO <= width / height <= MAX_LINE_ASPECT_RATIO:
        return False
    line_edges = _crop_image(edges, rectangle)
    middle_rows = line_edges[height // 3 : height - height // 3]
    stroke_count = np.count_nonzero(middle_rows[:, 1:] > middle_rows[:, :-1]) / len(middle_rows)
    if stroke_count < max(MIN_STROKE_COUNT, MIN_STROKES_PER_HEIGHT * width / height):
        return False
    edge_count, padded = np.count_nonzero(line_edges), _crop_image(luma, (left, top - 1, width, height + 2))
    if np.count_nonzero(_find_edges(padded[2:], padded[:-2])) < MIN_HORIZONTAL_EDGE_RATIO * edge_count:
        return False
    margins = (_crop_image(edges, (left, margin_top, width, 2)) for margin_top in (top - 3, top + height + 1))
    return bool(max(map(np.count_nonzero, margins)) / 2 <= MAX_MARGIN_DENSITY_RATIO * edge_count / height)


def _is_static(line: _Line, edges: Pixels) -> bool:
    current = _crop_image(edges, line.rectangle)
    return bool(np.count_nonzero(current & line.edges) >= MIN_STATIC_EDGE_IOU * np.count_nonzero(current | line.edges))


def _is_same_line(rectangle: _Rectangle, other: _Rectangle) -> bool:
    """Return True if `other` covers nearly all the width of `rectangle`, and its middle row."""
    (left, top, width, height), (other_left, other_top, other_width, other_height) = rectangle, other
    overlap_px = min(left + width, other_left + other_width) - max(left, other_left)
    return overlap_px >= 0.8 * width and other_top <= top + height / 2 <= other_top + other_height
