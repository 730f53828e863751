import asyncio

from streamer.errors import UnavailableError
from streamer.workers.dask.batching import MAX_JOBS_PER_TASK, JobBatcher
from streamer.workers.dask.remote import TaskResult


def run_jobs(job_count, duration_s, max_completed=None):
    """Run jobs whose outcome is their index. Return the outcomes, and the batch of each task."""
    batches = []

    async def run_task(jobs):
        batches.append(jobs)
        await asyncio.sleep(0)
        return TaskResult(jobs[:max_completed], duration_s * len(jobs[:max_completed]))

    async def submit_jobs():
        batcher = JobBatcher(run_task)
        batcher.set_thread_count(2)
        return await asyncio.gather(*map(batcher.submit_job, range(job_count)))

    return asyncio.run(submit_jobs()), batches


def test_long_jobs_run_unbatched_and_in_order():
    assert run_jobs(20, 2.0) == (list(range(20)), [[index] for index in range(20)])


def test_short_jobs_are_batched():
    outcomes, batches = run_jobs(500, 0.001)
    assert outcomes == list(range(500))
    assert max(map(len, batches)) == MAX_JOBS_PER_TASK


def test_jobs_that_task_did_not_run_are_requeued():
    outcomes, batches = run_jobs(100, 0.001, max_completed=2)
    assert outcomes == list(range(100))
    assert max(map(len, batches)) > 2


def test_fail_all_jobs_fails_running_and_queued_jobs():
    async def submit_jobs():
        batcher = JobBatcher(lambda jobs: asyncio.Event().wait())
        batcher.set_thread_count(1)
        futures = [batcher.submit_job(index) for index in range(3)]
        batcher.fail_all_jobs(UnavailableError("disconnected"))
        return [str(future.exception()) for future in futures], batcher.capacity

    assert asyncio.run(submit_jobs()) == (["disconnected"] * 3, 0)
