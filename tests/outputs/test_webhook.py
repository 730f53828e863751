"""Webhooks and their queues, against a real HTTP receiver."""

import base64
import hmac
import json
import threading
from contextlib import closing

import pytest

from streamer.api.metrics import MetricsCollector
from streamer.library import backup, event_log, outbox
from streamer.outputs.manager import OutputManager
from streamer.service.dispatcher import Service
from tests.support.daemon import wait_until
from tests.support.receiver import run_receiver


def list_presences(receiver):
    events = [event for event in receiver.list_events() if event["topic"].startswith("presence.")]
    return [(event["topic"], event["person"], event["stale"]) for event in events]


def publish_event(service, topic, **body):
    with service.context.database.transaction() as tx:
        return service.context.events.publish(tx, topic, body)


def list_outputs(service):
    with service.context.database.transaction() as tx:
        return outbox.list_outputs(tx)


def wait_for_notice(service, text):
    return wait_until(lambda: [notice for notice in service.list_notices() if text in notice], text)[0]


def test_nothing_is_queued_by_default(service, run_outputs, stream, add_person):
    with run_outputs():
        stream.show_people([add_person("Ada")], 100)
        assert not [thread for thread in threading.enumerate() if thread.name.startswith("output-")]
    assert list_outputs(service) == []


def test_new_webhook_gets_later_events_signed_and_without_images(run_outputs, stream, add_person, receiver):
    ada = add_person("Ada")
    stream.show_people([ada], 100)
    stream.events.clear()
    with run_outputs(webhooks={"url": receiver.url, "secret": "Sésame"}):
        stream.show_people([ada, add_person("Bob")], 200)
    assert len(receiver.requests) == len(stream.events) > 0
    for request, event in zip(receiver.requests, stream.events, strict=True):
        assert json.loads(request.body).items() >= event.items()
        assert b"jpeg" not in request.body
        digest = hmac.new("Sésame".encode(), request.body, "sha256").hexdigest()
        assert request.headers["X-Castlist-Signature"] == f"sha256={digest}"


def test_filtered_event_has_images_if_enabled(run_outputs, stream, add_person, receiver):
    stream.jpeg = b"frame"
    with run_outputs(webhooks={"url": receiver.url, "topics": "presence.ended", "images": True}):
        stream.show_people([add_person("Ada")], 100)
    [event] = receiver.list_events()
    assert base64.b64decode(event["snapshot_jpeg"]) == b"frame"
    assert event["jpeg"] == stream.library.call("face", track=event["track"])["jpeg"]


@pytest.mark.parametrize("status", [302, 401, 503])
def test_refused_events_are_retried_in_order(service, run_outputs, stream, add_person, receiver, status):
    receiver.get_status = lambda _: status
    with run_outputs(webhooks=receiver.url):
        stream.show_people([add_person("Ada")], 100)
        stream.send_report(200, [stream.create_track(add_person("Bob"), 199, 200)])
        wait_for_notice(service, f"Output webhook-1 fails: HTTP status {status}")
        attempt_count = len(receiver.requests)
        wait_until(lambda: len(receiver.requests) > attempt_count + 1)
        receiver.get_status = lambda _: 200
        wait_until(lambda: len(receiver.list_events()) == len(stream.events))
    assert [event["seq"] for event in receiver.list_events()] == [event["seq"] for event in stream.events]
    expected = [("presence.started", "Ada", True), ("presence.ended", "Ada", False), ("presence.started", "Bob", False)]
    assert list_presences(receiver) == expected
    snapshots = [event for event in receiver.list_events() if event["topic"] == "visit.snapshot"]
    assert [(event["person"], event["stale"]) for event in snapshots] == [("Ada", True), ("Bob", False)]
    assert not service.list_notices()


def test_stalled_receiver_times_out_and_delays_no_other(service, run_outputs, receiver):
    release_event = threading.Event()
    with run_receiver() as stalled, run_receiver() as timing_out:
        stalled.get_status = timing_out.get_status = lambda _: release_event.wait() and 204
        webhooks = [{"url": stalled.url, "timeout_s": 300}, {"url": timing_out.url, "timeout_s": 0.1}, receiver.url]
        with run_outputs(webhooks=webhooks):
            for visit_id in range(3):
                publish_event(service, "visit.snapshot", visit=visit_id)
            wait_until(lambda: [output.event_count for output in list_outputs(service)] == [3, 3, 0])
            wait_for_notice(service, "webhook-2 fails: no response within timeout_s=0.1. Queued events: 3")
            metrics = dict(
                line.rsplit(" ", 1) for line in MetricsCollector(service).render_text().decode().splitlines()
            )
            release_event.set()
    assert float(metrics['castlist_output_lag_seconds{output="webhook-2"}']) >= 0.1
    assert metrics['castlist_output_lag_seconds{output="webhook-3"}'] == "0.0"
    assert metrics['castlist_output_up{output="webhook-2"}'] == "0.0"
    assert metrics['castlist_output_queued_events{output="webhook-1"}'] == "3.0"


def test_queue_outlasts_restart_and_pruning_of_event_log(service, run_outputs, receiver):
    with run_outputs(webhooks=receiver.url):
        seqs = [publish_event(service, "visit.snapshot")]
    seqs.append(publish_event(service, "visit.snapshot"))
    with service.context.database.transaction() as tx:
        event_log.clear_events(tx)
    with run_outputs(webhooks=receiver.url):
        pass
    assert [json.loads(request.body)["seq"] for request in receiver.requests] == seqs


def test_restored_library_delivers_its_queue_and_later_events(service, run_outputs, receiver, tmp_path):
    with run_outputs(webhooks=receiver.url):
        pass
    queued_seq = publish_event(service, "visit.snapshot")
    service.call("backup", to=str(tmp_path / "backup"))
    replaced_seq = publish_event(service, "visit.snapshot")
    service.close()
    library = service.settings.library
    with backup.stage_restore(tmp_path / "backup", library) as staged:
        backup.commit_restore(staged, library, backup.read_summary(library))
    with closing(Service(service.settings)) as restored, closing(OutputManager(restored)) as manager:
        manager.start()
        publish_event(restored, "visit.snapshot")
    assert [event["seq"] for event in receiver.list_events()] == [queued_seq, replaced_seq + 1]


def test_removed_webhook_loses_its_queue(service, run_outputs, receiver):
    for webhooks in (receiver.url, [], receiver.url):
        with run_outputs(webhooks=webhooks):
            pass
        publish_event(service, "visit.snapshot")
    assert not receiver.requests


def test_full_queue_drops_presence_events_last(service, run_outputs, receiver, monkeypatch):
    monkeypatch.setattr(outbox, "MAX_QUEUE_BYTES", 100)
    webhook = {"url": receiver.url, "topics": "*"}
    with run_outputs(webhooks=webhook):
        pass
    presence_seq = publish_event(service, "presence.ended", presence=1)
    other_seqs = [publish_event(service, "prediction.changed", tracks=[], removed=[]) for _ in range(10)]
    with run_outputs(webhooks=webhook):
        pass
    assert [event["seq"] for event in receiver.list_events()] == [presence_seq, *other_seqs[-3:]]
    wait_for_notice(service, "dropped 7 of its events")


def test_oversized_event_is_sent_without_images_or_dropped(service, run_outputs, stream, add_person, receiver):
    receiver.get_status = lambda body: 413 if b"jpeg" in body or b"presence.started" in body else 204
    with run_outputs(webhooks={"url": receiver.url, "topics": "presence", "images": True}):
        stream.show_people([add_person("Ada")], 100)
    assert list_presences(receiver) == [("presence.ended", "Ada", False)]
    assert list_outputs(service)[0].dropped_count == 1


def test_forget_erases_only_that_person_from_queue(service, run_outputs, stream, add_person, receiver):
    webhook = {"url": receiver.url, "topics": "*"}
    with run_outputs(webhooks=webhook):
        pass
    ada, bob = add_person("Ada Byron"), add_person("Bob")
    stream.show_people([ada, bob], 100)
    service.call("rename", name="Ada Byron", to="Ada Lovelace")
    service.call("forget", name="Ada Lovelace")
    stored_bytes = b"".join(path.read_bytes() for path in service.settings.library.glob("*.sqlite*"))
    assert b"Bob" in stored_bytes
    assert b"Byron" not in stored_bytes
    assert b"Lovelace" not in stored_bytes
    with run_outputs(webhooks=webhook):
        wait_until(lambda: list_outputs(service)[0].event_count == 0)
    assert list_presences(receiver) == [("presence.started", "Bob", True), ("presence.ended", "Bob", False)]


def test_erased_presence_still_ends_at_receiver(service, run_outputs, stream, add_person, receiver):
    track = stream.create_track(add_person("Ada"), 99, 100)
    with run_outputs(webhooks=receiver.url):
        stream.send_report(100, [track])
    stream.send_report(110, finished=[track])
    service.call("remove", source=stream.source_id)
    with run_outputs(webhooks=receiver.url):
        pass
    started, *_, ended = receiver.list_events()
    assert (ended["topic"], ended["presence"]) == ("presence.ended", started["seq"])
    assert (ended["person"], ended["path"], ended["track"]) == (None, "", None)
