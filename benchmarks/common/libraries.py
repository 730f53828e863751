"""Temporary libraries, and large cached libraries of synthetic tracks."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from benchmarks.common.paths import CACHE_DIRECTORY, MODELS_DIRECTORY
from streamer.library.annotations import Annotation, AnnotationType, append_answer
from streamer.library.migrations import FORMAT_VERSION
from streamer.service.dispatcher import Service
from streamer.settings import Settings
from streamer.vision.types import Track
from tests.support.daemon import Castlist, Daemon
from tests.support.synthetic import LibraryBuilder

TRACKS_PER_PERSON = 20
TRACKS_PER_VIDEO = 100
NEW_PEOPLE_PER_VIDEO = TRACKS_PER_VIDEO // TRACKS_PER_PERSON
RECURRING_PEOPLE_PER_VIDEO = 3
VIDEO_DURATION_S = 270.0
LABELED_FRACTION = 0.8


@contextmanager
def create_temporary_library(track_count: int = 0, **settings: object) -> Iterator[Castlist]:
    """Yield a runner for an empty library, or for a copy of the synthetic library with `track_count` tracks.

    The library's parent directory is temporary too, and may be used for other files.
    """
    with tempfile.TemporaryDirectory() as directory:
        library = Path(directory, "library")
        if track_count:
            shutil.copytree(_ensure_synthetic_library(track_count), library)
        yield Castlist(library, models=MODELS_DIRECTORY, cache=CACHE_DIRECTORY / "cache", **settings)


@contextmanager
def open_service(library: Path) -> Iterator[Service]:
    """Open or create `library` in this process."""
    library.mkdir(exist_ok=True)
    with closing(Service(Settings.model_validate({"library": library, "models": MODELS_DIRECTORY}))) as service:
        yield service


def warm_up_daemon(daemon: Daemon) -> None:
    """Return once `daemon` has loaded its learner and its HTTP server."""
    daemon.client.questions()
    daemon.get_metrics()


def create_library_builder(service: Service) -> LibraryBuilder:
    """Return a builder that activates the real sface pack, so that a daemon can open the library unchanged."""
    return LibraryBuilder(service, pack=service.context.pack.resolve_spec("sface", None))


def generate_videos(builder: LibraryBuilder, track_count: int) -> Iterator[tuple[list[int], list[Track]]]:
    """Yield the person indices and the tracks of each synthetic video. Every second shot has two people."""
    identities = np.array([builder.create_identity() for _ in range(track_count // TRACKS_PER_PERSON)])
    popularity = 1 / (np.arange(len(identities)) + 20.0)
    for video_index in range(track_count // TRACKS_PER_VIDEO):
        new_people = np.arange(NEW_PEOPLE_PER_VIDEO) + NEW_PEOPLE_PER_VIDEO * video_index
        recurring = builder.rng.choice(len(identities), RECURRING_PEOPLE_PER_VIDEO, p=popularity / popularity.sum())
        cast = np.union1d(new_people, recurring)
        person_indices, tracks = [], []
        for shot_index in range(TRACKS_PER_VIDEO):
            start_s = 4.0 * shot_index
            for position, person_index in enumerate(builder.rng.choice(cast, 1 + shot_index % 2, replace=False)):
                left = 0.1 + 0.5 * position
                person_indices.append(int(person_index))
                tracks.append(builder.create_track(identities[person_index], start_s, start_s + 3.9, left))
        yield person_indices[:TRACKS_PER_VIDEO], tracks[:TRACKS_PER_VIDEO]


def _ensure_synthetic_library(track_count: int) -> Path:
    """Return the directory of the cached library with `track_count` tracks. Build it on first use."""
    library = CACHE_DIRECTORY / f"library-{track_count}-{FORMAT_VERSION}"
    if not library.exists():
        CACHE_DIRECTORY.mkdir(exist_ok=True)
        temporary_directory = Path(tempfile.mkdtemp(prefix="partial-", dir=CACHE_DIRECTORY))
        with open_service(temporary_directory) as service:
            _populate_library(service, track_count)
        temporary_directory.rename(library)
    return library


def _populate_library(service: Service, track_count: int) -> None:
    """Store the videos, and label the first track of LABELED_FRACTION of the people as "Person 0" and so on."""
    builder, context = create_library_builder(service), service.context
    first_track_ids: dict[int, int] = {}  # By person index.
    for index, (person_indices, tracks) in enumerate(generate_videos(builder, track_count)):
        track_ids = builder.add_source(f"/videos/{2000 + index % 25}/clip {index}.mp4", tracks, VIDEO_DURATION_S)
        first_track_ids = dict(zip(person_indices, track_ids, strict=True)) | first_track_ids
    labeled_indices = sorted(first_track_ids)[: int(LABELED_FRACTION * len(first_track_ids))]
    with context.database.transaction() as tx:
        for person_index in labeled_indices:
            person_id = context.people.resolve_answer_name(tx, f"Person {person_index}")
            annotation = Annotation(first_track_ids[person_index], AnnotationType.LABEL, person_id)
            append_answer(tx, "tag", [annotation], person_id)
    service.update_predictions()
