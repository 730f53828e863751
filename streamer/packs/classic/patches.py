"""Descriptors of stored 64x64 patches: eigenfaces and projection trees, which are fitted to each library."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from models.arrays import Floats
from models.descriptors.eigenfaces import PATCH_PX, Eigenfaces, fit_eigenfaces
from models.descriptors.lbp import compute_lbp_descriptor
from models.descriptors.mds import LandmarkMds, fit_landmark_mds
from models.descriptors.rptrees import ProjectionForest, fit_forest
from streamer.packs.classic.alignment import FACE_GEOMETRY

MAX_MDS_LANDMARKS = 300

# The stored array names of each component, in the order of its fields. They are part of the library format.
_ARRAY_NAMES: dict[type, tuple[str, ...]] = {
    Eigenfaces: ("patch_mean", "patch_axes"),
    ProjectionForest: ("patch_directions", "patch_thresholds", "patch_weights"),
    LandmarkMds: ("patch_landmarks", "patch_mean_distances", "patch_projection"),
}


@dataclass(frozen=True)
class PatchModel:
    """Eigenfaces or projection trees, followed by landmark MDS."""

    basis: Eigenfaces | ProjectionForest
    mds: LandmarkMds

    def transform(self, patches: Floats) -> Floats:
        """Map `patches` (n, pixels) to vectors (n, k) whose squared distances approximate L1 feature distances."""
        return self.mds.transform(_compute_symmetric_features(self.basis, patches))

    def to_arrays(self) -> dict[str, Floats]:
        """Return the parameters by their stored names."""
        names = _ARRAY_NAMES[type(self.basis)] + _ARRAY_NAMES[LandmarkMds]
        return dict(zip(names, (*self.basis, *self.mds), strict=True))

    @classmethod
    def from_arrays(cls, descriptor: str, arrays: Mapping[str, Floats]) -> Self:
        """Create the model for `descriptor` from the output of `to_arrays`. Other keys in `arrays` are ignored."""
        basis_type = Eigenfaces if descriptor == "eigenfaces" else ProjectionForest
        basis = basis_type(*(arrays[name] for name in _ARRAY_NAMES[basis_type]))
        return cls(basis, LandmarkMds(*(arrays[name] for name in _ARRAY_NAMES[LandmarkMds])))


def fit_patch_model(descriptor: str, patches: Floats, rng: np.random.Generator) -> PatchModel | None:
    """Fit "eigenfaces" or "rptrees" to `patches` (n, pixels). Return None if the patches are all equal.

    At most half of the patches are used, so that statistics measured on all of them also hold for later faces.
    """
    training_patches = patches[rng.permutation(len(patches))[: min(len(patches) // 2, MAX_MDS_LANDMARKS)]]
    augmented = np.vstack([training_patches, _flip_patches(training_patches)])
    basis = fit_eigenfaces(augmented) if descriptor == "eigenfaces" else fit_forest(augmented, rng)
    mds = fit_landmark_mds(_compute_symmetric_features(basis, training_patches))
    return PatchModel(basis, mds) if mds.projection.size else None


def compute_patch_lbp(patches: Floats) -> Floats:
    """Return the LBP descriptors (n, D) of `patches` (n, pixels), enlarged to the size of an aligned crop."""
    crops = (
        cv2.resize(patch.reshape(PATCH_PX, PATCH_PX), FACE_GEOMETRY.size_px, interpolation=cv2.INTER_CUBIC)
        for patch in patches
    )
    return np.stack([compute_lbp_descriptor(np.asarray(crop, np.float32)) for crop in crops])


def _flip_patches(patches: Floats) -> Floats:
    return patches.reshape(-1, PATCH_PX, PATCH_PX)[..., ::-1].reshape(patches.shape)


def _compute_symmetric_features(basis: Eigenfaces | ProjectionForest, patches: Floats) -> Floats:
    """Average the features of each patch and of its flip, which cancels much of the effect of yaw and side lighting."""
    return (basis.transform(patches) + basis.transform(_flip_patches(patches))) / np.float32(2)
