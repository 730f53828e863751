"""Stage timers."""

from streamer import counters
from streamer.counters import StageTimer


def test_nested_time_counts_only_toward_the_inner_stage(monkeypatch):
    timer = StageTimer()
    with monkeypatch.context() as patch:
        patch.setattr(counters.time, "perf_counter", iter([0.0, 1.0, 3.0, 7.0]).__next__)
        with timer.measure("decode"), timer.measure("detect"):
            pass
    assert timer.seconds == {"decode": 5.0, "shots": 0.0, "detect": 2.0, "embed": 0.0}
