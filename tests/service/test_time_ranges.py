"""Time ranges are exact at cuts, and every operation that reports time on screen derives it from the same ranges."""

import itertools
from collections import defaultdict
from fractions import Fraction

import numpy as np
import pytest

from streamer.library import source_states, sources
from streamer.protocol.serialization import iterate_pages

NAMES = ["Ada", "Ben", "Cy"]


def add_video(library, path, appearances, duration_s, cuts=(), unread=(), rate="25/1"):
    """Store a video with (name, start_s, end_s) tracks, and `cuts` as {time_s: (before_s, after_s)}."""
    tracks = [library.create_track(library.create_identity(), *times_s) for _, *times_s in appearances]
    track_ids = library.add_source(path, tracks, duration_s)
    with library.context.database.transaction() as tx:
        source_id = sources.get_source(tx, path).id
        tx.execute("UPDATE sources SET frame_rate = ? WHERE id = ?", rate, source_id)
        sources.add_cuts(tx, source_id, dict(cuts))
        source_states.add_unread_ranges(tx, source_id, unread)
    for name in {name for name, *_ in appearances} - {None}:
        named_ids = [track_id for track_id, row in zip(track_ids, appearances, strict=True) if row[0] == name]
        library.call("tag", tracks=named_ids, name=name)
    return track_ids


def find_times(library, *names, **fields):
    return [(row["start_s"], row["end_s"]) for row in library.call("find", people=names, **fields)["ranges"]]


def create_exact_cuts(*times_s):
    return {time_s: (time_s - 0.04, time_s) for time_s in times_s}


def test_ranges_meet_exactly_at_cuts(library):
    appearances = [("Ada", 0, 1.88), ("Ben", 2.08, 3.96), ("Ada", 4, 5.88)]
    add_video(library, "/a.mp4", appearances, 6, create_exact_cuts(2, 4))
    assert find_times(library, "Ada") == find_times(library, "Ada", mode="only") == [(0, 2), (4, 6)]
    assert find_times(library, "Ben") == find_times(library, "Ada", mode="none") == [(2, 4)]
    assert find_times(library, "Ada", "Ben") == library.call("together")["pairs"] == []


def test_short_shot_of_another_person_is_not_bridged(library):
    appearances = [("Ada", 0, 1.96), ("Ben", 2, 2.36), ("Ada", 2.4, 3.96)]
    add_video(library, "/a.mp4", appearances, 4, create_exact_cuts(2, 2.4))
    assert find_times(library, "Ada") == [(0, 2), (2.4, 4)]


@pytest.mark.parametrize(
    ("bounds_s", "expected_end_s"),
    [((1.88, 2), 1.92), ((None, None), 1.89), ((1.2, 2.8), 1.24)],
    ids=["skipped frames", "format 2", "dissolve"],
)
def test_exclusion_covers_the_frames_that_may_belong_to_either_shot(library, bounds_s, expected_end_s):
    add_video(library, "/a.mp4", [("Ben", 0, 1.88), ("Ada", 2, 3.96)], 4, {2: bounds_s})
    assert find_times(library, "Ada", mode="none") == [(0, expected_end_s)]


def test_manual_times_are_exact_and_an_instant_lasts_one_frame(library):
    add_video(library, "/a.mp4", [], 10, create_exact_cuts(2))
    library.call("add_appearance", source="/a.mp4", name="Ada", start_s=2.1, end_s=3)
    library.call("add_appearance", source="/a.mp4", name="Ada", start_s=5)
    assert find_times(library, "Ada") == [(2.1, 3), (5, 5.04)]
    assert find_times(library, "Ada", mode="none") == [(0, 2.1), (3, 5), (5.04, 10)]


def test_parts_of_split_track_meet_at_the_split_and_still_reach_the_cut(library):
    [track_id] = add_video(library, "/a.mp4", [(None, 0, 3.88)], 6, create_exact_cuts(4))
    for part_id, name in zip(library.call("split_track", track=track_id, time_s=2)["tracks"], NAMES, strict=False):
        library.call("tag", track=part_id, name=name)
    assert (find_times(library, "Ada", mode="only"), find_times(library, "Ben", mode="only")) == ([(0, 2)], [(2, 4)])


def test_no_range_covers_an_unread_part(library):
    add_video(library, "/a.mp4", [("Ada", 0, 4.96)], 10, unread=[(2, 3), (8, float("inf"))])
    assert find_times(library, "Ada", mode="only") == [(0, 2), (3, 5)]
    assert find_times(library, "Ada", mode="none") == [(5.35, 8)]
    assert library.call("people")["people"][0]["screen_time_s"] == 4


def test_partial_photo_proves_nobody_absent(library):
    [track_id] = library.add_source("/a.jpg", [library.create_track(library.create_identity())], 0)
    library.call("tag", track=track_id, name="Ada")
    library.call("add_people", names=["Ben"])
    with library.context.database.transaction() as tx:
        source_states.mark_partial(tx, 1, "truncated")
    assert find_times(library, "Ada") == [(0, 0)]
    assert find_times(library, "Ada", mode="only") == find_times(library, "Ben", mode="none") == []


def test_each_page_of_a_photo_is_searched_separately(library):
    [track_id] = library.add_source("/a.tif", [library.create_track(library.create_identity(), 1, 1)], 0)
    library.call("tag", track=track_id, name="Ada")
    with library.context.database.transaction() as tx:
        tx.execute("UPDATE sources SET page_count = 3")
    assert (find_times(library, "Ada"), find_times(library, "Ada", mode="none")) == ([(1, 1)], [(0, 0), (2, 2)])


def test_answers_only_ignores_predictions_but_still_excludes_them(library):
    track_ids = library.add_single_person_video("/a.mp4", library.create_identity(), 2)
    library.call("tag", track=track_ids[0], name="Ada")
    assert find_times(library, "Ada") == [(0, 2.04), (3, 5.04)]
    assert find_times(library, "Ada", answers_only=True) == [(0, 2.04)]
    assert find_times(library, "Ada", mode="none", answers_only=True) == find_times(library, "Ada", mode="none")


def populate_randomly(library, rng):
    """Add videos with overlapping tracks, cuts, unread parts and manual appearances, and photos."""
    library.call("add_people", names=NAMES)
    for index, rate in enumerate(["25/1", "30000/1001", "5/1"]):
        frame_s = 1 / float(Fraction(rate))
        frame_times_s = np.arange(0, 20, frame_s).tolist()
        cuts_s = sorted(rng.choice(frame_times_s[5:], 4, replace=False).tolist())
        appearances = []
        for start_s, end_s in itertools.pairwise([0, *cuts_s, 20]):
            shot_times_s = [time_s for time_s in frame_times_s if start_s <= time_s < end_s]
            for name in rng.choice([*NAMES, None], rng.integers(0, 5)):
                appearances.append((name, *sorted(rng.choice(shot_times_s, 2).tolist())))
        cuts = {time_s: (time_s - frame_s * int(rng.integers(1, 4)), time_s) for time_s in cuts_s}
        add_video(library, f"/{index}.mp4", appearances, 20, cuts, [(9, 11)] * int(rng.integers(2)), rate)
        for start_s in rng.uniform(0, 17, 2).tolist():
            times_s = {"start_s": start_s, "end_s": start_s + float(rng.choice([0, 0.1, 3]))}
            library.call("add_appearance", source=f"/{index}.mp4", name=str(rng.choice(NAMES)), **times_s)
        library.add_source(f"/{index}.jpg", [], 0)
        for name in rng.choice(NAMES, 2).tolist():
            library.call("add_appearance", source=f"/{index}.jpg", name=name)


def to_millisecond_set(rows):
    """Return the (source id, millisecond) pairs of `rows`. A photo has none."""
    return {
        (row["source"], time_ms)
        for row in rows
        for time_ms in range(round(row["start_s"] * 1000), round(row["end_s"] * 1000))
    }


@pytest.mark.parametrize("seed", range(6))
def test_screen_time_together_find_and_appearances_agree(library, seed):
    populate_randomly(library, np.random.default_rng(seed))
    rows_by_name = defaultdict(list)
    for row in iterate_pages(library.call, "appearances", "appearances", limit=7):
        rows_by_name[row["person"]].append(row)
    shown = {name: to_millisecond_set(rows_by_name[name]) for name in NAMES}

    def find_milliseconds(names, mode):
        reply = library.call("find", people=names, mode=mode)
        milliseconds = to_millisecond_set(reply["ranges"])
        assert reply["total_s"] == len(milliseconds) / 1000
        return milliseconds

    for person in library.call("people")["people"]:
        name = person["name"]
        assert person["screen_time_s"] == len(shown[name]) / 1000
        assert find_milliseconds([name], "all") == shown[name]
        assert find_milliseconds([name], "only") <= shown[name].difference(*map(shown.get, set(NAMES) - {name}))
        assert find_milliseconds([name], "none").isdisjoint(shown[name])
        totals = [library.call("people", source=source_id, name=name)["people"] for source_id in range(1, 7)]
        assert sum(row["screen_time_s"] for rows in totals for row in rows) == pytest.approx(person["screen_time_s"])
    pairs = {tuple(pair["people"]): pair for pair in library.call("together")["pairs"]}
    for first, second in itertools.combinations(NAMES, 2):
        assert find_milliseconds([first, second], "all") == shown[first] & shown[second]
        assert find_milliseconds([first, second], "any") == shown[first] | shown[second]
        found = library.call("find", people=[first, second])
        pair = pairs.get((first, second), {"together_s": 0, "sources": 0})
        assert pair["together_s"] == found["total_s"]
        assert pair["sources"] == len({row["source"] for row in found["ranges"]})
    assert library.call("together", person="Ada")["pairs"] == [pair for key, pair in pairs.items() if "Ada" in key]
