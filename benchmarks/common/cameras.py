"""The clips that simulated cameras publish: 720p at 15 frames per second."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import av
import cv2
import numpy as np

from benchmarks.common.paths import CACHE_DIRECTORY, SITCOM_PATH
from models.arrays import Pixels
from streamer.demo_clip import EILEEN, GRACE, Role, Shot, render_image
from tests.support.camera import write_camera_clip

type Scene = Literal["empty", "door", "sitcom"]

SIZE_PX = (1280, 720)
FRAME_RATE = 15
# In the door scene, each visitor in turn is visible for the first three of six seconds.
VISITORS = (EILEEN, GRACE)
VISIT_FRAME_COUNT = 3 * FRAME_RATE
VISIT_PERIOD_FRAMES = 6 * FRAME_RATE
SITCOM_FRAME_COUNT = 24 * FRAME_RATE
BACKGROUND_BGR = (120, 130, 140)


def ensure_camera_clip(scene: Scene) -> Path:
    """Return the path of the cached clip of `scene`. Encode it on first use."""
    path = CACHE_DIRECTORY / f"camera-{scene}.mp4"
    if not path.exists():
        CACHE_DIRECTORY.mkdir(exist_ok=True)
        render = {"empty": _render_empty_scene, "door": _render_door_scene, "sitcom": _render_sitcom_scene}[scene]
        # The suffix selects the container format.
        write_camera_clip(path.with_suffix(".part.mp4"), render(), FRAME_RATE, crf=23).rename(path)
    return path


def _render_empty_scene() -> Iterator[Pixels]:
    return _add_sensor_noise([render_image(Shot(BACKGROUND_BGR), 0)] * (2 * FRAME_RATE))


def _render_door_scene() -> Iterator[Pixels]:
    images = []
    for person in VISITORS:
        visit = Shot(BACKGROUND_BGR, (Role(person, (0.3, 0.45), (0.7, 0.42), 0.22),))
        images += [render_image(visit, index / VISIT_FRAME_COUNT) for index in range(VISIT_FRAME_COUNT)]
        images += [render_image(Shot(BACKGROUND_BGR), 0)] * (VISIT_PERIOD_FRAMES - VISIT_FRAME_COUNT)
    return _add_sensor_noise(images)


def _render_sitcom_scene() -> Iterator[Pixels]:
    """Yield the start of the sitcom, which has one to three people, camera motion and cuts."""
    with av.open(SITCOM_PATH) as source:
        frame_count = 0
        for frame in source.decode(video=0):
            if frame_count == SITCOM_FRAME_COUNT:
                return
            if frame.time is not None and frame.time * FRAME_RATE >= frame_count:
                frame_count += 1
                yield np.asarray(frame.to_ndarray(width=SIZE_PX[0], height=SIZE_PX[1], format="bgr24"), np.uint8)


def _add_sensor_noise(images: list[Pixels]) -> Iterator[Pixels]:
    """Yield `images` resized to SIZE_PX, with a cycle of Gaussian noise patterns."""
    rng = np.random.default_rng(0)
    patterns = [rng.normal(0, 3, (*SIZE_PX[::-1], 1)).astype(np.int16) for _ in range(7)]
    for index, image in enumerate(images):
        yield (cv2.resize(image, SIZE_PX) + patterns[index % len(patterns)]).clip(0, 255).astype(np.uint8)
