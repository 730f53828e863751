"""One-vs-rest kernel logistic regression with a null category, trained by variational EM with IRLS.

A sample with score f is positive, negative or null in the proportions exp(f/2) : exp(-f/2) : 1. The null category is
thus a band around the decision boundary, and its probability never exceeds 1/3.

The target of a sample is one number, its `support`: 1 or 0 for a labeled sample, which is never null; a value
between them for a weak label, the paper's mu+ / (mu+ + mu-); NaN for an unlabeled sample.

The exponential hyperprior on the weight variances integrates to the penalty sqrt(gamma) |w|. Alternating its E-step
(eq. 13) with ridge steps reaches zero weights only in the limit, so each IRLS step solves for that limit directly, by
coordinate descent. A step involves only an active set of weights, which keeps the Hessian small.
"""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from models.arrays import Doubles, Floats, Ints
from models.jit import jit

KernelName = Literal["linear", "gaussian"]

GAUSSIAN_RATE = 0.5  # The Gaussian kernel is exp(-rate * squared distance).
MAX_ABS_SCORE = 60.0  # Probabilities saturate in float32 below this score, and exp does not overflow.
MAX_ENTERING_WEIGHTS = 32  # Zero weights that can become active in one step.
MAX_ACTIVE_WEIGHTS = 256
MAX_DESCENT_SWEEPS = 50
MAX_LINE_SEARCH_STEPS = 12
# Samples below this fraction of the largest curvature are left out of the Hessian. Most have a large margin.
MIN_CURVATURE_FRACTION = 2e-3


@dataclass(frozen=True)
class TrainingConfig:
    """Hyperparameters of `fit_classifiers`."""

    gamma: float = 1.0  # Rate of the hyperprior. A larger value gives fewer non-zero weights.
    null_fraction: float = 0.5  # The paper's mu0.
    max_iterations: int = 30
    tolerance: float = 1e-3  # A class has converged when an iteration raises its bound by less than this fraction.


class Classifiers(NamedTuple):
    """One linear classifier on kernel values per class."""

    weights: Floats  # (classes, basis)
    biases: Floats  # (classes,)

    def compute_scores(self, design: Floats) -> Floats:
        """Return the one-vs-rest log odds (classes, samples) for the kernel values `design` (basis, samples)."""
        scores: Floats = self.weights @ design
        scores += self.biases[:, None]
        return scores


def create_zero_classifiers(class_count: int, basis_size: int) -> Classifiers:
    """Return classifiers whose weights and biases are all zero."""
    return Classifiers(np.zeros((class_count, basis_size), np.float32), np.zeros(class_count, np.float32))


def compute_kernel_matrix(name: KernelName, first: Floats, second: Floats) -> Floats:
    """Return the kernel values (n, m) between the unit vectors `first` (n, d) and `second` (m, d)."""
    return cosines_to_kernel(name, first @ second.T)


def cosines_to_kernel(name: KernelName, cosines: Floats) -> Floats:
    """Convert `cosines` to values of the kernel `name` in place, and return them."""
    if name == "gaussian":
        cosines -= 1
        cosines *= 2 * GAUSSIAN_RATE
        np.exp(cosines, out=cosines)
    return cosines


def compute_weak_support(accuracy: Floats, base_rate: Floats | float) -> Floats:
    """Return the support of a weak label with `accuracy`, for a class with the prior probability `base_rate`.

    Eq. 6 needs p(label | class), while an accuracy is p(class | label). Bayes' rule converts between them.
    """
    positive, negative = accuracy * (1 - base_rate), (1 - accuracy) * base_rate
    return np.asarray(np.clip(positive / (positive + negative), 1e-3, 1 - 1e-3), np.float32)


def fit_classifiers(
    design: Floats, support: Floats, config: TrainingConfig, initial: Classifiers | None = None
) -> Classifiers:
    """Train on kernel values `design` (basis, samples) and `support` (classes, samples), from `initial` or zero."""
    solver = VariationalEmSolver(design, support, config, initial or create_zero_classifiers(len(support), len(design)))
    unconverged_classes = np.arange(len(support))
    for _ in range(config.max_iterations):
        if not len(unconverged_classes):
            break
        unconverged_classes = solver.run_iteration(unconverged_classes)
    return solver.classifiers


class VariationalEmSolver:
    """The state of EM. The arguments are those of `fit_classifiers`.

    Attributes:
        classifiers: The current solution.
        bounds: (classes,) the bound of eq. 9 at the optimal q(y) and q(alpha), up to a constant.
    """

    def __init__(self, design: Floats, support: Floats, config: TrainingConfig, initial: Classifiers) -> None:
        self.classifiers = Classifiers(initial.weights.copy(), initial.biases.copy())
        self._design = design
        self._support = support
        self._config = config
        self._l1_penalty = math.sqrt(config.gamma)
        self._scores = initial.compute_scores(design)
        self._slopes = np.empty_like(self._scores)
        self._curvatures = np.empty_like(self._scores)
        self.bounds = np.array(
            [self._evaluate_bound(index, self._scores[index], initial.weights[index]) for index in range(len(support))]
        )

    def compute_gradients(self, class_indices: Ints) -> Floats:
        """Return the gradient (len(class_indices), basis) of the data term with respect to the weights."""
        return self._slopes[class_indices] @ self._design.T

    def run_iteration(self, class_indices: Ints) -> Ints:
        """Run one M-step and one E-step for `class_indices`. Return those that have not converged."""
        previous_bounds = self.bounds[class_indices]
        for class_index, gradient in zip(class_indices, self.compute_gradients(class_indices), strict=True):
            self._update_classifier(class_index, gradient)
        improvements = self.bounds[class_indices] - previous_bounds
        unconverged_classes: Ints = class_indices[improvements > self._config.tolerance * np.abs(previous_bounds)]
        return unconverged_classes

    def _evaluate_bound(self, class_index: int, scores: Floats, weights: Floats) -> float:
        """Run the E-step at `scores`, which overwrites the class's slopes and curvatures, and return the bound."""
        slopes, curvatures = self._slopes[class_index], self._curvatures[class_index]
        data_term = run_e_step(scores, self._support[class_index], self._config.null_fraction, slopes, curvatures)
        return data_term - self._l1_penalty * float(np.abs(weights).sum(dtype=np.float64))

    def _update_classifier(self, class_index: int, gradient: Floats) -> None:
        """Take a Newton step, with a backtracking line search on the bound."""
        weights, scores = self.classifiers.weights[class_index], self._scores[class_index]
        active_set = _select_active_set(weights, gradient, self._l1_penalty)
        weight_step, bias_step = self._compute_newton_step(class_index, active_set, gradient[active_set])
        score_step = _compute_sparse_scores(self._design, active_set, weight_step, bias_step)
        for attempt in range(MAX_LINE_SEARCH_STEPS):
            step_size = 0.5**attempt
            new_weights, new_scores = weights[active_set] + step_size * weight_step, scores + step_size * score_step
            if (bound := self._evaluate_bound(class_index, new_scores, new_weights)) >= self.bounds[class_index]:
                weights[active_set], scores[:], self.bounds[class_index] = new_weights, new_scores, bound
                self.classifiers.biases[class_index] += step_size * bias_step
                return
        self._evaluate_bound(class_index, scores, weights)  # Restores the slopes and curvatures.

    def _compute_newton_step(self, class_index: int, active_set: Ints, gradient: Floats) -> tuple[Floats, float]:
        """Return the steps of the active weights and of the bias, which has no prior and is eliminated first."""
        curvatures = self._curvatures[class_index]
        samples = np.flatnonzero(curvatures >= MIN_CURVATURE_FRACTION * curvatures.max())
        weighted_design = _build_weighted_design(self._design, active_set, samples, np.sqrt(curvatures[samples]))
        hessian = (weighted_design @ weighted_design.T).astype(np.float64)
        hessian[np.diag_indices_from(hessian)] += 1e-5 * hessian.diagonal() + 1e-6
        bias_coupling = hessian[-1, :-1] / hessian[-1, -1]
        bias_gradient = float(self._slopes[class_index].sum())
        weight_step = _solve_lasso_step(
            hessian[:-1, :-1] - np.outer(bias_coupling, hessian[-1, :-1]),
            gradient - bias_coupling * bias_gradient,
            self.classifiers.weights[class_index, active_set],
            self._l1_penalty,
        )
        return weight_step, float(bias_gradient / hessian[-1, -1] - bias_coupling @ weight_step)


@jit
def run_e_step(scores: Floats, support: Floats, null_fraction: float, slopes: Floats, curvatures: Floats) -> float:
    """Run the E-step (eq. 11), and return the data term of the bound (eq. 9) at the optimal q(y).

    Writes its derivative with respect to each score (eq. 14) to `slopes`, and the IRLS weights to `curvatures`. All
    arrays have the shape (samples,).
    """
    total = 0.0
    for sample in range(len(scores)):
        target = float(support[sample])
        if math.isnan(target):
            slopes[sample] = curvatures[sample] = 0.0
            continue
        null = 1.0 if 0.0 < target < 1.0 else 0.0
        positive = math.exp(0.5 * min(max(scores[sample], -MAX_ABS_SCORE), MAX_ABS_SCORE))
        negative = 1.0 / positive
        prior_sum = positive + negative + null
        joint_positive = (1.0 - null_fraction * null) * target * positive
        joint_negative = (1.0 - null_fraction * null) * (1.0 - target) * negative
        joint_sum = joint_positive + joint_negative + null_fraction * null
        prior_mean = (positive - negative) / prior_sum
        slopes[sample] = 0.5 * ((joint_positive - joint_negative) / joint_sum - prior_mean)
        curvatures[sample] = (1.0 + 0.25 * null * (positive + negative)) / (prior_sum * prior_sum)
        total += math.log(joint_sum / prior_sum)
    return total


def _select_active_set(weights: Floats, gradient: Floats, l1_penalty: float) -> Ints:
    """Return the indices of the non-zero weights, and of the zero weights whose gradient most exceeds the penalty."""
    non_zero = np.flatnonzero(weights)
    magnitudes = np.abs(gradient)
    violators = np.flatnonzero((magnitudes > l1_penalty) & (weights == 0))
    entering_count = min(MAX_ENTERING_WEIGHTS, max(MAX_ACTIVE_WEIGHTS - len(non_zero), 0))
    return np.concatenate([non_zero, violators[np.argsort(-magnitudes[violators])[:entering_count]]])


@jit
def _build_weighted_design(design: Floats, active_set: Ints, samples: Ints, scales: Floats) -> Floats:
    """Return the submatrix of `design` with a last row of ones for the bias, its columns multiplied by `scales`."""
    weighted = np.empty((len(active_set) + 1, len(samples)), np.float32)
    for column in range(len(samples)):
        weighted[len(active_set), column] = scales[column]
    for row in range(len(active_set)):
        values = design[active_set[row]]
        for column in range(len(samples)):
            weighted[row, column] = values[samples[column]] * scales[column]
    return weighted


@jit
def _compute_sparse_scores(design: Floats, active_set: Ints, weights: Floats, bias: float) -> Floats:
    """Return weights @ design[active_set] + bias."""
    scores = np.full(design.shape[1], bias, np.float32)
    for row in range(len(active_set)):
        values, weight = design[active_set[row]], weights[row]
        if weight != 0:
            for sample in range(len(scores)):
                scores[sample] += weight * values[sample]
    return scores


@jit
def _solve_lasso_step(hessian: Doubles, gradient: Doubles, weights: Floats, l1_penalty: float) -> Floats:
    """Return the d that maximizes gradient.d - d.hessian.d / 2 - l1_penalty |weights + d|. Overwrites `gradient`."""
    step = np.zeros(len(weights), np.float32)
    for _ in range(MAX_DESCENT_SWEEPS):
        max_change = 0.0
        for row in range(len(weights)):
            diagonal, current = hessian[row, row], weights[row] + step[row]
            correlation = gradient[row] + diagonal * current
            optimum = math.copysign(max(abs(correlation) - l1_penalty, 0.0), correlation) / diagonal
            if optimum != current:
                step[row] = optimum - weights[row]
                for column in range(len(weights)):
                    gradient[column] -= hessian[row, column] * (optimum - current)
                max_change = max(max_change, diagonal * abs(optimum - current))
        if max_change < 1e-3 * l1_penalty:
            break
    return step
