"""The listening socket and the server thread."""

import os
import socket
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from streamer.api.http.backend import Backend
from streamer.errors import SettingsError, UnavailableError

if TYPE_CHECKING:
    import uvicorn

_LOOPBACK_BY_WILDCARD = {"0.0.0.0": "127.0.0.1", "::": "::1"}
_CLOSE_TIMEOUT_S = 5.0


class HttpServer:
    """Binds its socket on construction. Connections wait in the listen backlog until `start` has loaded the app.

    Args:
        backend: Executes the requests.
        host: The address to listen on.
        port: The port to listen on, or 0 for any free port.
        token: The secret that clients must present.
        upload_directory: Where uploads are stored.
        allowed_hosts: Accepted values of the Host header, in addition to loopback and the server's address.

    Attributes:
        url: The base URL for a client on this machine.

    Raises:
        UnavailableError: `host` and `port` cannot be bound.
    """

    def __init__(
        self,
        backend: Backend,
        *,
        host: str,
        port: int,
        token: str,
        upload_directory: Path,
        allowed_hosts: Sequence[str] = (),
    ) -> None:
        if not token:
            raise SettingsError("the HTTP token must not be empty")
        self._listener = _create_listener(host, port)
        url_host = _LOOPBACK_BY_WILDCARD.get(host, host)
        self.url = f"http://{f'[{url_host}]' if ':' in url_host else url_host}:{self._listener.getsockname()[1]}"
        self._server: uvicorn.Server | None = None
        self._closing = threading.Event()
        arguments = (backend, token, upload_directory, [url_host, *allowed_hosts])
        self._thread = threading.Thread(target=self._serve_requests, args=arguments, name="http", daemon=True)

    def start(self) -> None:
        """Start the server thread, without waiting for it."""
        self._thread.start()

    def close(self) -> None:
        """Stop listening and drop all connections, including event streams. It may be called repeatedly."""
        self._closing.set()
        if self._server:
            self._server.should_exit = True
        if self._thread.is_alive():
            self._thread.join(_CLOSE_TIMEOUT_S)
        self._listener.close()

    def _serve_requests(self, backend: Backend, token: str, upload_directory: Path, hosts: Sequence[str]) -> None:
        # FastAPI is imported in this thread, so that it delays neither the daemon's start nor `scan`.
        from streamer.api.http.app import create_app, create_server, run_server

        app = create_app(backend, token=token, upload_directory=upload_directory, allowed_hosts=hosts)
        self._server = create_server(app)
        if not self._closing.is_set():  # `close` may have run before `_server` was assigned.
            run_server(self._server, self._listener)


def _create_listener(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
        raise UnavailableError(f"cannot listen on {host} port {port}: {reason}; choose another with --port") from None
    # Accepted connections inherit this. Without it, a response body waits 40 ms for the ACK of its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
