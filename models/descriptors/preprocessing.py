"""Denoising, contrast normalization and oriented gradients of grayscale images."""

import numpy as np

from models.arrays import Floats
from models.jit import jit

SATURATED_FRACTION = 0.01
ORIENTATION_COUNT = 8


def apply_wiener_filter(image: Floats) -> Floats:
    """Denoise `image` (height, width) like MATLAB's 3x3 `wiener2`, with the mean local variance as the noise.

    Borders are reflected. MATLAB pads with zeros, and the resulting edge inflates its noise estimate.
    """
    means, variances = np.empty_like(image), np.empty_like(image)
    _compute_local_moments(np.pad(image, 1, mode="reflect"), means, variances)
    noise_variance = max(float(variances.mean()), 1e-12)
    filtered: Floats = means + (1 - noise_variance / np.maximum(variances, noise_variance)) * (image - means)
    return filtered


def stretch_contrast(image: Floats) -> Floats:
    """Rescale `image` to [0, 1], saturating SATURATED_FRACTION of the pixels at each end."""
    sorted_values = np.sort(image, axis=None)
    saturated_count = int(SATURATED_FRACTION * image.size)
    low, high = sorted_values[saturated_count], sorted_values[-1 - saturated_count]
    stretched: Floats = np.clip((image - low) / max(high - low, np.float32(1e-3)), 0, 1)
    return stretched


def standardize_rows(rows: Floats) -> Floats:
    """Scale each of `rows` (n, pixels) to zero mean and unit variance."""
    centered: Floats = rows - rows.mean(axis=1, keepdims=True)
    return np.asarray(centered / np.maximum(centered.std(axis=1, keepdims=True), 1e-6), np.float32)


def compute_oriented_gradients(image: Floats) -> Floats:
    """Split each gradient of `image` between the two nearest of eight orientations.

    Returns:
        (height, width, 8) magnitudes, with the orientations clockwise from the positive x axis.
    """
    magnitudes = np.zeros((*image.shape, ORIENTATION_COUNT), np.float32)
    _split_gradients(image, magnitudes)
    return magnitudes


@jit
def _compute_local_moments(image: Floats, means: Floats, variances: Floats) -> None:
    """Write the moments of each 3x3 window. The outputs have two rows and two columns fewer than `image`."""
    for y in range(means.shape[0]):
        for x in range(means.shape[1]):
            total, squares = 0.0, 0.0
            for dy in range(3):
                for dx in range(3):
                    value = float(image[y + dy, x + dx])
                    total += value
                    squares += value * value
            means[y, x] = total / 9
            variances[y, x] = squares / 9 - (total / 9) ** 2


@jit
def _split_gradients(image: Floats, magnitudes: Floats) -> None:
    height, width = image.shape
    for y in range(height):
        for x in range(width):
            dx = image[y, min(x + 1, width - 1)] - image[y, max(x - 1, 0)]
            dy = image[min(y + 1, height - 1), x] - image[max(y - 1, 0), x]
            # Decomposing the gradient along the nearest axis and the nearest diagonal needs no arctangent.
            is_horizontal = abs(dx) >= abs(dy)
            axis = (0 if dx >= 0 else 4) if is_horizontal else (2 if dy >= 0 else 6)
            diagonal = (1 if dx >= 0 else 3) if dy >= 0 else (7 if dx >= 0 else 5)
            magnitudes[y, x, axis] = abs(abs(dx) - abs(dy))
            magnitudes[y, x, diagonal] = np.sqrt(2) * min(abs(dx), abs(dy))
