"""Estimates the precision of hints from the user's labels: globally, and per name, text type and origin."""

import math
from collections import Counter
from collections.abc import Hashable, Mapping

from models.learning.interface import Hint
from models.weak_labels.config import HintConfig

type _Key = tuple[str, int]
_GLOBAL_KEY: _Key = ("global", 0)


class ReliabilityEstimator:
    """Hierarchical shrinkage estimate. A trial is a hint that the labels show to be correct or incorrect.

    Attributes:
        mean: The estimated precision over all hints.
    """

    def __init__(self, config: HintConfig) -> None:
        self.mean = config.prior_reliability
        self._config = config
        self._outcomes_by_group: dict[Hashable, Mapping[Hint, bool]] = {}
        self._trial_counts: Counter[_Key] = Counter()
        self._correct_counts: Counter[_Key] = Counter()
        self._text_types: set[int] = set()

    @property
    def is_validated(self) -> bool:
        """Whether the trials have raised the mean above its prior."""
        return self.mean > self._config.prior_reliability

    def set_outcomes(self, group: Hashable, outcomes: Mapping[Hint, bool]) -> bool:
        """Replace the trials of `group`, such as the hints that name one person. Return True if they changed."""
        previous_outcomes = self._outcomes_by_group.pop(group, {})
        if outcomes:
            self._outcomes_by_group[group] = outcomes
        if outcomes == previous_outcomes:
            return False
        for sign, trials in ((-1, previous_outcomes), (1, outcomes)):
            for hint, is_correct in trials.items():
                self._text_types.add(hint.text_type)
                for key in (_GLOBAL_KEY, *_get_keys(hint)):
                    self._trial_counts[key] += sign
                    self._correct_counts[key] += sign * is_correct
        self.mean = self._estimate_rate(_GLOBAL_KEY, self._config.prior_reliability, self._config.prior_trials)
        return True

    def get_shared_rates(self) -> tuple[float, dict[int, float]]:
        """Return the estimates that all names share: the mean, and the rates of text types that differ from it."""
        rates = {text_type: self._estimate_shrunk_rate(("type", text_type)) for text_type in self._text_types}
        return self.mean, {text_type: rate for text_type, rate in rates.items() if rate != self.mean}

    def estimate_reliability(self, hint: Hint) -> float:
        """Return the probability that `hint` is correct.

        The mean is shifted, in log odds, by the rates of the hint's name, text type and origin. One trial counts
        toward all three, so only the largest positive and the largest negative shift apply.
        """
        rates = [self._estimate_shrunk_rate(key) for key in _get_keys(hint) if self._trial_counts[key]]
        if not rates:
            return self.mean
        log_odds = (
            _compute_logit(max(*rates, self.mean)) + _compute_logit(min(*rates, self.mean)) - _compute_logit(self.mean)
        )
        return 1 / (1 + math.exp(-log_odds))

    def _estimate_shrunk_rate(self, key: _Key) -> float:
        return self._estimate_rate(key, self.mean, self._config.shrinkage_trials)

    def _estimate_rate(self, key: _Key, prior: float, prior_trials: float) -> float:
        step = self._config.reliability_step
        rate = (self._correct_counts[key] + prior_trials * prior) / (self._trial_counts[key] + prior_trials)
        return round(min(max(round(rate / step) * step, step), 1 - step), 6)


def _get_keys(hint: Hint) -> tuple[_Key, ...]:
    return ("name", hint.person_id), ("type", hint.text_type), ("origin", hint.origin_id)


def _compute_logit(probability: float) -> float:
    return math.log(probability / (1 - probability))
