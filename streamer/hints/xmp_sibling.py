"""Adapts the sidecar of a raw file to a photo of the same stem whose pixels are stored in another orientation."""

from pathlib import Path

from streamer.hints import xmp
from streamer.hints.xmp import Element
from streamer.media.types import PhotoHeader


def convert_sibling_regions(root: Element, header: PhotoHeader, photo_path: Path) -> None:
    """If the sidecar `root` describes another file, convert its MWG regions to the stored image of `photo_path`.

    The other file's orientation is removed from `root`, so a second call changes nothing. `header` has the photo's
    own orientation.
    """
    orientation = xmp.get_orientation(root)
    if orientation is None or orientation == header.orientation or not xmp.describes_sibling(root, header, photo_path):
        return
    upright_size_px = header.orientation.transform_size(header.stored_size_px)
    sibling = header._replace(stored_size_px=orientation.transform_size(upright_size_px), orientation=orientation)
    for item, region in list(xmp.iterate_mwg_regions(root, sibling)):
        if not xmp.get_field_text(xmp.find_field(item, "mwg-rs:Extensions"), "castlist:Name"):
            xmp.set_area(item, header.orientation.to_stored_box(region.box))
    dimensions, applied_size_px = xmp.find_first(root, "mwg-rs:AppliedToDimensions"), xmp.get_applied_size(root)
    if dimensions is not None and applied_size_px and xmp.is_transposed(applied_size_px, header.stored_size_px):
        for name, side_px in zip(("stDim:h", "stDim:w"), applied_size_px, strict=True):
            _remove_field(xmp.get_struct(dimensions), name)
            xmp.set_field_text(dimensions, name, f"{side_px:.0f}")
    for description in root.iter(xmp.qualify_name("rdf:Description")):
        _remove_field(description, "tiff:Orientation")


def _remove_field(struct: Element, name: str) -> None:
    struct.attrib.pop(xmp.qualify_name(name), None)
    for element in struct.findall(xmp.qualify_name(name)):
        struct.remove(element)
