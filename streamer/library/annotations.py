"""The append-only log of answers, and the track labels and constraints that its active annotations add up to.

An answer is one operation by the user. It consists of annotations, each a statement about one track. An annotation is
active unless its answer was undone, or a later RESTORE or UNMUTE annotation cancels it.
"""

import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from enum import StrEnum
from itertools import groupby, pairwise, product
from operator import itemgetter
from typing import NamedTuple

from models.learning.interface import NO_PERSON, TrackLabel
from streamer.library import people
from streamer.library.database import ID_LIST, Transaction, Where, encode_ids

# SQL conditions on the `tracks` table.
IS_ANNOTATED = "EXISTS (SELECT 1 FROM active_annotations WHERE track_id = tracks.id)"
HAS_HIDE_ANNOTATION = "EXISTS (SELECT 1 FROM active_annotations WHERE track_id = tracks.id AND +type = 'hide')"
IS_SPLIT = """EXISTS (SELECT 1 FROM active_annotations JOIN answers ON answers.id = answer_id
    WHERE track_id = tracks.id AND +type = 'hide' AND op = 'split_track')"""

# Pairs of track ids, the lower first: True for a must-link, False for a cannot-link.
type UserConstraints = dict[tuple[int, int], bool]


class AnnotationType(StrEnum):
    """What an annotation states about its track. The values are stored."""

    LABEL = "label"  # It shows the person.
    REJECT = "reject"  # It does not show the person.
    IGNORE = "ignore"  # It shows a person who needs no label.
    SKIP = "skip"  # Do not ask about it again.
    MUST_LINK = "must_link"  # It shows the same person as the answer's other MUST_LINK tracks.
    CANNOT_LINK_FIRST = "cannot_link_first"  # It shows a different person than the answer's CANNOT_LINK_SECOND tracks.
    CANNOT_LINK_SECOND = "cannot_link_second"
    HIDE = "hide"  # It is not a face, or was replaced by its two halves.
    CREATE = "create"  # The answer created it.
    RESTORE = "restore"  # Its earlier HIDE and IGNORE annotations no longer apply.
    MUTE = "mute"  # Another track of its group is not a face, so the group gets no questions.
    UNMUTE = "unmute"  # Its earlier MUTE annotations no longer apply.

    @property
    def affects_constraints(self) -> bool:
        """Whether adding or undoing such an annotation can change the result of `get_user_constraints`."""
        return self in (self.MUST_LINK, self.CANNOT_LINK_FIRST, self.CANNOT_LINK_SECOND, self.HIDE, self.RESTORE)


class Annotation(NamedTuple):
    """One statement about one track. Only LABEL and REJECT have a `person_id`."""

    track_id: int
    type: AnnotationType
    person_id: int | None = None


class AnswerOrigin(NamedTuple):
    """Whether an answer was imported from a face region and, if so, the name as the region spelled it."""

    imported: bool
    name: str | None


def append_answer(
    tx: Transaction,
    op: str,
    annotations: Iterable[Annotation],
    person_id: int | None = None,
    *,
    client: str | None = None,
    former_name: str | None = None,
    imported: bool = False,
) -> int:
    """Append an answer to the log and return its id.

    Args:
        tx: The open transaction.
        op: The name of the operation.
        annotations: What the answer states about tracks.
        person_id: The person that the answer is about, if there is exactly one.
        client: The name of the client that gave the answer.
        former_name: The name before a rename; for an imported answer, the spelling in the photo.
        imported: The answer comes from a face region, so `undo` skips it.
    """
    answer_id = tx.insert(
        "INSERT INTO answers (created_at_s, op, person_id, client, former_name, imported) VALUES (?, ?, ?, ?, ?, ?)",
        *(time.time(), op, person_id, client, former_name, imported),
    )
    tx.execute_many(
        "INSERT OR IGNORE INTO annotations (answer_id, track_id, type, person_id) VALUES (?, ?, ?, ?)",
        ((answer_id, *annotation) for annotation in annotations),
    )
    return answer_id


def undo_answer(tx: Transaction, answer_id: int, client: str | None = None) -> None:
    """Deactivate `answer_id` by appending an undo entry by `client`."""
    sql = "INSERT INTO answers (created_at_s, op, undoes, client) VALUES (?, 'undo', ?, ?)"
    tx.execute(sql, time.time(), answer_id, client)


def erase_answers(tx: Transaction, answer_ids: Iterable[int]) -> None:
    """Delete what `answer_ids` state. Their rows stay, so that `undo` does not revert an earlier answer instead."""
    encoded_ids = encode_ids(answer_ids)
    tx.execute(f"DELETE FROM annotations WHERE answer_id IN {ID_LIST}", encoded_ids)
    tx.execute(
        f"UPDATE answers SET erased = 1, person_id = NULL, former_name = NULL, details = NULL WHERE id IN {ID_LIST}",
        encoded_ids,
    )


def count_answers(tx: Transaction) -> int:
    """Return the number of active answers."""
    return tx.fetch_int(
        """SELECT (SELECT count(*) FROM answers) - 2 * (SELECT count(*) FROM answers WHERE undoes > 0) - (
            SELECT count(*) FROM answers a WHERE erased AND NOT EXISTS (SELECT 1 FROM answers WHERE undoes = a.id)
        ) - (SELECT count(*) FROM answers WHERE op = 'retain' AND NOT erased)"""
    )


def list_annotations(tx: Transaction, answer_id: int) -> list[Annotation]:
    """Return the annotations of `answer_id`."""
    rows = tx.execute("SELECT track_id, type, person_id FROM annotations WHERE answer_id = ? ORDER BY rowid", answer_id)
    return [Annotation(track_id, AnnotationType(type_name), person_id) for track_id, type_name, person_id in rows]


def list_subject_ids(annotations: Iterable[Annotation]) -> list[int]:
    """Return the distinct tracks of `annotations` that the user selected."""
    implicit_types = AnnotationType.MUTE, AnnotationType.UNMUTE
    return list(dict.fromkeys(item.track_id for item in annotations if item.type not in implicit_types))


def list_muted_ids(tx: Transaction, answer_ids: Iterable[int]) -> list[int]:
    """Return the tracks that have a MUTE annotation of any of `answer_ids`."""
    sql = f"SELECT DISTINCT track_id FROM annotations WHERE answer_id IN {ID_LIST} AND +type = 'mute'"
    return tx.fetch_column(sql, encode_ids(answer_ids))


def list_later_annotations(tx: Transaction, track_id: int, after_id: int) -> list[tuple[int, str, int | None]]:
    """Return (answer id, type, person id) of each annotation of `track_id` by an answer after `after_id`."""
    sql = "SELECT answer_id, type, person_id FROM annotations WHERE track_id = ? AND answer_id > ?"
    return tx.fetch_all(sql, track_id, after_id)


def restore_undone_annotations(tx: Transaction, track_id: int, rows: Iterable[tuple[int, str, int | None]]) -> None:
    """Give `track_id` those `rows` from `list_later_annotations` whose answers are undone, for their redo."""
    tx.execute_many(
        """INSERT OR IGNORE INTO annotations (track_id, answer_id, type, person_id) SELECT ?1, id, ?3, ?4 FROM answers
        WHERE id = ?2 AND NOT erased AND EXISTS (SELECT 1 FROM answers WHERE undoes = ?2)
        AND (?4 IS NULL OR ?4 IN (SELECT id FROM people))""",
        ((track_id, *row) for row in rows),
    )


def list_annotation_keys(tx: Transaction, person_id: int) -> list[tuple[int, str]]:
    """Return the distinct (answer id, type) of the annotations about `person_id`, active or not."""
    return tx.fetch_all("SELECT DISTINCT answer_id, type FROM annotations WHERE person_id = ?", person_id)


def reassign_annotations(tx: Transaction, keys: list[tuple[int, str]], from_id: int, to_id: int) -> None:
    """Make the annotations with `keys`, and their answers, refer to the person `to_id` instead of `from_id`."""
    for answer_id, type_name in keys:
        tx.execute("UPDATE answers SET person_id = ? WHERE id = ? AND person_id = ?", to_id, answer_id, from_id)
        tx.execute(
            "UPDATE annotations SET person_id = ? WHERE answer_id = ? AND +type = ? AND +person_id = ?",
            *(to_id, answer_id, type_name, from_id),
        )


def get_label_clusters(tx: Transaction, person_ids: Iterable[int]) -> dict[int, int | None]:
    """Return the cluster id of each track that an active annotation labels as one of `person_ids`, by track id."""
    sql = f"""SELECT track_id, cluster_id FROM active_annotations own JOIN tracks ON id = track_id
        WHERE own.person_id IN {ID_LIST} AND +type = 'label'"""
    return dict(tx.fetch_all(sql, encode_ids(person_ids)))


def list_answer_origins(tx: Transaction, track_id: int, *, include_undone: bool) -> list[AnswerOrigin]:
    """Return the origin of each answer that annotates `track_id`, oldest first."""
    table = "annotations" if include_undone else "active_annotations"
    rows = tx.execute(
        f"SELECT imported, former_name FROM {table} JOIN answers ON id = answer_id "
        "WHERE track_id = ? AND +type NOT IN ('mute', 'unmute') ORDER BY id",
        track_id,
    )
    return [AnswerOrigin(bool(imported), name) for imported, name in rows]


def list_annotated_track_ids(tx: Transaction, person_ids: Iterable[int]) -> list[int]:
    """Return the tracks that have an annotation, active or not, about any of `person_ids`."""
    return tx.fetch_column(
        f"SELECT DISTINCT track_id FROM annotations WHERE person_id IN {ID_LIST}", encode_ids(person_ids)
    )


def list_annotated_person_ids(tx: Transaction, track_ids: Iterable[int]) -> list[int]:
    """Return the people that an annotation, active or not, of any of `track_ids` refers to."""
    return tx.fetch_column(
        f"SELECT DISTINCT person_id FROM annotations WHERE track_id IN {ID_LIST} AND +person_id", encode_ids(track_ids)
    )


def list_split_ancestors(tx: Transaction, track_ids: Iterable[int]) -> list[int]:
    """Return the tracks from which `track_ids` were split, directly or through further splits."""
    parent_ids = tx.fetch_column(
        f"""SELECT DISTINCT parent.track_id FROM annotations child JOIN annotations parent USING (answer_id)
        WHERE child.track_id IN {ID_LIST} AND +child.type = 'create' AND +parent.type = 'hide'""",
        encode_ids(track_ids),
    )
    return parent_ids + list_split_ancestors(tx, parent_ids) if parent_ids else []


def copy_annotations(
    tx: Transaction, from_track_id: int, to_track_id: int, excluded_types: Iterable[AnnotationType] = ()
) -> None:
    """Copy a track's annotations, except CREATE and `excluded_types`, to another track under the same answers."""
    tx.execute(
        f"""INSERT OR IGNORE INTO annotations (answer_id, track_id, type, person_id)
        SELECT answer_id, ?, type, person_id FROM annotations WHERE track_id = ? AND +type NOT IN {ID_LIST}""",
        *(to_track_id, from_track_id, encode_ids([AnnotationType.CREATE, *excluded_types])),
    )


def _apply_annotation(label: TrackLabel, annotation_type: str, person_id: int) -> TrackLabel:
    match annotation_type:
        case AnnotationType.LABEL:
            return TrackLabel(
                person_id, label.rejected_person_ids - {person_id}, confirmed=person_id == label.person_id
            )
        case AnnotationType.REJECT:
            remaining_id = NO_PERSON if person_id == label.person_id else label.person_id
            return replace(label, person_id=remaining_id, rejected_person_ids=label.rejected_person_ids | {person_id})
        case AnnotationType.IGNORE:
            return TrackLabel(rejected_person_ids=label.rejected_person_ids, ignored=True)
        case AnnotationType.SKIP:
            return replace(label, skipped=True)
        case AnnotationType.MUTE:
            return replace(label, muted=True)
    return label


def get_labels(tx: Transaction, track_ids: list[int] | None = None) -> dict[int, TrackLabel]:
    """Fold the active annotations of `track_ids`, or of all annotated tracks, into one label per track.

    Later answers override earlier ones, and merged people resolve to the person who remains.
    """
    merges = people.get_merges(tx)
    where = Where() if track_ids is None else Where(f"track_id IN {ID_LIST}", encode_ids(track_ids))
    labels = dict.fromkeys(track_ids or [], TrackLabel())
    # `type DESC` applies an answer's REJECT before its LABEL.
    rows = tx.execute(
        f"SELECT track_id, type, person_id FROM active_annotations WHERE {where.sql} ORDER BY answer_id, type DESC",
        *where.parameters,
    )
    for track_id, annotation_type, person_id in rows:
        label = labels.get(track_id, TrackLabel())
        labels[track_id] = _apply_annotation(label, annotation_type, merges.get(person_id, person_id))
    return labels


def get_user_constraints(tx: Transaction) -> UserConstraints:
    """Return the active must-link and cannot-link constraints. For one pair, the later answer wins."""
    rows = tx.execute(
        """SELECT answer_id, type, track_id FROM active_annotations JOIN tracks ON tracks.id = track_id
        WHERE type IN ('must_link', 'cannot_link_first', 'cannot_link_second') AND state != 'superseded' AND NOT hidden
        ORDER BY answer_id, track_id"""
    )
    constraints: UserConstraints = {}
    for _, answer_rows in groupby(rows, itemgetter(0)):
        ids_by_type: defaultdict[str, list[int]] = defaultdict(list)
        for _, annotation_type, track_id in answer_rows:
            ids_by_type[annotation_type].append(track_id)
        constraints |= dict.fromkeys(pairwise(ids_by_type[AnnotationType.MUST_LINK]), True)
        pairs = product(ids_by_type[AnnotationType.CANNOT_LINK_FIRST], ids_by_type[AnnotationType.CANNOT_LINK_SECOND])
        constraints |= {(min(pair), max(pair)): False for pair in pairs if pair[0] != pair[1]}
    return constraints
