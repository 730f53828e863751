from fractions import Fraction

import numpy as np
import pytest

from streamer.export.timeline import Timebase
from tests.export.otio_reader import call_otio


@pytest.mark.parametrize(
    ("rate", "is_drop_frame"),
    [("25", False), ("24000/1001", False), ("30000/1001", False), ("30000/1001", True), ("60000/1001", True)],
)
def test_timecode_matches_opentimelineio(rate, is_drop_frame):
    timebase = Timebase(Fraction(rate), is_drop_frame)
    minute_boundary_frames = [
        round(minute * 60 * timebase.frame_rate) + step for minute in (1, 2, 10, 11, 60) for step in range(-6, 7)
    ]
    frames = [0, *minute_boundary_frames, *np.random.default_rng(0).integers(2_000_000, size=200).tolist()]
    timecodes = call_otio("format_timecodes", frames=frames, rate=float(timebase.frame_rate), drop_frame=is_drop_frame)
    for frame, expected in zip(frames, timecodes, strict=True):
        assert timebase.format_timecode(frame) == expected
        assert timebase.parse_timecode(expected) == frame


def test_timecode_wraps_at_midnight():
    timebase = Timebase(Fraction(25))
    assert timebase.format_timecode(timebase.parse_timecode("23:59:59:24") + 2) == "00:00:00:01"
