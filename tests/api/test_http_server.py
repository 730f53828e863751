"""The HTTP server on a minimal backend: shutdown, and the parts that must not block the event loop."""

import socket
import threading
from contextlib import ExitStack, closing, suppress

import httpx2
import pytest

from streamer.api.http.server import HttpServer
from tests.support.daemon import DEFAULT_TIMEOUT_S, wait_until


class FakeBackend:
    """Has one large video and no events. `unsubscribe` takes `lock`, as the event bus takes the library lock."""

    def __init__(self, video_path):
        self.source = {"kind": "video", "state": "done", "width_px": 640, "path": str(video_path)}
        self.lock = threading.Lock()
        self.unsubscribe_started = threading.Event()

    def call(self, op, /, **fields):
        return {"sources": [self.source], "seq": 0, "events": [], "next": None}

    def subscribe(self, subscriber):
        return self.unsubscribe

    def unsubscribe(self):
        self.unsubscribe_started.set()
        with self.lock:
            pass


@pytest.fixture
def backend(tmp_path):
    with (tmp_path / "clip.mp4").open("wb") as file:
        file.truncate(2**28)
    return FakeBackend(tmp_path / "clip.mp4")


@pytest.fixture
def server(backend, tmp_path):
    with closing(HttpServer(backend, host="127.0.0.1", port=0, token="secret", upload_directory=tmp_path)) as server:
        server.start()
        yield server


@pytest.fixture
def client(server):
    with httpx2.Client(base_url=server.url, params={"token": "secret"}, timeout=30, trust_env=False) as client:
        yield client


def is_server_thread_alive():
    return any(thread.name == "http" for thread in threading.enumerate())


def test_close_stops_with_paused_download_and_logs_nothing(server, client, caplog):
    with socket.create_connection((client.base_url.host, client.base_url.port), DEFAULT_TIMEOUT_S) as connection:
        connection.sendall(b"GET /api/media/1?token=secret HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert connection.recv(12) == b"HTTP/1.1 200"
        server.close()
        wait_until(lambda: not is_server_thread_alive(), "the server thread to end")
    assert caplog.records == []


def test_close_before_app_has_loaded_stops_thread(server):
    server.close()
    wait_until(lambda: not is_server_thread_alive(), "the server thread to end")
    with pytest.raises(httpx2.ConnectError):
        httpx2.get(f"{server.url}/healthz", trust_env=False)


def test_blocked_unsubscribe_does_not_block_other_requests(backend, client):
    with backend.lock:
        with client.stream("GET", "/api/events") as response:
            assert next(response.iter_lines()) == "id: 0"
        assert backend.unsubscribe_started.wait(DEFAULT_TIMEOUT_S)
        assert client.get("/healthz").is_success


def test_event_stream_is_not_cacheable(client):
    with client.stream("GET", "/api/events") as response:
        assert "no-store" in response.headers["cache-control"]


def wait_until_closed(connection):
    with suppress(ConnectionResetError):
        assert connection.recv(1) == b""


def test_connection_limit_evicts_idle_connections_and_keeps_event_streams(client, monkeypatch):
    monkeypatch.setattr("streamer.api.connection_limit.MAX_CONNECTIONS", 8)
    address = client.base_url.host, client.base_url.port
    with ExitStack() as stack:
        subscriber = stack.enter_context(socket.create_connection(address, DEFAULT_TIMEOUT_S))
        subscriber.sendall(b"GET /api/events?token=secret HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert subscriber.recv(12) == b"HTTP/1.1 200"
        connections = [stack.enter_context(socket.create_connection(address, 20)) for _ in range(10)]
        assert client.get("/healthz").is_success
        for connection in connections[:4]:
            wait_until_closed(connection)
        subscriber.setblocking(False)
        with pytest.raises(BlockingIOError):
            while subscriber.recv(4096):
                pass


@pytest.mark.parametrize(
    "sent",
    [b"", b"GET /hea", b"POST /api/status?token=secret HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{"],
)
def test_incomplete_request_times_out(client, monkeypatch, sent):
    assert client.get("/healthz").is_success
    monkeypatch.setattr("streamer.api.http.connections.IDLE_TIMEOUT_S", 0.1)
    with socket.create_connection((client.base_url.host, client.base_url.port), 20) as connection:
        connection.sendall(sent)
        wait_until_closed(connection)
