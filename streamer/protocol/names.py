"""Normalization and comparison of person names."""

import unicodedata

# Byte order mark, zero-width space, left-to-right mark, right-to-left mark, soft hyphen.
_INVISIBLE_CHARACTERS = str.maketrans("", "", "\ufeff\u200b\u200e\u200f\u00ad")


def normalize_name(name: str) -> str:
    """Return the display form of `name`: NFC, with single spaces and no invisible characters."""
    return " ".join(unicodedata.normalize("NFC", name.translate(_INVISIBLE_CHARACTERS)).split())


def compute_name_key(name: str) -> str:
    """Return a key that is equal for names that differ only in case, spacing, apostrophe or Unicode form."""
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", normalize_name(name)).casefold())
    return "".join(folded.replace("\u2019", "'").split())


def list_inverted_names(name: str) -> list[str]:
    """Return `Grace Hopper` for `Hopper, Grace`. For a name with no comma, return every possible surname-first form."""
    if "," in name:
        return [" ".join(reversed(name.split(",", 1)))]
    words = name.split()
    return [f"{' '.join(words[index:])}, {' '.join(words[:index])}" for index in range(1, len(words))]
