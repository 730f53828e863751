"""Corrects the face regions in sidecars that castlist 0.2.0 exported.

That version took MWG coordinates to refer to the upright image if `AppliedToDimensions` was the upright size.
"""

import math

from streamer.hints import xmp
from streamer.hints.xmp import Element, FaceRegion, SizeMatch
from streamer.media.types import Box, PhotoHeader

# An attribute of `mwg-rs:Extensions`. Regions that 0.2.0 exported lack it.
VERSION_FIELD, VERSION = "castlist:Version", "2"
# Exported coordinates have six decimals.
_COORDINATE_TOLERANCE = 1e-4


def is_equal_box(first_box: Box, second_box: Box) -> bool:
    """Return True if the boxes differ only by the rounding of an export."""
    return math.dist(first_box, second_box) < _COORDINATE_TOLERANCE


def repair_exported_regions(sidecar_root: Element, embedded_root: Element | None, header: PhotoHeader) -> None:
    """Move the misplaced regions in `sidecar_root` to their faces. `header` has the photo's own orientation.

    These are castlist's own regions under an upright `AppliedToDimensions`, and copies of such regions of
    `embedded_root`.
    """
    if not header.orientation.transpose:
        return
    to_stored_box = header.orientation.to_stored_box
    has_upright_size = _has_upright_size(sidecar_root, header)
    originals: list[FaceRegion] = []
    if embedded_root is not None and _has_upright_size(embedded_root, header):
        originals = xmp.extract_regions(embedded_root, header)
    for item, region in list(xmp.iterate_mwg_regions(sidecar_root, header)):
        extensions = xmp.find_field(item, "mwg-rs:Extensions")
        if extensions is not None and xmp.get_field_text(extensions, "castlist:Name"):
            if has_upright_size and not xmp.get_field_text(extensions, VERSION_FIELD):
                # The coordinates as written are those of the upright box.
                xmp.set_area(item, to_stored_box(to_stored_box(region.box)))
                xmp.set_field_text(extensions, VERSION_FIELD, VERSION)
            continue
        for original in originals:
            if is_equal_box(region.box, to_stored_box(original.box)):
                xmp.set_area(item, to_stored_box(original.box))


def list_stale_copies(sidecar_root: Element, embedded_root: Element, header: PhotoHeader) -> list[Element]:
    """Return the regions in `sidecar_root` that were copied from `embedded_root` although they predate a crop."""
    size_matches = [xmp.compare_applied_size(root, header) for root in (embedded_root, sidecar_root)]
    if size_matches != [SizeMatch.DIFFERENT, SizeMatch.EQUAL]:
        return []
    originals = xmp.extract_regions(embedded_root, header)
    return [
        item
        for item, region in xmp.iterate_mwg_regions(sidecar_root, header)
        if any(region.name == other.name and is_equal_box(region.box, other.box) for other in originals)
    ]


def _has_upright_size(root: Element, header: PhotoHeader) -> bool:
    return xmp.is_transposed(xmp.get_applied_size(root), header.stored_size_px)
