"""Selects the sources or search results to export, and fetches them through the protocol."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from streamer.errors import BadRequestError, NotFoundError
from streamer.protocol.limits import MAX_PAGE_ROWS
from streamer.protocol.replies import Appearance, Call, ExportedSource, Source, TimeRange, Track
from streamer.protocol.serialization import iterate_pages

_MAX_SOURCES_PER_REQUEST = 200


@dataclass(frozen=True)
class Selection:
    """The fields of a `find` or `find_photo` request. Without `people` and `photo`, it selects entire sources."""

    source: int | str | None = None  # A source id, or the absolute path of a file or directory.
    people: Sequence[str] = ()
    mode: str = "all"
    since: str | None = None
    until: str | None = None
    photo: str | None = None  # Base64.
    answers_only: bool = False

    @property
    def is_search(self) -> bool:
        """Whether this selects search results instead of entire sources."""
        return bool(self.people) or self.photo is not None

    def find_ranges(self, call: Call) -> Iterator[TimeRange]:
        """Run the search, and yield its results."""
        scope = {"source": self.source, "since": self.since, "until": self.until, "answers_only": self.answers_only}
        if self.photo is not None:
            return iterate_pages(call, "find_photo", "ranges", photo=self.photo, limit=MAX_PAGE_ROWS, **scope)
        query = {"people": list(self.people), "mode": self.mode, "limit": MAX_PAGE_ROWS}
        return iterate_pages(call, "find", "ranges", **query | scope)

    def list_appearances(self, call: Call, source_id: int) -> list[Appearance]:
        """Return the time ranges of all named people in `source_id`, in order of time."""
        return list(iterate_pages(call, "appearances", "appearances", source=source_id, answers_only=self.answers_only))

    def filter_name(self, track: Track) -> Track:
        """Return `track`, without its name if that is a prediction and `answers_only` is set."""
        if self.answers_only and track["named_by"] != "answer":
            return {**track, "person": None, "named_by": None, "confidence": 0.0}
        return track

    def get_single_video(self, call: Call) -> Source:
        """Return the only selected source. Raises `BadRequestError` unless it is one video file."""
        sources = list(itertools.islice(self.iterate_sources(call), 2))
        if len(sources) != 1 or sources[0]["kind"] != "video":
            raise BadRequestError(f"this export requires one video file or a search, but source is {self.source}")
        return sources[0]

    def iterate_sources(self, call: Call) -> Iterator[Source]:
        """Yield the selected files and streams, without directories. A copy is replaced by its original.

        Raises:
            NotFoundError: `source` is not in the library.
        """
        listed_ids, copy_paths = set(), set()
        for source in self._list_sources(call):
            listed_ids.add(source["id"])
            if source["state"] == "copy":
                copy_paths.add(source["path"])
            elif source["kind"] != "folder":
                yield source
        if self.source is not None and not listed_ids:
            raise NotFoundError(f"{self.source} is not in the library")
        if self.source is not None and copy_paths:
            for source in iterate_pages(call, "sources", "sources"):
                if source["id"] not in listed_ids and copy_paths.intersection(source["copies"]):
                    yield source

    def _list_sources(self, call: Call) -> Iterator[Source]:
        if self.source is None:
            return iterate_pages(call, "sources", "sources")
        if isinstance(self.source, str):
            return iterate_pages(call, "sources", "sources", within=self.source)
        source = fetch_source(call, self.source)
        if source["kind"] == "folder":
            return iterate_pages(call, "sources", "sources", within=source["path"])
        return iter([source])


def fetch_sources_with_tracks(call: Call, sources: Iterable[Source]) -> Iterator[ExportedSource]:
    """Yield `sources` with their tracks and boxes.

    Each run of consecutive ids takes one request, because the files of a directory mostly have consecutive ids.
    """
    for _, run in itertools.groupby(enumerate(source["id"] for source in sources), key=_get_run_key):
        source_ids = [source_id for _, source_id in run]
        rows = iterate_pages(call, "export", "sources", after=source_ids[0] - 1, limit=len(source_ids))
        yield from (source for source in itertools.islice(rows, len(source_ids)) if source["id"] <= source_ids[-1])


def fetch_source(call: Call, source_id: int) -> Source:
    """Return the source with `source_id`, or raise `NotFoundError`."""
    sources: list[Source] = call("sources", source=source_id)["sources"]
    if not sources:
        raise NotFoundError(f"there is no source {source_id}")
    return sources[0]


def _get_run_key(indexed_source_id: tuple[int, int]) -> tuple[int, int]:
    index, source_id = indexed_source_id
    return source_id - index, index // _MAX_SOURCES_PER_REQUEST
