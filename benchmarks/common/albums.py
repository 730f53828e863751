"""Simulated photo albums with ground-truth identities, sampled from cached embeddings."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from benchmarks.common.faces import FaceTable, load_faces
from models.arrays import Floats, Ints

TARGET_RECALL = 0.9  # The fraction of an album's portraits that must be labeled correctly.
BACKGROUND_PERSON = -2  # The true person id of a background face.
PHOTO_SIZE_PROBABILITIES = (0.4, 0.35, 0.15, 0.1)  # Of one to four subjects in a photo.

type Subject = tuple[int, str]  # Person id and portrait path.


class AlbumSpec(NamedTuple):
    """The dataset of an album, and the distribution of its portraits."""

    dataset: str
    degraded: bool
    portrait_counts: list[int]  # Per person, descending.


# The first two follow the distributions that Kapoor et al. report.
SITCOM_COUNTS = [50, 45, 45, 40, 35, 35]
BIRTHDAY_COUNTS = [168, 16, 14, 10, 9, 8, 7, 6] + [5] * 2 + [4] * 4 + [3] * 7 + [2] * 11 + [1] * 42
FAMILY_COUNTS = [60, 50, 40, 30, 20, 15, 12, 10] + [8] * 2 + [5] * 6 + [2] * 10 + [1] * 30
ALBUM_SPECS = {
    "sitcom, degraded": AlbumSpec("lfw", True, SITCOM_COUNTS),
    "birthday": AlbumSpec("lfw", False, BIRTHDAY_COUNTS),
    "birthday, degraded": AlbumSpec("lfw", True, BIRTHDAY_COUNTS),
    "family": AlbumSpec("lfw", False, FAMILY_COUNTS),
    "family, degraded": AlbumSpec("lfw", True, FAMILY_COUNTS),
    "frontal and profile": AlbumSpec("cfp", False, [14] * 23 + [1] * 25),
}


class Album(NamedTuple):
    """One row for each detected face. The row index is the face's track id."""

    embeddings: Floats
    quality: Floats
    person_ids: Ints  # From 0, or BACKGROUND_PERSON.
    photo_ids: Ints  # Ascending.
    portrait_counts: list[int]  # Per person, including undetected faces.

    @property
    def target_count(self) -> int:
        """The number of correct labels that reaches TARGET_RECALL."""
        return math.ceil(TARGET_RECALL * sum(self.portrait_counts))

    @property
    def min_answer_count(self) -> int:
        """The lower bound on the answers that reach `target_count`."""
        return compute_min_answer_count(self.portrait_counts, self.target_count)

    def find_cooccurrences(self) -> Ints:
        """Return the (m, 2) pairs of faces that are in the same photo."""
        return np.argwhere(np.triu(self.photo_ids[:, None] == self.photo_ids, 1))


class PortraitIndex(NamedTuple):
    """A face table, indexed by person and by portrait."""

    faces: FaceTable
    paths_by_person: dict[str, list[str]]
    rows_by_path: dict[str, list[int]]


def compute_min_answer_count(face_counts: Sequence[int], target_count: int) -> int:
    """Return the fewest people whose `face_counts` sum to at least `target_count`."""
    return int(np.searchsorted(np.cumsum(sorted(face_counts, reverse=True)), target_count)) + 1


@cache
def load_held_out_portraits(dataset: str, degraded: bool) -> PortraitIndex:
    """Return the portraits of the people in `dataset` who are not in the calibration split."""
    faces = load_faces(dataset, degraded)
    faces = faces.select_rows(~faces.is_calibration)
    index = PortraitIndex(faces, {}, {})
    for row, (name, path) in enumerate(zip(faces.person_names.tolist(), faces.portrait_paths.tolist(), strict=True)):
        if path not in index.rows_by_path:
            index.paths_by_person.setdefault(name, []).append(path)
        index.rows_by_path.setdefault(path, []).append(row)
    return index


def sample_subjects(
    index: PortraitIndex, portrait_counts: Sequence[int], rng: np.random.Generator
) -> list[list[Subject]]:
    """For each of the descending `portrait_counts`, sample that many portraits of a different person."""
    remaining, subjects = dict(index.paths_by_person), []
    for person_id, count in enumerate(portrait_counts):
        candidates = [name for name, paths in remaining.items() if len(paths) >= count]
        paths = rng.permutation(remaining.pop(candidates[rng.integers(len(candidates))]))[:count].tolist()
        subjects.append([(person_id, path) for path in paths])
    return subjects


def build_album(index: PortraitIndex, subjects: list[Subject], rng: np.random.Generator) -> Album:
    """Partition `subjects` at random into photos of one to four different people."""
    pending = [subjects[position] for position in rng.permutation(len(subjects))]
    entries, photo_id = [], 0
    while pending:
        photo_size = rng.choice(len(PHOTO_SIZE_PROBABILITIES), p=PHOTO_SIZE_PROBABILITIES) + 1
        path_by_person_id: dict[int, str] = {}
        for person_id, path in pending:
            if len(path_by_person_id) < photo_size:
                path_by_person_id.setdefault(person_id, path)
        pending = [(person_id, path) for person_id, path in pending if path_by_person_id.get(person_id) != path]
        for person_id, path in path_by_person_id.items():
            entries += [(row, person_id, photo_id) for row in index.rows_by_path[path] if index.faces.is_detected[row]]
        photo_id += 1
    rows, person_ids, photo_ids = np.array(entries).T
    person_ids = np.where(index.faces.is_background[rows], BACKGROUND_PERSON, person_ids)
    portrait_counts = np.bincount([person_id for person_id, _ in subjects]).tolist()
    return Album(index.faces.embeddings[rows], index.faces.quality[rows], person_ids, photo_ids, portrait_counts)


def generate_albums(
    seed: int, load_portraits: Callable[[str, bool], PortraitIndex] = load_held_out_portraits
) -> Iterator[tuple[str, Album]]:
    """Yield the name and a sample of each album in ALBUM_SPECS, from `load_portraits(dataset, degraded)`."""
    for album_index, (name, spec) in enumerate(ALBUM_SPECS.items()):
        rng, index = np.random.default_rng([seed, album_index]), load_portraits(spec.dataset, spec.degraded)
        subjects = [subject for group in sample_subjects(index, spec.portrait_counts, rng) for subject in group]
        yield name, build_album(index, subjects, rng)
