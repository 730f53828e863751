"""A track that is not final yet. NumPy only."""

from dataclasses import dataclass, replace

import numpy as np

from models.arrays import Doubles, Floats
from streamer.vision.config import StitcherConfig
from streamer.vision.shots import Transition
from streamer.vision.types import ScoredFaceSample, Track, Tracklet


@dataclass
class PendingTrack:
    """Linked tracklets that may still grow or be split at a transition.

    Attributes:
        key: The key of the resulting `Track`.
        tracklet_id: Id of the last tracklet, or None if that tracklet cannot continue.
        boxes: (n, 5) track boxes.
        samples: At least one.
        config: Limits on the samples to keep.
    """

    key: int
    tracklet_id: int | None
    boxes: Doubles
    samples: list[ScoredFaceSample]
    config: StitcherConfig

    @property
    def start_s(self) -> float:
        return float(self.boxes[0, 0])

    @property
    def end_s(self) -> float:
        return float(self.boxes[-1, 0])

    @property
    def is_face(self) -> bool:
        return any(sample.is_face for sample in self.samples)

    @property
    def latest_sample(self) -> ScoredFaceSample:
        return max(self.samples, key=lambda sample: sample.time_s)

    def compute_similarity(self, unit_embedding: Floats) -> float:
        """Return the mean cosine similarity of `unit_embedding` to the best sample and to the latest one.

        The latest sample follows changes of pose, and the best one limits the effect of a single poor crop.
        """
        best_sample = self._select_best_samples(self.samples)[0]
        return float((best_sample.unit_embedding + self.latest_sample.unit_embedding) @ unit_embedding / 2)

    def append_tracklet(self, tracklet: Tracklet[ScoredFaceSample]) -> None:
        """Add the samples of `tracklet`, and those of its boxes that are later than `end_s`."""
        self.tracklet_id = tracklet.tracklet_id
        self.boxes = np.concatenate([self.boxes, tracklet.boxes[tracklet.boxes[:, 0] > self.end_s]])
        self.samples += tracklet.samples

    def split_at_transition(self, transition: Transition, new_key: int) -> list[PendingTrack]:
        """Return the parts on either side of `transition`; if there are two, the later one gets `new_key`.

        A part that lies entirely within the transition's blend radius is discarded.
        """
        is_before, is_after = self.boxes[:, 0] < transition.start_s, self.boxes[:, 0] >= transition.end_s
        parts = []
        if is_before.all() or is_after.all():
            parts.append(self)
        else:
            if is_before.any():
                parts.append(self._create_part(self.key, None, self.boxes[is_before]))
            if is_after.any():
                parts.append(self._create_part(new_key if parts else self.key, self.tracklet_id, self.boxes[is_after]))
        blend_start_s = transition.cut_s - transition.blend_radius_s
        blend_end_s = transition.cut_s + transition.blend_radius_s
        return [part for part in parts if part.start_s <= blend_start_s or part.end_s >= blend_end_s]

    def prune_samples(self, decided_s: float) -> None:
        """Keep the best samples, the latest one, and those after `decided_s`, which a transition may yet split off."""
        if len(self.samples) > self.config.max_samples + 1:
            cutoff_s = min(decided_s, self.latest_sample.time_s)
            best_samples = self._select_best_samples([sample for sample in self.samples if sample.time_s < cutoff_s])
            self.samples = best_samples + [sample for sample in self.samples if sample.time_s >= cutoff_s]

    def to_track(self) -> Track:
        """Return the track so far, with its best samples, and the clothing and extra samples of the best one."""
        samples = self._select_best_samples(self.samples)
        extra_samples = [sample for sample in samples[0].extra_samples if self.start_s <= sample.time_s <= self.end_s]
        return Track(self.key, self.start_s, self.end_s, self.boxes, [*samples, *extra_samples], samples[0].clothing)

    def _create_part(self, key: int, tracklet_id: int | None, boxes: Doubles) -> PendingTrack:
        start_s, end_s = boxes[[0, -1], 0].tolist()
        samples = [sample for sample in self.samples if start_s <= sample.time_s <= end_s]
        if not samples:
            # The part passed the association gate of a tracklet whose sample lies outside it, so it can reuse that.
            nearest = min(self.samples, key=lambda sample: abs(sample.time_s - (start_s + end_s) / 2))
            samples = [replace(nearest, time_s=start_s)]
        return PendingTrack(key, tracklet_id, boxes, samples, self.config)

    def _select_best_samples(self, samples: list[ScoredFaceSample]) -> list[ScoredFaceSample]:
        """Return up to `max_samples`, by decreasing quality. Skip probable false positives, unless all are."""
        candidates = [sample for sample in samples if sample.is_face] or samples
        ranked = sorted(candidates, key=lambda sample: -sample.quality_score)[: self.config.max_samples]
        max_drop = self.config.max_quality_drop
        return [sample for sample in ranked if sample.quality_score >= ranked[0].quality_score - max_drop]
