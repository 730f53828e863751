"""Handlers that list and declare people, and that add hints."""

from dataclasses import dataclass

from streamer.library import people, queries, questions
from streamer.library.database import Database, Transaction
from streamer.protocol import replies, requests
from streamer.recognition.calibration import ActivePack
from streamer.recognition.hints import HintIndexer, UserHint, is_absolute_location
from streamer.recognition.people import PersonRegistry
from streamer.recognition.predictor import Predictor
from streamer.service.locator import SourceLocator


@dataclass(frozen=True)
class PeopleHandlers:
    """Handlers for `people`, `names`, `add_people` and `add_hints`. `undo` reverts none of them."""

    database: Database
    locator: SourceLocator
    pack: ActivePack
    predictor: Predictor
    person_registry: PersonRegistry
    hint_indexer: HintIndexer

    def list_people(self, request: requests.ListPeople) -> replies.People:
        """Return a page of people, or of unlabeled groups, by descending screen time."""
        after, limit = request.after, request.limit
        with self.database.transaction() as tx:
            if request.unnamed:
                page = queries.list_unlabeled_groups(
                    tx, after=after, limit=limit, source_id=request.source, group_id=request.group
                )
                self._mark_strangers(tx, page.rows)
            else:
                page = queries.list_people(
                    tx,
                    after=after,
                    limit=limit,
                    source_id=request.source,
                    person_id=people.get_person_id(tx, request.name) if request.name else None,
                    name_substring=request.contains,
                )
        return {"people": page.rows, "total": page.total_count, "next": page.next_after}

    def _mark_strangers(self, tx: Transaction, groups: list[replies.Person]) -> None:
        """Set `stranger` on the `groups` with a recognizable ignored track, or with only ignored tracks."""
        groups_by_id = {group["group"]: group for group in groups if group["group"] is not None}
        for group_id, (ignored_count, quality) in questions.get_ignored_qualities(tx, groups_by_id).items():
            group = groups_by_id[group_id]
            group["stranger"] = ignored_count >= group["tracks"] or quality >= self.pack.get_min_quality(tx)

    def list_names(self, request: requests.ListNames) -> replies.Names:
        """Return the name of every known person."""
        with self.database.transaction() as tx:
            return {"names": people.list_known_names(tx)}

    def add_people(self, request: requests.AddPeople) -> replies.Names:
        """Declare people, and return their names as the library spells them."""
        with self.database.transaction() as tx:
            person_ids = self.person_registry.declare_people(tx, request.names)
            self.predictor.update_predictions(tx)
            names_by_id = people.get_names(tx, person_ids)
        return {"names": [names_by_id[person_id] for person_id in dict.fromkeys(person_ids)]}

    def add_hints(self, request: requests.AddHints) -> replies.Hinted:
        """Store hints. A relative location is a path suffix, so it is not resolved."""
        paths = self.locator.resolve_paths(hint.source for hint in request.hints if is_absolute_location(hint.source))
        user_hints = [
            UserHint(paths.get(hint.source, hint.source), hint.name, hint.time_range) for hint in request.hints
        ]
        with self.database.transaction() as tx:
            unmatched_locations = self.hint_indexer.add_user_hints(tx, user_hints)
            self.predictor.update_predictions(tx)
        return {"hints": len(user_hints), "unmatched": unmatched_locations}
