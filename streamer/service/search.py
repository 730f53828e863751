"""Handlers that search for the time ranges in which people are on screen."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from models.intervals import compute_overlap_mask
from streamer.errors import NotFoundError
from streamer.library import people, search, sources
from streamer.library.database import Database, Transaction
from streamer.library.search import CoverFilter, FoundRanges, SearchScope
from streamer.protocol import replies, requests
from streamer.recognition.calibration import ActivePack
from streamer.recognition.predictor import Predictor
from streamer.service.locator import SourceLocator
from streamer.service.query_photos import compute_face_area, extract_faces, write_temporary_photo
from streamer.workers.job_runner import JobRunner


class SearchResult:
    """All time ranges of one search, from which pages are serialized.

    Args:
        found: The ranges.
        names_by_id: The requested people.
        cover_filter: Selects the tracks that may illustrate a range.
    """

    def __init__(self, found: FoundRanges, names_by_id: dict[int, str], cover_filter: CoverFilter) -> None:
        self._axis, self._ranges = found.axis, found.ranges
        self._presence_masks = {
            name: compute_overlap_mask(found.presence.select_label(person_id), found.ranges)
            for person_id, name in names_by_id.items()
        }
        self._cover_filter = cover_filter

    def serialize_page(self, tx: Transaction, offset: int, limit: int) -> replies.Found:
        """Return up to `limit` ranges from index `offset`, with the totals of all pages."""
        range_count, end = len(self._ranges), offset + limit
        rows = self._axis.decode_ranges(self._ranges[offset:end])
        sources_by_id = {source.id: source for source in sources.get_sources(tx, {source_id for source_id, *_ in rows})}
        ranges = [
            replies.TimeRange(
                source=source_id,
                path=sources_by_id[source_id].path,
                kind=sources_by_id[source_id].kind,
                missing=sources_by_id[source_id].state == "missing",
                start_s=start_s,
                end_s=end_s,
                people=[name for name, mask in self._presence_masks.items() if mask[index]],
                track=search.find_cover_track_id(tx, source_id, start_s, end_s, self._cover_filter),
            )
            for index, (source_id, start_s, end_s) in enumerate(rows, offset)
        ]
        return replies.Found(
            ranges=ranges,
            total=range_count,
            total_s=int(self._axis.get_durations_ms(self._ranges).sum()) / 1000,
            next=end if end < range_count else None,
        )


class _SearchKey(NamedTuple):
    """Everything that the result of a `find` request depends on."""

    change_count: int
    scope: SearchScope
    names: list[str]
    mode: str


def search_people(tx: Transaction, scope: SearchScope, names: list[str], mode: str) -> SearchResult:
    """Compute the time ranges in `scope` that match `names` under `mode`: "all", "any", "only" or "none"."""
    names_by_id = people.get_names(tx, [people.get_person_id(tx, name) for name in names])
    found = search.find_people_ranges(tx, scope, list(names_by_id), mode)
    return SearchResult(found, names_by_id, CoverFilter.from_people(names_by_id, exclude=mode == "none"))


@dataclass
class SearchHandlers:
    """Handlers for `find`, `find_photo`, `appearances` and `together`. Query photos go below `temporary_root`."""

    database: Database
    locator: SourceLocator
    pack: ActivePack
    predictor: Predictor
    job_runner: JobRunner
    temporary_root: Path
    # The latest search that has further pages. The library lock protects it.
    _cached_search: tuple[_SearchKey, SearchResult] | None = field(default=None, init=False)

    def find_people(self, request: requests.Find) -> replies.Found:
        """Return a page of time ranges. Later pages reuse the result of the first while the library is unchanged."""
        scope = self._resolve_scope(request)
        with self.database.transaction() as tx:
            key = _SearchKey(self.database.change_count, scope, request.people, request.mode)
            cached_key, result = self._cached_search or (None, None)
            if result is None or not request.after or cached_key != key:
                result = search_people(tx, scope, request.people, request.mode)
            page = result.serialize_page(tx, request.after, request.limit)
            self._cached_search = (key, result) if page["next"] else None
            return page

    def find_by_photo(self, request: requests.FindPhoto) -> replies.FoundByPhoto:
        """Return a page of the time ranges of the person, or unlabeled group, that matches a photo's largest face."""
        with write_temporary_photo(request.photo, self.temporary_root) as path:
            photo_tracks = extract_faces(self.job_runner, path, self.pack.get_spec(), "the photo")
        if not photo_tracks:
            raise NotFoundError("no face was found in the photo")
        query_track = max(photo_tracks, key=compute_face_area)
        scope = self._resolve_scope(request)
        with self.database.transaction(is_commit_optional=True) as tx:
            match = self.predictor.match_face(tx, query_track.samples)
            name = people.find_name(tx, match.person_id)
            if name is None:
                found = search.find_group_ranges(tx, scope, match.group_id)
                result = SearchResult(found, {}, CoverFilter.from_group(match.group_id))
            else:
                result = search_people(tx, scope, [name], "all")
            page = result.serialize_page(tx, request.after, request.limit)
        return {**page, "faces": len(photo_tracks), "person": name}

    def list_appearances(self, request: requests.ListAppearances) -> replies.Appearances:
        """Return a page of the time ranges of every named person, in order of source and start time."""
        scope, end = self._resolve_scope(request), request.after + request.limit
        with self.database.transaction() as tx:
            axis, presence = search.compute_appearances(tx, scope)
            indices = np.argsort(presence.intervals[:, 0], kind="stable")[request.after : end]
            person_ids = presence.labels[indices].tolist()
            names_by_id = people.get_names(tx, set(person_ids))
        rows = [
            replies.Appearance(source=source_id, person=names_by_id[person_id], start_s=start_s, end_s=end_s)
            for person_id, (source_id, start_s, end_s) in zip(
                person_ids, axis.decode_ranges(presence.intervals[indices]), strict=True
            )
        ]
        return {"appearances": rows, "next": end if end < len(presence.labels) else None}

    def list_person_pairs(self, request: requests.Together) -> replies.Together:
        """Return the pairs of people who are on screen together longest."""
        with self.database.transaction() as tx:
            person_id = people.get_person_id(tx, request.person) if request.person else None
            pairs = search.list_person_pairs(tx, request.limit, person_id)
            names_by_id = people.get_names(tx, {pair.first_id for pair in pairs} | {pair.second_id for pair in pairs})
        rows = [
            replies.Pair(
                people=sorted([names_by_id[pair.first_id], names_by_id[pair.second_id]]),
                together_s=pair.overlap_s,
                sources=pair.source_count,
            )
            for pair in pairs
        ]
        return {"pairs": rows}

    def _resolve_scope(self, request: requests.SearchRequest) -> SearchScope:
        within = None if request.source is None else self.locator.resolve_scope(request.source)
        return SearchScope(within, request.since, request.until, request.answers_only)
