"""Synthetic frames of the demo portraits, which bypass encoding and decoding."""

import av
import cv2
import numpy as np

from streamer import demo_clip
from streamer.demo_clip import Role, Shot
from streamer.media.frame import DecodedFrame, DisplayProperties
from streamer.vision.types import Extraction

FRAME_RATE = 12.5
GRAY = (110, 110, 110)


def create_frame(image, time_s=0.0):
    return DecodedFrame(av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "bgr24"), time_s, DisplayProperties())


def create_frames(images, frame_rate=FRAME_RATE, start_s=0.0):
    return [create_frame(image, start_s + index / frame_rate) for index, image in enumerate(images)]


def create_static_role(person, x=0.5, height=0.3):
    return Role(person, (x, 0.45), (x, 0.45), height)


def create_moving_role(person, start_x, end_x):
    return Role(person, (start_x, 0.45), (end_x, 0.45), 0.3)


def render_image(*roles, backdrop=GRAY):
    """Return one BGR image with `roles` at their start positions."""
    return demo_clip.render_image(Shot(backdrop, roles), 0.0)


def render_shot(duration_s, *roles, backdrop=GRAY, frame_rate=FRAME_RATE):
    """Return the BGR images of a shot in which `roles` move from their start to their end positions."""
    return [
        demo_clip.render_image(Shot(backdrop, roles), progress)
        for progress in np.linspace(0, 1, round(duration_s * frame_rate))
    ]


def render_dissolve(first_image, last_image, duration_s):
    weights = np.linspace(0, 1, round(duration_s * FRAME_RATE) + 2)[1:-1]
    return [cv2.addWeighted(first_image, 1 - weight, last_image, weight, 0) for weight in weights]


def merge_extractions(extractions):
    """Concatenate `extractions`, and sort the tracks by start time."""
    merged = Extraction.concatenate(extractions)
    merged.tracks.sort(key=lambda track: track.start_s)
    return merged
