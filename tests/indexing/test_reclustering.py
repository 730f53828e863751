"""Reclustering after a scan, on synthetic tracks of look-alikes, whose greedy clustering depends on their order."""

import itertools
from contextlib import ExitStack, closing

import numpy as np
import pytest

from streamer.indexing import reclustering
from streamer.indexing.factory import create_ingestor
from streamer.indexing.reclustering import Reclusterer
from streamer.library import source_states, sources, state
from streamer.service.dispatcher import Service
from streamer.service.maintenance import invalidate_embeddings
from streamer.settings import Settings
from streamer.vision.types import Extraction
from tests.support.context import activate_synthetic_pack
from tests.support.daemon import wait_until
from tests.support.synthetic import LibraryBuilder

FILE_COUNT = 30


@pytest.fixture
def tracks_by_path(library):
    ancestor = library.create_identity()
    identities = [library.create_identity(ancestor, 0.6) for _ in range(25)]
    return {
        f"/v/{index:02}.mp4": [
            library.create_track(identities[library.rng.integers(25)], start_s, start_s) for start_s in (0, 100, 200)
        ]
        for index in range(FILE_COUNT)
    }


@pytest.fixture
def create_library(tmp_path):
    directories = (tmp_path / f"library-{index}" for index in itertools.count())
    with ExitStack() as stack:

        def open_library():
            (directory := next(directories)).mkdir()
            return LibraryBuilder(stack.enter_context(closing(Service(Settings(library=directory, cache=tmp_path)))))

        yield open_library


@pytest.fixture
def large_library_path(monkeypatch):
    monkeypatch.setattr(reclustering, "MAX_SMALL_LIBRARY_TRACKS", 0)


def store_files(library, tracks_by_path, paths=None, kind="video"):
    """Create the sources in the order of `tracks_by_path`, and store and cluster them in the order of `paths`."""
    context = library.context
    with context.database.transaction() as tx:
        for path in tracks_by_path:
            source_states.create_source(tx, path, kind, "done")
        for path in paths or tracks_by_path:
            extraction = Extraction([], tracks_by_path[path])
            create_ingestor(context).store_extraction(tx, sources.get_source(tx, path), extraction)
            context.predictor.update_predictions(tx)


def advance_reclustering(library, reclusterer):
    with library.context.database.transaction() as tx:
        is_running = reclusterer.advance_reclustering(tx)
        library.context.predictor.update_predictions(tx)
    return is_running


def recluster(library):
    """Run any reclustering that is due, and return True if it ran in a worker."""
    with closing(Reclusterer(library.context.predictor)) as reclusterer:
        has_job = advance_reclustering(library, reclusterer)
        wait_until(lambda: not advance_reclustering(library, reclusterer))
    return has_job


def list_groups(library):
    """Return the groups as sorted lists of (source id, start_s)."""
    groups = {}
    for track in library.call("tracks")["tracks"]:
        groups.setdefault(track["group"], []).append((track["source"], track["start_s"]))
    return sorted(map(sorted, groups.values()))


def summarize_model(library):
    """Return the groups and the serialized calibration."""
    with library.context.database.transaction() as tx:
        return list_groups(library), state.EMBEDDING_SPACE.get(tx)


def list_question_groups(library):
    """Return the kind, the gain and the first track of the group of each of the first questions."""
    first_by_track = {track: group[0] for group in list_groups(library) for track in group}
    questions = library.call("questions", limit=10)["questions"]
    return [(item["kind"], item["gain"], first_by_track[item["source"], item["time_s"]]) for item in questions]


@pytest.mark.parametrize("variant", ["small", "large", "adaptive"])
def test_result_is_independent_of_arrival_order(create_library, tracks_by_path, variant, request):
    if variant == "large":
        request.getfixturevalue("large_library_path")
    libraries = create_library(), create_library()
    for library, paths in zip(libraries, (sorted(tracks_by_path), sorted(tracks_by_path, reverse=True)), strict=True):
        if variant == "adaptive":
            activate_synthetic_pack(library.context, "custom")
        store_files(library, tracks_by_path, paths)
    assert summarize_model(libraries[0]) != summarize_model(libraries[1])
    assert [recluster(library) for library in libraries] == [variant == "large"] * 2
    assert summarize_model(libraries[0]) == summarize_model(libraries[1])
    assert list_question_groups(libraries[0]) == list_question_groups(libraries[1])
    for library in libraries:
        library.context.predictor.unload_learner()
    assert list_question_groups(libraries[0]) == list_question_groups(libraries[1])


def test_unchanged_groups_keep_their_ids_and_cause_no_event(library):
    tracks_by_path = {
        f"/v/{index}.mp4": [library.create_track(identity, start_s, start_s) for start_s in range(4)]
        for index, identity in enumerate(library.create_identity() for _ in range(5))
    }
    store_files(library, tracks_by_path, sorted(tracks_by_path, reverse=True))
    expected_tracks, events = library.call("tracks")["tracks"], []
    library.context.events.subscribe(events.append)
    recluster(library)
    assert events == []
    library.context.predictor.unload_learner()
    with library.context.database.transaction() as tx:
        assert tx.has_rows("SELECT 1 FROM tracks WHERE group_id != 2 * cluster_id")
        match = library.context.predictor.match_face(tx, tracks_by_path["/v/4.mp4"][0].samples)
    assert match.group_id == expected_tracks[0]["group"]
    assert library.call("tracks")["tracks"] == expected_tracks


def test_large_library_is_reclustered_after_growing_by_a_tenth(library, tracks_by_path, large_library_path):
    paths = list(tracks_by_path)
    were_reclustered = []
    for batch in np.split(paths, [26, 28, 29]):
        store_files(library, {path: tracks_by_path[path] for path in batch.tolist()})
        were_reclustered.append(recluster(library))
    assert were_reclustered == [True, False, True, False]


def test_stream_tracks_cause_no_reclustering(library, tracks_by_path, large_library_path):
    store_files(library, tracks_by_path, kind="stream")
    assert not recluster(library)


def test_changes_during_reclustering_are_kept(library, tracks_by_path, large_library_path):
    store_files(library, tracks_by_path)
    with closing(Reclusterer(library.context.predictor)) as reclusterer:
        assert advance_reclustering(library, reclusterer)
        new_ids = library.add_single_person_video("/v/new.mp4", library.create_identity(), 3)
        library.call("tag", track=new_ids[0], name="Ada")
        library.call("tag", track=4, name="Grace")
        library.call("remove", source=1)
        wait_until(lambda: not advance_reclustering(library, reclusterer))
    assert library.get_names([*new_ids, 4]) == ["Ada"] * 3 + ["Grace"]
    assert len(library.get_names()) == 3 * FILE_COUNT


def test_result_is_discarded_after_a_pack_switch(library, tracks_by_path, large_library_path):
    store_files(library, tracks_by_path)
    context = library.context
    with closing(Reclusterer(context.predictor)) as reclusterer:
        assert advance_reclustering(library, reclusterer)
        with context.database.transaction() as tx:
            invalidate_embeddings(tx, context.predictor)
            state.SCANNED_TRACK_COUNT.set(tx, 0)  # Prevents a second job, which would overwrite the first result.
        activate_synthetic_pack(context, "custom")
        wait_until(lambda: not advance_reclustering(library, reclusterer))
    with context.database.transaction() as tx:
        assert not tx.has_rows("SELECT 1 FROM tracks WHERE cluster_id NOT NULL")


def test_failed_job_keeps_the_groups_and_is_repeated_by_the_next_indexer(
    library, tracks_by_path, large_library_path, monkeypatch, caplog
):
    store_files(library, tracks_by_path)
    expected_groups = list_groups(library)
    with monkeypatch.context() as patch:
        patch.setattr(reclustering, "cluster_tracks", int)
        assert recluster(library)
    assert "cannot recluster" in caplog.text and list_groups(library) == expected_groups
    assert recluster(library)


def test_daemon_is_idle_only_after_reclustering(watched, demo_video, large_library_path):
    (watched.directory / "a.mp4").write_bytes(demo_video[0].read_bytes())
    assert watched.wait_for_states({"a.mp4": "done"})["a.mp4"]["tracks"]
    with watched.service.context.database.transaction() as tx:
        assert state.SCANNED_TRACK_COUNT.get(tx) == 0
