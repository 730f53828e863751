"""The calibrator of a custom pack. It is a separate module because fitting imports SciPy."""

import numpy as np

from models.arrays import Floats
from models.embedding.calibration import fit_space
from models.embedding.space import CosineDistribution, EmbeddingSpace, create_constant_noise_space
from models.learning.interface import NO_PERSON
from streamer.packs.calibration import Calibration, CalibrationSample, read_arrays, select_impostor_pairs


class ConstantTransform:
    """Maps every embedding to one point. Used before the first fit, when even the dimension is unknown."""

    ARRAY_NAME = "unfitted"

    def transform(self, embeddings: Floats, quality: Floats) -> Floats:
        """Return (faces, 1) ones for the (faces, D) `embeddings`. `quality` is unused."""
        return np.ones((len(embeddings), 1), np.float32)

    def to_arrays(self) -> dict[str, Floats]:
        """Return an empty array whose name identifies this transform in a stored calibration."""
        return {self.ARRAY_NAME: np.zeros(0, np.float32)}


class CustomCalibrator:
    """Calibrator of an unknown embedder, whose space is fitted to the library."""

    is_adaptive = True

    def create_initial(self) -> Calibration:
        """Return a placeholder calibration under which no two tracks are clustered."""
        # All cosines are 1, which is within one standard deviation of the impostor mean.
        distribution = CosineDistribution(
            impostor_mean=0.99, impostor_std=0.1, impostor_std_slope=0, look_alike_fraction=0.01, genuine_std=0.1
        )
        space = create_constant_noise_space(np.ones((1, 1), np.float32), 0.1, distribution)
        return Calibration(space, ConstantTransform())

    def fit(self, sample: CalibrationSample) -> Calibration:
        """Fit an embedding space to the raw embeddings, labels and cannot-links in `sample`."""
        # Each unlabeled track counts as a separate identity.
        placeholder_ids = -1 - np.arange(len(sample.person_ids))
        identity_ids = np.where(sample.person_ids == NO_PERSON, placeholder_ids, sample.person_ids)
        first_face_indices = np.unique(sample.track_indices, return_index=True)[1]
        impostor_pairs = first_face_indices[select_impostor_pairs(sample)]
        space = fit_space(sample.embeddings, sample.quality, identity_ids[sample.track_indices], impostor_pairs)
        return Calibration(space)

    def load(self, data: bytes) -> Calibration:
        """Deserialize `data`, a result of `Calibration.to_bytes`."""
        arrays = read_arrays(data)
        feature_transform = ConstantTransform() if ConstantTransform.ARRAY_NAME in arrays else None
        return Calibration(EmbeddingSpace.from_arrays(arrays), feature_transform)
