import pytest

from streamer.hints.xmp import FaceRegion, SizeMatch
from streamer.indexing.region_matching import select_valid_regions


def create_row(face_count, left=0.0, width=1.0, height=1.0):
    """Return the boxes of evenly spaced faces, in a crop of `width` and `height` that starts at `left`."""
    centers = ((index + 0.5) / face_count for index in range(face_count))
    boxes = (((x - 0.04 - left) / width, 0.5 - 0.08 / height, 0.08 / width, 0.16 / height) for x in centers)
    return [box for box in boxes if 0 <= box[0] <= 1 - box[2]]


@pytest.mark.parametrize("size_match", [SizeMatch.SAME_ASPECT_RATIO, SizeMatch.DIFFERENT])
@pytest.mark.parametrize("face_count", range(2, 9))
def test_regions_are_rejected_after_any_crop_that_removes_a_face(size_match, face_count):
    regions = [FaceRegion(str(index), box, None, size_match) for index, box in enumerate(create_row(face_count))]
    assert select_valid_regions(regions, create_row(face_count)) == regions
    for kept_count in range(1, face_count):
        width = kept_count / face_count
        for first_index in range(face_count - kept_count + 1):
            height = 1 if size_match is SizeMatch.DIFFERENT else width
            assert select_valid_regions(regions, create_row(face_count, first_index / face_count, width, height)) == []


def test_resized_photo_keeps_the_region_of_an_undetected_face():
    regions = [FaceRegion("Ada", box, None, SizeMatch.SAME_ASPECT_RATIO) for box in create_row(4)]
    assert select_valid_regions(regions, create_row(4)[1:]) == regions


def test_regions_without_dimensions_are_rejected_only_if_a_face_is_much_larger():
    regions = [FaceRegion("Ada", box, None, SizeMatch.UNKNOWN) for box in create_row(3)]
    assert select_valid_regions(regions, []) == regions
    assert select_valid_regions(regions, create_row(3, 0, 1 / 3)) == []
