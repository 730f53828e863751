"""Transactions and their hooks."""

import resource
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import pytest

from streamer.errors import StorageError
from streamer.library import state
from streamer.library.database import FILE_NAME, Database


def read_track_count(database):
    with database.transaction() as tx:
        return state.FITTED_TRACK_COUNT.get(tx)


def raise_error():
    raise OSError("hook error")


def test_corrupt_file_raises_storage_error(tmp_path):
    (tmp_path / FILE_NAME).write_bytes(b"not a database" * 100)
    with pytest.raises(StorageError, match="not a database"):
        Database(tmp_path)


def test_nested_transaction_commits_with_the_outer_one(database):
    calls = []
    with database.transaction() as outer_tx:
        with database.transaction() as inner_tx:
            inner_tx.on_commit(partial(calls.append, "first"))
            inner_tx.on_rollback(partial(calls.append, "rollback"))
        outer_tx.on_commit(partial(calls.append, "second"))
        assert calls == []
    assert calls == ["first", "second"]


def test_rollback_reverts_writes_and_runs_all_hooks_in_reverse(database):
    calls = []
    with pytest.raises(KeyError), database.transaction() as tx:
        state.FITTED_TRACK_COUNT.set(tx, 7)
        tx.on_commit(partial(calls.append, "commit"))
        tx.on_rollback(partial(calls.append, "first"))
        tx.on_rollback(raise_error)
        tx.on_rollback(partial(calls.append, "second"))
        raise KeyError
    assert calls == ["second", "first"]
    assert read_track_count(database) == 0


def test_failing_commit_hook_is_logged_and_later_hooks_run(database, caplog):
    counts = []
    with database.transaction() as tx:
        state.FITTED_TRACK_COUNT.set(tx, 7)
        tx.on_commit(raise_error)
        tx.on_commit(lambda: counts.append(read_track_count(database)))
    assert counts == [7]
    assert "hook error" in caplog.text


def test_ended_transaction_rejects_queries(database):
    with database.transaction() as tx:
        pass
    with pytest.raises(RuntimeError, match="has ended"):
        state.FITTED_TRACK_COUNT.set(tx, 7)


def test_in_transaction_is_specific_to_the_thread(database):
    with database.transaction(), ThreadPoolExecutor(1) as executor:
        assert database.in_transaction
        assert not executor.submit(lambda: database.in_transaction).result()
    assert not database.in_transaction


@pytest.mark.parametrize("is_commit_optional", [False, True])
def test_failed_commit_raises_unless_it_is_optional(database, is_commit_optional):
    limits, calls = resource.getrlimit(resource.RLIMIT_FSIZE), []
    with ExitStack() as stack:
        stack.callback(resource.setrlimit, resource.RLIMIT_FSIZE, limits)
        if not is_commit_optional:
            stack.enter_context(pytest.raises(StorageError))
        with database.transaction(is_commit_optional=is_commit_optional) as tx:
            state.FITTED_TRACK_COUNT.set(tx, 7)
            tx.on_rollback(partial(calls.append, "rollback"))
            resource.setrlimit(resource.RLIMIT_FSIZE, (1024, limits[1]))
    assert (read_track_count(database), calls) == (0, ["rollback"])
    assert database.storage_error


def test_storage_error_is_reported_until_a_write_succeeds(database):
    with pytest.raises(StorageError, match="full"), database.transaction() as tx:
        tx.execute(f"PRAGMA max_page_count = {tx.fetch_value('PRAGMA page_count')}")
        state.EMBEDDING_SPACE.set(tx, bytes(100_000))
    assert read_track_count(database) == 0
    assert "full" in database.storage_error
    with database.transaction() as tx:
        state.FITTED_TRACK_COUNT.set(tx, 7)
    assert database.storage_error is None
