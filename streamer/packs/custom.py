"""The embedder of a custom pack: a user-supplied, ArcFace-style ONNX model."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from models.arrays import Floats, Pixels, normalize_l2
from streamer.errors import PackError
from streamer.packs.alignment import align_face
from streamer.packs.custom_config import PreprocessingConfig
from streamer.packs.interface import EmbedderConfig
from streamer.packs.session import create_session

MIN_FACE_SCORE = 0.8
MAX_DIMENSIONS = 8192
INPUT_DTYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(double)": np.float64}


class CustomEmbedder:
    """`Embedder` that runs the model at `model_path`. The constructor tests it on one random image.

    Raises:
        PackError: The model does not load, does not match `preprocessing`, or does not return one finite vector.
    """

    # The model's similarity scale is unknown, so tracklets are linked only if their embeddings are nearly equal.
    config = EmbedderConfig(min_link_similarity=0.8, flip_augmentation=True)

    def __init__(self, model_path: Path, preprocessing: PreprocessingConfig, providers: Sequence[str]) -> None:
        self._model_path = model_path
        self._preprocessing = preprocessing
        test_face = np.random.default_rng(0).integers(256, size=(preprocessing.size,) * 2 + (3,), dtype=np.uint8)
        try:
            self._session = create_session(model_path, providers)
            self._inspect_input()
            self._embed_aligned_face(test_face)
        except PackError:
            raise
        # ONNX Runtime's errors have no more specific base class.
        except Exception as error:
            raise PackError(f"ONNX Runtime cannot run {model_path}: {' '.join(str(error).split())}") from None

    def embed(self, crops: Sequence[Pixels], landmarks: Sequence[Floats]) -> Floats:
        """Return (n, D) raw embeddings. The model runs once per crop, because its batch size may be fixed at 1."""
        size = self._preprocessing.size
        faces = (align_face(crop, points, size) for crop, points in zip(crops, landmarks, strict=True))
        return np.stack([self._embed_aligned_face(face) for face in faces])

    def normalize_embedding(self, embedding: Floats) -> Floats:
        """Return the (D,) `embedding` scaled to unit L2 norm."""
        return normalize_l2(embedding)

    def is_face(self, score: float, embedding: Floats) -> bool:
        """Return True if the detector `score` is at least MIN_FACE_SCORE. `embedding` is unused."""
        return score >= MIN_FACE_SCORE

    def _inspect_input(self) -> None:
        """Read the name, type and layout of the model's input, and check its shape against the configured size."""
        inputs, size = self._session.get_inputs(), self._preprocessing.size
        if len(inputs) != 1 or len(inputs[0].shape) != 4 or inputs[0].type not in INPUT_DTYPES:
            signature = ", ".join(f"{model_input.type} {model_input.shape}" for model_input in inputs[:3])
            raise PackError(f"{self._model_path} must take one batch of float images, but takes {signature}")
        shape = inputs[0].shape
        self._input_name, self._input_dtype = inputs[0].name, INPUT_DTYPES[inputs[0].type]
        self._is_channels_first = shape[3] != 3
        batch_shape = [1, 3, size, size] if self._is_channels_first else [1, size, size, 3]
        if any(isinstance(fixed, int) and fixed != actual for fixed, actual in zip(shape, batch_shape, strict=True)):
            raise PackError(f"{self._model_path} takes {shape}, but 'size: {size}' gives it {batch_shape}")

    def _embed_aligned_face(self, face: Pixels) -> Floats:
        preprocessing = self._preprocessing
        pixels = face[..., ::-1] if preprocessing.channels == "rgb" else face
        normalized = (pixels - np.array(preprocessing.mean)) / preprocessing.std
        batch = (normalized.transpose(2, 0, 1) if self._is_channels_first else normalized)[None]
        outputs = self._session.run(None, {self._input_name: batch.astype(self._input_dtype, order="C")})
        outputs = [np.squeeze(output) for output in outputs]
        vectors = [output for output in outputs if output.ndim == 1 and 2 <= output.size <= MAX_DIMENSIONS]
        if len(vectors) != 1:
            shapes = ", ".join(str(list(output.shape)) for output in outputs[:4])
            raise PackError(
                f"{self._model_path} must return one vector of 2 to {MAX_DIMENSIONS} numbers, but returns {shapes}"
            )
        if not np.isfinite(vectors[0]).all():
            raise PackError(
                f"{self._model_path} returns non-finite values with "
                f"mean={preprocessing.mean} and std={preprocessing.std}"
            )
        return np.asarray(vectors[0], np.float32)
