"""Merges names into the `PersonInImage` property of an XMP packet."""

from lxml import etree

from streamer.hints import xmp
from streamer.hints.person_tags import EXPORTED_NAMES, PERSON_IN_IMAGE, PRIOR_NAMES, get_name_keys, list_array_texts
from streamer.hints.xmp import Element
from streamer.protocol.names import compute_name_key


def add_element(parent: Element, name: str, attributes: dict[str, str] | None = None) -> Element:
    """Append a child to `parent`, and declare the namespaces of `name` and `attributes` that are not in scope."""
    attributes = attributes or {}
    prefixes = sorted({prefixed_name.partition(":")[0] for prefixed_name in (name, *attributes)})
    nsmap = {prefix: uri for prefix in prefixes if (uri := xmp.NAMESPACES[prefix]) not in parent.nsmap.values()}
    qualified_attributes = {xmp.qualify_name(key): value for key, value in attributes.items()}
    return etree.SubElement(parent, xmp.qualify_name(name), qualified_attributes, nsmap)


def remove_element(element: Element) -> None:
    """Remove `element` from its parent."""
    if (parent := element.getparent()) is not None:
        parent.remove(element)


def add_description(rdf: Element) -> Element:
    """Append an `rdf:Description` to `rdf`. All descriptions in one packet must have the same `rdf:about`."""
    return add_element(
        rdf, "rdf:Description", {"rdf:about": xmp.get_struct(rdf).get(xmp.qualify_name("rdf:about"), "")}
    )


def _set_bag(rdf: Element, array_name: str, texts: list[str]) -> None:
    """Make `texts` the items of the top-level array `array_name`, or delete it if `texts` is empty."""
    if texts == list_array_texts(rdf, array_name):
        return
    for description in rdf.iterchildren(xmp.qualify_name("rdf:Description")):
        description.attrib.pop(xmp.qualify_name(array_name), None)
        for element in description.findall(xmp.qualify_name(array_name)):
            description.remove(element)
    if texts:
        parent = rdf.find(xmp.qualify_name("rdf:Description"))
        array = add_element(add_description(rdf) if parent is None else parent, array_name)
        bag = add_element(array, "rdf:Bag")
        for text in texts:
            add_element(bag, "rdf:li").text = text


def merge_people(rdf: Element, names: list[str], prior_names: list[str], embedded_names: list[str]) -> None:
    """Replace the names that earlier exports added to `PersonInImage` with `names`, and keep all others.

    Args:
        rdf: The `rdf:RDF` element of the sidecar.
        names: The names to export.
        prior_names: The names and keywords that `extract_person_tags` returned for the sidecar before this export.
        embedded_names: The names inside the media file. A new `PersonInImage` would hide them, so it includes them.
    """
    exported_keys, current = get_name_keys(rdf, EXPORTED_NAMES), list_array_texts(rdf, PERSON_IN_IMAGE)
    kept = [name for name in current if compute_name_key(name) not in exported_keys]
    if names and not current:
        kept, prior_names = embedded_names, prior_names + embedded_names
    kept_keys, prior_keys = set(map(compute_name_key, kept)), set(map(compute_name_key, prior_names))
    added = [name for name in names if compute_name_key(name) not in kept_keys]
    _set_bag(rdf, PERSON_IN_IMAGE, kept + added)
    _set_bag(rdf, EXPORTED_NAMES, added)
    _set_bag(rdf, PRIOR_NAMES, [name for name in names if compute_name_key(name) in prior_keys])
