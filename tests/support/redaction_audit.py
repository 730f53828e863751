"""Tries to recognize people in a redacted video, with OpenCV's own detectors and embedder instead of castlist's."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import av
import cv2
import numpy as np

from streamer.packs.download import YUNET
from tests.support.onnx_models import write_float_sface
from tests.support.paths import CACHE_DIRECTORY

MATCH_SIMILARITY = 0.363  # OpenCV's threshold for SFace.
DETECTION_SCORE = 0.6
GALLERY_SCORE = 0.85
GALLERY_STRIDE = 10
MAX_WIDTH_PX = 800
HAAR_WIDTH_PX = 480
# The five landmarks of a frontal face, in fractions of a Haar cascade's box.
HAAR_LANDMARKS = np.array([[0.31, 0.39], [0.69, 0.39], [0.5, 0.6], [0.35, 0.78], [0.65, 0.78]])


class Probe(NamedTuple):
    """A face that was embedded. `method` found it, and `person` is the ground truth at its position, or None."""

    frame_index: int
    method: str
    person: str | None
    embedding: np.ndarray


class Audit(NamedTuple):
    """The result of `audit_redaction`.

    Attributes:
        frame_count: Frames that were compared.
        probe_count: Embeddings of the output that do not belong to a visible person.
        leaks: Those of them whose nearest gallery face is a covered person's and matches, with the similarity.
        blank_match_count: Further matches, which are nearer to a uniform gray image than to any gallery face.
        control_rate: Fraction of the gallery's covered faces that match another frame of the gallery.
        visible_rate: Fraction of the visible people's faces that are still recognized in the output.
    """

    frame_count: int
    probe_count: int
    leaks: list[tuple[Probe, float]]
    blank_match_count: int
    control_rate: float
    visible_rate: float


def audit_redaction(
    original_path, redacted_path, model_directory, find_person: Callable[..., str | None], visible: Collection[str]
) -> Audit:
    """Compare every frame of the output with a gallery of the original's clear faces.

    The output is embedded at the original's faces, and wherever YuNet or a Haar cascade detects one in it.
    `find_person` takes a time and a box, in fractions of the frame. People who are not in `visible` must be covered.
    """
    detector = cv2.FaceDetectorYN.create(str(model_directory / YUNET.name), "", (320, 320), DETECTION_SCORE)
    embedder = cv2.FaceRecognizerSF.create(str(write_float_sface(model_directory, CACHE_DIRECTORY)), "")
    cascade = cv2.CascadeClassifier(cv2.data.haarcascades + "haarcascade_frontalface_default.xml")
    gallery, probes = [], []

    def detect_faces(image):
        detector.setInputSize(image.shape[1::-1])
        return [] if (rows := detector.detect(image)[1]) is None else list(rows)

    def create_probe(image, row, method):
        embedding = embedder.feature(embedder.alignCrop(image, row))[0]
        person = find_person(time_s, *(row[:4] / np.tile(image.shape[1::-1], 2)))
        return Probe(index, method, person, embedding / np.linalg.norm(embedding))

    frame_pairs = zip(_read_images(original_path), _read_images(redacted_path), strict=True)
    for index, ((time_s, original), (_, redacted)) in enumerate(frame_pairs):
        original_rows = detect_faces(original)
        if index % GALLERY_STRIDE == 0:
            gallery += [create_probe(original, row, "gallery") for row in original_rows if row[14] >= GALLERY_SCORE]
        probes += [create_probe(redacted, row, "position") for row in original_rows]
        for method, rows in ("yunet", detect_faces(redacted)), ("haar", _detect_with_cascade(cascade, redacted)):
            # A visible person's face is already embedded at its position in the original.
            size = np.tile(redacted.shape[1::-1], 2)
            rows = [row for row in rows if find_person(time_s, *(row[:4] / size)) not in visible]
            probes += [create_probe(redacted, row, method) for row in rows]
    blank = embedder.feature(np.full((112, 112, 3), 128, np.uint8))[0]
    gallery = [face for face in gallery if face.person]
    return _score_probes(index + 1, gallery, probes, visible, blank / np.linalg.norm(blank))


def _score_probes(frame_count, gallery, probes, visible, blank_embedding):
    embeddings = np.array([face.embedding for face in gallery])
    is_covered = np.array([face.person not in visible for face in gallery])
    control = embeddings @ embeddings.T - 2 * np.eye(len(gallery))
    leaks, blank_matches, visible_matches = [], [], []
    for probe in probes:
        similarities = embeddings @ probe.embedding
        if probe.person in visible:
            visible_matches.append(similarities[~is_covered].max(initial=0) >= MATCH_SIMILARITY)
        elif is_covered[similarities.argmax()] and similarities.max() >= MATCH_SIMILARITY:
            # A uniform image matches some gallery faces too, so a probe that is nearer to it shows nobody.
            is_blank = blank_embedding @ probe.embedding > similarities.max()
            (blank_matches if is_blank else leaks).append((probe, float(similarities.max())))
    control_rate = float(np.mean(control[is_covered].max(axis=1) >= MATCH_SIMILARITY))
    visible_rate = float(np.mean(visible_matches)) if visible_matches else 0.0
    return Audit(frame_count, len(probes) - len(visible_matches), leaks, len(blank_matches), control_rate, visible_rate)


def _read_images(path):
    with av.open(str(path)) as container:
        for frame in container.decode(video=0):
            scale = min(1, MAX_WIDTH_PX / frame.width)
            size = {"width": round(frame.width * scale), "height": round(frame.height * scale)}
            yield frame.time, frame.to_ndarray(format="bgr24", interpolation="AREA", **size)


def _detect_with_cascade(cascade, image):
    """Return the detections of `cascade` as rows of `FaceDetectorYN`."""
    scale = HAAR_WIDTH_PX / image.shape[1]
    gray = cv2.resize(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    boxes = np.reshape(cascade.detectMultiScale(gray, 1.2, 3), (-1, 4)) / scale
    return [np.float32([*box, *(box[:2] + HAAR_LANDMARKS * box[2:]).ravel(), 1]) for box in boxes]
