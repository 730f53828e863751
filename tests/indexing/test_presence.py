"""Presence events, from synthetic tracks and explicit times."""

from collections import Counter
from dataclasses import replace

import pytest

from streamer.events.presences import end_interrupted_presences
from streamer.packs.calibration import Calibration
from tests.support.live import SimulatedStream

STRANGER_VISIT = [("started", None), ("ended", None)]


@pytest.fixture
def stream(library, monkeypatch):
    return SimulatedStream(library, monkeypatch)


@pytest.fixture
def ada(library):
    identity = library.create_identity()
    library.call("tag", tracks=library.add_single_person_video("/v/ada.mp4", identity, 3), name="Ada")
    return identity


@pytest.fixture
def show_unknown_face(library, stream):
    """A function that takes (track start, current time) pairs, and returns all event types published so far.

    A start of None means that no face is visible.
    """
    identity = library.create_identity()

    def update_presences(*updates):
        for start_s, now_s in updates:
            visible = [] if start_s is None else [stream.create_track(identity, start_s, now_s, key=start_s + 1)]
            stream.send_report(now_s, visible)
        return [event_type for event_type, _ in stream.list_presence_events()]

    return update_presences


def test_unknown_face_starts_presence_after_minimum_duration(show_unknown_face):
    assert show_unknown_face((0, 1)) == []
    assert show_unknown_face((0, 2)) == ["started"]


def test_consecutive_unknown_tracks_share_one_presence(show_unknown_face):
    assert show_unknown_face((0, 29.5), (30, 30.8), (30, 31.8), (30, 32.8)) == ["started"]
    assert show_unknown_face((None, 34), (None, 35)) == ["started", "ended"]


def test_unmatched_track_continues_visit_only_after_maximum_duration(library, stream):
    for start_s, duration_s in [(0, 30), (100, 10)]:
        stream.send_report(
            start_s + duration_s, [stream.create_track(library.create_identity(), start_s, start_s + duration_s)]
        )
        successor = stream.create_track(library.create_identity(), start_s + duration_s, start_s + duration_s + 2)
        stream.send_report(successor.end_s, [successor])
        stream.send_report(start_s + 50)
    assert [len(visit["tracks"]) for visit in library.call("visits")["visits"]] == [1, 1, 2]


def test_presence_that_a_crash_left_open_is_ended_once(library, stream, show_unknown_face):
    show_unknown_face((0, 2), (0, 9), (None, 20), (30, 32), (30, 37))
    assert [visit["in_view"] for visit in library.call("visits")["visits"]] == [True, False]
    for _ in range(2):
        with library.context.database.transaction() as tx:
            end_interrupted_presences(tx, library.context.events)
    events = [event for event in stream.events if event["topic"].startswith("presence.")]
    first, second = events[0]["seq"], events[2]["seq"]
    assert [(event["presence"], event["time_s"]) for event in events] == [
        (first, 0),
        (first, 9),
        (second, 30),
        (second, 37),
    ]
    assert (events[-1]["topic"], events[-1]["track"]) == ("presence.ended", events[2]["track"])
    visits = library.call("visits")["visits"]
    assert [(visit["start_s"], visit["end_s"], visit["in_view"]) for visit in visits] == [
        (30, 37, False),
        (0, 9, False),
    ]


def test_presence_ends_after_clock_is_set_back(show_unknown_face):
    assert show_unknown_face((5000, 5002), (None, 1403)) == ["started", "ended"]


def test_known_face_starts_presence_in_first_report_and_snapshot_follows(library, stream, ada):
    library.call("name_stream", source=stream.source_id, name="Front door")
    stream.send_report(0, [stream.create_track(ada, 0, 0)])
    started, snapshot = stream.events
    [track] = library.call("tracks", source=stream.source_id)["tracks"]
    assert (started["person"], started["stream"]) == ("Ada", "Front door")
    assert (started["track"], started["group"]) == (track["id"], track["group"])
    assert (snapshot["topic"], snapshot["visit"]) == ("visit.snapshot", started["visit"])
    assert library.call("face", track=started["track"])["jpeg"]


def test_simultaneous_strangers_have_separate_presences(library, stream):
    stream.show_people([library.create_identity(), library.create_identity()], 0)
    started = [event for event in stream.events if event["topic"] == "presence.started"]
    assert [len({event[field] for event in started} - {None}) for field in ("visit", "track", "group")] == [2, 2, 2]


def test_returning_stranger_keeps_group(library, stream, ada):
    returning, other = library.create_identity(), library.create_identity()
    for start_s, identity in [(0, returning), (100, other), (200, returning), (300, returning)]:
        stream.show_people([identity], start_s)
    groups = [event["group"] for event in stream.events if event["topic"] == "presence.started"]
    assert groups[0] == groups[2] == groups[3] != groups[1]
    assert len(library.call("visits", group=groups[0])["visits"]) == 3


def test_naming_past_visit_names_visit_in_progress_and_undo_reverts_it(library, stream):
    stranger = library.create_identity()
    stream.show_people([stranger], 0)
    track = stream.create_track(stranger, 100, 102)
    stream.send_report(102, [track])
    library.call("tag", track=stream.events[0]["track"], name="Bob")
    stream.send_report(103, [track])
    assert [(visit["person"], visit["in_view"]) for visit in library.call("visits")["visits"]] == [
        ("Bob", True),
        ("Bob", False),
    ]
    library.call("undo")
    stream.send_report(103.5, [track])
    stream.send_report(110)
    events = stream.list_presence_events()[2:]
    assert events[:4] == [("started", None), ("started", "Bob"), ("ended", None), ("named", "Bob")]
    assert [event for event in events[4:] if event[0] != "ended"] == [("started", None), ("named", None)]
    assert {event["visit"] for event in stream.events[3:]} == {2}
    presence_ids = {
        topic: [event["presence"] for event in stream.events if event["topic"] == f"presence.{topic}"]
        for topic in ("started", "ended")
    }
    assert presence_ids["started"] == presence_ids["ended"]


def test_answer_on_growing_track_survives_its_final_version(library, stream):
    stranger = library.create_identity()
    track = stream.create_track(stranger, 0, 2)
    stream.send_report(2, [track])
    track_id = stream.events[0]["track"]
    library.call("tag", track=track_id, name="Bob")
    stream.send_report(12, finished=[stream.create_track(stranger, 0, 9, key=track.key)])
    [stored] = library.call("tracks")["tracks"]
    assert (stored["id"], stored["end_s"], stored["person"], stored["named_by"]) == (track_id, 9, "Bob", "answer")


def test_rename_restarts_presence_under_new_name(library, stream, ada):
    track = stream.create_track(ada, 0, 1)
    stream.send_report(1, [track])
    library.call("rename", name="Ada", to="Ada King")
    stream.send_report(2, [track])
    assert stream.list_presence_events()[1:] == [("started", "Ada King"), ("ended", "Ada"), ("named", "Ada King")]


def test_lookalike_beside_known_person_is_not_announced_under_their_name(library, stream, ada):
    stream.show_people([ada, library.create_identity(ada, 0.5)], 0)
    assert stream.list_presence_events().count(("started", "Ada")) == 1


def test_hidden_track_ends_presence_for_good(library, stream):
    track = stream.create_track(library.create_identity(), 0, 2)
    stream.send_report(2, [track])
    library.call("not_a_face", track=stream.events[0]["track"])
    stream.send_report(2.5, [track])
    stream.send_report(3, [track])
    assert stream.list_presence_events() == STRANGER_VISIT
    assert library.call("visits")["visits"] == []


def test_unrecognizable_strangers_cause_one_presence_each_and_few_questions(library, stream):
    context, visit_count, events = library.context, 60, []
    with context.database.transaction() as tx:
        space = replace(context.pack.get_calibration(tx).space, max_recognizable_noise=0.1)
        context.pack.activate(tx, context.pack.get_spec(), Calibration(space))
    shared_bias = library.create_identity()
    known_track = library.create_track(library.create_identity(shared_bias, 0.4), 0, 3)
    library.call("tag", tracks=library.add_source("/v/a.mp4", [known_track]), name="Ada")
    context.events.subscribe(events.append)
    for start_s in range(0, 20 * visit_count, 20):
        stream.show_people([library.create_identity(shared_bias, 0.4)], start_s)
    assert stream.list_presence_events() == STRANGER_VISIT * visit_count
    topic_counts = Counter(event["topic"] for event in events)
    assert 0 < topic_counts["question.opened"] <= 2 * context.settings.open_questions < visit_count
