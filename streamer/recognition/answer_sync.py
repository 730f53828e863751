"""Propagates a change of the answer log to the mentions and the predictions."""

from dataclasses import dataclass

from streamer.library import annotations, hints, people, tracks
from streamer.library.annotations import Annotation
from streamer.library.database import Transaction
from streamer.recognition.mentions import MentionIndex
from streamer.recognition.predictor import LabelChanges, Predictor


@dataclass(frozen=True)
class AnswerSync:
    """The steps that answers, undo and redo share."""

    predictor: Predictor
    mention_index: MentionIndex

    def get_known_people(self, tx: Transaction, changed: list[Annotation]) -> dict[int, bool]:
        """Return whether each person of the tracks of `changed` is known, by id. Call it before the log changes."""
        track_ids = [annotation.track_id for annotation in changed]
        row_ids = annotations.list_annotated_person_ids(tx, track_ids)
        row_ids += filter(None, (prediction.person_id for prediction in tracks.get_predictions(tx, track_ids).values()))
        person_ids = {people.resolve_merges(tx, row_id) for row_id in set(row_ids)}
        return {person_id: people.is_established(tx, person_id) for person_id in person_ids}

    def sync_annotations(
        self, tx: Transaction, changed: list[Annotation], known_people: dict[int, bool]
    ) -> LabelChanges:
        """Update the predictions after `changed` were added or reverted. `known_people` is from `get_known_people`."""
        track_ids = list(dict.fromkeys(annotation.track_id for annotation in changed))
        has_constraints = any(annotation.type.affects_constraints for annotation in changed)
        self.predictor.sync_labels(tx, track_ids, include_constraints=has_constraints)
        self._reindex_changed_people(tx, known_people)
        changes = self.predictor.update_predictions(tx)
        # A person whose last label was overridden stays known until the update unlabels their other tracks.
        self._reindex_changed_people(tx, known_people)
        later_changes = self.predictor.update_predictions(tx)
        return LabelChanges(*map(set.union, changes, later_changes, strict=True))

    def _reindex_changed_people(self, tx: Transaction, known_people: dict[int, bool]) -> None:
        """Update `known_people`, and the mentions of those who became known or unknown."""
        for person_id, was_known in known_people.items():
            known_people[person_id] = people.is_established(tx, person_id)
            if known_people[person_id] == was_known:
                continue
            if was_known and not hints.list_mentioning_text_ids(tx, [person_id]):
                self.mention_index.invalidate_matcher()
            else:
                names = people.get_names(tx, people.list_with_merged(tx, person_id))
                self.mention_index.reindex_names(tx, list(names.values()))

    def sync_people(self, tx: Transaction, person_ids: list[int], names: list[str]) -> None:
        """Update the mentions of `names`, and the hints and labels of `person_ids`, after a rename, merge or undo."""
        source_ids = hints.list_source_ids(tx, hints.list_mentioning_text_ids(tx, person_ids))
        self.mention_index.reindex_names(tx, names)
        self.predictor.sync_hints(tx, source_ids)
        self.predictor.sync_labels(tx, annotations.list_annotated_track_ids(tx, person_ids))
        self.predictor.mark_changed(tx, tracks.list_ids_by_people(tx, person_ids, visible_only=True))

    def merge_people(self, tx: Transaction, person_id: int, target_id: int) -> None:
        """Merge `person_id` into `target_id`."""
        merged_ids = people.list_with_merged(tx, person_id)
        people.set_merge_target(tx, person_id, target_id)
        self.sync_people(tx, merged_ids, list(people.get_names(tx, merged_ids).values()))
        # Tracks that await re-embedding are not in the learner, so it does not relabel them.
        tracks.reassign_unembedded(tx, person_id, people.resolve_merges(tx, target_id))

    def unmerge_person(self, tx: Transaction, person_id: int) -> None:
        """Revert the merge of `person_id`. Answers that were given since then stay with the other person."""
        # A track that awaits re-embedding cannot be assigned to either person, so its inferred label is cleared.
        track_ids = tracks.list_unembedded_inferred_ids(tx, people.resolve_merges(tx, person_id))
        tracks.clear_predictions(tx, track_ids)
        self.predictor.mark_changed(tx, track_ids)
        people.set_merge_target(tx, person_id, None)
        merged_ids = people.list_with_merged(tx, person_id)
        self.sync_people(tx, merged_ids, list(people.get_names(tx, merged_ids).values()))
