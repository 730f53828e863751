"""Recovery from faults of the server and of the stream process."""

import os
import signal
from dataclasses import replace

import psutil
import pytest

from streamer.demo_clip import SHOTS, render_image
from tests.live.recorder import ReportRecorder, has_ended, has_visible_track, is_reconnecting
from tests.support.camera import Camera, run_media_server, write_camera_clip
from tests.support.daemon import wait_until


def list_stream_processes():
    processes = psutil.process_iter(["ppid", "cmdline"])
    children = [process for process in processes if process.info["ppid"] == os.getpid()]
    return [process for process in children if "streamer.live.main" in (process.info["cmdline"] or [])]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with run_media_server(tmp_path_factory.mktemp("server")) as server:
        yield server


@pytest.fixture(scope="module")
def shared_recorder(server, tmp_path_factory, pack_spec):
    static_clip = write_camera_clip(
        tmp_path_factory.mktemp("clip") / "static.mp4", [render_image(SHOTS[0], 0)] * 10, 10
    )
    with Camera(static_clip, server.get_rtsp_url("open")), ReportRecorder(pack_spec, hang_timeout_s=3) as recorder:
        recorder.supervisor.start_stream(1, server.get_rtsp_url("open"))
        yield recorder


@pytest.fixture
def recorder(shared_recorder):
    """The recorder, after `visible_report` has shown a track that exceeds the minimum duration."""
    shared_recorder.reports.clear()
    shared_recorder.visible_report = shared_recorder.wait_for_report(
        1, lambda report: any(track.end_s > track.start_s + 0.5 for track in report.visible_tracks)
    )
    return shared_recorder


def assert_recovers(recorder, failure_report):
    finished_keys = {track.key for report in recorder.get_reports(1) for track in report.finished_tracks}
    assert not failure_report.visible_tracks
    assert recorder.visible_report.visible_tracks[0].key in finished_keys
    recovery_report = recorder.wait_for_report(1, has_visible_track, failure_report)
    assert (recovery_report.state, recovery_report.error) == ("live", None)
    assert recovery_report.visible_tracks[0].key not in finished_keys


def test_stream_reconnects_after_server_restart(recorder, server):
    server.kill()
    failure_report = recorder.wait_for_report(1, is_reconnecting, recorder.visible_report)
    server.start()
    assert_recovers(recorder, failure_report)


def test_stream_reconnects_after_stall(recorder, server):
    server.process.send_signal(signal.SIGSTOP)
    try:
        failure_report = recorder.wait_for_report(1, is_reconnecting, recorder.visible_report)
    finally:
        server.process.send_signal(signal.SIGCONT)
    assert failure_report.error == "the stream stalled"
    assert_recovers(recorder, failure_report)


@pytest.mark.parametrize(("signal_number", "expected_cause"), [(signal.SIGKILL, "crashed"), (signal.SIGSTOP, "hung")])
def test_crashed_or_hung_process_is_replaced(recorder, signal_number, expected_cause):
    (process,) = list_stream_processes()
    process.send_signal(signal_number)
    failure_report = recorder.wait_for_report(1, is_reconnecting, recorder.visible_report)
    assert expected_cause in failure_report.error
    assert_recovers(recorder, failure_report)


def test_stop_stream_affects_only_its_source_and_last_stop_ends_process(recorder, server):
    recorder.supervisor.start_stream(2, server.get_rtsp_url("open"))
    recorder.supervisor.stop_stream(1)
    report_count = len(recorder.get_reports(1))
    recorder.wait_for_report(2, has_visible_track)
    assert len(recorder.get_reports(1)) == report_count
    recorder.supervisor.stop_stream(2)
    assert wait_until(lambda: not list_stream_processes())
    recorder.supervisor.start_stream(1, server.get_rtsp_url("open"))


def test_pack_load_failure_ends_stream(pack_spec):
    with ReportRecorder(replace(pack_spec, name="absent", files=())) as recorder:
        recorder.supervisor.start_stream(1, "webcam:/dev/no-such-camera")
        assert recorder.wait_for_report(1, has_ended).error
