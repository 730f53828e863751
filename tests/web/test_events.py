import json
from itertools import islice


def iterate_events(response):
    return (json.loads(line.removeprefix("data: ")) for line in response.iter_lines() if line.startswith("data: "))


def test_answer_publishes_prediction_event(site, track_id):
    with site.http.stream("GET", "/api/events") as response:
        site.call("tag", track=track_id, name="Ada")
        change_event = next(event for event in iterate_events(response) if event["topic"] == "prediction.changed")
    assert (track_id, "Ada") in [(track["id"], track["person"]) for track in change_event["tracks"]]


def test_stream_resumes_after_last_event_id(site, track_id):
    seq = site.call("status")["seq"]
    site.call("tag", track=track_id, name="Ada")
    missed_events = site.call("replay", after=seq)["events"]
    with site.http.stream("GET", "/api/events?after=0", headers={"last-event-id": str(seq)}) as response:
        assert list(islice(iterate_events(response), len(missed_events))) == missed_events != []


def test_unknown_seq_sends_reset_event(site):
    with site.http.stream("GET", "/api/events?after=999999999") as response:
        assert next(iterate_events(response)) == {"topic": "reset", "seq": site.call("status")["seq"]}


def test_stalled_reader_blocks_no_answer_and_loses_no_event(site, track_id):
    first_seq = site.call("status")["seq"] + 1
    with site.http.stream("GET", "/api/events") as response:
        while site.call("status")["seq"] < first_seq + 250:
            site.call("tag", track=track_id, name="Ada")
            site.call("undo")
        assert [event["seq"] for event in islice(iterate_events(response), 250)] == list(
            range(first_seq, first_seq + 250)
        )
