"""The bounded packet queue between a stream's receiving and decoding threads. It drops frames under overload."""

import collections
import itertools
import threading
import time
from collections.abc import Iterator

import av.error

from streamer.media.decoder import create_decoder
from streamer.media.frame import DecodedFrame, DisplayProperties
from streamer.media.streams.connection import ReceivedPacket

# An older frame is decoded, since later frames depend on it, but is dropped unless it is the newest.
MAX_FRAME_AGE_S = 0.4
# Above either limit, the oldest packets are dropped up to the next keyframe.
MAX_QUEUE_AGE_S = 2.0
MAX_QUEUE_BYTES = 256 << 20


class PacketQueue:
    """Queues and decodes the packets of `video_stream`, for one producer thread and one consumer thread.

    Attributes:
        segment_index: That of the packet whose frame `decode_frames` yielded last.
    """

    def __init__(self, video_stream: av.VideoStream) -> None:
        self.segment_index = 0
        self._video_stream = video_stream
        self._decoder = create_decoder(video_stream)
        self._display: DisplayProperties | None = None
        self._condition = threading.Condition()
        self._packets: collections.deque[ReceivedPacket] = collections.deque()
        self._size_bytes = 0
        self._needs_keyframe = False
        self._dropped_count = 0

    def put_packet(self, received: ReceivedPacket) -> None:
        """Append `received`, and drop the oldest packets if the queue exceeds a limit. Does not block."""
        with self._condition:
            if self._needs_keyframe and not received.packet.is_keyframe:
                self._dropped_count += 1
                return
            self._needs_keyframe = False
            self._packets.append(received)
            self._size_bytes += received.packet.size
            while self._packets and (
                received.monotonic_s - self._packets[0].monotonic_s > MAX_QUEUE_AGE_S
                or self._size_bytes > MAX_QUEUE_BYTES
            ):
                self._drop_until_keyframe()

    def wait_until_empty(self) -> None:
        """Block until the consumer has taken every packet."""
        with self._condition:
            self._condition.wait_for(lambda: not self._packets)

    def decode_frames(self) -> Iterator[DecodedFrame]:
        """Take the packets that are queued now, and yield their frames, except those older than MAX_FRAME_AGE_S."""
        with self._condition:
            # Late packets before a queued keyframe need not be decoded.
            while self._packets and _is_late(self._packets[0]) and self._has_later_keyframe():
                self._drop_until_keyframe()
            packets, self._packets, self._size_bytes = self._packets, collections.deque(), 0
            self._condition.notify()
        for received in packets:
            for av_frame in self._decode_packet(received):
                if received is not packets[-1] and _is_late(received):
                    self._count_dropped_frame()
                    continue
                self._display = self._display or DisplayProperties.from_stream(self._video_stream, av_frame)
                self.segment_index = received.segment_index
                yield DecodedFrame(av_frame, received.time_s, self._display)

    def take_dropped_count(self) -> int:
        """Return the number of frames dropped since the previous call."""
        with self._condition:
            dropped_count, self._dropped_count = self._dropped_count, 0
        return dropped_count

    def _decode_packet(self, received: ReceivedPacket) -> list[av.VideoFrame]:
        """Return at most one frame, so that frame times are unique."""
        try:
            return self._decoder.decode(received.packet)[-1:]
        except av.error.FFmpegError:
            if self._display:  # An error before the first frame means that the connection opened between keyframes.
                self._count_dropped_frame()
            return []

    def _count_dropped_frame(self) -> None:
        with self._condition:
            self._dropped_count += 1

    def _has_later_keyframe(self) -> bool:
        return any(received.packet.is_keyframe for received in itertools.islice(self._packets, 1, None))

    def _drop_until_keyframe(self) -> None:
        """Drop the oldest packet, and those after it up to the next keyframe."""
        while True:
            self._size_bytes -= self._packets.popleft().packet.size
            self._dropped_count += 1
            if not self._packets or self._packets[0].packet.is_keyframe:
                self._needs_keyframe = not self._packets
                return


def _is_late(received: ReceivedPacket) -> bool:
    return time.monotonic() - received.monotonic_s > MAX_FRAME_AGE_S
