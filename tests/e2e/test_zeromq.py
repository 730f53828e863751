import stat
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import zmq

from streamer.client import Client
from streamer.errors import DaemonGoneError, NotFoundError
from streamer.protocol.limits import MAX_REQUEST_BYTES
from tests.e2e.invalid_requests import generate_invalid_request


@pytest.fixture(scope="module")
def daemon(make_castlist, tmp_path_factory, demo_video):
    library = tmp_path_factory.mktemp("zeromq") / ("a long name " * 12).strip()
    with make_castlist(library).start_daemon(demo_video[0]) as daemon:
        daemon.wait_until_idle()
        yield daemon


def connect_socket(socket_type, endpoint, **options):
    socket = zmq.Context.instance().socket(socket_type)
    for option, value in {"linger": 0, "rcvtimeo": 60_000, **options}.items():
        setattr(socket, option, value)
    socket.connect(endpoint)
    return socket


def test_fuzzed_requests_are_all_rejected(daemon):
    initial_export, rng = daemon.call("export"), np.random.default_rng(0)
    with connect_socket(zmq.REQ, daemon.endpoints["requests"]) as socket:
        for _ in range(10_000):
            socket.send_multipart(frames := generate_invalid_request(rng))
            reply = socket.recv_json()
            assert not reply["ok"] and reply["error"]["code"] in ("bad_request", "unreadable"), (frames[0][:200], reply)
            assert 0 < len(reply["error"]["message"]) < 600
    assert daemon.call("export") == initial_export


def test_oversized_request_error_names_the_limit(daemon):
    with connect_socket(zmq.REQ, daemon.endpoints["requests"]) as socket:
        socket.send(b" " * (MAX_REQUEST_BYTES + 1))
        assert socket.recv_json()["error"] == {"code": "limit", "message": "a request can hold at most 32 MiB"}


def test_dealer_matches_replies_by_id(daemon):
    with connect_socket(zmq.DEALER, daemon.endpoints["requests"]) as socket:
        socket.send_json({"op": "frame", "source": 1, "time_s": 1.0, "id": "slow"})
        socket.send_json({"op": "status", "id": "quick"})
        replies = {reply["id"]: reply for reply in (socket.recv_json(), socket.recv_json())}
    assert replies["slow"]["jpeg"] and replies["quick"]["tracks"]


def test_library_and_sockets_are_owner_only(daemon):
    socket_directory = Path(daemon.endpoints["requests"].removeprefix("ipc://")).parent
    for path in (daemon.library, socket_directory, daemon.library / "library.sqlite", daemon.library / "token"):
        assert not stat.S_IMODE(path.stat().st_mode) & 0o077


def test_client_raises_error_class_of_reply_code(daemon):
    with pytest.raises(NotFoundError, match="no track 999"):
        daemon.client.tag(999, "Ada")


def test_stalled_subscriber_blocks_nothing_and_can_replay(daemon):
    start_seq = daemon.call("status")["seq"]
    with connect_socket(zmq.SUB, daemon.endpoints["events"], rcvhwm=1, rcvbuf=1024) as stalled_socket:
        stalled_socket.subscribe(b"")
        for index in range(1800):
            daemon.client.tag(1, "AB"[index % 2])
        end_seq, received_count = daemon.call("status")["seq"], 0
        while stalled_socket.poll(300):
            received_count += bool(stalled_socket.recv_multipart())
    assert received_count < end_seq - start_seq
    with Client(daemon.library) as late_client:
        replayed_events = islice(late_client.events(after=start_seq), end_seq - start_seq)
        assert [event["seq"] for event in replayed_events] == list(range(start_seq + 1, end_seq + 1))


def test_client_reports_missing_daemon(tmp_path):
    with pytest.raises(DaemonGoneError, match="castlist run"):
        Client(tmp_path).status()


def test_tcp_accepts_only_authorized_keys(castlist, tmp_path):
    castlist.run("keys", "add", "laptop", "--output", key_file := tmp_path / "laptop.key_secret")
    with castlist.start_daemon(zmq_host="127.0.0.1") as daemon:
        endpoints = daemon.endpoints
        assert endpoints["requests"].startswith("tcp://127.0.0.1:") and castlist.run_json("status")["daemon"]
        with Client(endpoints=endpoints, key_file=key_file) as authorized_client:
            assert authorized_client.status()["daemon"]
        public_key, secret_key = zmq.curve_keypair()
        unauthorized_options = {
            "curve_publickey": public_key,
            "curve_secretkey": secret_key,
            "curve_serverkey": endpoints["server_key"].encode(),
        }
        for options in ({}, unauthorized_options):
            with connect_socket(zmq.REQ, endpoints["requests"], **options) as socket:
                socket.send_json({"op": "add_people", "names": ["Mallory"]})
                assert not socket.poll(700)
        assert daemon.call("names")["names"] == []
        castlist.run("keys", "remove", "laptop")
        with pytest.raises(DaemonGoneError), Client(endpoints=endpoints, key_file=key_file) as revoked_client:
            revoked_client.status()


def test_curve_can_be_disabled_on_loopback(castlist):
    with (
        castlist.start_daemon(zmq_host="127.0.0.1", zmq_curve=False) as daemon,
        connect_socket(zmq.REQ, daemon.endpoints["requests"]) as socket,
    ):
        socket.send_json({"op": "status"})
        assert socket.recv_json()["ok"]


def test_curve_cannot_be_disabled_beyond_loopback(castlist):
    result = castlist.run("run", "--port", 0, check=False, zmq_host="0.0.0.0", zmq_curve=False)
    assert result.returncode == 1 and "only on loopback" in result.stderr
