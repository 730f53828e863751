"""Faces sampled along real tracks, each with an SFace embedding and the classic pack's grayscale patch."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from benchmarks.common.cache import load_cached_columns
from benchmarks.common.ground_truth import list_signer_clips, load_sitcom_appearances
from benchmarks.common.packs import load_classic_pack, resolve_sface_spec
from benchmarks.common.paths import SITCOM_PATH
from models.arrays import Floats, Ints
from streamer.media.chunks import plan_chunks
from streamer.media.decoder import ChunkReader
from streamer.media.video import probe_video, read_frame
from streamer.packs.classic.alignment import extract_patch
from streamer.packs.interface import Pack
from streamer.packs.registry import load_pack
from streamer.vision.extractor import extract_photo_tracks
from streamer.vision.types import FaceSample

SIGNER_SAMPLE_POSITIONS = (0.2, 0.4, 0.6, 0.8)  # Fractions of a clip's duration.
FRAME_TIME_TOLERANCE_S = 0.02


class TrackFaceTable(NamedTuple):
    """One row for each face."""

    person_names: NDArray[np.str_]
    track_ids: Ints
    frame_ids: Ints  # Equal for co-occurring faces.
    embeddings: Floats
    quality: Floats
    patches: Floats


type LabeledSample = tuple[str, int, int, FaceSample]  # Person name, track id, frame id and sample.


def load_track_faces(dataset: str) -> TrackFaceTable:
    """Return the cached faces of `dataset`, "sitcom" or "signers".

    The embedding and the patch both start from YuNet's landmarks, so that they cover the same faces.
    """

    def generate_rows() -> Iterator[tuple[object, ...]]:
        cv2.setNumThreads(1)
        sface, (_, classic_embedder) = load_pack(resolve_sface_spec()), load_classic_pack()
        for *labels, sample in {"sitcom": _sample_sitcom, "signers": _sample_signers}[dataset](sface):
            crop = np.asarray(cv2.imdecode(np.frombuffer(sample.crop_jpeg, np.uint8), cv2.IMREAD_COLOR), np.uint8)
            if detections := sface.detector.detect([crop])[0]:
                landmarks = max(detections, key=lambda detection: detection.score).landmarks
                patch = extract_patch(classic_embedder.align_face(crop, landmarks))
                yield *labels, sample.embedding, sample.quality, patch

    return TrackFaceTable(**load_cached_columns(f"track-faces-{dataset}", TrackFaceTable._fields, generate_rows))


def _sample_sitcom(pack: Pack) -> Iterator[LabeledSample]:
    """Yield a sample for every ground-truth box in which `pack` detects a face."""
    annotations_by_time = defaultdict(list)
    for track_id, appearance in enumerate(load_sitcom_appearances()):
        for time_s, *coordinates in appearance["boxes"]:
            annotations_by_time[time_s].append((appearance["person"], track_id, np.array(coordinates)))
    times_s = np.array(list(annotations_by_time))
    frames = (
        frame for chunk in plan_chunks(SITCOM_PATH) for frame in ChunkReader(SITCOM_PATH, chunk, every_frame=True)
    )
    for frame_id, frame in enumerate(frames):
        nearest_s = times_s[np.abs(times_s - frame.time_s).argmin()]
        if abs(nearest_s - frame.time_s) >= FRAME_TIME_TOLERANCE_S:
            continue
        for track in extract_photo_tracks(frame, pack):
            center = track.boxes[0, 1:3] + track.boxes[0, 3:] / 2
            for person_name, track_id, box in annotations_by_time[nearest_s]:
                if (np.abs(center - box[:2] - box[2:] / 2) < box[2:] / 3).all():
                    yield person_name, track_id, frame_id, track.samples[0]


def _sample_signers(pack: Pack) -> Iterator[LabeledSample]:
    """Yield the largest face at each of SIGNER_SAMPLE_POSITIONS. Each clip is one track."""
    for track_id, path in enumerate(list_signer_clips()):
        duration_s = probe_video(path).duration_s
        for index, position in enumerate(SIGNER_SAMPLE_POSITIONS):
            if tracks := extract_photo_tracks(read_frame(path, position * duration_s), pack):
                largest = max(tracks, key=lambda track: track.boxes[0, 3])
                yield path.parent.name, track_id, track_id * len(SIGNER_SAMPLE_POSITIONS) + index, largest.samples[0]
