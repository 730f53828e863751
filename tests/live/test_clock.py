"""`StreamClock` on simulated arrivals."""

import pytest

from streamer.media.streams.clock import StreamClock

EPOCH_S = 1.8e9


def list_segments(arrivals):
    """Return the first and last time of each segment, for (monotonic time, wall clock offset, timestamp) triples."""
    clock, segments = StreamClock(), {}
    for monotonic_s, offset_s, timestamp_s in arrivals:
        time_s = clock.record_arrival(EPOCH_S + monotonic_s + offset_s, monotonic_s, timestamp_s) - EPOCH_S
        segments.setdefault(clock.segment_index, []).append(round(time_s, 1))
    return [(times_s[0], times_s[-1]) for times_s in segments.values()]


@pytest.mark.parametrize("jump_s", [3600, -3600, 1])
def test_clock_jump_starts_segment_at_new_time(jump_s):
    arrivals = [(index / 10, jump_s * (index > 20), index / 10) for index in range(41)]
    assert list_segments(arrivals) == [(0, 2), (round(2.1 + jump_s, 1), 4 + jump_s)]


@pytest.mark.parametrize("is_timed", [True, False])
def test_stall_starts_segment(is_timed):
    arrivals = [(index / 10 + 3 * (index > 20), 0, index / 10 if is_timed else None) for index in range(41)]
    assert list_segments(arrivals) == [(0, 2), (5.1, 7)]


def test_bursts_and_low_frame_rates_are_not_stalls():
    assert len(list_segments((index // 40 * 4, 0, index / 10) for index in range(400))) == 1
    assert list_segments((3 * index, 0, None) for index in range(20))[-1] == (6, 57)
