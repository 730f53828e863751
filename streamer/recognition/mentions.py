"""Keeps the stored mentions consistent with the stored texts and the known names."""

from streamer.hints.name_matching import NameMatcher, build_search_keys
from streamer.library import captions, hints, people
from streamer.library.database import Transaction
from streamer.recognition.captions import resolve_captions
from streamer.recognition.predictor import Predictor
from streamer.recognition.speakers import list_label_keys, resolve_speakers


class MentionIndex:
    """Records which known names each text mentions. It caches a `NameMatcher` of all known names."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor
        self._matcher: NameMatcher | None = None

    def invalidate_matcher(self) -> None:
        """Discard the cached matcher, because a name in it is gone or means another person."""
        self._matcher = None

    def index_text(self, tx: Transaction, text_id: int, text: str) -> None:
        """Store the mentions in a new text."""
        self._update_mentions(tx, text_id, text, {})

    def add_name(self, tx: Transaction, name: str, person_id: int) -> None:
        """Add the `name` of a new person to the cached matcher. Follow it with `index_new_names`."""
        if self._matcher:
            self._matcher.add_name(name, person_id)
            tx.on_rollback(self.invalidate_matcher)

    def index_new_names(self, tx: Transaction, ids_by_name: dict[str, int]) -> None:
        """Search the stored texts for new people. The answer that makes them known need not be stored yet."""
        self._rematch_texts(tx, list(ids_by_name), ids_by_name)

    def reindex_names(self, tx: Transaction, names: list[str]) -> None:
        """Update the texts that may mention `names`, which were deleted or now mean another person."""
        self.invalidate_matcher()
        self._rematch_texts(tx, names, {})

    def remove_unknown_people(self, tx: Transaction, person_ids: list[int]) -> None:
        """Remove the mentions of those `person_ids` that are no longer known, having lost their last annotation."""
        unknown_names = {
            person_id: name
            for person_id, name in people.get_names(tx, person_ids).items()
            if people.find_person_id(tx, name, include_former=True) is None
        }
        if unknown_names:
            # No text mentions most such names, and leaving those out avoids a search.
            names = [
                name for person_id, name in unknown_names.items() if hints.list_mentioning_text_ids(tx, [person_id])
            ]
            self.reindex_names(tx, names)

    def _rematch_texts(self, tx: Transaction, names: list[str], pending_ids_by_name: dict[str, int]) -> None:
        texts = hints.search_texts(tx, sorted({key for name in names for key in build_search_keys(name)}))
        caption_ids = captions.get_captions(tx, texts).keys()
        texts = {text_id: text for text_id, text in texts.items() if text_id not in caption_ids}
        changed_ids = resolve_captions(tx, caption_ids, pending_ids_by_name)
        changed_ids += [
            text_id for text_id, text in texts.items() if self._update_mentions(tx, text_id, text, pending_ids_by_name)
        ]
        origins = hints.list_speaker_origins(tx, {key for name in names for key in list_label_keys(name)})
        changed_ids += resolve_speakers(tx, origins, pending_ids_by_name)
        self._predictor.sync_hints(tx, hints.list_source_ids(tx, changed_ids))

    def _update_mentions(self, tx: Transaction, text_id: int, text: str, pending_ids_by_name: dict[str, int]) -> bool:
        """Store the mentions in `text`, and return True if they changed."""
        if self._matcher is None:
            self._matcher = NameMatcher(people.get_ids_by_name(tx) | pending_ids_by_name)
            tx.on_rollback(self.invalidate_matcher)
        return hints.set_mentions(tx, text_id, dict(self._matcher.find_mentions(text)))
