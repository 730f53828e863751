"""Converts class scores to posteriors that account for labels, constraints and unknown people."""

from typing import NamedTuple

import numpy as np
from scipy.special import entr

from models.arrays import Bools, Doubles, Ints
from models.learning.belief_propagation import propagate_beliefs
from models.learning.constraints import Edges
from models.learning.interface import NO_PERSON

MAX_PROPAGATION_ITERATIONS = 5
MAX_LOG_ODDS = 30.0  # Stands for certainty.


class CandidateClasses(NamedTuple):
    """The k candidate classes of n nodes. Posteriors have one more column, the last, for an unknown person."""

    class_ids: Ints  # (n, k) padded with NO_PERSON.
    log_odds: Doubles  # (n, k) that the node is of this class and not unknown, given that the classifier selects it.
    is_labeled: Bools  # (n,) the node is known to be of its first class.
    edges: Edges  # Between nodes.

    def select_nodes(self, nodes: Ints) -> CandidateClasses:
        """Return the subproblem of `nodes`, with the edges between them."""
        new_indices = np.full(len(self.class_ids), -1)
        new_indices[nodes] = np.arange(len(nodes))
        pairs = new_indices[self.edges.pairs]
        is_internal = (pairs >= 0).all(axis=1)
        edges = Edges(pairs[is_internal], self.edges.log_potentials[is_internal])
        return CandidateClasses(self.class_ids[nodes], self.log_odds[nodes], self.is_labeled[nodes], edges)


class PosteriorSolver:
    """Computes posteriors over fixed `candidates`, for any number of score matrices."""

    def __init__(self, candidates: CandidateClasses) -> None:
        self._candidates = candidates
        self._labels = np.column_stack([candidates.class_ids, np.full(len(candidates.class_ids), NO_PERSON)])
        is_valid = candidates.class_ids != NO_PERSON
        self._known_probabilities = is_valid / (1 + np.exp(-candidates.log_odds))
        self._unknown_probabilities = is_valid / (1 + np.exp(candidates.log_odds))

    def compute_log_potentials(self, scores: Doubles) -> Doubles:
        """Return the unary log potentials (n, k + 1) for `scores` (n, k), the log odds of each class against none."""
        odds = np.exp(np.minimum(scores, MAX_LOG_ODDS))
        unknown_potentials = 1 + np.einsum("nk,nk->n", odds, self._unknown_probabilities)
        potentials = np.column_stack([odds * self._known_probabilities, unknown_potentials])
        potentials[self._candidates.is_labeled] = np.eye(potentials.shape[1])[0]
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(potentials))

    def compute_posteriors(self, scores: Doubles) -> Doubles:
        """Return the posteriors (n, k + 1) for `scores` (n, k), after belief propagation over the edges."""
        log_potentials = self.compute_log_potentials(scores)
        return propagate_beliefs(self._labels, log_potentials, *self._candidates.edges, MAX_PROPAGATION_ITERATIONS)


def compute_entropies(posteriors: Doubles, unknown_entropy: float) -> Doubles:
    """Return the entropy (n,) of `posteriors` (n, k + 1) in nats.

    `unknown_entropy` is the entropy that remains about the identity of an unknown person.
    """
    return np.asarray(entr(posteriors).sum(axis=1) + unknown_entropy * posteriors[:, -1])
