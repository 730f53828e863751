"""The baseline of the indexing benchmark: OpenCV's face pipeline on the sface pack's two models."""

from pathlib import Path

import cv2
from cv2.typing import MatLike

from benchmarks.common.media import read_image
from benchmarks.common.paths import CACHE_DIRECTORY, MODELS_DIRECTORY
from streamer.packs.download import YUNET
from tests.support.onnx_models import write_float_sface

MAX_DETECTION_WIDTH_PX = 640
DETECTIONS_PER_SECOND = 5
MIN_DETECTION_SCORE = 0.7


class OpenCvBaseline:
    """Detects and embeds faces with `FaceDetectorYN` and `FaceRecognizerSF` on all cores, and discards the results."""

    def __init__(self) -> None:
        cv2.setNumThreads(-1)
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)
        detector_path = MODELS_DIRECTORY / YUNET.name
        self._detector = cv2.FaceDetectorYN.create(str(detector_path), "", (320, 320), MIN_DETECTION_SCORE)
        self._embedder = cv2.FaceRecognizerSF.create(str(write_float_sface(MODELS_DIRECTORY, CACHE_DIRECTORY)), "")

    def process_photo(self, path: Path) -> None:
        """Process the photo at `path`."""
        self._process_image(read_image(path))

    def process_video(self, path: Path) -> None:
        """Decode the video at `path`, and process DETECTIONS_PER_SECOND frames of each second."""
        capture = cv2.VideoCapture(str(path))
        stride = round(capture.get(cv2.CAP_PROP_FPS) / DETECTIONS_PER_SECOND)
        for frame_index, _ in enumerate(iter(capture.grab, False)):
            if frame_index % stride == 0:
                self._process_image(capture.retrieve()[1])

    def _process_image(self, image: MatLike) -> None:
        downscale = max(1.0, image.shape[1] / MAX_DETECTION_WIDTH_PX)
        size_px = round(image.shape[1] / downscale), round(image.shape[0] / downscale)
        self._detector.setInputSize(size_px)
        _, detections = self._detector.detect(cv2.resize(image, size_px))
        for detection in detections if detections is not None else ():
            self._embedder.feature(self._embedder.alignCrop(image, detection * downscale))
