"""Converts the learner's label queries to questions, and tells subscribers which are open."""

import base64

import numpy as np

from models.boxes import interpolate_boxes
from models.learning.interface import LabelQuery
from streamer.events.bus import EventBus
from streamer.library import features, people, questions, sources, tracks
from streamer.library.database import Transaction
from streamer.protocol.events import QuestionClosed
from streamer.protocol.replies import Question
from streamer.recognition.captions import serialize_evidence


def serialize_question(tx: Transaction, query: LabelQuery) -> Question | None:
    """Return `query` in the protocol's `Question` shape, or None if its track is not visible."""
    track_id = query.track_id
    visible_tracks = tracks.get_visible_tracks(tx, [track_id])
    if not visible_tracks:
        return None
    [track] = visible_tracks
    samples = features.list_face_samples(tx, track_id)
    best_sample = samples[0]
    [box] = interpolate_boxes(features.get_boxes(tx, [track_id])[track_id], np.array([best_sample.time_s]))
    names = people.get_names(tx, [suggestion.person_id for suggestion in query.suggestions])
    question = Question(
        track=track_id,
        kind=query.kind,
        gain=round(float(query.gain), 2),
        jpeg=base64.b64encode(best_sample.crop_jpeg).decode(),
        views=len(samples),
        suggestions=[
            {"name": names[person_id], "probability": round(float(probability), 4)}
            for person_id, probability in query.suggestions
            if person_id in names
        ],
        person=track["person"],
        source=track["source"],
        path=sources.get_source(tx, track["source"]).path,
        time_s=round(best_sample.time_s, 3),
        box=box.round(4).tolist(),
    )
    if query.suggestions and (caption := serialize_evidence(tx, track_id, query.suggestions[0].person_id)):
        question["caption"] = caption
    return question


def update_open_questions(tx: Transaction, events: EventBus, queries: list[LabelQuery], open_count: int) -> None:
    """Open the first `open_count` of the ranked `queries`, and close the open questions that are not among `queries`.

    An open question stays open at any rank. That hysteresis keeps it from closing and reopening with each update.
    """
    previously_open = questions.get_open_questions(tx)
    for track_id, _ in sorted(previously_open - {(query.track_id, query.kind) for query in queries}):
        events.publish(tx, "question.closed", _build_closed_event(tx, track_id))
    open_queries = []
    for rank, query in enumerate(queries):
        if (query.track_id, query.kind) in previously_open:
            open_queries.append(query)
        elif rank < open_count and (question := serialize_question(tx, query)):
            # The crop and the caption are stored only with their track, so that deleting the track erases them.
            transient = {key: value for key, value in question.items() if key in ("jpeg", "caption")}
            body = {key: value for key, value in question.items() if key not in transient}
            events.publish(tx, "question.opened", body, transient_fields=transient)
            open_queries.append(query)
    questions.replace_open_questions(tx, open_queries)


def _build_closed_event(tx: Transaction, track_id: int) -> QuestionClosed:
    if tracks.filter_annotated(tx, [track_id]):
        return QuestionClosed(track=track_id, reason="answered")
    return QuestionClosed(track=track_id, reason="superseded" if tracks.filter_unlabeled(tx, [track_id]) else "settled")
