"""Handlers for answers and corrections about tracks and people."""

from collections.abc import Iterable
from dataclasses import dataclass

from streamer.errors import BadRequestError, NotFoundError
from streamer.library import annotations, contradictions, history, people, questions, tracks, visits
from streamer.library.annotations import Annotation, AnnotationType
from streamer.library.database import Transaction
from streamer.protocol import replies, requests
from streamer.protocol.limits import MAX_CONTRADICTIONS
from streamer.recognition.answer_sync import AnswerSync
from streamer.recognition.calibration import ActivePack
from streamer.recognition.people import PersonRegistry
from streamer.recognition.predictor import LabelChanges, Predictor


def finish_answer(tx: Transaction, predictor: Predictor, answer_id: int, track_ids: list[int]) -> replies.Answered:
    """Update the predictions after an answer about `track_ids`, and return a reply that counts the other changes."""
    return _build_reply(tx, answer_id, track_ids, predictor.update_predictions(tx))


def _build_reply(
    tx: Transaction, answer_id: int, track_ids: list[int], changes: LabelChanges, contradicted_ids: Iterable[int] = ()
) -> replies.Answered:
    contradicted_ids = contradictions.find_contradicted_ids(tx, answer_id).union(contradicted_ids)
    contradicted = history.get_answers(tx, contradicted_ids, MAX_CONTRADICTIONS)
    return replies.Answered(
        answer=answer_id,
        named=len(changes.labeled_ids.difference(track_ids)),
        unnamed=len(changes.unlabeled_ids.difference(track_ids)),
        tracks=track_ids,
        contradicts=[history.serialize_answer(tx, answer) for answer in contradicted],
    )


def _create_annotations(
    track_ids: list[int], annotation_type: AnnotationType, person_id: int | None = None
) -> list[Annotation]:
    return [Annotation(track_id, annotation_type, person_id) for track_id in track_ids]


def _create_rejections(tx: Transaction, track_ids: list[int]) -> list[Annotation]:
    """Return annotations that reject the current label of each of `track_ids`."""
    tracks.require_visible_tracks(tx, track_ids)
    predictions = tracks.get_predictions(tx, track_ids)
    for track_id in track_ids:
        if predictions[track_id].person_id is None:
            raise BadRequestError(f"track {track_id} has no name to reject; use tag, or reject with a name")
    return [Annotation(track_id, AnnotationType.REJECT, predictions[track_id].person_id) for track_id in track_ids]


def _require_distinct_ids(track_ids: list[int]) -> list[int]:
    """Return `track_ids` without duplicates, or raise BadRequestError if fewer than two remain."""
    distinct_ids = list(dict.fromkeys(track_ids))
    if len(distinct_ids) < 2:
        raise BadRequestError(f"tracks={distinct_ids} must contain at least two different track ids")
    return distinct_ids


def _find_merged_id(tx: Transaction, name: str) -> int | None:
    """Return the id of the row that has `name` if `merge` made it an alias of a known person, else None."""
    row_id = people.find_row_id(tx, name)
    return row_id if people.find_person_id(tx, name) not in (None, row_id) else None


def _had_merged_name(tx: Transaction, track_ids: list[int], merged_id: int) -> bool:
    """Return True if any of `track_ids` has its name only through the merge of `merged_id`."""
    target_id, own_ids = people.resolve_merges(tx, merged_id), people.list_descendants(tx, merged_id)
    own_labels = annotations.get_label_clusters(tx, own_ids)
    other_labels = annotations.get_label_clusters(tx, set(people.list_with_merged(tx, target_id)).difference(own_ids))
    own_cluster_ids = set(own_labels.values()).difference(other_labels.values(), [None])
    return any(
        prediction.person_id == target_id and (track_id in own_labels or prediction.cluster_id in own_cluster_ids)
        for track_id, prediction in tracks.get_predictions(tx, track_ids).items()
    )


@dataclass(frozen=True)
class AnswerHandlers:
    """Each answer is appended to the annotation log, and updates the predictions in the same transaction."""

    pack: ActivePack
    person_registry: PersonRegistry
    answer_sync: AnswerSync

    def label_tracks(self, tx: Transaction, request: requests.Tag) -> replies.Answered:
        """Label tracks with a name, creating the person if the name is new.

        A merged name means the person who remains, except on the tracks that it had: there it reverses the merge.
        """
        tracks.require_visible_tracks(tx, request.track_ids)
        visits.link_stranger_visits(tx, request.track_ids)
        merged_id = _find_merged_id(tx, request.name)
        if merged_id and _had_merged_name(tx, request.track_ids, merged_id):
            labels = _create_annotations(request.track_ids, AnnotationType.LABEL, merged_id)
            return self.record_answer(tx, request, "tag", labels, merged_id, reverses_merge=True)
        person_id = self.person_registry.resolve_answer_name(tx, request.name)
        labels = _create_annotations(request.track_ids, AnnotationType.LABEL, person_id)
        return self.record_answer(tx, request, "tag", labels, person_id)

    def review_tracks(self, tx: Transaction, request: requests.Review) -> replies.Answered:
        """Confirm a person on some tracks and reject them on others."""
        tracks.require_visible_tracks(tx, request.confirm + request.reject)
        person_id = people.get_person_id(tx, request.name)
        labels = _create_annotations(request.confirm, AnnotationType.LABEL, person_id)
        rejections = _create_annotations(request.reject, AnnotationType.REJECT, person_id)
        return self.record_answer(tx, request, "review", labels + rejections, person_id)

    def ignore_tracks(self, tx: Transaction, request: requests.Ignore) -> replies.Answered:
        """Exclude the groups of tracks from questions."""
        tracks.require_visible_tracks(tx, request.track_ids)
        return self.record_answer(tx, request, "ignore", _create_annotations(request.track_ids, AnnotationType.IGNORE))

    def skip_tracks(self, tx: Transaction, request: requests.Skip) -> replies.Answered:
        """Exclude tracks from questions."""
        tracks.require_visible_tracks(tx, request.track_ids)
        return self.record_answer(tx, request, "skip", _create_annotations(request.track_ids, AnnotationType.SKIP))

    def hide_tracks(self, tx: Transaction, request: requests.NotAFace) -> replies.Answered:
        """Hide false detections, and exclude their unlabeled groups from questions.

        A hidden track leaves the learner, so another track of each cluster carries the exclusion. An unrecognizable
        track is only attached to its cluster, and is no evidence about the other members.
        """
        tracks.require_visible_tracks(tx, request.track_ids)
        min_quality = self.pack.get_min_quality(tx)
        muted_ids = questions.list_group_representatives(tx, request.track_ids, min_quality)
        new_annotations = _create_annotations(request.track_ids, AnnotationType.HIDE)
        new_annotations += _create_annotations(muted_ids, AnnotationType.MUTE)
        return self.record_answer(tx, request, "not_a_face", new_annotations)

    def reinstate_tracks(self, tx: Transaction, request: requests.Reinstate) -> replies.Answered:
        """Revert `not_a_face` and `ignore` on tracks, but not on the other tracks of those answers."""
        dismissed = history.list_dismissed_tracks(tx, track_ids=request.track_ids)
        if missing_ids := set(request.track_ids) - {track["track"] for track in dismissed}:
            raise NotFoundError(f"track {min(missing_ids)} is neither hidden nor a dismissed stranger")
        muted_ids = annotations.list_muted_ids(tx, [track["answer"] for track in dismissed])
        new_annotations = _create_annotations(request.track_ids, AnnotationType.RESTORE)
        new_annotations += _create_annotations(muted_ids, AnnotationType.UNMUTE)
        return self.record_answer(tx, request, "reinstate", new_annotations)

    def add_must_link(self, tx: Transaction, request: requests.Same) -> replies.Answered:
        """Constrain tracks to have the same person."""
        track_ids = _require_distinct_ids(request.tracks)
        tracks.require_visible_tracks(tx, track_ids)
        return self.record_answer(tx, request, "same", _create_annotations(track_ids, AnnotationType.MUST_LINK))

    def add_cannot_link(self, tx: Transaction, request: requests.Different) -> replies.Answered:
        """Constrain two tracks to have different people."""
        first_id, second_id = _require_distinct_ids(request.tracks)
        tracks.require_visible_tracks(tx, request.tracks)
        pair = [
            Annotation(first_id, AnnotationType.CANNOT_LINK_FIRST),
            Annotation(second_id, AnnotationType.CANNOT_LINK_SECOND),
        ]
        return self.record_answer(tx, request, "different", pair)

    def reject_label(self, tx: Transaction, request: requests.Reject) -> replies.Answered:
        """Reject a name for tracks; by default, the current name of each."""
        if request.name is None:
            rejections = _create_rejections(tx, request.track_ids)
        else:
            tracks.require_visible_tracks(tx, request.track_ids)
            person_id = people.get_person_id(tx, request.name)
            rejections = _create_annotations(request.track_ids, AnnotationType.REJECT, person_id)
        person_ids = {rejection.person_id for rejection in rejections}
        return self.record_answer(tx, request, "reject", rejections, person_ids.pop() if len(person_ids) == 1 else None)

    def split_person(self, tx: Transaction, request: requests.SplitPerson) -> replies.Answered:
        """Reject the current name of tracks, and label them with `name` or else link them to each other.

        A `name` that was merged into their current one reverses that merge.
        """
        rejections = _create_rejections(tx, request.track_ids)
        if request.name is None:
            must_links = _create_annotations(request.track_ids, AnnotationType.MUST_LINK)
            return self.record_answer(tx, request, "split_person", rejections + must_links)
        person_id, merged_id = self.person_registry.resolve_answer_name(tx, request.name), None
        if any(rejection.person_id == person_id for rejection in rejections):
            if not (merged_id := _find_merged_id(tx, request.name)):
                raise BadRequestError(f"name={request.name!r} is already the tracks' name; give another person's name")
            person_id = merged_id
        labels = _create_annotations(request.track_ids, AnnotationType.LABEL, person_id)
        return self.record_answer(
            tx, request, "split_person", rejections + labels, person_id, reverses_merge=bool(merged_id)
        )

    def rename_person(self, tx: Transaction, request: requests.Rename) -> replies.Answered:
        """Rename a person. Hints that mention the former name continue to refer to this person."""
        person_id = people.get_person_id(tx, request.name)
        former_name = people.get_names(tx, [person_id])[person_id]
        # Overridden answers may still refer to an unknown person who had the new name, and whose row is deleted.
        holder_id, absorbed = people.find_row_id(tx, request.to), []
        if holder_id and not people.find_person_id(tx, request.to, include_former=True):
            absorbed = annotations.list_annotation_keys(tx, holder_id)
            annotations.reassign_annotations(tx, absorbed, holder_id, person_id)
        people.rename_person(tx, person_id, request.to)
        people.add_former_name(tx, person_id, former_name)
        answer_id = annotations.append_answer(
            tx, "rename", [], person_id, client=request.client, former_name=former_name
        )
        history.set_details(tx, answer_id, {"to": request.to, "absorbed": absorbed})
        self.answer_sync.sync_people(tx, [person_id], [former_name, request.to])
        return finish_answer(tx, self.answer_sync.predictor, answer_id, [])

    def merge_people(self, tx: Transaction, request: requests.Merge) -> replies.Answered:
        """Merge the person `name` into the person `into`."""
        person_id, target_id = people.get_person_id(tx, request.name), people.get_person_id(tx, request.into)
        if person_id == target_id:
            raise BadRequestError(f"name={request.name!r} and into={request.into!r} are already the same person")
        contradicted_ids = contradictions.find_separating_ids(tx, person_id, target_id)
        answer_id = annotations.append_answer(tx, "merge", [], person_id, client=request.client)
        history.set_details(tx, answer_id, {"into": target_id})
        self.answer_sync.merge_people(tx, person_id, target_id)
        return _build_reply(tx, answer_id, [], self.answer_sync.predictor.update_predictions(tx), contradicted_ids)

    def record_answer(
        self,
        tx: Transaction,
        request: requests.Request,
        op: str,
        new_annotations: list[Annotation],
        person_id: int | None = None,
        *,
        reverses_merge: bool = False,
    ) -> replies.Answered:
        """Append an answer by the client of `request`, and update the predictions.

        With `reverses_merge`, the merge of `person_id` is undone first, and an undo of this answer restores it.
        """
        merge_ids = []
        if reverses_merge and person_id:
            merge_ids = [answer.id for answer in history.list_active_by_person(tx, person_id) if answer.op == "merge"]
            for merge_id in merge_ids:
                annotations.undo_answer(tx, merge_id, request.client)
                history.set_details(tx, merge_id, {"into": people.find_merge_target(tx, person_id)})
            self.answer_sync.unmerge_person(tx, person_id)
        known_people = self.answer_sync.get_known_people(tx, new_annotations)
        answer_id = annotations.append_answer(tx, op, new_annotations, person_id, client=request.client)
        if merge_ids:
            history.set_details(tx, answer_id, {"reverses": merge_ids[0]})
        changes = self.answer_sync.sync_annotations(tx, new_annotations, known_people)
        return _build_reply(tx, answer_id, annotations.list_subject_ids(new_annotations), changes, merge_ids)
