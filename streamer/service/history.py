"""Handlers that list, undo and redo answers."""

from dataclasses import dataclass
from functools import partial

from streamer.errors import ConflictError, NotFoundError
from streamer.library import annotations, features, history, people, tracks
from streamer.library.annotations import Annotation, AnnotationType
from streamer.library.database import Database, Transaction
from streamer.library.history import AnswerRow
from streamer.protocol import replies, requests
from streamer.protocol.names import compute_name_key
from streamer.recognition.answer_sync import AnswerSync
from streamer.service.answers import AnswerHandlers
from streamer.service.commit import Commit
from streamer.service.manual_tracks import ManualTrackHandlers

_REASON_BY_STATE = {
    "active": "is in force",
    "undone": "is already undone",
    "redone": "was undone, and then redone as a later answer",
    "erased": "refers to tracks or a person that were erased",
    "final": "is an erasure, which is permanent",
}


def _require_state(answer: AnswerRow, state: replies.AnswerState, op: str) -> None:
    if answer.imported:
        raise ConflictError(f"answer {answer.id} was imported from a file; correct it with tag or reject")
    if answer.state != state:
        raise ConflictError(
            f"cannot {op} answer {answer.id} ({answer.op}): it {_REASON_BY_STATE[answer.state]}; "
            f"to {op} another, give its id from history"
        )


def _raise_dependent(answer: AnswerRow, later_id: int) -> None:
    raise ConflictError(f"answer {later_id} depends on answer {answer.id} ({answer.op}); undo {later_id} first")


def _list_created_ids(tx: Transaction, answer_id: int) -> list[int]:
    stored = annotations.list_annotations(tx, answer_id)
    return sorted(annotation.track_id for annotation in stored if annotation.type == AnnotationType.CREATE)


def _describe_creation(tx: Transaction, answer: AnswerRow, created_ids: list[int]) -> replies.Json:
    """Return the `details` from which a redo creates `created_ids` again, with the undone answers about them."""
    source_id, start_s, end_s = tracks.get_extent(tx, created_ids[-1])
    if answer.op == "split_track":
        fields: replies.Json = {"time_s": start_s}
    else:
        boxes = features.get_boxes(tx, created_ids)[created_ids[0]]
        box = boxes[0, 1:].tolist() if len(boxes) else None
        fields = {"source": source_id, "start_s": start_s, "end_s": end_s, "box": box}
    later = [annotations.list_later_annotations(tx, track_id, answer.id) for track_id in created_ids]
    return {"fields": fields, "later": later}


@dataclass(frozen=True)
class HistoryHandlers:
    """An undo is a log entry that deactivates an answer. A redo is a new answer that repeats an undone one."""

    database: Database
    answer_sync: AnswerSync
    answers: AnswerHandlers
    manual_tracks: ManualTrackHandlers

    def list_answers(self, tx: Transaction, request: requests.ListHistory) -> replies.History:
        """Return a page of the answers and erasures, latest first."""
        rows = history.list_answers(
            tx,
            before_id=request.after or None,
            limit=request.limit + 1,
            client=request.by,
            op=request.kind,
            track_id=request.track,
            person_id=people.get_person_id(tx, request.person) if request.person else None,
        )
        page = [history.serialize_answer(tx, answer) for answer in rows[: request.limit]]
        return {"answers": page, "next": page[-1]["answer"] if len(rows) > request.limit else None}

    def list_dismissed(self, tx: Transaction, request: requests.ListDismissed) -> replies.Dismissed:
        """Return a page of the hidden tracks and dismissed strangers."""
        rows = history.list_dismissed_tracks(
            tx, after=request.after, limit=request.limit + 1, op=request.kind, group_id=request.group
        )
        page = rows[: request.limit]
        return {"tracks": page, "next": page[-1]["track"] if len(rows) > request.limit else None}

    def undo_answer(self, tx: Transaction, request: requests.Undo) -> replies.Undone:
        """Revert the given answer or the client's latest one, and delete the tracks that it created."""
        if request.answer is not None:
            answer = history.get_answer(tx, request.answer)
        elif latest := history.find_latest_action(tx, request.client):
            answer = latest
        else:
            raise NotFoundError(f"there is no answer {f'by {request.client} ' if request.client else ''}to undo")
        _require_state(answer, "active", "undo")
        name = people.find_name(tx, answer.person_id)
        reverted, created_ids = annotations.list_annotations(tx, answer.id), _list_created_ids(tx, answer.id)
        known_people = self.answer_sync.get_known_people(tx, reverted)
        annotations.undo_answer(tx, answer.id, request.client)
        if created_ids:
            if later_id := history.find_dependent_answer_id(tx, created_ids, answer.id):
                _raise_dependent(answer, later_id)
            history.set_details(tx, answer.id, _describe_creation(tx, answer, created_ids))
            self.answer_sync.predictor.delete_tracks(tx, created_ids)
        if answer.person_id and name:
            if answer.op == "rename" and answer.former_name:
                self._revert_rename(tx, answer, answer.person_id, name, answer.former_name)
            elif answer.op == "merge":
                self._revert_merge(tx, answer, answer.person_id, name)
            elif "reverses" in answer.details:
                self._restore_merge(tx, answer, answer.person_id)
        remaining = [annotation for annotation in reverted if annotation.track_id not in created_ids]
        self.answer_sync.sync_annotations(tx, remaining, known_people)
        track_ids = annotations.list_subject_ids(remaining) or created_ids
        return {"undone": answer.op, "answer": answer.id, "tracks": track_ids, "name": name}

    def _revert_rename(self, tx: Transaction, answer: AnswerRow, person_id: int, name: str, former_name: str) -> None:
        later = [row for row in history.list_active_by_person(tx, person_id, answer.id) if row.op == "rename"]
        holder_id = people.find_person_id(tx, former_name)
        if holder_id and holder_id != people.resolve_merges(tx, person_id):
            later += history.list_active_by_person(tx, holder_id, answer.id)
            people.set_merge_target(tx, holder_id, person_id)
        if later:
            _raise_dependent(answer, later[0].id)
        people.rename_person(tx, person_id, former_name)
        person_ids = people.list_descendants(tx, person_id)
        if absorbed := answer.details.get("absorbed"):
            person_ids.append(people.create_person(tx, name))
            annotations.reassign_annotations(tx, absorbed, person_id, person_ids[-1])
        history.set_details(tx, answer.id, {"to": name})
        self.answer_sync.sync_people(tx, person_ids, [name, former_name])

    def _revert_merge(self, tx: Transaction, answer: AnswerRow, person_id: int, name: str) -> None:
        # A rename to the merged name exchanged the names of the two rows.
        for later in history.list_active_by_person(tx, people.resolve_merges(tx, person_id), answer.id):
            if later.op == "rename" and compute_name_key(later.former_name or "") == compute_name_key(name):
                _raise_dependent(answer, later.id)
        history.set_details(tx, answer.id, {"into": people.find_merge_target(tx, person_id)})
        self.answer_sync.unmerge_person(tx, person_id)

    def _restore_merge(self, tx: Transaction, answer: AnswerRow, person_id: int) -> None:
        """Restore the merge that `answer` reversed, unless later answers rely on the two people being separate."""
        merge = history.get_answer(tx, answer.details["reverses"])
        target_id = merge.details.get("into")
        if merge.state != "undone" or not target_id or not people.find_name(tx, target_id):
            return
        is_separate = people.resolve_merges(tx, target_id) != person_id
        if is_separate and not history.list_active_by_person(tx, person_id, answer.id):
            history.delete_undo_entry(tx, merge.id)
            self.answer_sync.merge_people(tx, person_id, target_id)

    def redo_answer(self, request: requests.Redo) -> Commit[replies.Redone]:
        """Repeat the given undone answer, or the one that the client undid last."""
        with self.database.transaction() as tx:
            if request.answer is not None:
                answer = history.get_answer(tx, request.answer)
            elif latest := history.find_redoable_answer(tx, request.client):
                answer = latest
            else:
                raise NotFoundError("there is no undone answer to redo")
            _require_state(answer, "undone", "redo")
            name, stored = people.find_name(tx, answer.person_id), annotations.list_annotations(tx, answer.id)
        fields = answer.details.get("fields", {}) | {"client": request.client}
        if answer.op == "split_track" and "time_s" in fields and stored:
            repeat = self.manual_tracks.split_track(requests.SplitTrack(track=stored[0].track_id, **fields))
        elif answer.op == "add_appearance" and "source" in fields and name:
            repeat = self.manual_tracks.add_appearance(requests.AddAppearance(name=name, **fields))
        else:
            repeat = partial(self._repeat_answer, request=request, answer=answer)

        def commit_redo(tx: Transaction) -> replies.Redone:
            _require_state(history.get_answer(tx, answer.id), "undone", "redo")  # Another request may have run.
            reply = repeat(tx)
            history.link_redo(tx, reply["answer"], answer.id)
            for track_id, later in zip(reply["tracks"], answer.details.get("later", []), strict=False):
                annotations.restore_undone_annotations(tx, track_id, later)
            return replies.Redone(**reply, redone=answer.op, name=name)

        return commit_redo

    def _repeat_answer(self, tx: Transaction, request: requests.Redo, answer: AnswerRow) -> replies.Answered:
        client, person_id = request.client, answer.person_id
        name, stored = people.find_name(tx, person_id), annotations.list_annotations(tx, answer.id)
        if answer.op == "rename" and name and "to" in answer.details:
            return self.answers.rename_person(tx, requests.Rename(name=name, to=answer.details["to"], client=client))
        if answer.op == "merge" and name and (target_name := people.find_name(tx, answer.details.get("into"))):
            return self.answers.merge_people(tx, requests.Merge(name=name, into=target_name, client=client))
        if answer.op == "split_track" or not stored:
            raise ConflictError(f"cannot redo answer {answer.id} ({answer.op}): its data is no longer in the library")
        # RESTORE would also cancel the HIDE annotation of a later split.
        split_ids = tracks.filter_split(tx, [annotation.track_id for annotation in stored])
        repeated: list[Annotation] = [
            item for item in stored if item.type != AnnotationType.RESTORE or item.track_id not in split_ids
        ]
        reverses_merge = "reverses" in answer.details
        return self.answers.record_answer(tx, request, answer.op, repeated, person_id, reverses_merge=reverses_merge)
