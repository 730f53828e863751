"""Four collections sampled from LFW with the statistics of Kapoor et al.'s, and two of real tracks."""

from functools import cache
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np

from benchmarks.common.classic_faces import load_crops
from benchmarks.common.faces import load_faces
from benchmarks.common.packs import load_sface_space
from benchmarks.papers.kapoor_tracks import TrackFaceTable, load_track_faces
from models.arrays import Floats, Ints
from models.descriptors.eigenfaces import Eigenfaces, fit_eigenfaces
from models.descriptors.mds import LandmarkMds, compute_l1_distances, fit_landmark_mds
from models.descriptors.rptrees import ProjectionForest, fit_forest
from models.embedding.calibration import fit_space
from models.embedding.space import EmbeddingSpace
from models.gp.precision import compute_rbf_kernel
from models.learning.constraints import CANNOT_LINK_LOG_POTENTIAL, MUST_LINK_LOG_POTENTIAL, Edges

DESCRIPTORS = ("RP trees", "Eigenfaces", "SFace")
TRAINING_PATCH_COUNT = 1500
LANDMARK_COUNT = 512


class CollectionSpec(NamedTuple):
    """The statistics of a simulated collection."""

    face_counts: list[int]  # Per person, descending.
    image_size_probabilities: list[float]  # Of one face in an image, two faces, and so on.
    track_count: int = 0  # The faces are a sample of this many tracks. 0 for photos.


# The paper gives the numbers of faces, people, singletons and tracks. The distributions are estimated from its text,
# and limited by the number of portraits that LFW has of one person.
SIMULATED_COLLECTIONS = {
    "HomeDV": CollectionSpec([135, 125, 110, 80, 50], [0.75, 0.2, 0.05], 420),
    "Sitcom": CollectionSpec([105, 100, 95, 80, 60, 60], [0.75, 0.2, 0.05], 1282),
    "London Trip": CollectionSpec([20, 16, 14, 12, 10, 8, 7, 6, 5, 4, 3, 2, 2] + [1] * 10, [0.4, 0.3, 0.2, 0.1]),
    "Birthday Party": CollectionSpec(
        [140, 24, 20, 16, 13, 9, 8, 7, 5, 5] + [4] * 5 + [3] * 6 + [2] * 11 + [1] * 42, [0.4, 0.3, 0.2, 0.1]
    ),
}
DATASET_BY_COLLECTION = dict.fromkeys(SIMULATED_COLLECTIONS, "lfw") | {
    "Real tracks: sitcom": "sitcom",
    "Real tracks: signers": "signers",
}
COLLECTIONS = list(DATASET_BY_COLLECTION)


class CollectionSplit(NamedTuple):
    """A sample of a collection. Faces are numbered by their position in `dataset_rows`."""

    dataset: str
    dataset_rows: Ints
    person_ids: Ints
    edges: Edges
    pool_indices: Ints  # The half of the faces that may be queried, in random order.

    @property
    def held_out_indices(self) -> Ints:
        """The other half, which takes part in inference only."""
        return np.setdiff1d(np.arange(len(self.person_ids)), self.pool_indices)


class DatasetFeatures(NamedTuple):
    """The features of all faces of a dataset: distances for the paper's methods, and vectors for a learner."""

    squared_distances: Floats  # (n, n) in the paper's metric.
    space: EmbeddingSpace
    vectors: Floats  # (n, d)
    noise: Floats  # (n,)


class SplitFeatures(NamedTuple):
    """The features of the faces of one split."""

    kernel_matrix: Floats  # (n, n) of the paper's kernel.
    space: EmbeddingSpace
    vectors: Floats  # (n, d)
    noise: Floats  # (n,)


def sample_split(collection: str, seed: int) -> CollectionSplit:
    """Sample `collection`, with must-links along each track and cannot-links within each image."""
    rng, dataset = np.random.default_rng(seed), DATASET_BY_COLLECTION[collection]
    faces = _load_dataset(dataset)
    person_ids = np.unique(faces.person_names, return_inverse=True)[1]
    if spec := SIMULATED_COLLECTIONS.get(collection):
        rows = _sample_rows(person_ids, spec.face_counts, rng)
        track_ids = _assign_tracks(person_ids[rows], spec.track_count, rng)
        image_ids = _assign_images(person_ids[rows], spec.image_size_probabilities, rng)
    else:
        rows, track_ids, image_ids = np.arange(len(person_ids)), faces.track_ids, faces.frame_ids
    must_links = [pair for indices in _group_indices(track_ids) for pair in pairwise(indices)]
    cannot_links = [pair for indices in _group_indices(image_ids) for pair in combinations(indices, 2)]
    potentials = np.repeat([MUST_LINK_LOG_POTENTIAL, CANNOT_LINK_LOG_POTENTIAL], [len(must_links), len(cannot_links)])
    edges = Edges(np.array(must_links + cannot_links), potentials)
    return CollectionSplit(dataset, rows, person_ids[rows], edges, rng.permutation(len(rows))[: len(rows) // 2])


def compute_split_features(split: CollectionSplit, descriptor: str) -> SplitFeatures:
    """Return the features of `split` with `descriptor`, one of DESCRIPTORS."""
    features, rows = _compute_dataset_features(split.dataset, descriptor), split.dataset_rows
    squared_distances = features.squared_distances[np.ix_(rows, rows)]
    kernel_matrix = compute_rbf_kernel(squared_distances, float(squared_distances.mean()))
    return SplitFeatures(kernel_matrix, features.space, features.vectors[rows], features.noise[rows])


def _group_indices(ids: Ints) -> list[Ints]:
    return [np.flatnonzero(ids == value) for value in np.unique(ids)]


def _sample_rows(person_ids: Ints, face_counts: list[int], rng: np.random.Generator) -> Ints:
    """For each of `face_counts`, sample that many rows of a different person."""
    available_counts, rows = np.bincount(person_ids), []
    for count in face_counts:
        person_id = rng.choice(np.flatnonzero(available_counts >= count))
        rows.append(rng.choice(np.flatnonzero(person_ids == person_id), count, replace=False))
        available_counts[person_id] = 0
    return np.concatenate(rows)


def _assign_tracks(person_ids: Ints, track_count: int, rng: np.random.Generator) -> Ints:
    """Return a track id per face. People get tracks in proportion to their faces; with no tracks, ids are unique."""
    if not track_count:
        return np.arange(len(person_ids))
    return person_ids * track_count + rng.integers(np.bincount(person_ids)[person_ids] * track_count // len(person_ids))


def _assign_images(person_ids: Ints, size_probabilities: list[float], rng: np.random.Generator) -> Ints:
    """Return an image id per face, such that no person is in an image twice."""
    image_ids, pending = np.zeros(len(person_ids), np.int64), rng.permutation(len(person_ids))
    while len(pending):
        first_positions = np.sort(np.unique(person_ids[pending], return_index=True)[1])
        positions = first_positions[: 1 + rng.choice(len(size_probabilities), p=size_probabilities)]
        image_ids[pending[positions]] = len(pending)
        pending = np.delete(pending, positions)
    return image_ids


@cache
def _load_dataset(dataset: str) -> TrackFaceTable:
    return _load_lfw(is_calibration=False) if dataset == "lfw" else load_track_faces(dataset)


def _load_lfw(is_calibration: bool) -> TrackFaceTable:
    """Return the portraits that both packs detect, of the calibration split or of the held-out split."""
    faces, crops = load_faces("lfw", degraded=False), load_crops()
    faces = faces.select_rows(faces.is_detected_subject & (faces.is_calibration == is_calibration))
    _, rows, crop_rows = np.intersect1d(faces.portrait_paths, crops.portrait_paths, return_indices=True)
    ids, patches = np.arange(len(rows)), crops.select_rows(crop_rows).extract_patches()
    return TrackFaceTable(faces.person_names[rows], ids, ids, faces.embeddings[rows], faces.quality[rows], patches)


@cache
def _fit_classic_descriptor(descriptor: str) -> tuple[ProjectionForest | Eigenfaces, LandmarkMds, EmbeddingSpace]:
    """Fit the patch model of `descriptor`, an MDS of its features and a space, all on the calibration split."""
    faces, rng = _load_lfw(is_calibration=True), np.random.default_rng(0)
    patches = faces.patches[rng.permutation(len(faces.patches))[:TRAINING_PATCH_COUNT]]
    model = fit_forest(patches, rng) if descriptor == "RP trees" else fit_eigenfaces(patches)
    mds = fit_landmark_mds(model.transform(patches[:LANDMARK_COUNT]))
    person_ids = np.unique(faces.person_names, return_inverse=True)[1]
    return (
        model,
        mds,
        fit_space(mds.transform(model.transform(faces.patches)), np.zeros_like(faces.quality), person_ids),
    )


@cache
def _compute_dataset_features(dataset: str, descriptor: str) -> DatasetFeatures:
    faces = _load_dataset(dataset)
    track_indices = np.arange(len(faces.person_names))
    if descriptor == "SFace":
        space = load_sface_space()
        vectors, noise = space.pool_embeddings(faces.embeddings, faces.quality, track_indices)
        return DatasetFeatures(2 - 2 * vectors @ vectors.T, space, vectors, noise)
    model, mds, space = _fit_classic_descriptor(descriptor)
    features = model.transform(faces.patches)
    vectors, noise = space.pool_embeddings(mds.transform(features), np.zeros_like(faces.quality), track_indices)
    return DatasetFeatures(compute_l1_distances(features, features) ** 2, space, vectors, noise)
