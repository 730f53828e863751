"""The fallback to the classic pack after a failed download, with the installed command and a mock hub on loopback."""

import shutil
import subprocess
from contextlib import closing
from importlib.resources import files

import pytest
from playwright.sync_api import expect

from streamer.endpoints import read_endpoints
from streamer.library import state
from streamer.library.database import Database
from streamer.packs.download import SFACE, YUNET
from tests.e2e.answers import list_answers
from tests.support.browser import CHROMIUM_PATH, launch_chromium
from tests.support.daemon import wait_until
from tests.support.hub import serve_hub


@pytest.fixture
def hub(model_directory, monkeypatch, tmp_path):
    with serve_hub({model.name: (model_directory / model.name).read_bytes() for model in (YUNET, SFACE)}) as server:
        for name in ("HF_HUB_OFFLINE", "HF_HUB_DISABLE_XET", "HF_HUB_DISABLE_TELEMETRY", "HF_HUB_CACHE", "HF_TOKEN"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf_home"))
        yield server


@pytest.fixture
def castlist(make_castlist, hub, tmp_path):
    return make_castlist(tmp_path / "library", models=None, pack=None, cache=tmp_path / "cache", workers=1)


@pytest.fixture
def photo(tmp_path):
    return shutil.copy(files("streamer") / "portraits" / "eileen_collins.webp", tmp_path)


@pytest.fixture
def fallback_castlist(castlist, hub, photo):
    """A library with one answer, indexed while the hub answered 403."""
    hub.status = 403
    assert "the hub answered 403" in castlist.run("scan", photo).stderr
    castlist.run("tag", 1, "Ada")
    return castlist


def get_pack_state(status):
    return status["pack"], status["pack_fallback"]


def wait_for_sface(daemon):
    wait_until(lambda: daemon.call("status")["pack"] == "sface", "the switch")
    assert daemon.wait_until_idle()["notices"] == []


@pytest.mark.parametrize(("method", "fault"), [("HEAD", 429), ("GET", 429), ("GET", 503), ("GET", "pause")])
def test_download_recovers_from_one_transient_fault(castlist, hub, photo, method, fault):
    hub.faults[method] = [fault]
    castlist.run("scan", photo)
    assert get_pack_state(castlist.run_json("status")) == ("sface", None)


def test_first_enrollment_downloads_default_pack(castlist, photo):
    castlist.run("people", "enroll", "Ada", photo)
    assert get_pack_state(castlist.run_json("status")) == ("sface", None)


def test_hub_receives_only_model_requests_and_only_once(castlist, hub, photo, tmp_path):
    castlist.run("scan", photo)
    assert {request.path.rpartition("/")[2] for request in hub.requests} == set(hub.files)
    assert not (tmp_path / "hf_home").exists()
    hub.requests.clear()
    castlist.run("scan", photo)
    assert not hub.requests


def test_scan_serves_requests_during_slow_download_then_switches(castlist, hub, photo):
    hub.faults["GET"] = [200, "trickle"]
    with subprocess.Popen(castlist.build_command("scan", photo), env=castlist.build_environment()) as scan:
        try:
            wait_until(lambda: read_endpoints(castlist.library))
            assert get_pack_state(castlist.run_json("status")) == ("classic", "the download has not finished")
        finally:
            hub.full_speed.set()
    status = castlist.run_json("status")
    assert (scan.returncode, status["pack"], status["tracks"], status["notices"]) == (0, "sface", 1, [])


@pytest.mark.parametrize("model_source", ["hub", "models"])
def test_next_scan_switches_library_to_sface(fallback_castlist, hub, model_directory, tmp_path, model_source):
    expected = list_answers(fallback_castlist)
    first_line = fallback_castlist.run("status").stdout.splitlines()[0]
    assert first_line.startswith("WARNING") and "403" in first_line
    hub.status = 200
    hub.requests.clear()
    (tmp_path / "empty").mkdir()
    fallback_castlist.run("scan", tmp_path / "empty", models=model_directory if model_source == "models" else None)
    status = fallback_castlist.run_json("status")
    assert (status["pack"], status["notices"], list_answers(fallback_castlist)) == ("sface", [], expected)
    assert bool(hub.requests) == (model_source == "hub")


def test_page_warns_in_every_view_until_switch(fallback_castlist, hub):
    if CHROMIUM_PATH is None:
        pytest.skip("needs chromium on PATH")
    expected = list_answers(fallback_castlist)
    with launch_chromium() as browser, fallback_castlist.start_daemon() as daemon:
        page = browser.new_page()
        for view in ("tag", "people", "library", "search", "status"):
            page.goto(f"{daemon.endpoints['http']}/?token={daemon.token}#/{view}")
            expect(page.locator(f".view-{view}")).to_be_visible()
            expect(page.locator(".banner.problem")).to_contain_text("the hub answered 403")
        hub.status = 200
        wait_for_sface(daemon)
        expect(page.locator(".banner")).to_have_count(0)
        assert daemon.call("check")["problems"] == []
    assert list_answers(fallback_castlist) == expected


def test_daemon_switches_when_model_files_appear(fallback_castlist, model_directory, tmp_path):
    with fallback_castlist.start_daemon(models=tmp_path / "models") as daemon:
        assert "is missing" in daemon.call("status")["pack_fallback"]
        shutil.copytree(model_directory, tmp_path / "models")
        wait_for_sface(daemon)


def test_hanging_hub_blocks_neither_requests_nor_shutdown(fallback_castlist, hub):
    hub.status, hub.faults["GET"] = 200, ["hang"] * 100
    with fallback_castlist.start_daemon() as daemon:
        wait_until(lambda: hub.requests[-1].method == "GET")
        assert daemon.call("tag", track=1, name="Grace") and daemon.call("status")["pack"] == "classic"
    assert daemon.process.returncode == 0 and "Traceback" not in daemon.log


def test_selecting_classic_during_download_prevents_switch(fallback_castlist, hub, tmp_path):
    hub.status, hub.faults["GET"] = 200, [200, "trickle"]
    with fallback_castlist.start_daemon() as daemon:
        fallback_castlist.run("packs", "switch", "classic")
        hub.full_speed.set()
        wait_until((tmp_path / "cache" / "models" / SFACE.name).exists)
        assert get_pack_state(daemon.wait_until_idle()) == ("classic", None)
    fallback_castlist.run("scan", tmp_path / "eileen_collins.webp")
    assert get_pack_state(fallback_castlist.run_json("status")) == ("classic", None)


@pytest.mark.parametrize("choice", ["setting", "switch in 0.2.0"])
def test_explicit_classic_selection_prevents_download(fallback_castlist, hub, photo, choice):
    hub.status = 200
    hub.requests.clear()
    if choice == "setting":
        fallback_castlist.run("scan", photo, pack="classic")
    else:
        # After `packs switch classic`, 0.2.0 pinned the pack but kept the fallback reason. The migration keeps both.
        with closing(Database(fallback_castlist.library)) as database, database.transaction() as tx:
            state.PACK_PINNED.set(tx, True)
    fallback_castlist.run("scan", photo)
    assert get_pack_state(fallback_castlist.run_json("status")) == ("classic", None)
    assert not hub.requests


def test_switch_waits_for_standard_input_stream(fallback_castlist, hub):
    command, environment = fallback_castlist.build_command("run", "-"), fallback_castlist.build_environment(http_port=0)
    with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE) as daemon:
        try:
            wait_until(lambda: read_endpoints(fallback_castlist.library))
            hub.status = 200
            wait_until(lambda: "would end the stream" in fallback_castlist.run_json("status")["pack_fallback"])
            daemon.stdin.close()
            wait_until(lambda: fallback_castlist.run_json("status")["pack"] == "sface")
        finally:
            daemon.terminate()
