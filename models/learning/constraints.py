"""The constraint graph over rows: co-occurrences, and the user's must-link and cannot-link constraints."""

from typing import NamedTuple

import numpy as np

from models.arrays import Doubles, Ints, ensure_capacity, sort_unique
from models.jit import jit

# Log potentials: the log of the factor that an edge applies when both endpoints take the same label.
COOCCURRENCE_LOG_POTENTIAL = -7.0  # A soft constraint, because of mirrors, collages and split screens.
MUST_LINK_LOG_POTENTIAL = 30.0
CANNOT_LINK_LOG_POTENTIAL = -30.0

_END_OF_LIST = -1


class Edges(NamedTuple):
    """Weighted edges. A positive log potential is a must-link, and a negative one a cannot-link."""

    pairs: Ints  # (m, 2) endpoints.
    log_potentials: Doubles  # (m,)


NO_EDGES = Edges(np.zeros((0, 2), np.int64), np.zeros(0))


class ConstraintGraph:
    """An undirected graph in which inserting an edge or reading a row's edges is independent of the graph's size.

    Co-occurrences are stored as linked lists of half-edges. Half-edges 2i and 2i + 1 are the endpoints of edge i.

    Attributes:
        user_constraints: By row and other row, in both directions: True for must-link, False for cannot-link.
    """

    def __init__(self) -> None:
        self.user_constraints: dict[int, dict[int, bool]] = {}
        self._half_edge_count = 0
        self._endpoints = np.zeros(0, np.int64)  # By half-edge: its row.
        self._successors = np.zeros(0, np.int64)  # By half-edge: the next one of the same row.
        self._heads = np.zeros(0, np.int64)  # By row: its first half-edge.

    def reserve_capacity(self, row_count: int) -> None:
        """Allow rows below `row_count` as endpoints."""
        self._heads = ensure_capacity(self._heads, row_count, _END_OF_LIST)

    def add_cooccurrences(self, row_pairs: Ints) -> None:
        """Add an edge for each of `row_pairs` (m, 2). Duplicates and self-loops are ignored."""
        capacity = len(self._heads)
        keys = sort_unique(row_pairs.min(axis=1) * capacity + row_pairs.max(axis=1))
        pairs = np.column_stack(np.divmod(keys, capacity))
        self._endpoints = ensure_capacity(self._endpoints, self._half_edge_count + pairs.size)
        self._successors = ensure_capacity(self._successors, self._half_edge_count + pairs.size)
        self._half_edge_count = _insert_edges(
            pairs, self._heads[pairs[:, 0]], self._endpoints, self._successors, self._heads, self._half_edge_count
        )

    def set_constraint(self, first_row: int, second_row: int, must_link: bool | None) -> None:
        """Set a must-link (True) or cannot-link (False) constraint between two rows, or remove it (None)."""
        for row, other_row in ((first_row, second_row), (second_row, first_row)):
            constraints = self.user_constraints.setdefault(row, {})
            if must_link is None or row == other_row:
                constraints.pop(other_row, None)
            else:
                constraints[other_row] = must_link
            if not constraints:
                del self.user_constraints[row]

    def remove_rows(self, rows: Ints) -> None:
        """Remove all edges incident to `rows`."""
        for row in self.user_constraints.keys() & set(rows.tolist()):
            for other_row in list(self.user_constraints.get(row, ())):
                self.set_constraint(row, other_row, None)
        if (self._heads[rows] != _END_OF_LIST).any():
            pairs = self._endpoints[: self._half_edge_count].reshape(-1, 2)
            remaining_pairs = pairs[~np.isin(pairs, rows).any(axis=1)]
            self._heads[:] = _END_OF_LIST
            self._half_edge_count = 0
            self.add_cooccurrences(remaining_pairs)

    def get_incident_edges(self, rows: Ints) -> Edges:
        """Return the edges incident to `rows`, with that row in column 0.

        An edge between two of `rows` occurs once per direction. A user constraint replaces a co-occurrence between
        the same rows.
        """
        rows = np.ascontiguousarray(rows, np.int64)
        pairs = np.empty((4 * len(rows), 2), np.int64)
        while (count := _gather_edges(rows, self._endpoints, self._successors, self._heads, pairs)) > len(pairs):
            pairs = np.empty((count, 2), np.int64)
        pairs = pairs[:count]
        constrained_rows = self.user_constraints.keys() & rows.tolist() if self.user_constraints else ()
        if not constrained_rows:
            return Edges(pairs, np.full(len(pairs), COOCCURRENCE_LOG_POTENTIAL))
        user_edges = {
            (row, other_row): MUST_LINK_LOG_POTENTIAL if must_link else CANNOT_LINK_LOG_POTENTIAL
            for row in sorted(constrained_rows)
            for other_row, must_link in self.user_constraints[row].items()
        }
        user_pairs = np.array(list(user_edges), np.int64)
        strides = np.array([len(self._heads), 1])
        pairs = pairs[~np.isin(pairs @ strides, user_pairs @ strides)]
        log_potentials = np.append(np.full(len(pairs), COOCCURRENCE_LOG_POTENTIAL), list(user_edges.values()))
        return Edges(np.vstack([pairs, user_pairs]), log_potentials)

    def get_all_edges(self) -> Edges:
        """Return every edge once, with the smaller row in column 0."""
        pairs, log_potentials = self.get_incident_edges(np.arange(len(self._heads)))
        is_ascending = pairs[:, 0] < pairs[:, 1]
        return Edges(pairs[is_ascending], log_potentials[is_ascending])


@jit
def _insert_edges(pairs: Ints, old_heads: Ints, endpoints: Ints, successors: Ints, heads: Ints, count: int) -> int:
    """Insert each of the unique `pairs` that is not in the list starting at `old_heads`. Return the new `count`."""
    for index in range(len(pairs)):
        half_edge = old_heads[index]
        while half_edge != _END_OF_LIST and endpoints[half_edge ^ 1] != pairs[index, 1]:
            half_edge = successors[half_edge]
        if half_edge == _END_OF_LIST and pairs[index, 0] != pairs[index, 1]:
            for end in range(2):
                row = pairs[index, end]
                endpoints[count], successors[count], heads[row] = row, heads[row], count
                count += 1
    return count


@jit
def _gather_edges(rows: Ints, endpoints: Ints, successors: Ints, heads: Ints, out_pairs: Ints) -> int:
    """Write the edges of `rows` to `out_pairs` until it is full, and return their total number."""
    count = 0
    for row in rows:
        half_edge = heads[row]
        while half_edge != _END_OF_LIST:
            if count < len(out_pairs):
                out_pairs[count, 0], out_pairs[count, 1] = row, endpoints[half_edge ^ 1]
            count += 1
            half_edge = successors[half_edge]
    return count
