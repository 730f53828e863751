"""The request models. Their names, docstrings and field descriptions are published in the OpenAPI document."""

import math
import unicodedata
from datetime import date
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    Base64Bytes,
    BaseModel,
    ConfigDict,
    Field,
    StrictBool,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from streamer.protocol import limits
from streamer.protocol.names import normalize_name
from streamer.protocol.replies import SourceKind, SourceState


def _validate_name(text: str) -> str:
    name = normalize_name(text)
    if not name:
        raise ValueError("a name must not be empty")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in name):
        raise ValueError("a name must not contain control characters")
    return name


def _validate_location(text: object) -> str:
    if not isinstance(text, str) or not 0 < len(text) <= limits.MAX_PATH_CHARS or "\0" in text:
        raise ValueError(f"must be a string of 1 to {limits.MAX_PATH_CHARS} characters")
    try:
        text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        raise ValueError("is not valid Unicode") from None
    return text


def _validate_date(value: object, handler: ValidatorFunctionWrapHandler) -> object:
    try:
        return handler(value)
    except ValidationError:
        raise ValueError("must be a date as YYYY-MM-DD") from None


Id = Annotated[int, Field(strict=True, ge=0, lt=2**63)]
Ids = Annotated[list[Id], Field(min_length=1, max_length=limits.MAX_PAGE_ROWS)]
Name = Annotated[str, Field(max_length=limits.MAX_NAME_CHARS), AfterValidator(_validate_name)]
NameList = Annotated[list[Name], Field(max_length=limits.MAX_PAGE_ROWS)]
# A path, URL or pattern. Pydantic's string constraints reject the surrogate escapes of a non-UTF-8 file name.
Location = Annotated[str, AfterValidator(_validate_location)]
Limit = Annotated[int, Field(strict=True, ge=1, le=limits.MAX_PAGE_ROWS)]
Seconds = Annotated[float, Field(strict=True, ge=0, le=1e11)]
UnitInterval = Annotated[float, Field(strict=True, ge=0, le=1)]
Date = Annotated[date, WrapValidator(_validate_date)]


class StrictModel(BaseModel):
    """Base class of requests and of the objects in them. Unknown fields are rejected."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, hide_input_in_errors=True)


class Request(StrictModel):
    """Base class of all requests."""

    client: Name | None = Field(default=None, description="Who sends it. It is recorded with an answer.")
    request_id: Annotated[str, Field(strict=True, min_length=1, max_length=limits.MAX_REQUEST_ID_CHARS)] | Id | None = (
        Field(default=None, description="A write that repeats an id gets the first reply, and is not executed.")
    )


class PaginatedRequest(Request):
    """Base class of paginated requests."""

    limit: Limit = 1000
    after: Id = Field(0, description="The `next` of the previous page.")


class TrackRequest(Request):
    """Base class of requests that annotate one or more tracks."""

    track: Id | None = None
    tracks: Ids | None = Field(None, description="Several tracks, instead of `track`. One undo reverts them all.")

    @model_validator(mode="after")
    def _check_exactly_one_field(self) -> Self:
        if (self.track is None) == (self.tracks is None):
            raise ValueError("give either track or tracks, but not both")
        return self

    @property
    def track_ids(self) -> list[int]:
        """The requested track ids, in order and without duplicates."""
        return list(dict.fromkeys(self.tracks or [])) if self.track is None else [self.track]


class Add(Request):
    """Index a file, a directory or a stream. A file that failed or was removed is retried."""

    source: Location
    hints: NameList = Field([], description="Names of people who probably appear in the source.")
    exclude: list[Location] = Field([], max_length=1000, description="Patterns to exclude from now on.")
    watch: StrictBool = Field(True, description="Keep watching a directory for changes.")
    name: Name | None = Field(None, description="A name for a stream.")


class ListSources(PaginatedRequest):
    """List sources."""

    source: Id | None = None
    ids: Ids | None = None
    contains: Location | None = Field(None, description="A case-insensitive substring of the path.")
    order: Literal["oldest", "newest"] = "oldest"
    state: SourceState | None = None
    kind: SourceKind | None = None
    within: Location | None = Field(None, description="Only this file, or the sources under this directory.")


class ErasingRequest(Request):
    """Base class of requests that erase data."""

    dry_run: StrictBool = Field(False, description="Change nothing, and reply with what would be erased.")
    preview_id: Annotated[str, Field(strict=True, max_length=64)] | None = Field(
        default=None, description="From a `dry_run`. Fail with `conflict` if what would be erased has changed since."
    )


class Remove(ErasingRequest):
    """Delete sources, or those under directories, with their tracks and answers. Only an upload's file is deleted."""

    source: Id | Location | Annotated[list[Id | Location], Field(min_length=1, max_length=limits.MAX_PAGE_ROWS)]


class Reindex(Request):
    """Rescan indexed files. Their answers are transferred to the new tracks."""

    source: Id | Location | None = Field(None, description="A file or directory. Defaults to all files.")


class Unwatch(Request):
    """Stop watching a directory. Its indexed sources are kept."""

    source: Id | Location


class Exclude(ErasingRequest):
    """Exclude files that match a pattern from directories. With no pattern, list the patterns."""

    pattern: Location | Annotated[list[Location], Field(max_length=1000)] | None = None
    action: Literal["add", "erase", "drop"] = Field(
        "add", description="`erase` also removes indexed files that match; `drop` deletes the pattern."
    )


class GetProgress(Request):
    """Get the indexing progress of files and directories."""

    sources: list[Location] | None = Field(None, description="Defaults to the whole library.")


class GetStatus(Request):
    """Get counts, queue sizes, streams and notices."""


class GetQuestions(Request):
    """Get the questions with the highest expected gain, best first."""

    limit: Annotated[int, Field(strict=True, ge=1, le=limits.MAX_QUESTIONS)] = 1
    source: Id | Location | None = Field(None, description="Only this source, or those under this directory.")
    hold: StrictBool = Field(True, description="If false, `client` gives up its questions and holds no new ones.")


class Tag(TrackRequest):
    """Label tracks with a name."""

    name: Name


class Ignore(TrackRequest):
    """Mark tracks as a person who needs no name. Their group gets no further questions."""


class Skip(TrackRequest):
    """Exclude tracks from questions. Their groups are asked about again later, with other tracks."""


class Reject(TrackRequest):
    """State that tracks do not show a person."""

    name: Name | None = Field(None, description="Defaults to the current name of each track.")


class NotAFace(TrackRequest):
    """Hide tracks that show no face. Their unnamed groups get no further questions."""


class Reinstate(TrackRequest):
    """Revert `not_a_face` and `ignore` on tracks."""


class Review(Request):
    """Confirm a person on some tracks and reject them on others, as one answer."""

    name: Name
    confirm: list[Id] = Field([], max_length=limits.MAX_PAGE_ROWS)
    reject: list[Id] = Field([], max_length=limits.MAX_PAGE_ROWS)

    @model_validator(mode="after")
    def _check_track_lists(self) -> Self:
        if not self.confirm and not self.reject:
            raise ValueError("confirm or reject must contain a track")
        if common_ids := set(self.confirm) & set(self.reject):
            raise ValueError(f"track {min(common_ids)} is in both confirm and reject")
        return self


class Same(Request):
    """State that tracks show the same person."""

    tracks: Annotated[list[Id], Field(min_length=2, max_length=limits.MAX_PAGE_ROWS)]


class Different(Request):
    """State that two tracks show different people."""

    tracks: Annotated[list[Id], Field(min_length=2, max_length=2)]


class Rename(Request):
    """Rename a person."""

    name: Name
    to: Name


class Merge(Request):
    """Merge one person into another."""

    name: Name
    into: Name


class SplitPerson(TrackRequest):
    """State that tracks show one person, who differs from their current name."""

    name: Name | None = Field(None, description="The correct name, if known.")


class SplitTrack(Request):
    """Split a track at a time. Its answers go to the part that contains its best crop."""

    track: Id
    time_s: Seconds


class AddAppearance(Request):
    """Add a manual track that records a person on screen."""

    source: Id | Location
    name: Name
    start_s: Seconds = 0.0
    end_s: Seconds | None = None
    box: tuple[UnitInterval, UnitInterval, UnitInterval, UnitInterval] | None = Field(
        None, description="The face at `start_s`. The learner uses its embedding."
    )


class Undo(Request):
    """Revert an answer or correction."""

    answer: Id | None = Field(None, description="Defaults to the latest one: of `client`, if that is given.")


class Redo(Request):
    """Repeat an undone answer, as a new answer."""

    answer: Id | None = Field(None, description="Defaults to the one undone last: by `client`, if that is given.")


class ListHistory(PaginatedRequest):
    """List answers and erasures, latest first."""

    limit: Limit = 100
    by: Name | None = Field(None, description="Only the answers of this client.")
    kind: Name | None = Field(None, description="Only this operation, such as `merge`.")
    track: Id | None = None
    person: Name | None = None


class ListDismissed(PaginatedRequest):
    """List the tracks that are hidden or marked as strangers."""

    kind: Literal["not_a_face", "ignore"] | None = None
    group: Id | None = None


class ListTracks(PaginatedRequest):
    """List tracks."""

    limit: Limit = limits.MAX_PAGE_ROWS
    track: Id | None = None
    source: Id | Location | None = None
    person: Name | None = None
    group: Id | None = None
    order: Literal["id", "least_certain"] = "id"
    boxes: StrictBool = False


class Explain(Request):
    """List the evidence that a track's name rests on, strongest first."""

    track: Id
    limit: Limit = 5


class Export(PaginatedRequest):
    """List sources with their cuts, tracks and boxes."""

    limit: Limit = 200
    source: Id | None = None


class ListEmbeddings(PaginatedRequest):
    """List the face embeddings of tracks, for `limit` tracks per page."""

    limit: Limit = limits.MAX_PAGE_ROWS
    source: Id | Location | None = None
    person: Name | None = None


class ListConstraints(PaginatedRequest):
    """List match and non-match constraints, for `limit` tracks per page."""

    track: Id | None = None
    source: Id | None = None


class ListPeople(PaginatedRequest):
    """List people, or unnamed groups, by screen time."""

    unnamed: StrictBool = False
    name: Name | None = None
    contains: Name | None = Field(None, description="A substring of the name.")
    group: Id | None = Field(None, description="With `unnamed`, only this group.")
    source: Id | None = None


class ListNames(Request):
    """List all known names."""


class AddPeople(Request):
    """Declare names that no track has yet."""

    names: NameList = Field(min_length=1)


class Enroll(Request):
    """Teach a person from portraits, which become neither sources nor appearances. If one is refused, all are."""

    name: Name
    photos: list[Base64Bytes] = Field([], max_length=limits.MAX_ENROLLED_PHOTOS)
    paths: list[Location] = Field([], max_length=limits.MAX_ENROLLED_PHOTOS, description="On the daemon's machine.")

    @model_validator(mode="after")
    def _check_has_photo(self) -> Self:
        if not self.photos and not self.paths:
            raise ValueError("photos or paths must contain a photo")
        return self


class ListPortraits(PaginatedRequest):
    """List the enrolled portraits."""

    person: Name | None = None


class Unenroll(Request):
    """Erase enrolled portraits. This cannot be undone."""

    portraits: Ids


class HintRow(StrictModel):
    """A hint that the person `name` appears in `source`."""

    source: Location = Field(description="A file or directory: its absolute path, or a trailing part of it.")
    name: Name
    start_s: Seconds | None = Field(None, description="Limits the hint to the part of a video from this time on.")
    end_s: Seconds | None = Field(None, description="Limits the hint to the part of a video up to this time.")

    @model_validator(mode="after")
    def _check_time_order(self) -> Self:
        if self.time_range[1] < self.time_range[0]:
            raise ValueError(f"end_s={self.end_s} is before start_s={self.start_s}")
        return self

    @property
    def time_range(self) -> tuple[float, float]:
        """The start and the end, each infinite if it is not given."""
        return -math.inf if self.start_s is None else self.start_s, math.inf if self.end_s is None else self.end_s


class AddHints(Request):
    """Add hints that a person probably appears in a source."""

    hints: list[HintRow] = Field(min_length=1, max_length=limits.MAX_PAGE_ROWS)


class Forget(ErasingRequest):
    """Erase a person's crops, embeddings and name from disk. This cannot be undone."""

    name: Name


class GetFace(Request):
    """Get one stored crop of a track."""

    track: Id
    view: Id = 0


class GetFrame(Request):
    """Get a frame of an indexed file."""

    source: Id
    time_s: Seconds = 0.0
    width_px: Annotated[int, Field(strict=True, ge=16, le=3840)] = 960


class NameStream(Request):
    """Give a stream a name, which requests accept in place of its URL."""

    source: Id | Location
    name: Name | None = Field(description="Null removes the name.")


class ListVisits(PaginatedRequest):
    """List the visits to streams, latest first."""

    since_s: Seconds | None = Field(None, description="Unix time. Only visits that last until then or later.")
    until_s: Seconds | None = Field(None, description="Unix time. Only visits that start before it.")
    source: Id | Location | None = Field(None, description="A stream's id, name or URL.")
    person: Name | None = None
    named: StrictBool | None = Field(None, description="Only named people if true; only strangers if false.")
    in_view: StrictBool | None = None
    group: Id | None = None
    track: Id | None = None
    visit: Id | None = None


class GetSnapshot(Request):
    """Get the frame that was stored at the start of a visit."""

    visit: Id


class GetLiveFrame(Request):
    """Get the latest frame of a stream, with the faces in it."""

    source: Id | Location


class GetPlayback(Request):
    """Get the ways in which a browser can play an indexed video."""

    source: Id


class GetSegment(Request):
    """Get one segment of an indexed video, transcoded to H.264 and AAC."""

    source: Id
    index: Id


class PlanRedaction(Request):
    """Get what an export needs to cover faces in a video or photo. Without `keep` and `cover`, all are covered."""

    source: Id | Location
    keep: NameList = Field([], description="Cover everyone except these people.")
    cover: NameList = Field([], description="Cover these people, and every unidentified face.")
    answers_only: StrictBool = Field(False, description="Leave no face visible on a predicted name.")

    @model_validator(mode="after")
    def _check_single_mode(self) -> Self:
        if self.keep and self.cover:
            raise ValueError("give either keep or cover, but not both")
        return self


class SearchRequest(PaginatedRequest):
    """Base class of searches, with their source and date filters."""

    source: Id | Location | None = Field(None, description="Only this source, or those under this directory.")
    since: Date | None = None
    until: Date | None = Field(None, description="Inclusive. A file with no capture date uses its mtime.")
    answers_only: StrictBool = Field(False, description="A predicted name does not count as an appearance.")


class Find(SearchRequest):
    """Find the time ranges in which people are on screen."""

    people: list[Name] = Field(min_length=1, max_length=60)
    mode: Literal["all", "any", "only", "none"] = Field(
        "all", description="`only` is `all` with no other face in view; `none` is when none of them is seen."
    )


class FindPhoto(SearchRequest):
    """Find the time ranges in which the person in a photo is on screen. The photo is not stored."""

    photo: Base64Bytes


class ListAppearances(SearchRequest):
    """List the time ranges in which each named person is on screen."""

    limit: Limit = limits.MAX_PAGE_ROWS


class Together(Request):
    """List pairs of people by their shared screen time, longest first."""

    person: Name | None = None
    limit: Limit = 100


class Replay(Request):
    """List the events after a `seq`."""

    after: Id
    limit: Limit = 1000


class Backup(Request):
    """Copy the library into a new directory, which opens as a library."""

    to: Location


class Check(Request):
    """Check the integrity of the library."""


class SwitchPack(Request):
    """Switch the library to another model pack, keeping every answer."""

    pack: Location
    descriptor: Location | None = Field(None, description="The descriptor of the classic pack.")
