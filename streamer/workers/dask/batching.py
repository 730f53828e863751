"""Batches short jobs into Dask tasks, because Dask's overhead per task is about the cost of a small photo."""

import asyncio
import collections
import math
from collections.abc import Awaitable, Callable, Iterable
from typing import NamedTuple

from streamer.errors import CastlistError, UnavailableError
from streamer.workers.dask.remote import TARGET_TASK_DURATION_S, SerializedJob, TaskResult
from streamer.workers.pool import JOBS_PER_WORKER, JobDurationEstimator

MAX_JOBS_PER_TASK = 32


class _PendingJob(NamedTuple):
    job: SerializedJob
    future: asyncio.Future[bytes]


class JobBatcher:
    """Keeps one task in flight for each cluster thread. Other jobs stay in a local queue, so they start in order.

    Args:
        run_task: Runs a batch on the cluster. It may raise only CastlistError, which fails the whole batch.

    Attributes:
        thread_count: Number of threads on all provisioned workers.
    """

    def __init__(self, run_task: Callable[[list[SerializedJob]], Awaitable[TaskResult]]) -> None:
        self.thread_count = 0
        self._run_task = run_task
        self._queue: collections.deque[_PendingJob] = collections.deque()
        self._batches_by_task: dict[asyncio.Task[None], list[_PendingJob]] = {}
        self._estimator = JobDurationEstimator(TARGET_TASK_DURATION_S, MAX_JOBS_PER_TASK)

    @property
    def capacity(self) -> int:
        """See `WorkerPool.capacity`."""
        return self.thread_count * JOBS_PER_WORKER * self._estimator.job_count

    def set_thread_count(self, thread_count: int) -> None:
        """Set the maximum number of tasks in flight, and start tasks up to it."""
        self.thread_count = thread_count
        self._start_tasks()

    def submit_job(self, job: SerializedJob) -> asyncio.Future[bytes]:
        """Queue `job`, and return the future of its pickled outcome."""
        pending = _PendingJob(job, asyncio.get_running_loop().create_future())
        self._queue.append(pending)
        self._start_tasks()
        return pending.future

    def fail_all_jobs(self, error: CastlistError) -> None:
        """Fail the running and queued jobs with `error`, and start no further task."""
        self.thread_count = 0
        for task, batch in self._batches_by_task.items():
            task.cancel()
            _fail_jobs(batch, error)
        _fail_jobs(self._queue, error)
        self._queue.clear()

    def _start_tasks(self) -> None:
        while self._queue and len(self._batches_by_task) < self.thread_count:
            # Batches shrink as the queue drains, so that all threads finish at about the same time.
            batch_size = min(self._estimator.job_count, math.ceil(len(self._queue) / self.thread_count))
            dequeued = [self._queue.popleft() for _ in range(batch_size)]
            if batch := [pending for pending in dequeued if not pending.future.cancelled()]:
                task = asyncio.create_task(self._run_batch(batch))
                self._batches_by_task[task] = batch
                task.add_done_callback(self._on_task_done)

    def _on_task_done(self, task: asyncio.Task[None]) -> None:
        batch = self._batches_by_task.pop(task)
        if task.cancelled():
            _fail_jobs(batch, UnavailableError("the cluster canceled the job"))
        self._start_tasks()

    async def _run_batch(self, batch: list[_PendingJob]) -> None:
        try:
            outcomes, duration_s = await self._run_task([pending.job for pending in batch])
        except CastlistError as error:
            _fail_jobs(batch, error)
            return
        for pending, outcome in zip(batch, outcomes, strict=False):
            if not pending.future.done():
                pending.future.set_result(outcome)
        self._queue.extendleft(reversed(batch[len(outcomes) :]))
        self._estimator.record_duration(duration_s / len(outcomes))


def _fail_jobs(jobs: Iterable[_PendingJob], error: CastlistError) -> None:
    for pending in jobs:
        if not pending.future.done():
            pending.future.set_exception(error)
