import shutil
import subprocess

import pytest

from streamer.demo_clip import EILEEN, GRACE, SHOTS, write_demo_clip
from streamer.endpoints import read_endpoints
from tests.e2e.answers import list_answers
from tests.support.daemon import wait_until


@pytest.fixture
def offline_castlist(make_castlist, tmp_path, monkeypatch):
    """A `Castlist` with no model directory and with the hub in offline mode."""
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "no-hub"))
    return make_castlist(tmp_path / "library", models=None, pack=None, cache=tmp_path / "cache")


def test_demo_without_models_falls_back_to_classic_with_notice(offline_castlist):
    result = offline_castlist.run("demo")
    assert "packs switch sface" in result.stderr and "of 6 tracks" in result.stdout
    assert {person["name"] for person in offline_castlist.run_json("people")["people"]} == {EILEEN, GRACE}
    status = offline_castlist.run_json("status")
    assert status["pack"] == "classic" and "packs switch sface" in status["notices"][0]


def test_missing_pack_error_is_one_line(offline_castlist, model_directory, demo_video):
    offline_castlist.run("scan", demo_video[0], models=model_directory)
    result = offline_castlist.run("scan", demo_video[0], check=False)
    assert result.returncode == 1 and result.stderr.count("\n") == 1 and "needs the sface pack" in result.stderr
    assert offline_castlist.run_json("tag", 1, "Ada")["named"] == 2


@pytest.fixture
def classic_castlist(make_castlist, model_directory, demo_video, tmp_path):
    """A classic library with answers on an existing file, on a deleted file, and on a region with no face."""
    castlist, directory = make_castlist(tmp_path / "library"), tmp_path / "videos"
    directory.mkdir()
    shutil.copy(demo_video[0], directory / "kept.mp4")
    write_demo_clip(directory / "deleted.mp4", SHOTS[:2])
    castlist.run("scan", directory, pack="classic")
    for source in castlist.export_sources():
        for track in source["tracks"][:2]:
            castlist.run("tag", track["id"], demo_video[1].find_person(*track["boxes"][0]))
    castlist.run("add-appearance", directory / "kept.mp4", "Unseen", "--start", 6.2, "--end", 7, "--box", *[0.2] * 4)
    (directory / "deleted.mp4").unlink()
    return castlist


def test_pack_switch_round_trip_preserves_answers(classic_castlist):
    expected_answers = list_answers(classic_castlist)
    assert len(expected_answers) == 5
    classic_castlist.run("packs", "switch", "sface")
    assert list_answers(classic_castlist) == expected_answers
    status = classic_castlist.run_json("status")
    assert (status["pack"], status["tracks"], status["named_tracks"], status["notices"]) == ("sface", 9, 9, [])
    with classic_castlist.start_daemon() as daemon:
        classic_castlist.run("packs", "switch", "classic")
        assert daemon.call("status")["pack"] == "classic" and daemon.call("check")["problems"] == []
    assert list_answers(classic_castlist) == expected_answers
    classic_castlist.run("undo")
    classic_castlist.run("undo")
    assert len(list_answers(classic_castlist)) == 3


def test_killed_pack_switch_leaves_usable_library_and_resumes(classic_castlist):
    expected_answers = list_answers(classic_castlist)
    switch_process = subprocess.Popen(
        classic_castlist.build_command("packs", "switch", "sface"), env=classic_castlist.build_environment()
    )
    wait_until(lambda: read_endpoints(classic_castlist.library))
    switch_process.kill()
    switch_process.wait()
    assert "wait to be scanned again" in classic_castlist.run_json("status")["notices"][0]
    assert list_answers(classic_castlist) == expected_answers
    classic_castlist.run("packs", "switch", "sface")
    assert list_answers(classic_castlist) == expected_answers and classic_castlist.run_json("status")["notices"] == []
