"""Re-embedding after a pack switch survives worker crashes."""

from concurrent.futures import Future
from contextlib import closing

import pytest

from streamer.errors import PackError, UnavailableError, WorkerLostError
from streamer.indexing import indexer, reembedding
from streamer.indexing.mode import IndexingMode
from streamer.indexing.retry import MAX_JOB_ATTEMPTS
from streamer.library import features, source_states, sources
from streamer.service.dispatcher import Service
from streamer.service.maintenance import invalidate_embeddings
from streamer.settings import Settings
from tests.support.daemon import wait_until
from tests.support.paths import CACHE_DIRECTORY, PACK_SETTINGS

TRACK_COUNT = 5
CRASH = WorkerLostError("the worker process crashed (Killed)")


class FaultInjectingPool:
    """A `WorkerPool` for re-embedding jobs. It returns the embeddings that the crops had before the pack switch.

    Attributes:
        next_errors: The next jobs fail with these errors, in order.
        errors_by_crop: Every job that contains one of these crops fails with its error.
        submitted_crops: The crops of each job.
    """

    worker_count, capacity, error = 1, 2, None

    def __init__(self, samples):
        self._samples_by_crop = {sample.crop_jpeg: sample for sample in samples}
        self.next_errors, self.errors_by_crop, self.submitted_crops = [], {}, []

    def submit(self, job, crops, pack_spec, *, timeout_s):
        self.submitted_crops.append(crops)
        future = Future()
        if self.next_errors:
            future.set_exception(self.next_errors.pop(0))
        elif errors := [self.errors_by_crop[crop] for crop in crops if crop in self.errors_by_crop]:
            future.set_exception(errors[0])
        else:
            samples = [self._samples_by_crop[crop] for crop in crops]
            future.set_result([(sample.embedding, sample.quality) for sample in samples])
        return future

    def close(self):
        pass


@pytest.fixture
def service(tmp_path):
    """A service without a `pack` setting, which would add a notice if it differed from the synthetic library's."""
    (tmp_path / "library").mkdir()
    settings = Settings(library=tmp_path / "library", cache=CACHE_DIRECTORY, models=PACK_SETTINGS.get("models"))
    with closing(Service(settings)) as service:
        yield service


@pytest.fixture
def crops():
    """The first crop of each track, filled by the `pool` fixture."""
    return []


@pytest.fixture
def pool(service, library, crops, monkeypatch):
    """The pool of a library that has just switched packs. It has a missing file with TRACK_COUNT tracks of Ada."""
    track_ids = library.add_single_person_video("/absent/a.mp4", library.create_identity(), TRACK_COUNT)
    library.call("tag", track=track_ids[0], name="Ada")
    assert library.get_names(track_ids) == ["Ada"] * TRACK_COUNT
    with library.context.database.transaction() as tx:
        samples_by_track = [features.list_face_samples(tx, track_id) for track_id in track_ids]
        source_states.mark_missing(tx, sources.get_source(tx, "/absent/a.mp4").id)
        invalidate_embeddings(tx, library.context.predictor)
    crops += [samples[0].crop_jpeg for samples in samples_by_track]
    pool = FaultInjectingPool([sample for samples in samples_by_track for sample in samples])
    monkeypatch.setattr(indexer, "LocalWorkerPool", lambda *args, **kwargs: pool)
    return pool


def run_indexer(service):
    """Restart the indexer, and return the `status` reply once it is idle."""
    service.stop_indexing()
    service.supervisor.indexer = indexer.Indexer(service.context, None, IndexingMode.ALL_QUEUED)
    return wait_until(lambda: (status := service.call("status"))["idle"] and status)


def count_embedded_tracks(service):
    with service.context.database.transaction() as tx:
        return features.count_features(tx, features.FACE)


@pytest.mark.parametrize(
    ("errors", "expected_lost_count"),
    [([CRASH] * (MAX_JOB_ATTEMPTS - 1), MAX_JOB_ATTEMPTS - 1), ([UnavailableError("no workers")] * 4, 0)],
)
def test_transient_failure_is_retried(service, pool, errors, expected_lost_count):
    pool.next_errors += errors
    status = run_indexer(service)
    assert (status["named_tracks"], count_embedded_tracks(service)) == (TRACK_COUNT, TRACK_COUNT)
    assert status["notices"] == []
    assert service.context.counters.lost_worker_count == expected_lost_count


@pytest.mark.parametrize(
    ("error", "expected_attempt_count", "expected_reason"),
    [
        (CRASH, MAX_JOB_ATTEMPTS, f"quarantined after {MAX_JOB_ATTEMPTS} attempts: {CRASH}"),
        (ValueError("invalid crop"), 2, "invalid crop"),
    ],
)
def test_failing_track_is_isolated_reported_and_retried_after_restart(
    service, pool, crops, error, expected_attempt_count, expected_reason
):
    pool.errors_by_crop[crops[2]] = error
    status = run_indexer(service)
    assert sum(crops[2] in job_crops for job_crops in pool.submitted_crops) == expected_attempt_count
    assert (status["named_tracks"], count_embedded_tracks(service)) == (TRACK_COUNT, TRACK_COUNT - 1)
    assert f"could not process 1 of the stored tracks ({expected_reason})" in status["notices"][-1]

    pool.errors_by_crop.clear()
    status = run_indexer(service)
    assert (status["named_tracks"], count_embedded_tracks(service)) == (TRACK_COUNT, TRACK_COUNT)
    assert status["notices"] == []


def test_reembedding_stops_at_failure_limit(service, pool, crops, monkeypatch):
    monkeypatch.setattr(reembedding, "MAX_FAILED_TRACKS", 2)
    pool.capacity = 1
    pool.errors_by_crop = dict.fromkeys(crops, PackError("the model is invalid"))
    status = run_indexer(service)
    assert len(pool.submitted_crops) == 1 + 2
    assert status["named_tracks"] == TRACK_COUNT
    assert "the model is invalid" in status["notices"][-1]
