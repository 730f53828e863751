"""Transfers annotations from a file's previous tracks to the tracks of a new scan at the same time and position."""

from collections import deque
from collections.abc import Collection
from itertools import pairwise

from models.arrays import Doubles
from models.boxes import measure_match_duration, split_boxes
from models.learning.interface import NO_PERSON, TrackLabel
from streamer.library import annotations, features, track_states, tracks
from streamer.library.annotations import AnnotationType
from streamer.library.database import Transaction
from streamer.library.sources import SourceRow
from streamer.recognition.calibration import ActivePack
from streamer.recognition.predictor import Predictor
from streamer.vision.types import Track

# In edited content the same position may show another person, so the two faces need at least this LLR.
MIN_EDITED_CONTENT_LLR = 6.0
# An edit that changes the duration by less than this is assumed to keep the timeline.
MAX_DURATION_CHANGE_S = 0.1
# A new track that covers this fraction of its predecessor needs no comparison of faces.
MIN_FULL_COVERAGE = 0.9
# From this duration, the gap between predecessors with conflicting labels becomes a track without a label.
MIN_UNLABELED_GAP_S = 0.5
# What an unlabeled predecessor does not pass on when another predecessor has a label.
_OVERRIDDEN_TYPES = (AnnotationType.LABEL, AnnotationType.IGNORE, AnnotationType.HIDE)


def _get_duration_s(boxes: Doubles) -> float:
    return float(boxes[-1, 0] - boxes[0, 0])


def _have_conflict(labels: Collection[TrackLabel]) -> bool:
    person_ids = {label.person_id for label in labels} - {NO_PERSON}
    return len(person_ids) > 1 or any(person_ids & label.rejected_person_ids for label in labels)


def _find_cut_times(labels: dict[int, TrackLabel], boxes_by_track: dict[int, Doubles]) -> list[float]:
    """Return the ascending times that separate the conflicting `labels`. Empty if two of them overlap in time."""
    cut_times_s: list[float] = []
    run_labels: list[TrackLabel] = []
    run_end_s = 0.0
    for track_id in sorted(labels, key=lambda track_id: boxes_by_track[track_id][0, 0]):
        label, (start_s, end_s) = labels[track_id], boxes_by_track[track_id][[0, -1], 0].tolist()
        if label.person_id == NO_PERSON and not label.rejected_person_ids:
            continue
        if _have_conflict([*run_labels, label]):
            if start_s < run_end_s:
                return []
            cut_times_s += (
                [run_end_s, start_s] if start_s - run_end_s >= MIN_UNLABELED_GAP_S else [(run_end_s + start_s) / 2]
            )
            run_labels = []
        run_labels.append(label)
        run_end_s = max(run_end_s, end_s)
    return cut_times_s


class AnnotationTransfer:
    """Matches new tracks to their predecessors: the tracks of an earlier scan or edit that show the same face."""

    def __init__(self, pack: ActivePack, predictor: Predictor) -> None:
        self._pack = pack
        self._predictor = predictor

    def restore_manual_tracks(self, tx: Transaction, source: SourceRow, new_duration_s: float) -> None:
        """Before a scan, restore the manual tracks that were archived with the content that `source` has now.

        A manual track without a face to compare also survives an edit that keeps the duration, such as a change of
        tags. `source.duration_s` is the duration before the edit, and `new_duration_s` the one after.
        """
        track_ids = tracks.list_manual_ids_by_content(tx, source.content_hash)
        if new_duration_s and abs(new_duration_s - source.duration_s) < MAX_DURATION_CHANGE_S:
            track_ids += tracks.list_manual_ids_without_crops(tx, source.id)
        if track_ids:
            self._restore_tracks(tx, source.id, track_ids)

    def transfer_annotations(self, tx: Transaction, source: SourceRow, new_track_ids: list[int]) -> list[int]:
        """Copy annotations to `new_track_ids` from their predecessors, and mark those as superseded.

        Returns:
            The new tracks that remain, or their parts. The others are deleted, because their predecessors take
            precedence.
        """
        if source.kind == "stream" or not tracks.has_predecessors(tx, source):
            return new_track_ids
        remaining_ids = []
        superseded_ids: set[int] = set()
        pending = deque((*item, True) for item in features.get_boxes(tx, new_track_ids).items())
        while pending:
            track_id, boxes, can_split = pending.popleft()
            overlaps_s = self._find_predecessors(tx, source, track_id, boxes)
            if can_split and (part_ids := self._split_at_conflicts(tx, source, track_id, boxes, list(overlaps_s))):
                pending += ((*item, False) for item in features.get_boxes(tx, part_ids).items())
                continue
            predecessor_ids = self._inherit_annotations(tx, source, track_id, boxes, overlaps_s)
            if predecessor_ids is None:
                track_states.delete_tracks(tx, [track_id])
            else:
                superseded_ids.update(predecessor_ids)
                remaining_ids.append(track_id)
        track_states.supersede_tracks(tx, list(superseded_ids), source.id)
        self._predictor.remove_tracks(tx, list(superseded_ids))
        track_states.refresh_hidden(tx, remaining_ids)
        return remaining_ids

    def _split_at_conflicts(
        self, tx: Transaction, source: SourceRow, track_id: int, boxes: Doubles, predecessor_ids: list[int]
    ) -> list[int]:
        """If the labels of `predecessor_ids` conflict, replace `track_id` with a part for each. Return the parts."""
        if len(predecessor_ids) < 2 or tracks.filter_manual(tx, predecessor_ids):
            return []
        labels, boxes_by_predecessor = (
            annotations.get_labels(tx, predecessor_ids),
            features.get_boxes(tx, predecessor_ids),
        )
        cut_times_s = sorted(
            {time_s for time_s in _find_cut_times(labels, boxes_by_predecessor) if boxes[0, 0] < time_s < boxes[-1, 0]}
        )
        if not cut_times_s:
            return []
        _, track_start_s, track_end_s = tracks.get_extent(tx, track_id)
        samples = features.list_face_samples(tx, track_id)
        old_samples = [sample for other_id in predecessor_ids for sample in features.list_face_samples(tx, other_id)]
        part_ids = []
        for start_s, end_s in pairwise([track_start_s, *cut_times_s, track_end_s]):
            part_boxes, boxes = split_boxes(boxes, end_s) if end_s in cut_times_s else (boxes, boxes)
            # A sample exactly at the edge of a gap is from the adjacent predecessor, so a gap does not get it.
            is_gap = not any(start_s < old[[0, -1], 0].mean() < end_s for old in boxes_by_predecessor.values())
            new, old = (
                [
                    sample
                    for sample in pool
                    if start_s < sample.time_s < end_s or (not is_gap and sample.time_s in (start_s, end_s))
                ]
                for pool in (samples, old_samples)
            )
            part = Track(0, start_s, end_s, part_boxes, new or old)
            part_ids.append(track_states.create_track(tx, source.id, part))
            if not all(len(sample.embedding) for sample in part.samples):
                track_states.mark_unembedded(tx, part_ids[-1])
        track_states.delete_tracks(tx, [track_id])
        self._pack.project_tracks(tx, part_ids)
        return part_ids

    def _inherit_annotations(
        self, tx: Transaction, source: SourceRow, track_id: int, boxes: Doubles, overlaps_s: dict[int, float]
    ) -> list[int] | None:
        """Copy the annotations of the predecessors in `overlaps_s` to `track_id`, and return those predecessors.

        Returns:
            None if the predecessors are restored instead: their labels conflict, or manual tracks cover at least half
            of the new track.
        """
        manual_ids = tracks.filter_manual(tx, overlaps_s)
        labels = annotations.get_labels(tx, [other_id for other_id in overlaps_s if other_id not in manual_ids])
        person_ids = {label.person_id for label in labels.values()} - {NO_PERSON}
        if _have_conflict(labels.values()):
            self._restore_tracks(tx, source.id, list(overlaps_s))
            return None
        if manual_ids:
            self._restore_tracks(tx, source.id, manual_ids)
            if sum(overlaps_s[manual_id] for manual_id in manual_ids) >= _get_duration_s(boxes) / 2:
                return None
        for predecessor_id, label in labels.items():
            # A label overrides `ignore` or `not_a_face` on another segment of the same trajectory.
            is_overridden = bool(person_ids) and label.person_id == NO_PERSON
            annotations.copy_annotations(tx, predecessor_id, track_id, _OVERRIDDEN_TYPES if is_overridden else ())
        return list(labels)

    def _find_predecessors(self, tx: Transaction, source: SourceRow, track_id: int, boxes: Doubles) -> dict[int, float]:
        """Return the seconds for which each predecessor of `track_id` overlaps its (n, 5) `boxes`, by track id."""
        content_hashes = tracks.get_predecessor_candidates(tx, source, boxes[0, 0], boxes[-1, 0])
        boxes_by_candidate = features.get_boxes(tx, content_hashes)
        overlaps_s = {}
        for candidate_id, content_hash in content_hashes.items():
            candidate_boxes = boxes_by_candidate[candidate_id]
            if not len(candidate_boxes):
                continue
            candidate_duration_s = _get_duration_s(candidate_boxes)
            overlap_s = measure_match_duration(candidate_boxes, boxes)
            if overlap_s is None or overlap_s < min(candidate_duration_s, _get_duration_s(boxes)) / 2:
                continue
            if content_hash not in (None, source.content_hash):
                is_same_person = self._compute_llr(tx, candidate_id, track_id) >= MIN_EDITED_CONTENT_LLR
            else:
                # A track that the new scan splits may have contained an identity switch.
                is_fully_covered = overlap_s >= MIN_FULL_COVERAGE * candidate_duration_s
                is_same_person = is_fully_covered or self._compute_llr(tx, candidate_id, track_id) >= 0
            if is_same_person:
                overlaps_s[candidate_id] = overlap_s
        return overlaps_s

    def _compute_llr(self, tx: Transaction, first_id: int, second_id: int) -> float:
        """Return the LLR that two tracks show one person, or 0 if either lacks features, as during a pack switch."""
        track_ids, vectors, noise = features.get_features(tx, features.FACE, [first_id, second_id])
        if len(track_ids) < 2:
            return 0.0
        space = self._pack.get_calibration(tx).space
        return float(space.compute_llr(vectors[0], float(noise[0]), vectors[1:], noise[1:])[0])

    def _restore_tracks(self, tx: Transaction, source_id: int, track_ids: list[int]) -> None:
        restored_ids = track_states.restore_tracks(tx, track_ids, source_id)
        self._predictor.mark_changed(tx, restored_ids)
        self._predictor.add_tracks(tx, source_id, restored_ids)
