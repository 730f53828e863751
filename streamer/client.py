"""The Python client of a running daemon. It imports little more than pyzmq.

Example:
    with Client() as castlist:
        for question in castlist.questions(limit=3):
            print(question["track"], question["suggestions"])
"""

import base64
import json
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, Self

import zmq
from zmq.auth import load_certificate

from streamer.endpoints import OWNER_KEY_PATH, Endpoints, get_default_library, read_endpoints
from streamer.errors import CastlistError, DaemonGoneError, UnavailableError, create_error
from streamer.protocol import replies
from streamer.protocol.limits import MAX_PAGE_ROWS
from streamer.protocol.serialization import iterate_pages

_CONNECT_TIMEOUT_MS = 5000
# How long to wait for a reply that was sent just before the daemon disconnected.
_FINAL_REPLY_TIMEOUT_MS = 100
# After this long without an event, `replay` is polled for events that the PUB socket dropped.
_EVENT_POLL_INTERVAL_MS = 1000
_RECONNECT_DELAY_S = 0.5


class _Connection(NamedTuple):
    socket: zmq.Socket[bytes]
    monitor: zmq.Socket[bytes]  # Becomes readable when `socket` is disconnected.


def resolve_location(source: str | Path) -> str:
    """Return the absolute path of an existing file, since the daemon has another working directory."""
    return str(Path(source).absolute()) if os.path.exists(source) else str(source)  # noqa: PTH110


class Client:
    """A ZeroMQ client whose methods are named after the operations of docs/protocol.md.

    It is not thread-safe: create one per thread. An error reply raises a `streamer.errors.CastlistError`.

    Args:
        library: The library directory, on the daemon's machine. Defaults to `CASTLIST_LIBRARY`, then to the default
            library.
        endpoints: The daemon's endpoints, for a client on another machine.
        key_file: The `.key_secret` file of a key that `castlist keys` lists. Defaults to the library owner's key.
        name: Recorded with each answer. It limits `undo` and `redo` to this client's answers, and reserves its
            questions.
    """

    def __init__(
        self,
        library: str | Path | None = None,
        *,
        endpoints: Endpoints | None = None,
        key_file: str | Path | None = None,
        name: str | None = None,
    ) -> None:
        self._library = Path(library or os.environ.get("CASTLIST_LIBRARY") or get_default_library()).expanduser()
        self._endpoints = endpoints
        self._key_file = key_file
        self._name = name
        self._connection: _Connection | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connection. The next request opens a new one."""
        if self._connection:
            self._connection.socket.disable_monitor()
            self._connection.monitor.close(linger=0)
            self._connection.socket.close()
        self._connection = None

    def call(self, op: str, /, **fields: Any) -> Any:
        """Execute the operation `op` and return its reply. There is no timeout while the daemon stays connected.

        Raises:
            DaemonGoneError: The daemon is not running, stopped before replying, or rejected the key.
            CastlistError: The daemon replied with an error; its `code` says which.
        """
        if self._name is not None:
            fields.setdefault("client", self._name)
        if self._connection and self._connection.monitor.poll(0):
            self.close()  # The daemon has restarted since the last call.
        socket, monitor = self._connection = self._connection or self._open_connection()
        try:
            socket.send(json.dumps({"op": op, **fields}).encode())
            zmq.select([socket, monitor], [], [])
            if not socket.poll(_FINAL_REPLY_TIMEOUT_MS):
                raise zmq.Again
            reply = json.loads(socket.recv())
        except BaseException as error:
            self.close()
            if isinstance(error, zmq.Again):
                raise DaemonGoneError("the daemon has stopped, or does not admit this client's key") from None
            raise
        if not reply.pop("ok"):
            raise create_error(**reply["error"])
        return reply

    def events(self, *topics: str, after: int | None = None) -> Iterator[replies.Json]:
        """Return an endless iterator over events, in `seq` order and without gaps or repeats.

        If the daemon stops, the iterator waits for it to start again, and resumes after the last event.

        Args:
            *topics: Topic prefixes to include. By default, all topics.
            after: The `seq` after which to start. By default, the latest one at the time of this call.
        """
        return self._iterate_events(topics or ("",), self.status()["seq"] if after is None else after)

    def add(self, source: str | Path, hints: list[str] | None = None) -> replies.Source:
        """Add a file, directory or stream URL, without waiting for it. `hints` names people who may appear in it."""
        reply: replies.Added = self.call("add", source=resolve_location(source), hints=hints or [])
        return reply["source"]

    def status(self) -> replies.Status:
        """Return the library's counts and the daemon's state."""
        reply: replies.Status = self.call("status")
        return reply

    def questions(self, limit: int = 1, source: int | str | Path | None = None) -> list[replies.Question]:
        """Return up to `limit` questions, highest gain first. `source` limits them to a file or directory."""
        source = resolve_location(source) if isinstance(source, str | Path) else source
        reply: replies.Questions = self.call("questions", limit=limit, source=source)
        return reply["questions"]

    def tag(self, track: int, name: str) -> replies.Answered:
        """Label the track with the id `track` as the person `name`."""
        reply: replies.Answered = self.call("tag", track=track, name=name)
        return reply

    def ignore(self, track: int) -> replies.Answered:
        """Stop asking about the person in the track with the id `track`."""
        reply: replies.Answered = self.call("ignore", track=track)
        return reply

    def enroll(self, name: str, *photos: bytes | str | Path) -> replies.Enrolled:
        """Teach the person `name` from portraits: encoded images, or paths on the daemon's machine."""
        encoded = [base64.b64encode(photo).decode() for photo in photos if isinstance(photo, bytes)]
        paths = [resolve_location(photo) for photo in photos if not isinstance(photo, bytes)]
        reply: replies.Enrolled = self.call("enroll", name=name, photos=encoded, paths=paths)
        return reply

    def undo(self, answer: int | None = None) -> replies.Undone:
        """Undo the answer or correction with the id `answer`; by default, the latest."""
        reply: replies.Undone = self.call("undo", answer=answer)
        return reply

    def redo(self, answer: int | None = None) -> replies.Redone:
        """Apply the undone answer with the id `answer` again; by default, the one undone last."""
        reply: replies.Redone = self.call("redo", answer=answer)
        return reply

    def history(self, **filters: Any) -> Iterator[replies.HistoryEntry]:
        """Iterate over the answers that match `filters`, which are fields of the `history` request."""
        return iterate_pages(self.call, "history", "answers", **filters)

    def tracks(self, **filters: Any) -> Iterator[replies.Track]:
        """Iterate over all the tracks that match `filters`, which are fields of the `tracks` request."""
        return iterate_pages(self.call, "tracks", "tracks", **filters)

    def explain(self, track: int, limit: int = 5) -> replies.Explanation:
        """Return up to `limit` pieces of the evidence for the name of the track with the id `track`."""
        reply: replies.Explanation = self.call("explain", track=track, limit=limit)
        return reply

    def visits(self, **filters: Any) -> Iterator[replies.Visit]:
        """Iterate over the visits that match `filters`, which are fields of the `visits` request, latest first."""
        return iterate_pages(self.call, "visits", "visits", **filters)

    def people(self) -> Iterator[replies.Person]:
        """Iterate over all named people."""
        return iterate_pages(self.call, "people", "people", limit=MAX_PAGE_ROWS)

    def find(self, *people: str, **filters: Any) -> Iterator[replies.TimeRange]:
        """Iterate over the time ranges in which `people` appear. `filters` are fields of the `find` request."""
        return iterate_pages(self.call, "find", "ranges", people=people, **filters)

    def _create_socket(self, socket_type: int) -> tuple[zmq.Socket[bytes], Endpoints]:
        if (endpoints := self._endpoints or read_endpoints(self._library)) is None:
            raise DaemonGoneError(f"no daemon has {self._library} open; start one with `castlist run`")
        socket: zmq.Socket[bytes] = zmq.Context.instance().socket(socket_type)
        socket.linger = 0
        socket.ipv6 = "[" in endpoints["requests"]
        if "server_key" in endpoints:
            public_key, secret_key = load_certificate(self._key_file or self._library / OWNER_KEY_PATH)
            if secret_key is None:
                raise CastlistError(f"key_file={self._key_file} holds no secret key; use the .key_secret file")
            socket.curve_publickey, socket.curve_secretkey = public_key, secret_key
            socket.curve_serverkey = endpoints["server_key"].encode()
        return socket, endpoints

    def _open_connection(self) -> _Connection:
        socket, endpoints = self._create_socket(zmq.REQ)
        socket.immediate = True
        socket.sndtimeo = _CONNECT_TIMEOUT_MS
        monitor = socket.get_monitor_socket(zmq.EVENT_DISCONNECTED)
        socket.connect(endpoints["requests"])
        return _Connection(socket, monitor)

    def _iterate_events(self, topics: tuple[str, ...], seq: int) -> Iterator[replies.Json]:
        while True:
            try:
                for event in self._receive_events(seq):
                    seq = event["seq"]
                    if event["topic"].startswith(topics):
                        yield event
            except UnavailableError:
                time.sleep(_RECONNECT_DELAY_S)

    def _receive_events(self, seq: int) -> Iterator[replies.Json]:
        """Yield every event after `seq`, until the daemon stops or its endpoints change."""
        socket, endpoints = self._create_socket(zmq.SUB)
        with socket:
            socket.subscribe(b"")  # All topics, because a dropped event shows only as a gap in `seq`.
            socket.connect(endpoints["events"])
            events: Iterator[replies.Json] = iterate_pages(self.call, "replay", "events", after=seq)
            while True:
                for event in events:
                    if event["seq"] > seq:
                        seq = event["seq"]
                        yield event
                received = json.loads(socket.recv_multipart()[1]) if socket.poll(_EVENT_POLL_INTERVAL_MS) else None
                if received is not None and received["seq"] <= seq + 1:
                    events = iter([received])
                elif (self._endpoints or read_endpoints(self._library)) == endpoints:
                    events = iterate_pages(self.call, "replay", "events", after=seq)
                else:
                    return
