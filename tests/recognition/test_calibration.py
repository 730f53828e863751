"""When a calibration is refitted or replaced."""

import pytest

from streamer.library import features, state, tracks
from streamer.packs.calibration import SFACE_CALIBRATION_PATH, PretrainedCalibrator
from streamer.recognition import calibration
from tests.support.context import activate_synthetic_pack, add_video, label_track


@pytest.fixture(autouse=True)
def adaptive_pack(context, monkeypatch):
    monkeypatch.setattr(calibration, "MAX_SAMPLE_TRACKS", 100)
    activate_synthetic_pack(context, "custom")


def add_tracks_and_get_fitted_count(context, track_count):
    add_video(context, f"/v/{track_count}.mp4", track_count, person_seed=track_count)
    with context.database.transaction() as tx:
        context.predictor.update_predictions(tx)
        return state.FITTED_TRACK_COUNT.get(tx)


def test_refit_follows_track_growth_until_the_sample_is_full(context):
    fitted_counts = [add_tracks_and_get_fitted_count(context, track_count) for track_count in (20, 10, 1, 180, 200)]
    assert fitted_counts == [20, 20, 31, 211, 211]


def test_large_library_refits_on_answers_without_counting_tracks(context, monkeypatch):
    count_calls = []
    count_features = features.count_features
    monkeypatch.setattr(features, "count_features", lambda *args: count_calls.append(args) or count_features(*args))
    add_tracks_and_get_fitted_count(context, 200)
    assert len(count_calls) == 1
    fitted_answer_counts = []
    for track_id in range(1, 6):
        label_track(context, track_id, "Ada")
        with context.database.transaction() as tx:
            fitted_answer_counts.append(state.FITTED_ANSWER_COUNT.get(tx))
    assert fitted_answer_counts == [0, 0, 0, 0, 5]
    assert len(count_calls) == 1


def test_outdated_calibration_is_replaced_in_one_transaction(context):
    activate_synthetic_pack(context, "sface")
    _, track_ids = add_video(context, "/v/a.mp4", 4)
    label_track(context, track_ids[0], "Ada")

    def read_state(tx):
        return state.EMBEDDING_SPACE.get(tx), features.get_features(tx, features.FACE, track_ids).vectors.tobytes()

    with context.database.transaction() as tx:
        state.CALIBRATION_VERSION.set(tx, "older")
        old_space, old_vectors = read_state(tx)
    with pytest.raises(KeyError), context.database.transaction() as tx:
        context.predictor.update_predictions(tx)
        raise KeyError
    with context.database.transaction() as tx:
        assert read_state(tx) == (old_space, old_vectors) and calibration.is_calibration_outdated(tx)
        context.predictor.update_predictions(tx)
        space, vectors = read_state(tx)
        assert space == PretrainedCalibrator(SFACE_CALIBRATION_PATH).create_initial().to_bytes()
        assert vectors != old_vectors and not calibration.is_calibration_outdated(tx)
        [track] = tracks.get_visible_tracks(tx, track_ids[:1])
    assert (track["person"], track["named_by"]) == ("Ada", "answer")
