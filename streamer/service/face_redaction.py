"""The handler that decides which tracks a face redaction may leave visible."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from streamer.errors import BadRequestError, ConflictError, NotFoundError, PackError, UnavailableError
from streamer.indexing.file_content import has_fingerprint
from streamer.library import annotations, erased_appearances, features, people, portraits, queries, sources, tracks
from streamer.library.database import Database, Transaction
from streamer.library.sources import SourceRow
from streamer.protocol import replies, requests
from streamer.recognition.calibration import ActivePack
from streamer.service.locator import SourceLocator

MIN_VISIBLE_CONFIDENCE = 0.99
_MAX_ANSWERED_REFERENCES = 16  # Per person.
_MAX_PREDICTED_REFERENCES = 32


@dataclass(frozen=True)
class FaceRedactionHandler:
    """The handler for `redaction_plan`."""

    database: Database
    locator: SourceLocator
    pack: ActivePack

    def plan_redaction(self, request: requests.PlanRedaction) -> replies.RedactionPlan:
        """Split the tracks of a source into visible and covered ones. An uncertain name counts as no name."""
        id_or_path = self.locator.resolve_id_or_path(request.source)
        with self.database.transaction() as tx:
            row = _get_indexed_source(tx, id_or_path)
            source = sources.serialize_sources(tx, [row])[0]
            chosen_names = {_get_current_name(tx, name) for name in request.keep + request.cover}
            source_tracks = queries.list_source_tracks(tx, [source["id"]])
            if source["kind"] == "photo":
                source_tracks = [track for track in source_tracks if track["start_s"] == 0]
            certain_tracks = [track for track in source_tracks if _is_name_certain(track, request.answers_only)]
            names = chosen_names.union(track["person"] for track in certain_tracks if track["person"])
            visible_names = names - chosen_names if request.cover else chosen_names
            references = [
                reference
                for name in sorted(names)
                for reference in _list_references(tx, name, certain_tracks, is_covered=name not in visible_names)
            ]
            all_boxes = features.serialize_boxes(tx, [track["id"] for track in source_tracks])
            cuts_s = sources.list_cuts(tx, source["id"]) if source["kind"] == "video" else []
            erased = erased_appearances.list_appearances(tx, row, 0, row.duration_s if row.kind == "video" else 0)
        _check_content_unchanged(row)
        spec = self.pack.get_spec()
        if spec.name == "classic":
            raise PackError(
                "the classic pack misses too many faces for a redaction; run `castlist packs switch sface` first"
            )
        for track, boxes in zip(source_tracks, all_boxes, strict=True):
            track["boxes"] = boxes
        visible_ids = {track["id"] for track in certain_tracks if track["person"] in visible_names}
        return {
            "source": source,
            "visible": [track for track in source_tracks if track["id"] in visible_ids and track["boxes"]],
            "covered": [track for track in source_tracks if track["id"] not in visible_ids],
            "erased_boxes": [boxes.tolist() for content_hash, boxes in erased if content_hash == row.content_hash],
            "cuts_s": cuts_s,
            "references": references,
            "pack": {
                "name": spec.name,
                "identity": spec.identity,
                "files": [str(path.absolute()) for path in spec.files],
                "cache": str(spec.cache_directory),
                "providers": list(spec.providers),
            },
        }


def _get_indexed_source(tx: Transaction, id_or_path: int | str) -> SourceRow:
    """Return the video or photo `id_or_path`. A copy has the id of its original."""
    row = sources.find_source(tx, id_or_path)
    if row is None or row.state == "removed":
        raise NotFoundError(f"source {id_or_path} is not a file of the library; index it with `castlist scan` first")
    if row.kind not in ("video", "photo"):
        raise BadRequestError(f"source {row.path} is a {row.kind}; a redaction takes one video or photo")
    original = sources.get_source(tx, row.original_id) if row.original_id else row
    if original.state != "done":
        raise ConflictError(f"{row.path} is not fully indexed: state={original.state}")
    return original._replace(path=row.path)


def _check_content_unchanged(source: SourceRow) -> None:
    """Raise unless the file still has the indexed content, to which the tracks, cuts and duration refer."""
    if not Path(source.path).is_file():
        raise UnavailableError(f"{source.path} is missing")
    if not has_fingerprint(source.path, source.content_hash):
        raise ConflictError(f"{source.path} is unreadable or has changed since it was indexed; scan it again")


def _get_current_name(tx: Transaction, name: str) -> str:
    return people.find_name(tx, people.get_person_id(tx, name)) or name


def _is_name_certain(track: replies.Track, answers_only: bool) -> bool:
    is_confident = track["person"] is not None and track["confidence"] >= MIN_VISIBLE_CONFIDENCE
    return track["named_by"] == "answer" or (is_confident and not answers_only)


def _list_references(
    tx: Transaction, name: str, certain_tracks: list[replies.Track], *, is_covered: bool
) -> list[replies.FaceReference]:
    """Return the best sample of the person's portraits, answered tracks of any source, and longest `certain_tracks`."""
    own_tracks = [track for track in certain_tracks if track["person"] == name]
    own_tracks.sort(key=lambda track: track["start_s"] - track["end_s"])
    person_id = people.get_person_id(tx, name)
    annotated = tracks.get_visible_tracks(tx, annotations.list_annotated_track_ids(tx, [person_id]))
    answered_ids = [track["id"] for track in annotated if track["person"] == name and track["named_by"] == "answer"]
    track_ids = {
        *(row["portrait"] for row in portraits.list_portraits(tx, person_id=person_id, limit=_MAX_ANSWERED_REFERENCES)),
        *answered_ids[:_MAX_ANSWERED_REFERENCES],
        *(track["id"] for track in own_tracks if track["named_by"] == "answer"),
        *(track["id"] for track in own_tracks[:_MAX_PREDICTED_REFERENCES]),
    }
    samples = features.get_face_embeddings(tx, track_ids)
    embeddings = samples.embeddings[np.unique(samples.track_indices, return_index=True)[1]]
    return [
        {"person": name, "track": track_id, "covered": is_covered, "embedding": embedding}
        for track_id, embedding in zip(samples.track_ids.tolist(), embeddings.tolist(), strict=True)
    ]
