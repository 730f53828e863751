"""Tokenizes text and finds known names in it, regardless of case, accents and separators."""

import itertools
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from enum import IntEnum
from typing import NamedTuple

from streamer.hints.vocabulary import AMBIGUOUS_WORDS, NAME_PARTICLES, TOPONYM_PREFIXES, TOPONYM_SUFFIXES

# A name part, such as a first name, that more people share matches none of them.
MAX_PEOPLE_PER_NAME_PART = 4
# A name of up to this length occurs by chance inside ids, and inside words of scripts without spaces.
MAX_SHORT_NAME_CHARS = 3
# A concatenated name of up to this length is ambiguous: "anna" need not be "An Na", but "adalovelace" is unique.
MAX_SHORT_CONCATENATION_CHARS = 5

# Accents, Hebrew and Arabic vowel points, and invisible joiners. Other marks are part of their script's spelling.
_IGNORED_MARKS = re.compile(
    "[\u0300-\u036f\u0591-\u05bd\u0610-\u061a\u0640\u064b-\u065f\u00ad\u200c\u200d\ufe00-\ufe0f]"
)
# Letters that Unicode normalization does not decompose.
_BASE_LETTERS = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "ı": "i", "æ": "ae", "œ": "oe", "þ": "th"}
)  # fmt: skip
_DIGRAPHS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa"})
_APOSTROPHES = "'\u2019\u02bc`"
# Affixes that do not start a new token: Donald must not match McDonald, nor Angelo D'Angelo, nor Don don't.
_BOUND_AFFIX = re.compile(
    rf"(?<![A-Z])(?:Ma?c|D[eiu]|L[ae]|[OD][{_APOSTROPHES}])[A-Z](?=[a-z])|(?<=[a-z])n[{_APOSTROPHES}]t\b"
)
_UNSPACED_SCRIPTS = ("HIRAGANA", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")
# Matches one token in a string of character classes (see `_classify_character`).
_TOKEN_PATTERN = re.compile(r"[HS]m*|K[Km]*|c[cm]*|d+|U+(?!l)|U?l[lm]*")


class Token(NamedTuple):
    """A word, or one character of a script without spaces.

    Attributes:
        text: The token without case or accents.
        character_class: The class of its first character (see `_classify_character`).
        follows_separator: False if only a capital, a digit, an apostrophe or a change of script starts the token.
    """

    text: str
    character_class: str
    follows_separator: bool


class Mention(NamedTuple):
    """A person who is named in a text. An ambiguous mention only makes a suggestion."""

    person_id: int
    ambiguous: bool


class _NameForm(IntEnum):
    """Ways to write a name. Of two overlapping matches, the one with the lower value wins."""

    FULL = 0
    SURNAME_FIRST = 1
    NO_MIDDLE_NAME = 2
    MONONYM = 3
    PART = 4


class _NameMatch(NamedTuple):
    form: _NameForm
    key: str
    start_index: int  # of the first token
    end_index: int  # exclusive


class _LazyTranslationTable(dict[int, str]):
    """A table for `str.translate` that computes each entry on first use."""

    def __init__(self, translate_character: Callable[[str], str]) -> None:
        self._translate_character = translate_character

    def __missing__(self, code_point: int) -> str:
        self[code_point] = self._translate_character(chr(code_point))
        return self[code_point]


def _classify_character(character: str) -> str:
    """Return the one-character class of `character`.

    The classes are U (uppercase), l (lowercase), c (caseless), d (digit), m (mark), K (Katakana), H (Han or Hangul),
    S (another script without spaces), an apostrophe, and a space for any separator.
    """
    if character in _APOSTROPHES:
        return "'"
    category, unicode_name = unicodedata.category(character), unicodedata.name(character, "")
    if category[0] != "L":
        return {"M": "m", "N": "d"}.get(category[0], " ")
    if unicode_name.startswith("KATAKANA"):
        return "K"
    if unicode_name.startswith(("CJK", "IDEOGRAPHIC", "HANGUL")):
        return "H"
    if unicode_name.startswith(_UNSPACED_SCRIPTS):
        return "S"
    return "U" if character.isupper() else "l" if character.islower() else "c"


_CHARACTER_CLASSES = _LazyTranslationTable(_classify_character)
_BOUNDARY_TOKEN = Token("", " ", True)


def _join_affix(match: re.Match[str]) -> str:
    letters = "".join(letter for letter in match[0] if letter not in _APOSTROPHES)
    return letters[0] + letters[1:].lower()


def tokenize_text(text: str) -> list[Token]:
    """Split `text` into tokens. In a script without spaces each character is one, since a name may start anywhere."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", _IGNORED_MARKS.sub("", unicodedata.normalize("NFKD", text)))
    text = _BOUND_AFFIX.sub(_join_affix, text)
    character_classes = text.translate(_CHARACTER_CLASSES)
    tokens, end = [], 0
    for match in _TOKEN_PATTERN.finditer(character_classes):
        start = match.start()
        follows_separator = not end or " " in character_classes[end:start]
        end = match.end()
        tokens.append(
            Token(text[start:end].casefold().translate(_BASE_LETTERS), character_classes[start], follows_separator)
        )
    return tokens


def fold_text(text: str) -> str:
    """Return only the letters and digits of `text`, without case or accents."""
    return "".join(token.text for token in tokenize_text(text))


def build_search_keys(name: str) -> list[str]:
    """Return substrings for a prefilter: `fold_text` of any text that mentions `name` contains one of them."""
    keys = {key for key, _ in _generate_keys(name)}
    return sorted(key for key in keys if not any(other_key != key and other_key in key for other_key in keys))


def list_full_name_keys(name: str) -> set[str]:
    """Return the folded spellings of the whole of `name`, such as with the surname first."""
    return {key for key, form in _generate_keys(name) if form != _NameForm.PART}


def list_phrase_keys(text: str, max_key_chars: int) -> set[str]:
    """Return the folded form of each run of tokens in `text` that has at most `max_key_chars` characters."""
    words, keys = [token.text for token in tokenize_text(text)], set[str]()
    for start_index in range(len(words)):
        phrases = itertools.accumulate(words[start_index : start_index + max_key_chars])
        keys.update(itertools.takewhile(lambda phrase: len(phrase) <= max_key_chars, phrases))
    return keys


class NameMatcher:
    """Finds mentions of known names in text.

    Args:
        person_id_by_name: The known names. Several may map to one person.
    """

    def __init__(self, person_id_by_name: Mapping[str, int]) -> None:
        self._person_ids_by_key: dict[str, dict[_NameForm, set[int]]] = {}
        self._max_key_length_by_initial: dict[str, int] = {}
        for name, person_id in person_id_by_name.items():
            self.add_name(name, person_id)

    def add_name(self, name: str, person_id: int) -> None:
        """Match `name`, in all its forms, as `person_id`."""
        for key, form in _generate_keys(name):
            self._person_ids_by_key.setdefault(key, {}).setdefault(form, set()).add(person_id)
            self._max_key_length_by_initial[key[0]] = max(self._max_key_length_by_initial.get(key[0], 0), len(key))

    def find_mentions(self, text: str) -> list[Mention]:
        """Return one mention per person in `text`, sorted by id. It is ambiguous only if every occurrence is."""
        is_ambiguous: dict[int, bool] = {}
        for line in text.splitlines() if self._person_ids_by_key else ():
            for mention in self._select_mentions(tokenize_text(line)):
                is_ambiguous[mention.person_id] = mention.ambiguous and is_ambiguous.get(mention.person_id, True)
        return [Mention(*item) for item in sorted(is_ambiguous.items())]

    def _select_mentions(self, tokens: list[Token]) -> Iterator[Mention]:
        """Resolve overlapping matches greedily, by form and then by length."""
        used_indices: set[int] = set()
        for match in sorted(self._find_matches(tokens), key=lambda match: (match.form, -len(match.key))):
            if used_indices.isdisjoint(token_indices := range(match.start_index, match.end_index)):
                used_indices.update(token_indices)
                person_ids = self._person_ids_by_key[match.key][match.form]
                if match.form != _NameForm.PART or len(person_ids) <= MAX_PEOPLE_PER_NAME_PART:
                    ambiguous = len(person_ids) > 1 or _is_ambiguous(match, tokens)
                    yield from (Mention(person_id, ambiguous) for person_id in person_ids)

    def _find_matches(self, tokens: list[Token]) -> Iterator[_NameMatch]:
        for start_index, first_token in enumerate(tokens):
            key, has_separator = "", False
            max_key_length = self._max_key_length_by_initial.get(first_token.text[0], 0)
            for last_index in range(start_index, len(tokens)):
                key += tokens[last_index].text
                if len(key) > max_key_length:
                    break
                # "Al ice" is not Alice, but a name in Han characters may be written with a space or without.
                has_separator |= (
                    last_index > start_index
                    and tokens[last_index].follows_separator
                    and first_token.character_class != "H"
                )
                if forms := self._person_ids_by_key.get(key):
                    allowed_forms = [form for form in forms if not has_separator or form < _NameForm.MONONYM]
                    if last_index == start_index and _NameForm.MONONYM in forms:
                        allowed_forms = [_NameForm.MONONYM]
                    if allowed_forms:
                        yield _NameMatch(min(allowed_forms), key, start_index, last_index + 1)


def _generate_keys(name: str) -> Iterator[tuple[str, _NameForm]]:
    """Yield the folded key of each form of `name`, both as given and with umlauts written as digraphs."""
    for spelling in {name, unicodedata.normalize("NFC", name).lower().translate(_DIGRAPHS)}:
        parts: list[str] = []
        for token in tokenize_text(spelling):
            parts.append(token.text if token.follows_separator else parts.pop() + token.text)
        yield from _generate_forms(parts)


def _generate_forms(parts: list[str]) -> Iterator[tuple[str, _NameForm]]:
    if len(parts) < 2:
        yield from ((part, _NameForm.MONONYM) for part in parts)
        return
    yield "".join(parts), _NameForm.FULL
    for rotation in range(1, len(parts)):
        yield "".join(parts[rotation:] + parts[:rotation]), _NameForm.SURNAME_FIRST
    if len(parts) > 2:
        yield parts[0] + parts[-1], _NameForm.NO_MIDDLE_NAME
    for part in parts:
        if not (_is_too_short(part) or part.isdigit() or part in AMBIGUOUS_WORDS or part in NAME_PARTICLES):
            yield part, _NameForm.PART


def _is_too_short(key: str) -> bool:
    return len(key) < (3 if key.isascii() else 2)


def _is_ambiguous(match: _NameMatch, tokens: list[Token]) -> bool:
    """Return True if the form of `match`, or its context in `tokens`, suggests that it may not be the person."""
    if match.form in (_NameForm.NO_MIDDLE_NAME, _NameForm.PART):
        return True
    if match.form != _NameForm.MONONYM:
        return match.end_index - match.start_index == 1 and len(match.key) <= MAX_SHORT_CONCATENATION_CHARS
    if match.key in AMBIGUOUS_WORDS or match.key.isdigit() or _is_too_short(match.key):
        return True
    previous_token = tokens[match.start_index - 1] if match.start_index else _BOUNDARY_TOKEN
    next_token = tokens[match.end_index] if match.end_index < len(tokens) else _BOUNDARY_TOKEN
    if previous_token.text in TOPONYM_PREFIXES or next_token.text in TOPONYM_SUFFIXES:
        return True
    token = tokens[match.start_index]
    is_inside_id = (
        previous_token.character_class == "d" and not token.follows_separator and token.character_class != "H"
    )
    is_inside_word = token.character_class == "S" and not (token.follows_separator and next_token.follows_separator)
    return len(match.key) <= MAX_SHORT_NAME_CHARS and (is_inside_id or is_inside_word)
