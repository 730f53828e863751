import itertools

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from models.gp.inference import DEFAULT_TEMPERATURE, compute_cavity_means, compute_information_gain, infer_posteriors
from models.gp.precision import NOISE_VARIANCE, PrecisionMatrix, compute_rbf_kernel
from models.learning.constraints import CANNOT_LINK_LOG_POTENTIAL, MUST_LINK_LOG_POTENTIAL, Edges
from models.learning.interface import NO_PERSON
from models.supervised.posterior import MAX_LOG_ODDS, CandidateClasses, PosteriorSolver, compute_entropies

CLASS_COUNT = 3


class GaussianMixtureProblem:
    """Points around three centers. Node i has the class i % 3, and the first three nodes are labeled."""

    def __init__(self, seed, node_count=9, std=0.8, pairs=()):
        rng = np.random.default_rng(seed)
        self.nodes = np.arange(node_count)
        self.class_ids = self.nodes % CLASS_COUNT
        points = rng.normal(size=(CLASS_COUNT, 8))[self.class_ids] + std * rng.normal(size=(node_count, 8))
        squared_distances = cdist(points, points, "sqeuclidean").astype(np.float32)
        self.gram = compute_rbf_kernel(squared_distances, squared_distances.mean())
        self.covariance = self.gram + NOISE_VARIANCE * np.eye(node_count)
        pairs = np.array(pairs, np.int64).reshape(-1, 2)
        is_same_class = self.class_ids[pairs[:, 0]] == self.class_ids[pairs[:, 1]]
        self.edges = Edges(pairs, np.where(is_same_class, MUST_LINK_LOG_POTENTIAL, CANNOT_LINK_LOG_POTENTIAL))

    def get_kernel_block(self, first_nodes, second_nodes):
        return self.gram[np.ix_(first_nodes, second_nodes)]

    def build_precision(self, members):
        precision = PrecisionMatrix(self.get_kernel_block)
        precision.set_members(members)
        return precision

    def compute_means(self, labeled_nodes, labels):
        covariance = self.covariance[np.ix_(labeled_nodes, labeled_nodes)]
        return self.gram[:, labeled_nodes] @ np.linalg.solve(covariance, np.eye(CLASS_COUNT + 1)[labels])

    def build_inputs(self, labeled_nodes=(0, 1, 2), labels=(0, 1, 2)):
        """Return the candidates, and their GP means conditioned on `labels`."""
        labeled_nodes, labels = list(labeled_nodes), list(labels)
        class_ids = np.tile(np.arange(max(labels) + 1), (len(self.nodes), 1))
        class_ids[labeled_nodes] = NO_PERSON
        class_ids[labeled_nodes, 0] = labels
        is_labeled = np.isin(self.nodes, labeled_nodes)
        candidates = CandidateClasses(class_ids, np.full(class_ids.shape, MAX_LOG_ODDS), is_labeled, self.edges)
        return candidates, np.take_along_axis(self.compute_means(labeled_nodes, labels), class_ids, axis=1)

    def infer_unlabeled(self, **options):
        precision = self.build_precision(self.nodes).matrix
        return infer_posteriors(*self.build_inputs(), self.nodes, precision, **options)[CLASS_COUNT:]

    def enumerate_marginals(self, compute_log_weights, state_count):
        """Return the exact marginals of the unlabeled nodes. State 3 is an unknown person."""
        states = np.array(list(itertools.product(range(state_count), repeat=len(self.nodes) - CLASS_COUNT)))
        labels = np.column_stack([np.tile(np.arange(CLASS_COUNT), (len(states), 1)), states])
        indicators = np.eye(CLASS_COUNT + 1)[labels]
        weights = np.exp(compute_log_weights(indicators[..., :CLASS_COUNT]))
        for (first, second), log_potential in zip(*self.edges, strict=True):
            is_equal = labels[:, first] == labels[:, second]
            weights *= is_equal if log_potential > 0 else ~is_equal | (labels[:, first] == CLASS_COUNT)
        return np.einsum("s,sfc->fc", weights / weights.sum(), indicators)[CLASS_COUNT:]

    def compute_marginals_given_means(self):
        scores = self.compute_means([0, 1, 2], [0, 1, 2])[:, :CLASS_COUNT] / DEFAULT_TEMPERATURE
        return self.enumerate_marginals(lambda labels: np.einsum("sfc,fc->s", labels, scores), CLASS_COUNT + 1)

    def compute_exact_marginals(self):
        """With the latent values integrated out, the indicators of each class are one draw from the process."""
        precision = np.linalg.inv(self.covariance)
        return self.enumerate_marginals(
            lambda labels: -0.5 * np.einsum("sfc,fg,sgc->s", labels, precision, labels), CLASS_COUNT
        )


@pytest.mark.parametrize("seed", range(5))
def test_one_iteration_is_exact_on_a_tree(seed):
    problem = GaussianMixtureProblem(seed, std=2, pairs=[(0, 4), (4, 5), (5, 8), (4, 6), (3, 7)])
    expected = problem.compute_marginals_given_means()
    np.testing.assert_allclose(problem.infer_unlabeled(max_iterations=1), expected, atol=1e-4)


def test_one_iteration_is_approximately_exact_with_cycles():
    pairs = [(3, 4), (4, 5), (3, 5), (5, 8), (8, 6), (6, 7), (7, 3)]
    errors = []
    for seed in range(20):
        problem = GaussianMixtureProblem(seed, std=1.2, pairs=pairs)
        errors.append(np.abs(problem.infer_unlabeled(max_iterations=1) - problem.compute_marginals_given_means()).max())
    assert np.mean(errors) < 0.05


def test_inference_matches_the_exact_mode_where_it_is_confident():
    agreements = []
    for seed in range(30):
        problem = GaussianMixtureProblem(seed, std=0.55, pairs=[(3, 4), (4, 5), (3, 5), (5, 8), (6, 7)])
        exact = problem.compute_exact_marginals()
        agreements += list((problem.infer_unlabeled().argmax(axis=1) == exact.argmax(axis=1))[exact.max(axis=1) > 0.7])
    assert len(agreements) > 100
    assert all(agreements)


def test_later_iterations_propagate_constraints_to_unconstrained_nodes():
    pairs = [(node, node + 1) for node in range(3, 45) if node % 3 < 2]
    problems = [GaussianMixtureProblem(seed, node_count=60, std=1.3, pairs=pairs) for seed in range(10)]

    def measure_accuracy(problem, max_iterations):
        predicted_ids = problem.infer_unlabeled(max_iterations=max_iterations)[42:, :CLASS_COUNT].argmax(axis=1)
        return np.mean(predicted_ids == problem.class_ids[45:])

    assert np.mean([measure_accuracy(problem, 6) - measure_accuracy(problem, 1) for problem in problems]) > 0.05


def test_cavity_means_equal_leave_one_out_regression():
    problem, rng = GaussianMixtureProblem(0), np.random.default_rng(0)
    class_ids = rng.permuted(np.tile([0, 1, 2], (9, 1)), axis=1)[:, :2].copy()
    posteriors, targets = rng.uniform(0.1, 0.5, (9, 2)), np.zeros((9, CLASS_COUNT))
    np.put_along_axis(targets, class_ids, posteriors, axis=1)
    means = compute_cavity_means(np.linalg.inv(problem.covariance), class_ids, posteriors, CLASS_COUNT)
    for node in problem.nodes:
        others = np.delete(problem.nodes, node)
        weights = np.linalg.solve(problem.covariance[np.ix_(others, others)], targets[others])
        np.testing.assert_allclose(means[node], (problem.gram[node, others] @ weights)[class_ids[node]], atol=1e-8)


def test_precision_matrix_equals_direct_inverse_after_many_updates():
    problem, rng = GaussianMixtureProblem(0, node_count=60), np.random.default_rng(1)
    precision = PrecisionMatrix(problem.get_kernel_block)
    for size in [*rng.integers(1, 60, 100), 0, 30, 40]:
        precision.set_members(rng.permutation(60)[:size])
    members = precision.members
    assert len(members) == 40
    np.testing.assert_allclose(precision.matrix, np.linalg.inv(problem.covariance[np.ix_(members, members)]), atol=1e-6)


def test_adding_one_member_evaluates_one_kernel_row():
    problem, block_sizes = GaussianMixtureProblem(0, node_count=60), []

    def record_kernel_block(first_nodes, second_nodes):
        block_sizes.append(len(first_nodes) * len(second_nodes))
        return problem.get_kernel_block(first_nodes, second_nodes)

    precision = PrecisionMatrix(record_kernel_block)
    precision.set_members(problem.nodes[:59])
    block_sizes.clear()
    precision.set_members(problem.nodes)
    assert sum(block_sizes) == 60


def test_information_gain_equals_full_recomputation():
    problem, node = GaussianMixtureProblem(3, std=1.5, pairs=[(3, 4), (4, 5), (6, 7)]), 4
    candidates, means = problem.build_inputs()
    posteriors = PosteriorSolver(candidates).compute_posteriors(means / DEFAULT_TEMPERATURE)
    probabilities = posteriors[node] * (posteriors[node] >= 0.05)
    assert np.count_nonzero(probabilities) > 1
    expected_entropy = 0
    for class_id in np.flatnonzero(probabilities):
        new_candidates, new_means = problem.build_inputs([0, 1, 2, node], [0, 1, 2, class_id])
        new_posteriors = PosteriorSolver(new_candidates).compute_posteriors(new_means / DEFAULT_TEMPERATURE)
        expected_entropy += probabilities[class_id] / probabilities.sum() * compute_entropies(new_posteriors, 1).sum()
    influence = problem.build_precision(np.arange(3)).compute_influence(node, problem.nodes)
    gain = compute_information_gain(candidates, means, node, influence, np.full(9, MAX_LOG_ODDS), 1)
    assert gain == pytest.approx(np.delete(compute_entropies(posteriors, 1), node).sum() - expected_entropy, abs=1e-4)
