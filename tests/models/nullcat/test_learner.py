from unittest.mock import Mock

import pytest

from models.learning.interface import NO_PERSON, Hint, NamedBy
from models.nullcat import learner
from tests.support.population import LearnerHarness

GUEST_COUNT, SOURCES_PER_GUEST = 4, 6


def build_talk_show(kernel="gaussian"):
    """Add sources that name a guest and also contain the host and a bystander.

    Returns the harness, the track ids of each guest, and all other track ids.
    """
    harness = LearnerHarness(learner_name="nullcat", kernel=kernel)
    host, ids_by_guest, other_ids = harness.sample_person(), [[] for _ in range(GUEST_COUNT)], []
    for guest_id, track_ids in enumerate(ids_by_guest):
        guest = harness.sample_person()
        for source_id in range(guest_id * SOURCES_PER_GUEST, (guest_id + 1) * SOURCES_PER_GUEST):
            track_ids += harness.add_tracks(guest, source_id=source_id)
            other_ids += harness.add_tracks(host, source_id=source_id)
            other_ids += harness.add_tracks(harness.sample_person(), source_id=source_id)
            harness.set_hints(source_id, Hint(guest_id, 0, source_id, False))
    harness.update_predictions()
    return harness, ids_by_guest, other_ids


@pytest.fixture
def fit_spy(monkeypatch):
    """Records the calls of `fit_classifiers`."""
    spy = Mock(wraps=learner.fit_classifiers)
    monkeypatch.setattr(learner, "fit_classifiers", spy)
    return spy


@pytest.mark.parametrize("kernel", ["linear", "gaussian"])
def test_hints_label_guests_but_not_host_or_bystanders(kernel):
    harness, ids_by_guest, other_ids = build_talk_show(kernel)
    assert [harness.get_people(track_ids) for track_ids in ids_by_guest] == [{index} for index in range(GUEST_COUNT)]
    assert harness.get_named_by(ids_by_guest[0]) == {NamedBy.HINT}
    assert harness.get_people(other_ids) == {NO_PERSON}


def test_label_overrides_a_hint():
    harness, ids_by_guest, _ = build_talk_show()
    harness.apply_label(ids_by_guest[0][0], 99)
    assert harness.get_people(ids_by_guest[0]) == {99}


def test_removing_hints_removes_their_label():
    harness, ids_by_guest, _ = build_talk_show()
    for source_id in range(SOURCES_PER_GUEST):
        harness.set_hints(source_id)
    harness.update_predictions()
    assert (harness.get_people(ids_by_guest[0]), harness.get_people(ids_by_guest[1])) == ({NO_PERSON}, {1})


def test_hinted_label_gets_a_confirm_question():
    harness, ids_by_guest, _ = build_talk_show()
    (question,) = (question for question in harness.learner.get_questions(99) if question.track_id in ids_by_guest[2])
    assert (question.kind, question.suggestions[0].person_id) == ("confirm", 2)


def test_new_track_retrains_only_its_person_with_a_warm_start(fit_spy):
    harness = LearnerHarness(learner_name="nullcat")
    people = [harness.sample_person() for _ in range(3)]
    for person_id, track_ids in enumerate([harness.add_tracks(person, 10) for person in people]):
        harness.apply_label(track_ids[0], person_id)
    fit_spy.reset_mock()
    harness.add_tracks(people[1])
    harness.update_predictions()
    fit_spy.assert_called_once()
    *_, initial = fit_spy.call_args.args
    assert initial.weights.any()


def test_basis_size_is_bounded_for_a_frequent_person(fit_spy):
    harness = LearnerHarness(learner_name="nullcat")
    harness.apply_label(harness.add_tracks(harness.sample_person(), 600)[0], 1)
    assert 0 < max(len(call.args[0]) for call in fit_spy.call_args_list) <= learner.MAX_BASIS_SIZE
    assert harness.get_people() == {1}
