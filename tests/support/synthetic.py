"""Fills a real library with synthetic tracks, so that operations can be tested without videos or models."""

import numpy as np

from models.arrays import normalize_l2
from models.embedding.space import create_identity_space
from streamer.library import source_states, sources, state, track_states
from streamer.media.types import MediaInfo
from streamer.packs.calibration import Calibration
from streamer.packs.interface import PackSpec
from streamer.recognition.hints import read_file_texts
from streamer.vision.types import FaceSample, Track

DIMENSIONS = 128
NOISE_SCALE = 0.7  # Length of the noise vector that is added to a unit identity vector.


class LibraryBuilder:
    """Activates a pack with an identity embedding space, and stores synthetic sources in the library of `service`.

    Args:
        service: The open library.
        seed: Seed of `rng`, which generates all embeddings and crops.
        pack: The PackSpec to activate. Defaults to one without model files.
        crop_bytes: Size of each crop, which consists of random bytes.
    """

    def __init__(self, service, seed=0, pack=None, crop_bytes=64):
        self.context = service.context
        self.call = service.call
        self.rng = np.random.default_rng(seed)
        self._crop_bytes = crop_bytes
        spec = pack or PackSpec("sface", "synthetic", (), service.settings.cache)
        with self.context.database.transaction() as tx:
            self.context.pack.activate(tx, spec, Calibration(create_identity_space(DIMENSIONS)))
            state.PACK_PINNED.set(tx, True)

    def create_identity(self, similar_to=None, cosine=0.0):
        """Return a random unit vector; with `similar_to`, one whose cosine similarity to it is about `cosine`."""
        identity = normalize_l2(self.rng.standard_normal(DIMENSIONS))
        if similar_to is None:
            return identity
        return normalize_l2(cosine * similar_to + np.sqrt(1 - cosine**2) * identity)

    def create_track(self, identity, start_s=0.0, end_s=0.0, left=0.1):
        """Return a track of `identity` with a sample and a box at `start_s`, and at `end_s` if that differs."""
        times_s = sorted({start_s, end_s})
        noise = NOISE_SCALE * normalize_l2(self.rng.standard_normal((len(times_s), DIMENSIONS)))
        quality = np.array([0.9, 100, 0.5, 0], np.float32)
        samples = [
            FaceSample(time_s, self.rng.bytes(self._crop_bytes), embedding, quality)
            for time_s, embedding in zip(times_s, normalize_l2(identity + noise), strict=True)
        ]
        return Track(0, start_s, end_s, np.array([[time_s, left, 0.2, 0.1, 0.2] for time_s in times_s]), samples)

    def add_source(self, path, tracks, duration_s=60.0, captured_at=None):
        """Store an indexed video, or a photo if `duration_s` is 0, and return the ids of its `tracks`."""
        context, kind = self.context, "video" if duration_s else "photo"
        file_texts = read_file_texts(context.database, [str(path)], None)
        with context.database.transaction(durable=False) as tx:
            source_id = source_states.create_source(tx, str(path), kind, "indexing")
            source_states.set_media_info(
                tx, source_id, MediaInfo(kind, 640, 360, duration_s, "25/1", None, captured_at)
            )
            context.hints.replace_texts(tx, source_id, file_texts)
            track_ids = [track_states.create_track(tx, source_id, track) for track in tracks]
            context.pack.project_tracks(tx, track_ids)
            context.predictor.add_tracks(tx, source_id, track_ids)
            source_states.set_content_hash(tx, source_id, f"synthetic-{source_id}")
            source_states.mark_file_done(tx, source_id)
        return track_ids

    def add_single_person_video(self, path, identity, track_count):
        """Store a video with `track_count` consecutive two-second tracks of `identity`, and return their ids."""
        tracks = [self.create_track(identity, 3.0 * index, 3.0 * index + 2) for index in range(track_count)]
        return self.add_source(path, tracks)

    def add_copy(self, path, original_path):
        """Store `path` as a copy of the source at `original_path`."""
        with self.context.database.transaction() as tx:
            original = sources.get_source(tx, str(original_path))
            source_states.mark_copy(
                tx, source_states.create_source(tx, str(path), original.kind, "queued"), original.id
            )

    def get_names(self, track_ids=None):
        """Return the predicted name of each of `track_ids`; by default, a dict of all visible tracks by id."""
        names_by_id = {track["id"]: track["person"] for track in self.call("tracks")["tracks"]}
        return names_by_id if track_ids is None else [names_by_id[track_id] for track_id in track_ids]
