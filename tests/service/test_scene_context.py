"""The scope, time and clothing that the learner has for each track."""

from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest

from models.learning.interface import CLOTHING_SIZE, NO_SCOPE, SCOPE_ID_LIMIT
from streamer.indexing.factory import create_identity_resolver
from streamer.library import features, source_states, sources
from tests.service.test_rescans import rescan_video, switch_pack

CAPTURED_AT = "2021-06-01T12:00:00"
CAPTURED_AT_S = datetime(2021, 6, 1, 12, tzinfo=UTC).timestamp()
CLOTHING = (np.arange(CLOTHING_SIZE) % 256).astype(np.uint8)


def create_clothed_track(library, start_s=0.0, end_s=0.0):
    return replace(library.create_track(library.create_identity(), start_s, end_s), clothing=CLOTHING)


def add_photo(library, path, captured_at=CAPTURED_AT):
    return library.add_source(path, [create_clothed_track(library)], 0, captured_at)[0]


def get_context(library, track_id):
    """Return (scope id, start_s, end_s, whether the clothing is CLOTHING) as the loaded learner has them."""
    with library.context.database.transaction() as tx:
        store = library.context.predictor.load_learner(tx).store
    row = store.row_by_track_id[track_id]
    assert not store.clothing[row].any() or (store.clothing[row] == CLOTHING).all()
    return store.scope_ids[row], store.start_s[row], store.end_s[row], store.clothing[row].any()


def test_video_is_one_scope_with_track_times(library):
    first_id, second_id = library.add_source(
        "/v/a.mp4", [create_clothed_track(library, 1, 2), library.create_track(library.create_identity(), 5, 7)]
    )
    [other_id] = library.add_source("/v/b.mp4", [create_clothed_track(library, 1, 2)], captured_at=CAPTURED_AT)
    scope_id = get_context(library, first_id)[0]
    assert get_context(library, first_id) == (scope_id, 1, 2, True)
    assert get_context(library, second_id) == (scope_id, 5, 7, False)
    other_scope_id, *other_fields = get_context(library, other_id)
    assert other_fields == [1, 2, True] and len({NO_SCOPE, scope_id, other_scope_id}) == 3


def test_photos_of_one_directory_share_a_scope_in_local_time(library):
    track_id = add_photo(library, "/p/a.jpg")
    scope_id = get_context(library, track_id)[0]
    assert 0 <= scope_id < SCOPE_ID_LIMIT
    offset_id = add_photo(library, "/p/b.jpg", "2021-06-01T12:00:05+09:00")
    assert get_context(library, offset_id) == (scope_id, CAPTURED_AT_S + 5, CAPTURED_AT_S + 5, True)
    assert get_context(library, add_photo(library, "/p/q/a.jpg"))[0] not in (scope_id, NO_SCOPE)
    assert get_context(library, add_photo(library, "/p/undated.jpg", None))[0] == NO_SCOPE
    library.context.predictor.unload_learner()
    assert get_context(library, track_id) == (scope_id, CAPTURED_AT_S, CAPTURED_AT_S, True)


def test_moved_photo_changes_scope_and_keeps_its_label(library):
    moved_id, neighbor_id = add_photo(library, "/p/a.jpg"), add_photo(library, "/q/b.jpg")
    library.call("tag", track=moved_id, name="Ada")
    database, resolver = library.context.database, create_identity_resolver(library.context, run_job=None)
    with database.transaction() as tx:
        target = sources.get_source(tx, source_states.create_source(tx, "/q/a.jpg", "photo", "queued"))
    plan = resolver.prepare_resolution(target, "synthetic-1")
    with database.transaction() as tx:
        resolver.resolve_source(tx, plan)
    assert get_context(library, moved_id) == get_context(library, neighbor_id)
    assert library.get_names([moved_id]) == ["Ada"]


def test_archived_track_has_no_scope(library):
    [track_id] = library.add_source("/v/a.mp4", [create_clothed_track(library, 1, 2)])
    library.call("tag", track=track_id, name="Ada")
    rescan_video(library, [], content_hash="edited")
    assert get_context(library, track_id)[0] == NO_SCOPE


def test_clothing_survives_pack_switch(library):
    [track_id] = library.add_source("/v/a.mp4", [create_clothed_track(library, 1, 2)])
    switch_pack(library)()
    assert get_context(library, track_id)[1:] == (1, 2, True)


def test_rescan_adds_clothing_to_labeled_track(library):
    track = library.create_track(library.create_identity(), 1, 2)
    library.call("tag", tracks=library.add_source("/v/a.mp4", [track]), name="Ada")
    rescan_video(library, [replace(track, clothing=CLOTHING)])
    [(track_id, name)] = library.get_names().items()
    assert name == "Ada" and get_context(library, track_id)[3]


def test_clothing_of_another_version_is_unknown(library):
    track_id = add_photo(library, "/p/a.jpg")
    with library.context.database.transaction() as tx:
        tx.execute("UPDATE features SET model_version = 'old', vector = x'01' WHERE modality = 'clothing'")
    assert not get_context(library, track_id)[3]


@pytest.mark.parametrize(("sample_times_s", "expected"), [((1, 9), [True, False]), ((9, 1), [False, True])])
def test_split_keeps_clothing_in_the_part_with_the_first_sample(library, sample_times_s, expected):
    track = create_clothed_track(library, 0, 10)
    track.samples[0].time_s, track.samples[1].time_s = sample_times_s
    [track_id] = library.add_source("/v/a.mp4", [track])
    library.call("split_track", track=track_id, time_s=5)
    with library.context.database.transaction() as tx:
        assert [features.get_clothing(tx, part_id).any() for part_id in sorted(library.get_names())] == expected


def test_forget_erases_clothing(library):
    library.call("tag", track=add_photo(library, "/p/a.jpg"), name="Ada")
    path = library.context.database.path
    assert any(CLOTHING.tobytes() in file.read_bytes() for file in path.parent.glob(f"{path.name}*"))
    library.call("forget", name="Ada")
    assert not any(CLOTHING.tobytes() in file.read_bytes() for file in path.parent.glob(f"{path.name}*"))
