"""Reads the answer log as a history: who gave each answer, its state, and what `undo` and `redo` apply to."""

import json
from collections.abc import Iterable
from typing import NamedTuple

from streamer.errors import NotFoundError
from streamer.library import annotations, people, request_log
from streamer.library.database import ID_LIST, Transaction, Where, encode_ids
from streamer.protocol.limits import MAX_HISTORY_TRACKS
from streamer.protocol.names import compute_name_key
from streamer.protocol.replies import AnswerState, DismissedTrack, HistoryEntry, Json

# SQL conditions on the `answers` table, which has the alias `a`.
_HAS_SUBJECT = """(a.op IN ('rename', 'merge')
    OR EXISTS (SELECT 1 FROM annotations WHERE answer_id = a.id AND (a.op != 'split_track' OR +type = 'hide')))"""
_STATE = f"""CASE WHEN a.op IN ('remove', 'exclude', 'forget', 'unenroll') THEN 'final' WHEN a.erased THEN 'erased'
    WHEN EXISTS (SELECT 1 FROM answers WHERE redoes = a.id) THEN 'redone' WHEN undo.id THEN 'undone'
    WHEN {_HAS_SUBJECT} THEN 'active' ELSE 'erased' END"""


class AnswerRow(NamedTuple):
    """An answer or an erasure, and the undo entry that reverts it. `schema.py` documents the columns."""

    id: int
    op: str
    client: str | None
    created_at_s: float
    person_id: int | None
    former_name: str | None
    imported: bool
    state: AnswerState
    undone_by: str | None
    undone_at_s: float | None
    details: Json


def _select_answers(tx: Transaction, where: Where, limit: int, order: str = "a.id DESC") -> list[AnswerRow]:
    rows = tx.execute(
        f"""SELECT a.id, a.op, a.client, a.created_at_s, a.person_id, a.former_name, a.imported, {_STATE},
        undo.client, undo.created_at_s, a.details FROM answers a LEFT JOIN answers undo ON undo.undoes = a.id
        WHERE +a.undoes IS NULL AND {where.sql} ORDER BY {order} LIMIT {limit}""",
        *where.parameters,
    )
    return [AnswerRow._make((*row[:-1], json.loads(row[-1] or "{}"))) for row in rows]


def _find_answer(tx: Transaction, where: Where, order: str = "a.id DESC") -> AnswerRow | None:
    return next(iter(_select_answers(tx, where, 1, order)), None)


def get_answer(tx: Transaction, answer_id: int) -> AnswerRow:
    """Return the answer `answer_id`, or raise NotFoundError."""
    if answer := _find_answer(tx, Where("a.id = ?", answer_id)):
        return answer
    raise NotFoundError(f"there is no answer {answer_id}")


def get_answers(tx: Transaction, answer_ids: Iterable[int], limit: int) -> list[AnswerRow]:
    """Return the latest `limit` of `answer_ids`, latest first."""
    return _select_answers(tx, Where(f"a.id IN {ID_LIST}", encode_ids(answer_ids)), limit)


def list_answers(
    tx: Transaction,
    *,
    before_id: int | None,
    limit: int,
    client: str | None = None,
    op: str | None = None,
    track_id: int | None = None,
    person_id: int | None = None,
) -> list[AnswerRow]:
    """Return up to `limit` answers that match every given filter, latest first. Imported ones need `track_id`."""
    where = Where("NOT a.imported" if track_id is None else "a.op != 'retain'")
    where.add_optional("a.id < ?", before_id)
    where.add_optional("a.client = ?", client)
    where.add_optional("a.op = ?", op)
    where.add_optional(
        "a.id IN (SELECT answer_id FROM annotations WHERE track_id = ? AND +type NOT IN ('mute', 'unmute'))", track_id
    )
    if person_id is not None:
        encoded_ids = encode_ids(people.list_with_merged(tx, person_id))
        where.add(
            f"(a.person_id IN {ID_LIST} OR a.id IN (SELECT answer_id FROM annotations WHERE person_id IN {ID_LIST}))",
            *(encoded_ids, encoded_ids),
        )
    return _select_answers(tx, where, limit)


def find_latest_action(tx: Transaction, client: str | None) -> AnswerRow | None:
    """Return the latest answer or erasure that is not undone: of `client`, or of anybody if it is None."""
    where = Where("NOT a.imported AND undo.id IS NULL")
    where.add_optional("a.client = ?", client)
    return _find_answer(tx, where)


def find_redoable_answer(tx: Transaction, client: str | None) -> AnswerRow | None:
    """Return the answer that `client`, or anybody if it is None, undid last, unless a new answer has followed."""
    new_answers = Where("NOT a.imported AND a.redoes IS NULL")
    new_answers.add_optional("a.client = ?", client)
    latest = _find_answer(tx, new_answers)
    where = Where(f"undo.id > ? AND {_STATE} != 'redone'", latest.id if latest else 0)
    where.add_optional("undo.client = ?", client)
    return _find_answer(tx, where, "undo.id DESC")


def list_active_by_person(tx: Transaction, person_id: int, after_id: int = 0) -> list[AnswerRow]:
    """Return the user's active answers about `person_id` that follow the answer `after_id`, latest first."""
    where = Where(f"a.person_id = ? AND a.id > ? AND NOT a.imported AND {_STATE} = 'active'", person_id, after_id)
    return _select_answers(tx, where, limit=-1)


def find_dependent_answer_id(tx: Transaction, track_ids: Iterable[int], after_id: int) -> int | None:
    """Return the user's latest active answer about any of `track_ids` that follows the answer `after_id`."""
    answer_id: int | None = tx.fetch_value(
        f"""SELECT max(id) FROM active_annotations JOIN answers ON id = answer_id
        WHERE track_id IN {ID_LIST} AND +answer_id > ? AND +type != 'mute' AND NOT imported""",
        *(encode_ids(track_ids), after_id),
    )
    return answer_id


def list_recently_skipped_ids(tx: Transaction, client: str | None, answer_count: int, limit: int) -> list[int]:
    """Return the tracks that `client`, or anybody, skipped within its last `answer_count` other answers, latest first.

    At most `limit` answers are read, and at most `limit` tracks returned.
    """
    where = Where("NOT a.imported AND undo.id IS NULL")
    where.add_optional("a.client = ?", client)
    track_ids: list[int] = []
    for answer in _select_answers(tx, where, limit):
        if answer.op == "skip":
            track_ids += [annotation.track_id for annotation in annotations.list_annotations(tx, answer.id)]
        elif (answer_count := answer_count - 1) == 0:
            break
    return track_ids[:limit]


def set_details(tx: Transaction, answer_id: int, details: Json) -> None:
    """Replace the `details` of `answer_id`."""
    tx.execute("UPDATE answers SET details = ? WHERE id = ?", json.dumps(details), answer_id)


def link_redo(tx: Transaction, answer_id: int, undone_id: int) -> None:
    """Record that `answer_id` repeats the undone answer `undone_id`."""
    tx.execute("UPDATE answers SET redoes = ? WHERE id = ?", undone_id, answer_id)


def delete_undo_entry(tx: Transaction, answer_id: int) -> None:
    """Make the undone answer `answer_id` active again, at its original position in the log."""
    tx.execute("DELETE FROM answers WHERE undoes = ?", answer_id)


def record_erasure(tx: Transaction, op: str, client: str | None, erased_names: Iterable[str] = ()) -> None:
    """Append an entry that stops `undo`, and erase what the log and the stored replies say about the deleted data.

    Args:
        tx: The transaction that deleted the data.
        op: "remove", "exclude", "forget" or "unenroll".
        client: The name of the client that requested it.
        erased_names: The forgotten names. The answers of a client with such a name become anonymous.
    """
    orphans = f"SELECT id FROM answers a WHERE +undoes IS NULL AND NOT erased AND NOT {_HAS_SUBJECT}"
    annotations.erase_answers(tx, [*tx.fetch_column(orphans), annotations.append_answer(tx, op, [], client=client)])
    erased_keys = set(map(compute_name_key, erased_names))
    for name in tx.fetch_column("SELECT DISTINCT client FROM answers WHERE client NOT NULL"):
        if compute_name_key(name) in erased_keys:
            tx.execute("UPDATE answers SET client = NULL WHERE client = ?", name)
    request_log.redact_replies(tx)


def serialize_answer(tx: Transaction, answer: AnswerRow) -> HistoryEntry:
    """Return `answer` in protocol shape."""
    track_ids = tx.fetch_column(
        "SELECT DISTINCT track_id FROM annotations WHERE answer_id = ? AND +type NOT IN ('mute', 'unmute')", answer.id
    )
    name = new_name = None
    if answer.person_id:
        current_name = people.find_name(tx, people.resolve_merges(tx, answer.person_id))
        if answer.op == "rename":
            name, new_name = answer.former_name, answer.details.get("to", current_name)
        elif answer.op == "merge":
            name = people.find_name(tx, answer.person_id)
            new_name = people.find_name(tx, answer.details["into"]) if "into" in answer.details else current_name
        else:
            name = current_name
    return HistoryEntry(
        answer=answer.id,
        op="import" if answer.imported else answer.op,
        client=answer.client,
        time_s=round(answer.created_at_s, 3),
        state=answer.state,
        name=name,
        to=new_name,
        tracks=track_ids[:MAX_HISTORY_TRACKS],
        track_count=len(track_ids),
        undone_by=answer.undone_by,
        undone_at_s=answer.undone_at_s and round(answer.undone_at_s, 3),
    )


def list_dismissed_tracks(
    tx: Transaction,
    *,
    after: int = 0,
    limit: int = -1,
    op: str | None = None,
    track_ids: list[int] | None = None,
    group_id: int | None = None,
) -> list[DismissedTrack]:
    """Return the tracks that `not_a_face` hides or that `ignore` marks as strangers, by ascending id from `after`."""
    where = Where("track_id > ?", after)
    where.add_optional("op = ?", op)
    where.add_optional("group_id = ?", group_id)
    where.add_optional(f"track_id IN {ID_LIST}", None if track_ids is None else encode_ids(track_ids))
    rows = tx.execute(
        f"""SELECT track_id, op, source_id, round(start_s, 3), round(end_s, 3), max(answer_id), client,
            round(created_at_s, 3)
        FROM active_annotations own JOIN answers ON answers.id = answer_id JOIN tracks ON tracks.id = track_id
        WHERE {where.sql} AND type IN ('hide', 'ignore') AND state IN ('current', 'pending_rescan')
        AND NOT {annotations.IS_SPLIT} AND (type = 'hide' OR NOT hidden AND NOT EXISTS (
            SELECT 1 FROM active_annotations WHERE track_id = tracks.id AND +type = 'label' AND answer_id > answers.id))
        GROUP BY track_id ORDER BY track_id LIMIT {limit}""",
        *where.parameters,
    )
    return [
        DismissedTrack(
            track=track_id,
            op=answer_op,
            source=source_id,
            start_s=start_s,
            end_s=end_s,
            answer=answer_id,
            client=client,
            time_s=time_s,
        )
        for track_id, answer_op, source_id, start_s, end_s, answer_id, client, time_s in rows
    ]


def get_latest_answer_id(tx: Transaction) -> int:
    """Return a number that increases with each answer, undo, redo and erasure."""
    return tx.fetch_int("SELECT seq FROM sqlite_sequence WHERE name = 'answers'")


def get_latest_erasure_id(tx: Transaction) -> int:
    """Return a number that increases with each `record_erasure`."""
    return tx.fetch_int("SELECT max(id) FROM answers WHERE erased")
