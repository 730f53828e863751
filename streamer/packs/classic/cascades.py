"""Reads the trained Haar cascades that OpenCV ships."""

from pathlib import Path
from xml.etree import ElementTree

import cv2.data
import numpy as np

from models.descriptors.haar_cascade import HaarCascade
from streamer.errors import PackError

# OpenCV lowers every stage threshold by this much, to allow for the rounding in its files.
THRESHOLD_EPSILON = 1e-5


def get_cascade_path(name: str) -> Path:
    """Return the path of OpenCV's `haarcascade_<name>.xml`.

    Raises:
        PackError: The installed OpenCV distribution has no such file.
    """
    path = Path(cv2.data.haarcascades) / f"haarcascade_{name}.xml"
    if not path.is_file():
        raise PackError(f"the classic pack needs {path.name}: reinstall opencv-contrib-python-headless, which has it")
    return path


def read_cascade(name: str) -> HaarCascade:
    """Parse the cascade `name`, which must consist of decision stumps on upright features."""
    root = ElementTree.parse(get_cascade_path(name))

    def read_numbers(query: str) -> list[list[float]]:
        return [[float(token) for token in str(node.text).split()] for node in root.iterfind(f"cascade/{query}")]

    nodes = np.array(read_numbers("stages/_/weakClassifiers/_/internalNodes"))
    votes = read_numbers("stages/_/weakClassifiers/_/leafValues")
    rectangles = iter(read_numbers("features/_/rects/_"))
    # (stumps, 3, 5) left, top, width, height and weight, padded with zeros for features of two rectangles.
    features = np.array(
        [
            [next(rectangles) for _ in feature] + [[0.0] * 5] * (3 - len(feature))
            for feature in root.iterfind("cascade/features/_/rects")
        ]
    )[nodes[:, 2].astype(int)]
    features[..., 2:4] += features[..., :2]
    return HaarCascade(
        side_px=int(read_numbers("width")[0][0]),
        rectangles=features[..., :4].astype(np.int64),
        weights=features[..., 4].astype(np.float32),
        stumps=np.column_stack([nodes[:, 3], votes]).astype(np.float32),
        stage_ends=np.cumsum(read_numbers("stages/_/maxWeakCount")).astype(np.int64),
        stage_thresholds=(np.ravel(read_numbers("stages/_/stageThreshold")) - THRESHOLD_EPSILON).astype(np.float32),
    )
