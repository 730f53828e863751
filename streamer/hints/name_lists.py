"""Lists of given names, surnames and common words in many languages, from Faker."""

import functools
import importlib
import pkgutil
import re
from collections.abc import Iterator
from typing import NamedTuple

from streamer.hints.name_matching import fold_text

_CYRILLIC_TO_LATIN = str.maketrans(
    dict(zip("абвгґдеєэзиіїыклмнопрстуфх", "abvggdeeeziiiiklmnoprstufh", strict=True))
    | {"ж": "zh", "ц": "ts", "ч": "ch", "ш": "sh", "щ": "shch", "ю": "iu", "я": "ia", "ь": "", "ъ": ""}
)
# The letters in which the romanizations of Cyrillic differ between languages.
_ROMANIZATION_VARIANTS = (
    ("w", "v"),
    ("x", "ks"),
    ("[yj]", "i"),
    ("^ie", "e"),
    ("sch", "sh"),
    ("[kc]?h", "g"),
    (r"(.)\1", r"\1"),
)


def normalize_romanization(key: str) -> str:
    """Return a form of the folded word `key` that is equal for Cyrillic and its usual romanizations."""
    key = key.translate(_CYRILLIC_TO_LATIN)
    for pattern, replacement in _ROMANIZATION_VARIANTS:
        key = re.sub(pattern, replacement, key)
    return key


class NameLists(NamedTuple):
    """Folded words from all of Faker's locales.

    Attributes:
        cyrillic_given_names: As `normalize_romanization` returns them.
        common_words: Frequent vocabulary, less the names.
    """

    given_names: frozenset[str]
    cyrillic_given_names: frozenset[str]
    surnames: frozenset[str]
    common_words: frozenset[str]


@functools.cache
def load_name_lists() -> NameLists:
    """Load the lists, once per process. It imports every locale, so only workers call it."""
    given_names = frozenset(_generate_words("person", ("first_names", "first_romanized_names")))
    surnames = frozenset(_generate_words("person", ("last_names", "last_romanized_names")))
    cyrillic_names = frozenset(normalize_romanization(key) for key in given_names if "а" <= key[:1] <= "ї")
    common_words = frozenset(_generate_words("lorem", ("word_list",))) - given_names - surnames
    return NameLists(given_names, cyrillic_names, surnames, common_words)


def _generate_words(provider_name: str, attribute_prefixes: tuple[str, ...]) -> Iterator[str]:
    package = importlib.import_module(f"faker.providers.{provider_name}")
    words: set[str] = set()
    for locale in pkgutil.iter_modules(package.__path__):
        for attribute, values in vars(importlib.import_module(f"{package.__name__}.{locale.name}").Provider).items():
            if attribute.startswith(attribute_prefixes) and isinstance(values, (tuple, list, dict)):
                words.update(values)
    return (word.lower() if word.isascii() and word.isalpha() else fold_text(word) for word in words)
