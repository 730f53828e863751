"""The ZeroMQ transport: operations on a ROUTER socket and events on a PUB socket, over ipc or over TCP with CURVE."""

import ipaddress
import os
import shutil
import stat
import sys
import tempfile
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import zmq
from zmq.auth.thread import ThreadAuthenticator

from streamer.api.connection_limit import ZeroMqConnectionLimiter
from streamer.api.keys import KeyStore
from streamer.endpoints import Endpoints, write_private_file
from streamer.errors import BadRequestError, CastlistError, LimitError, SettingsError, UnavailableError
from streamer.events.bus import EventBus
from streamer.protocol.limits import MAX_REQUEST_BYTES
from streamer.protocol.operations import OPERATIONS, may_access_media
from streamer.protocol.replies import Call, Json
from streamer.protocol.serialization import build_error_reply, decode_request, encode_json
from streamer.settings import Settings

_SLOW_REPLY_ENDPOINT = "inproc://slow-replies"
_SLOW_THREAD_COUNT = 2
_MAX_PENDING_SLOW_REQUESTS = 64
_MAX_HELD_BYTES = 8 * MAX_REQUEST_BYTES
_HANDSHAKE_TIMEOUT_MS = 10_000
_KEEPALIVE_IDLE_S = 60
# libzmq drops the connection for a larger frame. A smaller one that exceeds MAX_REQUEST_BYTES gets an error reply.
_MAX_FRAME_BYTES = 8 * MAX_REQUEST_BYTES
_MAX_SUBSCRIPTION_BYTES = 4096
_CLOSE_TIMEOUT_S = 5.0
# The path of an ipc socket is limited to about 100 bytes.
_MAX_SOCKET_PARENT_BYTES = 60
_ZAP_DOMAIN = "castlist"


class ZeroMqServer:
    """Binds both sockets and publishes events from construction on. It handles requests after `start`.

    Requests run one at a time in the server's thread, with two exceptions. Slow operations run in a thread pool. A
    request that may access the user's files runs in its own thread, so that a stalled mount delays no other client;
    later requests of the same client are held until it ends, which keeps their order.

    Args:
        settings: Supplies the library directory and the `zmq_*` settings.
        call: Executes an operation.
        events: The source of the published events.

    Attributes:
        endpoints: The bound addresses, and the server's public key if CURVE is enabled.

    Raises:
        SettingsError: `zmq_curve` is false and `zmq_host` is not a loopback address.
        UnavailableError: An address cannot be bound.
    """

    def __init__(self, settings: Settings, call: Call, events: EventBus) -> None:
        self._call = call
        self._context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
        self._context.linger = 0
        self._context.handshake_ivl = _HANDSHAKE_TIMEOUT_MS
        self._context.tcp_keepalive, self._context.tcp_keepalive_idle = 1, _KEEPALIVE_IDLE_S
        self._request_socket = self._context.socket(zmq.ROUTER)
        self._request_socket.maxmsgsize = _MAX_FRAME_BYTES
        self._request_socket.linger = 200  # Milliseconds in which the last reply can still be sent.
        self._event_socket = self._context.socket(zmq.PUB)
        self._event_socket.maxmsgsize = _MAX_SUBSCRIPTION_BYTES
        self._request_limiter = ZeroMqConnectionLimiter(self._request_socket)
        ZeroMqConnectionLimiter(self._event_socket)
        self._slow_reply_socket = self._context.socket(zmq.PULL)
        self._slow_reply_socket.bind(_SLOW_REPLY_ENDPOINT)
        # Shared by all threads: creating a socket for each reply would fail when file descriptors run out.
        self._reply_sender, self._reply_sender_lock = self._context.socket(zmq.PUSH), threading.Lock()
        self._reply_sender.connect(_SLOW_REPLY_ENDPOINT)
        self._media_executor = ThreadPoolExecutor(_MAX_PENDING_SLOW_REQUESTS, "media-request")
        self._held_requests: dict[bytes, deque[list[bytes]]] = {}  # By the identity of a client with a media request.
        self._held_bytes = 0
        self._slow_executor = ThreadPoolExecutor(_SLOW_THREAD_COUNT, "slow-request")
        self._pending_slow_count = 0
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._serve_requests, name="zeromq", daemon=True)
        with ExitStack() as cleanup:
            use_ipc = settings.zmq_host is None and zmq.has("ipc") and sys.platform != "win32"
            self.endpoints = self._bind_ipc(settings.library, cleanup) if use_ipc else self._bind_tcp(settings, cleanup)
            self._cleanup = cleanup.pop_all()
        self._unsubscribe = events.subscribe(self._publish_event)

    def start(self) -> None:
        """Start the thread that handles requests."""
        self._thread.start()

    def close(self) -> None:
        """Close the sockets, after waiting up to `_CLOSE_TIMEOUT_S` for the request in progress."""
        self._closing.set()
        self._slow_executor.shutdown(wait=False, cancel_futures=True)
        self._media_executor.shutdown(wait=False, cancel_futures=True)
        if self._thread.is_alive():
            self._send_to_server_thread([b""])  # Wakes its poll.
            self._thread.join(_CLOSE_TIMEOUT_S)
        else:
            self._close_request_sockets()
        self._unsubscribe()
        self._event_socket.close()
        self._cleanup.close()

    def _close_request_sockets(self) -> None:
        # Garbage collection of the context would block on any socket that is still open.
        with self._reply_sender_lock:
            self._reply_sender.close()
        self._slow_reply_socket.close()
        self._request_socket.close()

    def _bind_ipc(self, library: Path, cleanup: ExitStack) -> Endpoints:
        directory = _ensure_socket_directory(library)
        cleanup.callback(shutil.rmtree, directory, ignore_errors=True)
        return {
            "requests": _bind_socket(self._request_socket, f"ipc://{directory}/requests"),
            "events": _bind_socket(self._event_socket, f"ipc://{directory}/events"),
        }

    def _bind_tcp(self, settings: Settings, cleanup: ExitStack) -> Endpoints:
        host = "127.0.0.1" if settings.zmq_host in (None, "localhost") else str(settings.zmq_host)
        if not settings.zmq_curve and not _is_loopback(host):
            raise SettingsError(f"zmq_curve can be off only on loopback, and zmq_host is {host}")
        server_key = self._enable_curve(KeyStore(settings.library), cleanup) if settings.zmq_curve else None
        self._request_socket.ipv6 = self._event_socket.ipv6 = ":" in host
        prefix = f"tcp://[{host}]" if ":" in host else f"tcp://{host}"
        endpoints: Endpoints = {
            "requests": _bind_socket(self._request_socket, f"{prefix}:{settings.zmq_requests_port or '*'}"),
            "events": _bind_socket(self._event_socket, f"{prefix}:{settings.zmq_events_port or '*'}"),
        }
        return {**endpoints, "server_key": server_key} if server_key else endpoints

    def _enable_curve(self, key_store: KeyStore, cleanup: ExitStack) -> str:
        """Restrict both sockets to the clients in `key_store`, and return the server's public key."""
        authenticator = ThreadAuthenticator(self._context)
        # Configured before it starts, so that it never accepts an arbitrary key.
        authenticator.configure_curve_callback(_ZAP_DOMAIN, key_store)
        authenticator.start()
        cleanup.callback(authenticator.stop)
        for socket in (self._request_socket, self._event_socket):
            socket.curve_secretkey = key_store.server_secret_key
            socket.curve_publickey = key_store.server_public_key
            socket.curve_server = True
            socket.zap_domain = _ZAP_DOMAIN.encode()
        return key_store.server_public_key.decode()

    def _publish_event(self, event: Json) -> None:
        # Subscribers run under the library lock, so one thread at a time uses the socket. PUB never blocks.
        self._event_socket.send_multipart([event["topic"].encode(), _encode_frame(event)])

    def _serve_requests(self) -> None:
        poller = zmq.Poller()
        poller.register(self._request_socket, zmq.POLLIN)
        poller.register(self._slow_reply_socket, zmq.POLLIN)
        while True:
            readable = dict(poller.poll())
            if self._closing.is_set():
                self._close_request_sockets()
                return
            if self._slow_reply_socket in readable:
                self._send_deferred_reply(*self._slow_reply_socket.recv_multipart())
            if self._request_socket in readable:
                frames = self._request_socket.recv_multipart(copy=False)
                with suppress(zmq.ZMQError):
                    self._request_limiter.record_request(frames[-1].get(zmq.SRCFD))
                self._handle_request([frame.bytes for frame in frames])

    def _send_deferred_reply(self, media_client: bytes, *frames: bytes) -> None:
        """Send a reply from another thread. `media_client` is the client's identity, or empty for a slow operation."""
        self._request_socket.send_multipart(frames)
        if not media_client:
            self._pending_slow_count -= 1
            return
        held_requests = self._held_requests.pop(media_client)
        while held_requests and media_client not in self._held_requests:
            request_frames = held_requests.popleft()
            self._held_bytes -= sum(map(len, request_frames))
            self._handle_request(request_frames)
        if held_requests:
            self._held_requests[media_client] = held_requests

    def _handle_request(self, frames: list[bytes]) -> None:
        client, size_bytes = frames[0], sum(map(len, frames))
        if client in self._held_requests and self._held_bytes + size_bytes <= _MAX_HELD_BYTES:
            self._held_requests[client].append(frames)
            self._held_bytes += size_bytes
            return
        # The envelope of a REQ socket ends with an empty frame; that of a plain DEALER is only its identity.
        body_index = frames.index(b"") + 1 if b"" in frames[:-1] else 1
        envelope, body = frames[:body_index], frames[body_index:]
        echoed_fields: Json = {}
        try:
            if len(body) != 1:
                raise BadRequestError(f"a request must be one frame of JSON, not {len(body)}")
            fields = decode_request(body[0])
            if isinstance(fields.get("id"), int | str):
                echoed_fields["id"] = fields.pop("id")
            op = fields.pop("op", None)
            if client in self._held_requests:
                raise LimitError(f"{_MAX_HELD_BYTES // 2**20} MiB of requests wait for a file; retry later")
            execute = partial(self._execute_in_thread, envelope, op, fields, echoed_fields)
            if isinstance(op, str) and op in OPERATIONS and OPERATIONS[op].slow:
                _submit_request(self._slow_executor, self._pending_slow_count, partial(execute, b""))
                self._pending_slow_count += 1
                return
            if may_access_media(fields):
                _submit_request(self._media_executor, len(self._held_requests), partial(execute, client))
                self._held_requests[client] = deque()
                return
            reply = self._execute_request(op, fields)
        except CastlistError as error:
            reply = build_error_reply(error.code, str(error))
        self._request_socket.send_multipart([*envelope, _encode_frame(reply | echoed_fields)])

    def _execute_in_thread(
        self, envelope: list[bytes], op: str, fields: Json, echoed_fields: Json, media_client: bytes
    ) -> None:
        reply = self._execute_request(op, fields) | echoed_fields
        self._send_to_server_thread([media_client, *envelope, _encode_frame(reply)])

    def _execute_request(self, op: str, fields: Json) -> Json:
        try:
            return {"ok": True, **self._call(op, **fields)}
        except CastlistError as error:
            return build_error_reply(error.code, str(error))

    def _send_to_server_thread(self, frames: list[bytes]) -> None:
        """Pass `frames` from any thread to the one that owns the ROUTER socket."""
        with self._reply_sender_lock:
            if not self._reply_sender.closed:
                self._reply_sender.send_multipart(frames)


def _submit_request(executor: ThreadPoolExecutor, pending_count: int, execute: Callable[[], None]) -> None:
    if pending_count >= _MAX_PENDING_SLOW_REQUESTS:
        raise LimitError(f"{_MAX_PENDING_SLOW_REQUESTS} slow requests are pending; retry when they have finished")
    # If no further thread can start, the request is queued all the same, and runs when an existing one is free.
    with suppress(RuntimeError):
        executor.submit(execute)


def _encode_frame(message: Json) -> bytes:
    return encode_json(message).encode()


def _bind_socket(socket: zmq.Socket[bytes], address: str) -> str:
    """Bind `socket` to `address`, and return the endpoint at which a local client can connect."""
    try:
        socket.bind(address)
    except zmq.ZMQError as error:
        raise UnavailableError(f"cannot listen on {address}: {zmq.strerror(error.errno or 0)}") from None
    endpoint = socket.getsockopt_string(zmq.LAST_ENDPOINT)
    return endpoint.replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:")


def _ensure_socket_directory(library: Path) -> Path:
    """Return a private directory for the ipc sockets.

    The previous run's path is reused if that is safe, so that subscribers reconnect automatically after a restart.
    """
    record_path, inode = library / "sockets", str(library.stat().st_ino)
    recorded_inode, _, recorded_directory = (record_path.read_text() if record_path.exists() else "").partition(" ")
    if recorded_inode == inode:  # A copy of the library must not take over the original's sockets.
        directory = Path(recorded_directory)
        with suppress(OSError):
            directory.mkdir(mode=0o700, exist_ok=True)
            if _is_private_directory(directory):
                return directory
    usable_parents = (
        parent
        for parent in (os.environ.get("XDG_RUNTIME_DIR", ""), tempfile.gettempdir())
        if len(os.fsencode(parent)) <= _MAX_SOCKET_PARENT_BYTES and os.access(parent, os.W_OK)
    )
    directory = Path(tempfile.mkdtemp(prefix="castlist-", dir=next(usable_parents, "/tmp")))
    write_private_file(record_path, f"{inode} {directory}")
    return directory


def _is_private_directory(path: Path) -> bool:
    path_stat = path.lstat()
    return stat.S_ISDIR(path_stat.st_mode) and path_stat.st_uid == os.getuid() and not path_stat.st_mode & 0o077


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
