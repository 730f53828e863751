"""No handler accesses a media file or a sidecar under the library lock, where a stalled mount would block others."""

import io
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from PIL import Image

from streamer.library import source_states, sources
from streamer.media.discovery import compute_fingerprint


@pytest.fixture
def media_directory(library, tmp_path):
    """A directory with the labeled photo `originals/a.jpg`, and its copy `copies/a.jpg`, which has a sidecar."""
    directory = tmp_path / "media"
    original_path, copy_path = directory / "originals/a.jpg", directory / "copies/a.jpg"
    for path in (original_path, copy_path):
        path.parent.mkdir(parents=True)
    Image.new("RGB", (64, 64)).save(original_path)
    shutil.copy(original_path, copy_path)
    copy_path.with_suffix(".nfo").write_text("<movie><title>Ada at home</title></movie>")
    library.call("add", source=str(directory))
    track_ids = library.add_source(original_path, [library.create_track(library.create_identity())], 0)
    library.add_copy(copy_path, original_path)
    with library.context.database.transaction() as tx:
        source_id = sources.get_source(tx, str(original_path)).id
        source_states.set_content_hash(tx, source_id, compute_fingerprint(original_path))
    library.call("tag", tracks=track_ids, name="Ada")
    return directory


@pytest.fixture
def file_accesses(library, media_directory, monkeypatch):
    """The (path, whether the library lock was held) of each later `open` or `stat` below `media_directory`."""
    accesses, lock = [], library.context.database.lock

    def try_lock():
        if is_acquired := lock.acquire(blocking=False):
            lock.release()
        return is_acquired

    def wrap_function(function):
        def record_access(path, *args, **kwargs):
            if isinstance(path, str | Path) and str(path).startswith(str(media_directory)):
                accesses.append((Path(path), not executor.submit(try_lock).result()))
            return function(path, *args, **kwargs)

        return record_access

    # The lock is reentrant, so only another thread can tell whether it is held.
    with ThreadPoolExecutor(1) as executor, monkeypatch.context() as patch:
        patch.setattr("builtins.open", wrap_function(open))
        for module, name in [(io, "open"), (os, "open"), (os, "stat"), (os, "lstat")]:
            patch.setattr(module, name, wrap_function(getattr(module, name)))
        yield accesses


@pytest.mark.parametrize("op", ["remove", "exclude"])
def test_removal_reads_copy_and_sidecar_without_lock(library, media_directory, file_accesses, op):
    if op == "remove":
        library.call("remove", source=str(media_directory / "originals"))
    else:
        library.call("exclude", pattern="originals", action="erase")
    copy_path = media_directory / "copies/a.jpg"
    assert {(copy_path, False), (copy_path.with_suffix(".nfo"), False)} <= set(file_accesses)
    assert [path for path, is_locked in file_accesses if is_locked] == []
    assert [row["path"] for row in library.call("find", people=["Ada"])["ranges"]] == [str(copy_path)]


@pytest.mark.parametrize(
    ("op", "create_fields"),
    [
        ("add", lambda path: {"source": path, "hints": ["Ada"]}),
        ("add_appearance", lambda path: {"source": path, "name": "Grace"}),
        ("add_hints", lambda path: {"hints": [{"source": path, "name": "Ada"}]}),
        ("find", lambda path: {"source": path, "people": ["Ada"]}),
        ("progress", lambda path: {"sources": [path]}),
        ("reindex", lambda path: {"source": path}),
        ("remove", lambda path: {"source": path}),
        ("sources", lambda path: {"within": path}),
        ("tracks", lambda path: {"source": path}),
    ],
)
def test_path_is_resolved_without_lock(library, media_directory, file_accesses, op, create_fields):
    library.call(op, **create_fields(f"{media_directory}/copies/../originals/a.jpg"))
    assert file_accesses
    assert [path for path, is_locked in file_accesses if is_locked] == []
