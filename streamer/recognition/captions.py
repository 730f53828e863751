"""Stores the captions that OCR has read, and decides which person each means."""

import base64
from collections import defaultdict
from collections.abc import Iterable, Mapping

from streamer.hints.name_matching import fold_text
from streamer.library import captions, hints, people, tracks
from streamer.library.captions import Caption
from streamer.library.database import Transaction
from streamer.library.sources import SourceRow
from streamer.protocol import replies

# The longest pause within one caption, and between two credits of a sequence.
MAX_CONTINUATION_GAP_S = 2.5
MAX_CREDIT_GAP_S = 10.0


def store_captions(tx: Transaction, source: SourceRow, new_captions: list[Caption]) -> None:
    """Store `new_captions` of `source`, which are in order of time, and their mentions."""
    visible_ids = {track["id"] for track in tracks.get_visible_tracks(tx, [item.track_id for item in new_captions])}
    text_ids = []
    for caption in new_captions:
        if caption.track_id in visible_ids and not captions.is_caption_forgotten(tx, caption.name):
            is_video = source.kind == "video"
            text_ids += _add_video_caption(tx, source.id, caption) if is_video else [captions.add_caption(tx, caption)]
    resolve_captions(tx, text_ids, {})


def _add_video_caption(tx: Transaction, source_id: int, caption: Caption) -> list[int]:
    """Store `caption` unless it has outlasted a cut. Return the text ids of the captions that changed."""
    credit_ids, sequence_ids = [], []
    recent = captions.get_recent_captions(tx, source_id, caption.time_s - MAX_CREDIT_GAP_S, caption.track_id)
    for text_id, other in recent.items():
        gap_s, is_same_track = caption.time_s - other.end_s, other.track_id == caption.track_id
        if fold_text(other.name) != fold_text(caption.name):
            if gap_s > 0 and caption.is_plausible and other.is_plausible and is_same_track:
                credit_ids.append(text_id)
            elif gap_s > 0 and caption.is_bare and other.is_bare:
                sequence_ids.append(text_id)
        elif is_same_track:
            caption = caption._replace(is_repeated=gap_s > MAX_CREDIT_GAP_S)
        elif gap_s <= MAX_CONTINUATION_GAP_S and captions.find_next_cut(tx, source_id, other.time_s) <= caption.time_s:
            captions.extend_caption(tx, text_id, caption.end_s)
            return []
    text_id = captions.add_caption(tx, caption)
    if sequence_ids:
        captions.mark_uncertain(tx, [text_id, *sequence_ids])
    if credit_ids:
        captions.mark_credits(tx, [text_id, *credit_ids])
    return [text_id, *sequence_ids, *credit_ids]


def resolve_captions(tx: Transaction, text_ids: Iterable[int], pending_ids_by_name: Mapping[str, int]) -> list[int]:
    """Store the mentions of the captions among `text_ids`, and return the ids of those whose mentions changed.

    A certain caption with an established name labels its track. Any other mention is ambiguous: it is asked about,
    and labels only once it recurs with the same face.

    Args:
        tx: The open transaction.
        text_ids: Texts of any type.
        pending_ids_by_name: People whose first answer is not stored yet.
    """
    if not (captions_by_id := captions.get_captions(tx, text_ids)):
        return []
    ids_by_name = people.get_ids_by_name(tx) | dict(pending_ids_by_name)
    ids_by_key, ids_by_short_key = defaultdict(set), defaultdict(set)
    for name, person_id in ids_by_name.items():
        keys = captions.list_name_keys(name)
        ids_by_key[keys[0]].add(person_id)
        ids_by_short_key[keys[-1]].add(person_id)
    changed_ids = []
    for text_id, caption in captions_by_id.items():
        keys = captions.list_name_keys(caption.name)
        mentions, introduces = {}, False
        if caption.is_credit:
            pass
        elif person_ids := ids_by_key.get(keys[0]):
            mentions = dict.fromkeys(person_ids, not caption.is_certain or len(person_ids) > 1)
        elif caption.is_plausible:
            # Two different middle names are two people.
            person_ids = (ids_by_key if len(keys) > 1 else ids_by_short_key).get(keys[-1])
            if introduces := not person_ids:
                person_ids = {people.find_by_external_name(tx, caption.name) or people.create_person(tx, caption.name)}
            mentions = dict.fromkeys(person_ids or (), not (introduces and caption.is_certain and caption.is_repeated))
        if hints.set_mentions(tx, text_id, mentions, introduces=introduces):
            changed_ids.append(text_id)
    return changed_ids


def serialize_evidence(tx: Transaction, track_id: int, person_id: int) -> replies.Caption | None:
    """Return the caption that names `person_id` on `track_id` or in its group, in the protocol's shape, or None."""
    if (evidence := captions.find_evidence(tx, track_id, person_id)) is None:
        return None
    source_id, caption = evidence
    return replies.Caption(
        text=caption.line,
        jpeg=base64.b64encode(caption.jpeg).decode(),
        track=caption.track_id,
        source=source_id,
        time_s=round(caption.time_s, 3),
    )
