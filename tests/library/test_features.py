"""Features of several modalities."""

import numpy as np
import pytest

from streamer.library import features, maintenance, observations, track_states
from streamer.library.features import FACE, TrackFeatures
from tests.support.context import DIMENSIONS, add_video


def set_voice(tx, track_ids, model_version, dimensions):
    vectors, noise = np.ones((len(track_ids), dimensions), np.float32), np.full(len(track_ids), 9, np.float32)
    features.set_features(tx, "voice", model_version, TrackFeatures(np.array(track_ids), vectors, noise))


@pytest.fixture
def tx(context):
    add_video(context, "/v/a.mp4", 3)
    with context.database.transaction() as transaction:
        yield transaction


def test_second_modality_is_recomputed_without_changing_face_features(tx):
    face_sql = "SELECT quality, features.* FROM tracks JOIN features ON track_id = id WHERE modality = 'face'"
    expected_face_rows = tx.fetch_all(face_sql)
    set_voice(tx, [1, 2], "v1", dimensions=4)
    assert features.list_ids_to_recompute(tx, "voice", "v1") == [3]
    set_voice(tx, [2], "v2", dimensions=8)
    assert features.list_ids_to_recompute(tx, "voice", "v2") == [1, 3]
    assert features.get_features(tx, "voice", [2, 3]).vectors.shape == (1, 8)
    assert observations.get_observations(tx, [1, 2, 3]).vectors.shape == (3, DIMENSIONS)
    assert maintenance.check_integrity(tx) == []
    features.delete_features(tx, "voice")
    assert tx.fetch_all(face_sql) == expected_face_rows


def test_pack_switch_keeps_other_modalities(tx):
    set_voice(tx, [1, 2], "v1", dimensions=4)
    track_states.invalidate_face_embeddings(tx)
    assert not features.has_features(tx, FACE)
    assert features.filter_without_face_features(tx, [1, 2, 3]) == [1, 2, 3]
    assert features.list_ids_with_features(tx, "voice") == [1, 2]


def test_deleting_a_track_deletes_all_its_features(tx):
    set_voice(tx, [1, 2], "v1", dimensions=4)
    track_states.delete_tracks(tx, [1])
    assert (features.count_features(tx, FACE), features.count_features(tx, "voice")) == (2, 1)
