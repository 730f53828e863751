"""The questions that subscribers were told are open, and the tracks that exclude groups from questions."""

from collections.abc import Iterable

from models.learning.interface import LabelQuery, NamedBy
from streamer.library.database import ID_LIST, Transaction, encode_ids
from streamer.library.sources import IS_UNFINISHED

# An answer that is expected to label at most this many tracks is no better than labeling them one by one.
_MIN_HIGH_GAIN = 1.2


def get_open_questions(tx: Transaction) -> set[tuple[int, str]]:
    """Return the track id and the kind of each open question."""
    return set(tx.fetch_all("SELECT track_id, kind FROM open_questions"))


def replace_open_questions(tx: Transaction, questions: Iterable[LabelQuery]) -> None:
    """Make `questions` the only open questions."""
    tx.execute("DELETE FROM open_questions")
    tx.execute_many(
        "INSERT INTO open_questions (track_id, kind, gain) VALUES (?, ?, ?)",
        ((int(question.track_id), question.kind, float(question.gain)) for question in questions),
    )


def has_high_gain_question(tx: Transaction, queries: Iterable[LabelQuery] | None = None) -> bool:
    """Return True if the answer to an open question affects more than its track. Before the first label, any counts.

    That is a question with a high gain, a recheck, or a confirm of a name that hints gave to other tracks too.
    Any question counts while files await indexing, since its group may grow. `queries` replaces the open questions.
    """
    if queries is None:
        rows = tx.fetch_all("SELECT track_id, kind, gain FROM open_questions")
    else:
        rows = [(query.track_id, query.kind, query.gain) for query in queries]
    has_no_labels = not tx.has_rows("SELECT 1 FROM tracks WHERE visible = 1 AND person_id > 0")
    counts_any = has_no_labels or tx.has_rows(f"SELECT 1 FROM sources WHERE {IS_UNFINISHED}")
    if any(counts_any or gain > _MIN_HIGH_GAIN or kind == "recheck" for _, kind, gain in rows):
        return True
    return tx.has_rows(
        f"""SELECT 1 FROM tracks AS asked WHERE id IN {ID_LIST} AND named_by = ?2 AND EXISTS (
            SELECT 1 FROM tracks WHERE visible = 1 AND person_id = asked.person_id AND named_by = ?2 AND id != asked.id
        )""",
        *(encode_ids(track_id for track_id, kind, _ in rows if kind == "confirm"), NamedBy.HINT),
    )


def get_ignored_qualities(tx: Transaction, group_ids: Iterable[int]) -> dict[int, tuple[int, float]]:
    """Return the number and the highest quality of the ignored tracks in each unlabeled group of `group_ids`."""
    rows = tx.execute(
        f"""SELECT group_id, count(*), max(quality) FROM tracks
        WHERE id IN (SELECT track_id FROM active_annotations own WHERE type = 'ignore' AND NOT EXISTS (
            SELECT 1 FROM active_annotations WHERE track_id = own.track_id AND +type = 'label'
            AND +answer_id > own.answer_id))
        AND +visible AND +person_id IS NULL AND group_id IN {ID_LIST} GROUP BY 1""",
        encode_ids(group_ids),
    )
    return {group_id: (track_count, quality) for group_id, track_count, quality in rows}


def list_group_representatives(tx: Transaction, track_ids: list[int], min_quality: float) -> list[int]:
    """Return the best other track of each unlabeled cluster in the groups of the `track_ids` with `min_quality`."""
    is_unlabeled = "visible = 1 AND person_id IS NULL"
    rows = tx.execute(
        f"""SELECT id, max(quality) FROM tracks WHERE {is_unlabeled} AND id NOT IN {ID_LIST} AND group_id IN (
            SELECT group_id FROM tracks WHERE id IN {ID_LIST} AND +person_id IS NULL AND quality >= ?
        ) AND cluster_id NOT IN (
            SELECT cluster_id FROM active_annotations JOIN tracks ON id = track_id
            WHERE type = 'label' AND cluster_id NOT NULL AND named_by = {NamedBy.ANSWER:d}
        ) GROUP BY cluster_id""",
        *(encode_ids(track_ids), encode_ids(track_ids), min_quality),
    )
    return [track_id for track_id, _ in rows]
