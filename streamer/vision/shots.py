"""Shot boundary detection: cuts and gradual transitions in a sequence of frame signatures. NumPy only."""

from typing import NamedTuple

import numpy as np

from models.arrays import Bools, Doubles, Ints, Pixels
from streamer.media.types import MIN_STILL_DURATION_S
from streamer.vision.config import ShotConfig
from streamer.vision.signature import (
    SIGNATURE_SIZE,
    compute_color_distance,
    compute_distance,
    compute_edge_change,
    is_blank,
    measure_blend,
    measure_content_fraction,
)

DEFAULT_CONFIG = ShotConfig()
MIN_DECISION_STEP_S = 1.0  # Each decision analyzes the whole buffer, so it waits for this much new video.
MAX_SKIPPED_S = 0.5  # Between two decoded frames that are further apart, the decoder skipped none.


class Transition(NamedTuple):
    """A shot boundary. For a hard cut, all three times are that of the new shot's first frame.

    Attributes:
        start_s: Start of the interval that belongs to neither shot.
        cut_s: Reported time of the boundary.
        end_s: End of the interval that belongs to neither shot.
        blend_radius_s: Within this distance of `cut_s`, a face may be a blend of both shots.
        bounds_s: Times of the last frame known to show only the earlier shot, and of the first with only the later one.
    """

    start_s: float
    cut_s: float
    end_s: float
    blend_radius_s: float
    bounds_s: tuple[float, float]


class ShotDetector:
    """Streaming shot detector. It reports each transition once, about `config.context_s` after it.

    Attributes:
        times_s: (n,) times of the buffered frames.
        signatures: (n, SIGNATURE_SIZE) their signatures.
        decided_s: Every transition before this time has been reported. These three attributes are the whole state.
    """

    def __init__(self, config: ShotConfig = DEFAULT_CONFIG) -> None:
        self._config = config
        self.times_s: Doubles = np.empty(0)
        self.signatures: Pixels = np.empty((0, SIGNATURE_SIZE), np.uint8)
        self.decided_s = -np.inf

    def add_frames(self, times_s: Doubles, signatures: Pixels) -> list[Transition]:
        """Append frames with (n,) `times_s` and (n, SIGNATURE_SIZE) `signatures`. Return the new transitions."""
        self.times_s = np.concatenate([self.times_s, times_s])
        self.signatures = np.concatenate([self.signatures, signatures])
        if not len(times_s):
            return []
        until_s = float(times_s[-1]) - self._config.context_s
        if until_s < max(self.decided_s, self.times_s[0]) + MIN_DECISION_STEP_S:
            return []
        return self._decide_until(until_s)

    def flush(self) -> list[Transition]:
        """Return the remaining transitions, at the end of the video."""
        return self._decide_until(np.inf)

    def _decide_until(self, until_s: float) -> list[Transition]:
        transitions = [
            transition
            for transition in find_transitions(self.times_s, self.signatures, self._config)
            if self.decided_s <= transition.cut_s < until_s
        ]
        self.decided_s = max([until_s, *(transition.end_s + self._config.min_shot_s for transition in transitions)])
        # Keep the frame that is displayed at the start of the context, which may be much older.
        first_index = max(0, int(np.searchsorted(self.times_s, until_s - self._config.context_s)) - 1)
        self.times_s, self.signatures = self.times_s[first_index:].copy(), self.signatures[first_index:].copy()
        return transitions


def find_transitions(times_s: Doubles, signatures: Pixels, config: ShotConfig = DEFAULT_CONFIG) -> list[Transition]:
    """Return the transitions among frames with increasing (n,) `times_s` and (n, SIGNATURE_SIZE) `signatures`."""
    if len(times_s) < 2:
        return []
    spike_mask = _find_distance_spikes(times_s, signatures, config)
    cut_mask = _select_cuts(times_s, signatures, spike_mask, config)
    indices = np.flatnonzero(cut_mask | _find_gradual_changes(times_s, signatures, spike_mask, config))
    if not len(indices):
        return []
    # Changes that are close in time form one transition.
    earlier, later = indices[:-1], indices[1:]
    are_both_cuts = cut_mask[earlier] & cut_mask[later]
    max_gaps_s = np.where(are_both_cuts, config.min_shot_s, config.min_shot_s + config.max_flash_s)
    # So do a fade out, black frames and a fade in.
    max_gaps_s[_has_any_between(is_blank(signatures), earlier - 1, later - 1)] = config.max_fade_s
    runs = np.split(indices, np.flatnonzero(times_s[later] - times_s[earlier] > max_gaps_s) + 1)
    return [_build_transition(times_s, run, cut_mask, config) for run in runs]


def find_cut_mask(times_s: Doubles, signatures: Pixels, config: ShotConfig = DEFAULT_CONFIG) -> Bools:
    """Mark the first frame after each hard cut. The arguments are those of `find_transitions`, with n >= 2."""
    return _select_cuts(times_s, signatures, _find_distance_spikes(times_s, signatures, config), config)


def _select_cuts(times_s: Doubles, signatures: Pixels, spike_mask: Bools, config: ShotConfig) -> Bools:
    cut_mask = spike_mask.copy()
    cut_mask[spike_mask] = [
        _is_cut(index, times_s, signatures, config) for index in np.flatnonzero(spike_mask).tolist()
    ]
    return cut_mask


def _build_transition(times_s: Doubles, run: Ints, cut_mask: Bools, config: ShotConfig) -> Transition:
    """Combine the changed frames with the indices `run`."""
    if len(cut_indices := run[cut_mask[run]]):
        previous_s, first_s, last_s = times_s[[cut_indices[0] - 1, cut_indices[0], cut_indices[-1]]].tolist()
        before_s = first_s if first_s - previous_s > MAX_SKIPPED_S else previous_s
        return Transition(first_s, last_s, last_s, 0.0, (before_s, last_s))
    first_s, last_s = times_s[run[[0, -1]]].tolist()
    cut_s, radius_s = (first_s + last_s) / 2, (last_s - first_s) / 2 + config.gradual_windows_s[0]
    bounds_s = (cut_s - radius_s, cut_s + radius_s)
    return Transition((3 * first_s + last_s) / 4, cut_s, (first_s + 3 * last_s) / 4, radius_s, bounds_s)


def _compute_content_distance(first: Pixels, second: Pixels) -> Doubles:
    """Return the signature distance, corrected for letterbox bars."""
    fraction = np.maximum(measure_content_fraction(first), measure_content_fraction(second))
    # The luma distance is proportional to the fraction, and the color distance to its square root.
    distance: Doubles = compute_distance(first, second) / fraction**0.75
    return distance


def _find_distance_spikes(times_s: Doubles, signatures: Pixels, config: ShotConfig) -> Bools:
    """Mark the frames whose distance to the previous frame is much larger than the local motion."""
    distances = np.concatenate([[0], _compute_content_distance(signatures[:-1], signatures[1:])])
    motion = np.zeros(len(distances))
    window_s = np.array([-config.motion_window_s, config.motion_window_s])
    for index in np.flatnonzero(distances > config.min_cut_distance).tolist():
        start, stop = np.searchsorted(times_s, times_s[index] + window_s)
        before = distances[max(0, min(start, index - config.motion_window_frames)) : index]
        after = distances[index + 1 : max(stop, index + 1 + config.motion_window_frames)]
        # Take the second largest: the largest may be the other end of a very short shot.
        motion[index] = sorted([0, 0, *before, *after])[-2]
    max_thresholds = np.where(
        np.diff(times_s, prepend=times_s[0]) > MIN_STILL_DURATION_S, config.static_cut_distance, np.inf
    )
    spike_mask: Bools = distances > np.clip(config.cut_motion_ratio * motion, config.min_cut_distance, max_thresholds)
    return spike_mask


def _is_cut(index: int, times_s: Doubles, signatures: Pixels, config: ShotConfig) -> bool:
    """Return True if the spike at `index` changes the edges of the image, and lasts longer than a flash."""
    start = min(int(np.searchsorted(times_s, times_s[index] - config.max_flash_s)), index - 1)
    stop = max(int(np.searchsorted(times_s, times_s[index - 1] + config.max_flash_s, "right")), index + 1)
    cross_distances = _compute_content_distance(signatures[start:index, None], signatures[None, index:stop])
    is_persistent = cross_distances.min() > max(config.min_cut_distance, cross_distances[-1, 0] / 2)
    return bool(
        is_persistent and compute_edge_change(signatures[index - 1], signatures[index]) > config.min_cut_edge_change
    )


def _find_gradual_changes(times_s: Doubles, signatures: Pixels, spike_mask: Bools, config: ShotConfig) -> Bools:
    """Mark the center frames of windows in which one image blends into another."""
    gradual_mask, indices = np.zeros(len(times_s), bool), np.arange(len(times_s))
    for window_s in config.gradual_windows_s:
        starts = np.searchsorted(times_s, times_s - window_s / 2)
        ends = np.searchsorted(times_s, times_s + window_s / 2, "right") - 1
        # A window that contains a shorter match adds nothing, unless it joins two halves of a slow transition.
        is_candidate = _has_any_between(gradual_mask, starts, indices) == _has_any_between(gradual_mask, indices, ends)
        is_candidate &= ~gradual_mask & ~_has_any_between(spike_mask, starts, ends)
        centers = np.flatnonzero(is_candidate & (starts < indices) & (indices < ends))
        color_distances = compute_color_distance(signatures[starts[centers]], signatures[ends[centers]])
        is_changed = color_distances > config.min_gradual_color_distance
        centers, color_distances = centers[is_changed], color_distances[is_changed]
        if len(centers):
            first, last = signatures[starts[centers]], signatures[ends[centers]]
            progress, residual = measure_blend(first, signatures[centers], last)
            max_residual = np.minimum(config.residual_per_color_distance * color_distances, config.max_blend_residual)
            is_blend = (residual < max_residual) & (np.minimum(progress, 1 - progress) > config.min_blend_progress)
            gradual_mask[centers[is_blend & (compute_edge_change(first, last) > config.min_gradual_edge_change)]] = True
    return gradual_mask


def _has_any_between(mask: Bools, starts: Ints, ends: Ints) -> Bools:
    """Return, for each pair of indices, whether `mask` is set in the half-open range (start, end]."""
    counts = np.concatenate([[0], np.cumsum(mask)])
    has_any: Bools = counts[ends + 1] > counts[starts + 1]
    return has_any
