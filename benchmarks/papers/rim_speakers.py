"""The problem of Rim et al. on real weak labels: each clip's published speaker, with no labeled face."""

import json
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from benchmarks.common.footage import UNKNOWN_PERSON, Production, load_show
from benchmarks.common.interview import Interview, compute_coverage
from benchmarks.common.packs import load_sface_space
from benchmarks.common.paths import DATA_DIRECTORY
from benchmarks.common.reporting import Row, print_table
from models.learning.interface import NO_PERSON, Hint, Learner
from models.learning.registry import create_learner
from streamer.hints.texts import TextType

SHOW_NAMES = ("flatmates", "cafe")
LEARNER_NAMES = ("openset", "nullcat")


def load_speaker_ids(show_name: str) -> list[int]:
    """Return the person id of the speaker of each clip, by source id. It is NO_PERSON outside the regular cast."""
    clips = json.loads((DATA_DIRECTORY / "shows" / show_name / "truth.json").read_text())
    names = sorted({face["person"] for clip in clips.values() for face in clip["tracks"]} - {"?", None})
    return [names.index(clip["speaker"]) if clip["speaker"] else NO_PERSON for _, clip in sorted(clips.items())]


def load_hinted_learner(production: Production, speaker_ids: Sequence[int], name: str, *, is_timed: bool) -> Learner:
    """Return the learner `name` with a hint per clip. With `is_timed`, the clips are joined into one source."""
    space = load_sface_space()
    observations = production.create_observations(space)
    assert observations.context
    clip_s = observations.context.end_s.max() + 1
    if is_timed:
        offsets_s, source_ids = clip_s * production.source_ids, np.zeros_like(production.source_ids)
        _, start_s, end_s, clothing = context = observations.context
        context = context._make((source_ids, offsets_s + start_s, offsets_s + end_s, clothing))
        observations = observations._replace(source_ids=source_ids, context=context)
    hints_by_source = defaultdict(list)
    for clip_id, person_id in enumerate(speaker_ids):
        if person_id != NO_PERSON and is_timed:
            time_range = clip_s * clip_id, clip_s * (clip_id + 1) - 1
            hints_by_source[0].append(Hint(person_id, TextType.SPEAKER, person_id, False, time_range))
        elif person_id != NO_PERSON:
            hints_by_source[clip_id].append(Hint(person_id, TextType.GIVEN, clip_id, False))
    learner = create_learner(name, space)
    learner.add_tracks(observations)
    learner.add_cooccurrences(production.find_cooccurrences())
    for source_id, hints in hints_by_source.items():
        learner.set_hints(source_id, hints)
    return learner


def evaluate_speakers(show_name: str, learner_name: str, seeds: range, *, is_timed: bool) -> Row:
    """Score the true speakers, speakers shuffled with each of `seeds`, and speakers who each have the next's name."""
    production, speaker_ids = load_show(show_name), load_speaker_ids(show_name)
    true_ids, cast_ids = production.person_ids, sorted(production.cast_ids)

    def start_interview(person_ids: Sequence[int]) -> Interview:
        return Interview(load_hinted_learner(production, person_ids, learner_name, is_timed=is_timed), true_ids)

    def count_errors(interview: Interview) -> int:
        is_scored = (interview.predicted_ids != NO_PERSON) & (true_ids != UNKNOWN_PERSON)
        return int((interview.predicted_ids != true_ids)[is_scored].sum())

    truthful = start_interview(speaker_ids)
    shuffled = [start_interview(np.random.default_rng(seed).permutation(speaker_ids).tolist()) for seed in seeds]
    next_ids = dict(zip(cast_ids, np.roll(cast_ids, -1).tolist(), strict=True))
    rotated = start_interview([next_ids.get(person_id, NO_PERSON) for person_id in speaker_ids])
    rotated_error_count = count_errors(rotated)
    rotated.answer_questions(production.cast_ids, 1)
    is_hinted = (np.array(speaker_ids)[production.source_ids] != NO_PERSON) & (true_ids != UNKNOWN_PERSON)
    return [
        f"`{show_name}`, {'joined' if is_timed else 'clips'}",
        f"{(np.array(speaker_ids)[production.source_ids] == true_ids)[is_hinted].mean():.0%}",
        f"`{learner_name}`",
        f"{compute_coverage(production, truthful.predicted_ids, production.cast_ids):.1%}",
        f"{count_errors(truthful)} of {(truthful.predicted_ids != NO_PERSON).sum()}",
        f"{sum(count_errors(interview) > 0 for interview in shuffled)} of {len(seeds)}",
        f"{rotated_error_count}, then {count_errors(rotated)}",
    ]


def run_speaker_experiment(seeds: range) -> None:
    """Print the coverage of the cast and the wrong labels of each learner, on clips and on one joined episode."""
    header = ["Footage", "Weak label accuracy", "Learner", "Coverage", "Wrong"]
    header += ["Shuffled: runs with an error", "Rotated: wrong before and after one answer"]
    rows = (
        evaluate_speakers(show_name, learner_name, seeds, is_timed=is_timed)
        for show_name in SHOW_NAMES
        for is_timed in (False, True)
        for learner_name in LEARNER_NAMES
    )
    print_table(header, rows)
