"""Extra embeddings for a track whose best sample is of low quality. They never affect linking."""

from collections.abc import Iterable, Sequence

import numpy as np

from models.arrays import Floats
from streamer.packs.interface import Embedder, Pack
from streamer.vision.config import ExtraSampleConfig
from streamer.vision.face_sample import CandidateCrop, create_sample, flip_face, verify_crops
from streamer.vision.types import FaceSample, ScoredFaceSample, Track


def is_low_quality(sample: FaceSample, embedder: Embedder) -> bool:
    """Return True if the norm of the raw embedding of `sample` is below the `low_quality_norm` of `embedder`."""
    return float(np.linalg.norm(sample.embedding)) < embedder.config.low_quality_norm


def select_track_candidates(track: Track, candidates: Iterable[CandidateCrop]) -> list[CandidateCrop]:
    """Return the `candidates` that were cropped at one of the boxes of `track`."""
    return [
        candidate
        for candidate in candidates
        if track.start_s <= candidate.crop.time_s <= track.end_s and (track.boxes == candidate.box).all(axis=1).any()
    ]


def add_extra_samples(track: Track, candidates: Sequence[CandidateCrop], pack: Pack, config: ExtraSampleConfig) -> None:
    """Apply flip augmentation to the best sample of `track`, and add samples of other frames.

    The new samples are appended to `track.samples`, and set as the `extra_samples` of the best sample, which carries
    them through a later stitcher. Every second one is embedded flipped, which decorrelates their errors.

    Args:
        track: A track from a `Stitcher`. It is modified.
        candidates: Result of `select_track_candidates` for `track`.
        pack: The pack that embedded `track`.
        config: Limits on the new samples.
    """
    best_sample = track.samples[0]
    assert isinstance(best_sample, ScoredFaceSample)
    best_crops = [crop for _, crop, is_embedded in candidates if is_embedded and crop.time_s == best_sample.time_s][:1]
    spare_crops = [
        crop
        for _, crop, is_embedded in candidates
        if not is_embedded and abs(crop.time_s - best_sample.time_s) >= config.min_interval_s
    ]
    crops = best_crops + sorted(spare_crops, key=lambda crop: -crop.quality_score)[: config.max_samples]
    if not crops:
        return
    verified = verify_crops(crops, pack.detector)
    faces = [(crop.image, detection.landmarks) for crop, detection in zip(crops, verified, strict=True)]
    # The best crop, if there is one, has index -1, and is flipped too.
    faces = [flip_face(*face) if index % 2 else face for index, face in enumerate(faces, start=-len(best_crops))]
    embeddings = pack.embedder.embed([image for image, _ in faces], [landmarks for _, landmarks in faces])
    if best_crops:
        best_sample.embedding = _average_embeddings(best_sample.embedding, embeddings[0])
    best_sample.extra_samples = [
        create_sample(crops[index], verified[index], embeddings[index])
        for index in range(len(best_crops), len(crops))
        if pack.embedder.is_face(verified[index].score, embeddings[index])
    ]
    track.samples += best_sample.extra_samples


def _average_embeddings(first: Floats, second: Floats) -> Floats:
    """Return the direction of the sum of two (D,) raw embeddings, with the mean of their norms.

    Their plain mean has a smaller norm, from which the calibration would infer more noise instead of less.
    """
    total = first + second
    return np.asarray(total * ((np.linalg.norm(first) + np.linalg.norm(second)) / (2 * np.linalg.norm(total))))
