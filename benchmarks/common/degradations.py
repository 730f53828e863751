"""SFace embeddings of LFW portraits, each with one severe degradation of a random type.

They take about three minutes to compute, and are cached like those of `benchmarks.common.faces`.
"""

from collections.abc import Callable, Iterator
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from benchmarks.common.cache import load_cached_columns
from benchmarks.common.faces import (
    FACE_WIDTH_PX,
    MAX_PORTRAITS_PER_PERSON,
    PADDED_SIZE_PX,
    PADDING_VALUE,
    FaceTable,
    embed_portrait,
    iterate_people,
    read_padded_portrait,
)
from models.arrays import Pixels

HELD_OUT_STRIDE = 3  # Every calibration portrait is used, and one in this many of the others.
TINY_PADDING_PX = 30


def _rotate_upside_down(image: Pixels, rng: Generator) -> NDArray[Any]:
    return np.rot90(image, 2)


def _rotate_sideways(image: Pixels, rng: Generator) -> NDArray[Any]:
    return np.rot90(image, rng.choice([1, 3]))


def _rotate_obliquely(image: Pixels, rng: Generator) -> NDArray[Any]:
    angle_deg = rng.choice([-1, 1]) * rng.uniform(35, 70)
    affine = cv2.getRotationMatrix2D((PADDED_SIZE_PX / 2, PADDED_SIZE_PX / 2), angle_deg, 1)
    return cv2.warpAffine(image, affine, (PADDED_SIZE_PX, PADDED_SIZE_PX), borderValue=(PADDING_VALUE,) * 3)


def _blur_image(image: Pixels, rng: Generator) -> NDArray[Any]:
    return cv2.GaussianBlur(image, (0, 0), rng.uniform(2.5, 7))


def _underexpose_image(image: Pixels, rng: Generator) -> NDArray[Any]:
    return image * rng.uniform(0.04, 0.15) + rng.normal(0, 2.5, image.shape)


def _shrink_face(image: Pixels, rng: Generator) -> NDArray[Any]:
    downscaled = _downscale_image(image, rng.uniform(11, 20) / FACE_WIDTH_PX)
    return np.pad(downscaled, ((TINY_PADDING_PX,) * 2, (TINY_PADDING_PX,) * 2, (0, 0)), constant_values=PADDING_VALUE)


def _simulate_infrared(image: Pixels, rng: Generator) -> NDArray[Any]:
    """Return the red channel as gray, with a low gamma, clipped highlights, blur and noise."""
    gray = 255 * (image[..., 2] / 255) ** rng.uniform(0.4, 0.7) * rng.uniform(1, 1.25)
    noisy = cv2.GaussianBlur(gray, (0, 0), rng.uniform(1.5, 3.5)) + rng.normal(0, 5, gray.shape)
    return np.repeat(noisy[..., None], 3, axis=2)


def _compress_image(image: Pixels, rng: Generator) -> NDArray[Any]:
    downscaled = _downscale_image(image, rng.uniform(0.35, 0.6))
    jpeg = cv2.imencode(".jpg", downscaled, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(4, 12))])[1]
    return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))


def _downscale_image(image: Pixels, scale: float) -> NDArray[Any]:
    return cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


# Each maps a padded BGR portrait to an image whose values may exceed the range of uint8.
DEGRADATIONS: dict[str, Callable[[Pixels, Generator], NDArray[Any]]] = {
    "upside down": _rotate_upside_down,
    "sideways": _rotate_sideways,
    "rolled": _rotate_obliquely,
    "blur": _blur_image,
    "dark": _underexpose_image,
    "tiny": _shrink_face,
    "infrared": _simulate_infrared,
    "compression": _compress_image,
}


def generate_degraded_rows() -> Iterator[tuple[object, ...]]:
    """Yield the `FaceTable` rows of one degraded copy of each portrait, followed by the name of its degradation."""
    cv2.setNumThreads(1)
    portraits = [
        (path, is_calibration)
        for paths, is_calibration in iterate_people("lfw")
        for path in paths[:MAX_PORTRAITS_PER_PERSON]
    ]
    for index, (path, is_calibration) in enumerate(portraits):
        if is_calibration or index % HELD_OUT_STRIDE == 0:
            rng = np.random.default_rng(index)
            name = list(DEGRADATIONS)[rng.integers(len(DEGRADATIONS))]
            image = DEGRADATIONS[name](read_padded_portrait(path, degraded=False), rng).clip(0, 255).astype(np.uint8)
            yield from ((*row, name) for row in embed_portrait(path, is_calibration, image))


def load_degraded_faces() -> dict[str, FaceTable]:
    """Return the detected subjects by the name of their degradation."""
    columns = load_cached_columns("sface-lfw-severe", [*FaceTable._fields, "degradations"], generate_degraded_rows)
    names = columns.pop("degradations")
    faces = FaceTable(**columns)
    return {name: faces.select_rows(faces.is_detected_subject & (names == name)) for name in DEGRADATIONS}
