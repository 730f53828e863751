"""Reading and indexing the texts of files."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from streamer.hints.sidecars import read_sidecar_fingerprint
from streamer.library import hints, people
from streamer.recognition import hints as hints_module
from streamer.recognition.hints import UserHint, read_file_texts
from tests.support.context import add_video

NFO = "<movie><actor><name>{}</name></actor></movie>"


def get_hinted_names(tx, source_id):
    return {people.find_name(tx, hint.person_id) for hint in hints.get_hints(tx, [source_id])[source_id]}


def can_acquire_lock(database):
    if is_acquired := database.lock.acquire(blocking=False):
        database.lock.release()
    return is_acquired


def test_sidecars_are_read_without_the_library_lock(context, tmp_path, monkeypatch):
    lock_was_free = []

    def observe_lock(read):
        def read_and_observe(*args):
            with ThreadPoolExecutor(1) as executor:
                lock_was_free.append(executor.submit(can_acquire_lock, context.database).result())
            return read(*args)

        return read_and_observe

    for name in ("collect_texts", "read_sidecar_fingerprint"):
        monkeypatch.setattr(hints_module, name, observe_lock(getattr(hints_module, name)))
    read_file_texts(context.database, [str(tmp_path / "a.mp4")], title=None)
    assert lock_was_free == [True, True]


def test_read_file_texts_rejects_an_open_transaction(context):
    with context.database.transaction(), pytest.raises(RuntimeError, match="outside a transaction"):
        read_file_texts(context.database, ["/v/a.mp4"], title=None)


def test_storing_texts_does_not_read_the_sidecar_again(context, tmp_path):
    path, sidecar_path = str(tmp_path / "a.mp4"), tmp_path / "a.nfo"
    source_id, _ = add_video(context, path, 1)
    sidecar_path.write_text(NFO.format("Ada Lovelace"))
    files = read_file_texts(context.database, [path], title=None)
    sidecar_path.write_text(NFO.format("Grace Brewster Hopper"))
    with context.database.transaction() as tx:
        context.people.declare_people(tx, ["Ada Lovelace", "Grace Brewster Hopper"])
        context.hints.replace_texts(tx, source_id, files)
        assert get_hinted_names(tx, source_id) == {"Ada Lovelace"}
        assert hints.find_sidecar_fingerprint(tx, path) not in (None, read_sidecar_fingerprint(path))


def test_replace_texts_drops_the_texts_and_fingerprint_of_a_deleted_copy(context):
    path, copy_path = "/v/Ada Lovelace.mp4", "/v/Grace Hopper.mp4"
    source_id, _ = add_video(context, path, 1)
    original, copy = read_file_texts(context.database, [path, copy_path], title=None)
    with context.database.transaction() as tx:
        context.hints.replace_texts(tx, source_id, [original])
        context.hints.add_texts(tx, source_id, [copy])
        context.people.declare_people(tx, ["Ada Lovelace", "Grace Hopper"])
        assert get_hinted_names(tx, source_id) == {"Ada Lovelace", "Grace Hopper"}
        assert hints.get_sidecar_fingerprints(tx, "/v/").keys() == {path, copy_path}
        context.hints.replace_texts(tx, source_id, [original])
        assert get_hinted_names(tx, source_id) == {"Ada Lovelace"}
        assert hints.get_sidecar_fingerprints(tx, "/v/").keys() == {path}


def test_user_hint_applies_to_present_and_later_sources(context):
    present_id, _ = add_video(context, "/v/Trip/a.mp4", 1)
    with context.database.transaction() as tx:
        assert context.hints.add_user_hints(tx, [UserHint("trip", "Ada"), UserHint("B.MP4", "Grace")]) == ["B.MP4"]
    later_id, _ = add_video(context, "/v/Trip/b.mp4", 1)
    files = read_file_texts(context.database, ["/v/Trip/b.mp4"], title=None)
    with context.database.transaction() as tx:
        context.hints.replace_texts(tx, later_id, files)
        assert get_hinted_names(tx, present_id) == {"Ada"}
        assert get_hinted_names(tx, later_id) == {"Ada", "Grace"}
