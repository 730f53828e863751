"""Keeps the ids of unlabeled groups stable when a new learner numbers its clusters differently."""

from collections import Counter

import numpy as np

from models.arrays import Bools, Ints
from models.learning.interface import NO_GROUP, NO_PERSON, group_to_person_id


class GroupIdMap:
    """A permutation from a learner's group ids to the published ones. Labeled groups map to themselves.

    A new group inherits the id of the largest stored group of which it has more than half the tracks.

    Args:
        learner_ids: (n,) the group of each track, as a new learner predicts it.
        stored_ids: (n,) the stored group of each track, or NO_GROUP.
    """

    def __init__(self, learner_ids: Ints, stored_ids: Ints) -> None:
        is_compared = _is_unlabeled(learner_ids) & _is_unlabeled(stored_ids)
        learner_list, stored_list = learner_ids[is_compared].tolist(), stored_ids[is_compared].tolist()
        stored_sizes = Counter(stored_list)
        inherited_ids: dict[int, int] = {}
        for (learner_id, stored_id), count in Counter(zip(learner_list, stored_list, strict=True)).most_common():
            if 2 * count > stored_sizes[stored_id]:
                inherited_ids.setdefault(learner_id, stored_id)
        # A learner id that another group inherited is exchanged for one that became unused.
        taken_ids = set(inherited_ids.values())
        displaced_ids, unused_ids = taken_ids - inherited_ids.keys(), inherited_ids.keys() - taken_ids
        self._published_ids = inherited_ids | dict(zip(sorted(displaced_ids), sorted(unused_ids), strict=True))

    def translate_id(self, learner_id: int) -> int:
        """Return the published id of the group `learner_id`."""
        return self._published_ids.get(learner_id, learner_id)

    def translate_ids(self, learner_ids: Ints) -> Ints:
        """Return the published id of each of `learner_ids` (n,)."""
        return np.fromiter(map(self.translate_id, learner_ids.tolist()), np.int64, len(learner_ids))


def _is_unlabeled(group_ids: Ints) -> Bools:
    return np.asarray((group_ids != NO_GROUP) & (group_to_person_id(group_ids) == NO_PERSON))
