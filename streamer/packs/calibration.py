"""Calibration: the mapping from a pack's stored embeddings to the vectors and likelihood ratios of a learner."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from models.arrays import Floats, Ints
from models.embedding.space import EmbeddingSpace
from models.learning.interface import NO_PERSON

SFACE_CALIBRATION_PATH = Path(__file__).with_name("sface_space.npz")
MAX_SAMPLE_FACES = 2000  # A fit on this many faces takes at most a few seconds.
MAX_LABELED_PAIRS = 20_000


class CalibrationSample(NamedTuple):
    """A subset of a library's tracks, indexed from 0, with all their faces. Labeled tracks are the most informative.

    Attributes:
        embeddings: (faces, D) raw embeddings.
        quality: (faces, 4) quality features.
        track_indices: (faces,) track of each face. Every track has at least one face.
        person_ids: (tracks,) label of each track, or NO_PERSON.
        cannot_link_pairs: (m, 2) indices of co-occurring tracks.
    """

    embeddings: Floats
    quality: Floats
    track_indices: Ints
    person_ids: Ints
    cannot_link_pairs: Ints


class FeatureTransform(Protocol):
    """A fitted step between stored embeddings and the embedding space."""

    def transform(self, embeddings: Floats, quality: Floats) -> Floats:
        """Map (faces, D) raw `embeddings` with (faces, 4) `quality` to the (faces, d) input of the space."""

    def to_arrays(self) -> dict[str, Floats]:
        """Return the parameters by name. The names are part of the library format."""


@dataclass(frozen=True)
class Calibration:
    """An embedding space, with the transform that precedes it, if any."""

    space: EmbeddingSpace
    feature_transform: FeatureTransform | None = None

    def pool_embeddings(self, embeddings: Floats, quality: Floats, track_indices: Ints) -> tuple[Floats, Floats]:
        """Pool the faces of each track into one vector.

        Args:
            embeddings: (faces, D) raw embeddings.
            quality: (faces, 4) quality features.
            track_indices: (faces,) track of each face, from 0.

        Returns:
            (tracks, d) unit vectors and their (tracks,) noise.
        """
        features = self.feature_transform.transform(embeddings, quality) if self.feature_transform else embeddings
        return self.space.pool_embeddings(features, quality, track_indices)

    def to_bytes(self) -> bytes:
        """Serialize to a NumPy archive, which `Calibrator.load` reads."""
        arrays = self.space.to_arrays() | (self.feature_transform.to_arrays() if self.feature_transform else {})
        buffer = io.BytesIO()
        np.savez(buffer, allow_pickle=False, **arrays)
        return buffer.getvalue()


class Calibrator(Protocol):
    """Creates the calibrations of one pack. It needs none of the pack's model files."""

    @property
    def is_adaptive(self) -> bool:
        """Whether to call `fit` again as the library's tracks and labels grow."""

    def create_initial(self) -> Calibration:
        """Return the calibration of a library that has not been fitted."""

    def fit(self, sample: CalibrationSample) -> Calibration:
        """Fit a calibration to the tracks, labels and cannot-links in `sample`. The result is deterministic."""

    def load(self, data: bytes) -> Calibration:
        """Deserialize the result of `Calibration.to_bytes`."""


@dataclass(frozen=True)
class PretrainedCalibrator:
    """Calibrator of an embedder whose space was fitted in advance and is stored at `path`."""

    path: Path
    is_adaptive = False

    def create_initial(self) -> Calibration:
        """Return the pretrained calibration."""
        return self.load(self.path.read_bytes())

    def fit(self, sample: CalibrationSample) -> Calibration:
        """Return the pretrained calibration, ignoring `sample`."""
        return self.create_initial()

    def load(self, data: bytes) -> Calibration:
        """Deserialize `data`, a result of `Calibration.to_bytes`."""
        return Calibration(EmbeddingSpace.from_arrays(read_arrays(data)))


def read_arrays(data: bytes) -> dict[str, Floats]:
    """Return the arrays of the NumPy archive `data` by name."""
    with np.load(io.BytesIO(data)) as archive:
        return dict(archive)


def select_impostor_pairs(sample: CalibrationSample) -> Ints:
    """Return (m, 2) indices of tracks that have different labels, or that co-occur and do not share a label."""
    labeled_indices = np.flatnonzero(sample.person_ids != NO_PERSON)
    pair_count = min(len(labeled_indices) ** 2, MAX_LABELED_PAIRS)
    labeled_pairs = np.random.default_rng(0).choice(labeled_indices, (pair_count, 2))
    pairs = np.unique(np.sort(np.vstack([labeled_pairs, sample.cannot_link_pairs]), axis=1), axis=0)
    first_ids, second_ids = sample.person_ids[pairs.T]
    return np.asarray(pairs[(first_ids != second_ids) | (first_ids == NO_PERSON)])
