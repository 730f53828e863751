"""Answers survive when a file's tracks are extracted again, after an edit of the file or a pack switch."""

import itertools
import time

import pytest

from streamer.indexing.expiry import expire_stream_tracks
from streamer.indexing.factory import create_identity_resolver, create_ingestor, create_reembedder
from streamer.library import features, sources
from streamer.media.types import MediaInfo
from streamer.recognition.hints import read_file_texts
from streamer.service.maintenance import invalidate_embeddings
from streamer.vision.types import Extraction

PATH = "/v/a.mp4"


def rescan_video(library, new_tracks, content_hash=None, duration_s=60.0):
    """Store `new_tracks` as the result of scanning PATH again; with `content_hash`, as that of an edited file."""
    database, ingestor = library.context.database, create_ingestor(library.context)

    def get_source():
        with database.transaction() as tx:
            return sources.get_source(tx, PATH)

    if content_hash:
        resolver = create_identity_resolver(library.context, run_job=None)
        plan = resolver.prepare_resolution(get_source(), content_hash)
        with database.transaction() as tx:
            resolver.resolve_source(tx, plan)
    texts = read_file_texts(database, [PATH], None)
    with database.transaction() as tx:
        ingestor.begin_scan(tx, get_source().id, MediaInfo("video", 640, 360, duration_s), texts)
        ingestor.store_extraction(tx, get_source(), Extraction([], new_tracks))
        ingestor.finish_scan(tx, get_source().id)


def switch_pack(library):
    """Invalidate all embeddings, and return a function that restores them for up to `batch_count` batches."""
    context = library.context
    with context.database.transaction() as tx:
        track_ids = tx.fetch_column("SELECT id FROM tracks")
        samples_by_id = {track_id: features.list_face_samples(tx, track_id) for track_id in track_ids}
        invalidate_embeddings(tx, context.predictor)
        tx.execute("UPDATE sources SET state = 'done'")

    reembedder = create_reembedder(context)

    def reembed_tracks(batch_count=None):
        with context.database.transaction() as tx:
            for batch in itertools.islice(iter(lambda: reembedder.reserve_batch(tx), None), batch_count):
                samples = [samples_by_id[crop.track_id][crop.sample_index] for crop in batch.crops]
                reembedder.store_result(batch, [(sample.embedding, sample.quality) for sample in samples])

    return reembed_tracks


def expire_tracks(library):
    context = library.context
    expire_stream_tracks(context.database, context.predictor, context.settings.stream_expiry_hours)


def list_appearances(library):
    """Return the sorted (start_s, end_s, name) of the visible tracks of the first source."""
    track_rows = library.call("tracks", source=1)["tracks"]
    return sorted((track["start_s"], track["end_s"], track["person"] or "") for track in track_rows)


@pytest.fixture
def mixed_track(library):
    """A track whose two samples show different people."""
    track = library.create_track(library.create_identity(), 0, 10)
    track.samples[1] = library.create_track(library.create_identity(), 10, 10).samples[0]
    return track


def test_manual_tracks_survive_file_edit(library, mixed_track):
    part_ids = library.call("split_track", track=library.add_source(PATH, [mixed_track])[0], time_s=5.0)["tracks"]
    library.call("tag", track=part_ids[0], name="Ada")
    library.call("tag", track=part_ids[1], name="Bob")
    library.call("add_appearance", source=1, name="Cy", start_s=20, end_s=30)
    expected = [(0, 5, "Ada"), (5, 10, "Bob"), (20, 30, "Cy")]
    assert list_appearances(library) == expected
    rescan_video(library, [mixed_track], "edited metadata")
    assert list_appearances(library) == expected
    rescan_video(library, [], "another video", 7.0)
    assert list_appearances(library) == []
    rescan_video(library, [mixed_track], "edited metadata")
    assert list_appearances(library) == expected
    for _ in range(4):
        library.call("undo")
    assert list_appearances(library) == [(0, 10, "")]


def test_label_takes_precedence_over_ignore_when_tracks_join(library):
    ada = library.create_identity()
    first_id, second_id = library.add_source(PATH, [library.create_track(ada, 0, 8), library.create_track(ada, 8.2, 9)])
    library.call("tag", track=first_id, name="Ada")
    library.call("ignore", track=second_id)
    switch_pack(library)
    rescan_video(library, [library.create_track(ada, 0, 9)])
    assert list_appearances(library) == [(0, 9, "Ada")]


def test_conflicting_labels_are_not_transferred_to_one_track(library, mixed_track):
    ada, bob = library.create_identity(), library.create_identity()
    first_id, second_id = library.add_source(PATH, [library.create_track(ada, 0, 4), library.create_track(bob, 5, 10)])
    library.call("tag", track=first_id, name="Ada")
    library.call("tag", track=second_id, name="Bob")
    reembed_tracks = switch_pack(library)
    rescan_video(library, [mixed_track])
    reembed_tracks()
    assert list_appearances(library) == [(0, 4, "Ada"), (4, 5, ""), (5, 10, "Bob")]


@pytest.mark.parametrize("is_pack_switched", [False, True])
def test_track_with_conflicting_predecessors_keeps_its_duration(library, is_pack_switched):
    ada, bob = library.create_identity(), library.create_identity()
    fragments = [library.create_track(*fields) for fields in ((ada, 2, 4), (bob, 4.2, 6), (ada, 6, 8))]
    for track_id, name in zip(library.add_source(PATH, fragments), ["Ada", "Bob", "Ada"], strict=True):
        library.call("tag", track=track_id, name=name)
    if is_pack_switched:
        switch_pack(library)
    for _ in range(2):
        rescan_video(library, [library.create_track(ada, 0, 20)])
        assert list_appearances(library) == [(0, 4.1, "Ada"), (4.1, 6, "Bob"), (6, 20, "Ada")]
    [bob_track] = library.call("tracks", person="Bob")["tracks"]
    assert library.call("face", track=bob_track["id"])["jpeg"]
    assert library.call("undo")["name"] == "Ada" and library.call("undo")["tracks"] == [bob_track["id"]]


def test_label_is_transferred_only_to_successors_with_same_face(library):
    ada, bob = library.create_identity(), library.create_identity()
    library.call("tag", track=library.add_source(PATH, [library.create_track(ada, 0, 12)])[0], name="Ada")
    appearances = [(ada, 0, 2), (bob, 2.1, 10), (ada, 10.1, 12)]
    rescan_video(library, [library.create_track(*appearance) for appearance in appearances])
    assert list_appearances(library) == [(0, 2, "Ada"), (2.1, 10, ""), (10.1, 12, "Ada")]


def test_undone_split_does_not_hide_track_after_pack_switch(library, mixed_track):
    library.call("split_track", track=library.add_source(PATH, [mixed_track])[0], time_s=5.0)
    library.call("undo")
    switch_pack(library)
    rescan_video(library, [mixed_track])
    assert list_appearances(library) == [(0, 10, "")]


def test_archived_label_still_trains_learner_after_pack_switch(library):
    ada = library.create_identity()
    library.call("tag", track=library.add_single_person_video(PATH, ada, 1)[0], name="Ada")
    other_ids = library.add_single_person_video("/v/b.mp4", ada, 3)
    rescan_video(library, [], "trimmed", 5.0)
    switch_pack(library)()
    assert library.get_names(other_ids) == ["Ada"] * 3


@pytest.fixture
def old_stream(library):
    """A stream with month-old tracks: 40 of Ada, of which the last is labeled, and one of an unlabeled person."""
    ada, start_s = library.create_identity(), time.time() - 30 * 86400
    ada_tracks = [library.create_track(ada, start_s + 9 * index, start_s + 9 * index + 5) for index in range(40)]
    unlabeled_track = library.create_track(library.create_identity(), start_s - 9, start_s - 5)
    track_ids = library.add_source("rtsp://door", [*ada_tracks, unlabeled_track])
    with library.context.database.transaction() as tx:
        tx.execute("UPDATE sources SET kind = 'stream'")
    library.call("tag", track=track_ids[39], name="Ada")


def test_only_unlabeled_stream_tracks_expire(library, old_stream):
    expire_tracks(library)
    assert list(library.get_names().values()) == ["Ada"] * 40


def test_undo_resets_stream_track_expiry(library, old_stream):
    library.call("undo")
    expire_tracks(library)
    assert len(library.get_names()) == 40


def test_labeled_stream_tracks_do_not_expire_during_pack_switch(library, old_stream):
    reembed_tracks = switch_pack(library)
    reembed_tracks(batch_count=1)
    expire_tracks(library)
    reembed_tracks()
    assert list(library.get_names().values()) == ["Ada"] * 40


@pytest.mark.parametrize("merge_before_switch", [False, True])
def test_undoing_merge_during_pack_switch_clears_inferred_labels(library, merge_before_switch):
    ada_ids = library.add_single_person_video("/v/a.mp4", library.create_identity(), 3)
    bob_ids = library.add_single_person_video("/v/b.mp4", library.create_identity(), 3)
    library.call("tag", track=ada_ids[0], name="Ada")
    library.call("tag", track=bob_ids[0], name="Bob")
    if merge_before_switch:
        library.call("merge", name="Ada", into="Bob")
    reembed_tracks = switch_pack(library)
    if not merge_before_switch:
        library.call("merge", name="Ada", into="Bob")
    assert library.get_names(ada_ids) == ["Bob"] * 3
    library.call("undo")
    assert library.get_names([*ada_ids, bob_ids[0]]) == ["Ada", None, None, "Bob"]
    reembed_tracks()
    library.call("questions")
    assert library.get_names(ada_ids + bob_ids) == ["Ada"] * 3 + ["Bob"] * 3
