"""An answer about an unrecognizable track says nothing about the cluster that it is attached to."""

from dataclasses import replace

import numpy as np
import pytest

from models.arrays import normalize_l2
from models.embedding.space import create_identity_space
from models.learning.interface import NO_CLUSTER, NO_PERSON, Observations, TrackLabel
from models.learning.registry import create_learner

DIMENSIONS = 256
POOR_ID, PERSON_ID = 5, 1
IDENTITY = normalize_l2(np.random.default_rng(0).standard_normal(DIMENSIONS))


def add_tracks(learner, track_ids, noise):
    track_ids, noise = np.array(track_ids), np.array(noise, np.float32)
    offsets = normalize_l2(np.random.default_rng(track_ids).standard_normal((len(track_ids), DIMENSIONS)))
    vectors = normalize_l2(IDENTITY + np.sqrt(noise)[:, None] * offsets).astype(np.float32)
    learner.add_tracks(Observations(track_ids, vectors, noise, track_ids, np.full(len(track_ids), NO_CLUSTER)))


@pytest.fixture(params=["openset", "gp", "nullcat"])
def learner(request):
    """One unlabeled cluster of five recognizable tracks, with POOR_ID attached."""
    learner = create_learner(request.param, replace(create_identity_space(DIMENSIONS), max_recognizable_noise=2.0))
    add_tracks(learner, range(6), [0.5] * 5 + [2.5])
    assert len(set(learner.update_predictions().cluster_ids.tolist())) == 1
    return learner


@pytest.mark.parametrize("label", [TrackLabel(ignored=True), TrackLabel(muted=True)])
@pytest.mark.parametrize(("track_id", "expected_count"), [(POOR_ID, 1), (0, 0)])
def test_only_recognizable_track_dismisses_its_cluster(learner, label, track_id, expected_count):
    learner.set_label(track_id, label)
    learner.update_predictions()
    assert len(learner.get_questions(5)) == learner.count_unlabeled_people() == expected_count


def test_rejection_on_attached_track_does_not_block_label_of_cluster(learner):
    learner.set_label(POOR_ID, TrackLabel(rejected_person_ids=frozenset([PERSON_ID])))
    learner.update_predictions()
    add_tracks(learner, [6], [0.5])
    learner.set_label(6, TrackLabel(PERSON_ID))
    changes = learner.update_predictions()
    person_by_track = dict(zip(changes.track_ids.tolist(), changes.person_ids.tolist(), strict=True))
    assert [person_by_track.get(track_id, NO_PERSON) for track_id in range(6)] == [PERSON_ID] * 5 + [NO_PERSON]
