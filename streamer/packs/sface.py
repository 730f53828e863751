"""The SFace embedder."""

from collections.abc import Sequence

import numpy as np
import onnxruntime as ort

from models.arrays import Floats, Pixels
from streamer.packs.alignment import align_face
from streamer.packs.interface import EmbedderConfig

# Hair, hands and plates can get the detector score of a profile, but their raw embeddings have a small norm.
EMBEDDING_NORM_WEIGHT = 0.04
MIN_FACE_SCORE = 1.12  # Of the detector score plus the weighted norm.


class SFaceEmbedder:
    """`Embedder` that runs `session`, a model from `optimize_sface`."""

    config = EmbedderConfig(min_link_similarity=0.42, flip_augmentation=True, low_quality_norm=9.5)

    def __init__(self, session: ort.InferenceSession) -> None:
        self._session = session

    def embed(self, crops: Sequence[Pixels], landmarks: Sequence[Floats]) -> Floats:
        """Return (n, 128) raw embeddings.

        The model runs once per crop: dynamic quantization takes one range from its whole input, so a larger batch
        would make each embedding depend on the other crops.
        """
        faces = map(align_face, crops, landmarks, strict=True)
        return np.concatenate([self._session.run(None, {"image": face[None]})[0] for face in faces])

    def normalize_embedding(self, embedding: Floats) -> Floats:
        """Return the (128,) `embedding` scaled to unit L2 norm."""
        return embedding / np.float32(np.linalg.norm(embedding))

    def is_face(self, score: float, embedding: Floats) -> bool:
        """Return True if the detector `score` plus the weighted norm of `embedding` is at least MIN_FACE_SCORE."""
        return score + EMBEDDING_NORM_WEIGHT * float(np.linalg.norm(embedding)) >= MIN_FACE_SCORE
