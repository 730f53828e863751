"""Eigenfaces (Turk and Pentland) as Kapoor et al. use them. Compare the features by L1 distance."""

from typing import NamedTuple

import numpy as np

from models.arrays import Floats
from models.decomposition import compute_principal_axes
from models.descriptors.preprocessing import standardize_rows

PATCH_PX = 64
MIN_EXPLAINED_VARIANCE = 0.95


class Eigenfaces(NamedTuple):
    """A PCA basis of standardized face patches."""

    mean: Floats  # (pixels,)
    axes: Floats  # (pixels, k)

    def transform(self, patches: Floats) -> Floats:
        """Project flattened grayscale `patches` (n, pixels) to features (n, k)."""
        return (standardize_rows(patches) - self.mean) @ self.axes


def fit_eigenfaces(patches: Floats) -> Eigenfaces:
    """Fit the fewest components that explain MIN_EXPLAINED_VARIANCE of flattened grayscale `patches` (n, pixels)."""
    standardized = standardize_rows(patches)
    mean = standardized.mean(axis=0)
    variances, axes = compute_principal_axes(standardized - mean)
    component_count = int(np.searchsorted(np.cumsum(variances), MIN_EXPLAINED_VARIANCE * variances.sum())) + 1
    return Eigenfaces(mean, np.ascontiguousarray(axes[:, :component_count]))
