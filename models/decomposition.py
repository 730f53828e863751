"""Principal component analysis and within-class residuals."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from models.arrays import Floats, Ints


def compute_leading_eigenvectors(gram: Floats) -> tuple[Floats, Floats]:
    """Return the eigenvalues (k,), descending, and eigenvectors (n, k) of the Gram matrix `gram` (n, n).

    Eigenvalues at the level of rounding error are omitted.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    threshold = np.maximum(1e-5 * eigenvalues.max(initial=0), 1e-10)
    indices = np.flatnonzero(eigenvalues > threshold)[::-1]
    return eigenvalues[indices], eigenvectors[:, indices]


def compute_principal_axes(centered: Floats) -> tuple[Floats, Floats]:
    """Return the variances (k,), descending, and unit principal axes (d, k) of the samples `centered` (n, d)."""
    if len(centered) > centered.shape[1]:
        eigenvalues, axes = compute_leading_eigenvectors(centered.T @ centered)
    else:
        eigenvalues, eigenvectors = compute_leading_eigenvectors(centered @ centered.T)
        axes = np.asarray(centered.T @ (eigenvectors / np.sqrt(eigenvalues)), np.float32)
    return eigenvalues / np.float32(len(centered)), axes


def estimate_principal_subspace(centered: Floats, max_dimensions: int) -> Floats:
    """Return an orthonormal basis (d, min(d, max_dimensions)) of the leading subspace of `centered` (n, d).

    Uses randomized subspace iteration. Unlike `compute_principal_axes`, the basis has full rank for any n.
    """
    if centered.shape[1] <= max_dimensions:
        return np.eye(centered.shape[1], dtype=np.float32)
    basis = np.random.default_rng(0).standard_normal((centered.shape[1], max_dimensions), np.float32)
    for _ in range(3):
        # Adding a multiple of `basis` fills the directions that a small sample leaves undetermined.
        basis = np.linalg.qr(centered.T @ (centered @ basis) + np.float32(1e-3) * basis)[0]
    return basis


def subtract_class_means(samples: Floats, class_ids: Ints, dtype: type[np.floating] = np.float32) -> NDArray[Any]:
    """Return each row of `samples` (n, d) minus the mean of its class in `class_ids` (n,), computed in `dtype`.

    For the result R, the within-class scatter matrix is R.T @ R.
    """
    _, class_indices, class_sizes = np.unique(class_ids, return_inverse=True, return_counts=True)
    sums = np.zeros((len(class_sizes), samples.shape[1]), dtype)
    np.add.at(sums, class_indices, samples)
    return np.asarray(samples - (sums / class_sizes[:, None])[class_indices], dtype)
