import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

from models.arrays import normalize_l2
from models.nullcat.training import (
    TrainingConfig,
    VariationalEmSolver,
    _build_weighted_design,
    _compute_sparse_scores,
    _solve_lasso_step,
    compute_weak_support,
    create_zero_classifiers,
    fit_classifiers,
    run_e_step,
)

CLASS_COUNT = 4
ALL_CLASSES = np.arange(CLASS_COUNT)


class WeakLabelProblem:
    """Per class, 1 labeled and 30 weakly labeled samples, a quarter of them mislabeled; and 200 impostors."""

    def __init__(self, seed=0):
        rng = np.random.default_rng(seed)
        centers = rng.normal(size=(CLASS_COUNT + 200, 32))
        count = 31 * CLASS_COUNT
        labels = np.arange(count) % CLASS_COUNT
        is_mislabeled = (rng.random(count) < 0.25) & (np.arange(count) >= CLASS_COUNT)
        true_ids = np.where(is_mislabeled, (labels + rng.integers(1, CLASS_COUNT, count)) % CLASS_COUNT, labels)
        true_ids = np.concatenate([true_ids, CLASS_COUNT + np.arange(200)])
        samples = normalize_l2(centers[true_ids] + 1.3 * rng.normal(size=(len(true_ids), 32)))
        self.test_class_ids = np.arange(400) % CLASS_COUNT
        test_samples = normalize_l2(centers[self.test_class_ids] + 1.3 * rng.normal(size=(400, 32)))
        self.design, self.test_design = samples[:count] @ samples.T, samples[:count] @ test_samples.T
        self.support = np.zeros((CLASS_COUNT, len(samples)), np.float32)
        self.support[:, :count] = np.where(labels == ALL_CLASSES[:, None], 0.96, 0.25)
        self.support[:, :CLASS_COUNT] = np.eye(CLASS_COUNT)

    def create_solver(self, initial=None, **config_fields):
        initial = initial or create_zero_classifiers(CLASS_COUNT, len(self.design))
        return VariationalEmSolver(self.design, self.support, TrainingConfig(**config_fields), initial)

    def measure_accuracy(self, classifiers):
        return np.mean(classifiers.compute_scores(self.test_design).argmax(axis=0) == self.test_class_ids)


def compute_log_probabilities(scores, support, null_fraction):
    """Return log p(y | x) and log p(g, y | x), each (3, samples), for y = positive, negative, null."""
    is_weak = (support > 0) & (support < 1)
    logits = np.array([scores / 2, -scores / 2, np.where(is_weak, 0, -np.inf)])
    log_prior = logits - logsumexp(logits, axis=0)
    null = null_fraction * is_weak
    with np.errstate(divide="ignore"):
        return log_prior, log_prior + np.log([support * (1 - null), (1 - support) * (1 - null), null])


def compute_data_term(scores, support, null_fraction=0.5):
    return logsumexp(compute_log_probabilities(scores, support.astype(float), null_fraction)[1], axis=0).sum()


def evaluate_e_step(scores, support, null_fraction):
    slopes, curvatures = np.empty((2, len(scores)), np.float32)
    return run_e_step(np.float32(scores), np.float32(support), null_fraction, slopes, curvatures), slopes, curvatures


@pytest.mark.parametrize("null_fraction", [0.0, 0.5, 0.75])
def test_e_step_matches_reference_equations(null_fraction):
    rng = np.random.default_rng(0)
    scores, support = rng.normal(0, 4, 200), rng.choice([0, 0.25, 0.9, 1], 200)
    log_prior, log_joint = compute_log_probabilities(scores, support, null_fraction)
    prior, posterior, signs = np.exp(log_prior), softmax(log_joint, axis=0), np.array([0.5, -0.5, 0])
    data_term, slopes, curvatures = evaluate_e_step(scores, support, null_fraction)
    assert data_term == pytest.approx(compute_data_term(scores, support, null_fraction), rel=1e-5)
    np.testing.assert_allclose(slopes, signs @ (posterior - prior), atol=1e-6)
    np.testing.assert_allclose(curvatures, signs**2 @ prior - (signs @ prior) ** 2, atol=1e-6)


def test_unlabeled_sample_contributes_zero():
    data_term, slopes, curvatures = evaluate_e_step([3.0], [np.nan], 0.5)
    assert (data_term, slopes[0], curvatures[0]) == (0, 0, 0)


def test_gradient_matches_finite_differences():
    problem = WeakLabelProblem()
    solver = problem.create_solver()
    solver.run_iteration(ALL_CLASSES)
    scores, support = solver.classifiers.compute_scores(problem.design)[0].astype(float), problem.support[0]
    expected = [
        (compute_data_term(scores + step, support) - compute_data_term(scores - step, support)) / 2e-5
        for step in 1e-5 * problem.design.astype(float)
    ]
    np.testing.assert_allclose(solver.compute_gradients(np.array([0]))[0], expected, atol=1e-3)


@pytest.mark.parametrize(("gamma", "null_fraction"), [(1, 0.5), (0.001, 0.75), (0.1, 0)])
def test_bound_is_non_decreasing(gamma, null_fraction):
    problem = WeakLabelProblem()
    solver, bounds = problem.create_solver(gamma=gamma, null_fraction=null_fraction), []
    for _ in range(25):
        scores = solver.classifiers.compute_scores(problem.design).astype(float)
        data_terms = [compute_data_term(scores[index], problem.support[index], null_fraction) for index in ALL_CLASSES]
        bounds.append(data_terms - np.sqrt(gamma) * np.abs(solver.classifiers.weights).sum(axis=1))
        np.testing.assert_allclose(solver.bounds, bounds[-1], rtol=1e-5)
        solver.run_iteration(ALL_CLASSES)
    assert np.diff(bounds, axis=0).min() > -1e-4
    assert (bounds[-1] > bounds[0] + 50).all()


def test_sparsity_increases_with_gamma():
    problem = WeakLabelProblem()
    non_zero_counts = [
        np.count_nonzero(fit_classifiers(problem.design, problem.support, TrainingConfig(gamma)).weights)
        for gamma in (0.01, 1)
    ]
    assert 0 < non_zero_counts[1] < non_zero_counts[0] < 0.25 * CLASS_COUNT * len(problem.design)


def test_solution_is_a_fixed_point_of_the_published_updates():
    solver = WeakLabelProblem().create_solver(gamma=0.25)
    for _ in range(200):
        solver.run_iteration(ALL_CLASSES)
    weights, gradients = solver.classifiers.weights, solver.compute_gradients(ALL_CLASSES)
    is_active = weights != 0
    expected_precisions = 0.5 / np.abs(weights[is_active])  # Eq. 13.
    np.testing.assert_allclose(gradients[is_active], expected_precisions * weights[is_active], atol=0.01)  # Eq. 14.
    assert np.abs(gradients[~is_active]).max() < 0.51


@pytest.mark.parametrize("null_fraction", [0.5, 0.75])
def test_weak_labels_improve_accuracy_after_200_iterations(null_fraction):
    problem = WeakLabelProblem()
    config = TrainingConfig(gamma=0.1, null_fraction=null_fraction, max_iterations=200, tolerance=-1)
    labels_only = np.where(np.isin(problem.support, [0, 1]), problem.support, np.nan)
    assert problem.measure_accuracy(fit_classifiers(problem.design, labels_only, config)) < 0.9
    assert problem.measure_accuracy(fit_classifiers(problem.design, problem.support, config)) > 0.95


def test_warm_start_converges_in_one_iteration():
    problem = WeakLabelProblem()
    solution = fit_classifiers(problem.design, problem.support, TrainingConfig())
    assert len(problem.create_solver().run_iteration(ALL_CLASSES)) == CLASS_COUNT
    assert len(problem.create_solver(solution).run_iteration(ALL_CLASSES)) == 0


def test_weak_label_at_the_base_rate_has_neutral_support():
    assert compute_weak_support(np.float32([0.02, 0.53]), np.float32(0.02)) == pytest.approx([0.5, 0.982], abs=1e-3)


def test_compiled_design_functions_match_numpy_indexing():
    rng = np.random.default_rng(0)
    design, active_set, samples = rng.random((9, 30), np.float32), np.array([7, 0, 4]), np.arange(1, 30, 3)
    scales, weights = rng.random(len(samples), np.float32), np.array([0.5, 0, -2], np.float32)
    with_bias = np.vstack([design[active_set], np.ones(30)])
    assert _build_weighted_design(design, active_set, samples, scales) == pytest.approx(with_bias[:, samples] * scales)
    expected_scores = weights @ design[active_set] + 0.25
    assert _compute_sparse_scores(design, active_set, weights, 0.25) == pytest.approx(expected_scores, abs=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_lasso_step_matches_scipy_minimize(seed):
    rng, l1_penalty = np.random.default_rng(seed), 3.0
    factor, gradient = rng.normal(size=(20, 8)), 4 * rng.normal(size=8)
    hessian, weights = factor.T @ factor, rng.normal(0, 0.2, 8).astype(np.float32)

    def compute_loss(parts):
        """Each new weight is a positive part minus a negative part, which makes the penalty smooth."""
        step = parts[:8] - parts[8:] - weights
        return step @ hessian @ step / 2 - gradient @ step + l1_penalty * parts.sum()

    optimum = minimize(compute_loss, np.zeros(16), bounds=[(0, None)] * 16, tol=1e-12).x
    new_weights = weights + _solve_lasso_step(hessian, gradient.copy(), weights, l1_penalty)
    assert new_weights == pytest.approx(optimum[:8] - optimum[8:], abs=2e-3)
    assert 0 < np.count_nonzero(new_weights) < 8
