"""The calibrators of the sface pack and of custom packs."""

import numpy as np
import pytest

from models.learning.interface import NO_CLUSTER, NO_PERSON, Observations, TrackLabel
from models.learning.registry import create_learner
from streamer.packs.calibration import CalibrationSample
from streamer.packs.interface import PackSpec
from streamer.packs.registry import create_calibrator

NO_PAIRS = np.zeros((0, 2), np.int64)


def create_unlabeled_sample(embeddings, cannot_link_pairs=NO_PAIRS):
    track_count = len(embeddings)
    quality = np.tile(np.float32([0.97, 90, 0.7, 0]), (track_count, 1))
    person_ids = np.full(track_count, NO_PERSON)
    return CalibrationSample(np.float32(embeddings), quality, np.arange(track_count), person_ids, cannot_link_pairs)


def predict_person_ids(calibration, sample, person_id_by_track):
    learner, track_ids = create_learner("openset", calibration.space), sample.track_indices
    vectors, noise = calibration.pool_embeddings(sample.embeddings, sample.quality, sample.track_indices)
    learner.add_tracks(Observations(track_ids, vectors, noise, track_ids, np.full(len(track_ids), NO_CLUSTER)))
    for track_id, person_id in person_id_by_track.items():
        learner.set_label(track_id, TrackLabel(person_id))
    predictions = learner.update_predictions()
    return predictions.person_ids[np.argsort(predictions.track_ids)]


@pytest.fixture
def custom_calibrator(tmp_path):
    return create_calibrator(PackSpec("custom", "own-0", (), tmp_path))


def test_sface_uses_pretrained_space(tmp_path):
    calibrator = create_calibrator(PackSpec("sface", "sface-0", (), tmp_path))
    assert not calibrator.is_adaptive
    assert calibrator.load(calibrator.create_initial().to_bytes()).space.dimensions == 128


def test_initial_custom_calibration_propagates_no_labels(custom_calibrator):
    calibration = custom_calibrator.load(custom_calibrator.create_initial().to_bytes())
    predicted_ids = predict_person_ids(calibration, create_unlabeled_sample(np.ones((30, 512))), {0: 4})
    assert predicted_ids.tolist() == [4] + [NO_PERSON] * 29


def test_custom_calibration_removes_large_common_offset(custom_calibrator):
    """Every raw cosine exceeds 0.9, so no threshold that suits another embedder would work."""
    rng, person_ids = np.random.default_rng(0), np.arange(120) % 12
    embeddings = 5 + rng.standard_normal((12, 256))[person_ids] + 0.7 * rng.standard_normal((120, 256))
    sample = create_unlabeled_sample(embeddings, cannot_link_pairs=np.arange(120).reshape(-1, 2))
    predicted_ids = predict_person_ids(custom_calibrator.fit(sample), sample, {index: index for index in range(8)})
    assert np.array_equal(predicted_ids, np.where(person_ids < 8, person_ids, NO_PERSON))
