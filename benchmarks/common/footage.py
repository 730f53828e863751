"""The tracks that castlist extracts from real footage, with their ground-truth labels.

They take about two minutes to compute, and are cached. Delete `.benchmarks/extractions` when extraction changes.
"""

import json
import pickle
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.common.ground_truth import Appearance, list_signer_clips
from benchmarks.common.packs import resolve_sface_spec
from benchmarks.common.paths import CACHE_DIRECTORY, DATA_DIRECTORY
from models.arrays import Bools, Floats, Ints
from models.boxes import find_cooccurring_pairs
from models.embedding.space import EmbeddingSpace
from models.learning.interface import NO_CLUSTER, Observations, SceneContext
from streamer.vision.stitcher import Stitcher
from streamer.vision.types import Extraction, Track
from streamer.workers.jobs import extract_chunk, probe_source
from tests.support.scoring import compute_coverage_mask

SHOW_NAMES = ("cafe", "flatmates", "portal")
# The true person id of a track that has no ground truth, and of a false positive.
UNKNOWN_PERSON, NOT_A_FACE = -2, -3


class MatchedAppearance(NamedTuple):
    """A ground-truth track of m boxes, and the k extracted tracks of its clip."""

    person_id: int
    track_ids: Ints  # (k,)
    is_covered: Bools  # (k, m)


@dataclass(frozen=True, eq=False)
class Production:
    """The n tracks of some clips, in order of path and end time. A track's id is its index."""

    tracks: list[Track]
    source_ids: Ints  # (n,)
    person_ids: Ints  # (n,) from 0, or UNKNOWN_PERSON or NOT_A_FACE.
    cast_ids: frozenset[int]  # The regular cast, if there is one.
    appearances: list[MatchedAppearance]

    @property
    def recording_ids(self) -> Ints:
        """The (n,) clip of each track. In a production of one clip, each track is a recording."""
        return self.source_ids if self.source_ids.any() else np.arange(len(self.tracks))

    def stack_samples(self) -> tuple[Floats, Floats, Ints]:
        """Return the raw embedding, the quality and the track id of every sample."""
        rows = [
            (sample.embedding, sample.quality, track_id)
            for track_id, track in enumerate(self.tracks)
            for sample in track.samples
        ]
        embeddings, quality, track_ids = map(np.array, zip(*rows, strict=True))
        return embeddings, quality, track_ids

    def create_observations(self, space: EmbeddingSpace) -> Observations:
        """Return the learner's input for all tracks. Each clip is a scope."""
        start_s, end_s = np.array([(track.start_s, track.end_s) for track in self.tracks]).T
        context = SceneContext(self.source_ids, start_s, end_s, np.array([track.clothing for track in self.tracks]))
        vectors, noise = space.pool_embeddings(*self.stack_samples())
        track_ids = np.arange(len(self.tracks))
        return Observations(track_ids, vectors, noise, self.source_ids, np.full_like(track_ids, NO_CLUSTER), context)

    def find_cooccurrences(self) -> Ints:
        """Return the (m, 2) pairs of tracks that are visible at the same time, by the library's rule."""
        pairs = []
        for source_id in np.unique(self.source_ids):
            track_ids = np.flatnonzero(self.source_ids == source_id).tolist()
            boxes_by_track = {track_id: self.tracks[track_id].boxes for track_id in track_ids}
            pairs += [pair[:2] for pair in find_cooccurring_pairs(boxes_by_track, set(track_ids))]
        return np.array(pairs, np.int64).reshape(-1, 2)


def load_tracks(path: Path) -> list[Track]:
    """Return the cached tracks of the video at `path`."""
    cache_path = CACHE_DIRECTORY / "extractions" / f"{path.parent.name}-{path.stem}.pickle"
    if not cache_path.exists():
        spec, stitcher = resolve_sface_spec(), Stitcher()
        probe = probe_source(path, spec)
        results = [probe.result or extract_chunk(path, spec, chunk) for chunk in probe.chunks]
        extraction = Extraction.concatenate([*map(stitcher.add_chunk, results), stitcher.flush()])
        cache_path.parent.mkdir(parents=True, exist_ok=True)
        cache_path.write_bytes(pickle.dumps(extraction.tracks))
    return pickle.loads(cache_path.read_bytes())


@cache
def load_show(name: str) -> Production:
    """Return the production `name`, one of SHOW_NAMES."""
    directory = DATA_DIRECTORY / "shows" / name
    clips = json.loads((directory / "truth.json").read_text())
    return match_ground_truth({directory / file_name: clip["tracks"] for file_name, clip in clips.items()})


def load_signers() -> Production:
    """Return the signer clips. The longest track of each is taken as the appearance of its signer."""
    appearances_by_path = {}
    for path in list_signer_clips():
        longest = max(load_tracks(path), key=lambda track: track.end_s - track.start_s)
        appearances_by_path[path] = [Appearance(person=path.parent.name, required=True, boxes=longest.boxes.tolist())]
    return match_ground_truth(appearances_by_path)


def match_ground_truth(appearances_by_path: Mapping[Path, list[Appearance]]) -> Production:
    """Give each track of the videos the person whose boxes it covers most often.

    In the ground truth, a single capital letter is a member of the cast, "?" is unknown and None is not a face.
    """
    names = {appearance["person"] for appearances in appearances_by_path.values() for appearance in appearances}
    ids_by_name = {name: person_id for person_id, name in enumerate(sorted(names - {"?", None}))}
    cast_ids = frozenset(person_id for name, person_id in ids_by_name.items() if len(name) == 1 and name.isupper())
    label_ids = {"?": UNKNOWN_PERSON, None: NOT_A_FACE, **ids_by_name}
    tracks: list[Track] = []
    source_ids, person_ids, matched_appearances = [], [], []
    for source_id, path in enumerate(sorted(appearances_by_path)):
        clip_tracks = sorted(load_tracks(path), key=lambda track: track.end_s)
        track_ids = len(tracks) + np.arange(len(clip_tracks))
        box_counts = [Counter[int]() for _ in clip_tracks]  # By person id.
        for appearance in appearances_by_path[path]:
            person_id, true_boxes = label_ids[appearance["person"]], np.array(appearance["boxes"])
            masks = [compute_coverage_mask(track.boxes, true_boxes) for track in clip_tracks]
            is_covered = np.array(masks, bool).reshape(len(clip_tracks), len(true_boxes))
            for counts, mask in zip(box_counts, is_covered, strict=True):
                counts[person_id] += int(mask.sum())
            if person_id >= 0:
                matched_appearances.append(MatchedAppearance(person_id, track_ids, is_covered))
        tracks += clip_tracks
        source_ids += [source_id] * len(clip_tracks)
        person_ids += [counts.most_common(1)[0][0] if counts.total() else UNKNOWN_PERSON for counts in box_counts]
    return Production(tracks, np.array(source_ids), np.array(person_ids), cast_ids, matched_appearances)
