"""Formats results as Markdown tables and summary statistics."""

from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike

from models.arrays import Doubles

type Row = Sequence[object]


def print_table(header: Sequence[str], rows: Iterable[Row]) -> None:
    """Print a Markdown table, each row as soon as `rows` yields it."""
    for row in chain([header, ["---"] * len(header)], rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def compute_mean_and_standard_error(samples: ArrayLike) -> tuple[Doubles, Doubles]:
    """Return the mean of `samples` along axis 0, and its standard error."""
    values = np.asarray(samples, np.float64)
    return values.mean(axis=0), values.std(axis=0, ddof=1) / np.sqrt(len(values))


def format_mean_and_standard_error(samples: ArrayLike, decimals: int) -> str:
    """Return "mean ± standard error" over all elements of `samples`."""
    mean, standard_error = compute_mean_and_standard_error(np.ravel(samples))
    return f"{mean:.{decimals}f} ± {standard_error:.{decimals}f}"


def format_median_and_p95_ms(times_s: Sequence[float]) -> str:
    """Return "median / 95th percentile" of `times_s`, in milliseconds."""
    return " / ".join(f"{1000 * time_s:.1f}" for time_s in np.percentile(times_s, [50, 95]))
