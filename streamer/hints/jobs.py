"""The worker jobs that read a photo's XMP. Importing this module loads no image decoder."""

import contextlib
import logging
from pathlib import Path
from typing import NamedTuple

from streamer.errors import CastlistError
from streamer.hints import xmp
from streamer.hints.xmp import Element, FaceRegion
from streamer.hints.xmp_repair import is_equal_box, repair_exported_regions
from streamer.hints.xmp_sibling import convert_sibling_regions
from streamer.media.types import Orientation, PhotoHeader

log = logging.getLogger(__name__)


class RegionResult(NamedTuple):
    """The face regions of a photo, and one message for each XMP packet that could not be read."""

    regions: list[FaceRegion]
    errors: list[str]

    def log_errors(self) -> None:
        """Log `errors` in the calling process. A worker's log may be on another machine."""
        for message in self.errors:
            log.warning("skipping face regions: %s", message)


def read_face_regions(photo_path: Path) -> RegionResult:
    """Read the named face regions of the photo's XMP sidecar or, if that has no regions, of the photo itself.

    Pillow parses the photo, so the daemon must run this function in a worker.
    """
    from streamer.media.image_io import read_photo_header

    errors, sidecar_root, embedded_root = [], None, None
    try:
        sidecar_root = xmp.read_xmp_sidecar(photo_path)
    except CastlistError as error:
        errors.append(str(error))
    try:
        file_header = read_photo_header(photo_path)
    except CastlistError as error:
        return RegionResult([], [*errors, str(error)])
    try:
        embedded_root = xmp.parse_embedded_xmp(file_header, photo_path)
    except CastlistError as error:
        errors.append(str(error))
    header = xmp.apply_sidecar_orientation(file_header, sidecar_root, photo_path)
    embedded_regions = [] if embedded_root is None else xmp.extract_regions(embedded_root, header)
    if sidecar_root is None or not xmp.has_regions(sidecar_root):
        return RegionResult(embedded_regions, errors)
    convert_sibling_regions(sidecar_root, file_header, photo_path)
    repair_exported_regions(sidecar_root, embedded_root, file_header)
    return RegionResult(_extract_sidecar_regions(sidecar_root, header, embedded_regions), errors)


def _extract_sidecar_regions(root: Element, header: PhotoHeader, embedded: list[FaceRegion]) -> list[FaceRegion]:
    """Return the regions in `root`. A copy of an `embedded` region that may predate a crop keeps its `size_match`."""
    suspects = [region for region in embedded if region.size_match in xmp.MISMATCHED_SIZES]
    return [
        next(
            (region._replace(size_match=other.size_match) for other in suspects if is_equal_box(other.box, region.box)),
            region,
        )
        for region in xmp.extract_regions(root, header)
    ]


def read_sidecar_orientation(photo_path: Path) -> Orientation:
    """Return the orientation that only the photo's XMP sidecar has, or the identity. Run this in a worker."""
    from streamer.media.image_io import read_photo_header

    with contextlib.suppress(CastlistError):
        if (root := xmp.read_xmp_sidecar(photo_path)) is not None:
            header = read_photo_header(photo_path)
            if not any(header.orientation):
                return xmp.apply_sidecar_orientation(header, root, photo_path).orientation
    return Orientation()
