"""Progress bars with an estimate of the remaining time, shown only if standard error is a terminal."""

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from streamer.packs.download import ProgressCallback


class ProgressBar:
    """A transient bar that appears at the first `update`. After `close`, the next `update` starts a new one."""

    def __init__(self) -> None:
        self._progress: Progress | None = None

    def update(self, label: str, completed: float, total: float) -> None:
        """Show `completed` out of `total`. A `total` of 0 means that it is unknown."""
        if not sys.stderr.isatty():
            return
        if self._progress is None:
            self._progress = Progress(
                TextColumn("{task.description}", markup=False),
                BarColumn(),
                TaskProgressColumn(),
                TimeRemainingColumn(),
                "left",
                console=Console(stderr=True),
                transient=True,
                refresh_per_second=4,
                speed_estimate_period=120,
                redirect_stdout=False,
            )
            self._progress.add_task(label, completed=int(completed), total=total or None)
            self._progress.start()
        self._progress.update(self._progress.task_ids[0], description=label, completed=completed, total=total or None)

    def close(self) -> None:
        """Erase the bar."""
        if self._progress:
            self._progress.stop()
        self._progress = None


@contextmanager
def show_download_progress() -> Iterator[ProgressCallback]:
    """Yield a callback that shows the progress of a model download until the block ends."""
    with closing(ProgressBar()) as bar:
        yield lambda name, done_bytes, total_bytes: bar.update(f"Downloading {name}", done_bytes, total_bytes)
