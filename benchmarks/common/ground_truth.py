"""Videos with ground-truth tracks: the sitcom clip, and a montage of the signer clips."""

import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, TypedDict

import av
import cv2
import numpy as np

from benchmarks.common.media import ensure_video
from benchmarks.common.paths import CACHE_DIRECTORY, DATA_DIRECTORY, MODELS_DIRECTORY, SITCOM_PATH
from models.arrays import Pixels
from streamer.packs.download import YUNET

FRAME_RATE = 25
SIZE_PX = (480, 360)
SHOT_FRAME_COUNT = 50  # Without the dissolves.
ANNOTATION_INTERVAL_FRAMES = 5
FACE_HEIGHT_PX, FACE_TOP_PX = 90, 60
# The length of each transition in frames, by montage name.
DISSOLVE_FRAME_COUNTS = {"Signers, jump cuts": 0, "Signers, dissolves of 0.4 s": 10, "Signers, dissolves of 1.6 s": 40}


class Appearance(TypedDict):
    """A ground-truth track."""

    person: str
    required: bool  # Whether it is clear and long enough to count toward recall.
    boxes: list[list[float]]  # time_s, left, top, width, height; in fractions of the frame.


class Montage(NamedTuple):
    """A generated video and its ground truth."""

    path: Path
    appearances: list[Appearance]
    transitions: list[list[float]]  # start_s, end_s


def load_sitcom_appearances() -> list[Appearance]:
    """Return the model-labeled tracks of the sitcom clip."""
    return json.loads(SITCOM_PATH.with_suffix(".truth.json").read_text())["tracks"]


def list_signer_clips() -> list[Path]:
    """Return the sorted paths of the signer clips. The parent directory of each is named after its person."""
    return sorted(DATA_DIRECTORY.glob("signers/*/*.mp4"))


def ensure_signer_montage(dissolve_frame_count: int) -> Montage:
    """Return two clips of each signer, joined by dissolves of `dissolve_frame_count` frames.

    All faces have the same position and size, and often the same background, which provokes identity switches.
    The ground-truth boxes are detections of OpenCV's YuNet.
    """
    path = CACHE_DIRECTORY / "montages" / f"signers-{dissolve_frame_count}.mp4"
    truth_path = path.with_suffix(".json")
    ensure_video(path, _render_montage(dissolve_frame_count, truth_path), FRAME_RATE)
    appearances = json.loads(truth_path.read_text())
    end_indices = (SHOT_FRAME_COUNT + dissolve_frame_count) * np.arange(1, len(appearances))
    transitions = np.column_stack([end_indices - dissolve_frame_count, end_indices]) / FRAME_RATE
    return Montage(path, appearances, transitions.tolist())


def _render_montage(dissolve_frame_count: int, truth_path: Path) -> Iterator[Pixels]:
    """Yield the BGR frames of the montage, then write its appearances to `truth_path`."""
    detector = cv2.FaceDetectorYN.create(str(MODELS_DIRECTORY / YUNET.name), "", SIZE_PX, 0.85)
    directories = sorted((DATA_DIRECTORY / "signers").iterdir())
    clip_paths = [sorted(directory.glob("*.mp4"))[index] for index in range(2) for directory in directories]
    appearances: list[Appearance] = []
    frame_indices = itertools.count()
    previous_images: Iterator[Pixels] = iter(())
    for clip_path in clip_paths:
        images = _loop_centered_clip(clip_path, detector)
        for step, previous_image in enumerate(itertools.islice(previous_images, dissolve_frame_count), 1):
            next(frame_indices)
            weight = step / (dissolve_frame_count + 1)
            yield np.asarray(cv2.addWeighted(previous_image, 1 - weight, next(images), weight, 0))
        boxes = []
        for image, frame_index in zip(itertools.islice(images, SHOT_FRAME_COUNT), frame_indices, strict=False):
            detector.setInputSize(SIZE_PX)
            if frame_index % ANNOTATION_INTERVAL_FRAMES == 0 and (faces := detector.detect(image)[1]) is not None:
                boxes.append([frame_index / FRAME_RATE, *(faces[0, :4] / (SIZE_PX * 2)).tolist()])
            yield image
        appearances.append(Appearance(person=clip_path.parent.name, required=True, boxes=boxes))
        previous_images = images
    truth_path.write_text(json.dumps(appearances))


def _loop_centered_clip(path: Path, detector: cv2.FaceDetectorYN) -> Iterator[Pixels]:
    """Yield the frames of `path` forward and backward forever, warped so that the first face has a fixed box."""
    with av.open(path) as container:
        images = [frame.to_ndarray(format="bgr24") for frame in container.decode(video=0)]
    detector.setInputSize(images[0].shape[1::-1])
    left, top, width, height = detector.detect(images[0])[1][0, :4]
    scale = FACE_HEIGHT_PX / height
    affine = np.array([[scale, 0, SIZE_PX[0] / 2 - scale * (left + width / 2)], [0, scale, FACE_TOP_PX - scale * top]])
    for image in itertools.cycle(images + images[::-1]):
        yield np.asarray(cv2.warpAffine(image, affine, SIZE_PX, borderMode=cv2.BORDER_REPLICATE), np.uint8)
