from unittest.mock import Mock

import numpy as np
import pytest

from models.gp import precision
from models.gp.learner import compute_covariances
from models.learning.interface import NO_PERSON, Hint
from tests.support.population import LearnerHarness

ADA, BEN = 1, 2


def test_adding_a_track_or_label_factorizes_only_a_1x1_matrix(monkeypatch):
    harness = LearnerHarness(learner_name="gp")
    person = harness.sample_person()
    ada_ids = harness.add_tracks(person, 40)
    harness.apply_label(ada_ids[0], ADA)
    cholesky_spy = Mock(wraps=precision.cholesky)
    monkeypatch.setattr(precision, "cholesky", cholesky_spy)
    harness.add_tracks(person)
    harness.update_predictions()
    harness.apply_label(ada_ids[1], ADA)
    harness.apply_label(ada_ids[1])
    assert [len(call.args[0]) for call in cholesky_spy.call_args_list] == [1, 1, 1]


def test_size_limits_bound_the_matrices_and_keep_every_person():
    harness = LearnerHarness(learner_name="gp", max_labeled_tracks=6, max_coupled_tracks=16)
    ids_by_person = [harness.add_tracks(harness.sample_person(), 20) for _ in range(4)]
    for person_id, track_ids in enumerate(ids_by_person):
        for track_id in track_ids[:5]:
            harness.apply_label(track_id, person_id)
    assert len(harness.learner._labeled_precision.members) == 6
    assert len(harness.learner._coupled_precision.members) == 16
    assert [harness.get_people(track_ids) for track_ids in ids_by_person] == [{0}, {1}, {2}, {3}]


@pytest.mark.parametrize("criterion", ["uncertainty", "information"])
def test_largest_unlabeled_cluster_is_queried_first(criterion):
    harness = LearnerHarness(learner_name="gp", criterion=criterion)
    labeled_ids, _, largest_ids, _ = (harness.add_tracks(harness.sample_person(), count) for count in (30, 1, 12, 4))
    harness.apply_label(labeled_ids[0], ADA)
    assert harness.get_queried_ids(1)[0] in largest_ids


@pytest.mark.parametrize(("criterion", "expects_isolated_track"), [("uncertainty", True), ("information", False)])
def test_only_information_gain_prefers_a_track_with_a_similar_neighbor(criterion, expects_isolated_track):
    harness = LearnerHarness(learner_name="gp", criterion=criterion)
    harness.apply_label(harness.add_tracks(harness.sample_person(), 5)[0], ADA)
    isolated_ids, person = harness.add_tracks(harness.sample_person(), noise=0.2), harness.sample_person()
    similar_ids = harness.add_tracks(person, noise=0.3)
    similar_ids += harness.add_tracks(harness.sample_person(person, 0.38), noise=0.3)
    harness.update_predictions()
    assert len(set(harness.get_column("group_ids", similar_ids))) == 2
    assert harness.get_queried_ids(1)[0] in (isolated_ids if expects_isolated_track else similar_ids)


def test_hints_suggest_but_do_not_label():
    harness = LearnerHarness(learner_name="gp")
    person = harness.sample_person()
    for source_id in range(8):
        harness.add_tracks(person, source_id=source_id)
        harness.set_hints(source_id, Hint(BEN, 0, source_id, False))
    harness.update_predictions()
    (question,) = harness.learner.get_questions(5)
    assert harness.get_people() == {NO_PERSON}
    assert (question.kind, question.suggestions[0].person_id) == ("confirm", BEN)


def test_covariances_match_the_published_kernel():
    vectors = np.eye(3, dtype=np.float32)
    assert compute_covariances(vectors, vectors)[0] == pytest.approx([1, np.exp(-1), np.exp(-1)])


def test_must_link_labels_a_dissimilar_cluster_without_coupled_tracks():
    harness = LearnerHarness(learner_name="gp", max_coupled_tracks=0)
    child_ids, adult_ids = (harness.add_tracks(harness.sample_person(), 5) for _ in range(2))
    harness.apply_label(child_ids[0], ADA)
    harness.apply_constraint(child_ids[1], adult_ids[0], True)
    assert harness.get_people() == {ADA}
