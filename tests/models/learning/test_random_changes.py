"""Calls every mutator of `Learner` in random batches between updates."""

import pytest

from models.learning.interface import NO_PERSON, Hint, TrackLabel
from models.openset.conflicts import collect_annotations
from tests.support.population import LEARNER_VARIANTS, Appearance, LearnerHarness

PERSON_COUNT, SOURCE_COUNT = 5, 12
ACTION_PROBABILITIES = {"add": 0.25, "cooccur": 0.1, "label": 0.3, "constrain": 0.1, "hint": 0.15, "remove": 0.1}


class RandomChangeHarness(LearnerHarness):
    def __init__(self, seed, **options):
        super().__init__(seed, **options)
        self.people = [self.sample_person() for _ in range(PERSON_COUNT - 1)]
        self.people.append(self.sample_person(self.people[0], 0.7))
        self.clothing = [self.sample_clothing() for _ in self.people]
        self.true_person_ids = {}

    def sample_track_ids(self, count):
        return self.rng.choice(list(self.tracks), count, replace=False).tolist()

    def apply_random_change(self):
        rng = self.rng
        person_id, source_id = int(rng.integers(PERSON_COUNT)), int(rng.integers(SOURCE_COUNT))
        action = rng.choice(list(ACTION_PROBABILITIES), p=list(ACTION_PROBABILITIES.values()))
        if action == "add" or len(self.tracks) < 4:
            start_s = rng.uniform(0, 200)
            appearance = Appearance(source_id, start_s, start_s + 2, self.clothing[person_id])
            noise = rng.choice([rng.uniform(0.3, 3), rng.uniform(3, 8)], p=[0.7, 0.3])
            track_ids = self.add_tracks(self.people[person_id], rng.integers(1, 4), noise, source_id, appearance)
            self.true_person_ids |= dict.fromkeys(track_ids, person_id)
        elif action == "cooccur":
            self.add_cooccurrence(*self.sample_track_ids(2))
        elif action == "label":
            (track_id,) = self.sample_track_ids(1)
            labels = (
                TrackLabel(self.true_person_ids[track_id]),
                TrackLabel(person_id),
                TrackLabel(person_id, confirmed=True),
                TrackLabel(),
                TrackLabel(rejected_person_ids=frozenset({person_id})),
                TrackLabel(ignored=True),
                TrackLabel(skipped=True),
            )
            self.labels[track_id] = labels[rng.integers(len(labels))]
            self.learner.set_label(track_id, self.labels[track_id])
        elif action == "constrain":
            is_undo = self.constraints and rng.random() < 0.4
            pair = next(iter(self.constraints)) if is_undo else tuple(sorted(self.sample_track_ids(2)))
            self.constraints.pop(pair, None)
            if not is_undo:
                self.constraints[pair] = bool(rng.integers(2))
            self.learner.set_constraint(*pair, self.constraints.get(pair))
        elif action == "hint":
            self.set_hints(source_id, *[Hint(person_id + 2, 0, source_id % 3, False)] * int(rng.random() < 0.8))
        else:
            self.remove_tracks(self.sample_track_ids(rng.integers(1, 4)))

    def apply_random_batch(self):
        for _ in range(self.rng.integers(1, 9)):
            self.apply_random_change()
        self.update_predictions()


@pytest.mark.parametrize("variant", LEARNER_VARIANTS)
@pytest.mark.parametrize("seed", range(3))
def test_predictions_and_questions_respect_annotations_after_each_batch(variant, seed):
    harness = RandomChangeHarness(seed, **LEARNER_VARIANTS[variant])
    learner = harness.learner
    for _ in range(30):
        harness.apply_random_batch()
        for slot, rows in enumerate(learner.clusters.members):
            assert learner.clusters.core_sizes[slot] == learner.store.is_recognizable[list(rows)].sum()
            assert learner.clusters.core_sizes[slot] or len(rows) <= 1
            assert learner.conflicts.get_annotations(slot) == collect_annotations(learner.store, rows)
        harness.assert_annotations_respected(question_limit=10)


@pytest.mark.parametrize("seed", range(6))
def test_restart_preserves_labels_and_clusters_after_random_changes(seed):
    harness = RandomChangeHarness(seed)
    for _ in range(4):
        for _ in range(8):
            harness.apply_random_batch()
        expected = harness.get_column("person_ids"), harness.get_column("cluster_ids")
        harness.restart_learner()
        assert (harness.get_column("person_ids"), harness.get_column("cluster_ids")) == expected


@pytest.mark.parametrize("variant", LEARNER_VARIANTS)
def test_update_with_more_tracks_than_batch_size(variant):
    harness = LearnerHarness(**LEARNER_VARIANTS[variant])
    ids_by_person = [harness.add_tracks(harness.sample_person(), 300) for _ in range(2)]
    harness.apply_label(ids_by_person[0][0], 1)
    assert [harness.get_people(track_ids) for track_ids in ids_by_person] == [{1}, {NO_PERSON}]
