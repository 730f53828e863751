"""Casts whose members are on screen together, with timed hints and track hints."""

import itertools
import pickle

import numpy as np
import pytest
from scipy.stats import betabinom

from models.learning.interface import NO_PERSON, WHOLE_SOURCE, Hint, NamedBy
from models.weak_labels.association import compute_log_bayes_factor
from models.weak_labels.bags import MIN_OVERLAP_S
from tests.support.population import INCREMENTAL_OPTIONS, Appearance, LearnerHarness

CAST_SIZE, SCENE_COUNT, SCENE_DURATION_S = 5, 80, 10
EPISODE_ID, TEXT_TYPE, ABSENT = 1, 0, 99


class Show(LearnerHarness):
    """In each scene the speaker is on screen 19 times out of 20, and each other regular 3 times out of 10."""

    def __init__(self, *, is_timed, **options):
        super().__init__(**options)
        self._is_timed = is_timed
        self.speakers = [index % CAST_SIZE for index in range(SCENE_COUNT)]
        self.ids_by_person = [[] for _ in range(CAST_SIZE)]
        people = [self.sample_person() for _ in range(CAST_SIZE)]
        for index, speaker in enumerate(self.speakers):
            source_id = self._get_source_id(index)
            appearance = Appearance(source_id, *self._get_time_range(index))
            scene_ids = []
            for person_id, person in enumerate(people):
                if self.rng.random() < (0.95 if person_id == speaker else 0.3):
                    scene_ids += self.add_tracks(person, source_id=source_id, appearance=appearance)
                    self.ids_by_person[person_id].append(scene_ids[-1])
            for pair in itertools.combinations(scene_ids, 2):
                self.add_cooccurrence(*pair)

    def _get_source_id(self, scene_index):
        return EPISODE_ID if self._is_timed else EPISODE_ID + scene_index

    def _get_time_range(self, scene_index):
        return SCENE_DURATION_S * scene_index, SCENE_DURATION_S * (scene_index + 1)

    def hint_speakers(self, person_ids):
        """Name each scene after its entry in `person_ids`, or after nobody for None."""
        hints_by_source = {self._get_source_id(index): [] for index in range(SCENE_COUNT)}
        for index, person_id in enumerate(person_ids):
            timed_hint = Hint(person_id, TEXT_TYPE, person_id, False, self._get_time_range(index))
            hint = timed_hint if self._is_timed else Hint(person_id, TEXT_TYPE, index, False)
            hints_by_source[self._get_source_id(index)] += [hint] * (person_id is not None)
        for source_id, hints in hints_by_source.items():
            self.set_hints(source_id, *hints)
        self.update_predictions()

    def list_labels(self):
        return [self.get_people(track_ids) for track_ids in self.ids_by_person]

    def answer_question(self):
        (track_id,) = self.get_queried_ids(1)
        self.apply_label(track_id, next(index for index, ids in enumerate(self.ids_by_person) if track_id in ids))


CORRECT_LABELS = [{person_id} for person_id in range(CAST_SIZE)]


@pytest.fixture(params=itertools.product([False, True], [{}, INCREMENTAL_OPTIONS]))
def show(request):
    is_timed, options = request.param
    return Show(is_timed=is_timed, **options)


@pytest.mark.parametrize("counts", [(5, 5, 3, 40), (9, 30, 0, 7), (2, 9, 1, 50)])
def test_bayes_factor_equals_ratio_of_beta_binomials(counts):
    count, bag_count, background_count, background_bag_count = counts
    background = betabinom(bag_count, background_count + 0.5, background_bag_count - background_count + 0.5)
    expected = betabinom(bag_count, 2, 1).logpmf(count) - background.logpmf(count)
    assert compute_log_bayes_factor(*counts) == pytest.approx(expected)


def test_speakers_label_regulars_who_share_scenes(show):
    show.hint_speakers(show.speakers)
    assert show.list_labels() == CORRECT_LABELS
    show.learner = pickle.loads(pickle.dumps(show.learner))  # As after reclustering in a worker.
    show.answer_question()
    assert show.list_labels() == CORRECT_LABELS
    show.restart_learner()
    assert show.list_labels() == CORRECT_LABELS


@pytest.mark.parametrize("is_timed", [False, True])
def test_null_category_learner_labels_regulars(is_timed):
    show = Show(is_timed=is_timed, learner_name="nullcat")
    show.hint_speakers(show.speakers)
    assert show.list_labels() == CORRECT_LABELS


def test_removing_hints_removes_labels(show):
    show.hint_speakers(show.speakers)
    show.hint_speakers([None] * SCENE_COUNT)
    assert show.get_people() == {NO_PERSON}


def test_regular_without_name_gets_no_label(show):
    show.hint_speakers([speaker or None for speaker in show.speakers])
    assert show.list_labels() == [{NO_PERSON}, *CORRECT_LABELS[1:]]


def test_off_screen_speaker_does_not_take_cluster_of_listener(show):
    show.hint_speakers([ABSENT if index % 20 == 0 else speaker for index, speaker in enumerate(show.speakers)])
    assert show.list_labels() == CORRECT_LABELS
    suggestions = [question.suggestions[0].person_id for question in show.learner.get_questions(CAST_SIZE)]
    assert ABSENT not in suggestions


def test_shuffled_speakers_label_nobody(show):
    for seed in range(10):
        show.hint_speakers(np.random.default_rng(seed).permutation(show.speakers).tolist())
        assert show.get_people() == {NO_PERSON}


def test_consistently_false_speakers_leave_no_wrong_label_after_one_answer(show):
    show.hint_speakers([(speaker + 1) % CAST_SIZE for speaker in show.speakers])
    show.answer_question()
    assert all(labels in ({NO_PERSON}, {person_id}) for person_id, labels in enumerate(show.list_labels()))


def test_listed_hints_start_with_those_that_cover_the_track():
    show = Show(is_timed=True)
    show.hint_speakers(show.speakers)
    own_hints = [hint for hint in show.hints[EPISODE_ID] if hint.person_id == 0]
    id_by_range = {show.tracks[track_id].appearance[1:3]: track_id for track_id in show.ids_by_person[0]}
    expected = [hint for hint in own_hints if hint.time_range in id_by_range]
    assert show.learner.list_hints(id_by_range[expected[-1].time_range], 0) == [expected[-1], *expected[:-1]]


@pytest.fixture(params=[{}, INCREMENTAL_OPTIONS], ids=["exact", "incremental"])
def harness(request):
    return LearnerHarness(**request.param)


def test_cues_within_one_track_are_one_piece_of_evidence(harness):
    harness.add_tracks(harness.sample_person(), source_id=1, appearance=Appearance(1, 0, 100))
    harness.set_hints(1, *(Hint(7, TEXT_TYPE, 1, False, (time_s, time_s + 2)) for time_s in range(0, 90, 3)))
    harness.update_predictions()
    (question,) = harness.learner.get_questions(1)
    assert (harness.get_people(), question.kind, question.suggestions[0].person_id) == ({NO_PERSON}, "confirm", 7)


def test_cue_that_outlasts_a_cut_does_not_cover_the_next_shot(harness):
    people = [harness.sample_person(), harness.sample_person()]
    track_ids = [
        harness.add_tracks(people[index % 2], source_id=1, appearance=Appearance(1, 4 * index, 4 * index + 4))[0]
        for index in range(6)
    ]
    harness.set_hints(1, *(Hint(7, TEXT_TYPE, 1, False, (time_s, time_s + 4.4)) for time_s in (0, 8, 16)))
    harness.update_predictions()
    assert harness.get_column("person_ids", track_ids) == [7, NO_PERSON] * 3


@pytest.mark.parametrize("unrelated_source_count", [0, 30])
def test_off_screen_interviewer_does_not_label_the_only_face(harness, unrelated_source_count):
    for source_id in range(2, 2 + unrelated_source_count):
        harness.add_tracks(harness.sample_person(), source_id=source_id)
    guest = harness.sample_person()
    for start_s in range(0, 120, 10):
        harness.add_tracks(guest, source_id=1, appearance=Appearance(1, start_s, start_s + 10))
    harness.set_hints(1, *(Hint(7, TEXT_TYPE, 1, False, (time_s, time_s + 3)) for time_s in range(1, 120, 20)))
    harness.update_predictions()
    assert harness.get_people() == {NO_PERSON}


def hint_tracks(harness, track_ids, person_ids, *, ambiguous):
    pairs = zip(track_ids, person_ids, strict=False)
    harness.set_hints(1, *(Hint(person_id, TEXT_TYPE, key, ambiguous, track_id=key) for key, person_id in pairs))
    harness.update_predictions()


@pytest.mark.parametrize(
    ("person_ids", "ambiguous", "expected_id"),
    [([7], False, 7), ([7], True, NO_PERSON), ([7, 7], True, 7), ([7, 8], False, NO_PERSON)],
)
def test_track_hint_labels_its_cluster_if_unambiguous_or_recurring(harness, person_ids, ambiguous, expected_id):
    track_ids, other_ids = (harness.add_tracks(harness.sample_person(), 4, source_id=1) for _ in range(2))
    hint_tracks(harness, track_ids, person_ids, ambiguous=ambiguous)
    assert (harness.get_people(track_ids), harness.get_people(other_ids)) == ({expected_id}, {NO_PERSON})
    questions = {question.track_id in track_ids: question for question in harness.learner.get_questions(2)}
    assert (questions[True].kind, questions[True].suggestions[0].person_id) == ("confirm", 7)
    assert questions[False].suggestions == ()


def test_track_hint_follows_answers_and_its_track(harness):
    track_ids = harness.add_tracks(harness.sample_person(), 4, source_id=1)
    hint_tracks(harness, track_ids, [7], ambiguous=False)
    assert harness.learner.list_hints(track_ids[1], 7) == list(harness.hints[1])
    harness.apply_label(track_ids[1], rejected_person_ids=frozenset({7}))
    assert harness.get_people() == {NO_PERSON}
    harness.apply_label(track_ids[1])
    assert harness.get_named_by(track_ids) == {NamedBy.HINT}
    harness.remove_tracks(track_ids[:1])
    harness.update_predictions()
    assert harness.get_people() == {NO_PERSON}


@pytest.mark.parametrize("seed", range(3))
def test_bags_match_brute_force_after_random_changes(seed):
    harness = LearnerHarness(seed, **INCREMENTAL_OPTIONS)
    rng, people = harness.rng, [harness.sample_person() for _ in range(3)]

    def sample_range():
        start_s = rng.uniform(0, 30)
        return start_s, start_s + rng.choice([0.2, 2, 9])

    def is_covered(track, hint):
        (start_s, end_s), (hint_start_s, hint_end_s) = track.appearance[1:3], hint.time_range
        min_overlap_s = min(MIN_OVERLAP_S, (end_s - start_s) / 2, (hint_end_s - hint_start_s) / 2)
        return min(end_s, hint_end_s) - max(start_s, hint_start_s) >= min_overlap_s

    for _ in range(80):
        source_id, action = int(rng.integers(3)), rng.random()
        if action < 0.55:
            harness.add_tracks(rng.choice(people), source_id=source_id, appearance=Appearance(0, *sample_range()))
        elif action < 0.75 and harness.tracks:
            harness.remove_tracks([rng.choice(list(harness.tracks))])
        else:
            time_ranges = [sample_range() for _ in range(rng.integers(6))] + [WHOLE_SOURCE] * (action > 0.9)
            harness.set_hints(source_id, *(Hint(int(rng.integers(3)), 0, 0, False, times) for times in time_ranges))
        harness.update_predictions()
        harness.learner.get_questions(3)
        expected = {
            (frozenset(track_ids), hint.person_id)
            for key, hints in harness.hints.items()
            for hint in hints
            if (track_ids := [i for i, t in harness.tracks.items() if t.source_id == key and is_covered(t, hint)])
        }
        assert expected == {
            (frozenset(harness.learner.store.track_ids[list(rows)].tolist()), hint.person_id)
            for rows, hints in harness.learner._hints.iterate_hinted_rows()
            for hint in hints
        }
