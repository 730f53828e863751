"""Matches face regions to detected faces, and rejects the regions that were drawn before a photo was cropped."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping

from streamer.hints.xmp import FaceRegion, SizeMatch, is_same_face
from streamer.media.types import Box

# A crop enlarges faces relative to their regions. These bound the ratio of a face's side to its region's, which
# differs between programs even without a crop.
_MIN_SIDE_RATIO, _MAX_SIDE_RATIO = 0.45, 1.5
# Regions without `AppliedToDimensions` are rejected only on this stronger evidence.
_MIN_CROPPED_SIDE_RATIO = 2.2
# The largest offset between the centers of a face and its region, as a fraction of the face's side.
_MAX_CENTER_OFFSET = 0.25
# In a resized photo, more than this fraction of the regions must fit a face. The others may mark undetected faces.
_MIN_FITTING_FRACTION = 2 / 3


def find_nearest_track(boxes_by_track: Mapping[int, Box], box: Box) -> int | None:
    """Return the track whose box is nearest to `box`, or None if none shows that face."""
    distances = {key: math.dist(other, box) for key, other in boxes_by_track.items() if is_same_face(box, other)}
    return min(distances, key=distances.__getitem__, default=None)


def select_valid_regions(regions: Iterable[FaceRegion], face_boxes: list[Box]) -> list[FaceRegion]:
    """Return the `regions` that apply to the photo whose detected faces are `face_boxes`, in the same order.

    The regions of one writer are accepted or rejected together: after a crop, one of them can fit another person's
    face by chance.
    """
    regions = list(regions)
    groups = defaultdict(list)
    for region in regions:
        groups[region.size_match, bool(region.named_by)].append(region.box)
    valid_keys = {key for key, boxes in groups.items() if _is_valid_group(key[0], boxes, face_boxes)}
    return [region for region in regions if (region.size_match, bool(region.named_by)) in valid_keys]


def _is_valid_group(size_match: SizeMatch, region_boxes: list[Box], face_boxes: list[Box]) -> bool:
    if size_match is SizeMatch.EQUAL:
        return True
    if size_match is SizeMatch.UNKNOWN:
        return not any(
            is_same_face(box, face) and max(face[2] / box[2], face[3] / box[3]) > _MIN_CROPPED_SIDE_RATIO
            for box in region_boxes
            for face in face_boxes
        )
    fitting_count = sum(any(_fits_face(box, face) for face in face_boxes) for box in region_boxes)
    if size_match is SizeMatch.SAME_ASPECT_RATIO:
        return fitting_count / len(region_boxes) > _MIN_FITTING_FRACTION
    return fitting_count == len(region_boxes)


def _fits_face(box: Box, face: Box) -> bool:
    return all(
        _MIN_SIDE_RATIO <= face[axis + 2] / box[axis + 2] <= _MAX_SIDE_RATIO
        and abs(box[axis] + box[axis + 2] / 2 - face[axis] - face[axis + 2] / 2) <= _MAX_CENTER_OFFSET * face[axis + 2]
        for axis in (0, 1)
    )
