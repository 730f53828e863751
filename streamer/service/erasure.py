"""The steps that `remove`, `exclude` and `forget` share."""

import hashlib
from collections.abc import Iterable

from streamer.errors import ConflictError
from streamer.library import annotations, event_log, hints, outbox, people
from streamer.library.database import Transaction
from streamer.library.erasure import ErasurePlan
from streamer.protocol import replies, requests
from streamer.recognition.mentions import MentionIndex
from streamer.recognition.predictor import Predictor

MAX_LISTED_PATHS = 20


def create_preview(
    request: requests.ErasingRequest, plan: ErasurePlan, paths: Iterable[str], subject_ids: Iterable[int]
) -> replies.Erasure:
    """Return `plan` in the protocol's `Erasure` shape. Call this before anything is erased.

    Args:
        request: The request that `plan` is for.
        plan: What is erased.
        paths: The files and streams that it affects.
        subject_ids: The sources that a removal deletes, or the tracks that `forget` deletes. A removal does not depend
            on its tracks, or else no preview of a stream or of a file that is being indexed could be confirmed.

    Raises:
        ConflictError: If `request` has the `preview_id` of another plan.
    """
    sorted_paths = sorted(paths)
    subject = sorted_paths, sorted(subject_ids), plan.person_ids, plan.answer_ids
    preview_id = hashlib.sha256(ascii(subject).encode()).hexdigest()[:16]
    if request.preview_id not in (None, preview_id):
        raise ConflictError("nothing was erased: the library has changed since the preview; look at a new one")
    return replies.Erasure(
        files=len(sorted_paths),
        paths=sorted_paths[:MAX_LISTED_PATHS],
        tracks=len(plan.track_ids) - plan.portrait_count,
        portraits=plan.portrait_count,
        answers=len(plan.answer_ids),
        visits=plan.visit_count,
        snapshots=plan.snapshot_count,
        people=plan.names,
        preview_id=preview_id,
    )


def erase_people(tx: Transaction, person_ids: list[int], predictor: Predictor, mention_index: MentionIndex) -> None:
    """Delete `person_ids` with their annotations and mentions, after their tracks and the texts that introduce them."""
    if not person_ids:
        return
    names = list(people.get_names(tx, person_ids).values())
    hinted_source_ids = hints.list_source_ids(tx, hints.list_mentioning_text_ids(tx, person_ids))
    annotated_ids = annotations.list_annotated_track_ids(tx, person_ids)
    people.delete_people(tx, person_ids)
    mention_index.reindex_names(tx, names)
    predictor.sync_hints(tx, hinted_source_ids)
    predictor.sync_labels(tx, annotated_ids)
    event_log.clear_events(tx)  # Any event may have one of the names.
    outbox.erase_unknown_names(tx)
