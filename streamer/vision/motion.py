"""Whole-frame analysis on thumbnails: exposure normalization, signatures, cut candidates and frame differencing.

A thumbnail is a (36, 64, 3) YUV image.
"""

import collections
import math
from typing import NamedTuple, Self

import cv2
import numpy as np

from models.arrays import Floats, Pixels
from streamer.media.types import Frame
from streamer.vision.config import ShotConfig
from streamer.vision.signature import GRID_SHAPE, GRID_SIZE, HISTOGRAM_BINS

# Exposure normalization lets the thresholds of a well-lit scene apply to a dark one.
BLACK_LUMA = 16
NEUTRAL_CHROMA = 128
EXPOSURE_GRID_SIZE = (16, 9)  # Columns and rows, of cells large enough to average out noise.
# The luma range runs from the darkest cell to this upper quantile, which a lamp or a caption is too small to reach.
HIGHLIGHT_FRACTION = 0.1
TARGET_LUMA_RANGE = 60
NOISE_LUMA_RANGE = 4
MAX_CONTRAST_GAIN = 4.0  # A higher gain would make a slow fade look like a cut.
TARGET_PEAK_LEVEL = 128
MAX_BRIGHTNESS_GAIN = 8.0

MAX_UNCHANGED_DIFFERENCE = 10  # Between two thumbnails, in each channel.

# Natural colors occupy the middle of the chroma range, so that range is expanded over the histogram bins.
_CHROMA_LUT = np.clip((np.arange(256) - 128) * 3 + 112, 0, 255)
_HISTOGRAM_LUT = np.dstack([np.clip(np.arange(256) - BLACK_LUMA, 0, 255), _CHROMA_LUT, _CHROMA_LUT]).astype(np.uint8)
# Fixed noise, one bin wide. Without it, a slight change moves a whole flat region into the next bin.
_DITHER = np.random.default_rng(0).integers(0, 256 // np.array(HISTOGRAM_BINS), (36, 64, 3)).astype(np.uint8)


class AnalyzedFrame(NamedTuple):
    """A frame with its thumbnail and its (SIGNATURE_SIZE,) signature."""

    frame: Frame
    thumbnail: Pixels
    signature: Pixels

    @classmethod
    def from_frame(cls, frame: Frame) -> Self:
        thumbnail = frame.render_thumbnail()
        return cls(frame, thumbnail, compute_signature(thumbnail))

    @property
    def time_s(self) -> float:
        return self.frame.time_s


class CutCandidateDetector:
    """Causal, high-recall cut detector. `ShotDetector` confirms its candidates about 2.5 s later."""

    def __init__(self, config: ShotConfig) -> None:
        self._config = config
        self._previous_signature: Pixels | None = None
        # Recent (time, distance) pairs. A chunk may start during motion, so some motion is assumed.
        self._distances = collections.deque([(-math.inf, config.min_candidate_distance)] * 2)
        self._motion = config.min_candidate_distance

    @property
    def has_fast_motion(self) -> bool:
        """Whether the whole image moves fast, as in a pan."""
        return self._motion > self._config.fast_motion_distance

    def process_frame(self, time_s: float, signature: Pixels) -> bool:
        """Return True if the frame with this `signature` may start a new shot."""
        previous_signature, self._previous_signature = self._previous_signature, signature
        if previous_signature is None:
            return True
        config, motion = self._config, self._motion
        distance = compute_pair_distance(previous_signature, signature)
        self._distances.append((time_s, distance))
        window_start_s = time_s - config.motion_window_s
        while len(self._distances) > config.motion_window_frames and self._distances[0][0] < window_start_s:
            self._distances.popleft()
        # Take the second largest: a single large distance is a cut, not motion.
        self._motion = sorted(recent_distance for _, recent_distance in self._distances)[-2]
        threshold = min(config.candidate_motion_ratio * motion, motion + 2 * config.min_candidate_distance)
        return distance > max(config.min_candidate_distance, threshold)


def stretch_contrast(thumbnail: Pixels) -> Pixels:
    """Increase the contrast of a dark or flat `thumbnail`; highlights may clip. Return any other one unchanged."""
    luma = np.sort(cv2.resize(thumbnail, EXPOSURE_GRID_SIZE, interpolation=cv2.INTER_AREA)[..., 0], axis=None)
    min_luma = max(BLACK_LUMA, int(luma[0]))
    luma_range = int(luma[-round(HIGHLIGHT_FRACTION * len(luma))]) - min_luma
    # A blank frame stays blank: its noise changes at every keyframe, and would be detected as cuts if amplified.
    gain = min(MAX_CONTRAST_GAIN, TARGET_LUMA_RANGE / max(luma_range, 1), luma_range - NOISE_LUMA_RANGE)
    if gain <= 1:
        return thumbnail
    offsets = (1 - gain) * np.array([min_luma, NEUTRAL_CHROMA, NEUTRAL_CHROMA])
    return np.asarray(cv2.transform(thumbnail, np.column_stack([gain * np.eye(3), offsets])), np.uint8)


def normalize_brightness(image: Pixels) -> Pixels:
    """Amplify a BGR `image` whose maximum is below TARGET_PEAK_LEVEL. A face in a spotlight therefore never clips."""
    gain = min(MAX_BRIGHTNESS_GAIN, TARGET_PEAK_LEVEL / max(int(image.max()), 1))
    return np.asarray(cv2.convertScaleAbs(image, alpha=gain), np.uint8) if gain > 1 else image


def compute_signature(thumbnail: Pixels) -> Pixels:
    """Return the (SIGNATURE_SIZE,) signature of `thumbnail`."""
    thumbnail = stretch_contrast(thumbnail)
    luma_grid = cv2.resize(thumbnail, GRID_SHAPE[::-1], interpolation=cv2.INTER_AREA)[..., 0]
    dithered = cv2.add(cv2.LUT(thumbnail, _HISTOGRAM_LUT), _DITHER)
    counts = cv2.calcHist([dithered], [0, 1, 2], None, HISTOGRAM_BINS, [0, 256] * 3).ravel()
    histogram_roots = np.sqrt(counts * (255**2 * 3 / thumbnail.size))
    return np.concatenate([luma_grid.ravel(), histogram_roots.round().astype(np.uint8)])


def compute_pair_distance(first: Pixels, second: Pixels) -> float:
    """Return `signature.compute_distance` for a single pair, five times as fast as the NumPy version."""
    luma_distance = cv2.norm(first[:GRID_SIZE], second[:GRID_SIZE], cv2.NORM_L1) / GRID_SIZE
    histogram_distance = cv2.norm(first[GRID_SIZE:], second[GRID_SIZE:], cv2.NORM_L2)
    return math.sqrt(luma_distance * histogram_distance / math.sqrt(2)) / 255


def find_motion_region(before: Pixels, after: Pixels, size_px: tuple[int, int]) -> Floats | None:
    """Return the (4,) bounding box of all changes between two thumbnails, or None if nothing changed.

    The box is in pixels of a frame whose width and height are `size_px`.
    """
    if cv2.norm(before, after, cv2.NORM_INF) <= MAX_UNCHANGED_DIFFERENCE:
        return None
    unchanged_mask = cv2.inRange(cv2.absdiff(before, after), np.zeros(3), np.full(3, float(MAX_UNCHANGED_DIFFERENCE)))
    cell_size_px = np.divide(size_px, after.shape[1::-1])
    return np.asarray(cv2.boundingRect(cv2.bitwise_not(unchanged_mask)) * np.tile(cell_size_px, 2), np.float32)


def measure_luma_change(before: Pixels, after: Pixels, box: Floats, size_px: tuple[int, int]) -> float:
    """Return the mean absolute luma difference of two thumbnails under `box`, or infinity if it is outside the frame.

    The (4,) `box` is in pixels of a frame whose width and height are `size_px`.
    """
    left, top, width, height = box.tolist()
    scale_x, scale_y = after.shape[1] / size_px[0], after.shape[0] / size_px[1]
    rows = slice(max(0, int(top * scale_y)), max(0, math.ceil((top + height) * scale_y)))
    columns = slice(max(0, int(left * scale_x)), max(0, math.ceil((left + width) * scale_x)))
    difference = cv2.absdiff(before, after)[rows, columns, 0]
    return float(difference.mean()) if difference.size else math.inf
