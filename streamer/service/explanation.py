"""The handler that lists the evidence for a track's name."""

import base64
from dataclasses import dataclass

from models.learning.interface import NO_TRACK, WHOLE_SOURCE, Hint
from streamer.hints.name_matching import fold_text
from streamer.hints.texts import TextType
from streamer.library import captions, evidence, features, tracks
from streamer.library.database import Transaction
from streamer.protocol import replies, requests
from streamer.recognition.predictor import Predictor

MAX_EXCERPT_CHARS = 200
_KINDS_BY_TEXT_TYPE: dict[TextType, replies.EvidenceKind] = {
    TextType.FILE_NAME: "file_name",
    TextType.DIRECTORY_NAME: "directory",
    TextType.PERSON_DIRECTORY: "directory",
    TextType.TITLE: "title",
    TextType.SIDECAR_TITLE: "sidecar",
    TextType.SIDECAR_DESCRIPTION: "sidecar",
    TextType.SIDECAR_CAST: "sidecar",
    TextType.GIVEN: "hint",
    TextType.GIVEN_RANGE: "hint",
    TextType.CHAPTER: "chapter",
    TextType.SPEAKER: "subtitle",
    TextType.UNCERTAIN_SPEAKER: "subtitle",
    TextType.PERSON_TAG: "person_tag",
    TextType.KEYWORDS: "keyword",
    TextType.CAPTION: "caption",
}
_KINDS_BY_OP: dict[str, replies.EvidenceKind] = {"enroll": "portrait", "retain": "removed"}


def _select_excerpt(text: str, name: str) -> str:
    """Return at most MAX_EXCERPT_CHARS of the line of `text` that contains the most words of `name`."""
    keys = list(filter(None, map(fold_text, name.split())))
    line = max(text.splitlines() or [""], key=lambda candidate: sum(key in fold_text(candidate) for key in keys))
    start = max(0, line.lower().find(name.lower()) - MAX_EXCERPT_CHARS // 2) if len(line) > MAX_EXCERPT_CHARS else 0
    return line[start : start + MAX_EXCERPT_CHARS]


def _sort_by_similarity(tx: Transaction, track_id: int, candidate_ids: list[int]) -> list[int]:
    """Return those `candidate_ids` that have face features: in the cluster of `track_id` first, most similar first."""
    query = features.get_features(tx, features.FACE, [track_id])
    candidates = features.get_features(tx, features.FACE, candidate_ids)
    if not len(query.track_ids) or not len(candidates.track_ids):
        return candidate_ids  # They await re-embedding.
    cosines = dict(zip(candidates.track_ids.tolist(), candidates.vectors @ query.vectors[0], strict=True))
    predictions = tracks.get_predictions(tx, [track_id, *cosines])
    cluster_id = predictions[track_id].cluster_id
    return sorted(cosines, key=lambda other_id: (predictions[other_id].cluster_id != cluster_id, -cosines[other_id]))


def _serialize_labels(tx: Transaction, track_ids: list[int]) -> list[replies.Evidence]:
    origins, rows = evidence.get_label_origins(tx, track_ids), []
    for track_id in track_ids:
        origin = origins[track_id]
        kind = _KINDS_BY_OP.get(origin.op, "region" if origin.imported else "answer")
        rows.append(
            replies.Evidence(
                kind=kind,
                track=track_id,
                answer=None if kind == "removed" else origin.answer_id,
                client=origin.client,
                time_s=origin.created_at_s,
                text=None,
                jpeg=None,
                path=origin.path,
                start_s=origin.start_s if origin.end_s else None,
                end_s=origin.end_s or None,
            )
        )
    return rows


def _serialize_hint(tx: Transaction, hint: Hint, name: str) -> replies.Evidence:
    origin = evidence.get_text_origin(tx, hint.origin_id)
    text, jpeg, time_range = origin.text, None, hint.time_range
    if caption := captions.get_captions(tx, [hint.origin_id]).get(hint.origin_id):
        text, jpeg = caption.line, base64.b64encode(caption.jpeg).decode()
        time_range = (caption.time_s, caption.end_s) if caption.end_s else WHOLE_SOURCE
    start_s, end_s = (None if time_s in WHOLE_SOURCE else round(time_s, 3) for time_s in time_range)
    return replies.Evidence(
        kind=_KINDS_BY_TEXT_TYPE[origin.text_type],
        track=None if hint.track_id == NO_TRACK else hint.track_id,
        answer=None,
        client=None,
        time_s=None,
        text=text and _select_excerpt(text, name),
        jpeg=jpeg,
        path=origin.path,
        start_s=start_s,
        end_s=end_s,
    )


@dataclass(frozen=True)
class ExplanationHandler:
    """The handler for `explain`."""

    predictor: Predictor

    def explain_name(self, tx: Transaction, request: requests.Explain) -> replies.Explanation:
        """Return the track's own label, or else the hints or the labels of similar faces that its name rests on."""
        [track] = tracks.require_visible_tracks(tx, [request.track])
        person_id, name = tracks.get_predictions(tx, [request.track])[request.track].person_id, track["person"]
        if person_id is None or name is None:
            return {"track": track, "evidence": [], "total": 0}
        original_id, labeled_ids = evidence.get_original_id(tx, request.track), evidence.list_labeled_ids(tx, person_id)
        if own_ids := [track_id for track_id in (request.track, original_id) if track_id in labeled_ids]:
            return {"track": track, "evidence": _serialize_labels(tx, own_ids[:1]), "total": 1}
        labeled_ids = _sort_by_similarity(tx, original_id, labeled_ids)
        uses_hints = track["named_by"] == "hint" or not labeled_ids
        if uses_hints and (hints := self._list_hints(tx, original_id, person_id)):
            rows = [_serialize_hint(tx, hint, name) for hint in hints[: request.limit]]
            return {"track": track, "evidence": rows, "total": len(hints)}
        rows = _serialize_labels(tx, labeled_ids[: request.limit])
        return {"track": track, "evidence": rows, "total": len(labeled_ids)}

    def _list_hints(self, tx: Transaction, track_id: int, person_id: int) -> list[Hint]:
        """Return one hint per text: of the cluster of `track_id`, or else of the most similar hinted cluster."""
        learner = self.predictor.load_learner(tx)
        if learner is None:
            return []
        for other_id in [track_id, *_sort_by_similarity(tx, track_id, evidence.list_hinted_ids(tx, person_id))]:
            hints_by_text_id: dict[int, Hint] = {}
            for hint in learner.list_hints(other_id, person_id):
                hints_by_text_id.setdefault(hint.origin_id, hint)
            if hints_by_text_id:
                return sorted(hints_by_text_id.values(), key=lambda hint: hint.ambiguous and hint.track_id == NO_TRACK)
        return []
