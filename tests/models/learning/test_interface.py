import numpy as np

from models.learning.interface import NO_GROUP, NO_PERSON, cluster_to_group_id, group_to_person_id, person_to_group_id


def test_group_ids_keep_their_stored_encoding():
    assert [person_to_group_id(person_id) for person_id in (NO_PERSON, 0, 5)] == [NO_GROUP, 1, 11]
    assert [cluster_to_group_id(cluster_id) for cluster_id in (0, 5)] == [0, 10]


def test_group_to_person_id_accepts_scalars_and_arrays():
    group_ids, expected = [NO_GROUP, 0, 1, 10, 11], [NO_PERSON, NO_PERSON, 0, NO_PERSON, 5]
    assert [group_to_person_id(group_id) for group_id in group_ids] == expected
    assert group_to_person_id(np.array(group_ids)).tolist() == expected
