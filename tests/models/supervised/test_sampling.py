import numpy as np

from models.supervised.sampling import sample_by_hash, sample_stratified


def test_stratified_sample_covers_every_class():
    assert sample_stratified(np.array([5, 5, 5, 5, 2, 5, 9, 2]), 5).tolist() == [0, 1, 4, 6, 7]


def test_hash_sample_is_stable_when_a_row_is_added():
    before, after = sample_by_hash(np.arange(1000), 50), sample_by_hash(np.arange(1001), 50)
    assert len(before) == 50
    assert len(np.setdiff1d(after, before)) <= 1
    assert np.diff(before).max() < 100
