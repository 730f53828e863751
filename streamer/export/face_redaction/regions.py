"""Decides which regions of each frame are covered, from the scanned faces and the tracks of the library."""

import numpy as np
from numpy.typing import NDArray

from models.arrays import Doubles
from models.boxes import compute_intersection_area, interpolate_boxes
from streamer.errors import ConflictError
from streamer.export.face_redaction.scan import CONFIRMED, CONTRADICTED, FACE_DTYPE, NO_TRACK, FaceScan
from streamer.protocol.replies import RedactionPlan

BOX_SCALE = 1.6  # An ellipse of 1.42 times a box's size contains the box.
PADDING_S = 0.4
SHORT_PADDING_S = 0.12  # For a weak detection, and across a cut.
MAX_UNCONFIRMED_S = 1.0

_WEAK_SCORE = 0.6
_GROWTH_PER_S = 1.0  # A region grows with its distance in time from the detection, because the face may have moved.
_MIN_ASPECT_RATIO = 0.8  # The box of a profile is narrow, and omits the ear.


class CoverSchedule:
    """The regions to cover in each frame of the source of `plan`, given the `scans` of its chunks in order."""

    def __init__(self, plan: RedactionPlan, scans: list[FaceScan]) -> None:
        self._times_s = np.concatenate([scan.times_s for scan in scans])
        self._cuts_s = np.array(plan["cuts_s"]) - 1e-3
        self._aspect_ratio = (plan["source"]["width_px"] or 1) / (plan["source"]["height_px"] or 1)
        faces = np.concatenate([scan.faces for scan in scans])
        is_visible = find_verified_faces(faces)
        tracks = [(track["start_s"], track["end_s"], track["boxes"]) for track in plan["covered"] if track["boxes"]]
        tracks += [(boxes[0][0], boxes[-1][0], boxes) for boxes in plan["erased_boxes"]]
        track_faces = [self._sample_track(*track) for track in tracks]
        self._visible = np.sort(faces[is_visible], order="time_s")
        self._covered = np.sort(np.concatenate([faces[~is_visible], *track_faces]), order="time_s")
        self._visible_times_s, self._covered_times_s = self._visible["time_s"].copy(), self._covered["time_s"].copy()
        self._scanned_times_s = set(self._times_s.tolist())

    def get_regions(self, time_s: float) -> Doubles:
        """Return the (n, 4) bounding boxes of the ellipses to cover at `time_s`, in fractions of the frame.

        Raises:
            ConflictError: No frame at `time_s` was scanned.
        """
        if time_s not in self._scanned_times_s:
            raise ConflictError(f"the source changed during the redaction: the frame at {time_s:.3f} s is new")
        faces = self._covered[_slice_interval(self._covered_times_s, time_s - PADDING_S, time_s + PADDING_S)]
        is_other_shot = np.searchsorted(self._cuts_s, faces["time_s"]) != np.searchsorted(self._cuts_s, time_s)
        is_near = np.abs(faces["time_s"] - time_s) <= SHORT_PADDING_S
        is_applied = is_near | ((faces["score"] >= _WEAK_SCORE) & ~is_other_shot)
        faces, is_other_shot = faces[is_applied], is_other_shot[is_applied]
        boxes = faces["box"].astype(np.float64)
        transposed_sizes = boxes[:, :1:-1] * [1 / self._aspect_ratio, self._aspect_ratio]
        scales = BOX_SCALE + _GROWTH_PER_S * np.abs(faces["time_s"] - time_s)
        sizes = np.maximum(boxes[:, 2:], _MIN_ASPECT_RATIO * transposed_sizes) * scales[:, None]
        regions = np.hstack([boxes[:, :2] + (boxes[:, 2:] - sizes) / 2, sizes])
        # Padding crosses a cut, which may be a dissolve or a flash, except onto a face that is verified as visible.
        visible_boxes = self._visible["box"][_slice_interval(self._visible_times_s, time_s, time_s)]
        hides_visible_face = (compute_intersection_area(regions[:, None], visible_boxes[None]) > 0).any(axis=1)
        kept_regions: Doubles = regions[~(hides_visible_face & is_other_shot)]
        return kept_regions

    def _sample_track(self, start_s: float, end_s: float, boxes: list[list[float]]) -> np.ndarray:
        """Return a track's box in each frame, which also covers those in which the detector missed the face."""
        # A manual track may start between two frames. The next shot's first frame may start at `end_s`.
        first_index = max(0, int(np.searchsorted(self._times_s, start_s + 1e-3, "right")) - 1)
        times_s = self._times_s[first_index : max(first_index + 1, np.searchsorted(self._times_s, end_s - 1e-3))]
        faces = np.zeros(len(times_s), FACE_DTYPE)
        faces["time_s"], faces["box"], faces["score"] = times_s, interpolate_boxes(np.array(boxes), times_s), 1
        return faces


def find_verified_faces(faces: np.ndarray) -> NDArray[np.bool_]:
    """Return which of the FACE_DTYPE `faces`, in order of time, may stay visible.

    A face needs a confirmation of its track within MAX_UNCONFIRMED_S, and neither the previous nor the next conclusive
    verification may be a contradiction: the track may have switched to another person at any time between two.
    """
    is_verified = np.zeros(len(faces), bool)
    order = np.argsort(faces["track_id"], kind="stable")
    for indices in np.split(order, np.flatnonzero(np.diff(faces["track_id"][order])) + 1):
        times_s, verdicts = faces["time_s"][indices], faces["verdict"][indices]
        if CONFIRMED not in verdicts or faces["track_id"][indices[0]] == NO_TRACK:
            continue
        conclusive_times_s, verdicts = times_s[verdicts != 0], verdicts[verdicts != 0]
        previous = np.maximum(np.searchsorted(conclusive_times_s, times_s, "right") - 1, 0)
        following = np.minimum(np.searchsorted(conclusive_times_s, times_s), len(verdicts) - 1)
        neighbors = np.stack([previous, following])
        is_near = np.abs(conclusive_times_s[neighbors] - times_s).min(axis=0) <= MAX_UNCONFIRMED_S
        is_verified[indices] = is_near & (verdicts[neighbors] != CONTRADICTED).all(axis=0)
    return is_verified


def _slice_interval(sorted_times_s: Doubles, start_s: float, end_s: float) -> slice:
    return slice(np.searchsorted(sorted_times_s, start_s), np.searchsorted(sorted_times_s, end_s, "right"))
