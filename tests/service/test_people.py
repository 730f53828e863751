"""Listing people and unlabeled groups."""

import pytest


@pytest.fixture(autouse=True)
def populate_library(library):
    """Cy has the most screen time, Bo and Al are only in photos, Di and Eve have no track, and two groups no label."""
    cy, bo, al = (library.create_identity() for _ in range(3))
    library.call("tag", tracks=library.add_single_person_video("/v/1.mp4", cy, 2), name="Cy")
    for index, (name, identity) in enumerate([("Al", al), ("Bo", bo), ("Bo", bo)]):
        track_ids = library.add_source(f"/p/{index}.jpg", [library.create_track(identity)], 0)
        library.call("tag", tracks=track_ids, name=name)
    library.call("add_people", names=["Eve", "Di"])
    for track_count in (2, 3):
        library.add_single_person_video(f"/v/{track_count}.mp4", library.create_identity(), track_count)


def list_people(library, **fields):
    """Return the (name, track count) rows of one page, the total, and the next offset."""
    reply = library.call("people", **fields)
    return [(row["name"], row["tracks"]) for row in reply["people"]], reply["total"], reply["next"]


def test_people_are_ordered_by_screen_time_track_count_and_name(library):
    assert list_people(library, limit=2) == ([("Cy", 2), ("Bo", 2)], 5, 2)
    assert list_people(library, limit=3, after=2) == ([("Al", 1), ("Di", 0), ("Eve", 0)], 5, None)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"name": "bo"}, [("Bo", 2)]),
        ({"contains": "V"}, [("Eve", 0)]),
        ({"contains": "%"}, []),
        ({"source": 3}, [("Bo", 1)]),
        ({"source": 3, "name": "Cy"}, []),
        ({"unnamed": True}, [(None, 3), (None, 2)]),
        ({"unnamed": True, "source": 5}, [(None, 2)]),
    ],
)
def test_people_filters(library, fields, expected):
    assert list_people(library, **fields) == (expected, len(expected), None)
