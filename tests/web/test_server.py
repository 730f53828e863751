import socket
import subprocess
import sys
import threading

import httpx2
import pytest

from streamer.api.http.server import HttpServer
from streamer.errors import CastlistError
from tests.support.daemon import wait_until


class StubBackend:
    """Has no events, is never ready, and blocks `frame` requests until `frame_release` is set."""

    def __init__(self):
        self.subscribers, self.decoded_source_ids, self.frame_release = [], [], threading.Event()

    def call(self, op, /, **fields):
        if op == "frame":
            self.decoded_source_ids.append(fields["source"])
            self.frame_release.wait(60)
            return {"jpeg": ""}
        return {"status": {"seq": 0}, "replay": {"events": [], "next": None}}[op]

    def subscribe(self, callback):
        self.subscribers.append(callback)
        return lambda: self.subscribers.remove(callback)

    def is_ready(self):
        return False


@pytest.fixture
def backend():
    return StubBackend()


@pytest.fixture
def server(backend, tmp_path):
    server = HttpServer(backend, host="127.0.0.1", port=0, token="secret", upload_directory=tmp_path)
    server.start()
    yield server
    server.close()


@pytest.fixture
def client(server):
    with httpx2.Client(base_url=server.url, params={"token": "secret"}, timeout=60, trust_env=False) as client:
        yield client


def test_port_in_use_error_names_the_port(backend, client, tmp_path):
    with pytest.raises(CastlistError, match=f"port {client.base_url.port}"):
        HttpServer(backend, host="127.0.0.1", port=client.base_url.port, token="secret", upload_directory=tmp_path)


def test_close_ends_event_streams_without_log_records(backend, server, client, caplog):
    with client.stream("GET", "/api/events") as response:
        wait_until(lambda: backend.subscribers)
        server.close()
        with pytest.raises(httpx2.TransportError):
            response.read()
    assert (backend.subscribers, caplog.records) == ([], [])


def test_disconnected_reader_is_unsubscribed(backend, client):
    with client.stream("GET", "/api/events"):
        wait_until(lambda: backend.subscribers)
    wait_until(lambda: not backend.subscribers)
    assert client.get("/healthz").is_success


def test_abandoned_frame_request_is_not_decoded(backend, client):
    def request_frame(source_id):
        connection = socket.create_connection((client.base_url.host, client.base_url.port), timeout=60)
        connection.sendall(f"GET /api/frames/{source_id}?token=secret HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        return connection

    with request_frame(1):
        wait_until(lambda: backend.decoded_source_ids)
        with request_frame(2) as abandoned_connection:
            abandoned_connection.shutdown(socket.SHUT_WR)
            assert abandoned_connection.recv(1) == b""  # The server has noticed the disconnect.
        backend.frame_release.set()
        assert client.get("/api/frames/3").is_success
    assert backend.decoded_source_ids == [1, 3]


def test_readiness_follows_backend(client):
    assert client.get("/readyz").status_code == 503


def test_unhandled_exception_returns_error_reply_and_logs_no_token(client, caplog):
    response = client.post("/api/names")
    wait_until(lambda: "KeyError" in caplog.text)
    assert (response.status_code, response.json()["error"]["code"]) == (500, "failed")
    assert "secret" not in caplog.text


def test_server_module_imports_no_web_framework():
    code = "import sys, streamer.api.http.server; print(*sys.modules)"
    imported_modules = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"fastapi", "starlette", "uvicorn"} & set(imported_modules)
