"""Faces too poor to identify, one person in two recordings, and one person several times in an image."""

from itertools import combinations

import numpy as np
import pytest

from models.learning.interface import NO_GROUP, NO_PERSON
from tests.support.population import INCREMENTAL_OPTIONS, LEARNER_VARIANTS, LearnerHarness

ADA, BEN = 1, 2
POOR_NOISE = 6.0


@pytest.fixture(params=[{}, INCREMENTAL_OPTIONS], ids=["exact", "incremental"])
def harness(request):
    return LearnerHarness(**request.param)


def add_biased_strangers(harness, bias, count):
    """Add one poor track for each of `count` people. The cosine of any two is about 0.15, from `bias` alone."""
    return [harness.add_track_at_cosine(bias, 0.39, POOR_NOISE) for _ in range(count)]


@pytest.mark.parametrize("variant", LEARNER_VARIANTS)
def test_poor_faces_that_share_a_bias_form_no_group(variant):
    harness = LearnerHarness(**LEARNER_VARIANTS[variant])
    bias = harness.sample_person()
    track_ids = add_biased_strangers(harness, bias, 100)
    harness.update_predictions()
    assert len(set(harness.get_column("group_ids"))) == 100
    harness.apply_label(track_ids[0], ADA)
    assert harness.get_people(track_ids[1:]) == {NO_PERSON}
    assert harness.learner.match_face(harness.tracks[track_ids[5]].vector, POOR_NOISE).group_id == NO_GROUP


def test_poor_faces_attach_to_a_cluster_without_moving_its_centroid(harness):
    person = harness.sample_person()
    clear_ids = harness.add_tracks(person, 8)
    harness.update_predictions()
    clusters = harness.learner.clusters
    centroid = clusters.centroids[clusters.row_slots[0]].copy()
    poor_ids = [harness.add_track_at_cosine(person, 0.42, POOR_NOISE) for _ in range(20)]
    harness.update_predictions()
    assert len(set(harness.get_column("group_ids"))) == 1
    assert clusters.centroids[clusters.row_slots[0]] == pytest.approx(centroid, abs=1e-6)
    (question,) = harness.learner.get_questions(1)
    assert question.track_id in clear_ids
    harness.apply_label(question.track_id, ADA)
    assert harness.get_people(poor_ids) == {ADA}


def test_attached_faces_separate_when_the_core_is_removed(harness):
    person = harness.sample_person()
    clear_ids = harness.add_tracks(person, 4)
    for _ in range(5):
        harness.add_track_at_cosine(person, 0.5, POOR_NOISE)
    harness.update_predictions()
    assert len(set(harness.get_column("group_ids"))) == 1
    harness.remove_tracks(clear_ids)
    harness.update_predictions()
    assert len(set(harness.get_column("group_ids"))) == 5


def test_label_on_a_wrongly_attached_face_does_not_rename_the_cluster(harness):
    person = harness.sample_person()
    clear_ids, poor_id = harness.add_tracks(person, 8), harness.add_track_at_cosine(person, 0.42, POOR_NOISE)
    harness.apply_label(poor_id, BEN)
    harness.apply_label(clear_ids[0], ADA)
    assert (harness.get_people(clear_ids), harness.get_people([poor_id])) == ({ADA}, {BEN})
    assert harness.learner.get_questions(5) == []


def test_attached_face_yields_to_a_clear_face_beside_it(harness):
    person = harness.sample_person()
    harness.apply_label(harness.add_tracks(person, 8)[0], ADA)
    poor_id = harness.add_track_at_cosine(person, 0.4, POOR_NOISE)
    harness.update_predictions()
    assert harness.get_people([poor_id]) == {ADA}
    (clear_id,) = harness.add_tracks(person)
    harness.add_cooccurrence(poor_id, clear_id)
    harness.update_predictions()
    assert harness.get_column("person_ids", [clear_id, poor_id]) == [ADA, NO_PERSON]


def test_camera_with_only_poor_faces_needs_fewer_answers_than_tracks(harness):
    person_by_track_id = {}
    for person_id in (ADA, BEN, 3):
        person = harness.sample_person()
        person_by_track_id |= {harness.add_track_at_cosine(person, 0.66, 4.5): person_id for _ in range(20)}
    harness.update_predictions()
    answer_count = 0
    while NO_PERSON in harness.get_people():
        (track_id,) = harness.get_queried_ids(1)
        harness.apply_label(track_id, person_by_track_id[track_id])
        answer_count += 1
    assert harness.get_column("person_ids") == list(person_by_track_id.values())
    assert answer_count <= 20


@pytest.mark.parametrize(("source_id", "expected_person_id"), [(1, NO_PERSON), (2, ADA)])
def test_similarity_within_one_source_counts_for_less(harness, source_id, expected_person_id):
    (labeled_id,) = harness.add_tracks(harness.sample_person(), noise=1.5, source_id=1)
    similar_id = harness.add_track_at_cosine(harness.tracks[labeled_id].vector, 0.32, 1.5, source_id)
    harness.apply_label(labeled_id, ADA)
    assert harness.get_people([similar_id]) == {expected_person_id}


def test_person_in_a_second_recording_costs_one_confirm_question(harness):
    person = harness.sample_person()
    harness.apply_label(harness.add_tracks(person, 20)[0], ADA)
    degraded_ids = harness.add_tracks(harness.sample_person(person, 0.45), 12)
    stranger_ids = harness.add_tracks(harness.sample_person(), 6)
    harness.update_predictions()
    assert harness.get_people(degraded_ids) == {NO_PERSON}
    first, second = harness.learner.get_questions(2)
    assert (first.track_id in degraded_ids, first.kind, first.suggestions[0].person_id) == (True, "confirm", ADA)
    assert (second.track_id in stranger_ids, second.kind) == (True, "who")
    harness.apply_label(first.track_id, ADA)
    assert harness.get_people(degraded_ids) == {ADA}


@pytest.mark.parametrize("single_count", [2, 6, 20])
def test_collage_of_one_person_is_labeled(harness, single_count):
    person = harness.sample_person()
    single_ids, collage_ids = harness.add_tracks(person, single_count), harness.add_tracks(person, 4, source_id=1)
    for pair in combinations(collage_ids, 2):
        harness.add_cooccurrence(*pair)
    harness.apply_label(single_ids[0], ADA)
    assert harness.get_people() == {ADA}


def test_cannot_link_from_the_user_overrides_a_repeated_face(harness):
    ada_ids = harness.add_tracks(harness.sample_person(), 8)
    harness.add_cooccurrence(ada_ids[0], ada_ids[1])
    harness.apply_label(ada_ids[0], ADA)
    assert harness.get_people() == {ADA}
    harness.apply_constraint(ada_ids[0], ada_ids[1], False)
    assert harness.get_people([ada_ids[1]]) == {NO_PERSON}


@pytest.mark.parametrize(("cosine", "cooccurrence_count"), [(0.65, 1), (0.95, 6)])
def test_look_alike_beside_a_labeled_person_stays_unlabeled(harness, cosine, cooccurrence_count):
    person = harness.sample_person()
    ada_ids = harness.add_tracks(person, 6)
    look_alike_ids = harness.add_tracks(harness.sample_person(person, cosine), cooccurrence_count)
    for pair in zip(ada_ids, look_alike_ids, strict=False):
        harness.add_cooccurrence(*pair)
    harness.apply_label(ada_ids[0], ADA)
    person_ids = np.array(harness.get_column("person_ids"))
    assert not ((person_ids[:cooccurrence_count] == ADA) & (person_ids[6:] == ADA)).any()
    assert person_ids[6] == NO_PERSON


@pytest.mark.parametrize("correction", ["rejection", "cannot-link", "co-occurrence"])
def test_evidence_against_a_repeated_face_unlabels_its_whole_cluster(harness, correction):
    person = harness.sample_person()
    twin_ids = harness.add_tracks(harness.sample_person(person, 0.9), 12)
    harness.update_predictions()
    (ada_id,) = harness.add_tracks(person, noise=0.1)
    harness.add_cooccurrence(ada_id, twin_ids[0])
    harness.apply_label(ada_id, ADA)
    harness.restart_learner()  # Searches the neighbors of the twin's cluster again, which makes Ada a candidate.
    assert harness.get_people(twin_ids) == {ADA}
    if correction == "rejection":
        harness.apply_label(twin_ids[0], rejected_person_ids=frozenset({ADA}))
    elif correction == "cannot-link":
        harness.apply_constraint(ada_id, twin_ids[0], False)
    else:
        harness.add_cooccurrence(ada_id, twin_ids[1])
        harness.update_predictions()
    assert harness.get_people(twin_ids) == {NO_PERSON}
