"""Behavior specific to `OpenSetLearner`. learning/test_learner_contract.py covers what all learners share."""

import cProfile
import itertools
from collections import Counter

import numpy as np
import pytest

from models.learning.interface import NO_PERSON, TrackLabel
from models.openset.config import ClusteringConfig
from models.openset.learner import calibrate_confidence
from tests.support.population import LearnerHarness

ADA, BEN = 1, 2
VIDEO_ID = 7


def test_source_prior_labels_a_noisy_track_in_a_large_library():
    harness = LearnerHarness()
    for _ in range(1500):
        harness.add_tracks(harness.sample_person())
    person = harness.sample_person()
    harness.apply_label(harness.add_tracks(person, 6, source_id=VIDEO_ID)[0], ADA)
    track_ids = [harness.add_track_at_cosine(person, 0.4, 2.0, source_id) for source_id in (VIDEO_ID, None)]
    harness.update_predictions()
    assert harness.get_column("person_ids", track_ids) == [ADA, NO_PERSON]
    harness.restart_learner()
    assert harness.get_column("person_ids", track_ids) == [ADA, NO_PERSON]


def test_source_priors_match_reference_counts():
    harness, config = LearnerHarness(), ClusteringConfig()
    people = [harness.sample_person() for _ in range(4)]
    for source_id, track_count in enumerate([3, 9, 30]):
        for index in harness.rng.integers(4, size=track_count):
            harness.add_tracks(people[index], source_id=source_id)
    harness.update_predictions()
    row_slots, source_ids, rows = harness.learner.clusters.row_slots, harness.learner.store.source_ids, np.arange(42)
    expected = {}
    for row in rows[3:]:
        source_rows = rows[source_ids[rows] == source_ids[row]]
        new_weight = config.source_new_weight + config.source_new_weight_per_row * len(source_rows)
        for slot, count in Counter(row_slots[source_rows[source_rows != row]]).items():
            expected[row, slot] = min(np.log((count - config.discount) / new_weight), config.max_source_log_prior)
    indices, slots, log_priors = harness.learner.scores.compute_source_priors(rows)
    assert dict(zip(zip(indices, slots, strict=True), log_priors, strict=True)) == pytest.approx(expected)


@pytest.mark.parametrize("max_exact_rows", [0, 1000])
def test_cluster_of_two_look_alikes_splits_as_tracks_are_added(max_exact_rows):
    harness = LearnerHarness(clustering_config=ClusteringConfig(max_exact_rows=max_exact_rows))
    ada = harness.sample_person()
    ben = harness.sample_person(ada, 0.5)
    ada_ids, ben_ids = harness.add_tracks(ada, 10), harness.add_tracks(ben, 10)
    harness.predictions = {track_id: {"cluster_ids": 0} for track_id in ada_ids + ben_ids}
    harness.restart_learner()
    assert len(set(harness.get_column("group_ids"))) == 1
    for _ in range(3):
        ada_ids += harness.add_tracks(ada)
        ben_ids += harness.add_tracks(ben)
        harness.update_predictions()
    harness.apply_label(ada_ids[0], ADA)
    assert (harness.get_people(ada_ids), harness.get_people(ben_ids)) == ({ADA}, {NO_PERSON})


def test_higher_min_confidence_labels_fewer_tracks():
    labeled_counts = []
    for min_confidence in (0.6, 0.99):
        harness = LearnerHarness(min_confidence=min_confidence)
        person = harness.sample_person()
        harness.apply_label(harness.add_tracks(person, 5)[0], ADA)
        harness.add_tracks(person, 60, noise=8)
        harness.update_predictions()
        confidence = np.array(harness.get_column("confidence"))
        assert confidence[confidence > 0].min() >= min_confidence - 0.02
        labeled_counts.append((confidence > 0).sum())
    assert labeled_counts[0] > labeled_counts[1]


def count_function_calls(function):
    """Return a measure of the cost of `function` that is independent of machine load."""
    profile = cProfile.Profile()
    profile.runcall(function)
    return sum(entry.callcount for entry in profile.getstats())


def prepare_must_link_chain(count):
    harness = LearnerHarness()
    track_ids = [harness.add_tracks(harness.sample_person())[0] for _ in range(count)]
    for pair in itertools.pairwise(track_ids):
        harness.learner.set_constraint(*pair, True)
    harness.update_predictions()
    harness.learner.set_label(track_ids[-1], TrackLabel(ADA))
    return harness, {ADA: count}


def prepare_bulk_relabeling(count):
    harness = LearnerHarness()
    track_ids = harness.add_tracks(harness.sample_person(), 3 * count)
    for track_id in track_ids:
        harness.learner.set_label(track_id, TrackLabel(ADA))
    harness.update_predictions()
    for track_id in track_ids[:count]:
        harness.learner.set_label(track_id, TrackLabel(BEN))
    return harness, {ADA: 2 * count, BEN: count}


def prepare_bulk_confirmation(count):
    harness = LearnerHarness()
    ada = harness.sample_person()
    for person_id, person in ((ADA, ada), (BEN, harness.sample_person(ada, 0.6))):
        for track_id in harness.add_tracks(person, count):
            harness.learner.set_label(track_id, TrackLabel(person_id, confirmed=True))
    return harness, {ADA: count, BEN: count}


@pytest.mark.parametrize(
    "prepare_update", [prepare_must_link_chain, prepare_bulk_relabeling, prepare_bulk_confirmation]
)
def test_update_cost_is_linear_in_affected_tracks(prepare_update):
    prepare_update(10)[0].update_predictions()  # Loads the compiled functions.
    call_counts = []
    for count in (50, 200):
        harness, expected_counts = prepare_update(count)
        call_counts.append(count_function_calls(harness.update_predictions))
        assert Counter(harness.get_column("person_ids")) == expected_counts
    assert call_counts[1] < 5 * call_counts[0]


def test_track_linked_to_two_labels_keeps_its_label_after_restart():
    harness = LearnerHarness()
    ada_id, ben_id, linked_id = (harness.add_tracks(harness.sample_person())[0] for _ in range(3))
    harness.apply_constraint(ben_id, linked_id, True)
    harness.apply_constraint(ada_id, linked_id, True)
    harness.apply_label(ada_id, ADA)
    harness.apply_label(ben_id, BEN)
    assert harness.get_people([linked_id]) == {ADA}
    harness.constraints = dict(sorted(harness.constraints.items()))
    harness.restart_learner()
    assert harness.get_people([linked_id]) == {ADA}


def test_calibrate_confidence_is_monotonic_and_keeps_the_threshold():
    confidence = np.array([0, 0.6, 0.8, 0.9, 0.99, 1], np.float32)
    assert calibrate_confidence(confidence, False) == pytest.approx([0, 0.6, 0.8, 0.85, 0.9805, 1])
    assert calibrate_confidence(confidence, True) == pytest.approx(confidence)
