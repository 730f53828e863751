"""Face alignment to the five-point template on which ArcFace-style embedders are trained."""

import cv2
import numpy as np

from models.arrays import Floats, Pixels

TEMPLATE_PX = 112
# The eyes, nose and mouth corners, as x + iy.
TEMPLATE = np.array(
    [38.2946 + 51.6963j, 73.5318 + 51.5014j, 56.0252 + 71.7366j, 41.5493 + 92.3655j, 70.7299 + 92.2041j]
)


def align_face(image: Pixels, landmarks: Floats, side_px: int = TEMPLATE_PX) -> Pixels:
    """Warp `image` to `side_px` square by the least-squares similarity from its (5, 2) `landmarks` to the template."""
    points, template = landmarks @ np.array([1, 1j]), TEMPLATE * side_px / TEMPLATE_PX
    centered = points - points.mean()
    # On complex numbers, a similarity transform is one multiplication (rotation and scale) and one addition.
    rotation = np.vdot(centered, template) / max(np.vdot(centered, centered).real, 1e-6)
    shift = template.mean() - rotation * points.mean()
    matrix = np.array([[rotation.real, -rotation.imag, shift.real], [rotation.imag, rotation.real, shift.imag]])
    return np.asarray(cv2.warpAffine(image, matrix, (side_px, side_px)), np.uint8)
