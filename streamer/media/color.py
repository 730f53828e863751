"""Converts YUV planes to 8-bit SDR BGR, with tone mapping for HDR."""

import functools
from typing import NamedTuple

import cv2
import numpy as np

from models.arrays import Doubles, Floats, Pixels
from streamer.media.transform import Plane

# The luma weights (Kr, Kb) of each standard.
BT601, BT709, BT2020 = (0.299, 0.114), (0.2126, 0.0722), (0.2627, 0.0593)
# TransferCharacteristics values of ITU-T H.273.
PQ, HLG = 16, 18

_REFERENCE_WHITE_NITS = 203.0  # ITU-R BT.2408.
_TONE_CURVE_KNEE = 0.6  # Fraction of reference white above which highlights are compressed.
_BT2020_TO_BT709_BGR = np.array([[1.1187, -0.1006, -0.0182], [-0.0083, 1.1329, -0.1246], [-0.0728, -0.5876, 1.6605]])
_FULL_TO_LIMITED_RANGE = np.array([[219, 0, 0, 16 * 255], [0, 224, 0, 128 * 31], [0, 0, 224, 128 * 31]]) / 255


class ColorFormat(NamedTuple):
    """The interpretation of the samples in Y, U and V planes."""

    luma_weights: tuple[float, float]
    is_full_range: bool
    bit_depth: int
    hdr_transfer: int | None  # PQ or HLG; None for SDR.

    def to_bgr(self, y: Plane, u: Plane, v: Plane) -> Pixels:
        """Convert three (height, width) planes to (height, width, 3) BGR."""
        matrix = _get_yuv_to_bgr_matrix(self.luma_weights, self.is_full_range)
        bgr: Plane = cv2.transform(self.to_uint8(cv2.merge((y, u, v))), matrix)
        return bgr if self.hdr_transfer is None else apply_tone_mapping(bgr, self.hdr_transfer)

    def to_limited_range_yuv(self, y: Plane, u: Plane, v: Plane) -> Pixels:
        """Convert three (height, width) planes to (height, width, 3) 8-bit limited-range SDR YUV."""
        if self.hdr_transfer is not None:
            return bgr_to_yuv(self.to_bgr(y, u, v))
        yuv = self.to_uint8(cv2.merge((y, u, v)))
        limited_range_yuv: Plane = cv2.transform(yuv, _FULL_TO_LIMITED_RANGE) if self.is_full_range else yuv
        return limited_range_yuv

    def to_uint8(self, image: Plane) -> Plane:
        """Scale `image` from `bit_depth` to 8 bits."""
        return image if self.bit_depth == 8 else cv2.convertScaleAbs(image, alpha=2.0 ** (8 - self.bit_depth))


def bgr_to_yuv(bgr: Pixels) -> Pixels:
    """Convert (height, width, 3) BGR to limited-range BT.709 YUV of the same shape."""
    matrix = np.linalg.inv(np.vstack([_get_yuv_to_bgr_matrix(BT709, False), [0, 0, 0, 1]]))[:3]
    yuv: Plane = cv2.transform(bgr, matrix)
    return yuv


@functools.cache
def _get_yuv_to_bgr_matrix(luma_weights: tuple[float, float], is_full_range: bool) -> Doubles:
    """Return the (3, 4) affine matrix from (Y, U, V, 1) to (B, G, R)."""
    kr, kb = luma_weights
    kg = 1 - kr - kb
    u_to_blue, v_to_red = 2 * (1 - kb), 2 * (1 - kr)
    linear = np.array([[1, u_to_blue, 0], [1, -u_to_blue * kb / kg, -v_to_red * kr / kg], [1, 0, v_to_red]])
    if not is_full_range:
        linear *= [255 / 219, 255 / 224, 255 / 224]
    return np.column_stack([linear, -linear @ [0 if is_full_range else 16, 128, 128]])


def apply_tone_mapping(hdr_bgr: Pixels, transfer: int) -> Pixels:
    """Convert (height, width, 3) BT.2020 BGR with the `transfer` PQ or HLG to SDR BT.709."""
    linear_bgr = np.maximum(cv2.transform(cv2.LUT(hdr_bgr, _get_tone_curve(transfer)), _BT2020_TO_BT709_BGR), 0)
    bgr: Plane = cv2.convertScaleAbs(cv2.sqrt(linear_bgr), alpha=255)
    return bgr


@functools.cache
def _get_tone_curve(transfer: int) -> Floats:
    """Return the (256,) lookup table from an HDR signal to the square of the SDR signal.

    The square approximates linear light closely enough for the conversion of primaries.
    """
    signal = np.linspace(0, 1, 256)
    if transfer == PQ:
        power = signal ** (1 / 78.84375)
        nits = 10_000 * (np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)) ** (1 / 0.1593017578125)
    else:
        scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
        nits = 1000 * scene**1.2
    luminance = nits / _REFERENCE_WHITE_NITS
    excess = np.maximum(luminance - _TONE_CURVE_KNEE, 0)
    luminance = np.minimum(luminance, _TONE_CURVE_KNEE) + excess / (1 + excess / (1 - _TONE_CURVE_KNEE))
    curve: Floats = (luminance ** (2 / 2.4)).astype(np.float32)
    return curve
