"""Merges face regions and names into an XMP sidecar. Reads the media file, so only a worker process imports it."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from lxml import etree

from streamer.errors import ConflictError, UnreadableError
from streamer.export.output import write_output_file
from streamer.export.xmp_people import add_description, add_element, merge_people, remove_element
from streamer.hints import xmp
from streamer.hints.capture import read_capture_tags
from streamer.hints.person_tags import (
    EXPORTED_NAMES,
    PERSON_IN_IMAGE,
    PRIOR_NAMES,
    extract_person_tags,
    list_array_texts,
)
from streamer.hints.sidecars import find_sidecar, find_xmp_sidecar
from streamer.hints.xmp import Element, FaceRegion, SizeMatch
from streamer.hints.xmp_repair import VERSION, VERSION_FIELD, list_stale_copies, repair_exported_regions
from streamer.hints.xmp_sibling import convert_sibling_regions
from streamer.media.image_io import read_photo_header
from streamer.media.types import PhotoHeader, Size
from streamer.protocol.names import compute_name_key

_STRUCT_ATTRIBUTES = {"rdf:parseType": "Resource"}


def update_sidecar(
    media_path: Path,
    regions: list[FaceRegion],
    indexed_size_px: Size | None,
    *,
    names: Sequence[str] = (),
    provenance: str = "",
    dry_run: bool = False,
) -> bool:
    """Replace castlist's regions and `PersonInImage` names in `photo.jpg.xmp`. Return whether the sidecar changes.

    `indexed_size_px` is None for a video, which has `names` and no `regions`. A changed sidecar records `provenance`.
    With `dry_run`, it is not written.

    `photo.xmp` may also belong to a raw file, so it is never modified. Its content is copied into `photo.jpg.xmp`,
    which takes precedence over it.

    Raises:
        ConflictError: The photo's upright size differs from `indexed_size_px`.
        UnreadableError: The file or its existing sidecar cannot be parsed.
        StorageError: The sidecar cannot be written.
    """
    root = xmp.read_xmp_sidecar(media_path)
    if root is None or not (indexed_size_px or xmp.is_sidecar_of(root, media_path)):
        root = etree.Element(xmp.qualify_name("x:xmpmeta"), nsmap={"x": xmp.NAMESPACES["x"]})
        add_element(root, "rdf:RDF")
    previous_people = _list_people(root)
    needs_regions = indexed_size_px is not None and (regions or xmp.has_regions(root))
    if not (needs_regions or names or any(previous_people[1:])):
        return False
    if (rdf := xmp.find_first(root, "rdf:RDF")) is None:
        raise UnreadableError(f"{find_xmp_sidecar(media_path)} is not XMP: it has no rdf:RDF element")
    prior_tags, embedded_names = extract_person_tags(root), []
    has_new_regions = needs_regions and _update_regions(root, rdf, media_path, regions, indexed_size_px)
    if names and not previous_people[0]:
        embedded_names = list(read_capture_tags(media_path, "photo" if indexed_size_px else "video").person_names)
    merge_people(rdf, list(names), prior_tags.names + prior_tags.keywords, embedded_names)
    if not has_new_regions and _list_people(root)[:2] == previous_people[:2]:
        return False
    if dry_run:
        return True
    _set_provenance(rdf, provenance)
    etree.indent(root, " ")
    with write_output_file(find_sidecar(str(media_path), ".xmp") or Path(f"{media_path}.xmp")) as temporary_path:
        temporary_path.write_bytes(etree.tostring(root.getroottree(), encoding="utf-8", xml_declaration=False) + b"\n")
    return True


def _list_people(root: Element) -> list[set[str]]:
    return [set(list_array_texts(root, name)) for name in (PERSON_IN_IMAGE, EXPORTED_NAMES, PRIOR_NAMES)]


def _update_regions(
    root: Element, rdf: Element, photo_path: Path, regions: list[FaceRegion], indexed_size_px: Size | None
) -> bool:
    """Replace castlist's regions in `root` with `regions`, and return whether that changes its regions."""
    file_header = read_photo_header(photo_path)
    header = xmp.apply_sidecar_orientation(file_header, root, photo_path)
    if header.orientation.transform_size(header.stored_size_px) != indexed_size_px:
        raise ConflictError(f"{photo_path} has changed since it was indexed; scan it again")
    convert_sibling_regions(root, file_header, photo_path)
    previous_regions = _list_regions(root, header)
    embedded_root = None
    # Without regions in the sidecar, the embedded ones must be readable, because the export would hide them.
    with contextlib.suppress(*[UnreadableError] if xmp.has_regions(root) else []):
        embedded_root = xmp.parse_embedded_xmp(header, photo_path)
    repair_exported_regions(root, embedded_root, file_header)
    for item in [] if embedded_root is None else list_stale_copies(root, embedded_root, header):
        remove_element(item)
    _merge_regions(root, rdf, embedded_root, header, regions)
    return _list_regions(root, header) != previous_regions


def _set_provenance(rdf: Element, provenance: str) -> None:
    descriptions = rdf.findall(xmp.qualify_name("rdf:Description"))
    if provenance and descriptions:
        for description in descriptions:
            description.attrib.pop(xmp.qualify_name("castlist:Provenance"), None)  # Some programs convert the element.
        element = xmp.find_first(rdf, "castlist:Provenance")
        (add_element(descriptions[-1], "castlist:Provenance") if element is None else element).text = provenance


def _list_regions(root: Element, header: PhotoHeader) -> list[FaceRegion]:
    return [region for _, region in (*xmp.iterate_mwg_regions(root, header), *xmp.iterate_microsoft_regions(root))]


def _merge_regions(
    root: Element, rdf: Element, embedded_root: Element | None, header: PhotoHeader, regions: list[FaceRegion]
) -> None:
    # The regions of a sidecar override those embedded in the photo, so those are copied unless they predate a crop.
    embedded_regions = []
    if embedded_root is not None and not xmp.has_regions(root):
        embedded_regions = xmp.extract_regions(embedded_root, header)
    bag = _ensure_region_bag(rdf, header)
    for region in embedded_regions:
        if region.size_match is not SizeMatch.DIFFERENT:
            _add_region(bag, region._replace(named_by=None), header)
    for item, region in list(xmp.iterate_mwg_regions(root, header)):
        if region.named_by:  # Written by an earlier export.
            remove_element(item)
    for region in reversed([region for region in regions if _resolve_conflicts(root, header, region)]):
        _add_region(bag, region, header)


def _resolve_conflicts(root: Element, header: PhotoHeader, region: FaceRegion) -> bool:
    """Remove the regions that `region` supersedes, and return whether to add it.

    An answer supersedes another program's name for the same face. A prediction supersedes only unnamed regions.
    """

    def find_same_face_regions(items: Iterator[tuple[Element, FaceRegion]]) -> list[tuple[Element, str]]:
        return [
            (item, compute_name_key(other.name)) for item, other in items if xmp.is_same_face(other.box, region.box)
        ]

    name_key = compute_name_key(region.name)
    mwg_matches = find_same_face_regions(xmp.iterate_mwg_regions(root, header))
    matches = mwg_matches + find_same_face_regions(xmp.iterate_microsoft_regions(root))
    conflicts = [(item, key) for item, key in matches if key != name_key]
    if region.named_by != "answer" and any(key for _, key in conflicts):
        return False
    for item, _ in conflicts:
        remove_element(item)
    return all(key != name_key for _, key in mwg_matches)


def _ensure_region_bag(rdf: Element, header: PhotoHeader) -> Element:
    """Return the container of the MWG region list, creating it and `AppliedToDimensions`, which Immich requires."""
    if (region_info := xmp.find_first(rdf, "mwg-rs:Regions")) is None:
        region_info = add_element(add_description(rdf), "mwg-rs:Regions", _STRUCT_ATTRIBUTES)
    if xmp.find_field(region_info, "mwg-rs:AppliedToDimensions") is None:
        dimensions = {
            "stDim:w": str(header.stored_size_px[0]),
            "stDim:h": str(header.stored_size_px[1]),
            "stDim:unit": "pixel",
        }
        add_element(xmp.get_struct(region_info), "mwg-rs:AppliedToDimensions", dimensions)
    region_list = xmp.find_field(region_info, "mwg-rs:RegionList")
    if region_list is None:
        region_list = add_element(xmp.get_struct(region_info), "mwg-rs:RegionList")
    bag = region_list.find("*")
    return add_element(region_list, "rdf:Bag") if bag is None else bag


def _add_region(bag: Element, region: FaceRegion, header: PhotoHeader) -> None:
    item = add_element(bag, "rdf:li", _STRUCT_ATTRIBUTES)
    add_element(item, "mwg-rs:Name").text = region.name
    add_element(item, "mwg-rs:Type").text = "Face"
    add_element(item, "mwg-rs:Area", {"stArea:unit": "normalized"})
    xmp.set_area(item, header.orientation.to_stored_box(region.box))
    if region.named_by:
        fields = {"castlist:Name": region.name, "castlist:NamedBy": region.named_by, VERSION_FIELD: VERSION}
        add_element(item, "mwg-rs:Extensions", fields)
    bag.insert(0, item)  # digiKam stops reading at the first unnamed region.
