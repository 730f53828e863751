"""Fixtures and builders for testing the storage layers without the indexer or the service."""

from contextlib import closing

import numpy as np
import pytest

from models.arrays import normalize_l2
from models.embedding.space import create_identity_space
from streamer.context import open_context
from streamer.library import annotations, source_states, track_states
from streamer.library.annotations import Annotation, AnnotationType
from streamer.library.database import Database
from streamer.packs.calibration import Calibration
from streamer.packs.interface import PackSpec
from streamer.settings import Settings
from streamer.vision.types import FaceSample, Track

DIMENSIONS = 128


@pytest.fixture
def database(tmp_path):
    with closing(Database(tmp_path)) as opened:
        yield opened


@pytest.fixture
def context(tmp_path):
    (tmp_path / "library").mkdir()
    with closing(open_context(Settings(library=tmp_path / "library", cache=tmp_path / "cache"))) as opened:
        activate_synthetic_pack(opened, "sface")
        yield opened


def activate_synthetic_pack(context, name):
    """Activate a pack without model files. Any `name` but "sface" has an adaptive calibration."""
    with context.database.transaction() as tx:
        spec = PackSpec(name, f"synthetic-{name}", (), context.settings.cache)
        context.pack.activate(tx, spec, Calibration(create_identity_space(DIMENSIONS)))


def create_synthetic_track(person_seed=0, start_s=0.0):
    """Return a two-second track with one sample. Tracks with the same `person_seed` show the same person."""
    centroid = normalize_l2(np.random.default_rng(person_seed).standard_normal(DIMENSIONS))
    noise = normalize_l2(np.random.default_rng([person_seed, int(start_s), 1]).standard_normal(DIMENSIONS))
    sample = FaceSample(start_s, b"jpeg", normalize_l2(centroid + 0.7 * noise), np.array([0.9, 100, 0.5, 0]))
    boxes = np.array([[time_s, 0.1, 0.2, 0.1, 0.2] for time_s in (start_s, start_s + 2)])
    return Track(0, start_s, start_s + 2, boxes, [sample])


def add_video(context, path, track_count, person_seed=0):
    """Store an indexed video of one person, and return its source id and track ids."""
    with context.database.transaction() as tx:
        source_id = source_states.create_source(tx, str(path), "video", "done")
        track_ids = [
            track_states.create_track(tx, source_id, create_synthetic_track(person_seed, 3.0 * index))
            for index in range(track_count)
        ]
        context.pack.project_tracks(tx, track_ids)
        context.predictor.add_tracks(tx, source_id, track_ids)
    return source_id, track_ids


def label_track(context, track_id, name):
    """Answer that `track_id` shows `name`, update the predictions, and return the label changes."""
    with context.database.transaction() as tx:
        person_id = context.people.resolve_answer_name(tx, name)
        annotations.append_answer(tx, "tag", [Annotation(track_id, AnnotationType.LABEL, person_id)], person_id)
        context.predictor.sync_labels(tx, [track_id])
        return context.predictor.update_predictions(tx)
