"""The behavior that the service requires of every `Learner`."""

from functools import partial

import numpy as np
import pytest

from models.learning.interface import NO_GROUP, NO_MATCH, NO_PERSON, FaceMatch, Hint, NamedBy
from tests.support.population import LEARNER_VARIANTS, LearnerHarness

ADA, BEN = 1, 2


@pytest.fixture(params=LEARNER_VARIANTS)
def create_harness(request):
    return partial(LearnerHarness, **LEARNER_VARIANTS[request.param])


@pytest.fixture
def harness(create_harness):
    return create_harness()


def add_people(harness, *track_counts):
    """Add one new person per entry of `track_counts`, run an update, and return each person's track ids."""
    ids_by_person = [harness.add_tracks(harness.sample_person(), count) for count in track_counts]
    harness.update_predictions()
    return ids_by_person


def add_look_alikes(harness, track_count, cosine):
    """Add `track_count` tracks for each of two people at `cosine`, and return each person's track ids."""
    person = harness.sample_person()
    first_ids = harness.add_tracks(person, track_count)
    return first_ids, harness.add_tracks(harness.sample_person(person, cosine), track_count)


def test_empty_learner_has_no_predictions_questions_or_matches(harness):
    assert len(harness.update_predictions().track_ids) == 0
    assert harness.get_queried_ids() == []
    assert harness.learner.match_face(harness.sample_person(), 0.5).group_id == NO_GROUP


def test_reserved_capacity_yields_no_predictions(harness):
    harness.learner.reserve_capacity(5)
    assert {len(column) for column in harness.learner.update_predictions()} == {0}


def test_label_propagates_to_one_person_only(harness):
    ada_ids, ben_ids = add_people(harness, 12, 8)
    changes = harness.apply_label(ada_ids[0], ADA)
    assert sorted(changes.track_ids) == ada_ids
    assert (harness.get_people(ada_ids), harness.get_people(ben_ids)) == ({ADA}, {NO_PERSON})
    assert harness.get_named_by(ada_ids[:1]) == {NamedBy.ANSWER}
    assert harness.get_named_by(ada_ids[1:]) == {NamedBy.MODEL}


def test_unknown_people_are_grouped_and_unlabeled(harness):
    group_ids = [set(harness.get_column("group_ids", track_ids)) for track_ids in add_people(harness, 9, 5, 2, 1)]
    assert [len(ids) for ids in group_ids] == [1] * 4
    assert len(set.union(*group_ids)) == 4
    assert harness.get_people() == {NO_PERSON}


def test_many_impostors_do_not_receive_the_only_label(harness):
    (ada_ids,) = add_people(harness, 10)
    harness.apply_label(ada_ids[0], ADA)
    impostor_ids = [track_id for (track_id,) in add_people(harness, *[1] * 900)]
    assert harness.get_people(impostor_ids) == {NO_PERSON}
    assert harness.get_people(ada_ids) == {ADA}


def test_batch_has_one_question_per_person_by_descending_size(harness):
    ids_by_person = add_people(harness, 3, 20, 1, 8)
    person_by_track = {track_id: index for index, track_ids in enumerate(ids_by_person) for track_id in track_ids}
    questions = harness.learner.get_questions(10)
    assert [person_by_track[question.track_id] for question in questions] == [1, 3, 0, 2]
    assert [round(question.gain) for question in questions] == [20, 8, 3, 1]


def test_question_selects_the_track_with_lowest_noise(harness):
    person = harness.sample_person()
    harness.add_tracks(person, 6, noise=1.2)
    low_noise_ids = harness.add_tracks(person, 1, noise=0.3)
    harness.update_predictions()
    assert harness.get_queried_ids(1) == low_noise_ids


def test_no_questions_when_all_people_are_labeled(harness):
    for person_id, track_ids in enumerate(add_people(harness, 6, 5, 1)):
        harness.apply_label(track_ids[0], person_id)
    assert harness.get_queried_ids() == []


def test_uncertain_track_gets_a_confirm_question(harness):
    person = harness.sample_person()
    harness.apply_label(harness.add_tracks(person, 10)[0], ADA)
    questions = []
    while not questions:
        harness.add_tracks(harness.sample_person(person, 0.45), noise=1.5)
        harness.update_predictions()
        questions = [question for question in harness.learner.get_questions(99) if question.kind == "confirm"]
    assert questions[0].suggestions[0].person_id == ADA
    assert 0.25 <= questions[0].suggestions[0].probability < 0.95


def measure_twin_accuracy(harness):
    """Label one track each of two twins who always co-occur, and return the fraction of correct predictions."""
    ada_ids, ben_ids = add_look_alikes(harness, 12, 0.85)
    for pair in zip(ada_ids, ben_ids, strict=True):
        harness.add_cooccurrence(*pair)
    harness.update_predictions()
    harness.apply_label(ada_ids[0], ADA)
    harness.apply_label(ben_ids[1], BEN)
    return np.mean(np.array(harness.get_column("person_ids")) == [ADA] * 12 + [BEN] * 12)


def test_cooccurrences_separate_twins(create_harness):
    assert measure_twin_accuracy(create_harness(use_constraints=True)) == 1


def test_twins_are_confused_without_cooccurrences(create_harness):
    assert measure_twin_accuracy(create_harness(use_constraints=False)) < 0.7


def test_two_dissimilar_clusters_with_one_label_form_one_group(harness):
    child, adult = harness.sample_person(), harness.sample_person()
    harness.apply_label(harness.add_tracks(child, 5)[0], ADA)
    harness.apply_label(harness.add_tracks(adult, 5)[0], ADA)
    harness.add_tracks(child, 3)
    harness.add_tracks(adult, 3)
    harness.update_predictions()
    assert harness.get_people() == {ADA}
    assert len(set(harness.get_column("group_ids"))) == 1
    assert harness.get_queried_ids() == []


def test_cooccurrence_blocks_a_prediction_but_not_a_label(harness):
    person = harness.sample_person()
    ada_ids, similar_id = harness.add_tracks(person, 8), harness.add_track_at_cosine(person, 0.6, noise=0.6)
    harness.apply_label(ada_ids[0], ADA)
    assert harness.get_people([similar_id]) == {ADA}
    harness.add_cooccurrence(ada_ids[0], similar_id)
    harness.update_predictions()
    assert harness.get_people([similar_id]) == {NO_PERSON}
    harness.apply_label(similar_id, ADA)
    assert harness.get_people() == {ADA}
    assert harness.get_queried_ids() == []


def test_cooccurrence_added_after_clustering_separates_two_tracks(harness):
    (ada_ids,) = add_people(harness, 8)
    harness.apply_label(ada_ids[0], ADA)
    harness.add_cooccurrence(ada_ids[1], ada_ids[2])
    harness.update_predictions()
    assert len(set(harness.get_column("cluster_ids", ada_ids[1:3]))) == 2
    assert harness.get_people(ada_ids[3:]) == {ADA}


def test_rejection_unlabels_one_track_only(harness):
    (ada_ids,) = add_people(harness, 10)
    harness.apply_label(ada_ids[0], ADA)
    harness.apply_label(ada_ids[1], rejected_person_ids=frozenset({ADA}))
    assert harness.get_column("person_ids", ada_ids) == [ADA, NO_PERSON] + [ADA] * 8
    (question,) = harness.learner.get_questions(5)
    assert (question.track_id, question.suggestions) == (ada_ids[1], ())


def test_must_link_propagates_a_label_to_the_other_cluster(harness):
    child_ids, adult_ids = add_people(harness, 5, 5)
    harness.apply_constraint(child_ids[1], adult_ids[1], True)
    assert len(set(harness.get_column("group_ids"))) == len(harness.get_queried_ids()) == 1
    harness.apply_label(child_ids[0], ADA)
    assert harness.get_people() == {ADA}
    harness.apply_constraint(child_ids[1], adult_ids[1], None)
    assert harness.get_people(adult_ids) == {NO_PERSON}


def test_cannot_link_splits_a_cluster_of_two_people(harness):
    ada_ids, ben_ids = add_look_alikes(harness, 10, 0.8)
    harness.apply_label(ada_ids[0], ADA)
    assert harness.get_people(ben_ids) == {ADA}
    harness.apply_constraint(ada_ids[0], ben_ids[0], False)
    assert (harness.get_people(ada_ids), harness.get_people(ben_ids)) == ({ADA}, {NO_PERSON})


def test_ignored_cluster_gets_no_questions_after_new_tracks(harness):
    person = harness.sample_person()
    harness.apply_label(harness.add_tracks(person, 4)[0], ignored=True)
    harness.add_tracks(person, 4)
    harness.update_predictions()
    assert harness.get_queried_ids() == []


def test_ignoring_a_track_unlabels_no_other_track(harness):
    (ada_ids,) = add_people(harness, 6)
    harness.apply_label(ada_ids[0], ADA)
    harness.apply_label(ada_ids[1], ignored=True)
    assert harness.get_column("person_ids", ada_ids) == [ADA, NO_PERSON] + [ADA] * 4


def test_skipping_queries_each_track_of_a_cluster_once(harness):
    (ada_ids,) = add_people(harness, 3)
    queried_ids = []
    while track_ids := harness.get_queried_ids():
        queried_ids += track_ids
        harness.apply_label(track_ids[0], skipped=True)
    assert sorted(queried_ids) == ada_ids


def test_label_error_does_not_propagate_and_gets_a_recheck(harness):
    ada_ids, ben_ids = add_people(harness, 20, 6)
    harness.apply_label(ada_ids[0], ADA)
    harness.apply_label(ben_ids[0], BEN)
    harness.apply_label(ada_ids[1], BEN)
    assert harness.get_people(ada_ids[2:]) == {ADA}
    (question,) = harness.learner.get_questions(1)
    assert (question.track_id, question.kind, question.suggestions[0].person_id) == (ada_ids[1], "recheck", ADA)
    harness.apply_label(ada_ids[1], ADA)
    assert harness.get_people(ada_ids) == {ADA}
    assert harness.get_queried_ids() == []


def test_confirmed_label_triggers_a_recheck_of_the_earlier_label(harness):
    (ada_ids,) = add_people(harness, 20)
    harness.apply_label(ada_ids[0], BEN)
    harness.apply_label(ada_ids[1], ADA)
    harness.apply_label(ada_ids[1], ADA, confirmed=True)
    assert BEN not in harness.get_people(ada_ids[1:])
    (question,) = harness.learner.get_questions(1)
    assert (question.track_id, question.kind) == (ada_ids[0], "recheck")
    harness.apply_label(ada_ids[0], ADA)
    assert harness.get_people() == {ADA}


def test_two_confirmed_labels_split_twins_without_cooccurrences(harness):
    ada_ids, ben_ids = add_look_alikes(harness, 12, 0.85)
    harness.apply_label(ada_ids[0], ADA)
    harness.apply_label(ben_ids[0], BEN)
    harness.apply_label(ben_ids[0], BEN, confirmed=True)
    harness.apply_label(ada_ids[0], ADA, confirmed=True)
    assert np.mean(np.array(harness.get_column("person_ids")) == [ADA] * 12 + [BEN] * 12) >= 0.85
    assert "recheck" not in {question.kind for question in harness.learner.get_questions(9)}


def test_one_label_on_two_cooccurring_people_gets_a_recheck(harness):
    ada_ids, ben_ids = add_people(harness, 12, 6)
    harness.add_cooccurrence(ada_ids[3], ben_ids[3])
    harness.apply_label(ada_ids[0], ADA)
    harness.apply_label(ben_ids[0], ADA)
    assert (harness.get_people(ada_ids), harness.get_people(ben_ids[1:])) == ({ADA}, {NO_PERSON})
    (question,) = harness.learner.get_questions(1)
    assert (question.track_id, question.kind) == (ben_ids[0], "recheck")


def populate_mixed_library(harness):
    """Add tracks of 12 people with varying noise, one co-occurring pair per update, and answer 6 questions."""
    people = [harness.sample_person() for _ in range(12)]
    true_person_ids = {}
    for _ in range(60):
        person_ids = harness.rng.choice(12, 2, replace=False).tolist()
        track_ids = [harness.add_tracks(people[index], noise=harness.rng.uniform(0.4, 5))[0] for index in person_ids]
        harness.add_cooccurrence(*track_ids)
        harness.update_predictions()
        true_person_ids |= dict(zip(track_ids, person_ids, strict=True))
    for _ in range(6):
        (track_id,) = harness.get_queried_ids(1)
        harness.apply_label(track_id, true_person_ids[track_id])


@pytest.mark.parametrize("seed", range(3))
def test_restart_preserves_predictions_and_first_question(create_harness, seed):
    harness, field_names = create_harness(seed), ("person_ids", "group_ids", "cluster_ids")
    populate_mixed_library(harness)
    expected = [harness.get_column(name) for name in field_names], harness.get_queried_ids(1)
    harness.restart_learner()
    assert ([harness.get_column(name) for name in field_names], harness.get_queried_ids(1)) == expected


@pytest.mark.parametrize(
    "label_fields", [{"person_id": 99}, {"ignored": True}, {"rejected_person_ids": frozenset(range(12))}]
)
def test_clearing_a_label_restores_predictions(harness, label_fields):
    populate_mixed_library(harness)
    expected = harness.get_column("person_ids")
    for track_id in [track_id for track_id in harness.tracks if track_id not in harness.labels][::9]:
        harness.apply_label(track_id, **label_fields)
        harness.apply_label(track_id)
        assert harness.get_column("person_ids") == expected


def test_update_without_changes_returns_no_predictions(harness):
    populate_mixed_library(harness)
    assert len(harness.update_predictions().track_ids) == 0


def test_new_track_of_a_labeled_person_is_the_only_change(harness):
    person = harness.sample_person()
    harness.apply_label(harness.add_tracks(person, 40)[0], ADA)
    new_ids = harness.add_tracks(person)
    assert harness.update_predictions().track_ids.tolist() == new_ids


def test_removing_the_labeled_track_unlabels_its_cluster(harness):
    ada_ids, ben_ids = add_people(harness, 5, 5)
    harness.apply_label(ada_ids[0], ADA)
    harness.apply_label(ben_ids[0], BEN)
    harness.remove_tracks(ada_ids[:1])
    harness.update_predictions()
    assert (harness.get_people(ada_ids[1:]), harness.get_people(ben_ids)) == ({NO_PERSON}, {BEN})


def test_removed_person_no_longer_matches(harness):
    person = harness.sample_person()
    ada_ids = harness.add_tracks(person, 5)
    harness.apply_label(ada_ids[0], ADA)
    assert harness.learner.match_face(person, 0.3).person_id == ADA
    harness.remove_tracks(ada_ids)
    harness.update_predictions()
    assert harness.learner.match_face(person, 0.3) == NO_MATCH
    assert harness.get_queried_ids() == []


def test_learner_is_reusable_after_removing_all_tracks(harness):
    (ada_ids,) = add_people(harness, 5)
    harness.apply_label(ada_ids[0], ADA)
    harness.remove_tracks(ada_ids)
    harness.update_predictions()
    (ben_ids,) = add_people(harness, 7)
    assert harness.get_people() == {NO_PERSON}
    harness.apply_label(ben_ids[0], BEN)
    assert harness.get_people() == {BEN}


def test_unknown_person_matches_their_group_but_no_label(harness):
    person = harness.sample_person()
    track_ids = harness.add_tracks(person, 5)
    harness.apply_label(harness.add_tracks(harness.sample_person(), 5)[0], ADA)
    group_id = harness.get_column("group_ids", track_ids)[0]
    assert harness.learner.match_face(person, 0.3) == FaceMatch(NO_PERSON, 0, group_id)


def test_active_learning_labels_all_tracks_with_few_questions_and_no_errors(harness):
    true_person_ids = {}
    for person_id, track_count in enumerate([30, 20, 10, 6, 3, 2, 2, 1, 1, 1]):
        person = harness.sample_person()
        for _ in range(track_count):
            (track_id,) = harness.add_tracks(person, noise=harness.rng.uniform(0.4, 2))
            true_person_ids[track_id] = person_id
    harness.update_predictions()
    while NO_PERSON in harness.get_people():
        (queried_id,) = harness.get_queried_ids(1)
        harness.apply_label(queried_id, true_person_ids[queried_id])
        for track_id, prediction in harness.predictions.items():
            assert prediction["person_ids"] in (NO_PERSON, true_person_ids[track_id])
    assert len(harness.labels) <= 13


@pytest.mark.parametrize("seed", range(2))
def test_annotations_are_respected_after_each_random_change(create_harness, seed):
    harness = create_harness(seed)
    rng, people = harness.rng, [harness.sample_person() for _ in range(4)]
    changes = [
        lambda first, second: harness.add_tracks(people[first % 4], 2, rng.uniform(0.4, 4), source_id=second % 6),
        lambda first, second: harness.remove_tracks([first]),
        lambda first, second: harness.add_cooccurrence(first, second),
        lambda first, second: harness.apply_constraint(*sorted((first, second)), (True, False, None)[rng.integers(3)]),
        lambda first, second: harness.set_hints(first % 6, Hint(second % 4, 0, first % 3, False)),
        lambda first, second: harness.apply_label(first, second % 4, confirmed=bool(rng.integers(2))),
        lambda first, second: harness.apply_label(first, rejected_person_ids=frozenset({second % 4})),
        lambda first, second: harness.apply_label(first, ignored=True),
        lambda first, second: harness.apply_label(first, skipped=True),
        lambda first, second: harness.apply_label(first),
    ]
    for person in people:
        harness.add_tracks(person, 5)
    for _ in range(60):
        changes[rng.integers(len(changes))](*rng.choice(list(harness.tracks), 2, replace=False).tolist())
        harness.update_predictions()
        harness.assert_annotations_respected(question_limit=4)
