"""Parses XMP packets and their MWG and Microsoft face regions. The XMP export builds on the same functions."""

import math
from collections.abc import Iterator
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from lxml import etree

from streamer.errors import UnreadableError
from streamer.files import read_bytes
from streamer.hints.sidecars import find_xmp_sidecar
from streamer.media.types import Box, Orientation, PhotoHeader
from streamer.protocol.limits import MAX_NAME_CHARS
from streamer.protocol.names import compute_name_key, normalize_name

type Element = etree._Element

NAMESPACES = {
    "x": "adobe:ns:meta/",
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "mwg-rs": "http://www.metadataworkinggroup.com/schemas/regions/",
    "stArea": "http://ns.adobe.com/xmp/sType/Area#",
    "stDim": "http://ns.adobe.com/xap/1.0/sType/Dimensions#",
    "MPRI": "http://ns.microsoft.com/photo/1.2/t/RegionInfo#",
    "MPReg": "http://ns.microsoft.com/photo/1.2/t/Region#",
    "tiff": "http://ns.adobe.com/tiff/1.0/",
    "exif": "http://ns.adobe.com/exif/1.0/",
    "photoshop": "http://ns.adobe.com/photoshop/1.0/",
    "xmp": "http://ns.adobe.com/xap/1.0/",
    "dc": "http://purl.org/dc/elements/1.1/",
    "Iptc4xmpExt": "http://iptc.org/std/Iptc4xmpExt/2008-02-29/",
    "lr": "http://ns.adobe.com/lightroom/1.0/",
    "digiKam": "http://www.digikam.org/ns/1.0/",
    "MicrosoftPhoto": "http://ns.microsoft.com/photo/1.0/",
    "MicrosoftPhotoAlias": "http://ns.microsoft.com/photo/1.0",  # ExifTool omits the slash.
    "mediapro": "http://ns.iview-multimedia.com/mediapro/1.0/",
    "castlist": "urn:castlist:regions:1/",
}
PACKET_PADDING = b"\0 \r\n"
_PLACEHOLDER_NAMES = ("unknown", "unconfirmed", "ignored", "ffffffffffffffff")
# The relative difference of aspect ratios that rounding and the margins of a raw sensor can cause.
_ASPECT_RATIO_TOLERANCE = 0.01


class SizeMatch(Enum):
    """How the image size that a region was drawn on (`AppliedToDimensions`) relates to the photo's."""

    EQUAL = auto()
    UNKNOWN = auto()
    SAME_ASPECT_RATIO = auto()  # The photo was resized, or cropped to the same shape.
    DIFFERENT = auto()  # The photo was cropped or rotated.


MISMATCHED_SIZES = (SizeMatch.SAME_ASPECT_RATIO, SizeMatch.DIFFERENT)


class FaceRegion(NamedTuple):
    """A face that is marked in a photo.

    Attributes:
        name: The person's name, or "" if the face has none.
        box: (left, top, width, height) as fractions of the upright image.
        named_by: The track's `named_by` if castlist exported the region, or None if another program wrote it.
        size_match: Unless it is EQUAL, `box` may predate a crop.
    """

    name: str
    box: Box
    named_by: str | None = None
    size_match: SizeMatch = SizeMatch.EQUAL


def parse_xmp(packet: bytes, path: Path) -> Element:
    """Return the root element of `packet`, which was read from `path`.

    Parsing is strict, because the export writes the tree back and would lose whatever recovery had dropped.

    Raises:
        UnreadableError: `packet` is not well-formed XML.
    """
    try:
        return etree.fromstring(packet, etree.XMLParser(resolve_entities=False))
    except etree.XMLSyntaxError as error:
        raise UnreadableError(f"the XMP in {path} is not valid XML: {error.msg}") from None


def read_xmp_sidecar(photo_path: Path) -> Element | None:
    """Return the root element of the photo's XMP sidecar, or None if that is missing or empty."""
    sidecar_path = find_xmp_sidecar(photo_path)
    if sidecar_path is None:
        return None
    packet = read_bytes(sidecar_path).lstrip()
    return parse_xmp(packet, sidecar_path) if packet else None


def parse_embedded_xmp(header: PhotoHeader, photo_path: Path) -> Element | None:
    """Return the root element of the XMP packet in the `header` of `photo_path`, or None if it cannot have regions."""
    if b"Region" not in header.xmp_packet:
        return None
    return parse_xmp(header.xmp_packet.strip(PACKET_PADDING), photo_path)


def qualify_name(name: str) -> str:
    """Convert `prefix:local` to lxml's `{namespace}local`."""
    prefix, local_name = name.split(":")
    return f"{{{NAMESPACES[prefix]}}}{local_name}"


def get_struct(element: Element) -> Element:
    """Return the element that holds the fields of the struct `element`: RDF allows an `rdf:Description` around them."""
    return next(element.iterchildren(qualify_name("rdf:Description")), element)


def find_field(element: Element, name: str) -> Element | None:
    """Return the field `name` of the struct `element`, or None."""
    return get_struct(element).find(qualify_name(name))


def get_field_text(element: Element | None, name: str) -> str:
    """Return the value of the simple field `name`, which RDF allows as an element or an attribute, or ""."""
    if element is None:
        return ""
    struct, qualified_name = get_struct(element), qualify_name(name)
    return (struct.findtext(qualified_name) or struct.get(qualified_name, "")).strip()


def set_field_text(element: Element, name: str, text: str) -> None:
    """Add the simple field `name` to the struct `element`, in the RDF form that its other fields have."""
    struct = get_struct(element)
    if len(struct):
        etree.SubElement(struct, qualify_name(name)).text = text
    else:
        struct.set(qualify_name(name), text)


def find_first(root: Element, name: str) -> Element | None:
    """Return the first element called `name` at any depth of `root`, or None."""
    return next(root.iter(qualify_name(name)), None)


def get_property_text(root: Element, name: str) -> str:
    """Return the value of the top-level simple property `name`, or ""."""
    descriptions = root.iterfind(".//rdf:Description", NAMESPACES)
    top_level = (item for item in descriptions if next(item.iterancestors()).tag == qualify_name("rdf:RDF"))
    return next(filter(None, (get_field_text(description, name) for description in top_level)), "")


def is_sidecar_of(root: Element, media_path: Path) -> bool:
    """Return False if the sidecar `root` states that it describes a file with another extension than `media_path`."""
    return get_property_text(root, "photoshop:SidecarForExtension").lower() in ("", media_path.suffix[1:].lower())


def describes_sibling(root: Element, header: PhotoHeader, photo_path: Path) -> bool:
    """Return True if the extension or the size in the sidecar `root` is that of another file, such as a raw file."""
    size_properties = ("tiff:ImageWidth", "tiff:ImageLength"), ("exif:PixelXDimension", "exif:PixelYDimension")
    sizes_px = (_parse_size([get_property_text(root, name) for name in names]) for names in size_properties)
    # For a photo with an orientation, programs state either the stored or the upright size.
    return not is_sidecar_of(root, photo_path) or (
        not any(header.orientation) and any(is_transposed(size_px, header.stored_size_px) for size_px in sizes_px)
    )


def get_orientation(root: Element) -> Orientation | None:
    """Return the `tiff:Orientation` in `root`, or None."""
    values = _parse_floats([get_property_text(root, "tiff:Orientation")])
    return Orientation.from_exif(values[0]) if values else None


def apply_sidecar_orientation(header: PhotoHeader, root: Element | None, photo_path: Path) -> PhotoHeader:
    """Return `header` with the `tiff:Orientation` of the sidecar `root`, if the photo has no orientation of its own.

    The sidecar of a raw file does not apply to a JPEG of the same stem, whose pixels may already be upright.
    """
    if root is None or any(header.orientation) or describes_sibling(root, header, photo_path):
        return header
    return header._replace(orientation=get_orientation(root) or header.orientation)


def find_array_items(root: Element, array_name: str) -> list[Element]:
    """Return the `rdf:li` items of every array called `array_name` in `root`."""
    return root.findall(f".//{array_name}/*/rdf:li", NAMESPACES)


def has_regions(root: Element) -> bool:
    """Return True if `root` has an MWG or Microsoft region of any type."""
    return bool(find_array_items(root, "mwg-rs:RegionList") or find_array_items(root, "MPRI:Regions"))


def extract_regions(root: Element, header: PhotoHeader) -> list[FaceRegion]:
    """Return the named face regions in `root` that may be imported as answers.

    Programs that write both schemas use the same names in them, so Microsoft regions only add faces that MWG lacks.
    Regions that castlist exported without an answer are excluded, or a prediction would be imported as a label.
    """
    mwg_regions = [region for _, region in iterate_mwg_regions(root, header) if region.name]
    size_match = compare_applied_size(root, header)
    mwg_name_keys = {compute_name_key(region.name) for region in mwg_regions}
    return [region for region in mwg_regions if region.named_by in (None, "answer")] + [
        region._replace(size_match=size_match)
        for _, region in iterate_microsoft_regions(root)
        if region.name
        and compute_name_key(region.name) not in mwg_name_keys
        and not any(is_same_face(region.box, mwg_region.box) for mwg_region in mwg_regions)
    ]


def iterate_mwg_regions(root: Element, header: PhotoHeader) -> Iterator[tuple[Element, FaceRegion]]:
    """Yield each MWG face region in `root`, named or not, with its `rdf:li` element.

    MWG coordinates refer to the stored image, even if `AppliedToDimensions` is the upright size, as in Lightroom.
    """
    size_px, size_match = _get_stored_applied_size(root, header), compare_applied_size(root, header)
    for item in find_array_items(root, "mwg-rs:RegionList"):
        area = find_field(item, "mwg-rs:Area")
        coordinates = _parse_floats([get_field_text(area, f"stArea:{name}") for name in "xywh"])
        if not coordinates or get_field_text(item, "mwg-rs:Type").lower() not in ("face", ""):
            continue
        if get_field_text(area, "stArea:unit") == "pixel":
            coordinates = [value / side_px for value, side_px in zip(coordinates, 2 * size_px, strict=True)]
        center_x, center_y, width, height = coordinates
        stored_box = (center_x - width / 2, center_y - height / 2, width, height)
        if box := clip_box(header.orientation.to_upright_box(stored_box)):
            name = parse_name(get_field_text(item, "mwg-rs:Name"))
            yield item, FaceRegion(name, box, _get_named_by(item), size_match)


def iterate_microsoft_regions(root: Element) -> Iterator[tuple[Element, FaceRegion]]:
    """Yield each Microsoft face region in `root`, named or not, with its `rdf:li` element."""
    for item in find_array_items(root, "MPRI:Regions"):
        match _parse_floats(get_field_text(item, "MPReg:Rectangle").split(",")):
            case [left, top, width, height] if box := clip_box((left, top, width, height)):
                yield item, FaceRegion(parse_name(get_field_text(item, "MPReg:PersonDisplayName")), box)


def set_area(item: Element, stored_box: Box) -> None:
    """Replace the content of the `mwg-rs:Area` of the region `item` with the normalized `stored_box`."""
    left, top, width, height = stored_box
    coordinates = {"x": left + width / 2, "y": top + height / 2, "w": width, "h": height}
    if (area := find_field(item, "mwg-rs:Area")) is not None:
        area.clear(keep_tail=True)
        for name, value in coordinates.items():
            area.set(qualify_name(f"stArea:{name}"), f"{value:.6f}")
        area.set(qualify_name("stArea:unit"), "normalized")


def compare_applied_size(root: Element, header: PhotoHeader) -> SizeMatch:
    """Compare the `AppliedToDimensions` in `root`, which may be the stored or the upright size, with the photo's."""
    if get_applied_size(root) is None:
        return SizeMatch.UNKNOWN
    applied_size_px, (width_px, height_px) = _get_stored_applied_size(root, header), header.stored_size_px
    if applied_size_px == (width_px, height_px):
        return SizeMatch.EQUAL
    if math.isclose(applied_size_px[0] * height_px, applied_size_px[1] * width_px, rel_tol=_ASPECT_RATIO_TOLERANCE):
        return SizeMatch.SAME_ASPECT_RATIO
    return SizeMatch.DIFFERENT


def is_transposed(size_px: tuple[float, float] | None, reference_size_px: tuple[float, float]) -> bool:
    """Return True if one size is portrait and the other landscape."""
    return size_px is not None and (size_px[0] - size_px[1]) * (reference_size_px[0] - reference_size_px[1]) < 0


def is_same_face(first_box: Box, second_box: Box) -> bool:
    """Return True if each box contains the other's center. IoU would fail: programs use very different margins."""
    return all(
        abs(first_box[axis] + first_box[axis + 2] / 2 - second_box[axis] - second_box[axis + 2] / 2)
        < min(first_box[axis + 2], second_box[axis + 2]) / 2
        for axis in (0, 1)
    )


def clip_box(box: Box) -> Box | None:
    """Clip a normalized box to the image. Return None if nothing remains."""
    left, top = max(box[0], 0.0), max(box[1], 0.0)
    width, height = min(box[0] + box[2], 1.0) - left, min(box[1] + box[3], 1.0) - top
    return (left, top, width, height) if width > 0 and height > 0 else None


def _get_named_by(item: Element) -> str | None:
    """Return `castlist:NamedBy`, unless another program has changed the region's name since the export."""
    extensions = find_field(item, "mwg-rs:Extensions")
    if get_field_text(extensions, "castlist:Name") != get_field_text(item, "mwg-rs:Name"):
        return None
    return get_field_text(extensions, "castlist:NamedBy") or None


def get_applied_size(root: Element) -> tuple[float, float] | None:
    """Return the width and height in `AppliedToDimensions`, or None."""
    dimensions = find_first(root, "mwg-rs:AppliedToDimensions")
    return _parse_size([get_field_text(dimensions, "stDim:w"), get_field_text(dimensions, "stDim:h")])


def _get_stored_applied_size(root: Element, header: PhotoHeader) -> tuple[float, float]:
    """Return the size of the stored image when the regions were drawn."""
    width_px, height_px = size_px = get_applied_size(root) or header.stored_size_px
    is_upright_size = header.orientation.transpose and is_transposed(size_px, header.stored_size_px)
    return (height_px, width_px) if is_upright_size else size_px


def _parse_size(texts: list[str]) -> tuple[float, float] | None:
    sides_px = _parse_floats(texts)
    return (sides_px[0], sides_px[1]) if sides_px and min(sides_px) > 0 else None


def _parse_floats(texts: list[str]) -> list[float]:
    """Return the values of `texts`, or an empty list if any of them is not a finite number."""
    try:
        values = [float(text.replace(",", ".")) for text in texts]  # Some programs write a decimal comma.
    except ValueError:
        return []
    return values if all(map(math.isfinite, values)) else []


def parse_name(text: str) -> str:
    """Return the normalized name `text`, or "" if it is too long or a placeholder."""
    name = normalize_name(text)
    return name if len(name) <= MAX_NAME_CHARS and name.lower() not in _PLACEHOLDER_NAMES else ""
