"""The operation table, and request validation."""

from typing import NamedTuple

from pydantic import ValidationError

from streamer.errors import BadRequestError, format_validation_error
from streamer.protocol import replies, requests


class Operation(NamedTuple):
    """The declaration of one operation. `streamer.service.handlers` maps its name to a handler.

    Attributes:
        request: The model that validates the request.
        reply: The type of the reply.
        slow: It may take seconds, so a transport serves other requests concurrently.
        needs_predictions: It returns or depends on predictions, so stale ones are updated before it runs.
        writes: It changes the library or a file, so its reply is stored under its `request_id`.
    """

    request: type[requests.Request]
    reply: type
    slow: bool = False
    needs_predictions: bool = True
    writes: bool = False


OPERATIONS = {
    "add": Operation(requests.Add, replies.Added, needs_predictions=False, writes=True),
    "sources": Operation(requests.ListSources, replies.Sources, needs_predictions=False),
    "remove": Operation(requests.Remove, replies.Removed, writes=True),
    "reindex": Operation(requests.Reindex, replies.Queued, needs_predictions=False, writes=True),
    "unwatch": Operation(requests.Unwatch, replies.Added, needs_predictions=False, writes=True),
    "exclude": Operation(requests.Exclude, replies.Excluded, needs_predictions=False, writes=True),
    "progress": Operation(requests.GetProgress, replies.Progress, needs_predictions=False),
    "status": Operation(requests.GetStatus, replies.Status, needs_predictions=False),
    "questions": Operation(requests.GetQuestions, replies.Questions),
    "tag": Operation(requests.Tag, replies.Answered, writes=True),
    "ignore": Operation(requests.Ignore, replies.Answered, writes=True),
    "skip": Operation(requests.Skip, replies.Answered, writes=True),
    "reject": Operation(requests.Reject, replies.Answered, writes=True),
    "not_a_face": Operation(requests.NotAFace, replies.Answered, writes=True),
    "same": Operation(requests.Same, replies.Answered, writes=True),
    "different": Operation(requests.Different, replies.Answered, writes=True),
    "rename": Operation(requests.Rename, replies.Answered, writes=True),
    "merge": Operation(requests.Merge, replies.Answered, writes=True),
    "split_person": Operation(requests.SplitPerson, replies.Answered, writes=True),
    "split_track": Operation(requests.SplitTrack, replies.Answered, slow=True, writes=True),
    "add_appearance": Operation(requests.AddAppearance, replies.Answered, slow=True, writes=True),
    "review": Operation(requests.Review, replies.Answered, writes=True),
    "reinstate": Operation(requests.Reinstate, replies.Answered, writes=True),
    "undo": Operation(requests.Undo, replies.Undone, writes=True),
    "redo": Operation(requests.Redo, replies.Redone, slow=True, writes=True),
    "history": Operation(requests.ListHistory, replies.History, needs_predictions=False),
    "dismissed": Operation(requests.ListDismissed, replies.Dismissed, needs_predictions=False),
    "tracks": Operation(requests.ListTracks, replies.Tracks),
    "explain": Operation(requests.Explain, replies.Explanation),
    "export": Operation(requests.Export, replies.Export),
    "embeddings": Operation(requests.ListEmbeddings, replies.Embeddings),
    "constraints": Operation(requests.ListConstraints, replies.Constraints),
    "people": Operation(requests.ListPeople, replies.People),
    "names": Operation(requests.ListNames, replies.Names, needs_predictions=False),
    "add_people": Operation(requests.AddPeople, replies.Names, writes=True),
    "enroll": Operation(requests.Enroll, replies.Enrolled, slow=True, writes=True),
    "portraits": Operation(requests.ListPortraits, replies.Portraits, needs_predictions=False),
    "unenroll": Operation(requests.Unenroll, replies.Unenrolled, writes=True),
    "add_hints": Operation(requests.AddHints, replies.Hinted, writes=True),
    "forget": Operation(requests.Forget, replies.Erasure, writes=True),
    "face": Operation(requests.GetFace, replies.Picture, needs_predictions=False),
    "frame": Operation(requests.GetFrame, replies.Picture, slow=True, needs_predictions=False),
    "name_stream": Operation(requests.NameStream, replies.Added, needs_predictions=False, writes=True),
    "visits": Operation(requests.ListVisits, replies.Visits),
    "snapshot": Operation(requests.GetSnapshot, replies.Picture, needs_predictions=False),
    "live_frame": Operation(requests.GetLiveFrame, replies.LiveFrame, slow=True, needs_predictions=False),
    "playback": Operation(requests.GetPlayback, replies.Playback, slow=True, needs_predictions=False),
    "segment": Operation(requests.GetSegment, replies.Segment, slow=True, needs_predictions=False),
    "redaction_plan": Operation(requests.PlanRedaction, replies.RedactionPlan, slow=True),
    "find": Operation(requests.Find, replies.Found),
    "find_photo": Operation(requests.FindPhoto, replies.FoundByPhoto, slow=True),
    "appearances": Operation(requests.ListAppearances, replies.Appearances),
    "together": Operation(requests.Together, replies.Together),
    "replay": Operation(requests.Replay, replies.Replay, needs_predictions=False),
    "backup": Operation(requests.Backup, replies.Backup, slow=True, writes=True),
    "check": Operation(requests.Check, replies.Checked, slow=True, needs_predictions=False),
    "switch_pack": Operation(requests.SwitchPack, replies.Switched, slow=True, writes=True),
}


_LOCATION_FIELDS = frozenset({"source", "sources", "within", "hints", "pattern", "paths"})


def may_access_media(fields: replies.Json) -> bool:
    """Return True if a request with `fields` may access the user's files, and so may block on a stalled mount."""
    return not _LOCATION_FIELDS.isdisjoint(fields)


def parse_request(op: object, fields: replies.Json) -> requests.Request:
    """Validate `fields` against the request model of `op`.

    Raises:
        BadRequestError: If `op` is unknown, or a field is missing, unknown or invalid.
    """
    if not isinstance(op, str) or op not in OPERATIONS:
        raise BadRequestError(f"op must be one of: {', '.join(OPERATIONS)}")
    try:
        return OPERATIONS[op].request.model_validate(fields)
    except ValidationError as error:
        details = error.errors()[0]
        raise BadRequestError(format_validation_error(details, None if details["loc"] else op)) from None
