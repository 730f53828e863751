import copy
import itertools

import pytest

from models.learning.interface import NO_PERSON, Hint, NamedBy
from tests.support.population import INCREMENTAL_OPTIONS, LearnerHarness

ADA, BEN, PARENT = 1, 2, 50
FILE_NAME, DIRECTORY_NAME = 0, 1  # Text types.


class HintHarness(LearnerHarness):
    def __init__(self, **options):
        super().__init__(**options)
        self._id_counter = itertools.count(1)

    def add_sources(self, count, people, hinted_id=None, text_type=FILE_NAME, ambiguous=False):
        """Add `count` sources that each contain all of `people` and name `hinted_id`. Return each person's tracks."""
        ids_by_person, directory_id = [[] for _ in people], next(self._id_counter)
        for _ in range(count):
            source_id = next(self._id_counter)
            for person, track_ids in zip(people, ids_by_person, strict=True):
                track_ids += self.add_tracks(person, source_id=source_id)
            for pair in itertools.combinations([track_ids[-1] for track_ids in ids_by_person], 2):
                self.add_cooccurrence(*pair)
            if hinted_id is not None:
                origin_id = directory_id if text_type == DIRECTORY_NAME else source_id
                self.set_hints(source_id, Hint(hinted_id, text_type, origin_id, ambiguous))
            self.update_predictions()
        return ids_by_person

    def add_single_person_sources(self, count, *args, **kwargs):
        """Call `add_sources` for one new person, and return that person's track ids."""
        return self.add_sources(count, [self.sample_person()], *args, **kwargs)[0]

    def get_source_id(self, track_id):
        return self.tracks[track_id].source_id

    def find_question(self, track_ids):
        return next(question for question in self.learner.get_questions(100) if question.track_id in track_ids)

    def assert_suggested_only(self, track_ids, person_id):
        assert self.get_people(track_ids) == {NO_PERSON}
        question = self.find_question(track_ids)
        assert (question.kind, question.suggestions[0].person_id) == ("confirm", person_id)

    def assert_matches_restart(self):
        restarted = copy.copy(self)
        restarted.restart_learner()
        assert self.get_column("person_ids") == restarted.get_column("person_ids")


@pytest.fixture(params=[{}, INCREMENTAL_OPTIONS], ids=["exact", "incremental"])
def harness(request):
    return HintHarness(**request.param)


def test_recurring_cluster_gets_the_hinted_label_in_all_sources(harness):
    person = harness.sample_person()
    (hinted_ids,), (unhinted_ids,) = harness.add_sources(3, [person], ADA), harness.add_sources(1, [person])
    harness.add_single_person_sources(20)
    harness.add_sources(1, [person], ADA)
    assert harness.get_people(hinted_ids + unhinted_ids) == {ADA}
    assert harness.get_named_by(hinted_ids + unhinted_ids) == {NamedBy.HINT}


def test_host_present_under_every_name_gets_no_label(harness):
    host = harness.sample_person()
    shows = [harness.add_sources(3, [host, harness.sample_person()], guest_id) for guest_id in range(5)]
    assert harness.get_people([track_id for host_ids, _ in shows for track_id in host_ids]) == {NO_PERSON}
    assert [harness.get_people(guest_ids) for _, guest_ids in shows] == [{guest_id} for guest_id in range(5)]


def test_host_gets_no_label_when_the_named_guest_is_absent(harness):
    host = harness.sample_person()
    for guest_id in range(4):
        harness.add_sources(2, [host, harness.sample_person()], guest_id)
    (host_ids,) = harness.add_sources(4, [host], 9)
    assert harness.get_people(host_ids) == {NO_PERSON}


def test_single_source_only_suggests(harness):
    track_ids = harness.add_tracks(harness.sample_person(), 12, source_id=1)
    harness.set_hints(1, Hint(ADA, FILE_NAME, 1, False))
    harness.update_predictions()
    harness.assert_suggested_only(track_ids, ADA)


def test_two_equal_candidates_are_only_suggested_until_one_is_labeled(harness):
    first_ids, second_ids = harness.add_sources(5, [harness.sample_person(), harness.sample_person()], ADA)
    harness.assert_suggested_only(first_ids + second_ids, ADA)
    harness.apply_label(first_ids[0], ADA)
    assert harness.get_people(second_ids) == {NO_PERSON}
    assert harness.find_question(second_ids).kind == "who"


def test_ambiguous_hint_only_suggests(harness):
    harness.assert_suggested_only(harness.add_single_person_sources(8, ADA, DIRECTORY_NAME, ambiguous=True), ADA)


@pytest.mark.parametrize("unhinted_count", [0, 6, 40])
def test_directory_named_after_a_baby_does_not_label_the_parent(harness, unhinted_count):
    parent, baby = harness.sample_person(), harness.sample_person()
    harness.add_sources(unhinted_count, [parent])
    harness.add_single_person_sources(30)
    (without_baby_ids,) = harness.add_sources(10, [parent], ADA, DIRECTORY_NAME)
    with_baby_ids, _ = harness.add_sources(6, [parent, baby], ADA, DIRECTORY_NAME)
    assert harness.get_people(without_baby_ids + with_baby_ids) == {NO_PERSON}


def test_labeling_the_parent_moves_the_suggestion_to_the_baby(harness):
    parent, baby = harness.sample_person(), harness.sample_person()
    harness.add_sources(10, [parent], ADA, DIRECTORY_NAME)
    parent_ids, baby_ids = harness.add_sources(6, [parent, baby], ADA, DIRECTORY_NAME)
    harness.apply_label(parent_ids[0], PARENT)
    assert harness.find_question(baby_ids).suggestions[0].person_id == ADA


def test_label_overrides_a_hint_and_clearing_it_restores_the_hint(harness):
    track_ids = harness.add_single_person_sources(6, ADA)
    harness.apply_label(track_ids[0], BEN)
    assert harness.get_people() == {BEN}
    harness.apply_label(track_ids[0])
    assert (harness.get_people(), harness.get_named_by(track_ids)) == ({ADA}, {NamedBy.HINT})


def test_rejecting_a_hinted_label_unlabels_the_whole_cluster(harness):
    track_ids = harness.add_single_person_sources(6, ADA)
    harness.apply_label(harness.find_question(track_ids).track_id, rejected_person_ids=frozenset({ADA}))
    assert harness.get_people() == {NO_PERSON}
    assert harness.find_question(track_ids).suggestions == ()


def test_hinted_cluster_is_queried_before_singletons(harness):
    track_ids = harness.add_single_person_sources(2, ADA)
    harness.add_single_person_sources(1)
    assert harness.get_people(track_ids) == {ADA}
    (question,) = harness.learner.get_questions(1)
    assert question.track_id in track_ids
    assert question.kind == "confirm"


def test_second_cluster_of_a_labeled_person_is_only_suggested(harness):
    harness.apply_label(harness.add_single_person_sources(3)[0], ADA)
    harness.assert_suggested_only(harness.add_single_person_sources(6, ADA), ADA)


def test_incorrect_hint_removes_other_hinted_labels(harness):
    ids_by_person = [harness.add_single_person_sources(4, person_id, DIRECTORY_NAME) for person_id in range(6)]
    assert harness.get_people() == set(range(6))
    harness.apply_label(ids_by_person[0][0], 100)
    assert harness.get_people(itertools.chain(*ids_by_person[1:])) == {NO_PERSON}


def test_hint_reliability_is_estimated_per_type(harness):
    by_file = [harness.add_single_person_sources(4, person_id, FILE_NAME) for person_id in range(4)]
    by_directory = [harness.add_single_person_sources(4, person_id, DIRECTORY_NAME) for person_id in range(10, 14)]
    for index in range(3):
        harness.apply_label(by_file[index][0], index)
        harness.apply_label(by_directory[index][0], 100 + index)
    assert (harness.get_people(by_file[3]), harness.get_people(by_directory[3])) == ({3}, {NO_PERSON})


def test_hints_can_be_added_and_removed_after_their_tracks(harness):
    track_ids = harness.add_single_person_sources(4)
    for hints, expected_id in (([Hint(ADA, DIRECTORY_NAME, 0, False)], ADA), ([], NO_PERSON)):
        for track_id in track_ids:
            harness.set_hints(harness.get_source_id(track_id), *hints)
        harness.update_predictions()
        assert harness.get_people() == {expected_id}


def test_restart_preserves_hinted_labels(harness):
    host = harness.sample_person()
    shows = [harness.add_sources(2 + guest_id, [host, harness.sample_person()], guest_id) for guest_id in range(5)]
    _, first_guest_ids = shows[0]
    harness.apply_label(first_guest_ids[0], 0)
    expected = harness.get_column("person_ids"), harness.get_column("named_by")
    harness.restart_learner()
    assert (harness.get_column("person_ids"), harness.get_column("named_by")) == expected


def test_hints_of_sources_without_tracks_are_not_used(harness):
    person = harness.sample_person()
    (hinted_ids,) = harness.add_sources(4, [person], ADA)
    harness.add_sources(1, [person])
    harness.remove_tracks(hinted_ids)
    harness.update_predictions()
    assert harness.get_people() == {NO_PERSON}


def test_cooccurring_look_alikes_in_a_named_directory_are_only_suggested(harness):
    person = harness.sample_person()
    first_ids, second_ids = harness.add_sources(6, [person, harness.sample_person(person, 0.7)], ADA, DIRECTORY_NAME)
    harness.assert_suggested_only(first_ids + second_ids, ADA)


def test_borderline_candidate_of_a_large_cluster_is_rescored_after_each_source(harness):
    person = harness.sample_person()
    track_ids = harness.add_tracks(person, 120)
    for track_id in track_ids:
        hinted_id = ADA if track_id % 2 or track_id > 116 else 100 + track_id
        harness.set_hints(harness.get_source_id(track_id), Hint(hinted_id, FILE_NAME, track_id, False))
    for _ in range(400):
        (track_id,) = harness.add_tracks(harness.sample_person())
        harness.set_hints(harness.get_source_id(track_id), Hint(PARENT, DIRECTORY_NAME, 0, False))
    harness.update_predictions()
    predicted_ids = []
    for hinted_id in range(1000, 1008):
        harness.add_sources(1, [person], hinted_id)
        harness.assert_matches_restart()
        predicted_ids += harness.get_people(track_ids)
    assert predicted_ids == [ADA] * 4 + [NO_PERSON] * 4


def test_name_is_rescored_as_the_library_grows(harness):
    person = harness.sample_person()
    (track_ids,) = harness.add_sources(4, [person], ADA)
    harness.add_sources(8, [person])
    assert harness.get_people(track_ids) == {NO_PERSON}
    for _ in range(30):
        harness.add_single_person_sources(1)
    harness.assert_matches_restart()
    assert harness.get_people(track_ids) == {ADA}


def test_large_cluster_is_recounted_after_a_bulk_addition(harness):
    person = harness.sample_person()
    track_ids = harness.add_tracks(person, 150)
    for track_id in track_ids[:40]:
        harness.set_hints(harness.get_source_id(track_id), Hint(ADA, FILE_NAME, track_id, False))
    other_ids = [harness.add_tracks(harness.sample_person())[0] for _ in range(100)]
    harness.update_predictions()
    assert harness.get_people(track_ids) == {ADA}
    for track_id in other_ids:
        harness.add_tracks(person, source_id=harness.get_source_id(track_id))
    harness.update_predictions()
    harness.assert_matches_restart()
    assert harness.get_people(track_ids) == {NO_PERSON}
