"""Searching for the time ranges in which people are on screen."""

from pathlib import Path
from unittest import mock

import pytest

from streamer.errors import NotFoundError
from streamer.protocol.serialization import iterate_pages
from streamer.service import search


@pytest.fixture
def find_ranges(library):
    """Populate the library, and return a function that lists (file name, start_s, end_s) for a search.

    A video from 2020 shows Ada at 0-10 s across a cut, Grace at 6-20 s, and an unlabeled person at 0-2 s.
    A photo from 2022 shows only Ada.
    """
    ada, grace, unlabeled = (library.create_identity() for _ in range(3))
    appearances = [(ada, 0, 4.96, 0.1), (ada, 5, 9.96, 0.1), (grace, 6, 19.96, 0.6), (unlabeled, 0, 1.96, 0.6)]
    tracks = [library.create_track(*appearance) for appearance in appearances]
    video_ids = library.add_source("/v/home/a.mp4", tracks, 30, "2020-05-01T10:00:00")
    photo_ids = library.add_source("/v/b.jpg", [library.create_track(ada)], 0, "2022-01-01T09:00:00")
    library.call("tag", tracks=video_ids[:2] + photo_ids, name="Ada")
    library.call("tag", track=video_ids[2], name="Grace")

    def list_ranges(*names, **fields):
        ranges = library.call("find", people=names, **fields)["ranges"]
        return [(Path(row["path"]).name, row["start_s"], row["end_s"]) for row in ranges]

    return list_ranges


def test_find_merges_tracks_across_cut(find_ranges):
    assert find_ranges("ada") == [("a.mp4", 0, 10), ("b.jpg", 0, 0)]


def test_find_mode_all_returns_intersection(find_ranges):
    assert find_ranges("Ada", "Grace") == [("a.mp4", 6, 10)]


def test_find_mode_any_returns_union(find_ranges):
    assert find_ranges("Ada", "Grace", mode="any") == [("a.mp4", 0, 20), ("b.jpg", 0, 0)]


def test_find_mode_only_subtracts_labeled_and_unlabeled_tracks_with_a_margin(find_ranges):
    assert find_ranges("Ada", mode="only") == [("a.mp4", 2.35, 5.65), ("b.jpg", 0, 0)]


def test_find_mode_none_returns_complement(find_ranges):
    assert find_ranges("Grace", mode="none") == [("a.mp4", 0, 5.65), ("a.mp4", 20.35, 30), ("b.jpg", 0, 0)]


def test_find_mode_none_uses_no_cover_track_of_excluded_person(library):
    [track_id] = library.add_source("/v/a.mp4", [library.create_track(library.create_identity(), 5, 10)], 10)
    library.call("tag", track=track_id, name="Ada")
    [time_range] = library.call("find", people=["Ada"], mode="none")["ranges"]
    assert (time_range["start_s"], time_range["track"]) == (0, None)


def test_later_pages_reuse_result_until_request_or_library_changes(library, find_ranges):
    fields = {"people": ["Grace"], "mode": "none", "limit": 1}
    with mock.patch.object(search, "search_people", wraps=search.search_people) as search_people:
        assert len(list(iterate_pages(library.call, "find", "ranges", **fields))) == 3
    assert search_people.call_count == 1
    library.call("find", **fields)
    assert library.call("find", **fields | {"mode": "all", "after": 1})["total"] == 1
    library.call("find", **fields)
    library.call("remove", source="/v/b.jpg")
    assert library.call("find", **fields, after=1)["total"] == 2


def test_find_filters_by_directory(find_ranges):
    assert find_ranges("Ada", source="/v/home") == [("a.mp4", 0, 10)]


def test_directory_filter_resolves_copies_to_originals(library, find_ranges):
    library.add_copy("/picks/c.jpg", "/v/b.jpg")
    assert find_ranges("Ada", source="/picks") == [("b.jpg", 0, 0)]


def test_date_filters_are_inclusive(find_ranges):
    assert find_ranges("Ada", since="2020-05-02") == [("b.jpg", 0, 0)]
    assert find_ranges("Ada", until="2020-05-01") == [("a.mp4", 0, 10)]


def test_find_reports_unknown_name(find_ranges):
    with pytest.raises(NotFoundError, match="Hedy"):
        find_ranges("Hedy")


def test_people_and_together_report_screen_time(library, find_ranges):
    people = [(row["name"], row["screen_time_s"], row["sources"]) for row in library.call("people")["people"]]
    assert people == [("Grace", 14, 1), ("Ada", 10, 2)]
    assert library.call("together", person="Ada")["pairs"] == [
        {"people": ["Ada", "Grace"], "together_s": 4, "sources": 1}
    ]
