"""The daemon's side of live streams: assigns streams to processes, and reassigns them after a crash or hang."""

import itertools
import logging
import os
import pickle
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from streamer.errors import PackError, WorkerLostError
from streamer.live.types import HANG_TIMEOUT_S, StreamCommand, StreamReport, StreamState
from streamer.packs.interface import PackSpec
from streamer.vision.types import Track
from streamer.workers.process import ChildProcess

# Each process has a copy of the models, so a new one starts only when all others have this many streams.
MIN_STREAMS_PER_PROCESS = 2
START_TIMEOUT_S = 300.0
RESTART_DELAY_S = 1.0

logger = logging.getLogger(__name__)


@dataclass
class _SupervisedStream:
    source_id: int
    url: str = field(repr=False)
    visible_tracks: list[Track] = field(default_factory=list)  # Reported as finished if the process is lost.


@dataclass(eq=False)
class _StreamProcess:
    child: ChildProcess
    streams: dict[int, _SupervisedStream] = field(default_factory=dict)  # By assignment id.


class StreamSupervisor:
    """Runs live streams in at most one process for each core. Its methods are thread-safe.

    Args:
        pack: The pack that each process loads.
        on_report: Called from background threads, one call at a time, and never for a stream that was stopped.
        hang_timeout_s: A process that sends no report for this long is replaced.
    """

    def __init__(
        self, pack: PackSpec, on_report: Callable[[StreamReport], None], hang_timeout_s: float = HANG_TIMEOUT_S
    ) -> None:
        self._pack = pack
        self._on_report = on_report
        self._hang_timeout_s = hang_timeout_s
        self._lock = threading.RLock()
        self._processes: list[_StreamProcess] = []
        self._unassigned_streams: dict[int, _SupervisedStream] = {}  # By source id.
        self._assignment_ids = itertools.count()
        self._threads: list[threading.Thread] = []
        self._closed_event = threading.Event()

    def start_stream(self, source_id: int, url: str) -> None:
        """Start processing `url` as the stream of `source_id`, replacing any stream that the source has."""
        with self._lock:
            self.stop_stream(source_id)
            if self._closed_event.is_set():
                return
            stream = _SupervisedStream(source_id, url)
            try:
                self._assign_stream(stream)
            except OSError as error:
                logger.warning("cannot start a stream process: %s", error)
                self._unassigned_streams[source_id] = stream
                threading.Thread(target=self._reassign_streams, args=([stream],), daemon=True).start()

    def stop_stream(self, source_id: int) -> None:
        """Stop the stream of `source_id`, if it has one."""
        with self._lock:
            self._unassigned_streams.pop(source_id, None)
            for process, assignment_id in self._list_assignments(source_id):
                process.child.send_message(pickle.dumps(StreamCommand(assignment_id, source_id, None)))
                self._remove_assignment(process, assignment_id)

    def request_frame(self, source_id: int) -> None:
        """Make the stream of `source_id`, if it has one, send a report with its latest frame."""
        with self._lock:
            for process, assignment_id in self._list_assignments(source_id):
                command = StreamCommand(assignment_id, source_id, None, is_frame_request=True)
                process.child.send_message(pickle.dumps(command))

    def close(self) -> None:
        """Kill all stream processes and wait for their exit."""
        with self._lock:
            self._closed_event.set()
            self._unassigned_streams.clear()
            for process in self._processes:
                process.streams.clear()
                process.child.kill()
        for thread in self._threads:
            thread.join()

    def _list_assignments(self, source_id: int) -> list[tuple[_StreamProcess, int]]:
        return [
            (process, assignment_id)
            for process in self._processes
            for assignment_id, stream in process.streams.items()
            if stream.source_id == source_id
        ]

    def _assign_stream(self, stream: _SupervisedStream) -> None:
        process = min(self._processes, key=lambda process: len(process.streams), default=None)
        has_free_core = len(self._processes) < (os.process_cpu_count() or 1)
        if process is None or (len(process.streams) >= MIN_STREAMS_PER_PROCESS and has_free_core):
            process = self._start_process()
        assignment_id = next(self._assignment_ids)
        process.streams[assignment_id] = stream
        process.child.send_message(pickle.dumps(StreamCommand(assignment_id, stream.source_id, stream.url)))

    def _remove_assignment(self, process: _StreamProcess, assignment_id: int) -> None:
        del process.streams[assignment_id]
        if not process.streams:
            self._processes.remove(process)
            process.child.kill()

    def _start_process(self) -> _StreamProcess:
        # The child's standard input carries commands, so it inherits the daemon's as another file descriptor.
        stdin_fd = os.dup(0) if sys.__stdin__ else None
        try:
            child = ChildProcess("streamer.live.main", "stream process", [] if stdin_fd is None else [stdin_fd])
        finally:
            if stdin_fd is not None:
                os.close(stdin_fd)
        child.send_message(pickle.dumps((self._pack, stdin_fd)))
        process = _StreamProcess(child)
        self._processes.append(process)
        reader = threading.Thread(target=self._monitor_process, args=(process,), name="castlist-streams", daemon=True)
        self._threads = [*(thread for thread in self._threads if thread.is_alive()), reader]
        reader.start()
        return process

    def _monitor_process(self, process: _StreamProcess) -> None:
        """Forward the reports of `process` until it exits, then end or reassign its streams."""
        try:
            message = pickle.loads(process.child.receive_message(START_TIMEOUT_S))
            while not isinstance(message, PackError):
                self._forward_report(process, *message)
                message = pickle.loads(process.child.receive_message(self._hang_timeout_s))
        except WorkerLostError as error:
            self._reassign_streams(self._unassign_streams(process, "reconnecting", str(error)))
        else:
            process.child.close()
            self._unassign_streams(process, "ended", str(message))

    def _forward_report(self, process: _StreamProcess, assignment_id: int, report: StreamReport) -> None:
        with self._lock:
            if stream := process.streams.get(assignment_id):
                stream.visible_tracks = report.visible_tracks
                if report.state == "ended":
                    self._remove_assignment(process, assignment_id)
                self._deliver_report(report)

    def _unassign_streams(self, process: _StreamProcess, state: StreamState, error: str) -> list[_SupervisedStream]:
        """Remove all streams from `process`, report `state` for each, and return them."""
        with self._lock:
            streams = list(process.streams.values())
            for assignment_id in list(process.streams):
                self._remove_assignment(process, assignment_id)
            if state != "ended":
                self._unassigned_streams |= {stream.source_id: stream for stream in streams}
            for stream in streams:
                self._deliver_report(StreamReport(stream.source_id, state, error, [], stream.visible_tracks))
                stream.visible_tracks = []
            return streams

    def _reassign_streams(self, streams: list[_SupervisedStream]) -> None:
        """Retry every RESTART_DELAY_S until each of `streams` is assigned or stopped."""
        while streams and not self._closed_event.wait(RESTART_DELAY_S):
            with self._lock:
                streams = [stream for stream in streams if self._unassigned_streams.get(stream.source_id) is stream]
                try:
                    for stream in streams:
                        self._assign_stream(stream)
                        del self._unassigned_streams[stream.source_id]
                except OSError as error:
                    logger.warning("cannot start a stream process: %s", error)

    def _deliver_report(self, report: StreamReport) -> None:
        try:
            self._on_report(report)
        except Exception:  # The exception would end the only thread that reads from the process.
            logger.exception("cannot handle the stream report of source_id=%d", report.source_id)
