"""The event bodies, by topic. On the wire, each event also has a `topic` and a `seq` field."""

from typing import Literal, TypedDict

from streamer.protocol.replies import Question, Source, Track


class QuestionClosed(TypedDict):
    """The body of `question.closed`."""

    track: int
    reason: Literal["answered", "settled", "superseded"]


class PredictionChanged(TypedDict):
    """The body of `prediction.changed`."""

    tracks: list[Track]
    removed: list[int]  # Ids of tracks that are no longer visible.


class Presence(TypedDict):
    """The body of the `presence.*` and `visit.*` events."""

    source: int
    path: str
    stream: str | None  # The stream's name.
    presence: int  # The `seq` of the `presence.started` event.
    visit: int | None
    track: int | None  # The best face so far. None once the visit is erased.
    group: int | None
    person: str | None
    confidence: float
    time_s: float  # Unix time.
    box: list[float]


class SourceChanged(TypedDict):
    """The body of `source.progress`, `source.done` and `source.failed`."""

    source: Source


TOPICS: dict[str, type] = {
    "question.opened": Question,
    "question.closed": QuestionClosed,
    "prediction.changed": PredictionChanged,
    "presence.started": Presence,
    "presence.ended": Presence,
    "visit.named": Presence,
    "visit.snapshot": Presence,
    "source.progress": SourceChanged,
    "source.done": SourceChanged,
    "source.failed": SourceChanged,
}
