"""Decodes one stream's packets, extracts its tracks and sends its reports."""

import time
from collections.abc import Callable
from dataclasses import replace

from streamer.live.receiver import Disconnect, StreamReceiver, format_error
from streamer.live.types import EncodedFrame, StreamCommand, StreamReport, StreamState
from streamer.media.streams.packet_queue import PacketQueue
from streamer.media.types import Frame
from streamer.packs.interface import Pack
from streamer.vision.extractor import StreamExtractor
from streamer.vision.types import Track
from streamer.workers.jobs import encode_frame_jpeg

REPORT_INTERVAL_S = 1.0
# Without a frame for this long, the visible tracks are finished even if the connection is still open.
FRAME_TIMEOUT_S = 10.0
MAX_ENCODED_WIDTH_PX = 960


class StreamProcessor:
    """Turns the events of `receiver` into reports for the stream that `command` started.

    Args:
        command: Supplies the source id and the range of track keys.
        receiver: Supplies the packets.
        pack: The loaded models.
        send_report: Must serialize the report before it returns.

    Attributes:
        is_frame_requested: Set it to get one report with the latest frame.
    """

    def __init__(
        self, command: StreamCommand, receiver: StreamReceiver, pack: Pack, send_report: Callable[[StreamReport], None]
    ) -> None:
        self.receiver = receiver
        self.is_frame_requested = False
        self._latest_frame: Frame | None = None
        self._pack = pack
        self._send_report = send_report
        self._report = StreamReport(command.source_id, "connecting")
        self._packet_queue: PacketQueue | None = None
        self._segment_index = 0
        self._extractor: StreamExtractor | None = None
        self._key_offset = self._max_key = command.first_track_key
        self._last_frame_s = self._last_report_s = time.monotonic()
        self._reported_sample_times: dict[int, list[float]] = {}

    @property
    def has_ended(self) -> bool:
        """True once the last report has been sent."""
        return self._report.state == "ended"

    def process_pending(self, is_busy: bool) -> None:
        """Process the queued events and packets. `is_busy` selects longer detection intervals."""
        while not self.receiver.events.empty():
            event = self.receiver.events.get()
            if isinstance(event, Disconnect):
                self._process_packets(is_busy)
                self._packet_queue = None
                self._finish_tracks("ended" if event.is_final else "reconnecting", event.error)
                event.acknowledged.set()
            else:
                self._packet_queue, self._last_frame_s = event, time.monotonic()
        self._process_packets(is_busy)
        if self._packet_queue and time.monotonic() - self._last_frame_s > FRAME_TIMEOUT_S:
            self._last_frame_s = time.monotonic()
            self._finish_tracks("reconnecting", f"the stream sent no decodable frame for {FRAME_TIMEOUT_S:g} s")
        if self.is_frame_requested and (frame := self._latest_frame):
            self.is_frame_requested = False
            self._report.frame = EncodedFrame(frame.time_s, encode_frame_jpeg(frame, MAX_ENCODED_WIDTH_PX))
        if self._report.frame or time.monotonic() - self._last_report_s >= REPORT_INTERVAL_S:
            self._flush_report()

    def _process_packets(self, is_busy: bool) -> None:
        if self._packet_queue is None:
            return
        try:
            for frame in self._packet_queue.decode_frames():
                self._finish_previous_segment(self._packet_queue.segment_index)
                self._process_frame(frame, is_busy)
        except Exception as error:  # An error in one stream must not stop the other streams of this process.
            self._report.finished_tracks += self._report.visible_tracks
            self._extractor = None
            self._finish_tracks("reconnecting", format_error(error))
        self._report.dropped_frame_count += self._packet_queue.take_dropped_count()

    def _finish_previous_segment(self, segment_index: int) -> None:
        """Finish all tracks at a discontinuity, so that none spans time in which nothing was seen."""
        if segment_index != self._segment_index and self._extractor:
            self._report.is_discontinuity = True
            self._finish_tracks(self._report.state, self._report.error)
        self._segment_index = segment_index

    def _process_frame(self, frame: Frame, is_busy: bool) -> None:
        self._last_frame_s = time.monotonic()
        self._extractor = self._extractor or StreamExtractor(self._pack)
        report = self._report
        report.finished_tracks += self._offset_keys(self._extractor.process_frame(frame, is_busy).tracks)
        report.visible_tracks = self._offset_keys(self._extractor.get_visible_tracks())
        report.frame_count += 1
        self._latest_frame = frame
        if report.state != "live" or report.finished_tracks or self._get_sample_times() != self._reported_sample_times:
            report.state, report.error = "live", None
            self._flush_report()

    def _finish_tracks(self, state: StreamState, error: str | None) -> None:
        """Flush and discard the extractor, and report its tracks with the new `state`."""
        if self._extractor:
            self._report.finished_tracks += self._offset_keys(self._extractor.flush().tracks)
        self._extractor, self._latest_frame, self._key_offset = None, None, self._max_key + 1
        self._report.state, self._report.error, self._report.visible_tracks = state, error, []
        self._flush_report()

    def _offset_keys(self, tracks: list[Track]) -> list[Track]:
        """Make track keys unique across extractors, each of which numbers its tracks from 1."""
        tracks = [replace(track, key=track.key + self._key_offset) for track in tracks]
        self._max_key = max([self._max_key, *(track.key for track in tracks)])
        return tracks

    def _get_sample_times(self) -> dict[int, list[float]]:
        """Return the times of the face samples of each visible track, by track key."""
        return {track.key: [sample.time_s for sample in track.samples] for track in self._report.visible_tracks}

    def _flush_report(self) -> None:
        self._send_report(self._report)
        self._report = replace(
            self._report, finished_tracks=[], frame_count=0, dropped_frame_count=0, is_discontinuity=False, frame=None
        )
        self._last_report_s, self._reported_sample_times = time.monotonic(), self._get_sample_times()
