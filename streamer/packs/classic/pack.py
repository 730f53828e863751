"""The embedder of the classic pack, and the pack's entry point."""

from collections.abc import Sequence

import numpy as np

from models.arrays import Floats, Pixels, normalize_l2
from models.descriptors.lbp import compute_lbp_descriptor
from streamer.packs.classic import DESCRIPTORS
from streamer.packs.classic.alignment import EyeDetector, crop_face, extract_patch, funnel_eyes, to_grayscale
from streamer.packs.classic.detector import ViolaJonesDetector
from streamer.packs.classic.features import compute_whitened_lbp
from streamer.packs.interface import EmbedderConfig, Pack, PackSpec

MIN_FACE_SCORE = 0.97


class ClassicEmbedder:
    """Embeds faces with a hand-crafted descriptor.

    For "lbp", the raw embedding is the LBP descriptor. For "eigenfaces" and "rptrees" it is the aligned patch itself,
    because calibration fits those descriptors to each library's faces.

    Args:
        descriptor: One of DESCRIPTORS.
        eye_detector: Refines the eye landmarks before alignment.
    """

    config = EmbedderConfig(min_link_similarity=0.3)

    def __init__(self, descriptor: str, eye_detector: EyeDetector) -> None:
        self._descriptor = descriptor
        self._eye_detector = eye_detector

    def align_face(self, image: Pixels, landmarks: Floats) -> Floats:
        """Return the aligned, denoised grayscale face (115, 110) in [0, 1] at `landmarks` (5, 2) in a BGR `image`."""
        gray = to_grayscale(image)
        eyes, _ = self._eye_detector.refine_eyes(gray, landmarks[:2])
        return crop_face(gray, funnel_eyes(gray, eyes))

    def embed(self, crops: Sequence[Pixels], landmarks: Sequence[Floats]) -> Floats:
        """Return the raw embeddings (n, D) of n BGR `crops`, each with its `landmarks` (5, 2)."""
        compute_embedding = compute_lbp_descriptor if self._descriptor == "lbp" else extract_patch
        return np.stack([compute_embedding(self.align_face(*face)) for face in zip(crops, landmarks, strict=True)])

    def normalize_embedding(self, embedding: Floats) -> Floats:
        """Return the whitened LBP unit vector of a raw `embedding` (D,). Extraction has no fitted descriptor."""
        return normalize_l2(compute_whitened_lbp(self._descriptor, embedding[None])[0])

    def is_face(self, score: float, embedding: Floats) -> bool:
        """Decide by `score` alone, which already includes the detector's texture test."""
        return score >= MIN_FACE_SCORE


def create_pack(spec: PackSpec) -> Pack:
    """Load the classic pack with `spec.descriptor`."""
    eye_detector = EyeDetector()
    return Pack(ViolaJonesDetector(eye_detector), ClassicEmbedder(spec.descriptor or DESCRIPTORS[0], eye_detector))
