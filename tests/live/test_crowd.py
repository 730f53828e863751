"""A crowd walks through a door in front of a real camera stream, and a few of its people are enrolled."""

import time
from collections import Counter

import av
import numpy as np

from streamer.protocol.serialization import iterate_pages
from tests.support.camera import Camera, run_media_server, write_camera_clip
from tests.support.daemon import wait_until
from tests.support.portal import PortalRecording

# The stream shows this part of the recording, at half its frame rate. The portraits are from after it.
START_S, END_S, FRAME_RATE = 7, 20, 15
# The frames buffered while connecting arrive late, so their times do not identify them in the recording.
WARM_UP_S = 2
# P36 never appears in the stream, but a look-alike does.
ENROLLED_NAMES = ["P23", "P26", "P34", "P36", "P38", "P41"]


def iterate_images(path):
    with av.open(path) as container:
        for index, frame in enumerate(container.decode(video=0)):
            if START_S <= frame.time < END_S and index % 2 == 0:
                yield frame.to_ndarray(format="bgr24")


def find_true_name(recording, camera, boxes):
    """Return the person whom most of the `boxes` of a stream's track show, or None."""
    sent_times_s, frame_indices = np.array(camera.sent_frames).T
    name_counts = Counter()
    for time_s, *box in boxes:
        frame_index = frame_indices[np.searchsorted(sent_times_s, time_s) - 1]
        name_counts.update(recording.find_people(START_S + frame_index / FRAME_RATE, box, tolerance_s=0.2)[:1])
    return max(name_counts, key=name_counts.get, default=None)


def test_no_stranger_is_announced_under_a_name(castlist, data_directory, model_directory, tmp_path):
    recording = PortalRecording(data_directory)
    clip = write_camera_clip(tmp_path / "door.mp4", iterate_images(recording.path), FRAME_RATE, crf=20)
    with castlist.start_daemon() as daemon, run_media_server(tmp_path) as server:
        for name, portrait in recording.crop_portraits(ENROLLED_NAMES, min_time_s=END_S + 0.2).items():
            daemon.call("enroll", name=name, photos=[portrait])
        with Camera(clip, server.get_rtsp_url("open")) as camera:
            daemon.call("add", source=server.get_rtsp_url("open"))
            wait_until(lambda: daemon.call("status")["streams"][0]["state"] == "live")
            warm_up_end_s = time.time() + WARM_UP_S
            frame_count = len(camera.sent_frames) + (WARM_UP_S + END_S - START_S) * FRAME_RATE
            wait_until(lambda: len(camera.sent_frames) >= frame_count)
        wait_until(lambda: daemon.call("status")["streams"][0]["state"] == "reconnecting")
        events = list(iterate_pages(daemon.call, "replay", "events", after=0))
        tracks, visits = daemon.call("tracks", boxes=True)["tracks"], daemon.call("visits")["visits"]
    true_names = {
        track["id"]: find_true_name(recording, camera, [box for box in track["boxes"] if box[0] >= warm_up_end_s])
        for track in tracks
    }
    started = [event for event in events if event["topic"] == "presence.started"]
    name_pairs = {(row["person"], true_names[row["track"]]) for row in started + visits if true_names[row["track"]]}
    assert {(name, true_name) for name, true_name in name_pairs if name not in (None, true_name)} == set()
    assert any(event["person"] for event in started)
    assert len({true_name for name, true_name in name_pairs if true_name not in ENROLLED_NAMES}) >= 5
