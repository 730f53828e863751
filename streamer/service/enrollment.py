"""Handlers that enroll, list and delete portraits."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from streamer.errors import BadRequestError, ConflictError, NotFoundError, UnreadableError
from streamer.library import annotations, history, people, portraits, purge, state
from streamer.library.annotations import Annotation, AnnotationType
from streamer.library.database import Database, Transaction
from streamer.library.portraits import PortraitFile
from streamer.packs.interface import PackSpec
from streamer.protocol import replies, requests
from streamer.protocol.names import list_inverted_names
from streamer.recognition.answer_sync import AnswerSync
from streamer.recognition.calibration import ActivePack
from streamer.recognition.people import PersonRegistry
from streamer.service.answers import finish_answer
from streamer.service.commit import Commit
from streamer.service.locator import resolve_real_path
from streamer.service.query_photos import compute_face_area, extract_faces, write_temporary_photo
from streamer.vision.types import Track
from streamer.workers.job_runner import JobRunner

# A second face with at least this fraction of the largest face's area makes a portrait ambiguous.
MIN_AMBIGUOUS_AREA_RATIO = 0.5
# A box that is this close to the border of the photo, as a fraction of its side, may be cropped.
_BORDER_MARGIN = 0.01


class _ExtractedPortrait(NamedTuple):
    description: str  # Identifies the photo in an error message.
    track: Track
    file: PortraitFile


def _touches_border(face: Track) -> bool:
    _, left, top, width, height = face.boxes[0]
    return bool(min(left, top, 1 - left - width, 1 - top - height) < _BORDER_MARGIN)


def _contains_center(face: Track) -> bool:
    _, left, top, width, height = face.boxes[0]
    return bool(left < 0.5 < left + width and top < 0.5 < top + height)


def select_subject(faces: list[Track], description: str) -> Track:
    """Return the largest of the `faces` of one photo. Beside a centered face, one that the border crops is ignored.

    Raises:
        BadRequestError: If `faces` is empty, or another face has a similar size. `description` names the photo.
    """
    if not faces:
        raise BadRequestError(f"no face was found in {description}")
    subject, *others = sorted(faces, key=compute_face_area, reverse=True)
    if _contains_center(subject):
        others = [face for face in others if not _touches_border(face)]
    min_area = MIN_AMBIGUOUS_AREA_RATIO * compute_face_area(subject)
    if similar_count := sum(compute_face_area(face) >= min_area for face in others):
        raise BadRequestError(f"{description} has {similar_count + 1} faces of similar size; crop it to one face")
    return subject


@dataclass(frozen=True)
class EnrollmentHandlers:
    """Handlers for `enroll`, `portraits` and `unenroll`. Uploaded photos go below `temporary_root`."""

    database: Database
    pack: ActivePack
    person_registry: PersonRegistry
    answer_sync: AnswerSync
    job_runner: JobRunner
    temporary_root: Path

    def enroll_person(self, request: requests.Enroll) -> Commit[replies.Enrolled]:
        """Store one portrait per photo as one answer, or none if any is refused. An enrolled photo is skipped."""
        spec, extracted = self.pack.get_spec(), []
        for index, photo in enumerate(request.photos, 1):
            description = f"photo {index}" if len(request.photos) > 1 else "the photo"
            with write_temporary_photo(photo, self.temporary_root) as path:
                extracted.append(self._extract_portrait(path, spec, description, None))
        for location in request.paths:
            path = Path(resolve_real_path(location))
            extracted.append(self._extract_portrait(path, spec, location, Path(location).name))

        def commit_enrollment(tx: Transaction) -> replies.Enrolled:
            if state.PACK_IDENTITY.get(tx) != spec.identity:
                raise ConflictError("the library's pack changed during the request; send it again")
            return self._store_portraits(tx, request, extracted)

        return commit_enrollment

    def _extract_portrait(
        self, path: Path, spec: PackSpec, description: str, file_name: str | None
    ) -> _ExtractedPortrait:
        if not path.is_file():
            raise NotFoundError(f"{description} is not a file")
        track = select_subject(extract_faces(self.job_runner, path, spec, description), description)
        try:
            with path.open("rb") as file:
                sha256 = hashlib.file_digest(file, "sha256").digest()
        except OSError as error:
            raise UnreadableError(f"{description} cannot be read: {error.strerror}") from None
        return _ExtractedPortrait(description, track, PortraitFile(file_name, sha256))

    def _store_portraits(
        self, tx: Transaction, request: requests.Enroll, extracted: list[_ExtractedPortrait]
    ) -> replies.Enrolled:
        person_id = self._resolve_name(tx, request.name, [item.file for item in extracted])
        name, existing, new_ids = people.get_names(tx, [person_id])[person_id], [], []
        for description, track, file in {item.file.sha256: item for item in extracted}.values():
            if duplicates := portraits.list_portraits(tx, sha256=file.sha256):
                if (other := duplicates[0])["name"] != name:
                    raise ConflictError(f"{description} is already portrait {other['portrait']} of {other['name']}")
                existing += duplicates
            else:
                self._require_recognizable(tx, track, description)
                new_ids.append(portraits.create_portrait(tx, track, file))
        if new_ids:
            new_annotations = [Annotation(track_id, AnnotationType.CREATE) for track_id in new_ids]
            new_annotations += [Annotation(track_id, AnnotationType.LABEL, person_id) for track_id in new_ids]
            answer_id = annotations.append_answer(tx, "enroll", new_annotations, person_id, client=request.client)
            self.pack.project_tracks(tx, new_ids)
            self.answer_sync.predictor.reload_tracks(tx, new_ids)
        else:
            answer_id = existing[0]["answer"]
        reply = finish_answer(tx, self.answer_sync.predictor, answer_id, new_ids)
        return replies.Enrolled(
            answer=answer_id,
            named=reply["named"],
            unnamed=reply["unnamed"],
            name=name,
            portraits=new_ids,
            existing=[portrait["portrait"] for portrait in existing],
        )

    def _resolve_name(self, tx: Transaction, name: str, files: list[PortraitFile]) -> int:
        """A name from before a rename means a new person, unless the renamed person has one of `files` enrolled."""
        person_id = people.find_by_external_name(tx, name)
        if person_id and any(portraits.list_portraits(tx, person_id=person_id, sha256=file.sha256) for file in files):
            return person_id
        known_ids = (people.find_person_id(tx, spelling) for spelling in (name, *list_inverted_names(name)))
        return next(filter(None, known_ids), None) or self.person_registry.resolve_answer_name(tx, name)

    def _require_recognizable(self, tx: Transaction, track: Track, description: str) -> None:
        """The learner infers nothing from the label of an unrecognizable face."""
        calibration = self.pack.get_calibration(tx)
        _, noise = calibration.pool_embeddings(
            np.stack([sample.embedding for sample in track.samples]),
            np.stack([sample.quality for sample in track.samples]),
            np.zeros(len(track.samples), np.int64),
        )
        if noise[0] > calibration.space.max_recognizable_noise:
            raise BadRequestError(f"the face in {description} is too small, blurred or turned away to be recognized")

    def list_portraits(self, tx: Transaction, request: requests.ListPortraits) -> replies.Portraits:
        """Return a page of the portraits, by id."""
        person_id = people.get_person_id(tx, request.person) if request.person else None
        rows = portraits.list_portraits(tx, after=request.after, limit=request.limit + 1, person_id=person_id)
        page = rows[: request.limit]
        return {"portraits": page, "next": page[-1]["portrait"] if len(rows) > request.limit else None}

    def delete_portraits(self, tx: Transaction, request: requests.Unenroll) -> replies.Unenrolled:
        """Erase portraits. The tracks that only they named lose the name."""
        rows = portraits.list_portraits(tx, portrait_ids=request.portraits)
        portrait_ids = [row["portrait"] for row in rows]
        if missing_ids := set(request.portraits).difference(portrait_ids):
            raise NotFoundError(f"there is no portrait {min(missing_ids)}")
        labels = [Annotation(track_id, AnnotationType.LABEL) for track_id in portrait_ids]
        known_people = self.answer_sync.get_known_people(tx, labels)
        self.answer_sync.predictor.delete_tracks(tx, portrait_ids)
        history.record_erasure(tx, "unenroll", request.client)
        changes = self.answer_sync.sync_annotations(tx, [], known_people)
        people.delete_unused_people(tx)
        purge.schedule_purge(tx, self.database, vacuum_now=purge.is_vacuum_cheap(tx))
        return {"portraits": rows, "unnamed": len(changes.unlabeled_ids)}
