"""The Prometheus configuration, the alerts and the Grafana dashboard."""

import json
import re
import subprocess
from contextlib import contextmanager

import httpx2
import pytest
import yaml

from streamer.demo_clip import SHOTS, render_image
from tests.support.camera import Camera, run_media_server, write_camera_clip
from tests.support.daemon import wait_until
from tests.support.network import find_free_port
from tests.support.paths import PROJECT_ROOT
from tests.support.programs import require_program
from tests.support.receiver import run_receiver

PROMETHEUS_DIRECTORY = PROJECT_ROOT / "deploy" / "prometheus"
DASHBOARD = json.loads((PROJECT_ROOT / "deploy/grafana/dashboards/castlist.json").read_text())
QUERIES = [target["expr"] for panel in DASHBOARD["panels"] for target in panel.get("targets", [])]


def run_promtool(*arguments, stdin=None):
    result = subprocess.run([require_program("promtool"), *arguments], input=stdin, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@contextmanager
def run_prometheus(directory, target_port):
    """Run Prometheus with the shipped configuration, scraping `target_port` every second. Yield a query function."""
    config = yaml.safe_load((PROMETHEUS_DIRECTORY / "prometheus.yml").read_text())
    config["global"]["scrape_interval"] = "1s"
    config["rule_files"] = [str(PROMETHEUS_DIRECTORY / name) for name in config["rule_files"]]
    config["scrape_configs"][0]["static_configs"][0]["targets"] = [f"127.0.0.1:{target_port}"]
    (directory / "prometheus.yml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{find_free_port()}"
    options = ["--config.file=prometheus.yml", "--storage.tsdb.path=series", f"--web.listen-address={address}"]

    def run_query(expression):
        try:
            reply = httpx2.get(f"http://{address}/api/v1/query", params={"query": expression}, trust_env=False)
        except httpx2.ConnectError:
            return []
        series = [] if reply.status_code == 503 else reply.raise_for_status().json()["data"]["result"]
        return [float(sample["value"][1]) for sample in series if sample["value"][1] != "NaN"]

    with subprocess.Popen([require_program("prometheus"), "--log.level=error", *options], cwd=directory) as process:
        try:
            yield run_query
        finally:
            process.kill()


@pytest.fixture(scope="module")
def monitored(tmp_path_factory, make_castlist, demo_video):
    """A daemon that processed a stream, a visit, a file and an answer while it was scraped, and the query function."""
    directory, port = tmp_path_factory.mktemp("monitoring"), find_free_port()
    clip = write_camera_clip(directory / "empty.mp4", [render_image(SHOTS[3], 0)] * 5, 5)
    face_clip = write_camera_clip(directory / "face.mp4", [render_image(SHOTS[0], 0.5)] * 5, 5)
    with (
        run_prometheus(directory, port) as run_query,
        run_media_server(directory) as server,
        Camera(clip, server.get_rtsp_url("open")),
        Camera(face_clip, server.get_rtsp_url("open-door")),
        run_receiver() as receiver,
        make_castlist(directory / "library").start_daemon(
            server.get_rtsp_url("open"), http_port=port, webhooks=receiver.url
        ) as daemon,
    ):
        wait_until(lambda: run_query("castlist_stream_up") == [1])
        wait_until(lambda: run_query("castlist_frames_total > 0"))
        daemon.call("add", source=server.get_rtsp_url("open-door"))
        daemon.call("add", source=str(demo_video[0]))
        question = wait_until(lambda: daemon.call("questions")["questions"])[0]
        daemon.call("tag", track=question["track"], name="Ada")
        wait_until(lambda: run_query("castlist_answers") == [1] and run_query("castlist_named_ratio > 0"))
        wait_until(lambda: run_query("castlist_visits_total > 0") and run_query("castlist_snapshot_bytes > 0"))
        yield daemon, run_query


def test_prometheus_configuration_is_valid():
    run_promtool("check", "config", PROMETHEUS_DIRECTORY / "prometheus.yml")


def test_alert_unit_tests_pass():
    run_promtool("test", "rules", PROMETHEUS_DIRECTORY / "alerts.test.yml")


def test_every_alert_has_unit_test():
    alerts = re.findall(r"alert: (\w+)", (PROMETHEUS_DIRECTORY / "alerts.yml").read_text())
    assert set(alerts) == set(re.findall(r"alertname: (\w+)", (PROMETHEUS_DIRECTORY / "alerts.test.yml").read_text()))


def test_metrics_pass_promtool_check(monitored):
    run_promtool("check", "metrics", stdin=monitored[0].get_metrics())


@pytest.mark.parametrize("expression", QUERIES)
def test_dashboard_query_returns_data(monitored, expression):
    assert monitored[1](expression.replace("$__rate_interval", "5m"))


def test_alerts_use_only_existing_series(monitored):
    selectors = set(re.findall(r"castlist_\w+(?:{.*?})?", (PROMETHEUS_DIRECTORY / "alerts.yml").read_text()))
    assert selectors
    assert not [selector for selector in selectors if not monitored[1](selector)]


def test_documented_metrics_equal_served_metrics(monitored):
    served_names = set(re.findall(r"# TYPE castlist_(?!process_)(\w+)", monitored[0].get_metrics()))
    table = (PROJECT_ROOT / "docs/deployment.md").read_text().split("### Metrics")[1].split("\n#")[0]
    assert served_names == {
        name for row in re.findall(r"^\| (`.*?) \|", table, re.M) for name in re.findall(r"`(\w+)`", row)
    }


def test_dashboard_uses_provisioned_data_source():
    (source,) = yaml.safe_load((PROJECT_ROOT / "deploy/grafana/provisioning/datasources/prometheus.yaml").read_text())[
        "datasources"
    ]
    assert {panel["datasource"]["uid"] for panel in DASHBOARD["panels"] if "targets" in panel} == {source["uid"]}
