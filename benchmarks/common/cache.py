"""Caches tables of arrays on disk."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from benchmarks.common.paths import CACHE_DIRECTORY
from streamer.files import write_atomically


def load_cached_columns(
    name: str, column_names: Sequence[str], generate_rows: Callable[[], Iterable[Sequence[object]]]
) -> dict[str, NDArray[Any]]:
    """Return the arrays of `<name>.npz` in the cache by column name.

    If the file does not exist, it is written from `generate_rows()` first, while other processes wait.
    """
    path = CACHE_DIRECTORY / f"{name}.npz"
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            columns = map(np.array, zip(*generate_rows(), strict=True))
            with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
                np.savez(file, allow_pickle=False, **dict(zip(column_names, columns, strict=True)))
    with np.load(path) as arrays:
        return dict(arrays)
