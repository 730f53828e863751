"""Aligns a face by eye detection and funneling, and produces the grayscale crop that the papers use.

Points are handled as complex numbers x + iy, so that a rotation with scaling is one multiplication. The funnel is
trained on synthetic faces, so the pack contains no likeness of a real person.
"""

import functools
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from models.arrays import Doubles, Floats, Pixels
from models.descriptors.congealing import compute_soft_labels, congeal_images, funnel_image
from models.descriptors.eigenfaces import PATCH_PX
from models.descriptors.preprocessing import apply_wiener_filter, stretch_contrast
from streamer.packs.alignment import TEMPLATE, TEMPLATE_PX
from streamer.packs.classic.cascades import get_cascade_path

type Complexes = NDArray[np.complex128]


class CropGeometry(NamedTuple):
    """An upright face image whose eyes are on one row and symmetric about the vertical center line."""

    width_px: int
    height_px: int
    eye_distance_px: float
    eye_row_px: float

    @property
    def size_px(self) -> tuple[int, int]:
        """(width, height)."""
        return self.width_px, self.height_px


class _Ellipse(NamedTuple):
    """A part of a synthetic face, in pixels of the five-point template. It is mirrored about the center line."""

    x_offset: float
    y: float
    half_width: float
    half_height: float
    tilt_degrees: float
    brightness: float  # relative to the skin
    blur_sigma: float


FACE_GEOMETRY = CropGeometry(110, 115, 44, 40)
EYE_GEOMETRY = CropGeometry(84, 44, 40, 21)
# Expected center of the eye cascade's box, which includes the brow, in each half of EYE_GEOMETRY.
EYE_BOX_CENTERS = (23.5 + 18.5j, 19.5 + 18.5j)
EYE_DETECTION_WEIGHT = 0.65  # The face box predicts the eyes almost as well as the eye cascade does.
FUNNEL_GEOMETRY = CropGeometry(48, 48, 16, 18)
# Sample points from brows to chin and from cheek to cheek, relative to the center of FUNNEL_GEOMETRY.
FUNNEL_POINTS = np.array(
    [(x, y) for y in np.arange(-13, 20, 1.5) for x in np.arange(-13.5, 14, 1.5) if abs(x) + max(y - 6, 0) * 0.5 < 14],
    np.float32,
)
FUNNEL_FACE_COUNT, FUNNEL_ITERATION_COUNT = 24, 4

SYNTHETIC_MARGIN_PX = 24
SYNTHETIC_EYES = (np.column_stack([TEMPLATE.real, TEMPLATE.imag])[:2] + SYNTHETIC_MARGIN_PX).astype(np.float32)
# In drawing order.
_SYNTHETIC_PARTS = (
    _Ellipse(0, 26, 42, 40, 0, 0.45, 2),  # hair
    _Ellipse(0, 59, 36, 50, 0, 1.0, 2),  # skin
    _Ellipse(36, 76, 7, 35, 14, 0.75, 6),  # shaded side of the face
    _Ellipse(16.5, 50.5, 12, 6, 0, 0.68, 3),  # eye socket
    _Ellipse(18, 44, 11, 2, 4, 0.65, 1.5),  # brow
    _Ellipse(17.5, 51.5, 6, 2, 0, 0.4, 1),  # eye
    _Ellipse(8, 61, 2.5, 9, -16, 0.82, 2.5),  # side of the nose
    _Ellipse(5.5, 75, 5, 2, -10, 0.6, 1.5),  # nostril
    _Ellipse(16, 78, 1.5, 9, -32, 0.75, 2),  # nasolabial fold
    _Ellipse(6, 87.5, 10, 2.5, 0, 0.55, 1.5),  # mouth
    _Ellipse(0, 97, 10, 2, 0, 0.85, 2.5),  # shadow of the lip
)


def to_grayscale(image: Pixels) -> Pixels:
    """Convert a BGR `image` (height, width, 3) to (height, width)."""
    return np.asarray(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), np.uint8)


def to_points(positions: Complexes) -> Floats:
    """Convert complex `positions` (n,) to x and y (n, 2)."""
    return np.column_stack([positions.real, positions.imag]).astype(np.float32)


def _to_complex(points: Floats) -> Complexes:
    return np.asarray(points @ np.array([1, 1j]))


class EyeDetector:
    """Refines eye positions with OpenCV's eye cascades."""

    def __init__(self) -> None:
        # The file names refer to the person's sides, so "right" is on the left of the image.
        paths = [get_cascade_path(f"{side}eye_2splits") for side in ("right", "left")]
        self._cascades = [cv2.CascadeClassifier(str(path)) for path in paths]

    def refine_eyes(self, gray: Pixels, expected_eyes: Floats) -> tuple[Floats, int]:
        """Move `expected_eyes` (2, 2) toward the eyes that are detected near them in `gray` (height, width).

        Returns:
            The refined eyes (2, 2) in pixels, and the number of eyes detected.
        """
        eye_region = (255 * _warp_face(gray, expected_eyes, EYE_GEOMETRY)).astype(np.uint8)
        detected_count, offsets = 0, np.zeros(2, complex)
        for side, (cascade, half) in enumerate(zip(self._cascades, np.hsplit(eye_region, 2), strict=True)):
            boxes, votes = cascade.detectMultiScale2(half, 1.15, 1, maxSize=(32, 32))
            if len(boxes):
                left, top, side_px, _ = boxes[int(np.argmax(votes))]
                offsets[side] = complex(left + side_px / 2, top + side_px / 2) - EYE_BOX_CENTERS[side]
                detected_count += 1
        left_eye, right_eye = eyes = _to_complex(expected_eyes)
        corrections = EYE_DETECTION_WEIGHT * offsets * (right_eye - left_eye) / EYE_GEOMETRY.eye_distance_px
        return to_points(eyes + corrections), detected_count


def funnel_eyes(gray: Pixels, eyes: Floats) -> Floats:
    """Return `eyes` (2, 2), in pixels of `gray` (height, width), refined by funneling."""
    return _apply_pose(eyes, funnel_image(_compute_labels(gray, eyes), FUNNEL_POINTS, _train_funnel()))


def crop_face(gray: Pixels, eyes: Floats) -> Floats:
    """Return the denoised, contrast-stretched face (115, 110) in [0, 1] that has `eyes` (2, 2) in `gray`."""
    return stretch_contrast(apply_wiener_filter(_warp_face(gray, eyes, FACE_GEOMETRY)))


def extract_patch(crop: Floats) -> Floats:
    """Resize a `crop` from `crop_face` to the flattened 64x64 patch that eigenfaces and projection trees take."""
    return np.asarray(cv2.resize(crop, (PATCH_PX, PATCH_PX), interpolation=cv2.INTER_AREA), np.float32).ravel()


def draw_synthetic_face(rng: np.random.Generator) -> Pixels:
    """Draw a grayscale face with random proportions, yaw and lighting, whose eyes are near SYNTHETIC_EYES."""
    side_px = TEMPLATE_PX + 2 * SYNTHETIC_MARGIN_PX
    image: Floats = np.full((side_px, side_px), rng.uniform(0.2, 1.1), np.float32)
    yaw_shift_px = rng.normal(0, 5)
    for part in _SYNTHETIC_PARTS:
        mask = np.zeros_like(image)
        x_offset, y = part.x_offset + rng.normal(0, 1), part.y + SYNTHETIC_MARGIN_PX + rng.normal(0, 1.5)
        size_px = 2 * part.half_width * rng.uniform(0.9, 1.1), 2 * part.half_height * rng.uniform(0.9, 1.1)
        center_x = side_px / 2 + yaw_shift_px * (part.half_height > 30)  # Yaw shifts the outline against the features.
        for sign in (-1, 1):
            cv2.ellipse(mask, ((center_x + sign * x_offset, y), size_px, sign * part.tilt_degrees), (1.0,), cv2.FILLED)
        brightness = np.float32(part.brightness ** rng.uniform(0.4, 1.5))
        image += cv2.GaussianBlur(mask, (0, 0), part.blur_sigma) * (brightness - image)
    image *= np.linspace(rng.uniform(0.7, 1), rng.uniform(0.7, 1), side_px, dtype=np.float32)
    return np.clip(200 * image + rng.normal(0, 6, image.shape), 0, 255).astype(np.uint8)


def _warp_face(gray: Pixels, eyes: Floats, geometry: CropGeometry) -> Floats:
    """Warp the face that has `eyes` (2, 2) in `gray` to `geometry`, with values in [0, 1]."""
    left_eye, right_eye = _to_complex(eyes)
    step = (right_eye - left_eye) / geometry.eye_distance_px
    origin = (left_eye + right_eye) / 2 - step * complex((geometry.width_px - 1) / 2, geometry.eye_row_px)
    # A large face would alias, so it is supersampled and then averaged.
    supersampling = int(np.clip(round(abs(step)), 1, 8))
    step /= supersampling
    origin -= step * (supersampling - 1) * (0.5 + 0.5j)
    matrix = np.array([[step.real, -step.imag, origin.real], [step.imag, step.real, origin.imag]])
    size_px = geometry.width_px * supersampling, geometry.height_px * supersampling
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    warped = cv2.warpAffine(gray, matrix, size_px, flags=flags, borderMode=cv2.BORDER_REPLICATE).astype(np.float32)
    return np.asarray(cv2.resize(warped, geometry.size_px, interpolation=cv2.INTER_AREA) / 255, np.float32)


def _compute_labels(gray: Pixels, eyes: Floats) -> Floats:
    blurred = cv2.GaussianBlur(_warp_face(gray, eyes, FUNNEL_GEOMETRY), (0, 0), 0.8)
    return compute_soft_labels(np.asarray(blurred, np.float32))


@functools.cache
def _train_funnel() -> Floats:
    """Return the distribution fields of synthetic faces whose eye errors are like the detector's."""
    rng = np.random.default_rng(0)
    errors = rng.normal(0, 2.5, (FUNNEL_FACE_COUNT // 2, 2, 2)).astype(np.float32)
    images = [_compute_labels(draw_synthetic_face(rng), SYNTHETIC_EYES + error) for error in [*errors, *-errors]]
    return congeal_images(np.stack(images), FUNNEL_POINTS, FUNNEL_ITERATION_COUNT)[0]


def _apply_pose(eyes: Floats, pose: Doubles) -> Floats:
    """Return the image positions of the eyes of a face that has `pose` in the FUNNEL_GEOMETRY crop at `eyes`."""
    left_eye, right_eye = _to_complex(eyes)
    x, y, rotation, log_scale = pose
    eye_y = FUNNEL_GEOMETRY.eye_row_px - (FUNNEL_GEOMETRY.height_px - 1) / 2
    aligned_eyes = np.array([-0.5, 0.5]) * FUNNEL_GEOMETRY.eye_distance_px + eye_y * 1j
    posed_eyes = aligned_eyes * np.exp(complex(log_scale, rotation)) + complex(x, y)
    offsets = (posed_eyes - eye_y * 1j) * (right_eye - left_eye) / FUNNEL_GEOMETRY.eye_distance_px
    return to_points((left_eye + right_eye) / 2 + offsets)
