"""The MQTT output, against a real Mosquitto."""

import json
import signal
import subprocess

import pytest

from streamer.cli.connection import open_library
from streamer.errors import StorageError
from streamer.outputs import mqtt, mqtt_connection, mqtt_state
from streamer.recognition import verification
from tests.support.broker import run_broker
from tests.support.certificates import create_certificate
from tests.support.daemon import wait_until
from tests.support.programs import require_program

AVAILABILITY_TOPIC = "castlist/availability"
SPECIAL_NAME = 'A/B + #1 {{ 7*7 }} "Zoë"'


def wait_for_retained(broker, condition):
    """Return the retained messages, once `condition` holds for them."""
    return wait_until(lambda: condition(retained := broker.read_retained()) and retained, "the retained messages")


def wait_until_online(broker):
    return wait_for_retained(broker, lambda retained: retained.get(AVAILABILITY_TOPIC) == b"online")


def get_presence_by_name(retained):
    states = [json.loads(payload) for topic, payload in retained.items() if topic.startswith("castlist/people/")]
    return {state["person"]: state["present"] for state in states}


def get_entities(retained):
    payloads = [json.loads(payload) for topic, payload in retained.items() if topic.startswith("homeassistant/")]
    return {payload["unique_id"]: payload for payload in payloads}


def wait_for_notice(service, text):
    wait_until(lambda: any(text in notice for notice in service.list_notices()), text)


def test_state_follows_presence_and_names_stay_text(run_outputs, broker, subscriber, stream, add_person):
    track = stream.create_track(add_person(SPECIAL_NAME), 99, 100)
    with run_outputs(mqtt_url=broker.url):
        assert get_presence_by_name(wait_until_online(broker)) == {SPECIAL_NAME: False}
        stream.send_report(100, [track])
        [started, *_] = wait_until(subscriber.list_events)
        retained = wait_for_retained(broker, lambda retained: b"true" in retained["castlist/streams/1"])
        stream.send_report(110, finished=[track])
    assert (started["mqtt_topic"], started["person"]) == ("castlist/events/presence.started", SPECIAL_NAME)
    assert get_presence_by_name(retained) == {SPECIAL_NAME: True}
    assert json.loads(retained["castlist/streams/1"])["in_view"] == [SPECIAL_NAME]
    entities = get_entities(retained)
    assert entities["castlist_person_1"].pop("name") == SPECIAL_NAME
    assert "Zo" not in json.dumps([entities, list(retained)])
    assert {entity["state_topic"] for entity in entities.values()} <= retained.keys()
    assert not [message for message in subscriber.messages if message.topic.endswith("/snapshot/config")]
    assert "castlist/streams/1/snapshot" not in retained
    retained = broker.read_retained()
    assert retained[AVAILABILITY_TOPIC] == b"offline"
    assert get_presence_by_name(retained) == {SPECIAL_NAME: False}
    assert json.loads(retained["castlist/streams/1"])["last_visit"]["person"] == SPECIAL_NAME


def test_last_person_is_never_an_unverified_name(
    service, run_outputs, broker, subscriber, stream, add_person, monkeypatch
):
    def list_last_names():
        states = map(json.loads, subscriber.list_payloads("castlist/streams/1"))
        return [state["last_visit"]["person"] for state in states]

    monkeypatch.setattr(verification, "MIN_VERIFIED_LLR", 1e9)
    track = stream.create_track(add_person("Ada"), 98, 100)
    stream.send_report(100, [track])
    [visit] = service.call("visits")["visits"]
    assert visit["guess"] == "Ada"
    with run_outputs(mqtt_url=broker.url):
        wait_until(list_last_names)
        stream.send_report(110, finished=[track])
        wait_until(subscriber.list_events)
        assert set(list_last_names()) == {None}
        service.call("tag", track=visit["track"], name="Ada")
        wait_until(lambda: list_last_names()[-1] == "Ada")
        service.call("undo")
        wait_until(lambda: list_last_names()[-1] is None)


def test_sensor_turns_off_while_end_of_presence_cannot_be_stored(service, run_outputs, broker, stream, add_person):
    stream.send_report(100, [stream.create_track(add_person("Ada"), 99, 100)])
    with run_outputs(mqtt_url=broker.url):
        assert get_presence_by_name(wait_until_online(broker)) == {"Ada": True}
        with service.context.database.transaction() as tx:
            tx.execute(f"PRAGMA max_page_count = {tx.fetch_int('PRAGMA page_count')}")
        with pytest.raises(StorageError), service.context.database.transaction() as tx:
            service.context.events.publish(tx, "presence.ended", {"path": "x" * 10**6})
        wait_for_retained(broker, lambda retained: get_presence_by_name(retained) == {"Ada": False})


def test_rename_merge_and_removal_leave_no_orphans(service, run_outputs, broker, stream, add_person):
    stream.show_people([add_person("Ada"), add_person("Bob")], 100)
    with run_outputs(mqtt_url=broker.url, mqtt_images=True):
        assert len(get_entities(wait_until_online(broker))) == 6
        service.call("rename", name="Ada", to="Lovelace")
        retained = wait_for_retained(broker, lambda retained: b"Ada" not in b"".join(retained.values()))
        assert get_entities(retained)["castlist_person_1"]["name"] == "Lovelace"
        service.call("merge", name="Bob", into="Lovelace")
        wait_for_retained(broker, lambda retained: b"Bob" not in b"".join(retained.values()))
        service.call("remove", source=stream.source_id)
    expected = {AVAILABILITY_TOPIC, "castlist/people/1", "homeassistant/binary_sensor/castlist/person_1/config"}
    assert broker.read_retained().keys() == expected


def test_changed_settings_clear_previous_topics(run_outputs, broker, stream, add_person):
    stream.show_people([add_person("Ada")], 100)
    for settings in ({"mqtt_images": True}, {"mqtt_prefix": "home/faces", "mqtt_discovery": False}):
        with run_outputs(mqtt_url=broker.url, **settings):
            pass
    expected = {AVAILABILITY_TOPIC, "home/faces/availability", "home/faces/people/1", "home/faces/streams/1"}
    assert broker.read_retained().keys() == expected


def test_topics_unknown_to_restored_library_are_cleared(run_outputs, broker, subscriber):
    own_topics = ["castlist/people/9", "castlist/streams/9/snapshot", "homeassistant/sensor/castlist/stream_9/config"]
    other_topics = ["castlist/note", "castlist2/people/9", "homeassistant/sensor/lamp/power/config"]
    for topic in own_topics + other_topics:
        subscriber.publish(topic, b"{}", retain=True)
    with run_outputs(mqtt_url=broker.url):
        wait_for_retained(broker, lambda retained: retained.keys() == {AVAILABILITY_TOPIC, *other_topics})


@pytest.mark.parametrize("failure", ["stopped", "stalled"])
def test_outage_loses_no_event_and_marks_stale_presence(
    service, run_outputs, broker, subscriber, stream, add_person, monkeypatch, failure
):
    monkeypatch.setattr(mqtt_connection, "RESPONSE_TIMEOUT_S", 0.5)
    ada, bob = add_person("Ada"), add_person("Bob")
    with run_outputs(mqtt_url=broker.url):
        wait_until_online(broker)
        if failure == "stopped":
            broker.stop()
        else:
            broker.process.send_signal(signal.SIGSTOP)
        stream.show_people([ada], 100)
        stream.send_report(200, [stream.create_track(bob, 199, 200)])
        wait_for_notice(service, "Output mqtt fails")
        if failure == "stopped":
            broker.start()
        else:
            broker.process.send_signal(signal.SIGCONT)
        wait_until(lambda: len(subscriber.list_events()) == len(stream.events))
        assert get_presence_by_name(wait_until_online(broker)) == {"Ada": False, "Bob": True}
    assert [event["seq"] for event in subscriber.list_events()] == [event["seq"] for event in stream.events]
    starts = [event for event in subscriber.list_events() if event["topic"] == "presence.started"]
    assert [(event["person"], event["mqtt_topic"], event["stale"]) for event in starts] == [
        ("Ada", "castlist/events/presence.started/stale", True),
        ("Bob", "castlist/events/presence.started", False),
    ]


def test_present_state_is_repeated_and_otherwise_expires(
    run_outputs, broker, subscriber, stream, add_person, monkeypatch
):
    monkeypatch.setattr(mqtt, "HEARTBEAT_INTERVAL_S", 0.1)
    monkeypatch.setattr(mqtt_state, "EXPIRY_S", 1)
    add_person("Bob")
    stream.send_report(100, [stream.create_track(add_person("Ada"), 99, 100)])
    with run_outputs(mqtt_url=broker.url):
        wait_until(lambda: len(subscriber.list_payloads("castlist/people/2")) > 2)
    wait_for_retained(broker, lambda retained: get_presence_by_name(retained) == {"Bob": False})


@pytest.mark.parametrize("is_daemon_running", [True, False])
@pytest.mark.parametrize("is_broker_up", [True, False])
def test_forget_clears_retained_topics(
    service, run_outputs, broker, stream, add_person, caplog, is_daemon_running, is_broker_up
):
    def forget_person(connection):
        if not is_broker_up:
            broker.stop()
        connection.call("forget", name="Ada")

    stream.jpeg = b"frame of Ada"
    stream.show_people([add_person("Ada")], 100)
    add_person("Bob")
    with run_outputs(mqtt_url=broker.url, mqtt_images=True):
        assert wait_until_online(broker)["castlist/streams/1/snapshot"] == stream.jpeg
        if is_daemon_running:
            forget_person(service)
    if not is_daemon_running:
        with open_library(service.settings) as connection:
            forget_person(connection)
        assert ("retains erased data" in caplog.text) != is_broker_up
    if not is_broker_up:
        wait_for_notice(service, "may retain erased data")
        broker.start()
        with run_outputs(mqtt_url=broker.url, mqtt_images=True):
            pass
    retained = broker.read_retained()
    assert b"Ada" not in b"".join(retained.values())
    assert (get_presence_by_name(retained), retained[AVAILABILITY_TOPIC]) == ({"Bob": False}, b"offline")
    assert not service.list_notices()


def send_answer(subscriber, **fields):
    subscriber.publish("castlist/answer", json.dumps(fields))
    replies = wait_until(
        lambda: [
            reply
            for reply in map(json.loads, subscriber.list_payloads("castlist/answer/reply"))
            if reply.get("id") == fields["id"]
        ]
    )
    return replies[0]


def test_answers_are_off_by_default(run_outputs, broker, subscriber, library, stream, add_person):
    [track_id] = library.add_single_person_video("/videos/a.mp4", library.create_identity(), 1)
    with run_outputs(mqtt_url=broker.url):
        wait_until_online(broker)
        subscriber.publish("castlist/answer", json.dumps({"op": "tag", "track": track_id, "name": "Bob"}))
        stream.show_people([add_person("Ada")], 100)
        wait_until(lambda: len(subscriber.list_events()) == len(stream.events))
    assert library.get_names([track_id]) == [None]


@pytest.mark.parametrize("has_images", [False, True])
def test_question_is_answered_but_not_by_retained_message(run_outputs, broker, subscriber, library, has_images):
    identity = library.create_identity()
    retained_answer = json.dumps({"op": "tag", "track": 1, "name": "Retained"})
    subscriber.publish("castlist/answer", retained_answer, retain=True)
    track_ids = library.add_single_person_video("/videos/a.mp4", identity, 3)
    with run_outputs(mqtt_url=broker.url, mqtt_answers=True, mqtt_images=has_images):
        library.call("questions")
        [question] = wait_until(subscriber.list_events)
        assert ("jpeg" in question) == has_images
        subscriber.publish("castlist/answer", retained_answer, retain=True)
        subscriber.publish("castlist/answer", b"\xff not JSON")
        assert "op must be one of" in send_answer(subscriber, id=1, op="forget", name="Ada")["error"]["message"]
        assert send_answer(subscriber, id=2, op="tag", track=999, name="Ada")["error"]["code"] == "not_found"
        assert send_answer(subscriber, id=3, op="tag", track=question["track"], name="Ada")["ok"]
    assert library.get_names(track_ids) == ["Ada"] * 3
    assert [(entry["name"], entry["client"]) for entry in library.call("history")["answers"]] == [("Ada", "mqtt")]


def test_tls_and_password_are_verified(service, run_outputs, tmp_path, caplog):
    certificate, key = create_certificate(tmp_path)
    password_path = tmp_path / "passwords"
    subprocess.run([require_program("mosquitto_passwd"), "-b", "-c", password_path, "ada", "Sesame@1"], check=True)
    options = [f"cafile {certificate}", f"certfile {certificate}", f"keyfile {key}", "require_certificate true"]
    with run_broker(tmp_path, [*options, f"password_file {password_path}"]) as broker:
        url = f"mqtts://ada:Sesame-wrong@127.0.0.1:{broker.port}"
        tls_settings = {"mqtt_tls_ca": certificate, "mqtt_tls_cert": certificate, "mqtt_tls_key": key}
        with run_outputs(mqtt_url=url):
            wait_for_notice(service, "certificate verify failed")
        with run_outputs(mqtt_url=url, **tls_settings):
            wait_for_notice(service, "refused the MQTT 5 connection: Not authorized")
        with run_outputs(mqtt_url=url, mqtt_password="Sesame@1", **tls_settings):
            wait_until_online(broker)
    assert "Sesame" not in caplog.text


def test_event_refused_by_access_list_stays_queued(service, run_outputs, tmp_path, stream, add_person):
    (tmp_path / "acl").write_text("topic castlist/availability\ntopic castlist/people/#\ntopic castlist/streams/#\n")
    with (
        run_broker(tmp_path, ["allow_anonymous true", f"acl_file {tmp_path / 'acl'}"]) as broker,
        run_outputs(mqtt_url=broker.url, mqtt_discovery=False, mqtt_topics="presence.ended"),
    ):
        stream.show_people([add_person("Ada")], 100)
        wait_for_notice(service, "castlist/events/presence.ended: Not authorized. Queued events: 1")


def test_oversized_snapshot_blocks_no_event(run_outputs, tmp_path, stream, add_person):
    stream.jpeg = bytes(5000)
    with (
        run_broker(tmp_path, ["allow_anonymous true", "max_packet_size 2000"]) as broker,
        broker.open_subscriber() as subscriber,
        run_outputs(mqtt_url=broker.url, mqtt_images=True),
    ):
        stream.show_people([add_person("Ada")], 100)
        wait_until(lambda: len(subscriber.list_events()) == len(stream.events))
        assert "castlist/streams/1/snapshot" not in broker.read_retained()
