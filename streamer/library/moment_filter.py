"""Removes from results what a preferred file of the same moment already shows."""

from collections import defaultdict

import numpy as np

from models.arrays import Bools, Ints
from streamer.library.database import Transaction

# SQL expression on the `tracks` table that is equal for the sources of one moment.
MOMENT_ID = """iif(source_id IN (SELECT source_id FROM captures WHERE moment_id NOT NULL),
    (SELECT moment_id FROM captures WHERE captures.source_id = tracks.source_id), source_id)"""
# Added to the rank of a missing file, so that every file that exists is preferred.
_MISSING_RANK = 1 << 20


class MomentFilter:
    """Filters rows that each have a source id. It is valid during the transaction `tx`."""

    def __init__(self, tx: Transaction) -> None:
        rows = tx.fetch_all(
            f"""SELECT source_id, moment_id, moment_rank + {_MISSING_RANK} * (state = 'missing'), kind = 'photo'
            FROM captures INDEXED BY captures_by_moment CROSS JOIN sources ON id = source_id WHERE moment_id NOT NULL"""
        )
        columns = np.array(rows, np.int64).reshape(-1, 4)
        self._source_ids, self._moment_ids, self._ranks, self._photo_flags = columns[columns[:, 0].argsort()].T

    def _find_members(self, source_ids: Ints) -> tuple[Ints, Ints]:
        """Return the positions in `source_ids` that belong to a moment, and their indices into the member arrays."""
        rows = np.flatnonzero(np.isin(source_ids, self._source_ids))
        return rows, np.searchsorted(self._source_ids, source_ids[rows])

    def compute_counted_mask(self, source_ids: Ints, labels: Ints | None = None) -> Bools:
        """Return False for each row whose label, or by default any row, also occurs in a preferred file."""
        rows, members = self._find_members(source_ids)
        label_indices = 0 if labels is None else np.unique(labels[rows], return_inverse=True)[1]
        keys, key_indices = np.unique(label_indices << 32 | self._moment_ids[members], return_inverse=True)
        best_ranks = np.full(len(keys), 2 * _MISSING_RANK)
        np.minimum.at(best_ranks, key_indices, self._ranks[members])
        mask = np.ones(len(source_ids), bool)
        mask[rows] = self._ranks[members] == best_ranks[key_indices]
        return mask

    def list_redundant_sources(self, source_ids: Ints, labels: Ints) -> list[int]:
        """Return the sources whose labels all occur in the other files of their moment that remain.

        A file with more labels is preferred, so that a moment gives one result if one of its files shows everybody.
        """
        rows, members = self._find_members(source_ids)
        labels_by_member: defaultdict[int, set[int]] = defaultdict(set)
        for member, label in zip(members.tolist(), labels[rows].tolist(), strict=True):
            labels_by_member[member].add(label)
        labels_by_moment: defaultdict[int, set[int]] = defaultdict(set)
        ranks, redundant_ids = self._ranks.tolist(), []
        for member in sorted(
            labels_by_member, key=lambda key: (ranks[key] >= _MISSING_RANK, -len(labels_by_member[key]), ranks[key])
        ):
            shown_labels = labels_by_moment[int(self._moment_ids[member])]
            if labels_by_member[member] <= shown_labels:
                redundant_ids.append(int(self._source_ids[member]))
            shown_labels |= labels_by_member[member]
        return redundant_ids

    def get_photo_moment_sources(self, source_ids: Ints) -> Ints:
        """Return all files of the moments that contain a photo and any of `source_ids`."""
        photo_moment_ids = self._moment_ids[self._photo_flags > 0]
        moment_ids = np.intersect1d(self._moment_ids[self._find_members(source_ids)[1]], photo_moment_ids)
        return np.asarray(self._source_ids[np.isin(self._moment_ids, moment_ids)])
