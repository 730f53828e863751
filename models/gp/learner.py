"""The method of Kapoor et al. as a `Learner`. docs/papers.md explains the model."""

from typing import Any, Literal

import numpy as np

from models.arrays import Doubles, Floats, Ints
from models.embedding.space import EmbeddingSpace
from models.gp.inference import compute_information_gain, infer_posteriors
from models.gp.precision import PrecisionMatrix, compute_rbf_kernel
from models.supervised.learner import SupervisedLearner
from models.supervised.posterior import MAX_LOG_ODDS, CandidateClasses, compute_entropies
from models.supervised.query_strategy import UNKNOWN_ENTROPY, InferenceState, QueryNode
from models.supervised.sampling import sample_stratified

SHORTLIST_TEMPERATURE = 0.05  # Below the default, because the shortlist already excludes most unknown people.
MAX_COUPLED_TRACKS = 2048
MAX_LABELED_TRACKS = 4096
MAX_RERANKED_CANDIDATES = 8  # Query nodes whose information gain is computed.
MAX_AFFECTED_TRACKS = 512  # Tracks whose posteriors are recomputed for each probable answer.
MAX_KERNEL_BLOCK_SIZE = 1_000_000  # Kernel values in memory at once.

Criterion = Literal["uncertainty", "information"]


def compute_covariances(first: Floats, second: Floats) -> Floats:
    """Return the kernel matrix (n, m) between the unit vectors `first` (n, d) and `second` (m, d).

    Unrelated vectors are orthogonal, so the mean squared distance is 2 in any library.
    """
    return compute_rbf_kernel(2 - 2 * (first @ second.T), 2.0)


class GaussianProcessLearner(SupervisedLearner):
    """Gaussian process classification under must-link and cannot-link constraints.

    Args:
        space: The space of the vectors.
        criterion: Ranks questions by entropy ("uncertainty") or by expected information gain ("information").
        max_coupled_tracks: Tracks that are conditioned on each other's posteriors. The rest use the labels only.
        max_labeled_tracks: Labels that the process is conditioned on, sampled evenly across people.
        **options: The options of `ClusterBasedLearner`.
    """

    predicts_from_hints = False

    def __init__(
        self,
        space: EmbeddingSpace,
        *,
        criterion: Criterion = "uncertainty",
        max_coupled_tracks: int = MAX_COUPLED_TRACKS,
        max_labeled_tracks: int = MAX_LABELED_TRACKS,
        **options: Any,
    ) -> None:
        super().__init__(space, **options)
        self._criterion = criterion
        self._max_coupled_tracks = max_coupled_tracks
        self._max_labeled_tracks = max_labeled_tracks
        self._labeled_precision = PrecisionMatrix(self._compute_row_covariances)
        self._coupled_precision = PrecisionMatrix(self._compute_row_covariances)
        self._person_ids = np.zeros(0, np.int64)  # Sorted.
        self._dual_weights = np.zeros((0, 0), np.float32)  # (people, labeled rows)
        self._means = np.zeros((0, 0))  # Of the last update's candidates.

    def _compute_row_covariances(self, first_rows: Ints, second_rows: Ints) -> Floats:
        return compute_covariances(self.store.vectors[first_rows], self.store.vectors[second_rows])

    def _fit_predict(self, rows: Ints, candidates: CandidateClasses, removed_rows: Ints) -> Doubles:
        labeled, coupled = self._labeled_precision, self._coupled_precision
        labeled.remove_members(removed_rows)
        coupled.remove_members(removed_rows)
        labeled_rows, person_ids = rows[candidates.is_labeled], candidates.class_ids[candidates.is_labeled, 0]
        labeled.set_members(labeled_rows[sample_stratified(person_ids, self._max_labeled_tracks)])
        member_person_ids = person_ids[np.searchsorted(labeled_rows, labeled.members)]
        self._person_ids, class_indices = np.unique(member_person_ids, return_inverse=True)
        self._dual_weights = labeled.compute_weights(class_indices, len(self._person_ids))
        # Prefer labeled rows, and then current members, so that the matrix needs few updates.
        ranks = np.where(np.isin(rows, labeled.members), 0, 2 - np.isin(rows, coupled.members))
        coupled_count = self._max_coupled_tracks if len(labeled.members) < self._max_coupled_tracks else 0
        coupled.set_members(rows[np.argsort(ranks, kind="stable")[:coupled_count]])
        self._means = self._compute_means(self.store.vectors[rows], candidates.class_ids)
        coupled_nodes = np.searchsorted(rows, coupled.members)
        return infer_posteriors(candidates, self._means, coupled_nodes, coupled.matrix, SHORTLIST_TEMPERATURE)

    def _compute_scores(self, vectors: Floats, person_ids: Ints) -> Doubles:
        return self._compute_means(vectors, person_ids) / SHORTLIST_TEMPERATURE

    def _compute_means(self, vectors: Floats, person_ids: Ints) -> Doubles:
        """Return the GP means (n, k) of `vectors` (n, d) for `person_ids` (n, k), conditioned on the labels only."""
        means, is_trained = np.zeros(person_ids.shape), np.isin(person_ids, self._person_ids)
        nodes = np.flatnonzero(is_trained.any(axis=1))
        labeled_vectors = self.store.vectors[self._labeled_precision.members]
        block_size = MAX_KERNEL_BLOCK_SIZE // max(len(labeled_vectors), 1)
        for start in range(0, len(nodes), block_size):
            block = nodes[start : start + block_size]
            covariances = compute_covariances(vectors[block], labeled_vectors)
            indices, columns = np.nonzero(is_trained[block])
            weights = self._dual_weights[np.searchsorted(self._person_ids, person_ids[block[indices], columns])]
            means[block[indices], columns] = np.einsum("ij,ij->i", covariances[indices], weights)
        return means

    def _rerank_nodes(self, state: InferenceState, ranked_nodes: list[QueryNode]) -> list[QueryNode]:
        if self._criterion == "uncertainty":
            return ranked_nodes
        top_nodes = ranked_nodes[:MAX_RERANKED_CANDIDATES]
        top_nodes.sort(key=lambda item: -self._compute_information(state, item.node))
        return top_nodes + ranked_nodes[MAX_RERANKED_CANDIDATES:]

    def _compute_information(self, state: InferenceState, node: int) -> float:
        """Return the information gain of `node` in nats, plus its entropy so that singletons rank too."""
        rows, row, vectors, noise = state.rows, state.rows[node], self.store.vectors, self.store.noise
        llrs = self.space.compute_llr(vectors[row], noise[row], vectors[rows], noise[rows])
        slots = self.clusters.row_slots[rows]
        log_odds = np.where(slots == slots[node], MAX_LOG_ODDS, llrs - self.scores.new_cluster_log_weight)
        log_odds = log_odds.astype(np.float64)
        nodes = np.union1d(np.argsort(-log_odds)[:MAX_AFFECTED_TRACKS], [node])
        gain = compute_information_gain(
            state.candidates.select_nodes(nodes),
            self._means[nodes],
            query_node=int(np.searchsorted(nodes, node)),
            influence=self._labeled_precision.compute_influence(row, rows[nodes]),
            same_person_log_odds=log_odds[nodes],
            unknown_entropy=UNKNOWN_ENTROPY,
            temperature=SHORTLIST_TEMPERATURE,
        )
        return float(compute_entropies(state.posteriors[node, None], UNKNOWN_ENTROPY)[0] + gain)
