"""A watched directory whose files are added, moved, copied, edited and removed."""

import os
import shutil

import av
import numpy as np
import pytest

from streamer.demo_clip import SHOTS, write_demo_clip
from streamer.errors import BadRequestError
from streamer.workers.pool import JOBS_PER_WORKER, MAX_PREFETCH_JOBS, JobDurationEstimator
from tests.support.daemon import wait_until

EILEEN_AT_START = [(0, "Eileen")]


def test_moved_file_keeps_tracks_without_rescan(labeled):
    original_tracks = labeled.get_sources()["a.mp4"]["tracks"]
    (labeled.directory / "new").mkdir()
    (labeled.directory / "a.mp4").rename(labeled.directory / "new" / "b.mp4")
    assert labeled.wait_for_states({"new/b.mp4": "done"})["new/b.mp4"]["tracks"] == original_tracks
    assert labeled.count_scans() == 1


def test_copy_is_promoted_without_scan_when_original_is_deleted(labeled):
    shutil.copy(labeled.directory / "a.mp4", labeled.directory / "b.mp4")
    wait_until(lambda: labeled.get_sources()["a.mp4"]["copies"] == [str(labeled.directory / "b.mp4")])
    (labeled.directory / "a.mp4").unlink()
    labeled.wait_for_states({"b.mp4": "done"})
    assert labeled.list_answers("b.mp4") == EILEEN_AT_START
    assert labeled.count_scans() == 1


def test_touched_file_is_not_rescanned(labeled):
    os.utime(labeled.directory / "a.mp4", (1e9, 1e9))
    wait_until(lambda: labeled.call("find", people=["Eileen"], until="2002-01-01")["total"])
    labeled.wait_for_states({"a.mp4": "done"})
    assert labeled.count_scans() == 1


def test_edited_file_keeps_answers(labeled, model_directory):
    write_demo_clip(labeled.directory / "a.mp4", SHOTS[:2])
    wait_until(lambda: labeled.get_sources()["a.mp4"]["duration_s"] < 5)
    assert len(labeled.wait_for_states({"a.mp4": "done"})["a.mp4"]["tracks"]) == 2
    assert labeled.list_answers("a.mp4") == EILEEN_AT_START


def test_answer_is_not_transferred_to_other_person_at_same_position(labeled, demo_video):
    other_role = SHOTS[0].roles[0]._replace(person=SHOTS[1].roles[0].person)
    write_demo_clip(labeled.directory / "a.mp4", [SHOTS[0]._replace(roles=(other_role,))])
    wait_until(lambda: labeled.get_sources()["a.mp4"]["duration_s"] < 5)
    assert [track["person"] for track in labeled.wait_for_states({"a.mp4": "done"})["a.mp4"]["tracks"]] == [None]
    shutil.copy(demo_video[0], labeled.directory / "b.mp4")
    labeled.wait_for_states({"a.mp4": "done", "b.mp4": "done"})
    assert labeled.list_answers("b.mp4") == EILEEN_AT_START


def test_answers_follow_content_when_files_swap_names(labeled):
    write_demo_clip(labeled.directory / "b.mp4", SHOTS[1:2])
    labeled.wait_for_states({"a.mp4": "done", "b.mp4": "done"})
    for old_name, new_name in [("a.mp4", "swap"), ("b.mp4", "a.mp4"), ("swap", "b.mp4")]:
        (labeled.directory / old_name).rename(labeled.directory / new_name)
    wait_until(lambda: labeled.get_sources().get("b.mp4", {}).get("duration_s", 0) > 5)
    labeled.wait_for_states({"a.mp4": "done", "b.mp4": "done"})
    assert (labeled.list_answers("a.mp4"), labeled.list_answers("b.mp4")) == ([], EILEEN_AT_START)


def test_disconnected_drive_keeps_tracks(labeled):
    original_sources = labeled.get_sources()
    disconnected_directory = labeled.directory.rename(labeled.directory.with_name("disconnected"))
    assert labeled.wait_for_states({"a.mp4": "missing"})["a.mp4"]["tracks"] == original_sources["a.mp4"]["tracks"]
    wait_until(lambda: any("is not there" in notice for notice in labeled.call("status")["notices"]))
    disconnected_directory.rename(labeled.directory)
    assert labeled.wait_for_states({"a.mp4": "done"}) == original_sources
    assert labeled.count_scans() == 1


def test_file_is_fully_indexed_after_stalled_write(watched, demo_video):
    clip_path, ground_truth = demo_video
    content = clip_path.read_bytes()
    with (watched.directory / "a.mp4").open("wb", buffering=0) as file:
        file.write(content[: len(content) // 2])
        wait_until(lambda: watched.get_sources().get("a.mp4", {}).get("state") in ("done", "failed"))
        file.write(content[len(content) // 2 :])
    wait_until(lambda: watched.get_sources()["a.mp4"]["track_count"] == len(ground_truth.appearances))
    assert not watched.wait_for_states({"a.mp4": "done"})["a.mp4"]["partial"]


def test_unreadable_file_fails_with_error_and_others_are_indexed(watched, demo_video):
    received_events = []
    watched.service.context.events.subscribe(received_events.append)
    (watched.directory / "a.mp4").write_text("not a video")
    shutil.copy(demo_video[0], watched.directory / "b.MP4")
    watched.wait_for_states({"a.mp4": "failed", "b.MP4": "done"})
    [failed_source] = [event["source"] for event in received_events if event["topic"] == "source.failed"]
    assert failed_source["path"].endswith("a.mp4")
    assert failed_source["error"]


def test_non_unicode_file_name_is_indexed(watched, demo_video):
    file_name = os.fsdecode(b"caf\xe9.mp4")
    shutil.copy(demo_video[0], watched.directory / file_name)
    assert watched.wait_for_states({file_name: "done"})[file_name]["tracks"]


def test_removed_file_is_not_rediscovered_until_added(labeled):
    assert labeled.call("remove", source=str(labeled.directory / "a.mp4"))["sources"] == 1
    labeled.call("add", source=str(labeled.directory))
    labeled.wait_for_states({})
    assert labeled.call("status")["tracks"] == 0
    labeled.call("add", source=str(labeled.directory / "a.mp4"))
    labeled.wait_for_states({"a.mp4": "done"})


def test_excluded_file_is_skipped_until_pattern_is_dropped(labeled):
    labeled.call("exclude", pattern="*.MOV")
    (labeled.directory / "b.mov").write_text("excluded")
    (labeled.directory / "c.mp4").write_text("included")
    labeled.wait_for_states({"a.mp4": "done", "c.mp4": "failed"})
    labeled.call("exclude", pattern="*.MOV", action="drop")
    labeled.wait_for_states({"a.mp4": "done", "b.mov": "failed", "c.mp4": "failed"})


def test_exclude_deletes_indexed_file_only_with_erase(labeled):
    assert labeled.call("exclude", pattern="a.*")["indexed"] == 1
    labeled.wait_for_states({"a.mp4": "done"})
    labeled.call("exclude", pattern="a.*", action="erase")
    labeled.wait_for_states({})


def test_remove_directory_moves_answers_to_external_copy(labeled, tmp_path):
    copy_path = tmp_path / "other" / "a.mp4"
    copy_path.parent.mkdir()
    shutil.copy(labeled.directory / "a.mp4", copy_path)
    labeled.call("add", source=str(copy_path))
    wait_until(lambda: labeled.get_sources()["a.mp4"]["copies"])
    labeled.call("remove", source=str(labeled.directory))
    assert list(labeled.get_sources()) == [str(copy_path)]
    assert labeled.list_answers(str(copy_path)) == EILEEN_AT_START


def test_reindex_transfers_answers_and_keeps_them_undoable(labeled):
    original = labeled.get_sources()["a.mp4"]
    assert labeled.call("reindex", source=str(labeled.directory)) == {"sources": 1}
    rescanned = labeled.wait_for_states({"a.mp4": "done"})["a.mp4"]
    assert rescanned["cuts_s"] == original["cuts_s"]
    assert len(rescanned["tracks"]) == len(original["tracks"])
    assert labeled.count_scans() == 2
    assert labeled.list_answers("a.mp4") == EILEEN_AT_START
    labeled.call("undo")
    assert labeled.list_answers("a.mp4") == []


def test_missing_file_is_reindexed_when_it_returns(labeled):
    disconnected_directory = labeled.directory.rename(labeled.directory.with_name("disconnected"))
    labeled.wait_for_states({"a.mp4": "missing"})
    assert labeled.call("reindex") == {"sources": 0}
    disconnected_directory.rename(labeled.directory)
    labeled.wait_for_states({"a.mp4": "done"})
    assert labeled.count_scans() == 2
    assert labeled.list_answers("a.mp4") == EILEEN_AT_START


def test_unwatched_directory_keeps_answers_and_ignores_new_files(labeled, tmp_path):
    assert labeled.call("unwatch", source=str(labeled.directory))["source"]["state"] == "done"
    other_directory = tmp_path / "other"
    other_directory.mkdir()
    labeled.call("add", source=str(other_directory))
    labeled.wait_for_states({"a.mp4": "done"})
    for directory, shots in [(labeled.directory, SHOTS[:1]), (other_directory, SHOTS[1:2])]:
        write_demo_clip(directory / "b.mp4", shots)
    wait_until(lambda: labeled.count_scans() > 1 and labeled.call("status")["idle"])
    assert set(labeled.get_sources()) == {"a.mp4", str(other_directory / "b.mp4")}
    assert labeled.list_answers("a.mp4") == EILEEN_AT_START


def test_unwatch_rejects_subdirectory_of_watched_directory(watched):
    subdirectory = watched.directory / "inner"
    subdirectory.mkdir()
    watched.call("add", source=str(subdirectory))
    with pytest.raises(BadRequestError, match="is inside the watched folder"):
        watched.call("unwatch", source=str(subdirectory))


def test_chunk_jobs_do_not_fill_prefetch_capacity(watched, monkeypatch):
    monkeypatch.setattr(JobDurationEstimator, "job_count", MAX_PREFETCH_JOBS)
    indexer, in_flight_counts = watched.service.indexer, []
    submit = indexer.pool.submit

    def record_and_submit(*args, **kwargs):
        in_flight_counts.append(indexer.scheduler.jobs_in_flight + 1)
        return submit(*args, **kwargs)

    monkeypatch.setattr(indexer.pool, "submit", record_and_submit)
    with av.open(watched.directory / "long.mp4", "w") as container:
        stream = container.add_stream("libx264", 2, {"g": "10"}, width=64, height=48)
        for _ in range(400):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.zeros((48, 64, 3), np.uint8))))
        container.mux(stream.encode())
    watched.wait_for_states({"long.mp4": "done"})
    assert len(in_flight_counts) > 8
    assert max(in_flight_counts) == JOBS_PER_WORKER
