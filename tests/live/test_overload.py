"""Frame dropping, busy mode and pacing, with simulated times."""

import time

import av
import pytest

from streamer.live.main import UtilizationMeter
from streamer.media.streams.connection import ReceivedPacket
from streamer.media.streams.pacing import Pacer
from streamer.media.streams.packet_queue import PacketQueue


def decode_queued_packets(clip, packet_count, interval_s, newest_age_s):
    """Queue the packets, then decode them all. Return the indices of the decoded frames, and the dropped count."""
    with av.open(clip) as container:
        queue = PacketQueue(container.streams.video[0])
        newest_s = time.monotonic() - newest_age_s
        for index, packet in zip(range(packet_count), container.demux(video=0), strict=False):
            queue.put_packet(ReceivedPacket(packet, index, newest_s - (packet_count - 1 - index) * interval_s))
        return [frame.time_s for frame in queue.decode_frames()], queue.take_dropped_count()


def test_queue_yields_all_frames_that_are_not_late(clip):
    assert decode_queued_packets(clip, 30, interval_s=0, newest_age_s=-60) == (list(range(30)), 0)


def test_queue_yields_only_newest_of_late_frames(clip):
    assert decode_queued_packets(clip, 15, interval_s=0.1, newest_age_s=1) == ([14], 14)


def test_queue_over_max_age_drops_packets_until_keyframe(clip):
    assert decode_queued_packets(clip, 30, interval_s=0.1, newest_age_s=-60) == (list(range(10, 30)), 10)


def test_queue_without_keyframe_drops_packets_until_one_arrives(clip):
    assert decode_queued_packets(clip, 12, interval_s=1, newest_age_s=-60) == ([10, 11], 10)


@pytest.mark.parametrize(
    ("utilizations", "expected_is_busy"), [([0.6], False), ([0.9], True), ([0.9, 0.6], True), ([0.9, 0.2], False)]
)
def test_busy_mode_has_hysteresis(utilizations, expected_is_busy):
    steps_s = [0.0]
    meter = UtilizationMeter(lambda: sum(steps_s))
    for utilization in utilizations:
        for _ in range(100):
            steps_s.append(0.1 * utilization)
            with meter.measure_idle():
                steps_s.append(0.1 * (1 - utilization))
    assert meter.is_busy == expected_is_busy


def test_pacer_spreads_burst_over_its_duration():
    pacer = Pacer(0, 1, resets_after_delay=True)
    assert [pacer.schedule_packet(timestamp_s, 0) for timestamp_s in (7, 8, 9)] == [0, 1, 2]


def test_pacer_ignores_discontinuous_and_missing_timestamps():
    pacer = Pacer(0, 1, resets_after_delay=True)
    assert [pacer.schedule_packet(timestamp_s, 0) for timestamp_s in (7, 8, 5000, 2, None, 3)] == [0, 1, 2, 3, 4, 5]


@pytest.mark.parametrize(("resets_after_delay", "expected_delays_s"), [(True, [0, 1, 2]), (False, [0, 0, 0])])
def test_pacer_resets_or_catches_up_after_delay(resets_after_delay, expected_delays_s):
    pacer = Pacer(0, 1, resets_after_delay)
    assert [pacer.schedule_packet(timestamp_s, 10) for timestamp_s in (0, 1, 2)] == expected_delays_s
