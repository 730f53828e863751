"""`StreamProcessor` on packets with simulated times, so that no frame is dropped."""

import copy
import time
from queue import SimpleQueue
from types import SimpleNamespace

import av
import pytest

from streamer.live.processor import StreamProcessor
from streamer.live.types import StreamCommand
from streamer.media.streams.connection import ReceivedPacket
from streamer.media.streams.packet_queue import PacketQueue
from streamer.packs.registry import load_pack


def test_track_is_finished_with_key_that_it_had_while_visible(clip, pack_spec):
    command, receiver, reports = StreamCommand(7, 1, "rtsp://door"), SimpleNamespace(events=SimpleQueue()), []
    processor = StreamProcessor(
        command, receiver, load_pack(pack_spec), lambda sent: reports.append(copy.deepcopy(sent))
    )
    with av.open(clip) as container:
        packets = [packet for packet in container.demux(video=0) if packet.size]
        queue, never_late_s = PacketQueue(container.streams.video[0]), time.monotonic() + 3600
        # The empty scene is repeated until the track is final.
        for index, packet in enumerate(packets + packets[20:] * 4):
            queue.put_packet(ReceivedPacket(packet, index / 10, never_late_s))
        receiver.events.put(queue)
        processor.process_pending(is_busy=False)

    (final_report,) = [report for report in reports if report.finished_tracks]
    (track,) = final_report.finished_tracks
    assert {visible.key for report in reports for visible in report.visible_tracks} == {track.key}
    assert track.key > command.first_track_key
    assert (final_report.state, final_report.visible_tracks) == ("live", [])


@pytest.mark.parametrize("gap_s", [4, 3600, -3600])
def test_discontinuity_adds_no_screen_time(clip, pack_spec, gap_s):
    receiver, reports = SimpleNamespace(events=SimpleQueue()), []
    processor = StreamProcessor(
        StreamCommand(7, 1, "rtsp://door"),
        receiver,
        load_pack(pack_spec),
        lambda sent: reports.append(copy.deepcopy(sent)),
    )
    with av.open(clip) as container:
        queue, never_late_s = PacketQueue(container.streams.video[0]), time.monotonic() + 3600
        packets = [packet for packet in container.demux(video=0) if packet.size]
        for index, packet in enumerate(packets + packets[20:] * 4):
            is_after_gap = index >= 10
            queue.put_packet(
                ReceivedPacket(packet, 5000 + index / 10 + gap_s * is_after_gap, never_late_s, is_after_gap)
            )
        receiver.events.put(queue)
        processor.process_pending(is_busy=False)

    durations_s = [track.end_s - track.start_s for report in reports for track in report.finished_tracks]
    assert len(durations_s) == 2 and 1 < sum(durations_s) <= 2.2
    assert sum(report.is_discontinuity for report in reports) == 1
