"""Entry point of a stream process.

Each stream has a thread that only receives packets. The main thread decodes and processes all streams in turn, so
they share one copy of the models and slow down evenly under load.
"""

import faulthandler
import functools
import math
import pickle
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from queue import SimpleQueue

import numpy as np

from streamer.errors import PackError
from streamer.live.processor import StreamProcessor
from streamer.live.receiver import StreamReceiver, format_error
from streamer.live.types import HANG_TIMEOUT_S, StreamCommand, StreamReport
from streamer.packs.interface import Pack
from streamer.packs.registry import load_pack
from streamer.workers.process import ParentChannel

POLL_INTERVAL_S = 0.25
UTILIZATION_TIME_CONSTANT_S = 2.0
# Busy mode reduces the work by about a third, so the thresholds need hysteresis.
ENTER_BUSY_UTILIZATION = 0.7
EXIT_BUSY_UTILIZATION = 0.4


class UtilizationMeter:
    """Exponential moving average of the fraction of time that a thread is not idle.

    It uses elapsed time instead of CPU time, because waiting for a core delays a stream as much as computing does.

    Args:
        clock: Returns monotonic time in seconds.

    Attributes:
        is_busy: True from when utilization exceeds ENTER_BUSY_UTILIZATION until it falls to EXIT_BUSY_UTILIZATION.
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.is_busy = False
        self._clock = clock
        self._last_update_s = clock()
        self._utilization = 0.0

    @contextmanager
    def measure_idle(self) -> Iterator[None]:
        """Count the enclosed block as idle, and the time since the previous block as active."""
        self._update_average(was_active=True)
        yield
        self._update_average(was_active=False)
        self.is_busy = self._utilization > (EXIT_BUSY_UTILIZATION if self.is_busy else ENTER_BUSY_UTILIZATION)

    def _update_average(self, was_active: bool) -> None:
        now_s = self._clock()
        decay = math.exp((self._last_update_s - now_s) / UTILIZATION_TIME_CONSTANT_S)
        self._utilization = decay * self._utilization + (1 - decay) * was_active
        self._last_update_s = now_s


class ProcessingLoop:
    """Executes the parent's commands, and sends it `(assignment_id, StreamReport)` pairs."""

    def __init__(self, parent: ParentChannel, pack: Pack, stdin_fd: int | None) -> None:
        self._parent = parent
        self._pack = pack
        self._stdin_fd = stdin_fd
        self._commands: SimpleQueue[StreamCommand] = SimpleQueue()
        self._wake_event = threading.Event()
        self._meter = UtilizationMeter()
        self._processors: dict[int, StreamProcessor] = {}  # By assignment id.

    def run_forever(self) -> None:
        """Process the streams until the parent kills this process or exits."""
        threading.Thread(target=self._receive_commands, daemon=True).start()
        timer_reset_s = -math.inf
        while True:
            if time.monotonic() - timer_reset_s > HANG_TIMEOUT_S / 2:
                # Ends a hung process whose parent has exited. A running parent kills it sooner.
                faulthandler.dump_traceback_later(2 * HANG_TIMEOUT_S, exit=True)
                timer_reset_s = time.monotonic()
            with self._meter.measure_idle():
                self._wake_event.wait(POLL_INTERVAL_S)
            self._wake_event.clear()
            while not self._commands.empty():
                self._execute_command(self._commands.get())
            for assignment_id, processor in list(self._processors.items()):
                processor.process_pending(self._meter.is_busy)
                if processor.has_ended:
                    del self._processors[assignment_id]

    def _receive_commands(self) -> None:
        while True:
            self._commands.put(pickle.loads(self._parent.receive_message()))
            self._wake_event.set()

    def _execute_command(self, command: StreamCommand) -> None:
        if command.url is not None:
            receiver = StreamReceiver(command.url, self._stdin_fd, self._wake_event)
            send_report = functools.partial(self._send_report, command.assignment_id)
            self._processors[command.assignment_id] = StreamProcessor(command, receiver, self._pack, send_report)
        elif processor := self._processors.get(command.assignment_id):
            if command.is_frame_request:
                processor.is_frame_requested = True
            else:
                processor.receiver.stop()

    def _send_report(self, assignment_id: int, report: StreamReport) -> None:
        self._parent.send_message(pickle.dumps((assignment_id, report)))


def _warm_up_models(pack: Pack) -> None:
    """Call each model once, so that graph optimization and JIT compilation do not delay the first face."""
    image = np.zeros((128, 128, 3), np.uint8)
    landmarks = np.array([[44, 50], [84, 50], [64, 72], [48, 92], [80, 92]], np.float32)
    pack.detector.detect([image])
    pack.embedder.embed([image], [landmarks])


def main() -> None:
    """Receive `(PackSpec, stdin_fd)` and run the processing loop, or send a PackError if the pack cannot be loaded."""
    parent = ParentChannel()
    spec, stdin_fd = pickle.loads(parent.receive_message())
    try:
        pack = load_pack(spec)
        _warm_up_models(pack)
    except Exception as error:
        parent.send_message(pickle.dumps(PackError(f"the pack {spec.name} cannot be loaded: {format_error(error)}")))
    else:
        ProcessingLoop(parent, pack, stdin_fd).run_forever()


if __name__ == "__main__":
    main()
