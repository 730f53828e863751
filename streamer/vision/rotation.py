"""Rotated views of a frame, and the conversion of detections between a view and the frame.

A view is a (4,) region, rotated clockwise about its center by its roll. A face with the same roll is upright in it.
"""

import cmath
import math

import cv2
import numpy as np

from models.arrays import Floats, Pixels
from models.boxes import normalize_box
from streamer.media.types import Box, Frame, Size
from streamer.packs.interface import Detection


def round_to_quarter_turn(roll_degrees: int) -> int:
    """Return 0, 90, 180 or 270, whichever is nearest to `roll_degrees`."""
    return (roll_degrees + 45) // 90 % 4 * 90


def is_sideways(roll_degrees: int) -> bool:
    """Return True if `roll_degrees` is nearer to 90 or 270 than to 0 or 180."""
    return round_to_quarter_turn(roll_degrees) % 180 != 0


def get_face_width(detection: Detection) -> float:
    """Return the side of the box of `detection` that runs from ear to ear."""
    return float(detection.box[3 if is_sideways(detection.roll_degrees) else 2])


def transpose_box(box: Floats) -> Floats:
    """Return the box with the center of the (4,) `box`, and its width and height swapped."""
    return np.concatenate([box[:2] + (box[2:] - box[:1:-1]) / 2, box[:1:-1]])


def rotate_box(box: Floats, region: Floats, angle_degrees: int) -> Floats:
    """Move the (4,) `box` so that its center rotates clockwise about the center of `region`. Its size is unchanged."""
    if not angle_degrees:
        return box
    half_size: Floats = box[2:] / np.float32(2)
    return np.concatenate([_rotate_points(box[:2] + half_size, region, angle_degrees) - half_size, box[2:]])


def rotate_detection(detection: Detection, region: Floats, angle_degrees: int) -> Detection:
    """Rotate `detection` clockwise about the center of the (4,) `region`."""
    if not angle_degrees:
        return detection
    roll_degrees = (detection.roll_degrees + angle_degrees) % 360
    box = rotate_box(detection.box, region, angle_degrees)
    if is_sideways(roll_degrees) != is_sideways(detection.roll_degrees):
        box = transpose_box(box)
    return Detection(box, _rotate_points(detection.landmarks, region, angle_degrees), detection.score, roll_degrees)


def render_view(frame: Frame, region: Floats, size_px: Size, roll_degrees: int) -> Pixels:
    """Return the view of `region` at `roll_degrees`, scaled to `size_px`, as (height, width, 3) BGR."""
    if not roll_degrees:
        return frame.render_region(normalize_box(region, frame.size_px), size_px)
    cosine, sine = abs(math.cos(math.radians(roll_degrees))), abs(math.sin(math.radians(roll_degrees)))
    bounds_px = round(size_px[0] * cosine + size_px[1] * sine), round(size_px[0] * sine + size_px[1] * cosine)
    extent = np.multiply(bounds_px, region[2] / size_px[0], dtype=np.float32)
    bounds = np.concatenate([region[:2] + (region[2:] - extent) / 2, extent])
    return unrotate_image(frame.render_region(normalize_box(bounds, frame.size_px), bounds_px), size_px, roll_degrees)


def unrotate_image(image: Pixels, size_px: Size, roll_degrees: int, scale: float = 1.0) -> Pixels:
    """Rotate `image` counterclockwise by `roll_degrees`, resize it by `scale`, and return its central `size_px`."""
    height_px, width_px = image.shape[:2]
    matrix = cv2.getRotationMatrix2D(((width_px - 1) / 2, (height_px - 1) / 2), roll_degrees, scale)
    matrix[:, 2] += (size_px[0] - width_px) / 2, (size_px[1] - height_px) / 2
    return np.asarray(cv2.warpAffine(image, matrix, size_px), np.uint8)


def normalize_view(region: Floats, frame_size_px: Size, roll_degrees: int) -> Box:
    """Return the view of `region` in fractions of the frame, both rotated back by the nearest quarter turn."""
    frame_region = np.array([0, 0, *frame_size_px], np.float32)
    box = rotate_box(region, frame_region, -round_to_quarter_turn(roll_degrees))
    if not is_sideways(roll_degrees):
        return normalize_box(box, frame_size_px)
    origin = np.pad(transpose_box(frame_region)[:2], (0, 2))
    return normalize_box(box - origin, frame_size_px[::-1])


def _rotate_points(points: Floats, region: Floats, angle_degrees: int) -> Floats:
    """Rotate (..., 2) `points` clockwise about the center of `region`."""
    center, rotation = region[:2] + region[2:] / 2, cmath.rect(1, math.radians(angle_degrees))
    matrix = np.array([[rotation.real, rotation.imag], [-rotation.imag, rotation.real]], np.float32)
    return np.asarray((points - center) @ matrix + center, np.float32)
