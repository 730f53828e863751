"""Deterministic sampling with a bounded sample size."""

import numpy as np

from models.arrays import Ints


def sample_stratified(class_ids: Ints, max_count: int) -> Ints:
    """Return up to `max_count` sorted indices into `class_ids`, taken from its classes in round-robin order."""
    order = np.argsort(class_ids, kind="stable")
    ranks_in_class = np.empty(len(class_ids), np.int64)
    ranks_in_class[order] = np.arange(len(class_ids)) - np.searchsorted(class_ids[order], class_ids[order])
    return np.sort(np.argsort(ranks_in_class, kind="stable")[:max_count])


def sample_by_hash(rows: Ints, max_count: int) -> Ints:
    """Return up to `max_count` of `rows`: a pseudorandom sample that changes little when `rows` changes little."""
    if len(rows) <= max_count:
        return rows
    hashes = rows * 2654435761 % 2**32  # Knuth's multiplicative hash.
    return np.sort(rows[np.argpartition(hashes, max_count)[:max_count]])
