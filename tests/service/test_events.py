"""The events that operations publish, and their replay."""

import pytest

from streamer.errors import NotFoundError, StorageError
from streamer.library import event_log


def filter_by_topic(events, topic):
    return [event for event in events if event["topic"] == topic]


def add_video(library, track_count=4, path="/v/a.mp4"):
    return library.add_single_person_video(path, library.create_identity(), track_count)


def test_question_closes_as_settled_when_another_track_is_labeled(library, received_events):
    track_ids = add_video(library)
    library.call("questions")
    [opened] = filter_by_topic(received_events, "question.opened")
    library.call("tag", track=next(track_id for track_id in track_ids if track_id != opened["track"]), name="Ada")
    [closed] = filter_by_topic(received_events, "question.closed")
    assert (closed["track"], closed["reason"]) == (opened["track"], "settled")


def test_answer_publishes_one_event_with_all_changes(library, received_events):
    track_ids = add_video(library)
    library.call("questions")
    received_events.clear()
    library.call("tag", track=track_ids[0], name="Ada")
    [event] = filter_by_topic(received_events, "prediction.changed")
    assert {track["id"]: track["person"] for track in event["tracks"]} == dict.fromkeys(track_ids, "Ada")


def test_events_suffice_to_replicate_predictions(library, received_events):
    kept_ids, removed_ids = (add_video(library, path=f"/v/{index}.mp4") for index in range(2))
    library.call("tag", track=kept_ids[0], name="Ada")
    library.call("rename", name="Ada", to="Grace")
    library.call("not_a_face", track=kept_ids[1])
    library.call("split_track", track=kept_ids[2], time_s=7.0)
    library.call("undo")
    library.call("remove", source="/v/1.mp4")
    replica = {}
    for event in filter_by_topic(received_events, "prediction.changed"):
        replica |= {track["id"]: track["person"] for track in event["tracks"]}
        replica = {track_id: name for track_id, name in replica.items() if track_id not in event["removed"]}
    assert replica == library.get_names() and removed_ids[0] not in replica


def test_replay_returns_published_events(library, received_events):
    library.call("tag", track=add_video(library)[0], name="Ada")
    assert len(received_events) >= 3
    assert library.call("replay", after=0)["events"] == received_events
    assert library.call("replay", after=received_events[-2]["seq"]) == {"events": received_events[-1:], "next": None}


def test_replay_fails_for_pruned_events(library, monkeypatch):
    monkeypatch.setattr(event_log, "MAX_LOG_BYTES", 1500)
    track_id = add_video(library)[0]
    for name in "ABCDEF":
        library.call("tag", track=track_id, name=name)
    with pytest.raises(NotFoundError, match="not kept"):
        library.call("replay", after=0)
    assert library.call("replay", after=library.call("status")["seq"] - 1)["events"]


def test_answer_on_full_disk_has_no_effect_and_no_event(library, received_events):
    track_ids, database = add_video(library, 19), library.context.database
    library.call("questions")
    received_events.clear()
    with database.transaction() as tx:
        tx.execute(f"PRAGMA max_page_count = {tx.fetch_int('PRAGMA page_count')}")
    with pytest.raises(StorageError, match="full"):
        library.call("tag", track=track_ids[0], name="Ada " * 49)
    assert received_events == []
    with database.transaction() as tx:
        tx.execute("PRAGMA max_page_count = 1000000")
    library.call("skip", track=track_ids[1])
    assert set(library.get_names().values()) == {None}
