"""Common usage errors get an accurate message and modify no data."""

import cv2
import numpy as np
import pytest

from streamer.cli.prompt import parse_answer
from streamer.demo_clip import SHOTS, write_demo_clip
from streamer.errors import BadRequestError

WHO_QUESTION = {"kind": "who", "track": 7, "person": None, "suggestions": [{"name": "Ada", "probability": 0.6}]}


@pytest.mark.parametrize("text", ["y", "no", "q", "quit", "help", "2", "/what"])
def test_parse_answer_rejects_command_like_text(text):
    with pytest.raises(BadRequestError, match="/quit"):
        parse_answer(WHO_QUESTION, text)


@pytest.mark.parametrize(
    ("kind", "text", "op", "name"),
    [
        ("who", "Q", "tag", "Q"),
        ("who", "1", "tag", "Ada"),
        ("who", "/Stranger", "ignore", None),
        ("confirm", "y", "tag", "Ada"),
        ("confirm", "no", "reject", "Ada"),
    ],
)
def test_parse_answer_builds_request(kind, text, op, name):
    actual_op, fields = parse_answer(WHO_QUESTION | {"kind": kind}, text)
    assert (actual_op, fields["track"], fields.get("name")) == (op, 7, name)


def test_sources_state_filter_matches_displayed_state(castlist, tmp_path):
    (directory := tmp_path / "photos").mkdir()
    jpeg = cv2.imencode(".jpg", np.random.default_rng(0).integers(0, 256, (96, 96, 3), np.uint8))[1].tobytes()
    (directory / "complete.jpg").write_bytes(jpeg)
    (directory / "truncated.jpg").write_bytes(jpeg[: len(jpeg) // 2])
    castlist.run("scan", directory)
    [row] = castlist.run("sources", "--state", "partial").stdout.splitlines()[1:]
    assert row.split()[2] == "partial" and "truncated.jpg" in row
    assert "No source has the state failed" in castlist.run("sources", "--state", "failed").stderr


def test_exclude_erase_requires_pattern(castlist):
    result = castlist.run("sources", "exclude", "--erase", check=False)
    assert result.returncode == 1 and "give the patterns" in result.stderr


def test_demo_does_not_overwrite_existing_file(castlist):
    castlist.library.mkdir()
    (user_file := castlist.library / "demo.mp4").write_text("user data")
    result = castlist.run("demo", check=False)
    assert result.returncode == 1 and "library of its own" in result.stderr
    assert user_file.read_bytes() == b"user data"


def test_hint_path_may_start_with_tilde(castlist, tmp_path):
    (hints_path := tmp_path / "hints.csv").write_text("source,name\n~draft.mp4,Ada\n")
    assert castlist.run_json("hints", hints_path)["unmatched"] == ["~draft.mp4"]


def test_failed_pack_switch_keeps_current_pack(castlist, model_directory, tmp_path):
    (directory := tmp_path / "custom").mkdir()
    (directory / "pack.yaml").write_text("size: 112\nchannels: rgb\nmean: 0\nstd: 1\n")
    (directory / "custom.onnx").write_text("corrupt model")
    castlist.run("packs", "switch", "sface")
    result = castlist.run("packs", "switch", directory, check=False)
    assert result.returncode == 1 and "custom.onnx" in result.stderr and result.stderr.count("\n") == 1
    assert castlist.run_json("status")["pack"] == "sface"


def test_backup_of_missing_library_is_rejected(castlist, tmp_path):
    result = castlist.run("backup", tmp_path / "copy", check=False)
    assert result.returncode == 1 and "there is no library" in result.stderr
    assert not castlist.library.exists()


def test_tracks_source_accepts_file_directory_or_id(castlist, demo_video, tmp_path):
    write_demo_clip(tmp_path / "other.mp4", SHOTS[:1])
    castlist.run("scan", demo_video[0], tmp_path / "other.mp4")
    [other_source] = [source for source in castlist.export_sources() if source["path"].endswith("other.mp4")]
    for source in (tmp_path / "other.mp4", tmp_path, other_source["id"]):
        tracks = castlist.run_json("tracks", "--source", source)["tracks"]
        assert [track["id"] for track in tracks] == [other_source["tracks"][0]["id"]]


def test_new_library_notice_is_printed_once(castlist):
    assert f"new, empty library in {castlist.library}" in castlist.run("people", "add", "Ada").stderr
    assert "library" not in castlist.run("people", "add", "Ada").stderr


@pytest.mark.parametrize("command", ["status", "people", "export --format json", "listen", "keys list", "tag 1 Ada"])
def test_command_on_mistyped_library_fails_and_creates_nothing(castlist, command):
    result = castlist.run(*command.split(), check=False)
    assert result.returncode == 1 and f"there is no library in {castlist.library}" in result.stderr
    assert not castlist.library.exists()


def test_reindex_without_daemon_preserves_answers(castlist, demo_video):
    castlist.run("scan", demo_video[0])
    castlist.run("tag", (original_track := castlist.export_sources()[0]["tracks"][0])["id"], "Eileen")
    assert "no source" in castlist.run("sources", "reindex", "mistyped.mp4", check=False).stderr
    assert "1 file" in castlist.run("sources", "reindex", demo_video[0]).stderr
    [answered_track] = [track for track in castlist.export_sources()[0]["tracks"] if track["named_by"] == "answer"]
    assert answered_track["id"] != original_track["id"]
    assert (answered_track["person"], answered_track["boxes"]) == ("Eileen", original_track["boxes"])
