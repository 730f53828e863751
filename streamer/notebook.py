"""The API for notebooks and scripts: a library's operations as records and arrays, with or without a daemon."""

import base64
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from models.arrays import Doubles, Floats, Ints
from streamer.client import resolve_location
from streamer.connection import open_library, prepare_settings, require_library
from streamer.errors import DaemonGoneError
from streamer.protocol import replies
from streamer.protocol.limits import MAX_PAGE_ROWS
from streamer.protocol.replies import Call
from streamer.protocol.serialization import iterate_pages

type SourceFilter = int | str | Path | None  # A source id, a file or a directory.


class Boxes(NamedTuple):
    """The n face boxes of some tracks, by column. Positions and sizes are fractions of the upright frame."""

    track: Ints
    time_s: Doubles
    left: Doubles
    top: Doubles
    width: Doubles
    height: Doubles


class Embeddings(NamedTuple):
    """The face embeddings of n tracks."""

    track_ids: Ints  # (n,) ascending.
    vectors: Floats  # (n, d) unit vectors.
    noise: Floats  # (n,) larger for a lower face quality.


def _encode_value(value: object) -> object:
    """Convert the paths, arrays and NumPy scalars in `value` to the JSON types that a request takes."""
    if isinstance(value, Path):
        return str(value.expanduser().absolute())
    if hasattr(value, "tolist"):  # NumPy and pandas.
        return value.tolist()
    return [_encode_value(item) for item in value] if isinstance(value, list | tuple) else value


def _resolve_source(source: SourceFilter) -> SourceFilter:
    """Resolve a path against this process's working directory, which is not the daemon's."""
    if isinstance(source, str):
        return Path(source) if source.startswith("~") else resolve_location(source)
    return source


class Library:
    """A library, accessed through its daemon if one is running and otherwise opened in this process.

    The object holds neither the lock file nor a socket between calls, so it needs no closing. Calls from several
    threads run one at a time. A failed call raises a `streamer.errors.CastlistError`.

    Args:
        directory: The library directory. Defaults to the `library` setting.
        create: Create the library if it does not exist.
        config: The configuration file. Defaults to the user's.
        **settings: Settings that override the file and the environment. A running daemon keeps its own.
    """

    def __init__(
        self,
        directory: str | Path | None = None,
        *,
        create: bool = False,
        config: str | Path | None = None,
        **settings: Any,
    ) -> None:
        config_path = Path(config).expanduser() if config else None
        self._settings = prepare_settings(Path(directory) if directory else None, config_path, **settings)
        self._lock = threading.RLock()
        self._stack = ExitStack()
        self._call: Call | None = None  # Of the open connection.
        self._nesting_depth = 0  # Of `keep_open` blocks.
        if create:
            with open_library(self._settings, create=True):
                pass
        require_library(self._settings.library)

    def __repr__(self) -> str:
        return f"Library({str(self._settings.library)!r})"

    @contextmanager
    def keep_open(self) -> Iterator[None]:
        """Share one connection among the calls in the block, so that the learner is loaded only once.

        Without a daemon, `castlist` commands on this library wait until the block ends.
        """
        with self._lock:
            self._nesting_depth += 1
            try:
                yield
            finally:
                self._nesting_depth -= 1
                if not self._nesting_depth:
                    self._disconnect()

    def call(self, op: str, /, **fields: Any) -> Any:
        """Execute the operation `op` of docs/protocol.md, and return its reply."""
        with self.keep_open():
            self._call = self._call or self._stack.enter_context(open_library(self._settings)).call
            try:
                return self._execute(self._call, op, **fields)
            except DaemonGoneError:
                self._disconnect()
                raise

    def scan(
        self,
        *paths: str | Path,
        hints: Sequence[str] = (),
        on_progress: Callable[[replies.Progress], object] | None = None,
    ) -> list[replies.Source]:
        """Index files and directories, and return their sources. One that cannot be read has the state `failed`.

        After a KeyboardInterrupt, the same call resumes the scan.

        Args:
            *paths: The files and directories.
            hints: Names of people who probably appear in them.
            on_progress: Receives the `progress` replies while files are pending.
        """
        from streamer import scanning  # It imports the indexer and the servers.

        def index_paths(backend_call: Call) -> list[replies.Source]:
            call = partial(self._execute, backend_call)
            added_paths = [call("add", source=path, hints=hints, watch=False)["source"]["path"] for path in paths]
            scanning.wait_until_indexed(call, added_paths, on_progress)
            pages = (iterate_pages(call, "sources", "sources", within=path) for path in added_paths)
            return list({source["id"]: source for rows in pages for source in rows}.values())

        with self._lock:
            self._disconnect()  # `run_with_indexer` acquires the lock file itself.
            return scanning.run_with_indexer(self._settings, index_paths)

    def list_questions(self, limit: int = 1, *, source: SourceFilter = None) -> list[replies.Question]:
        """Return up to `limit` questions, highest gain first."""
        reply: replies.Questions = self.call("questions", limit=limit, source=source)
        return reply["questions"]

    def tag_track(self, track: int, name: str) -> replies.Answered:
        """Label the track with the id `track` as the person `name`."""
        reply: replies.Answered = self.call("tag", track=track, name=name)
        return reply

    def list_sources(self) -> list[replies.Source]:
        """Return the files, directories and streams."""
        return self._list_rows("sources", "sources")

    def list_people(self, *, unnamed: bool = False) -> list[replies.Person]:
        """Return the named people or, with `unnamed`, the unlabeled groups."""
        return self._list_rows("people", "people", unnamed=unnamed)

    def list_tracks(
        self, *, source: SourceFilter = None, person: str | None = None, boxes: bool = False
    ) -> list[replies.Track]:
        """Return the tracks of `source` and `person`, in order of id. With `boxes`, each includes its boxes."""
        return self._list_rows("tracks", "tracks", source=source, person=person, boxes=boxes)

    def list_appearances(self, *, source: SourceFilter = None) -> list[replies.Appearance]:
        """Return the intervals in which each named person is on screen."""
        return self._list_rows("appearances", "appearances", source=source)

    def find_intervals(self, *people: str, **filters: Any) -> list[replies.TimeRange]:
        """Return the intervals in which `people` appear. `filters` are fields of the `find` request."""
        return self._list_rows("find", "ranges", people=people, **filters)

    def get_boxes(self, *, source: SourceFilter = None, person: str | None = None) -> Boxes:
        """Return the boxes of the tracks of `source` and `person`, in order of track id and time."""
        track_ids: list[int] = []
        blocks = [np.zeros((0, len(Boxes._fields) - 1))]
        with self.keep_open():
            for track in iterate_pages(self.call, "tracks", "tracks", source=source, person=person, boxes=True):
                if track["boxes"]:
                    track_ids += [track["id"]] * len(track["boxes"])
                    blocks.append(np.array(track["boxes"]))
        return Boxes(np.array(track_ids, np.int64), *np.concatenate(blocks).T)

    def get_embeddings(self, *, source: SourceFilter = None, person: str | None = None) -> Embeddings:
        """Return the embeddings of the tracks of `source` and `person`. Tracks that have none are omitted."""
        pages: list[replies.Embeddings] = []
        after: int | None = 0
        with self.keep_open():
            while after is not None:
                page: replies.Embeddings = self.call("embeddings", source=source, person=person, after=after)
                after = page["next"]
                if pages and page["space"] not in (None, pages[0]["space"]):
                    pages, after = [], 0  # The daemon has recalibrated, so the earlier pages are not comparable.
                elif page["tracks"]:
                    pages.append(page)
        track_ids = np.array([track_id for page in pages for track_id in page["tracks"]], np.int64)
        vectors = np.frombuffer(bytearray().join(base64.b64decode(page["vectors"]) for page in pages), "<f4")
        noise = np.array([value for page in pages for value in page["noise"]], np.float32)
        return Embeddings(track_ids, vectors.reshape(len(track_ids), pages[0]["dimensions"] if pages else 0), noise)

    def _execute(self, call: Call, op: str, /, **fields: Any) -> Any:
        if "source" in fields:
            fields["source"] = _resolve_source(fields["source"])
        fields.setdefault("client", self._settings.client)
        return call(op, **{name: _encode_value(value) for name, value in fields.items()})

    def _list_rows(self, op: str, key: str, /, **fields: Any) -> list[Any]:
        with self.keep_open():
            return list(iterate_pages(self.call, op, key, **{"limit": MAX_PAGE_ROWS} | fields))

    def _disconnect(self) -> None:
        self._call = None
        self._stack.close()
