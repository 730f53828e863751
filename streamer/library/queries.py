"""Listings and statistics for the protocol's read operations."""

import os
from collections.abc import Callable, Iterable
from typing import NamedTuple

from models.learning.interface import NamedBy
from streamer.files import normalize_path
from streamer.library import annotations, people, portraits
from streamer.library.database import ID_LIST, Transaction, Where, encode_ids
from streamer.library.moment_filter import MOMENT_ID
from streamer.library.presence import LabelColumn, compute_screen_times
from streamer.library.sources import IS_FILE, IS_UNFINISHED, IS_WITHIN, SourceRow, get_path_bounds, select_sources
from streamer.library.tracks import select_track_ids, select_tracks
from streamer.protocol.names import compute_name_key
from streamer.protocol.replies import Person, SourceKind, SourceState, Track


class Page[Row](NamedTuple):
    """One page of a listing. `next_after` is the `after` argument for the next page, or None on the last."""

    rows: list[Row]
    next_after: int | None


class PeoplePage(NamedTuple):
    """One page of people or unlabeled groups, and their `total_count` on all pages."""

    rows: list[Person]
    next_after: int | None
    total_count: int


class IndexingTotals(NamedTuple):
    """The progress of some sources. `unfinished_count` includes directories and streams."""

    file_count: int
    done_file_count: int
    size_bytes: int
    done_bytes: int
    failed_count: int
    unfinished_count: int


class LibraryCounts(NamedTuple):
    """The totals that `status` reports. Track counts include only visible tracks."""

    track_count: int
    labeled_track_count: int
    person_count: int
    answer_count: int
    open_question_count: int
    sources_by_state: dict[str, int]  # files and streams
    queued_bytes: int


def _make_page[Row](rows: list[Row], limit: int, get_cursor: Callable[[Row], int]) -> Page[Row]:
    """Make a page from up to `limit` + 1 rows; the extra row shows that another page follows."""
    return Page(rows[:limit], get_cursor(rows[limit - 1]) if len(rows) > limit else None)


def list_sources(
    tx: Transaction,
    *,
    after: int,
    limit: int,
    newest_first: bool = False,
    source_id: int | None = None,
    source_ids: list[int] | None = None,
    state: SourceState | None = None,
    kind: SourceKind | None = None,
    within: str | None = None,
    path_substring: str | None = None,
) -> Page[SourceRow]:
    """Return a page of the sources that match every given filter, ordered by id.

    Removed files are listed only if `state` selects them. `within` is a library path, and `path_substring` matches
    in any letter case.
    """
    where = Where("id < ?" if newest_first and after else "id > ?", after)
    where.add_optional("id = ?", source_id)
    where.add_optional(f"id IN {ID_LIST}", None if source_ids is None else encode_ids(source_ids))
    where.add_optional("state = ?", state)
    where.add_optional("+kind = ?", kind)
    if state is None:
        where.add("state != 'removed'")
    if within:
        where.add(IS_WITHIN, *get_path_bounds(within))
    if path_substring:
        substring = normalize_path(path_substring)
        paths = tx.execute("SELECT id, path FROM sources")
        matching_ids = (row_id for row_id, path in paths if substring in normalize_path(os.fsdecode(path)))
        where.add(f"id IN {ID_LIST}", encode_ids(matching_ids))
    order = f"ORDER BY id {'DESC' if newest_first else 'ASC'} LIMIT {limit + 1}"
    return _make_page(select_sources(tx, f"{where.sql} {order}", *where.parameters), limit, lambda row: row.id)


def list_exportable_sources(
    tx: Transaction, *, after: int, limit: int, source_id: int | None = None
) -> Page[SourceRow]:
    """Return a page of the files and streams that can have tracks, ordered by id."""
    where = Where("id > ? AND +kind != 'folder' AND +state NOT IN ('copy', 'removed', 'skipped')", after)
    where.add_optional("id = ?", source_id)
    rows = select_sources(tx, f"{where.sql} ORDER BY id LIMIT {limit + 1}", *where.parameters)
    return _make_page(rows, limit, lambda row: row.id)


def list_source_tracks(tx: Transaction, source_ids: Iterable[int]) -> list[Track]:
    """Return all visible tracks of `source_ids`, ordered by start time."""
    return select_tracks(tx, f"source_id IN {ID_LIST} AND +visible ORDER BY start_s, tracks.id", encode_ids(source_ids))


def list_tracks(
    tx: Transaction,
    *,
    after: int,
    limit: int,
    least_confident_first: bool = False,
    track_id: int | None = None,
    source_id: int | None = None,
    within: str | None = None,
    group_id: int | None = None,
    person_id: int | None = None,
) -> Page[Track]:
    """Return a page of the visible tracks that match every given filter.

    Tracks are ordered by id, and `after` is a track id. With `least_confident_first`, `after` is an offset.
    """
    where = Where("+visible" if person_id is None else "visible = 1")
    where.add_optional("tracks.id = ?", track_id)
    where.add_optional("source_id = ?", source_id)
    if within is not None:
        where.add(f"source_id IN (SELECT id FROM sources WHERE {IS_WITHIN})", *get_path_bounds(within))
    where.add_optional("group_id = ?", group_id)
    where.add_optional("person_id = ?", person_id)
    if least_confident_first:
        order = f"named_by = {NamedBy.ANSWER:d}, confidence, quality, tracks.id LIMIT {limit + 1} OFFSET {after}"
    else:
        where.add("tracks.id > ?", after)
        order = f"tracks.id LIMIT {limit + 1}"
    rows = select_tracks(tx, f"{where.sql} ORDER BY {order}", *where.parameters)
    return _make_page(rows, limit, lambda track: after + limit if least_confident_first else track["id"])


def list_track_ids(
    tx: Transaction, *, after: int, limit: int, track_id: int | None = None, source_id: int | None = None
) -> Page[int]:
    """Return a page of the ids of the visible tracks that match every given filter, in ascending order."""
    where = Where("+visible AND id > ?", after)
    where.add_optional("id = ?", track_id)
    where.add_optional("source_id = ?", source_id)
    return _make_page(select_track_ids(tx, f"{where.sql} ORDER BY id LIMIT {limit + 1}", *where.parameters), limit, int)


def list_people(
    tx: Transaction,
    *,
    after: int,
    limit: int,
    source_id: int | None = None,
    person_id: int | None = None,
    name_substring: str | None = None,
) -> PeoplePage:
    """Return a page of the known people that match every given filter, by descending screen time.

    `after` is an offset. With `source_id`, only people in that source are listed, and only its tracks are counted.
    """
    people_where = Where("merged_into IS NULL")
    people_where.add_optional("id = ?", person_id)
    people_where.add_optional("instr(key, ?)", name_substring and compute_name_key(name_substring))
    tracks_where = _match_visible_tracks(source_id)
    if people_where.parameters:
        tracks_where.add(f"person_id IN (SELECT id FROM people WHERE {people_where.sql})", *people_where.parameters)
    else:
        tracks_where.add("person_id > 0")
    join = "LEFT JOIN" if source_id is None else "JOIN"
    ranking = tx.fetch_all(
        f"""SELECT id, name FROM people {join} {_build_totals_query("person_id", tracks_where)} ON person_id = id
        WHERE {people_where.sql} AND {people.IS_KNOWN} ORDER BY track_count DESC, key""",
        *tracks_where.parameters,
        *people_where.parameters,
    )
    page = _summarize_page(tx, "person_id", tracks_where, ranking, after, limit)
    if uncovered := [person for person in page.rows if not person["tracks"]]:
        portrait_ids = {portrait["name"]: portrait["portrait"] for portrait in portraits.list_portraits(tx)}
        for person in uncovered:
            person["cover"] = portrait_ids.get(person["name"] or "")
    return page


def list_unlabeled_groups(
    tx: Transaction, *, after: int, limit: int, source_id: int | None = None, group_id: int | None = None
) -> PeoplePage:
    """Return a page of the groups that have no person, by descending screen time. `after` is an offset."""
    where = _match_visible_tracks(source_id)
    where.add("person_id IS NULL AND group_id NOT NULL")
    where.add_optional("group_id = ?", group_id)
    ranking = tx.fetch_all(
        f"SELECT group_id, NULL FROM {_build_totals_query('group_id', where)} ORDER BY track_count DESC, group_id",
        *where.parameters,
    )
    return _summarize_page(tx, "group_id", where, ranking, after, limit)


def _match_visible_tracks(source_id: int | None) -> Where:
    return Where("visible = 1") if source_id is None else Where("+visible AND source_id = ?", source_id)


def _build_totals_query(column: str, where: Where) -> str:
    """Build a subquery of only the totals that ranking needs, because it reads every track."""
    return f"(SELECT {column}, count(*) AS track_count FROM tracks WHERE {where.sql} GROUP BY 1)"


def _summarize_page(
    tx: Transaction,
    column: LabelColumn,
    where: Where,
    ranking: list[tuple[int, str | None]],
    after: int,
    limit: int,
) -> PeoplePage:
    """Sort `ranking`, a list of (value of `column`, name), stably by screen time, and total one page of it."""
    screen_times_s = compute_screen_times(tx, where, column)
    ranking = sorted(ranking, key=lambda row: -screen_times_s.get(row[0], 0.0))
    end = after + limit
    page = {
        key: Person(name=name, group=None, tracks=0, sources=0, screen_time_s=0.0, cover=None, stranger=False)
        for key, name in ranking[after:end]
    }
    # With max(), SQLite takes the bare columns from the row that has the maximum: the best track is the cover.
    rows = tx.execute(
        f"""SELECT {column}, group_id, count(*), count(DISTINCT {MOMENT_ID}), id, max(quality)
        FROM tracks WHERE {where.sql} AND {column} IN {ID_LIST} GROUP BY 1""",
        *(*where.parameters, encode_ids(page)),
    )
    for key, group_id, track_count, source_count, cover_id, quality in rows:
        page[key] = Person(
            name=page[key]["name"],
            group=group_id,
            tracks=track_count,
            sources=source_count,
            screen_time_s=screen_times_s.get(key, 0.0),
            cover=cover_id if quality else None,
            stranger=False,
        )
    return PeoplePage(list(page.values()), end if end < len(ranking) else None, len(ranking))


def get_indexing_totals(tx: Transaction, paths: Iterable[str] | None = None) -> IndexingTotals:
    """Sum the progress of the sources at or below each of `paths`, or by default of all but the streams."""
    is_unfinished = f"({IS_UNFINISHED} OR (kind = 'stream' AND state NOT IN ('done', 'failed')))"
    sql = f"""SELECT total({IS_FILE}), total({IS_FILE} AND NOT {is_unfinished}), total(size_bytes),
        total(size_bytes * iif({is_unfinished}, progress * (progress < 1), 1)),
        total(state = 'failed'), total({is_unfinished})
        FROM sources WHERE state NOT IN ('missing', 'removed')"""
    if paths is None:
        rows = tx.fetch_all(f"{sql} AND kind != 'stream'")
    else:
        rows = [tx.fetch_all(f"{sql} AND {IS_WITHIN}", *get_path_bounds(path))[0] for path in set(paths)]
    return IndexingTotals._make(int(sum(row[index] for row in rows)) for index in range(len(IndexingTotals._fields)))


def get_library_counts(tx: Transaction) -> LibraryCounts:
    """Return the library's totals."""
    sources_by_state = dict(tx.fetch_all("SELECT state, count(*) FROM sources WHERE +kind != 'folder' GROUP BY state"))
    sources_by_state.pop("removed", None)
    return LibraryCounts(
        track_count=tx.fetch_int("SELECT count(*) FROM tracks WHERE visible = 1"),
        labeled_track_count=tx.fetch_int("SELECT count(*) FROM tracks WHERE visible = 1 AND person_id > 0"),
        person_count=tx.fetch_int(f"SELECT count(*) FROM people WHERE merged_into IS NULL AND {people.IS_KNOWN}"),
        answer_count=annotations.count_answers(tx),
        open_question_count=tx.fetch_int("SELECT count(*) FROM open_questions"),
        sources_by_state=sources_by_state,
        queued_bytes=tx.fetch_int(f"SELECT total(size_bytes * (1 - progress)) FROM sources WHERE {IS_UNFINISHED}"),
    )


def has_unfinished_sources(tx: Transaction) -> bool:
    """Return True if a file or directory is queued or being indexed."""
    return tx.has_rows(f"SELECT 1 FROM sources WHERE {IS_UNFINISHED}")


def count_queued_files(tx: Transaction) -> int:
    """Return the number of queued files."""
    return tx.fetch_int(f"SELECT count(*) FROM sources WHERE state = 'queued' AND {IS_FILE}")


def count_streams(tx: Transaction) -> int:
    """Return the number of streams in any state."""
    return tx.fetch_int("SELECT count(*) FROM sources WHERE kind = 'stream'")


def count_tracks_needing_embedding(tx: Transaction) -> int:
    """Return the number of tracks whose crops the active pack has not embedded."""
    return tx.fetch_int("SELECT count(*) FROM tracks WHERE needs_embedding")
