"""Converts a photo from its ICC profile or its HDR transfer function to sRGB."""

import functools
import io
import re
from collections.abc import Callable

import cv2
import numpy as np
from PIL import Image, ImageCms

from models.arrays import Pixels
from streamer.media.color import HLG, PQ, apply_tone_mapping

ColorConversion = Callable[[Pixels], Pixels]  # Of a (height, width, 3) BGR image.

# Grays, and skin tones from light to dark.
_PROBE_COLORS = [(32, 32, 32), (128, 128, 128), (224, 224, 224), (235, 195, 170), (195, 145, 120), (100, 70, 55)]
# A profile that changes no probe by more, such as Display P3, does not affect a face enough to justify the time.
_MAX_IGNORED_DIFFERENCE = 10
# AVIF's colr box, and PNG's cICP chunk. The group is the low byte of the transfer characteristics.
_TRANSFER_PATTERN = re.compile(rb"(?:colrnclx\0.\0|\0\0\0\x04cICP.)(.)", re.DOTALL)


def find_color_conversion(image: Image.Image, header: bytes) -> ColorConversion | None:
    """Return the conversion of the RGB `image` to sRGB, or None if it needs none. `header` is the start of its file."""
    transfer = (image.info.get("nclx_profile") or {}).get("transfer_characteristics")
    # With a gain map (tmap), the decoded image is the SDR rendition.
    if image.format in ("AVIF", "PNG") and b"tmap" not in header and (match := _TRANSFER_PATTERN.search(header)):
        transfer = match[1][0]
    if transfer in (PQ, HLG):
        return functools.partial(apply_tone_mapping, transfer=transfer)
    transform = find_icc_transform(image, "RGB")
    return None if transform is None else functools.partial(_apply_icc_transform, transform)


def find_icc_transform(image: Image.Image, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Return the transform from `mode` to sRGB, or None if the profile of `image` is absent, invalid or near sRGB."""
    profile = image.info.get("icc_profile")
    return _build_icc_transform(profile, mode) if profile and isinstance(profile, bytes) else None


@functools.lru_cache(maxsize=8)
def _build_icc_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        transform = ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
    except ImageCms.PyCMSError:
        return None
    probe = Image.fromarray(np.array([_PROBE_COLORS], np.uint8)).convert(mode)
    difference = cv2.absdiff(np.asarray(transform.apply(probe)), np.asarray(probe.convert("RGB")))
    return transform if difference.max() > _MAX_IGNORED_DIFFERENCE else None


def _apply_icc_transform(transform: ImageCms.ImageCmsTransform, bgr: Pixels) -> Pixels:
    rgb = transform.apply(Image.fromarray(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)))
    return np.asarray(cv2.cvtColor(np.asarray(rgb), cv2.COLOR_RGB2BGR), np.uint8)
