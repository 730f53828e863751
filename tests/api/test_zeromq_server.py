"""The ZeroMQ server with a stalled request, and with more connections than its limit."""

import select
import socket
import threading
from contextlib import ExitStack, closing
from urllib.parse import urlsplit

import pytest
import zmq

from streamer.api.zeromq import ZeroMqServer
from streamer.client import Client
from tests.support.daemon import DEFAULT_TIMEOUT_S, wait_until


@pytest.fixture
def mount_available():
    return threading.Event()


@pytest.fixture(params=[None, "127.0.0.1"])
def server(request, service, mount_available):
    def call(op, **fields):
        if "source" in fields:
            mount_available.wait(DEFAULT_TIMEOUT_S)
        return {"op": op}

    settings = service.settings.model_copy(update={"zmq_host": request.param, "zmq_curve": False})
    with closing(ZeroMqServer(settings, call, service.context.events)) as server:
        server.start()
        yield server
        mount_available.set()


def connect_raw(endpoint):
    url = urlsplit(endpoint)
    connection = socket.socket(socket.AF_UNIX if url.scheme == "ipc" else socket.AF_INET)
    connection.connect(url.path or (url.hostname, url.port))
    return connection


def count_closed(connections):
    poller = select.poll()
    for connection in connections:
        poller.register(connection, select.POLLRDHUP)
    return len(poller.poll(0))


def test_stalled_requests_delay_no_other_client_and_keep_their_order(server, mount_available):
    ops = ["add", "status", "remove", "people"]
    with ExitStack() as stack:
        dealers = [stack.enter_context(zmq.Context.instance().socket(zmq.DEALER)) for _ in range(5)]
        for dealer in dealers:
            dealer.rcvtimeo, dealer.linger = 1000 * DEFAULT_TIMEOUT_S, 0
            dealer.connect(server.endpoints["requests"])
            for op in ops:
                dealer.send_json({"op": op, **({"source": "/mnt/a.mp4"} if op in ("add", "remove") else {})})
        client = stack.enter_context(Client(endpoints=server.endpoints))
        for op in ("status", "check") * 20:
            assert client.call(op) == {"op": op}
        assert not any(dealer.poll(0) for dealer in dealers)
        mount_available.set()
        for dealer in dealers:
            assert [dealer.recv_json()["op"] for _ in ops] == ops


@pytest.mark.parametrize("name", ["requests", "events"])
def test_idle_connections_are_capped_and_an_active_client_is_kept(server, monkeypatch, name):
    monkeypatch.setattr("streamer.api.connection_limit.MAX_CONNECTIONS", 5)
    with ExitStack() as stack:
        client = stack.enter_context(Client(endpoints=server.endpoints))
        for _ in range(20):
            client.call("status")
        connections = [stack.enter_context(connect_raw(server.endpoints[name])) for _ in range(20)]
        expected_count = 16 if name == "requests" else 15
        wait_until(lambda: count_closed(connections) == expected_count, "the oldest connections to close", 8)
        assert client.call("status") == {"op": "status"}
