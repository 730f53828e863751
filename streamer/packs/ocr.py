"""Text detection (DB) and recognition (CTC) with PP-OCRv6. Only horizontal lines are read."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import yaml

from models.arrays import Pixels
from streamer.errors import PackError
from streamer.media.types import Box
from streamer.packs.session import create_session

DETECTOR_STRIDE_PX = 32
LINE_HEIGHT_PX = 48
MIN_PIXEL_PROBABILITY = 0.3
MIN_BOX_PROBABILITY = 0.5
UNCLIP_RATIO = 1.5  # The detector predicts a shrunk line, which is expanded by this times its area / perimeter.

_DETECTOR_MEAN = np.array([0.485, 0.456, 0.406], np.float32) * 255
_DETECTOR_STD = np.array([0.229, 0.224, 0.225], np.float32) * 255


class TextReader:
    """Finds and reads lines of text. Raises PackError if one of the files is not the model that it should be."""

    def __init__(self, detector: Path, recognizer: Path, configuration: Path, providers: Sequence[str]) -> None:
        try:
            self._detector = create_session(detector, providers)
            self._recognizer = create_session(recognizer, providers)
            fields = yaml.load(configuration.read_bytes(), yaml.CSafeLoader)
            self._characters = ["", *map(str, fields["PostProcess"]["character_dict"]), " "]  # Class 0 is CTC's blank.
            self.detect_lines(np.zeros((DETECTOR_STRIDE_PX, DETECTOR_STRIDE_PX, 3), np.uint8))
            self.recognize_line(np.zeros((LINE_HEIGHT_PX, LINE_HEIGHT_PX, 3), np.uint8))
        # The errors of ONNX Runtime have no common base class.
        except Exception as error:
            if isinstance(error, MemoryError):
                raise
            cause = " ".join(str(error).split())
            raise PackError(f"the OCR models cannot be loaded ({type(error).__name__}: {cause})") from error

    def detect_lines(self, image: Pixels) -> list[Box]:
        """Return the boxes of the lines in the BGR `image`, in pixels."""
        padding = [(0, -side % DETECTOR_STRIDE_PX) for side in image.shape[:2]]
        tensor = np.pad((image - _DETECTOR_MEAN) / _DETECTOR_STD, [*padding, (0, 0)]).transpose(2, 0, 1)[None]
        probabilities = self._detector.run(None, {self._detector.get_inputs()[0].name: tensor})[0][0, 0]
        mask = (probabilities > MIN_PIXEL_PROBABILITY).astype(np.uint8)
        boxes = []
        for contour in cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
            left, top, width, height = cv2.boundingRect(contour)
            if width >= height and probabilities[top : top + height, left : left + width].mean() >= MIN_BOX_PROBABILITY:
                margin = UNCLIP_RATIO * width * height / (2 * (width + height))
                boxes.append((left - margin, top - margin, width + 2 * margin, height + 2 * margin))
        return boxes

    def recognize_line(self, image: Pixels) -> tuple[str, float]:
        """Return the text in the BGR `image`, which is LINE_HEIGHT_PX high, and its mean character probability."""
        tensor = (image.astype(np.float32) / 127.5 - 1).transpose(2, 0, 1)[None]
        probabilities = self._recognizer.run(None, {self._recognizer.get_inputs()[0].name: tensor})[0][0]
        if probabilities.shape[1] != len(self._characters):
            raise PackError(
                f"the model has {probabilities.shape[1]} classes; character_dict gives {len(self._characters)}"
            )
        classes = probabilities.argmax(1)
        is_emitted = (classes != 0) & (np.diff(classes, prepend=0) != 0)
        text = "".join(self._characters[index] for index in classes[is_emitted])
        return text.strip(), float(probabilities.max(1)[is_emitted].mean()) if text else 0.0
