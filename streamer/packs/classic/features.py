"""Transforms the classic pack's stored embeddings into vectors that are short enough for a learner.

The daemon loads this module. `patches` needs OpenCV and numba, so it is imported only for the descriptors that use it.
"""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from models.arrays import Floats
from models.descriptors.pca import DimensionalityReduction, apply_whitening

if TYPE_CHECKING:
    from streamer.packs.classic.patches import PatchModel

WHITENING_PATH = Path(__file__).with_name("classic_whitening.npz")
# The stored array names, in the order of the fields of `DimensionalityReduction`. They are part of the library format.
_REDUCTION_ARRAY_NAMES = ("reduction_centre", "reduction_axes", "reduction_gains", "reduction_signs")


@dataclass(frozen=True)
class ClassicFeatureTransform:
    """The `FeatureTransform` of the classic pack. `patch_model` is None for "lbp", and until it can be fitted."""

    descriptor: str
    patch_model: PatchModel | None
    reduction: DimensionalityReduction

    def transform(self, embeddings: Floats, quality: Floats) -> Floats:
        """Map raw `embeddings` (n, D) with `quality` (n, 4) to (n, reduction.dimensions)."""
        return self.reduction.transform(compute_features(self.descriptor, self.patch_model, embeddings), quality)

    def to_arrays(self) -> dict[str, Floats]:
        """Return the parameters by their stored names."""
        arrays = dict(zip(_REDUCTION_ARRAY_NAMES, self.reduction, strict=True))
        return arrays | (self.patch_model.to_arrays() if self.patch_model else {})

    @classmethod
    def from_arrays(cls, descriptor: str, arrays: Mapping[str, Floats]) -> Self:
        """Create the transform for `descriptor` from the output of `to_arrays`. Other keys in `arrays` are ignored."""
        patch_model = None
        if any(name.startswith("patch_") for name in arrays):
            from streamer.packs.classic.patches import PatchModel

            patch_model = PatchModel.from_arrays(descriptor, arrays)
        return cls(descriptor, patch_model, DimensionalityReduction(*(arrays[name] for name in _REDUCTION_ARRAY_NAMES)))


def compute_features(descriptor: str, patch_model: PatchModel | None, embeddings: Floats) -> Floats:
    """Return the centered features of raw `embeddings` (n, D): those of `patch_model`, or else whitened LBP."""
    return patch_model.transform(embeddings) if patch_model else compute_whitened_lbp(descriptor, embeddings)


def compute_whitened_lbp(descriptor: str, embeddings: Floats) -> Floats:
    """Return whitened LBP descriptors of raw `embeddings` (n, D), which are patches unless `descriptor` is "lbp"."""
    if descriptor != "lbp":
        from streamer.packs.classic.patches import compute_patch_lbp

        embeddings = compute_patch_lbp(embeddings)
    return apply_whitening(embeddings, load_whitening())


@functools.cache
def load_whitening() -> dict[str, Floats]:
    """Return the pretrained parameters for `apply_whitening`."""
    with np.load(WHITENING_PATH) as archive:
        return {name: array.astype(np.float32) for name, array in archive.items()}
