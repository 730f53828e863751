"""The messages between the daemon and a stream process."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from streamer.vision.types import Track

type StreamState = Literal["connecting", "live", "reconnecting", "ended"]

# A stream process that sends no report for this long is killed.
HANG_TIMEOUT_S = 30.0


class EncodedFrame(NamedTuple):
    """A `jpeg` of the whole frame that arrived at the epoch time `time_s`."""

    time_s: float
    jpeg: bytes


@dataclass
class StreamReport:
    """The status of one stream, sent as soon as its state or a face changes, and otherwise about once a second.

    Attributes:
        source_id: The stream's source.
        state: The connection state. No report follows "ended".
        error: The reason for the state, without credentials.
        visible_tracks: Provisional tracks of the faces in the latest frame. Times are seconds since the epoch.
        finished_tracks: Tracks that became final since the previous report.
        frame_count: Frames processed since the previous report.
        dropped_frame_count: Frames received since the previous report, but dropped because of overload.
        is_discontinuity: The stream stalled or the clock jumped, so no presence continues past this report.
        frame: The latest frame, if one was requested.
    """

    source_id: int
    state: StreamState
    error: str | None = None
    visible_tracks: list[Track] = field(default_factory=list)
    finished_tracks: list[Track] = field(default_factory=list)
    frame_count: int = 0
    dropped_frame_count: int = 0
    is_discontinuity: bool = False
    frame: EncodedFrame | None = None


@dataclass
class StreamCommand:
    """Starts a stream in a stream process, or if `url` is None, stops it or requests its latest frame."""

    assignment_id: int  # Unique to each assignment of a stream to a process.
    source_id: int
    url: str | None = field(repr=False)
    is_frame_request: bool = False

    @property
    def first_track_key(self) -> int:
        """Start of the range of track keys that is reserved for this assignment."""
        return self.assignment_id << 32
