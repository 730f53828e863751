from models.learning.interface import Hint
from models.weak_labels.config import HintConfig
from models.weak_labels.reliability import ReliabilityEstimator

ADA, BEN = 1, 2


def create_hint(person_id, origin_id=0):
    return Hint(person_id, text_type=0, origin_id=origin_id, ambiguous=False)


def create_outcomes(person_id, correct_count, incorrect_count):
    trials = range(correct_count + incorrect_count)
    return {create_hint(person_id, 100 * person_id + trial): trial < correct_count for trial in trials}


def test_name_reliability_lies_between_its_empirical_rate_and_the_mean():
    estimator = ReliabilityEstimator(HintConfig())
    estimator.set_outcomes(ADA, create_outcomes(ADA, 18, 2))
    estimator.set_outcomes(BEN, create_outcomes(BEN, 1, 3))
    assert 1 / 4 < estimator.estimate_reliability(create_hint(BEN)) < estimator.mean
    assert estimator.mean < estimator.estimate_reliability(create_hint(ADA)) <= 18 / 20


def test_shrinkage_decreases_with_trial_count():
    reliabilities = []
    for count in (1, 8):
        estimator = ReliabilityEstimator(HintConfig())
        estimator.set_outcomes(ADA, create_outcomes(ADA, 200, 0))
        estimator.set_outcomes(BEN, create_outcomes(BEN, count, count))
        reliabilities.append(estimator.estimate_reliability(create_hint(BEN)))
    assert reliabilities[0] > reliabilities[1] > 0.5


def test_incorrect_hint_lowers_reliability_of_its_origin_for_other_names():
    estimator = ReliabilityEstimator(HintConfig())
    estimator.set_outcomes(ADA, create_outcomes(ADA, 20, 0) | {create_hint(ADA, origin_id=7): False})
    same_origin, other_origin = (estimator.estimate_reliability(create_hint(BEN, origin_id)) for origin_id in (7, 8))
    assert same_origin < other_origin - 0.2


def test_clearing_outcomes_restores_the_prior():
    estimator = ReliabilityEstimator(HintConfig())
    estimator.set_outcomes(ADA, create_outcomes(ADA, 0, 9))
    estimator.set_outcomes(ADA, {})
    assert estimator.estimate_reliability(create_hint(ADA, origin_id=100)) == HintConfig().prior_reliability
