"""Finds the earlier answers that a new answer contradicts."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from streamer.library import annotations, people
from streamer.library.annotations import Annotation, AnnotationType
from streamer.library.database import ID_LIST, Transaction, encode_ids

# A must-link or cannot-link answer: the tracks of each of its annotation types.
type _Link = dict[str, set[int]]


@dataclass
class _TrackAnswers:
    """The answers that are in force on one track."""

    person_id: int | None = None  # None for a stranger.
    identity_answer_id: int | None = None  # The answer that gave the label, or marked the stranger.
    rejection_answer_ids: dict[int, int] = field(default_factory=dict)  # By person id.


def _fold_answers(tx: Transaction, track_ids: Iterable[int], before_id: int) -> defaultdict[int, _TrackAnswers]:
    merges = people.get_merges(tx)
    rows = tx.execute(
        f"""SELECT answer_id, track_id, type, person_id FROM active_annotations WHERE track_id IN {ID_LIST}
        AND +answer_id < ? AND (SELECT op FROM answers WHERE id = answer_id) != 'retain'
        ORDER BY answer_id, type DESC""",
        *(encode_ids(track_ids), before_id),
    )
    answers_by_track: defaultdict[int, _TrackAnswers] = defaultdict(_TrackAnswers)
    for answer_id, track_id, annotation_type, stored_person_id in rows:
        answers, person_id = answers_by_track[track_id], merges.get(stored_person_id, stored_person_id)
        if annotation_type in (AnnotationType.LABEL, AnnotationType.IGNORE):
            answers.person_id, answers.identity_answer_id = person_id, answer_id
            answers.rejection_answer_ids.pop(person_id, None)
        elif annotation_type == AnnotationType.REJECT:
            answers.rejection_answer_ids[person_id] = answer_id
            if answers.person_id == person_id:
                answers.person_id = answers.identity_answer_id = None
    return answers_by_track


def _get_links(tx: Transaction, track_ids: Iterable[int]) -> dict[int, _Link]:
    """Return the active must-link and cannot-link answers that involve `track_ids`, by answer id."""
    is_link = "+type IN ('must_link', 'cannot_link_first', 'cannot_link_second')"
    rows = tx.execute(
        f"""SELECT answer_id, type, track_id FROM annotations WHERE {is_link}
        AND answer_id IN (SELECT answer_id FROM active_annotations WHERE track_id IN {ID_LIST} AND {is_link})""",
        encode_ids(track_ids),
    )
    links: dict[int, _Link] = {}
    for answer_id, annotation_type, track_id in rows:
        links.setdefault(answer_id, defaultdict(set))[annotation_type].add(track_id)
    return links


def _find_violating_tracks(link: _Link, person_by_track: dict[int, int | None]) -> set[int]:
    """Return the tracks of `link` whose labels violate it."""
    same, first, second = (
        {track_id: person_id for track_id in link[annotation_type] if (person_id := person_by_track.get(track_id))}
        for annotation_type in ("must_link", "cannot_link_first", "cannot_link_second")
    )
    if len(set(same.values())) > 1:
        return set(same)
    return set(first | second) if set(first.values()) & set(second.values()) else set()


def _separates_linked_tracks(cannot_link: _Link, must_link: _Link) -> bool:
    return all(cannot_link[side] & must_link["must_link"] for side in ("cannot_link_first", "cannot_link_second"))


def _iterate_overridden(annotation: Annotation, earlier: _TrackAnswers) -> Iterator[int | None]:
    match annotation.type:
        case AnnotationType.LABEL if annotation.person_id not in (None, earlier.person_id):
            yield earlier.identity_answer_id
            yield earlier.rejection_answer_ids.get(annotation.person_id or 0)
        case AnnotationType.REJECT if annotation.person_id == earlier.person_id:
            yield earlier.identity_answer_id
        case AnnotationType.IGNORE | AnnotationType.HIDE if earlier.person_id:
            yield earlier.identity_answer_id


def find_contradicted_ids(tx: Transaction, answer_id: int) -> set[int]:
    """Return the answers that the annotations of the latest answer, `answer_id`, contradict."""
    merges = people.get_merges(tx)
    new_annotations = [
        annotation._replace(person_id=merges.get(annotation.person_id or 0, annotation.person_id))
        for annotation in annotations.list_annotations(tx, answer_id)
    ]
    if any(annotation.type == AnnotationType.CREATE for annotation in new_annotations):
        return set()
    track_ids = {annotation.track_id for annotation in new_annotations}
    links = _get_links(tx, track_ids)
    earlier = _fold_answers(tx, track_ids.union(*(ids for link in links.values() for ids in link.values())), answer_id)
    new_link = links.pop(answer_id, defaultdict(set))

    answer_ids: set[int | None] = set()
    person_by_track = {track_id: answers.person_id for track_id, answers in earlier.items()}
    labeled_ids = set()
    for annotation in new_annotations:
        answer_ids.update(_iterate_overridden(annotation, earlier[annotation.track_id]))
        if annotation.type == AnnotationType.LABEL:
            person_by_track[annotation.track_id] = annotation.person_id
            labeled_ids.add(annotation.track_id)
    answer_ids.update(
        earlier[track_id].identity_answer_id for track_id in _find_violating_tracks(new_link, person_by_track)
    )
    answer_ids.update(
        link_id
        for link_id, link in links.items()
        if _separates_linked_tracks(link, new_link)
        or _separates_linked_tracks(new_link, link)
        or labeled_ids & _find_violating_tracks(link, person_by_track)
    )
    return set(filter(None, answer_ids))


def find_separating_ids(tx: Transaction, first_id: int, second_id: int) -> set[int]:
    """Return the answers that distinguish the unmerged people `first_id` and `second_id`, which a merge contradicts."""
    person_ids = {first_id, second_id}
    row_ids = [row_id for person_id in person_ids for row_id in people.list_with_merged(tx, person_id)]
    earlier = _fold_answers(tx, annotations.list_annotated_track_ids(tx, row_ids), before_id=2**63 - 1)
    labeled = {track_id: answers for track_id, answers in earlier.items() if answers.person_id in person_ids}
    merged_labels: dict[int, int | None] = dict.fromkeys(labeled, first_id)
    return {
        answer_id
        for answers in labeled.values()
        for person_id, answer_id in answers.rejection_answer_ids.items()
        if person_id in person_ids
    } | {link_id for link_id, link in _get_links(tx, labeled).items() if _find_violating_tracks(link, merged_labels)}
