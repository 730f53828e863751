"""The method of Rim et al. as a `Learner`. docs/papers.md explains the model."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit

from models.arrays import Doubles, Floats, Ints, normalize_l2
from models.embedding.space import EmbeddingSpace
from models.learning.interface import NO_PERSON, Hint
from models.learning.store import ObservationStore
from models.nullcat.training import (
    Classifiers,
    KernelName,
    TrainingConfig,
    compute_kernel_matrix,
    compute_weak_support,
    fit_classifiers,
)
from models.openset.clusters import ClusterSet
from models.supervised.learner import SupervisedLearner
from models.supervised.posterior import CandidateClasses, PosteriorSolver
from models.supervised.sampling import sample_by_hash
from models.weak_labels.model import HintModel

DEFAULT_TRAINING_CONFIG = TrainingConfig(gamma=0.01, null_fraction=0.25)
MAX_BASIS_SIZE = 128  # Per person.
MAX_ROWS_PER_CATEGORY = 256  # Per person, for each of: labeled, shortlisted, hinted and rejecting rows.
MAX_BACKGROUND_ROWS = 512  # Sampled from the whole library, as the "rest" of one-vs-rest.
SYNTHETIC_NEGATIVE_COUNT = 256  # Random unit vectors, in place of the paper's 4,000 faces from outside the cast.
BASE_RATE = 0.02  # Prior probability that a face is a given person.
OTHER_NAME_SUPPORT = 0.25  # Support of a face whose hints name only other people.
MAX_WEAK_LOG_ODDS = 7


class WeakLabelSet:
    """The training targets of one update, derived from labels, clusters and hints.

    Attributes:
        person_ids: The sorted people on the shortlist of any of `rows`.
    """

    def __init__(
        self,
        store: ObservationStore,
        clusters: ClusterSet,
        hints: HintModel,
        rows: Ints,
        candidates: CandidateClasses,
    ) -> None:
        self._store = store
        nodes, columns = np.nonzero(candidates.class_ids != NO_PERSON)
        self._shortlisted_rows = _group_by_person(rows[nodes], candidates.class_ids[nodes, columns])
        self.person_ids = list(self._shortlisted_rows)
        # A cluster's label, from an answer or from the assignment of hinted names, is a weak label of its rows too.
        self._cluster_person_ids = np.full(store.row_count, NO_PERSON)
        self._cluster_person_ids[rows] = candidates.class_ids[:, 0]
        self._cluster_accuracy = np.zeros(store.row_count, np.float32)
        self._cluster_accuracy[rows] = expit(candidates.log_odds[:, 0])
        self._rejecting_rows: defaultdict[int, list[int]] = defaultdict(list)  # By person id.
        for row, label in store.label_by_row.items():
            for person_id in label.rejected_person_ids:
                self._rejecting_rows[person_id].append(row)
        self._is_hinted = np.zeros(store.row_count, np.bool_)
        self._hint_accuracy: defaultdict[int, dict[int, float]] = defaultdict(dict)  # By person id and row.
        for hinted_rows, row_hints in hints.iterate_hinted_rows():
            self._add_hints(hinted_rows, row_hints, clusters, hints)

    def sample_related_rows(self, person_id: int) -> Ints:
        """Return a bounded, sorted sample of the rows that may be `person_id` or that reject them."""
        shortlisted_rows = self._shortlisted_rows[person_id]
        is_labeled = self._store.person_ids[shortlisted_rows] != NO_PERSON
        categories = (
            shortlisted_rows[is_labeled],
            shortlisted_rows[~is_labeled],
            np.fromiter(self._hint_accuracy[person_id], np.int64),
            np.fromiter(self._rejecting_rows[person_id], np.int64),
        )
        return np.unique(np.concatenate([sample_by_hash(rows, MAX_ROWS_PER_CATEGORY) for rows in categories]))

    def compute_support(self, person_id: int, rows: Ints) -> Floats:
        """Return the support (n,) of `rows` for `person_id`, as `training` defines it. Weak labels add in log odds."""
        cluster_person_ids = self._cluster_person_ids[rows]
        signs = np.where(cluster_person_ids == person_id, 1, np.where(cluster_person_ids == NO_PERSON, 0, -1))
        cluster_log_odds = signs * np.maximum(logit(compute_weak_support(self._cluster_accuracy[rows], BASE_RATE)), 0)
        accuracy_by_row = self._hint_accuracy[person_id]
        accuracy = np.array(
            [accuracy_by_row.get(row, np.nan) for row in rows.tolist()] if accuracy_by_row else np.nan, np.float32
        )
        hint_log_odds = np.where(
            np.isnan(accuracy),
            self._is_hinted[rows] * logit(OTHER_NAME_SUPPORT),
            np.maximum(logit(compute_weak_support(accuracy, BASE_RATE)), 0),
        )
        log_odds = np.clip(cluster_log_odds + hint_log_odds, -MAX_WEAK_LOG_ODDS, MAX_WEAK_LOG_ODDS).round(1)
        support = np.where(log_odds == 0, np.nan, expit(log_odds))
        support[np.isin(rows, self._rejecting_rows[person_id])] = 0
        labeled_ids = self._store.person_ids[rows]
        return np.where(labeled_ids == NO_PERSON, support, labeled_ids == person_id).astype(np.float32)

    def _add_hints(self, rows: Sequence[int], hints: Sequence[Hint], clusters: ClusterSet, model: HintModel) -> None:
        """Divide the reliability of each hint among the clusters of `rows`: a correct hint refers to one of them."""
        cluster_count = len(set(map(clusters.row_slots.item, rows)))
        for hint in hints:
            if not hint.ambiguous:
                self._is_hinted[list(rows)] = True
                accuracy = round(model.estimate_reliability(hint), 1) / cluster_count
                accuracy_by_row = self._hint_accuracy[hint.person_id]
                accuracy_by_row.update({row: max(accuracy, accuracy_by_row.get(row, 0)) for row in rows})


class _TrainingSet(NamedTuple):
    rows: Ints
    support: Floats


class _PersonModel(NamedTuple):
    """One person's classifier, and the inputs that it was trained on."""

    related: _TrainingSet
    track_count: int  # Of the library.
    basis_rows: Ints  # Sorted. Each has a non-zero weight.
    weights: Floats
    bias: float
    prior_log_odds: float  # Of the positive class in the training set.


class NullCategoryLearner(SupervisedLearner):
    """One sparse kernel classifier per person, trained on labels and weak labels.

    Args:
        space: The space of the vectors.
        kernel: "linear" or "gaussian".
        training_config: The hyperparameters of each classifier.
        **options: The options of `ClusterBasedLearner`.
    """

    predicts_from_hints = True

    def __init__(
        self,
        space: EmbeddingSpace,
        *,
        kernel: KernelName = "gaussian",
        training_config: TrainingConfig = DEFAULT_TRAINING_CONFIG,
        **options: Any,
    ) -> None:
        super().__init__(space, **options)
        self._kernel: KernelName = kernel
        self._training_config = training_config
        rng = np.random.default_rng(0)
        self._synthetic_negatives = normalize_l2(rng.standard_normal((SYNTHETIC_NEGATIVE_COUNT, space.dimensions)))
        self._model_by_person: dict[int, _PersonModel] = {}

    def _fit_predict(self, rows: Ints, candidates: CandidateClasses, removed_rows: Ints) -> Doubles:
        labels = WeakLabelSet(self.store, self.clusters, self._hints, rows, candidates)
        sampled_rows = sample_by_hash(rows, MAX_BACKGROUND_ROWS)
        previous_models, self._model_by_person = self._model_by_person, {}
        for person_id in labels.person_ids:
            model = previous_models.get(person_id)
            if (
                model
                and len(removed_rows)
                and np.isin(removed_rows, np.append(model.related.rows, model.basis_rows)).any()
            ):
                model = None
            related_rows = labels.sample_related_rows(person_id)
            related = _TrainingSet(related_rows, labels.compute_support(person_id, related_rows))
            if model is None or self._is_stale(model, related):
                background_rows = np.setdiff1d(sampled_rows, related_rows, assume_unique=True)
                background = _TrainingSet(background_rows, labels.compute_support(person_id, background_rows))
                model = self._fit_person(related, background, model)
            self._model_by_person[person_id] = model
        scores = self._compute_scores(self.store.vectors[rows], candidates.class_ids)
        return PosteriorSolver(candidates).compute_posteriors(scores)

    def _is_stale(self, model: _PersonModel, related: _TrainingSet) -> bool:
        """Return whether the related rows changed, or the library has doubled, since `model` was trained."""
        return not (
            np.array_equal(model.related.rows, related.rows)
            and np.array_equal(model.related.support, related.support, equal_nan=True)
            and self.store.track_count < 2 * model.track_count
        )

    def _fit_person(
        self, related: _TrainingSet, background: _TrainingSet, previous: _PersonModel | None
    ) -> _PersonModel:
        """Train one classifier, with a warm start from `previous`."""
        vectors = self.store.vectors
        support = np.concatenate([related.support, background.support, np.zeros(SYNTHETIC_NEGATIVE_COUNT, np.float32)])
        samples = np.vstack([vectors[related.rows], vectors[background.rows], self._synthetic_negatives])
        has_target = ~np.isnan(support)
        samples, support = samples[has_target], support[has_target]
        labeled_basis = sample_by_hash(related.rows[np.isin(related.support, (0, 1))], MAX_BASIS_SIZE // 2)
        other_basis = sample_by_hash(related.rows[~np.isnan(related.support)], MAX_BASIS_SIZE - len(labeled_basis))
        basis_rows = np.union1d(labeled_basis, other_basis)
        initial = None
        if previous:
            weights = np.zeros((1, len(basis_rows)), np.float32)
            weights[0, np.isin(basis_rows, previous.basis_rows)] = previous.weights[
                np.isin(previous.basis_rows, basis_rows)
            ]
            initial = Classifiers(weights, np.array([previous.bias], np.float32))
        design = compute_kernel_matrix(self._kernel, vectors[basis_rows], samples)
        (weights,), (bias,) = fit_classifiers(design, support[None], self._training_config, initial)
        positive_count = max(int((support > 0.5).sum()), 1)
        return _PersonModel(
            related=related,
            track_count=self.store.track_count,
            basis_rows=basis_rows[weights != 0],
            weights=weights[weights != 0],
            bias=float(bias),
            prior_log_odds=float(np.log(positive_count / (len(support) + 1 - positive_count))),
        )

    def _compute_scores(self, vectors: Floats, person_ids: Ints) -> Doubles:
        """Subtract each classifier's prior, because the shortlist already has the prior against an unknown person."""
        scores = np.zeros(person_ids.size)
        for person_id, flat_indices in _group_by_person(np.arange(person_ids.size), person_ids.ravel()).items():
            if model := self._model_by_person.get(person_id):
                samples = vectors[flat_indices // person_ids.shape[1]]
                kernel_values = compute_kernel_matrix(self._kernel, samples, self.store.vectors[model.basis_rows])
                scores[flat_indices] = kernel_values @ model.weights + model.bias - model.prior_log_odds
        return scores.reshape(person_ids.shape)


def _group_by_person(values: Ints, person_ids: Ints) -> dict[int, Ints]:
    """Split `values` (n,) by `person_ids` (n,), keeping their order. The keys are sorted."""
    order = np.argsort(person_ids, kind="stable")
    unique_ids, starts = np.unique(person_ids[order], return_index=True)
    return dict(zip(unique_ids.tolist(), np.split(values[order], starts)[1:], strict=True))
