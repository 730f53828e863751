"""Finds the speaker labels in subtitle cues: `NAME:`, `[Name]`, `(Name)`, WebVTT voices and ASS actors."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from models.learning.interface import TimeRange
from streamer.hints.name_lists import load_name_lists
from streamer.hints.name_matching import fold_text
from streamer.hints.speaker_vocabulary import (
    LOWERCASE_PARTICLES,
    OFF_SCREEN_WORDS,
    PHRASE_WORDS,
    ROLE_MODIFIERS,
    ROLE_SURNAMES,
    ROLE_WORDS,
    SOUND_WORDS,
)
from streamer.hints.vocabulary import DATES_AND_TOPONYMS, TITLES
from streamer.protocol.names import compute_name_key, normalize_name

if TYPE_CHECKING:
    from streamer.media.subtitles import Cue

MAX_LABEL_WORDS = 4
# Subtitles for the deaf label a speaker mainly where the picture does not show them. They have fewer labels than this.
MIN_LABELED_FRACTION = 0.2

_SECOND_SPEAKER = r"(?<=[.!?…]) (?=[-‐-―])"  # Precedes the dash of a second speaker within one line.
_LINE_START = rf"(?:^|{_SECOND_SPEAKER})[-‐-―>♪#\s]{{0,9}}"
_QUALIFIER = r"(?:[(\[](?P<qualifier>[^()\[\]\n]{1,60})[)\]])"
_LEADING_SOUND = r"(?:[(\[][^()\[\]\n]{1,60}[)\]] ?)"
_COLON_LABEL = re.compile(
    rf"{_LINE_START}{_LEADING_SOUND}?(?P<label>(?:(?!{_SECOND_SPEAKER})[^():：\[\]\n]){{1,60}})"
    rf"{_QUALIFIER}? ?[:：](?![/\d])",
    re.MULTILINE,
)
# A speaker's brackets are followed by dialogue. A sound's may stand alone.
_BRACKET_LABEL = re.compile(
    rf"{_LINE_START}\[(?P<label>[^()\[\]\n]{{1,60}}){_QUALIFIER}?\](?=:?\s*[^-\s\[♪])", re.MULTILINE
)
_PARENTHESIS_LABEL = re.compile(
    rf"{_LINE_START}\((?P<label>[^()\[\]\n]{{1,60}}){_QUALIFIER}?\)(?=\s*[^-\s(♪])", re.MULTILINE
)
_VOICE_LABEL = re.compile(rf"(?P<label>[^()\[\]]{{1,60}}){_QUALIFIER}?\s*")
_SOUND_DESCRIPTION = re.compile(r"\[[^\[\]]*\]|\([^()]*\)")
_NON_NAME_CHARACTER = re.compile(r"[\d!\"#$%&*+/;<=>?@\\^_{|}~¡¿…。、！？�]|['\u2019]s\b|\.\.", re.IGNORECASE)
_INFLECTION = re.compile(r"(s|es|ed|d|ing|ly)$")
# English verbs and adverbs, as in [Gargles].
_VERB_FORM = re.compile(r"\w{3,}([^aiosuy]s|ing|([dghkmpstw]|[cstv]e|[au]l|ri)ly|[^r]ed)")
_SURNAME_PREFIX = re.compile(r"\b(?:Ma?c|D[ei]|L[ae])(?=[A-Z]{2})")  # Uppercase labels keep its case: McCOY.
_NAME_WITH_ROLE = re.compile(r"([^, ]+ [^,]+), (.+)")  # As in broadcast transcripts: ADA LOVELACE, MATHEMATICIAN.


class _Notation(Enum):
    COLON = auto()
    BRACKETS = auto()
    PARENTHESES = auto()
    VOICE = auto()


_SOUND_NOTATIONS = (_Notation.BRACKETS, _Notation.PARENTHESES)


class _Label(NamedTuple):
    name: str
    may_be_dialogue: bool  # "Fun Fact: ..." and "Ada Lovelace: ..." have the same form.


class Speaker(NamedTuple):
    """A name, and the cues that it labels."""

    name: str
    time_ranges: tuple[TimeRange, ...]
    is_uncertain: bool  # The label may mark the speaker as off screen.


def find_speakers(cues: Sequence[Cue]) -> list[Speaker]:
    """Return the named speakers of one subtitle track, by first occurrence. Roles and sound cues are omitted."""
    occurrences_by_key: defaultdict[str, list[tuple[_Label, TimeRange]]] = defaultdict(list)
    dialogue_count = labeled_count = 0
    for cue in cues:
        matches = list(_match_labels(cue))
        labels = [label for notation, match in matches if (label := _parse_label(notation, *match.group(1, 2)))]
        dialogue_count += any(map(str.isalpha, _SOUND_DESCRIPTION.sub("", cue.text)))
        labeled_count += bool(labels) or any(notation not in _SOUND_NOTATIONS for notation, _ in matches)
        for label in labels:
            occurrences_by_key[compute_name_key(label.name)].append((label, (cue.start_s, cue.end_s)))
    is_sparse = labeled_count < MIN_LABELED_FRACTION * dialogue_count
    speakers = []
    for occurrences in occurrences_by_key.values():
        own_labels, time_ranges = zip(*occurrences, strict=True)
        if _is_speaker(own_labels, is_sparse=is_sparse):
            speakers.append(Speaker(own_labels[0].name, tuple(sorted(set(time_ranges))), is_uncertain=is_sparse))
    return speakers


def _is_speaker(labels: Sequence[_Label], *, is_sparse: bool) -> bool:
    """Return whether `labels`, the occurrences of one label, name a speaker. `is_sparse`: few cues have any label.

    The name lists are slow to load, so they decide only what notation and recurrence leave open.
    """
    keys = list(map(fold_text, labels[0].name.split()))
    is_recurring, may_be_dialogue = len(labels) > 1, all(label.may_be_dialogue for label in labels)

    def is_unlisted_name() -> bool:
        return load_name_lists().common_words.isdisjoint(keys)

    if is_sparse and not is_recurring:
        return not may_be_dialogue and _is_listed_name(keys)
    if is_sparse:
        return _is_listed_name(keys) or (not may_be_dialogue and is_unlisted_name())
    if is_recurring:
        return True
    if may_be_dialogue:
        return _is_listed_name(keys) or (len(keys) > 1 and is_unlisted_name())
    is_enumerated = len(keys[-1]) == 1 and keys[-1].isascii()  # PLAN B
    return not is_enumerated and "".join(keys) not in DATES_AND_TOPONYMS


def find_undecodable_label(cues: Sequence[Cue]) -> str | None:
    """Return the first label in `cues` that has a byte that is not UTF-8, or None."""
    labels = (
        match["label"] for cue in cues if "�" in cue.text + "".join(cue.voices) for _, match in _match_labels(cue)
    )
    return next((label for label in labels if "�" in label and len(label.split()) <= MAX_LABEL_WORDS), None)


def _match_labels(cue: Cue) -> Iterator[tuple[_Notation, re.Match[str]]]:
    yield from ((_Notation.VOICE, match) for voice in cue.voices if (match := _VOICE_LABEL.fullmatch(voice)))
    yield from ((_Notation.COLON, match) for match in _COLON_LABEL.finditer(cue.text))
    yield from ((_Notation.BRACKETS, match) for match in _BRACKET_LABEL.finditer(cue.text))
    yield from ((_Notation.PARENTHESES, match) for match in _PARENTHESIS_LABEL.finditer(cue.text))


@lru_cache(maxsize=1024)
def _parse_label(notation: _Notation, text: str, qualifier: str | None) -> _Label | None:
    """Return the label that `text` is, or None if it is no name or if `qualifier` puts the speaker off screen."""
    name = normalize_name(text)
    is_uppercase = _SURNAME_PREFIX.sub("", name).isupper()
    if is_uppercase and (match := _NAME_WITH_ROLE.fullmatch(name)):
        name, qualifier = match[1], f"{match[2]} {qualifier or ''}"
    words = name.split()
    keys = [key for word in words if (key := fold_text(word))]
    if not 0 < len(keys) == len(words) <= MAX_LABEL_WORDS or _NON_NAME_CHARACTER.search(name):
        return None
    if ("," in name and notation is not _Notation.VOICE) or any(len(word) > 5 and word[-1] == "." for word in words):
        return None
    if PHRASE_WORDS.intersection(keys) or _is_role(keys):
        return None
    if OFF_SCREEN_WORDS.intersection(map(fold_text, [*words, *re.split(r"[\s,-]", qualifier or "")])):
        return None
    if any(map(_is_sound, keys if notation in _SOUND_NOTATIONS else keys[:1] * (len(keys) == 1))):
        return None
    has_lowercase_word = any(word[0].islower() and word not in LOWERCASE_PARTICLES for word in words)
    if notation is not _Notation.VOICE and has_lowercase_word and not (notation is _Notation.COLON and name.islower()):
        return None
    is_verb_form = notation is _Notation.BRACKETS and bool(_VERB_FORM.fullmatch(keys[-1]))
    needs_listed_name = notation is _Notation.PARENTHESES or (notation is _Notation.COLON and name.islower())
    if (is_verb_form or needs_listed_name) and not _is_listed_name(keys):
        return None
    if is_uppercase or name.islower():
        name = _SURNAME_PREFIX.sub(r"\g<0>\0", name).title().replace("\0", "")
    return _Label(name, may_be_dialogue=notation is _Notation.COLON and not is_uppercase)


def _is_role(keys: list[str]) -> bool:
    """Return True if the folded words `keys` end in a role, unless that is a surname after a given name."""
    # A trailing letter numbers a role, as in SPEAKER A.
    head_key = next((key for key in reversed(keys) if len(key) > 1 or not key.isascii()), None)
    if head_key is None:
        return True
    if len(keys) == 2 and head_key in ROLE_SURNAMES and keys[0] not in ROLE_WORDS | ROLE_MODIFIERS:
        return keys[0] not in load_name_lists().given_names
    return not ROLE_WORDS.isdisjoint([head_key, head_key.removesuffix("s")])


def _is_listed_name(keys: Sequence[str]) -> bool:
    """Return True if the folded words `keys` are a listed name, or start with a title or a listed given name."""
    lists = load_name_lists()
    first_key, *other_keys = keys
    if not other_keys:
        is_listed = first_key in lists.given_names or first_key in lists.surnames
        return is_listed and first_key not in DATES_AND_TOPONYMS
    starts_like_name = first_key in lists.given_names or first_key in TITLES
    return starts_like_name and len(keys[-1]) > 1 and lists.common_words.isdisjoint(other_keys)


def _is_sound(key: str) -> bool:
    stem = _INFLECTION.sub("", key)
    undoubled_stem = re.sub(r"(.)\1$", r"\1", stem)
    return not SOUND_WORDS.isdisjoint([key] if stem == key else [key, stem, stem + "e", undoubled_stem])
