"""Reads the names that other programs store for a whole photo or video, without a face region."""

import logging
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from streamer.errors import CastlistError
from streamer.hints import xmp
from streamer.hints.takeout import find_takeout_sidecar, read_takeout_people
from streamer.hints.xmp import Element
from streamer.protocol.names import compute_name_key

log = logging.getLogger(__name__)

PERSON_IN_IMAGE = "Iptc4xmpExt:PersonInImage"
# The names that an export added to PersonInImage.
EXPORTED_NAMES = "castlist:ExportedPeople"
# The exported names that another program had stored first, and that therefore remain evidence.
PRIOR_NAMES = "castlist:PriorPeople"
MAX_NAMES_PER_FILE = 200

_SEPARATORS_BY_HIERARCHY = {
    "lr:hierarchicalSubject": "|",
    "mediapro:CatalogSets": "|",
    "digiKam:TagsList": "/",
    "MicrosoftPhoto:LastKeywordXMP": "/",
    "MicrosoftPhotoAlias:LastKeywordXMP": "/",
}
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_PEOPLE_ROOT = re.compile(
    "people|persons?|faces|who|personen|personnes|personas|persone|pessoas|mensen|personer|henkilöt|osoby|lidé"
    "|люди|персоны|人物",
    re.IGNORECASE,
)
_GROUP_WORD = re.compile(
    "famil(y|ie|le|ia|ias)|famiglia|friends?|freunde|amis|amigos|amici|relatives|colleagues|coworkers|work|school|kids?"
    "|child(ren)?|bab(y|ies)|adults?|teenagers?|(wo)?m[ae]n|boys?|girls?|(fe)?male|couples?|groups?|crowds?|portraits?"
    "|others?|strangers?|nobody|none|me|self|unnamed|unidentified|unknown.*|unbekannt|inconnu|ignoriert|unbestätigt",
    re.IGNORECASE,
)


class PersonTags(NamedTuple):
    """The `names` that are marked as people's, and the other `keywords`, which may contain a known name."""

    names: list[str]
    keywords: list[str]


def list_array_texts(root: Element, array_name: str) -> list[str]:
    """Return the items of the array `array_name`. Some programs write one item as a simple property."""
    texts = [item.text or "" for item in xmp.find_array_items(root, array_name)]
    return [text.strip() for text in texts or [xmp.get_property_text(root, array_name)] if text.strip()]


def _list_field_texts(root: Element, array_name: str, field_name: str) -> list[str]:
    """Return the field `field_name` of each struct in `array_name`. Of alternative languages, the first is used."""
    return [
        xmp.get_field_text(item, field_name) or item.findtext(f".//{field_name}/*/rdf:li", "", xmp.NAMESPACES)
        for item in xmp.find_array_items(root, array_name)
    ]


def _list_keyword_names(root: Element) -> list[str]:
    """Return the leaves of the keyword hierarchies below a root such as `People`. Inner nodes are groups."""
    paths = [
        tuple(part.strip() for part in text.split(separator) if part.strip())
        for array_name, separator in _SEPARATORS_BY_HIERARCHY.items()
        for text in list_array_texts(root, array_name)
    ]
    inner_nodes = {path[:length] for path in paths for length in range(len(path))}
    return [
        path[-1]
        for path in paths
        if path not in inner_nodes
        and not _GROUP_WORD.fullmatch(path[-1])
        and any(_PEOPLE_ROOT.fullmatch(part.strip("[]~_ ")) for part in path[:-1][:2])
    ]


def _parse_names(texts: Iterable[str]) -> list[str]:
    """Return the distinct valid names among `texts`. A semicolon separates the names of an item that has several."""
    names = (xmp.parse_name(_UNPRINTABLE.sub(" ", part)) for text in texts for part in text.split(";"))
    names_by_key = {compute_name_key(name): name for name in names if any(map(str.isalpha, name))}
    return list(names_by_key.values())[:MAX_NAMES_PER_FILE]


def get_name_keys(root: Element, array_name: str) -> set[str]:
    """Return the name keys of the items of the array `array_name`."""
    return set(map(compute_name_key, list_array_texts(root, array_name)))


def extract_person_tags(root: Element) -> PersonTags:
    """Return the tags in the XMP packet `root`.

    The names of face regions and of castlist's exports are excluded from every field, because programs copy them into
    keywords. Otherwise a prediction would return as its own evidence.
    """
    region_names = _list_field_texts(root, "mwg-rs:RegionList", "mwg-rs:Name")
    region_names += _list_field_texts(root, "MPRI:Regions", "MPReg:PersonDisplayName")
    exported_keys = get_name_keys(root, EXPORTED_NAMES)
    excluded_keys = exported_keys.union(map(compute_name_key, region_names)) - get_name_keys(root, PRIOR_NAMES)
    texts = [
        *(text for text in list_array_texts(root, PERSON_IN_IMAGE) if compute_name_key(text) not in exported_keys),
        *_list_field_texts(root, "Iptc4xmpExt:PersonInImageWDetails", "Iptc4xmpExt:PersonName"),
        *list_array_texts(root, "mediapro:People"),
        *_list_keyword_names(root),
    ]
    names = _parse_names(text for text in texts if compute_name_key(text) not in excluded_keys)
    excluded_keys.update(map(compute_name_key, names))
    keywords = [text for text in list_array_texts(root, "dc:subject") if compute_name_key(text) not in excluded_keys]
    return PersonTags(names, keywords)


def read_sidecar_person_tags(media_path: Path) -> PersonTags:
    """Return the tags in the XMP and Takeout sidecars of `media_path`. An unreadable sidecar is logged and skipped."""
    names, keywords = PersonTags([], [])
    try:
        if (root := xmp.read_xmp_sidecar(media_path)) is not None:
            names, keywords = extract_person_tags(root)
    except CastlistError as error:
        log.warning("skipping the people in a sidecar: %s", error)
    try:
        if takeout_path := find_takeout_sidecar(str(media_path)):
            names = _parse_names(names + read_takeout_people(takeout_path))
    except CastlistError as error:
        log.warning("skipping the people in a sidecar: %s", error)
    return PersonTags(names, keywords)
