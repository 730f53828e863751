"""The installed daemon on a real cluster."""

import psutil
import pytest

from streamer.demo_clip import SHOTS, write_demo_clip
from streamer.media.chunks import plan_chunks
from tests.support.daemon import wait_until
from tests.support.dask_cluster import run_cluster


def normalize_source(source):
    """Return the fields of an exported `source`, without ids, which depend on the other sources."""
    tracks = [{key: track[key] for key in ("start_s", "end_s", "boxes", "person")} for track in source["tracks"]]
    groups = [track["group"] for track in source["tracks"]]
    return source["state"], source["duration_s"], source["cuts_s"], tracks, [groups.index(group) for group in groups]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("archive")


@pytest.fixture(scope="module")
def video(directory):
    write_demo_clip(directory / "clip.mp4", SHOTS * 2)
    assert len(plan_chunks(directory / "clip.mp4")) > 1
    return directory / "clip.mp4"


@pytest.fixture(scope="module")
def local_export(make_castlist, directory, video):
    castlist = make_castlist(directory / "local")
    castlist.run("scan", video)
    (source,) = castlist.export_sources()
    assert source["tracks"]
    return source


@pytest.fixture(scope="module")
def cluster(directory):
    with run_cluster(directory, 2) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def shared_daemon(make_castlist, directory, cluster):
    with make_castlist(directory / "clustered", cluster=cluster.address).start_daemon() as daemon:
        yield daemon


@pytest.fixture
def daemon(shared_daemon, cluster, video):
    wait_until(lambda: cluster.count_provisioned_workers() == 2)
    yield shared_daemon
    shared_daemon.call("remove", source=str(video))


def export_source(daemon):
    daemon.wait_until_idle()
    (source,) = daemon.call("export")["sources"]
    return source


def start_suspended_job(daemon, cluster, video):
    """Add `video`. Return the Dask worker that has its first job, and the suspended process of that job."""
    processes = {name: psutil.Process(worker.pid).children()[0] for name, worker in cluster.workers.items()}
    for process in processes.values():
        process.suspend()
    daemon.call("add", source=str(video))
    busy_name = wait_until(cluster.list_busy_workers)[0]
    for name, process in processes.items():
        if name != busy_name:
            process.resume()
    return cluster.workers.pop(busy_name), processes[busy_name]


def test_cluster_export_equals_local_export(daemon, video, local_export):
    daemon.call("add", source=str(video))
    assert normalize_source(export_source(daemon)) == normalize_source(local_export)
    assert not psutil.Process(daemon.process.pid).children()


def test_export_is_unchanged_when_worker_is_killed_during_job(daemon, cluster, video, local_export):
    worker, job_process = start_suspended_job(daemon, cluster, video)
    worker.kill()
    job_process.kill()
    cluster.start_worker()
    assert normalize_source(export_source(daemon)) == normalize_source(local_export)


def test_daemon_reports_lost_scheduler_serves_requests_and_resumes(daemon, cluster, video, local_export):
    _, job_process = start_suspended_job(daemon, cluster, video)
    cluster.kill_all()
    job_process.kill()
    wait_until(lambda: any("scheduler" in notice for notice in daemon.call("status")["notices"]))
    assert daemon.call("add_people", names=["Ada"])
    assert not daemon.call("status")["idle"]
    cluster.start_scheduler()
    cluster.start_worker()
    cluster.start_worker()
    assert normalize_source(export_source(daemon)) == normalize_source(local_export)
    assert not any("scheduler" in notice for notice in daemon.call("status")["notices"])
