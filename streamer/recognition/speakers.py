"""Decides which person each stored speaker label means, and introduces the people that the library lacks."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache

from streamer.hints.name_matching import fold_text
from streamer.hints.texts import TextType
from streamer.library import hints, people
from streamer.library.database import Transaction

# The known people are the cast of a file if they match this many of its labels, with half of the labeled cues.
MIN_CAST_SIZE = 2


@lru_cache(maxsize=1 << 16)
def list_label_keys(name: str) -> frozenset[str]:
    """Return the folded labels that may stand for `name`: all of it, its first word and its last word."""
    words = name.split()
    return frozenset(map(fold_text, [name, *words[:1], *words[-1:]]))


def resolve_speakers(tx: Transaction, origins: Iterable[str], pending_ids_by_name: Mapping[str, int]) -> list[int]:
    """Store the mentions of the speaker labels of `origins`, and return the ids of the texts whose mentions changed.

    A label means the person with that name, or else those whose first or last name it is, or else a new person. A
    film's JOHN need not be the user's John Smith, so a partial name only suggests unless the file has the known cast.

    Args:
        tx: The open transaction.
        origins: The origins of the texts, one per subtitle file or video.
        pending_ids_by_name: People whose first answer is not stored yet.
    """
    labels_by_origin = [labels for origin in origins if (labels := hints.list_speaker_texts(tx, origin))]
    if not labels_by_origin:
        return []
    ids_by_name = people.get_ids_by_name(tx) | dict(pending_ids_by_name)
    established_ids = set(ids_by_name.values())
    ids_by_key, ids_by_full_key = defaultdict(set), defaultdict(set)
    for name, known_id in ids_by_name.items():
        ids_by_full_key[fold_text(name)].add(known_id)
        for key in list_label_keys(name):
            ids_by_key[key].add(known_id)

    changed_ids = []
    for labels in labels_by_origin:
        cast_counts = [cue_count for _, _, label, cue_count in labels if fold_text(label) in ids_by_key]
        total_count = sum(cue_count for *_, cue_count in labels)
        has_known_cast = len(cast_counts) >= MIN_CAST_SIZE and 2 * sum(cast_counts) >= total_count
        for text_id, text_type, label, _ in labels:
            key, person_id = fold_text(label), people.find_by_external_name(tx, label)
            is_ambiguous, introduces = text_type == TextType.UNCERTAIN_SPEAKER, False
            if person_id not in established_ids and key in ids_by_key:
                person_ids = ids_by_full_key.get(key) or ids_by_key[key]
                is_partial = key not in ids_by_full_key and not has_known_cast
                is_ambiguous |= is_partial or len(person_ids) > 1
            else:
                person_ids, introduces = {person_id or people.create_person(tx, label)}, True
            if hints.set_mentions(tx, text_id, dict.fromkeys(person_ids, is_ambiguous), introduces=introduces):
                changed_ids.append(text_id)
    return changed_ids
