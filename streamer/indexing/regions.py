"""Imports the named face regions of a photo as answers."""

from collections.abc import Iterable

import numpy as np

from streamer.hints.xmp import FaceRegion, is_same_face
from streamer.indexing.region_matching import find_nearest_track, select_valid_regions
from streamer.library import annotations, features, people, state, track_states, tracks
from streamer.library.annotations import Annotation, AnnotationType
from streamer.library.database import Transaction
from streamer.library.imported_answers import ImportedAnswer, list_imported_answers
from streamer.media.types import Box
from streamer.recognition.people import PersonRegistry
from streamer.recognition.predictor import Predictor
from streamer.vision.types import Track


def _get_photo_boxes(tx: Transaction, source_id: int) -> dict[int, Box]:
    """Return the box of each track on the first page of the photo `source_id`, by track id."""
    boxes_by_track = features.get_boxes(tx, tracks.list_present_ids(tx, source_id))
    return {
        track_id: tuple(boxes[0, 1:].tolist())
        for track_id, boxes in boxes_by_track.items()
        if len(boxes) and boxes[0, 0] == 0
    }


def _list_misplaced_answers(
    tx: Transaction, boxes_by_track: dict[int, Box], regions: list[FaceRegion], valid_regions: list[FaceRegion]
) -> list[ImportedAnswer]:
    """Return the imported answers whose region marks another face, or was imported although it predates a crop."""
    last_unverified_id = state.LAST_UNVERIFIED_ANSWER_ID.get(tx)

    def is_misplaced(answer: ImportedAnswer) -> bool:
        box = boxes_by_track[answer.track_id]
        if valid_boxes := [region.box for region in valid_regions if region.name == answer.name]:
            return not any(is_same_face(valid_box, box) for valid_box in valid_boxes)
        # A later answer was verified, and followed its face through the crop.
        return answer.id <= last_unverified_id and any(
            region.name == answer.name and is_same_face(region.box, box) for region in regions
        )

    return list(filter(is_misplaced, list_imported_answers(tx, list(boxes_by_track))))


def _should_import(tx: Transaction, track_id: int, region: FaceRegion) -> bool:
    """Return True if `track_id` has no answer, or only imported ones of which the latest has another name.

    So a name that was corrected in another program is imported, and an answer given in castlist is never overridden.
    For a region that castlist exported, undone answers count too, so that they do not return.
    """
    origins = annotations.list_answer_origins(tx, track_id, include_undone=bool(region.named_by))
    return not origins or (all(origin.imported for origin in origins) and origins[-1].name != region.name)


class RegionImporter:
    """Labels the track at each face region, and creates a manual track where the detector found no face."""

    def __init__(self, people: PersonRegistry, predictor: Predictor) -> None:
        self._people = people
        self._predictor = predictor

    def import_regions(
        self,
        tx: Transaction,
        source_id: int,
        regions: Iterable[FaceRegion],
        *,
        is_reimport: bool = False,
        is_repair: bool = False,
    ) -> None:
        """Import `regions` into the photo `source_id`, and undo the misplaced answers of earlier imports.

        Of several regions for one face, the first applies.

        Args:
            tx: The open transaction.
            source_id: The photo.
            regions: Its named regions, including those that may predate a crop.
            is_reimport: Skip a region that castlist exported if its track no longer exists, as after `forget`.
            is_repair: The regions were imported before. Restore no person and no track that was erased since.
        """
        if not (regions := list(regions)):
            return
        boxes_by_track = _get_photo_boxes(tx, source_id)
        manual_ids = set(tracks.filter_manual(tx, boxes_by_track))
        face_boxes = [box for track_id, box in boxes_by_track.items() if track_id not in manual_ids]
        valid_regions = select_valid_regions(regions, face_boxes)
        misplaced_answers = _list_misplaced_answers(tx, boxes_by_track, regions, valid_regions)
        if is_repair:
            valid_regions = [region for region in valid_regions if people.find_by_external_name(tx, region.name)]
        for track_id in self._undo_answers(tx, misplaced_answers, manual_ids):
            del boxes_by_track[track_id]
        moved_names = {answer.name for answer in misplaced_answers}
        matched_ids = set()
        for region in valid_regions:
            matched_id = find_nearest_track(boxes_by_track, region.box)
            if matched_id is None:
                if region.name not in moved_names and (is_repair or (is_reimport and region.named_by)):
                    continue
                track = Track(key=0, start_s=0, end_s=0, boxes=np.array([[0, *region.box]]), samples=[])
                matched_id = track_states.create_track(tx, source_id, track, manual=True)
                boxes_by_track[matched_id] = region.box
            if matched_id not in matched_ids and _should_import(tx, matched_id, region):
                self._label_track(tx, matched_id, region.name)
            matched_ids.add(matched_id)

    def _undo_answers(self, tx: Transaction, answers: list[ImportedAnswer], manual_ids: set[int]) -> list[int]:
        """Undo `answers`. Delete and return those of their tracks in `manual_ids` that have no other answer."""
        if not answers:
            return []
        for answer_id in {answer.id for answer in answers}:
            annotations.undo_answer(tx, answer_id)
        track_ids = sorted({answer.track_id for answer in answers})
        self._predictor.sync_labels(tx, track_ids)
        deleted_ids = sorted(manual_ids.intersection(track_ids).difference(tracks.filter_annotated(tx, track_ids)))
        self._predictor.delete_tracks(tx, deleted_ids)
        return deleted_ids

    def _label_track(self, tx: Transaction, track_id: int, name: str) -> None:
        person_id = self._people.resolve_imported_name(tx, name)
        annotation = Annotation(track_id, AnnotationType.LABEL, person_id)
        annotations.append_answer(tx, "tag", [annotation], person_id, former_name=name, imported=True)
        self._predictor.sync_labels(tx, [track_id])
