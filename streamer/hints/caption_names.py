"""Extracts a person's name from one line of text on screen."""

import re
import unicodedata
from typing import NamedTuple

from streamer.hints.caption_vocabulary import NON_NAME_WORDS, POSTNOMINALS, ROLE_SUFFIX
from streamer.hints.name_lists import load_name_lists, normalize_romanization
from streamer.hints.name_matching import fold_text, tokenize_text
from streamer.hints.speaker_vocabulary import LOWERCASE_PARTICLES, ROLE_WORDS
from streamer.hints.vocabulary import AMBIGUOUS_WORDS, TITLES
from streamer.protocol.names import normalize_name

MAX_NAME_WORDS = 5
MAX_WORD_CHARS = 24
MAX_ROLE_WORDS = 5

_LEADING_SYMBOLS = re.compile(r"^[^\w\"'“„«‘#@©(\[]+")
# What separates a name from a role, a party or pronouns.
_SEPARATOR = re.compile(r"\s*[,|(（\[•·/–—]\s*|\s+-\s*|-\s+|\s+[Il]\s+(?=\w\w)")
_WORD = re.compile(r"(?:[^\W\d_]\.)+|(?:[JS][Rr]|S[Tt])\.|[^\W\d_]+(?:[-'’][^\W\d_]+)*")
_HAN_NAME = re.compile(r"([\u4e00-\u9fff々]{1,3} ?[\u3041-\u30ff\u4e00-\u9fff々]{1,3}?)(?:さん|氏|先生|女士)?")
_GENERATIONS = ("II", "III", "IV")


class CaptionName(NamedTuple):
    """Text that is shaped like a name.

    Attributes:
        name: Without titles and roles, and not in all capitals.
        is_plausible: Whether its words are those of names. Otherwise it counts only if the library has that name.
    """

    name: str
    is_plausible: bool

    @property
    def is_mononym(self) -> bool:
        return " " not in self.name and not _HAN_NAME.fullmatch(self.name)


def parse_caption_name(line: str, next_line: str = "") -> CaptionName | None:
    """Return the name with which `line` starts, or None if `line` is a sentence, a headline or a list of people.

    A role in `next_line`, which is the line below, makes an unlisted name plausible.
    """
    head, *qualifiers = _SEPARATOR.split(_LEADING_SYMBOLS.sub("", normalize_name(line)))
    if match := _HAN_NAME.fullmatch(head):
        return CaptionName(match[1], _is_han_name(match[1].replace(" ", "")))
    head_words = re.sub(r"(?<=\.)(?=\w\w)", " ", head).split()
    words = _strip_affixes(head_words)
    if not 0 < len(words) <= MAX_NAME_WORDS or not all(map(_is_name_word, words)) or len(words[-1].strip(".")) < 2:
        return None
    if words[0].islower() or any(fold_text(word) in NON_NAME_WORDS for word in words if not _is_initial(word)):
        return None
    if _is_role_word(fold_text(words[-1])) and fold_text(words[-1]) not in load_name_lists().surnames:
        return None
    if qualifiers and (qualifiers[-1].endswith(("!", "?")) or _starts_with_full_name(qualifiers[0])):
        return None
    name = " ".join(_capitalize_word(word, is_inner=0 < index < len(words) - 1) for index, word in enumerate(words))
    has_role = words[0] != head_words[0] or any(map(_is_role, [*qualifiers, next_line]))
    return CaptionName(name, _has_name_words(words) or (has_role and _has_only_rare_words(words)))


def _is_role_word(key: str) -> bool:
    return key in ROLE_WORDS or (key in TITLES and len(key) > 3) or bool(ROLE_SUFFIX.search(key))


def _is_role(text: str) -> bool:
    keys = [token.text for token in tokenize_text(text)]
    return len(keys) <= MAX_ROLE_WORDS and any(
        (key in TITLES and len(key) > 4) or ROLE_SUFFIX.search(key) for key in keys
    )


def _has_only_rare_words(words: list[str]) -> bool:
    """Return True for two words, besides initials and particles, that are no role, toponym or common word."""
    keys = [fold_text(word) for word in words if not _is_initial(word) and word.lower() not in LOWERCASE_PARTICLES]
    common_words = load_name_lists().common_words
    return len(keys) == 2 and not any(
        key in common_words or key in AMBIGUOUS_WORDS or _is_role_word(key) for key in keys
    )


def _strip_affixes(words: list[str]) -> list[str]:
    """Remove leading titles, and trailing degrees and the acronym of a party."""
    while len(words) > 2 and fold_text(words[0]) in TITLES:
        words = words[1:]
    while len(words) > 2 and words[-1] not in _GENERATIONS:
        is_acronym = words[-1].isupper() and len(words[-1]) <= 4 and not words[-2].isupper()
        if not is_acronym and fold_text(words[-1]) not in POSTNOMINALS:
            break
        words = words[:-1]
    return words


def _is_name_word(word: str) -> bool:
    is_capitalized = not word.islower() or word in LOWERCASE_PARTICLES or word == "y"
    return is_capitalized and len(word) <= MAX_WORD_CHARS and bool(_WORD.fullmatch(word))


def _is_initial(word: str) -> bool:
    return word.endswith(".") and word.isupper()


def _is_given_name(word: str) -> bool:
    lists, key = load_name_lists(), fold_text(word)
    is_romanized = (
        len(key) > 3 and key not in lists.common_words and normalize_romanization(key) in lists.cyrillic_given_names
    )
    return is_romanized or key in lists.given_names or fold_text(word.partition("-")[0]) in lists.given_names


def _starts_with_full_name(text: str) -> bool:
    words = text.split()[:2]
    return len(words) == 2 and _is_given_name(words[0]) and fold_text(words[1]) in load_name_lists().surnames


def _has_name_words(words: list[str]) -> bool:
    """Return True for a given name and a surname. A third word must not make it a headline, as in ADA KING RESIGNS."""
    lists = load_name_lists()
    first_word, *others = [word for word in words if not _is_initial(word)] or [""]
    keys = [fold_text(word) for word in others if word.lower() not in LOWERCASE_PARTICLES and word not in _GENERATIONS]
    keys = [key for key in keys if key not in ("jr", "sr", "y")]
    if not keys:
        is_surname = len(words) > 1 and fold_text(first_word) in lists.surnames
        return is_surname or (_is_given_name(first_word) and fold_text(first_word) not in AMBIGUOUS_WORDS)
    if fold_text(first_word) in TITLES or not lists.common_words.isdisjoint(keys):
        return False
    if not _is_given_name(first_word):  # The surname may come first.
        return len(keys) == 1 and fold_text(first_word) in lists.surnames and keys[0] in lists.given_names
    is_middle_name = all(key in lists.given_names and key not in lists.surnames for key in keys[:-1])
    return is_middle_name or keys[-1] in lists.surnames


def _is_han_name(text: str) -> bool:
    """Return True for a two-character surname and a given name, or for a listed surname and a listed given name."""
    lists = load_name_lists()
    if unicodedata.normalize("NFKC", text[:2]) in lists.surnames:
        return len(text) > 2
    return text[0] in lists.surnames and len(text) <= 3 and all(char in lists.given_names for char in text[1:])


def _capitalize_word(word: str, *, is_inner: bool) -> str:
    if not word.replace("ß", "").isupper() or word in _GENERATIONS:
        return word
    if is_inner and word.lower() in LOWERCASE_PARTICLES:
        return word.lower()
    return re.sub(r"^Mc(\w)", lambda match: f"Mc{match[1].upper()}", word.title().replace("i\u0307", "i"))
