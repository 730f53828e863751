"""Handlers for the corrections that create tracks: splitting a track, and adding an appearance."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from models.arrays import Doubles
from models.boxes import interpolate_boxes, split_boxes
from streamer.errors import BadRequestError, UnreadableError
from streamer.library import annotations, features, sources, track_states, tracks, visits
from streamer.library.annotations import Annotation, AnnotationType
from streamer.library.database import Database, Transaction
from streamer.library.sources import SourceRow
from streamer.protocol import replies, requests
from streamer.recognition.calibration import ActivePack
from streamer.recognition.people import PersonRegistry
from streamer.recognition.predictor import Predictor
from streamer.service.answers import finish_answer
from streamer.service.commit import Commit
from streamer.service.locator import SourceLocator
from streamer.vision.types import FaceSample, Track
from streamer.workers import jobs
from streamer.workers.job_runner import JobRunner

log = logging.getLogger(__name__)

# An appearance may end this long after its file does, since players round the duration.
_DURATION_TOLERANCE_S = 0.1


def _validate_appearance(source: SourceRow, request: requests.AddAppearance, end_s: float) -> None:
    if source.kind == "folder" or (source.kind != "stream" and source.progress < 1):
        raise BadRequestError(f"source={source.path} must be an indexed file or a stream")
    if end_s < request.start_s:
        raise BadRequestError(f"end_s={end_s} must be at least start_s={request.start_s}")
    if source.kind != "stream" and end_s > source.end_s + _DURATION_TOLERANCE_S:
        raise BadRequestError(f"end_s={end_s} exceeds the duration of {source.path}, {source.end_s:.2f} s")
    if source.page_count > 1 and not request.start_s == end_s == int(end_s):
        raise BadRequestError(f"start_s={request.start_s} and end_s={end_s} must both be the index of one page")
    if request.box and not all(request.box[2:]):
        raise BadRequestError(f"box={list(request.box)} must have a positive width and height")


@dataclass(frozen=True)
class ManualTrackHandlers:
    """Each handler reads the library, extracts faces in a worker without the lock, and then stores the tracks."""

    database: Database
    locator: SourceLocator
    pack: ActivePack
    predictor: Predictor
    person_registry: PersonRegistry
    job_runner: JobRunner

    def split_track(self, request: requests.SplitTrack) -> Commit[replies.Answered]:
        """Hide a track, and replace it with its two parts before and after `time_s`."""
        track_id, time_s = request.track, request.time_s
        with self.database.transaction() as tx:
            [track] = tracks.require_visible_tracks(tx, [track_id])
            source = sources.get_source(tx, track["source"])
            samples = features.list_face_samples(tx, track_id)
            boxes = features.get_boxes(tx, [track_id])[track_id]
            clothing = features.get_clothing(tx, track_id)
        start_s, end_s = track["start_s"], track["end_s"]
        if not start_s < time_s < end_s:
            raise BadRequestError(f"time_s={time_s} must be inside track {track_id}, from {start_s} to {end_s} s")

        first_boxes, second_boxes = split_boxes(boxes, time_s) if len(boxes) else (boxes, boxes)
        first_samples = [sample for sample in samples if sample.time_s < time_s]
        second_samples = [sample for sample in samples if sample.time_s >= time_s]
        parts = [
            self._create_part(source, start_s, time_s, first_boxes, first_samples),
            self._create_part(source, time_s, end_s, second_boxes, second_samples),
        ]
        if samples:  # The clothing was extracted from the frame of the first sample.
            parts[samples[0].time_s >= time_s].clothing = clothing

        def commit_split(tx: Transaction) -> replies.Answered:
            tracks.require_visible_tracks(tx, [track_id])  # Another request may have hidden or deleted it.
            part_ids = self._store_tracks(tx, source.id, parts)
            visits.inherit_visit(tx, track_id, part_ids)
            # Questions show the first sample, so earlier answers refer to the part that contains it.
            successor_ids = [part_ids[samples[0].time_s >= time_s]] if samples else part_ids
            for successor_id in successor_ids:
                annotations.copy_annotations(tx, track_id, successor_id)
            creations = [Annotation(part_id, AnnotationType.CREATE) for part_id in part_ids]
            answer_id = annotations.append_answer(
                tx, "split_track", [Annotation(track_id, AnnotationType.HIDE), *creations], client=request.client
            )
            self.predictor.sync_labels(tx, [track_id])
            self.predictor.add_tracks(tx, source.id, part_ids)
            return finish_answer(tx, self.predictor, answer_id, part_ids)

        return commit_split

    def add_appearance(self, request: requests.AddAppearance) -> Commit[replies.Answered]:
        """Create a labeled track. If `box` contains a face at `start_s`, the track gets an embedding."""
        source = self.locator.get_original(request.source)
        start_s = request.start_s
        end_s = start_s if request.end_s is None else request.end_s
        _validate_appearance(source, request, end_s)
        box_rows = [[time_s, *request.box] for time_s in sorted({start_s, end_s})] if request.box else []
        boxes = np.array(box_rows, np.float64).reshape(-1, 5)
        track = Track(0, start_s, end_s, boxes, self._extract_samples(source, boxes, start_s))

        def commit_appearance(tx: Transaction) -> replies.Answered:
            sources.get_source(tx, source.id)  # Raises NotFoundError if another request has removed it.
            [track_id] = self._store_tracks(tx, source.id, [track])
            person_id = self.person_registry.resolve_answer_name(tx, request.name)
            new_annotations = [
                Annotation(track_id, AnnotationType.CREATE),
                Annotation(track_id, AnnotationType.LABEL, person_id),
            ]
            answer_id = annotations.append_answer(
                tx, "add_appearance", new_annotations, person_id, client=request.client
            )
            self.predictor.add_tracks(tx, source.id, [track_id])
            return finish_answer(tx, self.predictor, answer_id, [track_id])

        return commit_appearance

    def _create_part(
        self, source: SourceRow, start_s: float, end_s: float, boxes: Doubles, samples: list[FaceSample]
    ) -> Track:
        """Create one part of a split track. If it inherits no `samples`, one is extracted at its midpoint."""
        return Track(0, start_s, end_s, boxes, samples or self._extract_samples(source, boxes, (start_s + end_s) / 2))

    def _extract_samples(self, source: SourceRow, boxes: Doubles, time_s: float) -> list[FaceSample]:
        """Return the face sample inside `boxes` at `time_s`; empty if the file is unreadable or no face is detected."""
        if source.kind == "stream" or source.state == "missing" or not len(boxes):
            return []
        box = tuple(interpolate_boxes(boxes, np.array([time_s]))[0].tolist())
        try:
            sample = self.job_runner.run_job(
                jobs.extract_face_sample, Path(source.path), self.pack.get_spec(), time_s, box
            )
        except UnreadableError as error:
            log.warning("cannot extract a face from %s at time_s=%g: %s", source.path, time_s, error)
            return []
        return [sample] if sample else []

    def _store_tracks(self, tx: Transaction, source_id: int, new_tracks: list[Track]) -> list[int]:
        track_ids = [track_states.create_track(tx, source_id, track, manual=True) for track in new_tracks]
        self.pack.project_tracks(tx, track_ids)
        return track_ids
