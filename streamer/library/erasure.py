"""What goes with a set of tracks or people. One `ErasurePlan` gives both the preview and the rows to delete."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from streamer.library import annotations, people, tracks, visits
from streamer.library.database import ID_LIST, Transaction, encode_ids


class ErasurePlan(NamedTuple):
    """The rows that an erasure deletes.

    Attributes:
        track_ids: The tracks.
        person_ids: The people, including their merged and former names.
        answer_ids: The active answers that keep no annotation or are about those people.
        names: The current names of those of the people who are known, in alphabetical order.
        portrait_count: The number of the tracks that are portraits.
        visit_count: The number of visits that keep no track.
        snapshot_count: The number of snapshots of those visits, or that may show one of the tracks.
    """

    track_ids: list[int]
    person_ids: list[int]
    answer_ids: list[int]
    names: list[str]
    portrait_count: int
    visit_count: int
    snapshot_count: int


def plan_erasure(
    tx: Transaction, track_ids: list[int], *, source_ids: Sequence[int] = (), person_ids: Sequence[int] = ()
) -> ErasurePlan:
    """Return what goes with `track_ids`, `source_ids` and `person_ids`, which include the people merged into them."""
    all_person_ids = sorted({*person_ids, *_list_orphaned_person_ids(tx, track_ids, source_ids)})
    answer_ids = tx.fetch_column(
        f"""SELECT id FROM answers a WHERE id IN {ID_LIST} AND op != 'retain'
        AND NOT EXISTS (SELECT 1 FROM answers WHERE undoes = a.id) ORDER BY id""",
        encode_ids(list_emptied_answer_ids(tx, track_ids, all_person_ids)),
    )
    names = tx.fetch_column(
        f"SELECT name FROM people WHERE id IN {ID_LIST} AND merged_into IS NULL AND {people.IS_KNOWN} ORDER BY key",
        encode_ids(all_person_ids),
    )
    portrait_count = tx.fetch_int(f"SELECT count(*) FROM portraits WHERE track_id IN {ID_LIST}", encode_ids(track_ids))
    return ErasurePlan(
        track_ids, all_person_ids, answer_ids, names, portrait_count, *visits.count_erased_with(tx, track_ids)
    )


def list_emptied_answer_ids(tx: Transaction, track_ids: list[int], person_ids: list[int]) -> list[int]:
    """Return the answers, active or not, that state nothing without `track_ids` and `person_ids`."""
    return tx.fetch_column(
        """WITH erased_tracks AS (SELECT value FROM json_each(?1)), erased_people AS (SELECT value FROM json_each(?2))
        SELECT id FROM answers WHERE person_id IN erased_people AND op IN ('rename', 'merge')
        UNION SELECT answer_id FROM (
            SELECT answer_id FROM annotations WHERE track_id IN erased_tracks
            UNION SELECT answer_id FROM annotations WHERE person_id IN erased_people
        ) AS affected WHERE NOT EXISTS (
            SELECT 1 FROM annotations kept CROSS JOIN answers ON id = answer_id WHERE answer_id = affected.answer_id
            AND +track_id NOT IN erased_tracks AND coalesce(kept.person_id, 0) NOT IN erased_people
            AND (op != 'split_track' OR +type = 'hide')
        )""",
        *(encode_ids(track_ids), encode_ids(person_ids)),
    )


def _list_orphaned_person_ids(tx: Transaction, track_ids: list[int], source_ids: Sequence[int]) -> list[int]:
    """Return the undeclared people whom only `track_ids`, their captions and the subtitles of `source_ids` name."""
    named_ids = tx.fetch_column(
        f"""SELECT person_id FROM tracks WHERE id IN {ID_LIST} AND +person_id UNION
        SELECT person_id FROM source_texts JOIN mentions USING (text_id) WHERE source_id IN {ID_LIST} AND introduces
        UNION SELECT person_id FROM texts JOIN mentions ON text_id = id WHERE track_id IN {ID_LIST} AND introduces""",
        *(encode_ids(track_ids), encode_ids(source_ids), encode_ids(track_ids)),
    )
    candidate_ids = list_with_all_merged(tx, named_ids + annotations.list_annotated_person_ids(tx, track_ids))
    if not candidate_ids:
        return []
    kept_ids = tx.fetch_column(
        f"""WITH erased_tracks AS (SELECT value FROM json_each(?))
        SELECT id FROM people WHERE id IN {ID_LIST} AND (declared
            OR EXISTS (SELECT 1 FROM tracks WHERE visible = 1 AND person_id = people.id AND +id NOT IN erased_tracks)
            OR EXISTS (SELECT 1 FROM mentions JOIN source_texts USING (text_id)
                WHERE person_id = people.id AND introduces = 1 AND +source_id NOT IN {ID_LIST})
            OR EXISTS (SELECT 1 FROM mentions JOIN texts ON texts.id = text_id
                WHERE person_id = people.id AND introduces = 1 AND track_id NOT NULL AND +track_id NOT IN erased_tracks)
        )""",
        *(encode_ids(track_ids), encode_ids(candidate_ids), encode_ids(source_ids)),
    )
    candidate_ids -= list_with_all_merged(tx, kept_ids)
    # An archived track has no visible prediction, but may return.
    annotated_ids = set(annotations.list_annotated_track_ids(tx, candidate_ids)).difference(track_ids)
    labels = annotations.get_labels(tx, list(tracks.get_unhidden_source_ids(tx, annotated_ids)))
    labeled_ids = {label.person_id for label in labels.values()}
    return sorted(candidate_ids - list_with_all_merged(tx, labeled_ids))


def list_with_all_merged(tx: Transaction, person_ids: Iterable[int]) -> set[int]:
    """Return `person_ids`, the people that they were merged into, and everybody else who was merged into those."""
    merges = people.get_merges(tx)
    target_ids = {merges.get(person_id, person_id) for person_id in person_ids}
    return target_ids | {merged_id for merged_id, target_id in merges.items() if target_id in target_ids}
