"""Resolves names to people, and creates the people that do not exist."""

from collections.abc import Callable

from streamer.library import forgotten, people
from streamer.library.database import Transaction
from streamer.recognition.mentions import MentionIndex


class PersonRegistry:
    """Creates people, and has each new name searched for in the texts that are already indexed."""

    def __init__(self, mentions: MentionIndex) -> None:
        self._mentions = mentions

    def resolve_answer_name(self, tx: Transaction, name: str) -> int:
        """Find or create the person for a `name` that the user gave in an answer.

        A name that somebody had before a rename means a new person here.
        """
        return self._find_or_create(tx, [name], people.find_person_id)[0]

    def resolve_imported_name(self, tx: Transaction, name: str) -> int:
        """Find or create the person for the `name` of a face region, which may be former or have the surname first."""
        return self._find_or_create(tx, [name], people.find_by_external_name)[0]

    def declare_people(self, tx: Transaction, names: list[str]) -> list[int]:
        """Find or create a person for each of `names`, as for imported names, and make all known without an answer."""
        return self._find_or_create(tx, names, people.find_by_external_name, declare=True)

    def _find_or_create(
        self,
        tx: Transaction,
        names: list[str],
        find_person_id: Callable[[Transaction, str], int | None],
        *,
        declare: bool = False,
    ) -> list[int]:
        person_ids = []
        new_ids_by_name = {}
        for name in names:
            person_id = find_person_id(tx, name)
            if person_id is None:
                if people.find_person_id(tx, name, include_former=True):
                    self._mentions.invalidate_matcher()
                person_id = new_ids_by_name[name] = people.create_person(tx, name)
                forgotten.readmit_name(tx, name)
                self._mentions.add_name(tx, name, person_id)
            elif not people.is_established(tx, person_id) and name not in new_ids_by_name:
                new_ids_by_name[name] = person_id
                self._mentions.add_name(tx, name, person_id)
            if declare:
                people.declare_person(tx, person_id)
            person_ids.append(person_id)
        if new_ids_by_name:
            self._mentions.index_new_names(tx, new_ids_by_name)
        return person_ids
