"""Published group ids after a learner has renumbered its clusters. Unlabeled groups have even ids."""

import numpy as np
import pytest

from streamer.recognition.group_ids import GroupIdMap


@pytest.mark.parametrize(
    ("learner_ids", "stored_ids", "expected"),
    [
        pytest.param([0, 0, 2], [0, 0, 2], [0, 0, 2], id="unchanged"),
        pytest.param([0, 0, 2], [2, 2, 0], [2, 2, 0], id="exchanged"),
        pytest.param([0, 0, 0], [4, 8, 8], [8, 8, 8], id="merge keeps the larger"),
        pytest.param([0, 2, 2], [8, 8, 8], [0, 8, 8], id="split keeps the majority"),
        pytest.param([0, 0, 0], [8, -1, -1], [8, 8, 8], id="new tracks"),
        pytest.param([0, 0, 8], [8, 8, -1], [8, 8, 0], id="displaced id"),
        pytest.param([3, 3, 0], [8, 8, 5], [3, 3, 0], id="labeled groups"),
    ],
)
def test_group_inherits_stored_id(learner_ids, stored_ids, expected):
    learner_ids = np.array(learner_ids)
    assert GroupIdMap(learner_ids, np.array(stored_ids)).translate_ids(learner_ids).tolist() == expected


def test_later_groups_cannot_collide_with_inherited_ids():
    rng = np.random.default_rng(0)
    id_map = GroupIdMap(2 * rng.integers(0, 50, 60), 2 * rng.integers(0, 100, 60))
    published_ids = id_map.translate_ids(np.arange(-1, 300)).tolist()
    assert published_ids != sorted(published_ids) == list(range(-1, 300))
