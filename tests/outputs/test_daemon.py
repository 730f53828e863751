"""The installed daemon between a real RTSP server, a real Mosquitto and an HTTP receiver."""

import json

import psutil

from streamer.demo_clip import EILEEN, SHOTS, render_image
from streamer.protocol.serialization import iterate_pages
from tests.support.camera import Camera, run_media_server, write_camera_clip
from tests.support.daemon import wait_until


def list_presence_seqs(daemon, topic="presence."):
    events = iterate_pages(daemon.call, "replay", "events", after=0)
    return [event["seq"] for event in events if event["topic"].startswith(topic)]


def list_present_topics(broker):
    return sorted(topic for topic, payload in broker.read_retained().items() if b'"present":true' in payload)


def test_outage_and_kill_lose_no_event_and_leave_no_sensor_on(make_castlist, tmp_path, broker, subscriber, receiver):
    webhook = {"url": f"{receiver.url}/Sesame".replace("//", "//ada:Sesame@"), "secret": "Sesame", "topics": "presence"}
    castlist = make_castlist(
        tmp_path / "library",
        mqtt_url=broker.url.replace("//", "//ada:Sesame@"),
        mqtt_topics="presence",
        webhooks=json.dumps([webhook]),
        log_level="debug",
    )
    clip = write_camera_clip(tmp_path / "static.mp4", [render_image(SHOTS[0], 0.5)] * 10, 10)
    with run_media_server(tmp_path) as server:
        url = server.get_rtsp_url("open")
        with castlist.start_daemon(clip) as daemon, Camera(clip, url):
            daemon.wait_until_idle()
            daemon.call("tag", track=daemon.call("tracks")["tracks"][0]["id"], name=EILEEN)
            daemon.call("add", source=url)
            wait_until(lambda: list_present_topics(broker) == ["castlist/people/1", "castlist/streams/2"])
            wait_until(lambda: subscriber.list_events() and receiver.list_events())
            outputs = [process.cmdline() for process in psutil.Process(daemon.process.pid).children(recursive=True)]
            daemon.process.kill()
            wait_until(lambda: subscriber.list_payloads("castlist/availability")[-1] == b"offline")
        assert {(visit["person"], visit["in_view"]) for visit in castlist.run_json("visits")["visits"]} == {
            (EILEEN, False)
        }

        # The next daemon sees one whole presence while both receivers are down, and is killed too.
        broker.stop()
        receiver.get_status = lambda _: 503
        with castlist.start_daemon() as daemon:
            with Camera(clip, url):
                wait_until(lambda: len(list_presence_seqs(daemon, "presence.started")) > 1)
            wait_until(lambda: not daemon.call("status")["streams"][0]["in_view"])
            notices = daemon.call("status")["notices"]
            outputs += [notices, daemon.get_metrics()]
            daemon.process.kill()

        broker.start()
        receiver.get_status = lambda _: 204
        with castlist.start_daemon() as daemon:
            seqs = list_presence_seqs(daemon)
            wait_until(lambda: len(subscriber.list_events()) == len(receiver.list_events()) == len(seqs))
            assert list_present_topics(broker) == []
            assert broker.read_retained()["castlist/availability"] == b"online"
    for events in (subscriber.list_events(), receiver.list_events()):
        starts = [event for event in events if event["topic"] == "presence.started"]
        assert [event["seq"] for event in events] == seqs
        assert [(event["person"], event["stale"]) for event in (starts[0], starts[-1])] == [
            (EILEEN, False),
            (EILEEN, True),
        ]
        assert [event["presence"] for event in events if event not in starts] == [event["seq"] for event in starts]
    assert sum(notice.startswith("Output") for notice in notices) == 2
    assert "Sesame" not in json.dumps([outputs, daemon.log])
    assert b"Sesame" not in (castlist.library / "library.sqlite").read_bytes()
