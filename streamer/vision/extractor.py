"""The extraction pipeline for a video chunk, a live stream and a photo: tracking, then embedding in batches.

For a file, each worker runs a `ChunkExtractor` and the daemon runs one `Stitcher` on their results. A
`StreamExtractor` runs both halves in one process.
"""

import collections
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from models.boxes import normalize_box
from streamer.counters import StageTimer
from streamer.media.types import Box, Frame
from streamer.packs.interface import Detection, Pack
from streamer.vision.config import BUSY_STREAM_INTERVALS, STREAM_INTERVALS, StitcherConfig, TrackerConfig
from streamer.vision.detection import TIGHT_ROI, WIDE_ROI, detect_in_rois, exclude_duplicates, find_best_match
from streamer.vision.extra_samples import add_extra_samples, is_low_quality, select_track_candidates
from streamer.vision.face_sample import CandidateCrop, FaceCrop, crop_face, embed_crops, verify_crops
from streamer.vision.frame_search import PHOTO_LIMITS, search_photo
from streamer.vision.profiles import recover_profile
from streamer.vision.refinement import correct_roll
from streamer.vision.signature import SIGNATURE_SIZE
from streamer.vision.stitcher import Stitcher
from streamer.vision.tracker import FaceTracker
from streamer.vision.types import Extraction, FaceSample, ScoredFaceSample, Track, TrackerOutput, Tracklet

MAX_EMBEDDING_BATCH_SIZE = 32  # Also bounds the memory of the crops that wait to be embedded.
MAX_PREFETCH_FRAMES = 16
MAX_PREFETCH_PIXELS = 14_000_000
MIN_MANUAL_BOX_IOU = 0.1
MAX_STREAM_TRACK_DURATION_S = 30.0  # A person who stays in view of a camera must still reach the library.
# Bounds on the memory and on the latency that extra samples add to a stream.
MAX_STREAM_CANDIDATE_CROPS = 128
MAX_STREAM_AUGMENTED_TRACKS_PER_FRAME = 4

FILE_TRACKER_CONFIG = TrackerConfig()
STREAM_TRACKER_CONFIG = TrackerConfig(intervals=STREAM_INTERVALS, max_backward_frames=1, emit_incrementally=True)
STREAM_STITCHER_CONFIG = StitcherConfig(max_track_s=MAX_STREAM_TRACK_DURATION_S)


class ChunkExtractor:
    """Turns the frames of one chunk into embedded tracklets.

    Attributes:
        timer: Time spent in each stage.
    """

    def __init__(self, pack: Pack, config: TrackerConfig = FILE_TRACKER_CONFIG) -> None:
        self.timer = StageTimer()
        self._pack = pack
        self._config = config
        self._tracker = _create_tracker(pack, config, self.timer)
        self._outputs: list[TrackerOutput[ScoredFaceSample]] = []

    def process_frames(self, frames: Iterable[Frame]) -> None:
        """Track faces through `frames`, in order of time. Time spent in the iterator counts as decoding."""
        with self.timer.measure("decode"):
            for frame in _prefetch_frames(frames):
                self._tracker.process_frame(frame)
                if self._tracker.pending_tracklet_count >= MAX_EMBEDDING_BATCH_SIZE:
                    self._embed_pending_tracklets()

    def finish(self, end_s: float = -math.inf) -> TrackerOutput[ScoredFaceSample]:
        """Return the output of the whole chunk, whose last frame is displayed until `end_s`, if that is known."""
        self._tracker.end_shot(end_s)
        self._embed_pending_tracklets()
        return TrackerOutput(
            np.concatenate([output.times_s for output in self._outputs]),
            np.concatenate([output.signatures for output in self._outputs]),
            [tracklet for output in self._outputs for tracklet in output.tracklets],
        )

    def _embed_pending_tracklets(self) -> None:
        output = _embed_tracklets(self._tracker.take_output(), self._pack, self.timer)
        self._outputs.append(output)
        with self.timer.measure("embed"):
            self._augment_low_quality_tracks(output, self._tracker.take_candidate_crops())

    def _augment_low_quality_tracks(
        self, output: TrackerOutput[ScoredFaceSample], candidates: list[CandidateCrop]
    ) -> None:
        """Add extra samples to `output`. It is stitched provisionally, so that they are spent per track."""
        embedder = self._pack.embedder
        samples = (sample for tracklet in output.tracklets for sample in tracklet.samples)
        if not any(sample.is_face and is_low_quality(sample, embedder) for sample in samples):
            return
        for track in Stitcher.stitch_output(output, embedder.config.min_link_similarity):
            if is_low_quality(track.samples[0], embedder):
                track_candidates = select_track_candidates(track, candidates)
                add_extra_samples(track, track_candidates, self._pack, self._config.extra_samples)


class StreamExtractor:
    """Turns the frames of a live stream into cuts and tracks.

    Attributes:
        timer: Time spent in each stage.
    """

    def __init__(self, pack: Pack) -> None:
        self.timer = StageTimer()
        self._pack = pack
        self._tracker = _create_tracker(pack, STREAM_TRACKER_CONFIG, self.timer)
        self._stitcher = Stitcher(config=STREAM_STITCHER_CONFIG)
        self._candidate_crops = collections.deque[CandidateCrop](maxlen=MAX_STREAM_CANDIDATE_CROPS)
        self._time_s = 0.0

    def process_frame(self, frame: Frame, is_busy: bool = False) -> Extraction:
        """Process the next `frame` if a detection is due; `is_busy` selects longer intervals and no extra samples.

        Returns:
            The cuts and tracks that became final, which happens a few seconds after they end.
        """
        self._time_s = frame.time_s
        self._tracker.intervals = BUSY_STREAM_INTERVALS if is_busy else STREAM_INTERVALS
        if not self._tracker.is_detection_due(frame):
            return Extraction()
        self._tracker.process_frame(frame)
        extraction = self._stitch_output()
        if not is_busy:
            self._augment_low_quality_tracks(extraction.tracks)
        return extraction

    def get_visible_tracks(self) -> list[Track]:
        """Return provisional tracks of the faces that are visible in the latest frame."""
        return self._stitcher.get_pending_tracks(self._tracker.get_visibility_cutoff(self._time_s))

    def flush(self) -> Extraction:
        """Return all remaining cuts and tracks, at the end of the stream."""
        self._tracker.end_shot()
        extraction = Extraction.concatenate([self._stitch_output(), self._stitcher.flush()])
        self._augment_low_quality_tracks(extraction.tracks)
        return extraction

    def _stitch_output(self) -> Extraction:
        output = _embed_tracklets(self._tracker.take_output(), self._pack, self.timer)
        self._candidate_crops += self._tracker.take_candidate_crops()
        with self.timer.measure("shots"):
            return self._stitcher.add_output(output, self._pack.embedder.config.min_link_similarity)

    def _augment_low_quality_tracks(self, final_tracks: list[Track]) -> None:
        tracks = [track for track in final_tracks if is_low_quality(track.samples[0], self._pack.embedder)]
        for track in tracks[:MAX_STREAM_AUGMENTED_TRACKS_PER_FRAME]:
            with self.timer.measure("embed"):
                candidates = select_track_candidates(track, self._candidate_crops)
                add_extra_samples(track, candidates, self._pack, STREAM_TRACKER_CONFIG.extra_samples)


def extract_photo_output(
    frame: Frame, pack: Pack, timer: StageTimer, *, is_camera_photo: bool = False
) -> TrackerOutput[ScoredFaceSample]:
    """Return a one-box tracklet for each face that `search_photo` finds, from left to right, and no signatures."""
    with timer.measure("detect"):
        detections, rejected = search_photo(frame, pack.detector, is_camera_photo=is_camera_photo)
    faces: list[tuple[Detection, ScoredFaceSample]] = []
    with timer.measure("embed"):
        for batch in itertools.batched(detections, MAX_EMBEDDING_BATCH_SIZE, strict=False):
            samples = _embed_photo_faces(frame, batch, pack)
            faces += [(batch[index], sample) for index, sample in samples.items()]
            rejected += [detection for index, detection in enumerate(batch) if index not in samples]
        for candidate in rejected:
            if profile := recover_profile(frame, candidate, pack):
                faces += [profile] if exclude_duplicates([profile[0]], [face.box for face, _ in faces]) else []
    faces.sort(key=lambda face: float(face[0].box[0]))
    tracklets = [
        Tracklet(index, np.array([[frame.time_s, *normalize_box(detection.box, frame.size_px)]]), [sample])
        for index, (detection, sample) in enumerate(faces)
    ]
    return TrackerOutput(np.empty(0), np.empty((0, SIGNATURE_SIZE), np.uint8), tracklets)


def extract_photo_tracks(frame: Frame, pack: Pack) -> list[Track]:
    """Return a one-box track for each face in the photo `frame`, from left to right."""
    return [
        Track(tracklet.tracklet_id, frame.time_s, frame.time_s, tracklet.boxes, [sample], sample.clothing)
        for tracklet in extract_photo_output(frame, pack, StageTimer()).tracklets
        for sample in tracklet.samples
    ]


def extract_sample_in_box(frame: Frame, box: Box, pack: Pack) -> FaceSample | None:
    """Detect and embed the face near `box`, given in fractions of `frame`. Return None if there is none."""
    box_px = np.multiply(box, frame.size_px * 2, dtype=np.float32)
    if box_px[2:].min() <= 0:
        return None
    [wide_roi] = detect_in_rois(frame, [box_px], [0], WIDE_ROI, pack.detector)
    upright = find_best_match(wide_roi.detections, box_px, MIN_MANUAL_BOX_IOU)
    proposal = upright or Detection(box_px, np.zeros((5, 2), np.float32), 0.0)
    if not (coarse := correct_roll(frame, proposal, pack.detector, PHOTO_LIMITS.min_rotation_degrees) or upright):
        return None
    # A manually drawn box is often much too loose or too tight, so detect again at the scale of the face.
    [tight_roi] = detect_in_rois(frame, [coarse.box], [coarse.roll_degrees], TIGHT_ROI, pack.detector)
    crops = [crop_face(frame, find_best_match(tight_roi.detections, coarse.box) or coarse)]
    return embed_crops(crops, verify_crops(crops, pack.detector), pack, is_single_frame=True)[0]


def _embed_photo_faces(frame: Frame, detections: Sequence[Detection], pack: Pack) -> dict[int, ScoredFaceSample]:
    """Return the samples of those `detections` that are not false positives, by index."""
    crops = [crop_face(frame, detection) for detection in detections]
    verified = verify_crops(crops, pack.detector)
    config = pack.detector.config
    indices = [index for index, detection in enumerate(verified) if detection.score >= config.reject_score]
    crops, verified = [crops[index] for index in indices], [verified[index] for index in indices]
    samples = embed_crops(crops, verified, pack, is_single_frame=True)
    # A roll is the best of many views, in one of which even a hand scores high, so flip verification must agree.
    return {
        index: sample
        for index, detection, sample in zip(indices, verified, samples, strict=True)
        if sample.is_face and (not detections[index].roll_degrees or detection.score >= config.embed_score)
    }


def _create_tracker(pack: Pack, config: TrackerConfig, timer: StageTimer) -> FaceTracker:
    """Return a tracker, which keeps spare crops only if the embedder of `pack` can detect a low-quality sample."""
    if not pack.embedder.config.low_quality_norm:
        config = replace(config, extra_samples=replace(config.extra_samples, max_spare_crops=0))
    return FaceTracker(pack.detector, config, timer)


def _embed_tracklets(output: TrackerOutput[FaceCrop], pack: Pack, timer: StageTimer) -> TrackerOutput[ScoredFaceSample]:
    """Replace each crop in `output` with its embedded sample."""
    crops = (crop for tracklet in output.tracklets for crop in tracklet.samples)
    samples: list[ScoredFaceSample] = []
    for batch in itertools.batched(crops, MAX_EMBEDDING_BATCH_SIZE, strict=False):
        with timer.measure("embed"):
            samples += embed_crops(batch, verify_crops(batch, pack.detector), pack, is_single_frame=False)
    sample_iterator = iter(samples)
    tracklets = [
        Tracklet(tracklet.tracklet_id, tracklet.boxes, list(itertools.islice(sample_iterator, len(tracklet.samples))))
        for tracklet in output.tracklets
    ]
    return TrackerOutput(output.times_s, output.signatures, tracklets)


def _prefetch_frames(frames: Iterable[Frame]) -> Iterator[Frame]:
    """Decode several frames at a time. If they alternate per frame, decoder and detector evict each other's caches."""
    buffer: list[Frame] = []
    for frame in frames:
        buffer.append(frame)
        if len(buffer) >= min(MAX_PREFETCH_FRAMES, MAX_PREFETCH_PIXELS / math.prod(frame.size_px)):
            yield from buffer
            buffer.clear()
    yield from buffer
