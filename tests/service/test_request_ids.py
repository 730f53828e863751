"""A write with a `request_id` is executed once."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from streamer.errors import ConflictError, NotFoundError, StorageError
from streamer.library import request_log
from streamer.protocol import replies
from streamer.protocol.operations import OPERATIONS
from streamer.service.dispatcher import Service
from tests.support.synthetic import LibraryBuilder


@pytest.fixture
def track_ids(library):
    return library.add_single_person_video("/v/a.mp4", library.create_identity(), 4)


def test_every_answer_is_declared_as_a_write():
    assert all(operation.writes for operation in OPERATIONS.values() if operation.reply is replies.Answered)


def test_concurrent_repeats_are_executed_once(library, track_ids):
    requests = [("skip", {"track": track_ids[0]}), ("add_appearance", {"source": 1, "name": "Ada"}), ("undo", {})]
    with ThreadPoolExecutor(4) as executor:
        for op, fields in requests:
            futures = [executor.submit(library.call, op, request_id=op, **fields) for _ in range(4)]
            assert all(future.result() == futures[0].result() for future in futures)
    assert [entry["state"] for entry in library.call("history")["answers"]] == ["undone", "active"]


def test_repeat_returns_first_reply_after_restart(service, tmp_path):
    (tmp_path / "restarted").mkdir()
    settings = service.settings.model_copy(update={"library": tmp_path / "restarted"})
    with closing(Service(settings)) as first_service:
        library = LibraryBuilder(first_service)
        [track_id] = library.add_single_person_video("/v/a.mp4", library.create_identity(), 1)
        expected = library.call("not_a_face", track=track_id, request_id=7)
    with closing(Service(settings)) as second_service:
        assert second_service.call("not_a_face", track=track_id, request_id=7) == expected


def test_request_id_belongs_to_one_client_and_one_request(library, track_ids):
    answer_ids = [library.call("skip", track=1, request_id=1, client=name)["answer"] for name in ("Ann", "Bob", "Ann")]
    assert answer_ids == [1, 2, 1]
    for op, track_id in ("skip", 2), ("ignore", 1):
        with pytest.raises(ConflictError, match="request_id"):
            library.call(op, track=track_id, request_id=1, client="Ann")


def test_failed_write_is_not_recorded(library, track_ids, monkeypatch):
    def fail_to_store(*_, **__):
        raise StorageError("the disk is full")

    with pytest.raises(NotFoundError):
        library.call("undo", request_id="a")
    with monkeypatch.context() as patch, pytest.raises(StorageError):
        patch.setattr(request_log, "store_reply", fail_to_store)
        library.call("skip", track=1, request_id="a")
    assert library.call("skip", track=1, request_id="a")["answer"] == 1


def test_oldest_replies_are_deleted(library, track_ids, monkeypatch):
    monkeypatch.setattr(request_log, "MAX_LOG_BYTES", 500)
    for request_id in range(6):
        library.call("skip", track=1, request_id=request_id)
    assert [library.call("skip", track=1, request_id=request_id)["answer"] for request_id in (5, 0)] == [6, 7]


def test_forgotten_name_survives_in_no_reply_or_history_entry(library, service, track_ids):
    requests = [
        ("add_people", {"names": ["Zebulon"]}),
        ("tag", {"track": 1, "name": "Zebulon", "client": "Zebulon"}),
        ("rename", {"name": "Zebulon", "to": "Zebulon Quill"}),
        ("reject", {"track": 1}),
        ("undo", {}),
        ("forget", {"name": "Zebulon Quill"}),
    ]
    for _ in range(2):
        answer_ids = [library.call(op, request_id=op, **fields).get("answer") for op, fields in requests]
        assert answer_ids == [None, 1, 2, 3, 3, None]
        assert library.call("names")["names"] == []
        assert not any(b"Zebulon" in path.read_bytes() for path in service.settings.library.glob("library.sqlite*"))
