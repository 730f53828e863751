"""The reply types. They are plain dictionaries, so that a client needs no validation library.

Class names are OpenAPI schema names, and field names are part of the protocol.
"""

from typing import Any, Literal, NotRequired, Protocol, TypedDict

Json = dict[str, Any]
SourceKind = Literal["video", "photo", "stream", "folder"]
SourceState = Literal[
    "queued", "indexing", "done", "failed", "missing", "copy", "skipped", "removed",  # files and directories
    "watching",  # directories
    "connecting", "live", "reconnecting",  # streams
]  # fmt: skip
AnswerState = Literal["active", "undone", "redone", "erased", "final"]
EvidenceKind = Literal[
    "answer", "portrait", "region", "removed",  # labels
    "caption", "subtitle", "chapter", "hint", "person_tag", "keyword", "file_name", "directory", "title", "sidecar",
]  # fmt: skip


class Call(Protocol):
    """Executes one operation, in this process or in the daemon. Raises a CastlistError if it fails."""

    def __call__(self, op: str, /, **fields: Any) -> Any: ...


class Source(TypedDict):
    """A video, photo, stream or directory in the library."""

    id: int
    path: str  # For a stream, its URL with secrets redacted.
    name: str | None  # Of a stream.
    kind: SourceKind
    state: SourceState
    error: str | None  # The reason for the state `failed`, or for `partial`.
    partial: bool
    progress: float  # In [0, 1].
    duration_s: float
    width_px: int | None
    height_px: int | None
    frame_rate: str | None  # A ratio, such as "30000/1001".
    timecode: str | None
    captured_at: str | None
    page_count: int  # Of a photo. The time of a track or a frame is then the index of its page.
    copies: list[str]  # Other paths with the same content hash.
    original: int | None  # In the state `copy`, the id of the source that has the tracks.
    track_count: int


class Track(TypedDict):
    """One continuous appearance of a face in a source, with its predicted label."""

    id: int
    source: int
    start_s: float
    end_s: float
    group: int | None  # None for a track with no embedding.
    person: str | None
    named_by: Literal["answer", "model", "hint"] | None
    confidence: float
    boxes: NotRequired[list[list[float]]]


class ExportedSource(Source):
    """A source with its shot boundaries and tracks."""

    cuts_s: list[float]
    tracks: list[Track]


class Suggestion(TypedDict):
    """A candidate name for the track of a question."""

    name: str
    probability: float


class Caption(TypedDict):
    """A name caption on screen, and the track that it was shown with."""

    text: str  # The whole line.
    jpeg: str  # Base64 of a crop of that line.
    track: int
    source: int
    time_s: float


class Question(TypedDict):
    """A request to label or confirm one track."""

    track: int
    kind: Literal["who", "confirm", "recheck"]
    gain: float  # Expected number of tracks that the answer labels.
    jpeg: str  # Base64 of the highest-quality crop.
    views: int  # Number of crops available from the `face` operation.
    suggestions: list[Suggestion]
    person: str | None  # The track's current label.
    source: int
    path: str
    time_s: float
    box: list[float]  # Normalized (left, top, width, height) at `time_s`.
    caption: NotRequired[Caption]  # The evidence for the first suggestion, if it was read on screen.


class Person(TypedDict):
    """A person or an unlabeled group, with totals over its tracks."""

    name: str | None  # None for an unlabeled group.
    group: int | None
    tracks: int
    sources: int
    screen_time_s: float
    cover: int | None  # Id of the highest-quality track.
    stranger: bool  # `ignore` has excluded this unlabeled group from questions.


class TimeRange(TypedDict):
    """A half-open interval of a source that matches a search."""

    source: int
    path: str
    kind: SourceKind
    missing: bool  # The file is no longer at `path`.
    start_s: float
    end_s: float
    people: list[str]  # The requested people who appear in this range.
    track: int | None  # Id of a representative track.


class Appearance(TypedDict):
    """A half-open interval of a source in which one person is on screen."""

    source: int
    person: str
    start_s: float
    end_s: float


class Constraint(TypedDict):
    """A must-link (`match`) or cannot-link (`non_match`) constraint."""

    kind: Literal["match", "non_match"]
    tracks: list[int]  # Two ids, or one for the constraint between the frames of a track.
    reason: Literal["track", "seen_together", "answer"]


class Pair(TypedDict):
    """Two people, and the duration for which they co-occur."""

    people: list[str]
    together_s: float
    sources: int


class Stream(TypedDict):
    """The state and frame counters of a live stream."""

    source: int
    path: str
    name: str | None
    state: SourceState
    error: str | None
    frames: int
    dropped_frames: int
    in_view: list[str | None]


class Visit(TypedDict):
    """One stay of one person in view of a stream."""

    id: int
    source: int
    path: str
    stream: str | None  # The stream's name.
    person: str | None
    guess: str | None  # The name that the model gives the tracks, if it is not verified.
    group: int | None
    confidence: float
    track: int  # The best face, which determines `person` and `group`.
    tracks: list[int]
    start_s: float  # Unix time.
    end_s: float
    in_view: bool
    snapshot: bool


class LiveFace(TypedDict):
    """A face in the latest frame of a stream."""

    visit: int | None  # None until its visit starts.
    person: str | None
    box: list[float]


class HistoryEntry(TypedDict):
    """An answer or an erasure."""

    answer: int
    op: str
    client: str | None
    time_s: float  # Unix time.
    state: AnswerState
    name: str | None
    to: str | None  # The new name of a `rename`, or the target of a `merge`.
    tracks: list[int]  # At most `MAX_HISTORY_TRACKS`.
    track_count: int
    undone_by: str | None
    undone_at_s: float | None


class DismissedTrack(TypedDict):
    """A track that is hidden or marked as a stranger, and the answer that did so."""

    track: int
    op: Literal["not_a_face", "ignore"]
    source: int
    start_s: float
    end_s: float
    answer: int
    client: str | None
    time_s: float  # Unix time of the answer.


class Portrait(TypedDict):
    """An enrolled face, and the answer that enrolled it."""

    portrait: int  # The `face` operation takes it as `track`.
    name: str
    file_name: str | None  # None for an upload.
    answer: int
    client: str | None
    time_s: float  # Unix time of the answer.


class Evidence(TypedDict):
    """A label or a text that a name rests on."""

    kind: EvidenceKind
    track: int | None  # The labeled or captioned track, or the portrait.
    answer: int | None
    client: str | None
    time_s: float | None  # Unix time of the answer.
    text: str | None
    jpeg: str | None  # Base64 of the crop of a caption.
    path: str | None  # The file or directory that has the track or the text.
    start_s: float | None
    end_s: float | None


class Added(TypedDict):
    """The reply to `add` and `unwatch`."""

    source: Source


class Sources(TypedDict):
    """The reply to `sources`."""

    sources: list[Source]
    next: int | None  # The `after` of the next page; None on the last page.


class Erasure(TypedDict):
    """What a request erased, or would erase without `dry_run`. The reply to `forget`."""

    files: int  # Number of files and streams that are removed or, for `forget`, lose a track.
    paths: list[str]  # The first 20 of them.
    tracks: int
    portraits: int
    answers: int
    visits: int
    snapshots: int  # Includes those of other people's visits that show an erased face.
    people: list[str]  # The names that leave the library.
    preview_id: str  # Identifies what is erased.


class Removal(Erasure):
    """What `remove` and `exclude` erase."""

    uploads: int  # Number of uploaded files that are deleted from disk.
    kept_copies: int  # Number of removed files whose tracks and answers stay with an identical copy.


class Removed(Removal):
    """The reply to `remove`."""

    sources: int  # Includes directories.


class Queued(TypedDict):
    """The reply to `reindex`."""

    sources: int


class Excluded(Removal):
    """The reply to `exclude`."""

    patterns: list[str]
    indexed: int  # Number of matching sources that were already indexed.


class Progress(TypedDict):
    """The reply to `progress`."""

    idle: bool
    files: int
    done_files: int
    size_bytes: int
    done_bytes: int
    failed_files: int


class Status(TypedDict):
    """The reply to `status`."""

    version: str
    daemon: bool
    idle: bool
    pack: str | None
    pack_fallback: str | None  # Why classic is in use instead of sface. The first notice explains it.
    learner: str
    notices: list[str]  # Warnings for the user.
    tracks: int
    named_tracks: int
    people: int
    answers: int
    open_questions: int
    unnamed_people: int
    worth_asking: bool
    sources: dict[str, int]  # Counts by state.
    queued_bytes: int
    jobs_in_flight: int
    indexed_frames: int  # The `indexed_*` counters start at 0 with the process.
    indexed_s: float
    indexed_bytes: int
    streams: list[Stream]
    seq: int


class Questions(TypedDict):
    """The reply to `questions`."""

    questions: list[Question]
    worth_asking: bool  # False if no answer is expected to label more than its own track.
    unnamed_people: int  # Number of unnamed groups with a recognizable face that are still asked about.
    reserved: int  # Number of questions that were withheld because other clients hold them.


class Answered(TypedDict):
    """The reply to every operation that records an answer."""

    answer: int
    named: int  # Number of other tracks that gained or changed a label.
    unnamed: int  # Number of other tracks that lost their label.
    tracks: list[int]  # The annotated tracks; for `split_track` and `add_appearance`, the new tracks.
    contradicts: list[HistoryEntry]


class Undone(TypedDict):
    """The reply to `undo`."""

    undone: str  # The name of the operation.
    answer: int
    tracks: list[int]
    name: str | None


class Redone(Answered):
    """The reply to `redo`."""

    redone: str  # The name of the operation.
    name: str | None


class History(TypedDict):
    """The reply to `history`."""

    answers: list[HistoryEntry]
    next: int | None


class Dismissed(TypedDict):
    """The reply to `dismissed`."""

    tracks: list[DismissedTrack]
    next: int | None


class Tracks(TypedDict):
    """The reply to `tracks`."""

    tracks: list[Track]
    next: int | None


class Explanation(TypedDict):
    """The reply to `explain`."""

    track: Track
    evidence: list[Evidence]
    total: int  # Before `limit` applies.


class Export(TypedDict):
    """The reply to `export`."""

    sources: list[ExportedSource]
    next: int | None


class Embeddings(TypedDict):
    """The reply to `embeddings`."""

    tracks: list[int]
    dimensions: int  # 0 if `tracks` is empty.
    vectors: str  # Base64 of one row of `dimensions` little-endian float32 values per track.
    noise: list[float]
    space: int | None  # A checksum of the embedding space. None if `tracks` is empty.
    next: int | None


class Constraints(TypedDict):
    """The reply to `constraints`."""

    constraints: list[Constraint]
    next: int | None


class People(TypedDict):
    """The reply to `people`."""

    people: list[Person]
    total: int
    next: int | None


class Names(TypedDict):
    """The reply to `names` and `add_people`."""

    names: list[str]


class Enrolled(TypedDict):
    """The reply to `enroll`."""

    answer: int
    name: str  # As the library spells it.
    portraits: list[int]  # The new portraits.
    existing: list[int]  # The portraits of the photos that were enrolled earlier.
    named: int  # Number of tracks that gained or changed a label.
    unnamed: int  # Number of tracks that lost their label.


class Portraits(TypedDict):
    """The reply to `portraits`."""

    portraits: list[Portrait]
    next: int | None


class Unenrolled(TypedDict):
    """The reply to `unenroll`."""

    portraits: list[Portrait]
    unnamed: int  # Number of tracks that lost their label.


class Hinted(TypedDict):
    """The reply to `add_hints`."""

    hints: int
    unmatched: list[str]  # Locations that match no source yet. Their hints apply once one is added.


class Picture(TypedDict):
    """The reply to `face` and `frame`."""

    jpeg: str


class Visits(TypedDict):
    """The reply to `visits`."""

    visits: list[Visit]
    next: int | None


class LiveFrame(TypedDict):
    """The reply to `live_frame`."""

    jpeg: str
    time_s: float  # Unix time.
    faces: list[LiveFace]


class Playback(TypedDict):
    """The reply to `playback`."""

    media_type: str | None  # With codecs. None if no browser plays the file as it is, on the time axis of its tracks.
    segment_s: float
    segment_count: int


class Segment(TypedDict):
    """The reply to `segment`."""

    mp4: str


class FaceReference(TypedDict):
    """The raw embedding of a face whose name is certain."""

    person: str
    track: int
    covered: bool
    embedding: list[float]


class PackFiles(TypedDict):
    """What another process on the daemon's machine needs to load the library's pack."""

    name: str
    identity: str
    files: list[str]
    cache: str
    providers: list[str]


class RedactionPlan(TypedDict):
    """The reply to `redaction_plan`."""

    source: Source
    visible: list[Track]
    covered: list[Track]
    erased_boxes: list[list[list[float]]]  # The boxes of each erased track, which are covered too.
    cuts_s: list[float]
    references: list[FaceReference]
    pack: PackFiles


class Found(TypedDict):
    """The reply to `find`."""

    ranges: list[TimeRange]
    total: int
    total_s: float
    next: int | None


class FoundByPhoto(Found):
    """The reply to `find_photo`."""

    faces: int  # Number of faces in the photo. The largest is the query.
    person: str | None


class Appearances(TypedDict):
    """The reply to `appearances`."""

    appearances: list[Appearance]
    next: int | None


class Together(TypedDict):
    """The reply to `together`."""

    pairs: list[Pair]


class Replay(TypedDict):
    """The reply to `replay`."""

    events: list[Json]  # Each has a `topic` and a `seq`.
    next: int | None


class Backup(TypedDict):
    """The reply to `backup`."""

    path: str
    size_bytes: int


class Checked(TypedDict):
    """The reply to `check`."""

    problems: list[str]


class Switched(TypedDict):
    """The reply to `switch_pack`."""

    pack: str
    sources: int  # Number of files queued for a rescan.
