"""The complete labeling loop on real footage, driven by an external program that uses plain pyzmq."""

import base64
import json
import shutil
from collections import Counter

import numpy as np
import zmq
from prometheus_client.parser import text_string_to_metric_families

from tests.support.daemon import DEFAULT_TIMEOUT_S, wait_until
from tests.support.scoring import compute_coverage_mask


def count_covered_boxes(track, appearance):
    """Return how many of the annotated boxes of `appearance` the track matches."""
    return int(compute_coverage_mask(np.array(track["boxes"]), np.array(appearance["boxes"])).sum())


def find_true_name(track, appearances):
    """Return the person with the most boxes covered by `track`, or None if it covers none."""
    box_counts = Counter()
    for appearance in appearances:
        box_counts[appearance["person"]] += count_covered_boxes(track, appearance)
    name, box_count = box_counts.most_common(1)[0]
    return name if box_count else None


def find_predicted_name(appearance, tracks):
    return max(tracks, key=lambda track: count_covered_boxes(track, appearance))["person"]


def list_labels(tracks):
    return [(track["id"], track["person"]) for track in tracks]


def test_five_answers_label_the_cast_and_survive_restart(castlist, data_directory, model_directory, tmp_path):
    appearances = json.loads((data_directory / "video" / "sitcom.truth.json").read_text())["tracks"]
    (directory := tmp_path / "videos").mkdir()
    with castlist.start_daemon(directory) as daemon, zmq.Context.instance().socket(zmq.SUB) as subscriber:
        subscriber.subscribe(b"")
        subscriber.connect(daemon.endpoints["events"])
        shutil.copy(data_directory / "video" / "sitcom.mp4", directory)
        received_events, open_questions = [], {}

        def receive_until(condition):
            while not condition():
                assert subscriber.poll(DEFAULT_TIMEOUT_S * 1000), f"no event within {DEFAULT_TIMEOUT_S} s"
                topic, body = subscriber.recv_multipart()
                received_events.append(event := json.loads(body))
                if topic == b"question.opened":
                    open_questions[event["track"]] = event
                elif topic == b"question.closed":
                    del open_questions[event["track"]]

        receive_until(lambda: received_events and received_events[-1]["topic"] == "source.done")
        for _ in range(5):
            seq = daemon.wait_until_idle()["seq"]
            receive_until(lambda seq=seq: received_events[-1]["seq"] >= seq)
            if not open_questions:
                break
            question = max(open_questions.values(), key=lambda question: question["gain"])
            assert base64.b64decode(question["jpeg"]).startswith(b"\xff\xd8")
            [track] = daemon.call("tracks", track=question["track"], boxes=True)["tracks"]
            if name := find_true_name(track, appearances):
                daemon.call("tag", track=track["id"], name=name)
            else:
                daemon.call("ignore", track=track["id"])

        tracks = daemon.call("tracks", boxes=True)["tracks"]
        is_correct = [
            find_predicted_name(appearance, tracks) == appearance["person"]
            for appearance in appearances
            if appearance["required"]
        ]
        assert np.mean(is_correct) >= 0.9
        mislabeled_ids = [
            track["id"]
            for track in tracks
            if track["person"] and find_true_name(track, appearances) not in (track["person"], None)
        ]
        assert mislabeled_ids == []
        seqs = [event["seq"] for event in received_events]
        assert seqs == list(range(seqs[0], seqs[-1] + 1))

        exposition = daemon.get_metrics()
        families = text_string_to_metric_families(exposition)
        metrics = {sample.name: sample.value for family in families for sample in family.samples}
        assert all(name.startswith("castlist_") for name in metrics)
        assert metrics["castlist_tracks"] == len(tracks) and metrics["castlist_named_ratio"] > 0.8
        assert 63 < metrics["castlist_indexed_seconds_total"] < 64
        assert "sitcom" not in exposition

    with castlist.start_daemon() as daemon:
        wait_until(lambda: daemon.call("sources", kind="folder")["sources"][0]["state"] == "watching")
        assert daemon.wait_until_idle()["indexed_frames"] == 0
        daemon.call("questions")
        assert list_labels(daemon.call("tracks")["tracks"]) == list_labels(tracks)
