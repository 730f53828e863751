"""Quality measures of face samples, and the regression features derived from them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from models.arrays import Doubles, Floats

QUALITY_FEATURE_COUNT = 6


class FaceQuality[Value = float](NamedTuple):
    """The quality measures of one face. The fields are the columns, in order, of a quality array (faces, 4).

    `FaceQuality(*quality.T)` names the columns of such an array.
    """

    score: Value  # Detector confidence in [0, 1].
    width_px: Value
    sharpness: Value
    yaw: Value  # 0 for a frontal face.


def compute_size_feature(width_px: NDArray[Any]) -> NDArray[Any]:
    """Return 1 / sqrt(width_px), with the width clipped to the range in which it affects recognition."""
    return np.asarray(1 / np.sqrt(np.clip(width_px, 8, 112)))


def compute_quality_features(embeddings: Floats, quality: Floats) -> Doubles:
    """Return predictors (faces, QUALITY_FEATURE_COUNT) of recognition accuracy.

    Args:
        embeddings: (faces, D), not normalized: a network gives a poor face an embedding with a small norm.
        quality: (faces, 4), with the columns of `FaceQuality`.
    """
    columns = FaceQuality(*np.asarray(quality, np.float64).T)
    return np.column_stack(
        [
            columns.score,
            compute_size_feature(columns.width_px),
            np.log(np.abs(columns.sharpness) + 1e-3),
            np.abs(columns.yaw),
            columns.yaw**2,
            np.log1p(np.linalg.norm(embeddings, axis=1)),
        ]
    )
