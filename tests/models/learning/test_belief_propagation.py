import itertools

import numpy as np
import pytest

from models.learning.belief_propagation import NO_LABEL, propagate_beliefs


def compute_exact_marginals(labels, log_scores, pairs, log_potentials):
    nodes, marginals = np.arange(len(labels)), np.zeros(log_scores.shape)
    for states in itertools.product(range(labels.shape[1]), repeat=len(labels)):
        assignment = labels[nodes, states]
        log_weight = log_scores[nodes, states].sum()
        for (first, second), log_potential in zip(pairs, log_potentials, strict=True):
            if assignment[first] == assignment[second] and (assignment[first] != NO_LABEL or log_potential > 0):
                log_weight += log_potential
        marginals[nodes, states] += np.exp(log_weight)
    return marginals / marginals.sum(axis=1, keepdims=True)


def sample_nodes(rng, node_count):
    labels = np.array([[*rng.choice(4, 2, replace=False), NO_LABEL] for _ in range(node_count)])
    return labels, 2 * rng.standard_normal(labels.shape)


@pytest.mark.parametrize("seed", range(5))
def test_marginals_are_exact_on_a_tree(seed):
    rng = np.random.default_rng(seed)
    labels, log_scores = sample_nodes(rng, 6)
    log_scores[0, 1:] = -np.inf
    pairs = np.array([[rng.integers(node), node] for node in range(1, 6)])
    graph = labels, log_scores, pairs, rng.choice([-7.0, 5.0], 5)
    assert propagate_beliefs(*graph) == pytest.approx(compute_exact_marginals(*graph), abs=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_marginals_are_approximate_on_a_clique(seed):
    pairs = np.array(list(itertools.combinations(range(4), 2)))
    graph = *sample_nodes(np.random.default_rng(seed), 4), pairs, np.full(6, -7.0)
    assert propagate_beliefs(*graph) == pytest.approx(compute_exact_marginals(*graph), abs=0.1)


def test_cannot_link_does_not_penalize_two_unlabeled_states():
    labels, log_scores = np.array([[0, NO_LABEL], [1, NO_LABEL]]), np.log([[0.1, 0.9], [0.2, 0.8]])
    marginals = propagate_beliefs(labels, log_scores, np.array([[0, 1]]), np.array([-7.0]))
    assert marginals == pytest.approx(np.exp(log_scores))


def test_fixed_labels_override_a_cannot_link():
    labels, log_scores = np.array([[0, NO_LABEL]] * 2), np.array([[0, -np.inf]] * 2)
    assert propagate_beliefs(labels, log_scores, np.array([[0, 1]]), np.array([-30.0])).tolist() == [[1, 0], [1, 0]]
