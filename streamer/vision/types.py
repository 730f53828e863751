"""Results of extraction. Importing this module loads no decoder and no model.

Track boxes are (n, 5) rows of time in seconds, left, top, width and height, in order of time. Coordinates are
fractions of the displayed frame, and are interpolated linearly between rows.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from models.arrays import Doubles, Floats, Pixels
from models.embedding.quality import FaceQuality
from models.learning.interface import CLOTHING_SIZE
from streamer.media.types import Box, Chunk, MediaInfo

CROP_SCALE = 1.8  # Side of the square crop around a face, relative to the longer side of its box.
PROFILE_YAW = 0.25  # About halfway between a frontal view and a full profile.
CLOTHING_VERSION = "lab-6x5x5-1"  # Clothing histograms are comparable only within one version.


def create_unknown_clothing() -> Pixels:
    """Return the (CLOTHING_SIZE,) zeros that mark the clothing of a track as unknown."""
    return np.zeros(CLOTHING_SIZE, np.uint8)


@dataclass
class FaceSample:
    """One embedded crop of a track, as the library stores it.

    Attributes:
        time_s: Time of the frame.
        crop_jpeg: JPEG of the square crop.
        embedding: (D,) raw embedding.
        quality: (4,) features in the order of `FaceQuality`.
    """

    time_s: float
    crop_jpeg: bytes
    embedding: Floats
    quality: Floats

    @property
    def is_profile(self) -> bool:
        return bool(FaceQuality(*self.quality).yaw > PROFILE_YAW)


@dataclass
class ScoredFaceSample(FaceSample):
    """A sample with the pack's scores, which let the stitcher link tracklets without loading the pack.

    Attributes:
        unit_embedding: Result of `Embedder.normalize_embedding`.
        quality_score: Rank of the sample within its track; higher is better.
        is_face: False for a probable false positive.
        clothing: (CLOTHING_SIZE,) histograms of the same frame. Zeros if unknown.
        extra_samples: Samples that a track gets in addition if this is its best one. They take no part in linking.
    """

    unit_embedding: Floats
    quality_score: float
    is_face: bool
    clothing: Pixels = field(default_factory=create_unknown_clothing)
    extra_samples: list[FaceSample] = field(default_factory=list)


@dataclass
class Tracklet[Sample]:
    """Consecutive boxes of one face. `Sample` is `FaceCrop` before embedding and `ScoredFaceSample` after it.

    Attributes:
        tracklet_id: Unique within one tracker. A stream emits a tracklet in several parts with the same id.
        boxes: (n, 5) track boxes.
        samples: Empty only in a part that continues an earlier one.
    """

    tracklet_id: int
    boxes: Doubles
    samples: list[Sample]

    @property
    def start_s(self) -> float:
        return float(self.boxes[0, 0])


class TrackerOutput[Sample](NamedTuple):
    """Signatures and tracklets of consecutive frames, before stitching.

    Attributes:
        times_s: (n,) frame times.
        signatures: (n, SIGNATURE_SIZE) frame signatures.
        tracklets: Tracklets emitted while those frames were processed.
    """

    times_s: Doubles
    signatures: Pixels
    tracklets: list[Tracklet[Sample]]


@dataclass
class Track:
    """One person in one shot. A face in a photo is a track with one box.

    Attributes:
        key: Unique within one stitcher. A provisional track keeps its key when it becomes final; if a transition
            splits it, the later part gets a new key.
        start_s: Time of the first box.
        end_s: Time of the last box.
        boxes: (n, 5) track boxes.
        samples: At least one, in order of decreasing quality, followed by any extra samples.
        clothing: (CLOTHING_SIZE,) color histograms of the torso and the head. Zeros if unknown.
    """

    key: int
    start_s: float
    end_s: float
    boxes: Doubles
    samples: list[FaceSample]
    clothing: Pixels = field(default_factory=create_unknown_clothing)


@dataclass
class Extraction:
    """Final shot boundaries and tracks of a source, or of a part of it."""

    cuts_s: list[float] = field(default_factory=list)
    tracks: list[Track] = field(default_factory=list)
    cut_bounds_s: dict[float, tuple[float, float]] = field(default_factory=dict)  # `Transition.bounds_s` by cut.

    @classmethod
    def concatenate(cls, extractions: Iterable[Extraction]) -> Self:
        """Return one extraction with the cuts and tracks of all `extractions`, in order."""
        combined = cls()
        for extraction in extractions:
            combined.cuts_s += extraction.cuts_s
            combined.tracks += extraction.tracks
            combined.cut_bounds_s |= extraction.cut_bounds_s
        return combined


class TextRegion(NamedTuple):
    """The `box` of a probable line of text, which is unchanged from `start_s` to `end_s`."""

    start_s: float
    end_s: float
    box: Box


@dataclass
class ChunkResult:
    """What a worker returns for one chunk or photo.

    Attributes:
        output: Signatures and embedded tracklets.
        min_link_similarity: The pack's `EmbedderConfig.min_link_similarity`.
        frame_count: Number of decoded frames.
        stage_seconds: Time spent in each of the stages decode, shots, detect and embed.
        corruption: Why the source could be read only in part, or None.
        unread_ranges_s: The (start_s, end_s) ranges that have no decoded frame. The last may end at infinity.
        text_regions: The lines that may be name captions.
    """

    output: TrackerOutput[ScoredFaceSample]
    min_link_similarity: float
    frame_count: int
    stage_seconds: dict[str, float]
    corruption: str | None = None
    unread_ranges_s: list[tuple[float, float]] = field(default_factory=list)
    text_regions: list[TextRegion] = field(default_factory=list)


class ProbeResult(NamedTuple):
    """Media information and chunk plan of a source.

    Attributes:
        info: Properties of the file.
        chunks: The chunk plan. A photo has one chunk per page.
        result: Result of the first page of a photo or the only chunk of a short video; otherwise None.
    """

    info: MediaInfo
    chunks: list[Chunk]
    result: ChunkResult | None
