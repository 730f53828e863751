"""Array type aliases and small array utilities."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Pixels = NDArray[np.uint8]


def ensure_capacity[Array: NDArray[Any]](array: Array, row_count: int, fill_value: float = 0) -> Array:
    """Return `array` if it has at least `row_count` rows, else a larger copy padded with `fill_value`.

    The capacity grows geometrically, so appending a row takes amortized constant time.
    """
    if row_count <= len(array):
        return array
    resized: Any = np.zeros((max(row_count, len(array) * 3 // 2), *array.shape[1:]), array.dtype)
    resized[: len(array)] = array
    if fill_value:
        resized[len(array) :] = fill_value
    result: Array = resized
    return result


def sort_unique(*arrays: NDArray[np.signedinteger]) -> Ints:
    """Return the sorted union of 1-D `arrays`. `np.unique` hashes integers, which is several times slower."""
    values = np.sort(np.concatenate(arrays, dtype=np.int64))
    is_first = np.ones(len(values), np.bool_)
    np.not_equal(values[1:], values[:-1], out=is_first[1:])
    return values[is_first]


def to_sorted_array(values: Iterable[int]) -> Ints:
    """Return `values` as a sorted array. Duplicates are kept."""
    return np.sort(np.fromiter(values, np.int64))


def normalize_l2(vectors: NDArray[Any]) -> Floats:
    """Scale `vectors` to unit length along the last axis. A zero vector stays zero."""
    norms = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.maximum(norms, 1e-12), np.float32)


def expand_ranges(starts: Ints, ends: Ints) -> tuple[Ints, Ints]:
    """Concatenate `range(start, end)` for `starts` (n,) and `ends` (n,).

    Returns:
        For each value, the index of its range, and the values.
    """
    range_indices = np.arange(len(starts)).repeat(ends - starts)
    return range_indices, np.arange(len(range_indices)) + (ends - np.cumsum(ends - starts))[range_indices]
