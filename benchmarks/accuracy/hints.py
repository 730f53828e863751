"""The fraction of faces that each learner labels correctly from noisy directory names alone, with no answers.

Each of 20 directories is named after a guest, who has 9 of its 17 faces. The others belong to a host who is in every
directory, to other guests and to unknown people. Every fourth directory is degraded. All people are held out.
"""

import numpy as np

from benchmarks.common.albums import BACKGROUND_PERSON, Album, build_album, load_held_out_portraits, sample_subjects
from benchmarks.common.packs import load_sface_space
from benchmarks.common.reporting import print_table
from benchmarks.common.simulation import FixedSpaceSession, LabelingSession
from models.learning.interface import NO_PERSON, Hint
from streamer.hints.texts import TextType

GUEST_COUNT = 20
HINTED_PORTRAIT_COUNT = 9  # Of a guest, in the directory with that guest's name.
UNHINTED_PORTRAIT_COUNT = 2  # Of a guest, in other directories.
DISTRACTOR_COUNT = 3  # In each directory: that many portraits of the host, and as many unknown people.
GUEST_PORTRAIT_COUNT = HINTED_PORTRAIT_COUNT + UNHINTED_PORTRAIT_COUNT
MAX_PHOTOS_PER_DIRECTORY = 100
SEEDS = range(10)
LEARNER_NAMES = ("openset", "nullcat")


def build_hinted_album(seed: int) -> tuple[Album, dict[int, list[Hint]]]:
    """Return the album of all directories, and its hints by photo id. Person 0 is the host, and guests start at 1."""
    rng, distractor_total = np.random.default_rng(seed), DISTRACTOR_COUNT * GUEST_COUNT
    portrait_counts = [distractor_total] + [GUEST_PORTRAIT_COUNT] * GUEST_COUNT + [1] * distractor_total
    host, *others = sample_subjects(load_held_out_portraits("lfw", True), portrait_counts, rng)
    guests, unknown_subjects = others[:GUEST_COUNT], [subject for [subject] in others[GUEST_COUNT:]]
    albums = []
    hints: dict[int, list[Hint]] = {}
    for index, guest in enumerate(guests):
        distractors = slice(DISTRACTOR_COUNT * index, DISTRACTOR_COUNT * (index + 1))
        other_guests = [
            guests[(index + 1 + offset) % GUEST_COUNT][HINTED_PORTRAIT_COUNT + offset]
            for offset in range(UNHINTED_PORTRAIT_COUNT)
        ]
        subjects = guest[:HINTED_PORTRAIT_COUNT] + other_guests + host[distractors] + unknown_subjects[distractors]
        album = build_album(load_held_out_portraits("lfw", index % 4 == 0), subjects, rng)
        photo_ids = album.photo_ids + MAX_PHOTOS_PER_DIRECTORY * index
        albums.append(album._replace(photo_ids=photo_ids))
        hints |= {photo_id: [Hint(1 + index, TextType.DIRECTORY_NAME, index, False)] for photo_id in photo_ids.tolist()}
    merged_album = Album(
        embeddings=np.concatenate([album.embeddings for album in albums]),
        quality=np.concatenate([album.quality for album in albums]),
        person_ids=np.concatenate([album.person_ids for album in albums]),
        photo_ids=np.concatenate([album.photo_ids for album in albums]),
        portrait_counts=portrait_counts,
    )
    return merged_album, hints


def score_session(session: LabelingSession) -> tuple[float, float]:
    """Return the recall on the guests' portraits, and the error rate of all labels."""
    true_ids = session.album.person_ids
    is_labeled = (session.predicted_ids != NO_PERSON) & (true_ids != BACKGROUND_PERSON)
    is_correct = (session.predicted_ids == true_ids)[is_labeled]
    return is_correct.sum() / (GUEST_COUNT * GUEST_PORTRAIT_COUNT), (~is_correct).sum() / max(len(is_correct), 1)


def main() -> None:
    space, cases, rows = load_sface_space(), [build_hinted_album(seed) for seed in SEEDS], []
    for name in LEARNER_NAMES:
        scores = [score_session(FixedSpaceSession(album, space, hints, name)) for album, hints in cases]
        recalls, error_rates = np.array(scores).T
        recall_cells = f"{recalls.mean():.1%}", f"{recalls.min():.1%}"
        rows.append([name, *recall_cells, f"{error_rates.mean():.2%}", f"{error_rates.max():.1%}"])
    print_table(["Learner", "Recall", "Worst seed", "Error rate", "Worst seed"], rows)


if __name__ == "__main__":
    main()
