"""The Gaussian process (GP) kernel, and an incrementally updated inverse of the kernel matrix."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import blas, cholesky, lapack
from scipy.sparse import csc_array

from models.arrays import Doubles, Floats, Ints

NOISE_VARIANCE = 0.1  # The paper's sigma^2, which it sets to 1e-10.

type KernelFunction = Callable[[Ints, Ints], Floats]  # From n and m sample indices to their covariances (n, m).


def compute_rbf_kernel(squared_distances: Floats, mean_squared_distance: float) -> Floats:
    """Return exp(-squared_distances / mean_squared_distance), the kernel of the paper's section 3.1."""
    return np.asarray(np.exp(squared_distances * np.float32(-1 / mean_squared_distance)))


class PrecisionMatrix:
    """(K + sigma^2 I)^-1 over a changing set of m samples. Adding or removing one costs O(m^2).

    Attributes:
        members: (m,) sample indices, in the order of `matrix`.
        matrix: (m, m) the inverse.
    """

    def __init__(self, kernel: KernelFunction) -> None:
        self.members = np.zeros(0, np.int64)
        self.matrix: Doubles = np.zeros((0, 0))
        self._kernel = kernel

    def set_members(self, samples: Ints) -> None:
        """Make the unique `samples` the members. Existing members keep their order, and new ones are appended."""
        self.remove_members(np.setdiff1d(self.members, samples, assume_unique=True))
        self._append_members(np.setdiff1d(samples, self.members, assume_unique=True))

    def remove_members(self, samples: Ints) -> None:
        """Remove those of `samples` that are members."""
        if len(samples) and (is_removed := np.isin(self.members, samples)).any():
            inverse_factor = _invert_cholesky(self.matrix[np.ix_(is_removed, is_removed)])
            update = inverse_factor @ self.matrix[np.ix_(is_removed, ~is_removed)]
            self.members = self.members[~is_removed]
            self.matrix = self.matrix[np.ix_(~is_removed, ~is_removed)] - update.T @ update

    def compute_weights(self, class_indices: Ints, class_count: int) -> Floats:
        """Return the dual weights (class_count, m) for members with `class_indices` (m,).

        Their product with a sample's kernel values is its GP mean for each class.
        """
        count = len(class_indices)
        indicators = csc_array((np.ones(count), class_indices, np.arange(count + 1)), (class_count, count))
        return np.asarray(indicators @ self.matrix, np.float32)

    def compute_influence(self, sample: int, targets: Ints) -> Doubles:
        """Return the change (n,) in the GP mean of `targets` per unit residual at `sample`, if it became a member."""
        samples = np.array([sample])
        cross_covariance = self._kernel(self.members, samples)[:, 0]
        coefficients = self.matrix @ cross_covariance
        explained = self._kernel(targets, self.members) @ coefficients.astype(np.float32)
        variance = self._kernel(samples, samples)[0, 0] + NOISE_VARIANCE - cross_covariance @ coefficients
        return np.asarray((self._kernel(targets, samples)[:, 0] - explained) / variance, np.float64)

    def _append_members(self, samples: Ints) -> None:
        if not len(samples):
            return
        old_count = len(self.members)
        cross_covariance = self._kernel(self.members, samples).astype(np.float64)
        coefficients = self.matrix @ cross_covariance
        schur_complement = self._kernel(samples, samples) - cross_covariance.T @ coefficients
        schur_complement[np.diag_indices(len(samples))] += NOISE_VARIANCE
        inverse_factor = _invert_cholesky(schur_complement)
        update = np.hstack([blas.dtrmm(-1.0, inverse_factor, coefficients.T, lower=True), inverse_factor])
        matrix = update.T @ update
        matrix[:old_count, :old_count] += self.matrix
        self.members, self.matrix = np.concatenate([self.members, samples]), matrix


def _invert_cholesky(covariance: Doubles) -> Doubles:
    """Return the lower triangular R with R.T @ R = inverse(covariance). Overwrites `covariance`."""
    factor = cholesky(covariance.T, lower=True, overwrite_a=True, check_finite=False)
    return np.asarray(lapack.dtrtri(factor, lower=True, overwrite_c=True)[0])
