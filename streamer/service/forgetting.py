"""The handler that erases a person."""

from dataclasses import dataclass

from streamer.errors import NotFoundError
from streamer.hints.name_matching import build_search_keys
from streamer.library import (
    annotations,
    captions,
    erased_appearances,
    erasure,
    forgotten,
    hints,
    history,
    people,
    purge,
    source_states,
    sources,
    tracks,
    visits,
)
from streamer.library.database import Database, Transaction
from streamer.protocol import replies, requests
from streamer.recognition.calibration import ActivePack
from streamer.recognition.mentions import MentionIndex
from streamer.recognition.predictor import Predictor
from streamer.service.erasure import create_preview, erase_people


def _get_person_id(tx: Transaction, name: str) -> int:
    """Return the person with the current or merged `name`. A name from before a rename is ambiguous, and rejected."""
    row_id = people.find_row_id(tx, name)
    if row_id is None:
        raise NotFoundError(f"nobody is named {name}")
    person_id = people.resolve_merges(tx, row_id)
    if person_id != row_id and people.find_person_id(tx, name) is None:
        raise NotFoundError(f"{name} was renamed to {people.find_name(tx, person_id)}; give that name to erase them")
    return person_id


def _list_track_ids(tx: Transaction, person_ids: list[int]) -> list[int]:
    """Return the tracks of `person_ids`, the unnamed tracks of their visits, and those that any were split from."""
    labels = annotations.get_labels(tx, annotations.list_annotated_track_ids(tx, person_ids))
    track_ids = {track_id for track_id, label in labels.items() if label.person_id in person_ids}
    track_ids.update(tracks.list_ids_by_people(tx, person_ids, visible_only=False))
    track_ids.update(visits.list_unnamed_track_ids(tx, track_ids))
    return sorted(track_ids.union(annotations.list_split_ancestors(tx, track_ids)))


@dataclass(frozen=True)
class ForgetHandler:
    """The handler for `forget`."""

    database: Database
    pack: ActivePack
    predictor: Predictor
    mention_index: MentionIndex

    def forget_person(self, request: requests.Forget) -> replies.Erasure:
        """Delete a person's tracks, names and mentions, and vacuum the database so that no copy remains on disk."""
        with self.database.transaction() as tx:
            person_ids = people.list_with_merged(tx, _get_person_id(tx, request.name))
            plan = erasure.plan_erasure(tx, _list_track_ids(tx, person_ids), person_ids=person_ids)
            affected_sources = sources.get_sources(tx, tracks.group_by_source(tx, plan.track_ids))
            preview = create_preview(request, plan, (source.path for source in affected_sources), plan.track_ids)
            if not request.dry_run:
                self._erase_person(tx, plan, person_ids, request.client)
        return preview

    def _erase_person(
        self, tx: Transaction, plan: erasure.ErasurePlan, person_ids: list[int], client: str | None
    ) -> None:
        names = list(people.get_names(tx, person_ids).values())
        erased_appearances.record_tracks(tx, plan.track_ids)
        forgotten.add_names(tx, names)
        self.predictor.sync_hints(tx, captions.erase_captions(tx, person_ids, names))
        # A text has no stored mention of a name that has no appearance left.
        candidates = hints.search_texts(tx, sorted({key for name in names for key in build_search_keys(name)}))
        text_ids = [text_id for text_id, text in candidates.items() if forgotten.contains_name(tx, text)]
        hints.erase_texts(tx, text_ids + hints.list_mentioning_text_ids(tx, person_ids))
        self.predictor.delete_tracks(tx, plan.track_ids)
        erase_people(tx, plan.person_ids, self.predictor, self.mention_index)
        history.record_erasure(tx, "forget", client, names)
        source_states.delete_all_checkpoints(tx)  # They may contain a crop. Interrupted scans restart.
        self.pack.refit_calibration(tx, force=True)
        self.predictor.reset_clusters(tx)
        self.predictor.update_predictions(tx)
        purge.schedule_purge(tx, self.database, vacuum_now=True)
