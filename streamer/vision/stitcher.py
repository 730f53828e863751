"""Links tracklets into tracks across gaps and chunk boundaries, and splits them at shot boundaries. NumPy only."""

import bisect
import io
import itertools
import math
import operator
from collections.abc import Iterator, Sequence

import numpy as np

from models.arrays import Doubles
from models.boxes import MAX_DISTINCT_IOU, compute_iou
from streamer.vision.config import StitcherConfig
from streamer.vision.pending_track import PendingTrack
from streamer.vision.shots import ShotDetector, Transition
from streamer.vision.types import ChunkResult, Extraction, FaceSample, ScoredFaceSample, Track, TrackerOutput, Tracklet

DEFAULT_CONFIG = StitcherConfig()
# Version of the serialized state, which libraries store in their checkpoints. A state without a version is version 1.
STATE_VERSION = 1
# Linking is quadratic in the length of its input, and a video with one keyframe is one chunk of any length.
MAX_SEGMENT_S = 60.0

_get_start_s = operator.attrgetter("start_s")


class StateVersionError(ValueError):
    """A serialized stitcher state has a version that this release cannot read."""


class Stitcher:
    """Turns the tracker output of one source, in order of time, into final cuts and tracks.

    Its memory does not grow with the length of the source.

    Args:
        state: Result of `serialize_state` to resume from, or None to start at the beginning.
        config: Linking and shot detection thresholds.

    Raises:
        StateVersionError: `state` has a version other than STATE_VERSION.
    """

    def __init__(self, state: bytes | None = None, config: StitcherConfig = DEFAULT_CONFIG) -> None:
        self._config = config
        self._shot_detector = ShotDetector(config.shots)
        self._pending: list[PendingTrack] = []
        self._last_key = 0
        if state:
            self._restore_state(state)

    def add_chunk(self, result: ChunkResult) -> Extraction:
        """Add the `result` of the next chunk. Return the cuts and tracks that became final."""
        extraction = self._add_segments(result.output, result.min_link_similarity)
        # Tracklet ids restart in the next chunk.
        for track in self._pending:
            track.tracklet_id = None
        return extraction

    def add_output(self, output: TrackerOutput[ScoredFaceSample], min_link_similarity: float) -> Extraction:
        """Add `output` whose tracklets may continue in the next call. Return the cuts and tracks that became final."""
        transitions = self._shot_detector.add_frames(output.times_s, output.signatures)
        cuts_s = [transition.cut_s for transition in transitions]
        for tracklet in sorted(output.tracklets, key=_get_start_s):
            self._link_tracklet(tracklet, min_link_similarity, cuts_s)
        return self._finalize_tracks(transitions, self._config.min_track_s)

    def flush(self) -> Extraction:
        """Return all remaining cuts and tracks, at the end of the source."""
        times_s = self._shot_detector.times_s
        # A photo or a video of a few frames is itself shorter than `min_track_s`.
        min_track_s = min(self._config.min_track_s, float(np.ptp(times_s))) if len(times_s) else 0.0
        return self._finalize_tracks(self._shot_detector.flush(), min_track_s)

    def get_pending_tracks(self, min_end_s: float) -> list[Track]:
        """Return the provisional tracks that end at or after `min_end_s`."""
        return [track.to_track() for track in self._pending if track.end_s >= min_end_s and track.is_face]

    def serialize_state(self) -> bytes:
        """Return the state between two chunks as a NumPy archive. Its array names are part of the library format."""
        samples = [sample for track in self._pending for sample in track.samples]
        extras = [(index, extra) for index, sample in enumerate(samples) for extra in sample.extra_samples]
        buffer = io.BytesIO()
        np.savez(
            buffer,
            allow_pickle=False,
            version=STATE_VERSION,
            times_s=self._shot_detector.times_s,
            signatures=self._shot_detector.signatures,
            decided_s=self._shot_detector.decided_s,
            keys_used=self._last_key,
            chains=[(track.key, len(track.boxes), len(track.samples)) for track in self._pending],
            boxes=[row for track in self._pending for row in track.boxes],
            portraits=[(item.time_s, len(item.crop_jpeg), item.quality_score, item.is_face) for item in samples],
            crops=np.frombuffer(b"".join(sample.crop_jpeg for sample in samples), np.uint8),
            descriptors=[sample.embedding for sample in samples],
            qualities=[sample.quality for sample in samples],
            looks=[sample.unit_embedding for sample in samples],
            clothing=[sample.clothing for sample in samples],
            extra_samples=[(index, extra.time_s, len(extra.crop_jpeg)) for index, extra in extras],
            extra_crops=np.frombuffer(b"".join(extra.crop_jpeg for _, extra in extras), np.uint8),
            extra_embeddings=[extra.embedding for _, extra in extras],
            extra_qualities=[extra.quality for _, extra in extras],
        )
        return buffer.getvalue()

    @classmethod
    def stitch_output(cls, output: TrackerOutput[ScoredFaceSample], min_link_similarity: float) -> list[Track]:
        """Return the tracks that `output` would give if it were a whole source."""
        stitcher = cls()
        return stitcher._add_segments(output, min_link_similarity).tracks + stitcher.flush().tracks

    def _add_segments(self, output: TrackerOutput[ScoredFaceSample], min_link_similarity: float) -> Extraction:
        segments = _split_into_segments(output)
        return Extraction.concatenate(self.add_output(segment, min_link_similarity) for segment in segments)

    def _restore_state(self, state: bytes) -> None:
        arrays = dict(np.load(io.BytesIO(state), allow_pickle=False))
        if (version := int(arrays.get("version", 1))) != STATE_VERSION:
            raise StateVersionError(f"stitcher state has version={version}; expected version={STATE_VERSION}")
        self._last_key = int(arrays["keys_used"])
        self._shot_detector.times_s, self._shot_detector.signatures = arrays["times_s"], arrays["signatures"]
        self._shot_detector.decided_s = float(arrays["decided_s"])
        crops = io.BytesIO(arrays["crops"].tobytes())
        samples = [
            ScoredFaceSample(time_s, crops.read(int(size)), embedding, quality, unit_embedding, score, bool(is_face))
            for (time_s, size, score, is_face), embedding, quality, unit_embedding in zip(
                arrays["portraits"].tolist(), arrays["descriptors"], arrays["qualities"], arrays["looks"], strict=True
            )
        ]
        if "clothing" in arrays:  # A state of release 0.2.0 has neither clothing nor extra samples.
            for sample, clothing in zip(samples, arrays["clothing"], strict=True):
                sample.clothing = clothing
            crops = io.BytesIO(arrays["extra_crops"].tobytes())
            for (index, time_s, size), embedding, quality in zip(
                arrays["extra_samples"].tolist(), arrays["extra_embeddings"], arrays["extra_qualities"], strict=True
            ):
                samples[int(index)].extra_samples.append(FaceSample(time_s, crops.read(int(size)), embedding, quality))
        boxes = arrays["boxes"]
        for key, box_count, sample_count in arrays["chains"].tolist():
            self._pending.append(PendingTrack(key, None, boxes[:box_count], samples[:sample_count], self._config))
            boxes, samples = boxes[box_count:], samples[sample_count:]

    def _link_tracklet(
        self, tracklet: Tracklet[ScoredFaceSample], min_similarity: float, cuts_s: Sequence[float]
    ) -> None:
        """Append `tracklet` to the track with its earlier part or to the best predecessor, or start a track."""
        track = next((track for track in self._pending if track.tracklet_id == tracklet.tracklet_id), None)
        if track := track or self._find_predecessor(tracklet, min_similarity, cuts_s):
            track.append_tracklet(tracklet)
        elif tracklet.samples:
            key, samples = self._allocate_key(), list(tracklet.samples)
            self._pending.append(PendingTrack(key, tracklet.tracklet_id, tracklet.boxes, samples, self._config))

    def _find_predecessor(
        self, tracklet: Tracklet[ScoredFaceSample], min_similarity: float, cuts_s: Sequence[float]
    ) -> PendingTrack | None:
        if not tracklet.samples:
            return None
        start_s = tracklet.start_s
        min_end_s = max([start_s - self._config.max_gap_s, *(cut_s for cut_s in cuts_s if cut_s <= start_s)])
        candidates = [
            (_compute_link_margin(track, tracklet, min_similarity, self._config), track)
            for track in self._pending
            if min_end_s <= track.end_s < start_s < track.start_s + self._config.max_track_s
        ]
        margin, best_track = max(candidates, key=operator.itemgetter(0), default=(0.0, None))
        if best_track is None or margin < 0:
            return None
        face_boxes = [track.boxes for track in self._pending if track.is_face]
        return None if _crosses_other_face(best_track.boxes[-1], tracklet.boxes[0], face_boxes) else best_track

    def _finalize_tracks(self, transitions: Sequence[Transition], min_track_s: float) -> Extraction:
        """Split the pending tracks at `transitions`, and return those that end before any undecided frame."""
        tracks, decided_s = self._pending, self._shot_detector.decided_s
        for transition in transitions:
            tracks = [part for track in tracks for part in track.split_at_transition(transition, self._allocate_key())]
        final = [track for track in tracks if track.start_s + min_track_s <= track.end_s < decided_s and track.is_face]
        self._pending = [track for track in tracks if track.end_s >= decided_s]
        for track in self._pending:
            track.prune_samples(decided_s)
        bounds_s = {transition.cut_s: transition.bounds_s for transition in transitions}
        return Extraction(list(bounds_s), [track.to_track() for track in sorted(final, key=_get_start_s)], bounds_s)

    def _allocate_key(self) -> int:
        self._last_key += 1
        return self._last_key


def _split_into_segments[Sample](output: TrackerOutput[Sample]) -> Iterator[TrackerOutput[Sample]]:
    """Split `output` every MAX_SEGMENT_S. Each tracklet belongs to the segment in which it starts."""
    times_s, tracklets = output.times_s, sorted(output.tracklets, key=_get_start_s)
    boundaries_s = times_s[np.flatnonzero(np.diff((times_s - times_s[:1]) // MAX_SEGMENT_S)) + 1].tolist()
    for interval_s in itertools.pairwise([-math.inf, *boundaries_s, math.inf]):
        frame_slice = slice(*np.searchsorted(times_s, interval_s))
        tracklet_slice = slice(*(bisect.bisect_left(tracklets, time_s, key=_get_start_s) for time_s in interval_s))
        yield TrackerOutput(times_s[frame_slice], output.signatures[frame_slice], tracklets[tracklet_slice])


def _compute_link_margin(
    track: PendingTrack, tracklet: Tracklet[ScoredFaceSample], min_similarity: float, config: StitcherConfig
) -> float:
    """Return the similarity of `tracklet` to `track` less the link threshold, or -inf outside the spatial gate."""
    last_row, first_row = track.boxes[-1], tracklet.boxes[0]
    gap_s, size_ratio = first_row[0] - last_row[0], first_row[4] / last_row[4]
    center_offset = first_row[1:3] + first_row[3:] / 2 - last_row[1:3] - last_row[3:] / 2
    displacement = math.hypot(*(center_offset / np.maximum(first_row[3:], last_row[3:])))
    if displacement > config.gating_radius + config.gating_radius_per_s * gap_s:
        return -math.inf
    if not 1 / config.max_size_ratio <= size_ratio <= config.max_size_ratio:
        return -math.inf
    sample = tracklet.samples[0]
    is_contiguous = gap_s <= config.max_contiguous_gap_s and displacement <= config.max_contiguous_displacement
    if is_contiguous and (sample.is_profile or track.latest_sample.is_profile):
        min_similarity *= config.profile_similarity_factor
    penalty = min(config.max_displacement_penalty, config.displacement_penalty * displacement)
    return track.compute_similarity(sample.unit_embedding) - min_similarity - penalty


def _crosses_other_face(start_row: Doubles, end_row: Doubles, face_boxes: Sequence[Doubles]) -> bool:
    """Return True if a box interpolated between two (5,) rows overlaps one of the (n, 5) `face_boxes`."""
    rows = np.concatenate([start_row[None], *face_boxes])
    rows = rows[(rows[:, 0] > start_row[0]) & (rows[:, 0] < end_row[0])]
    interpolated = start_row + (rows[:, :1] - start_row[0]) / (end_row[0] - start_row[0]) * (end_row - start_row)
    return bool((compute_iou(interpolated[:, 1:], rows[:, 1:]) > MAX_DISTINCT_IOU).any())
