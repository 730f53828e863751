"""Assigns epoch times to the packets of a connection, and detects stalls and jumps of the wall clock."""

from collections import deque

from streamer.media.streams.pacing import MAX_TIMESTAMP_STEP_S

MIN_PACKET_INTERVAL_S = 0.001
# A larger change of the wall clock against the monotonic clock is a jump. A suspend of the machine is one too.
MAX_CLOCK_STEP_S = 0.5
# A longer wait for a packet is a stall, unless the stream is that slow or has sent that much in advance.
MAX_PACKET_GAP_S = 1.5
MAX_GAP_INTERVALS = 2.5
MAX_LEAD_S = 10.0


class StreamClock:
    """Divides a connection into segments, within which the differences of packet times are time that was seen.

    Attributes:
        segment_index: Increases at each stall and at each jump of the wall clock.
    """

    def __init__(self) -> None:
        self.segment_index = 0
        self._previous: tuple[float, float, float | None] | None = None  # The arguments of the previous call.
        self._time_s = 0.0
        self._intervals_s = deque([0.0, 0.0], maxlen=2)
        self._lead_s = 0.0  # Media time that arrived ahead of real time, as from a source that sends bursts.

    def record_arrival(self, wall_s: float, monotonic_s: float, timestamp_s: float | None) -> float:
        """Return the epoch time of a packet with the decoding timestamp `timestamp_s`, given both clocks' readings."""
        if self._previous:
            previous_wall_s, previous_monotonic_s, previous_timestamp_s = self._previous
            elapsed_s = monotonic_s - previous_monotonic_s
            has_jumped = abs(wall_s - previous_wall_s - elapsed_s) > MAX_CLOCK_STEP_S
            max_gap_s = max(MAX_PACKET_GAP_S, MAX_GAP_INTERVALS * min(self._intervals_s)) + self._lead_s
            if has_jumped or elapsed_s > max_gap_s:
                self.segment_index += 1
            if has_jumped:
                self._time_s = 0.0
            step_s = 0.0 if timestamp_s is None or previous_timestamp_s is None else timestamp_s - previous_timestamp_s
            step_s = step_s if 0 <= step_s <= MAX_TIMESTAMP_STEP_S else 0.0
            self._lead_s = min(max(self._lead_s + step_s - elapsed_s, 0.0), MAX_LEAD_S)
            self._intervals_s.append(elapsed_s)
        self._previous = wall_s, monotonic_s, timestamp_s
        self._time_s = max(wall_s, self._time_s + MIN_PACKET_INTERVAL_S)
        return self._time_s
