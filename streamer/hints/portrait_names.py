"""Derives people's names from the paths in a directory of portraits."""

import re
from pathlib import Path

from streamer.protocol.names import list_inverted_names, normalize_name

# Bracketed text, and the suffixes that file managers give to a copy.
_ANNOTATION = re.compile(r"\([^)]*\)|\[[^]]*\]|(?<=\w)[\s_-]+(copy|kopie|copie|copia)\b", re.IGNORECASE)
# Underscores, and periods between words. A period after an initial is no separator.
_SEPARATOR = re.compile(r"_|(?<=\w\w)\.(?=\w)")
_LEADING_NUMBER = re.compile(r"^[\d\s.-]*\d[\s.-]+")
_TRAILING_NUMBER = re.compile(r"[\s#.-]*\d[\d\s.-]*$")
_PHOTO_WORD = re.compile(r"[\s-]+(portrait|headshot|photo|profile)$", re.IGNORECASE)
_GENERIC_NAME = re.compile(
    r"(img|dsc[fn]?|pxl|mvimg|dji|gopr|p|scan|image|photo|picture|portrait|headshot|untitled|unknown|folder|cover"
    r"|thumb(nail)?|screen ?shot.*|whatsapp image.*)( e)?",
    re.IGNORECASE,
)


def parse_portrait_name(text: str) -> str | None:
    """Return the name in the stem or directory name `text`, or None if it is a camera's name or has no letter.

    `first_last (2)` gives `First Last`, and so do `first-last`, `First_Last_0001` and `Last, First`.
    """
    name = normalize_name(_SEPARATOR.sub(" ", _ANNOTATION.sub(" ", text)))
    name = _PHOTO_WORD.sub("", _TRAILING_NUMBER.sub("", _LEADING_NUMBER.sub("", name))).strip(" -,")
    if not any(map(str.isalpha, name)) or any(map(str.isdigit, name)) or _GENERIC_NAME.fullmatch(name):
        return None
    if name.islower() and " " not in name:
        name = name.replace("-", " ")
    if name.count(",") == 1 and not name.rstrip(".").lower().endswith((" jr", " sr")):
        name = normalize_name(list_inverted_names(name)[0])
    return name.title() if name.islower() else name


def derive_portrait_names(paths: list[Path], root: Path) -> dict[Path, str | None]:
    """Return the name for each of `paths`: that of its top directory below `root`, or else that of its stem.

    A trailing number is a counter, unless several directories would then have one name, as `Person 1` and `Person 2`.
    """
    directories = {path: parts[0] for path in paths if len(parts := path.relative_to(root).parts) > 1}
    directories_by_name: dict[str | None, set[str]] = {}
    for directory in directories.values():
        directories_by_name.setdefault(parse_portrait_name(directory), set()).add(directory)
    names = {}
    for path in paths:
        text = directories.get(path, path.stem)
        name = parse_portrait_name(text)
        if name and path in directories and len(directories_by_name[name]) > 1 and _TRAILING_NUMBER.search(text):
            name = normalize_name(_SEPARATOR.sub(" ", text))
        names[path] = name or parse_portrait_name(path.stem)
    return names
