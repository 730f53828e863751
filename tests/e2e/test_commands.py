import json
import shutil
import subprocess
import sys

import cv2
import pytest

from streamer.demo_clip import EILEEN, GRACE, SHOTS, render_image
from tests.support.daemon import EXECUTABLE


@pytest.fixture(scope="module")
def scanned_castlist(make_castlist, tmp_path_factory, demo_video):
    castlist = make_castlist(tmp_path_factory.mktemp("scanned") / "library")
    castlist.run("scan", demo_video[0])
    return castlist


@pytest.fixture(params=["without daemon", "with daemon"])
def castlist_in_each_mode(request, scanned_castlist, castlist):
    """A copy of the scanned library, with and without a daemon that holds it open."""
    shutil.copytree(scanned_castlist.library, castlist.library)
    if request.param == "without daemon":
        yield castlist
    else:
        with castlist.start_daemon():
            yield castlist


def test_typical_command_sequence(castlist_in_each_mode, demo_video, tmp_path):
    castlist = castlist_in_each_mode
    video_path, ground_truth = demo_video
    for _ in range(2):
        question = castlist.run_json("ask")["questions"][0]
        name = ground_truth.find_person(question["time_s"], *question["box"])
        castlist.run("tag", question["track"], *name.split())
    assert EILEEN in castlist.run("people").stdout and "2 answers" in castlist.run("status").stdout
    assert str(video_path) in castlist.run("find", GRACE.lower()).stdout
    castlist.run("people", "rename", GRACE, "Grace \u00c9")
    assert "rename" in castlist.run("undo").stdout
    assert [source["state"] for source in castlist.run_json("sources")["sources"]] == ["done"]
    castlist.run("backup", tmp_path / "backup")
    castlist.run("scan", video_path)
    refused = castlist.run("remove", video_path, check=False)
    assert refused.returncode and "Would remove 1 source" in refused.stderr and "--yes" in refused.stderr
    assert "Removed 1 source" in castlist.run("remove", video_path, "--yes").stdout
    assert castlist.export_sources() == []


def test_history_commands(scanned_castlist, castlist):
    shutil.copytree(scanned_castlist.library, castlist.library)
    with castlist.start_daemon():
        track_id = castlist.run_json("ask", "--source", 1)["questions"][0]["track"]
        castlist.run("--client", "Ann", "tag", track_id, "Ada")
        assert "contradicts answer 1 by Ann: tag Ada" in castlist.run("--client", "Bob", "not-a-face", track_id).stdout
        assert "not a face" in castlist.run("dismissed").stdout
        castlist.run("reinstate", track_id)
        assert "tag Ada" in castlist.run("--client", "Ann", "undo").stdout
        assert "undone by Ann" in castlist.run("history", "--by", "Ann").stdout
        assert "Redid: tag Ada" in castlist.run("redo", 1).stdout
        assert castlist.run_json("review", "Ada", "--reject", track_id)["tracks"] == [track_id]


def test_json_export_has_documented_fields(scanned_castlist, demo_video):
    [source] = scanned_castlist.export_sources()
    assert source["path"] == str(demo_video[0]) and source["duration_s"] == pytest.approx(12, abs=0.05)
    assert source["cuts_s"] == pytest.approx(demo_video[1].cuts_s, abs=0.13)
    for track in source["tracks"]:
        assert track.keys() >= {"id", "start_s", "end_s", "group", "person", "named_by", "confidence", "boxes"}
        assert len({demo_video[1].find_person(*box) for box in track["boxes"]} - {None}) == 1


def test_search_by_photo(scanned_castlist, model_directory, tmp_path):
    cv2.imwrite(str(photo := tmp_path / "who.png"), render_image(SHOTS[1], 0.5))
    ranges = scanned_castlist.run_json("find", "--photo", photo)["ranges"]
    assert [(round(time_range["start_s"]), round(time_range["end_s"])) for time_range in ranges] == [(2, 6), (8, 10)]


def test_scan_continues_after_failed_source_and_exits_with_1(castlist, demo_video, tmp_path):
    (corrupt_path := tmp_path / "broken.mp4").write_text("no video")
    result = castlist.run("scan", corrupt_path, tmp_path / "absent.mp4", demo_video[0], check=False)
    assert result.returncode == 1 and "broken.mp4" in result.stderr and "absent.mp4" in result.stderr
    assert "Traceback" not in result.stderr
    assert [source["state"] for source in castlist.export_sources()] == ["failed", "done"]


def test_usage_error_is_one_line(castlist):
    result = castlist.run("tag", "seven", "Ada", check=False)
    assert result.returncode == 2 and result.stderr.count("\n") == 1 and "track" in result.stderr


def test_nonempty_library_directory_keeps_its_permissions(make_castlist, tmp_path):
    tmp_path.chmod(0o755)
    (tmp_path / "notes.txt").touch()
    make_castlist(tmp_path).run("people", "add", "Ada")
    assert tmp_path.stat().st_mode & 0o777 == 0o755
    assert (tmp_path / "library.sqlite").stat().st_mode & 0o777 == 0o600


def test_second_daemon_is_rejected(castlist):
    with castlist.start_daemon() as daemon:
        result = castlist.run("run", "--port", 0, check=False)
        assert result.returncode == 1 and "already has" in result.stderr and result.stderr.count("\n") == 1
        assert daemon.call("status")["daemon"]


def test_source_added_without_daemon_is_indexed_at_next_start(castlist, demo_video):
    assert "No daemon" in castlist.run("add", demo_video[0].parent).stderr
    with castlist.start_daemon() as daemon:
        assert daemon.wait_until_idle()["tracks"]


def test_listen_prints_json_lines(scanned_castlist):
    with subprocess.Popen(
        scanned_castlist.build_command("listen", "source.done", "--after", 0, "--json"),
        env=scanned_castlist.build_environment(),
        stdout=subprocess.PIPE,
    ) as listener:
        event = json.loads(listener.stdout.readline())
        listener.terminate()
    assert event["topic"] == "source.done" and event["source"]["track_count"]


def test_doctor_detects_corrupt_library(scanned_castlist, castlist):
    shutil.copytree(scanned_castlist.library, castlist.library)
    assert all(check["ok"] for check in castlist.run_json("doctor")["checks"])
    with (castlist.library / "library.sqlite").open("r+b") as file:
        file.seek(8192)
        file.write(b"\xff" * 100_000)
    result = castlist.run("doctor", check=False)
    assert result.returncode == 1 and "FAILED" in result.stdout


def test_log_format_json(castlist, tmp_path):
    result = castlist.run("scan", tmp_path / "absent.mp4", check=False, log_format="json")
    assert any("absent.mp4" in json.loads(line)["message"] for line in result.stderr.splitlines())


def test_control_characters_in_path_are_not_printed(castlist, tmp_path):
    (path := tmp_path / "a\x1b[2Jb.mp4").write_text("")
    assert "\x1b" not in castlist.run("add", path).stdout + castlist.run("sources").stdout


def test_option_before_subcommand_is_applied(castlist):
    subprocess.run(
        [EXECUTABLE, "people", "--library", castlist.library, "add", "Ada"],
        env=castlist.build_environment(),
        check=True,
    )
    assert [person["name"] for person in castlist.run_json("people")["people"]] == ["Ada"]


@pytest.mark.parametrize("module", ["streamer.client", "streamer.cli.main"])
def test_light_modules_import_no_heavy_dependency(module):
    code = f"import sys, {module}; print(*sys.modules)"
    imported_modules = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"numpy", "pydantic", "av", "cv2", "rich"} & set(imported_modules)
