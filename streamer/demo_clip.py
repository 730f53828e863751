"""A short synthetic clip with known ground truth, rendered from the two public-domain images in `portraits/`."""

import functools
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import numpy as np

from models.arrays import Doubles, Pixels

EILEEN = "Eileen Collins"
GRACE = "Grace Hopper"
SIZE_PX = (640, 360)
FRAME_RATE = 25
SHOT_DURATION_S = 2.0

# By person: the file name, and the face's left, top, width and height in pixels.
PORTRAITS = {
    EILEEN: ("eileen_collins.webp", (68, 58, 91, 116)),
    GRACE: ("grace_hopper.webp", (135, 111, 180, 222)),
}


class Role(NamedTuple):
    """The linear motion of one face during a shot. Centers and height are fractions of the frame."""

    person: str
    start_center: tuple[float, float]
    end_center: tuple[float, float]
    height: float


class Shot(NamedTuple):
    """A background color and the faces in front of it."""

    background_bgr: tuple[int, int, int]
    roles: tuple[Role, ...] = ()


SHOTS = (
    Shot((120, 60, 30), (Role(EILEEN, (0.35, 0.42), (0.55, 0.46), 0.34),)),
    Shot((40, 110, 180), (Role(GRACE, (0.62, 0.45), (0.45, 0.45), 0.38),)),
    Shot((70, 120, 50), (Role(EILEEN, (0.24, 0.4), (0.3, 0.44), 0.26), Role(GRACE, (0.76, 0.46), (0.7, 0.42), 0.26))),
    Shot((200, 190, 180)),
    Shot((50, 40, 130), (Role(GRACE, (0.3, 0.5), (0.42, 0.42), 0.28),)),
    Shot((150, 140, 40), (Role(EILEEN, (0.66, 0.46), (0.56, 0.48), 0.44),)),
)


class Appearance(NamedTuple):
    """One person in one shot."""

    person: str
    start_s: float
    end_s: float
    boxes: Doubles  # (2, 5) time, left, top, width, height in the first and last frame; linear in between.


class GroundTruth(NamedTuple):
    """The cuts and appearances of a clip."""

    duration_s: float
    cuts_s: list[float]
    appearances: list[Appearance]

    def find_person(self, time_s: float, left: float, top: float, width: float, height: float) -> str | None:
        """Return the person whose face contains the center of the box at `time_s`. Takes a row of a track's boxes."""
        for person, start_s, end_s, boxes in self.appearances:
            x, y, w, h = (np.interp(time_s, boxes[:, 0], column) for column in boxes.T[1:])
            contains_center = x <= left + width / 2 <= x + w and y <= top + height / 2 <= y + h
            if contains_center and start_s - 1e-3 <= time_s <= end_s + 1e-3:
                return person
        return None


def write_demo_clip(path: Path, shots: tuple[Shot, ...] = SHOTS) -> GroundTruth:
    """Encode `shots` as H.264, in the container that the suffix of `path` selects, and return the ground truth."""
    frames_per_shot = round(SHOT_DURATION_S * FRAME_RATE)
    encoder_options = {"preset": "veryfast", "crf": "20", "g": str(frames_per_shot)}
    appearances = []
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", FRAME_RATE, encoder_options)
        stream.cctx.width, stream.cctx.height = SIZE_PX
        for index, shot in enumerate(shots):
            for progress in np.linspace(0, 1, frames_per_shot):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(render_image(shot, progress), "bgr24")))
            start_s, end_s = index * SHOT_DURATION_S, (index + 1) * SHOT_DURATION_S - 1 / FRAME_RATE
            for role in shot.roles:
                boxes = np.array([[start_s, *_compute_face_box(role, 0)], [end_s, *_compute_face_box(role, 1)]])
                appearances.append(Appearance(role.person, start_s, end_s, boxes))
        container.mux(stream.encode())
    cuts_s = [index * SHOT_DURATION_S for index in range(1, len(shots))]
    return GroundTruth(len(shots) * SHOT_DURATION_S, cuts_s, appearances)


def render_image(shot: Shot, progress: float) -> Pixels:
    """Return the (360, 640, 3) BGR image of `shot` at `progress`, from 0 (first frame) to 1 (last frame)."""
    image = _render_background(shot.background_bgr).copy()
    for role in shot.roles:
        portrait, source_box_px = _load_portrait(role.person)
        target_box_px = _compute_face_box(role, progress) * np.tile(SIZE_PX, 2)
        scale = target_box_px[3] / source_box_px[3]
        left, top = target_box_px[:2] - scale * source_box_px[:2]
        transform = np.array([[scale, 0, left], [0, scale, top]])
        cv2.warpAffine(portrait, transform, SIZE_PX, image, borderMode=cv2.BORDER_TRANSPARENT)
    return image


def _compute_face_box(role: Role, progress: float) -> Doubles:
    """Return (4,) left, top, width and height, as fractions of the frame."""
    _, _, face_width, face_height = PORTRAITS[role.person][1]
    size = np.array([role.height * face_width / face_height * SIZE_PX[1] / SIZE_PX[0], role.height])
    center = np.multiply(role.start_center, 1 - progress) + np.multiply(role.end_center, progress)
    return np.concatenate([center - size / 2, size])


@functools.cache
def _render_background(bgr: tuple[int, int, int]) -> Pixels:
    gradient = np.linspace(1.15, 0.7, SIZE_PX[1])[:, None, None] * np.ones((SIZE_PX[0], 1))
    return np.asarray(gradient * bgr, np.uint8)


@functools.cache
def _load_portrait(person: str) -> tuple[Pixels, Doubles]:
    """Return the BGR head-and-shoulders image of `person`, and the (4,) box of the face in pixels."""
    file_name, face_box_px = PORTRAITS[person]
    encoded = np.fromfile(Path(__file__).with_name("portraits") / file_name, np.uint8)
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR), np.uint8), np.array(face_box_px, float)
