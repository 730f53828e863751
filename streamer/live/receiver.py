"""The thread that receives one stream's packets, and reconnects with exponential backoff."""

import threading
import time
from dataclasses import dataclass, field
from queue import SimpleQueue

from streamer.errors import CastlistError
from streamer.media.streams.connection import open_connection
from streamer.media.streams.packet_queue import PacketQueue
from streamer.media.streams.url import STANDARD_INPUT
from streamer.redaction import redact

MIN_RETRY_DELAY_S = 0.5
MAX_RETRY_DELAY_S = 10.0
# An attempt that lasts longer than this resets the retry delay.
MIN_STABLE_CONNECTION_S = 3.0


@dataclass
class Disconnect:
    """The end of a connection, or a failed attempt to connect.

    Attributes:
        error: The cause, without credentials, or None for a normal end.
        is_final: True if the receiver will not reconnect.
        acknowledged: Set by the decoding thread. The decoder belongs to the connection, which stays open until then.
    """

    error: str | None
    is_final: bool
    acknowledged: threading.Event = field(default_factory=threading.Event)


def format_error(error: Exception) -> str:
    """Return the message of `error` with its URLs redacted, prefixed with its type if it is not a CastlistError."""
    return redact(str(error) if isinstance(error, CastlistError) else f"{type(error).__name__}: {error}")


class StreamReceiver:
    """Receives the stream at `url` in a background thread.

    Args:
        url: Any location that `open_connection` accepts.
        stdin_fd: File descriptor of the daemon's standard input, if it has one.
        wake_event: Set whenever a packet or a `Disconnect` is queued.

    Attributes:
        events: A `PacketQueue` for each connection, and a `Disconnect` for each attempt. The last one is final.
    """

    def __init__(self, url: str, stdin_fd: int | None, wake_event: threading.Event) -> None:
        self.events: SimpleQueue[PacketQueue | Disconnect] = SimpleQueue()
        self._url = url
        self._stdin_fd = stdin_fd
        self._wake_event = wake_event
        self._was_live = False
        self._stop_event = threading.Event()
        threading.Thread(target=self._maintain_connection, daemon=True).start()

    def stop(self) -> None:
        """Request a final `Disconnect`. Does not block."""
        self._stop_event.set()

    def _maintain_connection(self) -> None:
        retry_delay_s = MIN_RETRY_DELAY_S
        while True:
            start_s = time.monotonic()
            if self._receive_until_disconnected().is_final:
                return
            if time.monotonic() - start_s > MIN_STABLE_CONNECTION_S:
                retry_delay_s = MIN_RETRY_DELAY_S
            if self._stop_event.wait(retry_delay_s):
                self._send_disconnect(None, is_final=True)
                return
            retry_delay_s = min(2 * retry_delay_s, MAX_RETRY_DELAY_S)

    def _receive_until_disconnected(self) -> Disconnect:
        try:
            with open_connection(self._url, self._stop_event, self._stdin_fd) as connection:
                if connection.is_recording and self._was_live:  # The recording of a broadcast that was processed live.
                    return self._send_disconnect(None, is_final=True)
                self._was_live = not connection.is_recording
                packet_queue = PacketQueue(connection.video_stream)
                self.events.put(packet_queue)
                try:
                    for received in connection.read_packets():
                        packet_queue.put_packet(received)
                        self._wake_event.set()
                        if connection.is_recording:  # A recording allows backpressure, so no frame is dropped.
                            packet_queue.wait_until_empty()
                    message = None if connection.is_finite else "the stream ended"
                except Exception as error:
                    message = format_error(error)
                return self._send_disconnect(message, connection.is_finite)
        except Exception as error:
            return self._send_disconnect(format_error(error), is_final=self._url == STANDARD_INPUT)

    def _send_disconnect(self, error: str | None, is_final: bool) -> Disconnect:
        """Queue a `Disconnect`, and return it once it is acknowledged."""
        disconnect = Disconnect(error, is_final)
        self.events.put(disconnect)
        self._wake_event.set()
        disconnect.acknowledged.wait()
        return disconnect
