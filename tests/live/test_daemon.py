"""A live stream in the installed daemon."""

import json
import re

import cv2
import pytest

from streamer.demo_clip import EILEEN, SHOTS, render_image
from streamer.errors import CastlistError
from streamer.protocol.serialization import iterate_pages
from tests.support.camera import PASSWORD, USER, Camera, run_media_server, write_camera_clip
from tests.support.daemon import wait_until
from tests.support.paths import PROJECT_ROOT


def list_events(daemon, topic=""):
    return [
        event for event in iterate_pages(daemon.call, "replay", "events", after=0) if event["topic"].startswith(topic)
    ]


def wait_for_presence(daemon, topic):
    return wait_until(lambda: [event for event in list_events(daemon, topic) if event["person"] == EILEEN])[0]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("door")


@pytest.fixture(scope="module")
def server(directory):
    with run_media_server(directory) as server:
        yield server


@pytest.fixture(scope="module")
def module_castlist(directory, make_castlist):
    return make_castlist(directory / "library", log_level="debug")


@pytest.fixture(scope="module")
def stream_session(directory, server, module_castlist, clip):
    """Label one person, show that person on a password-protected camera, then stop the camera.

    Yields the daemon, the stream's source, the `presence.started` event, and the names that `status` listed.
    """
    static_clip = write_camera_clip(directory / "static.mp4", [render_image(SHOTS[0], 0.5)] * 10, 10)
    with module_castlist.start_daemon(clip) as daemon:
        with Camera(static_clip, server.get_rtsp_url("private")):
            daemon.wait_until_idle()
            daemon.call("tag", track=daemon.call("tracks")["tracks"][0]["id"], name=EILEEN)
            added = daemon.call("add", source=server.get_rtsp_url("private", f"{USER}:{PASSWORD}@"))
            started = wait_for_presence(daemon, "presence.started")
            visible_names = daemon.call("status")["streams"][0]["in_view"]
            wait_until(lambda: daemon.call("status")["streams"][0]["frames"] > 20)
        yield daemon, added["source"], started, visible_names


def test_known_person_starts_presence_while_visible(stream_session):
    _, source, started, visible_names = stream_session
    assert started["source"] == source["id"]
    assert visible_names == [EILEEN]


def test_presence_ends_and_named_track_is_stored(stream_session):
    daemon, source, started, _ = stream_session
    assert wait_for_presence(daemon, "presence.ended")["presence"] == started["seq"]
    track = wait_until(lambda: daemon.call("tracks", source=source["id"])["tracks"])[0]
    assert track["person"] == EILEEN
    assert track["start_s"] == pytest.approx(started["time_s"], abs=1)


def test_visit_is_listed_with_its_snapshot_and_stream_name(stream_session, module_castlist, tmp_path):
    daemon, source, started, _ = stream_session
    wait_for_presence(daemon, "presence.ended")
    module_castlist.run("sources", "name", source["id"], "Front door")
    arguments = ["visits", "last", "2", "hours", "--stream", "front door", "--person", EILEEN]
    [visit] = module_castlist.run_json(*arguments, "--snapshots", tmp_path)["visits"]
    assert (visit["id"], visit["start_s"], visit["in_view"]) == (started["visit"], started["time_s"], False)
    snapshot, image = cv2.imread(tmp_path / f"visit-{visit['id']}.jpg"), render_image(SHOTS[0], 0.5)
    assert cv2.absdiff(cv2.resize(snapshot, image.shape[1::-1]), image).mean() < 10
    assert re.search(f"{EILEEN} +Front door", module_castlist.run(*arguments).stdout)
    assert "No visits since 2020-01-01 00:00:00 until 2021" in module_castlist.run("visits", "2020").stderr
    assert module_castlist.run_json("remove", "Front door", "--dry-run")["snapshots"] >= 1


def test_passwords_and_stream_keys_appear_in_no_output(stream_session, server, module_castlist):
    daemon = stream_session[0]
    invalid_url = server.get_rtsp_url("elsewhere", f"{USER}:{PASSWORD}/wrong@")
    outputs = [
        module_castlist.run("add", invalid_url),
        daemon.call("add", source=f"{server.get_rtsp_url('other')}?password={PASSWORD}"),
    ]
    for key in ("Sesame", "Sesame2"):
        outputs.append(module_castlist.run("add", f"rtmp://127.0.0.1:{server.ports['rtmp']}/open/{key}"))
    wait_until(lambda: all(stream["error"] for stream in daemon.call("status")["streams"]))
    wait_until(lambda: any("401" in (stream["error"] or "") for stream in daemon.call("status")["streams"]))
    for op, fields in [
        ("add", {"source": invalid_url.replace("rtsp", "ftp")}),
        ("remove", {"source": invalid_url + "/no"}),
    ]:
        with pytest.raises(CastlistError) as error_info:
            daemon.call(op, **fields)
        outputs.append(str(error_info.value))
    outputs += [daemon.call(op) for op in ("status", "sources", "export", "questions", "tracks")]
    outputs += [
        list_events(daemon),
        daemon.get_metrics(),
        module_castlist.export_sources(),
        daemon.call("remove", source=invalid_url),
        daemon.log,
    ]
    text = json.dumps(outputs, default=lambda result: result.stdout + result.stderr)
    assert "/elsewhere" in text
    assert "/open/*** (2)" in text
    assert "Sesame" not in text
    assert "door/wrong" not in text


@pytest.mark.usefixtures("model_directory")
def test_enrollment_names_person_who_is_already_in_view(castlist, server, tmp_path):
    static_clip = write_camera_clip(tmp_path / "static.mp4", [render_image(SHOTS[0], 0.5)] * 10, 10)
    url = server.get_rtsp_url("open")
    with Camera(static_clip, url), castlist.start_daemon(url, workers=1) as daemon:
        assert wait_until(lambda: list_events(daemon, "presence.started"))[0]["person"] is None
        castlist.run("people", "enroll", EILEEN, PROJECT_ROOT / "streamer/portraits/eileen_collins.webp")
        assert wait_for_presence(daemon, "presence.started")["confidence"] > 0.9
