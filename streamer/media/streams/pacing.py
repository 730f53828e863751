"""Limits a source that can deliver packets faster than real time to its playback speed."""

from dataclasses import dataclass

# A larger or negative step between timestamps is a discontinuity, and is replaced with the previous step.
MAX_TIMESTAMP_STEP_S = 5.0
# A live source plays slightly fast, so that initial buffering or clock drift causes no permanent latency.
CATCH_UP_SPEED = 1.05


@dataclass
class Pacer:
    """Computes the release times of packets from their timestamps.

    Attributes:
        due_s: Release time of the previous packet, on the caller's clock.
        speed: Playback speed relative to real time.
        resets_after_delay: If True, playback resumes at `speed` after a delay, which suits segments and files that
            arrive in bursts. If False, packets are released immediately until the delay is recovered, as for a pipe.
    """

    due_s: float
    speed: float
    resets_after_delay: bool
    _timestamp_s: float | None = None
    _step_s: float = 0.0

    def schedule_packet(self, timestamp_s: float | None, now_s: float) -> float:
        """Return the delay in seconds, from `now_s`, of the next packet, whose decoding timestamp is `timestamp_s`."""
        if timestamp_s is not None:
            if self._timestamp_s is not None and 0 <= timestamp_s - self._timestamp_s <= MAX_TIMESTAMP_STEP_S:
                self._step_s = timestamp_s - self._timestamp_s
            self._timestamp_s = timestamp_s
        self.due_s += self._step_s / self.speed
        if self.resets_after_delay:
            self.due_s = max(self.due_s, now_s)
        return max(0.0, self.due_s - now_s)
