"""Message passing between the Gaussian process and the constraints (Algorithm 1), and information gain.

docs/papers.md lists the differences from the paper.
"""

import numpy as np

from models.arrays import Doubles, Ints
from models.jit import jit
from models.learning.interface import NO_PERSON
from models.supervised.posterior import CandidateClasses, PosteriorSolver, compute_entropies

# The variance of the potential phi. All indicator vectors have the same norm, so log phi = mean / temperature.
DEFAULT_TEMPERATURE = 0.1
DEFAULT_MAX_ITERATIONS = 6
TOLERANCE = 0.01  # Iteration stops when no posterior changes by this much.
MIN_MESSAGE_PROBABILITY = 1e-4  # A smaller posterior sends no message.
MIN_ANSWER_PROBABILITY = 0.05  # Information gain ignores less probable answers.


def infer_posteriors(
    candidates: CandidateClasses,
    means: Doubles,
    coupled_nodes: Ints,
    precision: Doubles,
    temperature: float = DEFAULT_TEMPERATURE,
    max_iterations: int = DEFAULT_MAX_ITERATIONS,
) -> Doubles:
    """Return the posteriors q(t), of shape (n, k + 1).

    Args:
        candidates: The candidate classes and constraints of n nodes.
        means: (n, k) the GP mean of each candidate, conditioned on the labels only.
        coupled_nodes: (m,) the nodes that are also conditioned on each other's posteriors. Others keep their `means`.
        precision: (m, m) the matrix (K + sigma^2 I)^-1 of `coupled_nodes`.
        temperature: Divides a GP mean to give its log potential.
        max_iterations: Maximum number of posterior computations.
    """
    solver, means = PosteriorSolver(candidates), means.copy()
    class_ids, class_indices = np.unique(candidates.class_ids[coupled_nodes], return_inverse=True)
    class_indices = np.where(class_ids[class_indices] == NO_PERSON, NO_PERSON, class_indices)
    posteriors = solver.compute_posteriors(means / temperature)
    for _ in range(max_iterations - 1):
        means[coupled_nodes] = compute_cavity_means(precision, class_indices, posteriors[coupled_nodes], len(class_ids))
        previous, posteriors = posteriors, solver.compute_posteriors(means / temperature)
        if np.abs(posteriors - previous).max(initial=0) < TOLERANCE:
            break
    return posteriors


@jit
def compute_cavity_means(precision: Doubles, class_indices: Ints, posteriors: Doubles, class_count: int) -> Doubles:
    """Return each node's GP mean (m, k) for its candidates, conditioned on the `posteriors` of all other nodes.

    `class_indices` (m, k) are below `class_count`, or NO_PERSON.
    """
    node_count, column_count = class_indices.shape
    weighted_sums = np.zeros((class_count, node_count))
    for node in range(node_count):
        for column in range(column_count):
            probability, class_index = posteriors[node, column], class_indices[node, column]
            if probability > MIN_MESSAGE_PROBABILITY:
                for other_node in range(node_count):
                    weighted_sums[class_index, other_node] += probability * precision[node, other_node]
                weighted_sums[class_index, node] -= probability * precision[node, node]
    means = np.zeros((node_count, column_count))
    for node in range(node_count):
        for column in range(column_count):
            if class_indices[node, column] != NO_PERSON:
                means[node, column] = -weighted_sums[class_indices[node, column], node] / precision[node, node]
    return means


def compute_information_gain(
    candidates: CandidateClasses,
    means: Doubles,
    query_node: int,
    influence: Doubles,
    same_person_log_odds: Doubles,
    unknown_entropy: float,
    temperature: float = DEFAULT_TEMPERATURE,
) -> float:
    """Return the expected decrease, in nats, of the other nodes' entropy when `query_node` is labeled.

    Args:
        candidates: The candidate classes and constraints of n nodes.
        means: (n, k) the GP means, conditioned on the current labels.
        query_node: The node to label. Inference is repeated for each of its probable labels.
        influence: (n,) from `PrecisionMatrix.compute_influence`.
        same_person_log_odds: (n,) that each node is the person of `query_node` rather than an unknown person.
        unknown_entropy: See `compute_entropies`.
        temperature: See `infer_posteriors`.
    """
    posteriors = PosteriorSolver(candidates).compute_posteriors(means / temperature)
    is_other = np.arange(len(means)) != query_node
    # The last state, an unknown person, is answered with a new class.
    answer_ids = np.append(candidates.class_ids[query_node], candidates.class_ids.max() + 1)
    probabilities = posteriors[query_node]
    probabilities = probabilities * (probabilities >= min(MIN_ANSWER_PROBABILITY, probabilities.max()))
    expected_entropy = 0.0
    for state in np.flatnonzero(probabilities):
        new_candidates, new_means = _condition_on_label(
            candidates, means, query_node, answer_ids[state], influence, same_person_log_odds
        )
        new_posteriors = PosteriorSolver(new_candidates).compute_posteriors(new_means / temperature)
        expected_entropy += probabilities[state] * compute_entropies(new_posteriors, unknown_entropy)[is_other].sum()
    return float(
        compute_entropies(posteriors, unknown_entropy)[is_other].sum() - expected_entropy / probabilities.sum()
    )


def _condition_on_label(
    candidates: CandidateClasses,
    means: Doubles,
    node: int,
    class_id: int,
    influence: Doubles,
    same_person_log_odds: Doubles,
) -> tuple[CandidateClasses, Doubles]:
    """Return the candidates and GP means after labeling `node` as `class_id`, by a rank-one update.

    Both have one more column, which holds `class_id` for the nodes that lack it.
    """
    lacks_class = ~(candidates.class_ids == class_id).any(axis=1)
    class_ids = np.column_stack([candidates.class_ids, np.where(lacks_class, class_id, NO_PERSON)])
    # The current mean at `node` of each class in `class_ids`, or 0 if it is no candidate of `node`.
    means_at_node = (class_ids[..., None] == candidates.class_ids[node]) @ means[node]
    new_means = np.column_stack([means, np.zeros(len(means))])
    new_means += influence[:, None] * ((class_ids == class_id) - means_at_node)
    log_odds = np.column_stack([candidates.log_odds, same_person_log_odds])
    log_odds = np.where(class_ids == class_id, np.maximum(log_odds, same_person_log_odds[:, None]), log_odds)
    is_labeled = candidates.is_labeled.copy()
    is_labeled[node] = True
    class_ids[node] = NO_PERSON
    class_ids[node, 0] = class_id
    return CandidateClasses(class_ids, log_odds, is_labeled, candidates.edges), new_means
