"""Keeps the faces and face regions of forgotten people out of the results of a scan."""

from collections.abc import Iterable

from models.arrays import Doubles
from models.boxes import MIN_MATCH_IOU, measure_match_duration
from streamer.hints.xmp import FaceRegion, is_same_face
from streamer.library import erased_appearances, features, forgotten, sources, track_states, tracks
from streamer.library.database import Transaction
from streamer.library.sources import SourceRow

# The IoU of two detections of the same pixels, as after an edit of a file's tags. No face is kept to compare with, and
# in edited content another person may be at the same position.
MIN_IDENTICAL_IOU = 0.98


def _measure_overlap_s(boxes: Doubles, other_boxes: Doubles, min_iou: float = MIN_MATCH_IOU) -> float | None:
    """Return the seconds for which two tracks match, or None if that is less than half of the shorter one."""
    overlap_s = measure_match_duration(boxes, other_boxes, min_iou)
    min_duration_s = min(boxes[-1, 0] - boxes[0, 0], other_boxes[-1, 0] - other_boxes[0, 0])
    return overlap_s if overlap_s is not None and overlap_s >= min_duration_s / 2 else None


def _measure_kept_overlap_s(tx: Transaction, source: SourceRow, boxes: Doubles) -> float:
    """Return the seconds for which `boxes` match the extracted tracks of the previous scan that were not erased."""
    candidate_ids = set(tracks.get_predecessor_candidates(tx, source, boxes[0, 0], boxes[-1, 0]))
    candidate_boxes = features.get_boxes(tx, candidate_ids.difference(tracks.filter_manual(tx, candidate_ids)))
    return sum(_measure_overlap_s(boxes, other_boxes) or 0 for other_boxes in candidate_boxes.values())


def delete_forgotten_tracks(tx: Transaction, source: SourceRow, new_track_ids: list[int]) -> list[int]:
    """Delete the `new_track_ids` that are at the time and position of an erased track, and return the others."""
    if source.kind == "stream":
        return new_track_ids
    deleted_ids, unrecorded_ids = set(), []
    for track_id, boxes in features.get_boxes(tx, new_track_ids).items():
        overlaps_s, is_recorded = [], False
        for content_hash, erased_boxes in erased_appearances.list_appearances(tx, source, boxes[0, 0], boxes[-1, 0]):
            is_same_content = content_hash == source.content_hash
            overlap_s = _measure_overlap_s(boxes, erased_boxes, MIN_MATCH_IOU if is_same_content else MIN_IDENTICAL_IOU)
            if overlap_s is not None:
                overlaps_s.append(overlap_s)
                is_recorded |= is_same_content and erased_boxes.tobytes() == boxes.tobytes()
        if overlaps_s and sum(overlaps_s) >= _measure_kept_overlap_s(tx, source, boxes):
            deleted_ids.add(track_id)
            if not is_recorded:
                unrecorded_ids.append(track_id)
    if deleted_ids:
        erased_appearances.record_tracks(tx, unrecorded_ids)
        track_states.delete_tracks(tx, deleted_ids)
    return [track_id for track_id in new_track_ids if track_id not in deleted_ids]


def filter_regions(tx: Transaction, source_id: int, regions: Iterable[FaceRegion]) -> list[FaceRegion]:
    """Return the `regions` of the photo `source_id` that have neither a forgotten name nor an erased face."""
    regions = [region for region in regions if not forgotten.is_name_forgotten(tx, region.name)]
    if not regions:
        return []
    source = sources.get_source(tx, source_id)
    erased_boxes = [
        tuple(boxes[0, 1:])
        for content_hash, boxes in erased_appearances.list_appearances(tx, source, 0, 0)
        if content_hash == source.content_hash
    ]
    return [region for region in regions if not any(is_same_face(region.box, box) for box in erased_boxes)]
