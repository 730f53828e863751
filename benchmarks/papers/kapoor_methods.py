"""The active learning methods of Kapoor et al., and the default learner behind the same interface."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Literal, Protocol

import numpy as np
from sklearn import config_context
from sklearn.svm import SVC

from benchmarks.common.simulation import create_observations
from benchmarks.papers.kapoor_datasets import CollectionSplit, SplitFeatures
from models.arrays import Doubles, Ints
from models.gp.inference import DEFAULT_TEMPERATURE, compute_information_gain, infer_posteriors
from models.gp.learner import MAX_RERANKED_CANDIDATES
from models.gp.precision import PrecisionMatrix
from models.learning.constraints import NO_EDGES
from models.learning.interface import NO_PERSON, TrackLabel
from models.learning.registry import create_learner
from models.supervised.posterior import MAX_LOG_ODDS, CandidateClasses, PosteriorSolver, compute_entropies

MAX_CANDIDATE_CLASSES = 8  # Per face: the people with the highest GP means.
SVM_COST = 1e5  # As in the paper.


class ActiveLearningMethod(Protocol):
    """Predicts labels and selects queries on one split."""

    def predict_and_query(self, labeled_indices: Ints, unlabeled_indices: Ints) -> tuple[Ints, int]:
        """Return a person id or NO_PERSON for every face, and the next query, which is one of `unlabeled_indices`.

        The newest of `labeled_indices` is last.
        """


class GaussianProcessMethod:
    """The paper's Algorithm 1 on its kernel. Held-out faces take part in inference, but are never queried."""

    def __init__(
        self,
        split: CollectionSplit,
        features: SplitFeatures,
        criterion: Literal["random", "uncertainty", "information"],
        use_constraints: bool,
    ) -> None:
        self._person_ids, self._kernel_matrix, self._criterion = split.person_ids, features.kernel_matrix, criterion
        self._edges = split.edges if use_constraints else NO_EDGES
        self._labeled_precision, self._full_precision = (
            PrecisionMatrix(lambda rows, columns: self._kernel_matrix[rows][:, columns]) for _ in range(2)
        )
        self._nodes = np.arange(len(split.person_ids))
        self._full_precision.set_members(self._nodes)

    def predict_and_query(self, labeled_indices: Ints, unlabeled_indices: Ints) -> tuple[Ints, int]:
        candidates, means = self._select_candidates(labeled_indices)
        posteriors = infer_posteriors(candidates, means, self._nodes, self._full_precision.matrix)
        predicted_ids = candidates.class_ids[self._nodes, posteriors[:, :-1].argmax(axis=1)]
        if self._criterion == "random":
            return predicted_ids, unlabeled_indices[0]
        # Later iterations pull all faces of an unlabeled person into a known class, so entropy comes from the first.
        entropies = compute_entropies(PosteriorSolver(candidates).compute_posteriors(means / DEFAULT_TEMPERATURE), 0)
        ranking = unlabeled_indices[np.argsort(-entropies[unlabeled_indices], kind="stable")]
        if self._criterion == "uncertainty":
            return predicted_ids, ranking[0]
        return predicted_ids, max(ranking[:MAX_RERANKED_CANDIDATES], key=partial(self._compute_gain, candidates, means))

    def _select_candidates(self, labeled_indices: Ints) -> tuple[CandidateClasses, Doubles]:
        """Return the top classes of every face, and their GP means (n, k)."""
        self._labeled_precision.set_members(labeled_indices)
        members = self._labeled_precision.members
        class_ids, class_indices = np.unique(self._person_ids[members], return_inverse=True)
        weights = self._labeled_precision.compute_weights(class_indices, len(class_ids))
        means = (weights @ self._kernel_matrix[members]).T.astype(np.float64)
        means[members, class_indices] = 2  # Ranks the label of a labeled face first.
        # The top classes of a must-link neighbor have to be candidates too, however dissimilar the two faces are.
        must_links = self._edges.pairs[self._edges.log_potentials > 0]
        priorities = means.copy()
        for nodes, neighbors in (must_links.T, must_links.T[::-1]):
            np.maximum.at(priorities, nodes, means[neighbors])
        columns = np.argsort(-priorities, axis=1)[:, :MAX_CANDIDATE_CLASSES]
        log_odds, is_labeled = np.full(columns.shape, MAX_LOG_ODDS), np.isin(self._nodes, members)
        candidates = CandidateClasses(class_ids[columns], log_odds, is_labeled, self._edges)
        return candidates, np.take_along_axis(means, columns, axis=1)

    def _compute_gain(self, candidates: CandidateClasses, means: Doubles, node: int) -> float:
        influence = self._labeled_precision.compute_influence(node, self._nodes)
        return compute_information_gain(candidates, means, node, influence, np.full(len(means), MAX_LOG_ODDS), 0)


class SvmMarginMethod:
    """One-vs-one SVMs. Queries the face whose predicted class has the smallest margin."""

    def __init__(self, split: CollectionSplit, features: SplitFeatures) -> None:
        self._person_ids, self._kernel_matrix = split.person_ids, features.kernel_matrix.astype(np.float64)

    def predict_and_query(self, labeled_indices: Ints, unlabeled_indices: Ints) -> tuple[Ints, int]:
        labels, kernel = self._person_ids[labeled_indices], self._kernel_matrix[:, labeled_indices]
        class_ids = np.unique(labels)
        if len(class_ids) == 1:
            return np.full(len(kernel), class_ids[0]), unlabeled_indices[kernel[unlabeled_indices].max(axis=1).argmin()]
        # scikit-learn warns when most labels are unique, which is expected here.
        with config_context(assume_finite=True), warnings.catch_warnings(action="ignore", category=UserWarning):
            classifier = SVC(C=SVM_COST, kernel="precomputed", decision_function_shape="ovo")
            scores = classifier.fit(kernel[labeled_indices], labels).decision_function(kernel)
        first, second = np.triu_indices(len(class_ids), 1)
        pairwise_scores = np.full((len(class_ids), len(class_ids), len(kernel)), np.inf, np.float32)
        # scikit-learn inverts the sign for two classes.
        pairwise_scores[first, second] = scores.T if len(class_ids) > 2 else -scores
        pairwise_scores[second, first] = -pairwise_scores[first, second]
        margins = pairwise_scores.min(axis=1)
        return class_ids[margins.argmax(axis=0)], unlabeled_indices[margins.max(axis=0)[unlabeled_indices].argmin()]


class LearnerMethod:
    """A learner as the daemon runs it. It leaves a face with low confidence unlabeled, which counts as an error."""

    def __init__(self, split: CollectionSplit, features: SplitFeatures, learner_name: str) -> None:
        self._person_ids, self._learner = split.person_ids, create_learner(learner_name, features.space)
        track_ids, (pairs, log_potentials) = np.arange(len(split.person_ids)), split.edges
        self._predicted_ids = np.full(len(track_ids), NO_PERSON)
        self._learner.add_tracks(create_observations(track_ids, features.vectors, features.noise, source_ids=track_ids))
        self._learner.add_cooccurrences(pairs[log_potentials < 0])
        for first_id, second_id in pairs[log_potentials > 0].tolist():
            self._learner.set_constraint(first_id, second_id, must_link=True)
        for track_id in split.held_out_indices.tolist():
            self._learner.set_label(track_id, TrackLabel(skipped=True))

    def predict_and_query(self, labeled_indices: Ints, unlabeled_indices: Ints) -> tuple[Ints, int]:
        track_id = int(labeled_indices[-1])
        self._learner.set_label(track_id, TrackLabel(int(self._person_ids[track_id]), confirmed=True))
        changes = self._learner.update_predictions()
        self._predicted_ids[changes.track_ids] = changes.person_ids
        query_ids = (query.track_id for query in self._learner.get_questions(3) if query.kind != "recheck")
        return self._predicted_ids, next(query_ids, unlabeled_indices[0])


INFORMATION_GAIN_METHOD = "Constraints, information gain"
METHODS: dict[str, Callable[[CollectionSplit, SplitFeatures], ActiveLearningMethod]] = {
    "Constraints": partial(GaussianProcessMethod, criterion="uncertainty", use_constraints=True),
    "No constraints": partial(GaussianProcessMethod, criterion="uncertainty", use_constraints=False),
    "SVM margin": SvmMarginMethod,
    "Random": partial(GaussianProcessMethod, criterion="random", use_constraints=False),
    INFORMATION_GAIN_METHOD: partial(GaussianProcessMethod, criterion="information", use_constraints=True),
    "openset": partial(LearnerMethod, learner_name="openset"),
}
