"""The job that reads the name captions in some frames of a file. Workers import this module."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from models.arrays import Pixels
from models.boxes import compute_pairwise_iom
from streamer.hints.caption_layout import TextLine, match_captions
from streamer.library.captions import Caption
from streamer.media.types import Box, Frame, MediaKind
from streamer.packs.interface import PackSpec
from streamer.packs.ocr_models import OcrModels, load_text_reader
from streamer.vision.types import TextRegion
from streamer.workers.jobs import load_frame

if TYPE_CHECKING:
    from streamer.packs.ocr import TextReader

# The frame is scaled so that the smallest region is this high, within limits on the frame's longer side.
DETECTION_LINE_HEIGHT_PX = 10
MIN_DETECTION_SIDE_PX, MAX_DETECTION_SIDE_PX = 480, 1280
CONTEXT_HEIGHT = 0.09  # The fraction of the frame that is also read above and below the regions.
MAX_LINE_ASPECT_RATIO = 32
MAX_LINES_PER_FRAME = 100
MIN_LINE_PROBABILITY = 0.85
MIN_REGION_IOM = 0.3
MAX_PLATE_DEVIATION = 8  # Of the pixels around a line, from their median.
MIN_PLATE_FRACTION = 0.75
JPEG_QUALITY = 80


class CaptionFrame(NamedTuple):
    """A frame to read: its time, the regions that passed the text gate, and the boxes of its faces by track id."""

    time_s: float
    regions: list[TextRegion]
    faces: dict[int, Box]


def read_captions(
    path: Path, kind: MediaKind, frames: list[CaptionFrame], models: OcrModels, pack_spec: PackSpec
) -> list[Caption] | None:
    """Return the captions in `frames` of the file at `path`, or None if this machine needs `models.contents`."""
    if (reader := load_text_reader(models, pack_spec)) is None:
        return None
    return [caption for frame in frames for caption in read_frame(reader, load_frame(path, kind, frame.time_s), frame)]


def read_frame(reader: TextReader, frame: Frame, request: CaptionFrame) -> list[Caption]:
    """Return the captions in `frame`, which is the one that `request` describes."""
    from streamer.vision.face_sample import encode_jpeg

    regions_by_box = {
        box: _find_region(box, request.regions)
        for box in _detect_lines(reader, frame, [region.box for region in request.regions])
    }

    def recognize_lines(*, is_static: bool) -> list[TextLine]:
        boxes = [box for box, region in regions_by_box.items() if bool(region) == is_static][:MAX_LINES_PER_FRAME]
        images = ((box, _render_line(frame, box)) for box in boxes)
        return [
            TextLine(text, box, is_static, _has_plate(image))
            for box, image in images
            for text, probability in [reader.recognize_line(image)]
            if probability >= MIN_LINE_PROBABILITY
        ]

    lines = recognize_lines(is_static=True)
    if not match_captions(lines, request.faces):
        return []
    captions = []
    for track_id, line, name, is_certain, is_bare in match_captions(
        lines + recognize_lines(is_static=False), request.faces
    ):
        region = regions_by_box[line.box]
        assert region is not None
        jpeg = encode_jpeg(_render_line(frame, line.box), JPEG_QUALITY)
        captions.append(Caption(track_id, *name, is_certain, line.text, jpeg, request.time_s, region.end_s, is_bare))
    return captions


def _detect_lines(reader: TextReader, frame: Frame, region_boxes: Sequence[Box]) -> list[Box]:
    """Return the lines in the horizontal band around `region_boxes`, except those too long for a caption."""
    top = max(0.0, min(box[1] for box in region_boxes) - CONTEXT_HEIGHT)
    bottom = min(1.0, max(box[1] + box[3] for box in region_boxes) + CONTEXT_HEIGHT)
    scale = DETECTION_LINE_HEIGHT_PX / (min(box[3] for box in region_boxes) * frame.size_px[1])
    scale = min(max(scale, MIN_DETECTION_SIDE_PX / max(frame.size_px)), MAX_DETECTION_SIDE_PX / max(frame.size_px))
    width_px, height_px = (side * scale for side in frame.size_px)
    size_px = max(1, round(width_px)), max(1, round(height_px * (bottom - top)))
    return [
        (left / width_px, top + line_top / height_px, width / width_px, height / height_px)
        for left, line_top, width, height in reader.detect_lines(
            frame.render_region((0, top, 1, bottom - top), size_px)
        )
        if width <= MAX_LINE_ASPECT_RATIO * height
    ]


def _find_region(box: Box, regions: Sequence[TextRegion]) -> TextRegion | None:
    overlaps = compute_pairwise_iom(np.array([box]), np.array([region.box for region in regions]))[0]
    return regions[int(overlaps.argmax())] if overlaps.max() >= MIN_REGION_IOM else None


def _render_line(frame: Frame, box: Box) -> Pixels:
    from streamer.packs.ocr import LINE_HEIGHT_PX

    aspect_ratio = box[2] * frame.size_px[0] / (box[3] * frame.size_px[1])
    return frame.render_region(box, (round(LINE_HEIGHT_PX * aspect_ratio), LINE_HEIGHT_PX))


def _has_plate(image: Pixels) -> bool:
    """Return True if most pixels just above or just below the text in `image` have one color."""
    rows = image[[3, -4]].astype(np.int16)
    is_uniform = np.abs(rows - np.median(rows, axis=1, keepdims=True)).max(axis=2) <= MAX_PLATE_DEVIATION
    return bool(is_uniform.mean(axis=1).max() >= MIN_PLATE_FRACTION)
