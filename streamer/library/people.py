"""People, their names, and merges. A merged or former name is a row whose `merged_into` refers to the person."""

from collections.abc import Iterable

from streamer.errors import ConflictError, NotFoundError
from streamer.library.database import ID_LIST, Transaction, encode_ids
from streamer.protocol.names import compute_name_key, list_inverted_names

# The row `{row}`, which is `people` or was merged into it, is declared or has an annotation that leaves an appearance.
_SUPPORTS_PERSON = """({row}.declared OR EXISTS (
SELECT 1 FROM active_annotations own WHERE own.person_id = {row}.id AND (
    EXISTS (SELECT 1 FROM tracks WHERE visible = 1 AND tracks.person_id = people.id)
    OR +own.type = 'label'
    AND NOT EXISTS (SELECT 1 FROM active_annotations later WHERE later.track_id = own.track_id
        AND later.answer_id > own.answer_id
        AND (+later.type IN ('label', 'ignore') OR +later.person_id IN (own.person_id, people.id)))
    AND NOT EXISTS (SELECT 1 FROM active_annotations other WHERE other.track_id = own.track_id
        AND +other.type = 'hide'))))"""
_DESCENDANTS = """WITH RECURSIVE family(id) AS (
    SELECT {root} UNION SELECT child.id FROM people child JOIN family ON child.merged_into = family.id)"""
_IS_SPEAKER = "EXISTS (SELECT 1 FROM mentions WHERE mentions.person_id = {row}.id AND introduces = 1)"
# SQL conditions on unmerged rows of `people`. A typo whose answer was undone or corrected is not known. Someone whom
# only a speaker label introduced is known, but not established until the user gives, renames or merges that name.
_IS_ESTABLISHED = f"""({_SUPPORTS_PERSON.format(row="people")}
    OR EXISTS (SELECT 1 FROM people child WHERE child.merged_into = people.id) AND EXISTS (
        {_DESCENDANTS.format(root="people.id")}
        SELECT 1 FROM family JOIN people member USING (id)
        WHERE {_SUPPORTS_PERSON.format(row="member")} OR {_IS_SPEAKER.format(row="member")}))"""
IS_KNOWN = f"({_IS_ESTABLISHED} OR {_IS_SPEAKER.format(row='people')})"


def is_known(tx: Transaction, person_id: int) -> bool:
    """Return True if the unmerged `person_id` is declared, has an appearance, or is a speaker in subtitles."""
    return tx.has_rows(f"SELECT 1 FROM people WHERE id = ? AND {IS_KNOWN}", person_id)


def find_merge_target(tx: Transaction, person_id: int) -> int | None:
    """Return the row that `person_id` was merged into, or None."""
    return tx.fetch_int("SELECT merged_into FROM people WHERE id = ?", person_id) or None


def list_descendants(tx: Transaction, person_id: int) -> list[int]:
    """Return `person_id`, which may itself be merged, and the ids of all rows that were merged into it."""
    return tx.fetch_column(f"{_DESCENDANTS.format(root='?')} SELECT id FROM family", person_id)


def resolve_merges(tx: Transaction, person_id: int) -> int:
    """Follow the merges of `person_id` and return the id of the person who remains."""
    while target_id := find_merge_target(tx, person_id):
        person_id = target_id
    return person_id


def get_merges(tx: Transaction) -> dict[int, int]:
    """Return a mapping from each merged person's id to the id of the person who remains."""
    merged_ids = tx.fetch_column("SELECT id FROM people WHERE merged_into IS NOT NULL")
    return {person_id: resolve_merges(tx, person_id) for person_id in merged_ids}


def list_with_merged(tx: Transaction, person_id: int) -> list[int]:
    """Return `person_id`, followed by the ids of everybody merged into that person."""
    return [person_id, *(merged_id for merged_id, target_id in get_merges(tx).items() if target_id == person_id)]


def find_row_id(tx: Transaction, name: str) -> int | None:
    """Return the id of the row that has `name`, whether or not it is known or merged, or None."""
    return tx.fetch_int("SELECT id FROM people WHERE key = ?", compute_name_key(name)) or None


def find_person_id(tx: Transaction, name: str, *, include_former: bool = False) -> int | None:
    """Return the known person called `name`, or None. With `include_former`, a name from before a rename matches."""
    row_id = tx.fetch_int("SELECT id FROM people WHERE key = ? AND former <= ?", compute_name_key(name), include_former)
    return person_id if row_id and is_known(tx, person_id := resolve_merges(tx, row_id)) else None


def find_by_external_name(tx: Transaction, name: str) -> int | None:
    """Return the person that `name` from a list or sidecar means: it may predate a rename or put the surname first."""
    for spelling in (name, *list_inverted_names(name)):
        if person_id := find_person_id(tx, spelling, include_former=True):
            return person_id
    return None


def get_person_id(tx: Transaction, name: str) -> int:
    """Return the known person called `name`, or raise NotFoundError."""
    if person_id := find_person_id(tx, name):
        return person_id
    raise NotFoundError(f"nobody is named {name}")


def find_name(tx: Transaction, person_id: int | None) -> str | None:
    """Return the name of `person_id`, or None if there is no such person."""
    name: str | None = tx.fetch_value("SELECT name FROM people WHERE id = ?", person_id)
    return name


def get_names(tx: Transaction, person_ids: Iterable[int]) -> dict[int, str]:
    """Return the names of the people among `person_ids` that exist, by id."""
    return dict(tx.fetch_all(f"SELECT id, name FROM people WHERE id IN {ID_LIST}", encode_ids(person_ids)))


def list_known_names(tx: Transaction) -> list[str]:
    """Return the names of the known, unmerged people in alphabetical order."""
    return tx.fetch_column(f"SELECT name FROM people WHERE merged_into IS NULL AND {IS_KNOWN} ORDER BY key")


def is_established(tx: Transaction, person_id: int) -> bool:
    """Return True if the unmerged `person_id` is known, and not only from a speaker label."""
    return tx.has_rows(f"SELECT 1 FROM people WHERE id = ? AND {_IS_ESTABLISHED}", person_id)


def get_established_names(tx: Transaction) -> dict[int, str]:
    """Return the current name of each established person, by id."""
    return dict(tx.fetch_all(f"SELECT id, name FROM people WHERE merged_into IS NULL AND {_IS_ESTABLISHED}"))


def get_ids_by_name(tx: Transaction) -> dict[str, int]:
    """Return a mapping from every established name, including merged and former ones, to the person that it means."""
    merges = get_merges(tx)
    known_ids = get_established_names(tx).keys()
    rows = tx.execute("SELECT id, name FROM people")
    return {name: person_id for row_id, name in rows if (person_id := merges.get(row_id, row_id)) in known_ids}


def create_person(tx: Transaction, name: str) -> int:
    """Create a person for a `name` that `find_person_id` does not find, and return the id."""
    _delete_former_name(tx, name)
    if person_id := find_row_id(tx, name):
        _set_name(tx, person_id, name)
        set_merge_target(tx, person_id, None)
        return person_id
    return tx.insert("INSERT INTO people (name, key) VALUES (?, ?)", name, compute_name_key(name))


def rename_person(tx: Transaction, person_id: int, name: str) -> None:
    """Rename `person_id`. If `name` belongs to a row merged into that person, the two rows swap names.

    Raises:
        ConflictError: If another known person has `name`.
    """
    _delete_former_name(tx, name)
    holder_id, old_name = find_row_id(tx, name), get_names(tx, [person_id])[person_id]
    if holder_id and holder_id != person_id:
        if resolve_merges(tx, holder_id) == person_id:
            tx.execute("UPDATE people SET key = '' WHERE id = ?", person_id)  # `key` is unique
            _set_name(tx, holder_id, old_name)
        elif find_person_id(tx, name):
            raise ConflictError(f"somebody else is named {name}; merge the two if they are one person")
        else:
            delete_people(tx, [holder_id])
    _set_name(tx, person_id, name)


def _set_name(tx: Transaction, person_id: int, name: str) -> None:
    tx.execute("UPDATE people SET name = ?, key = ? WHERE id = ?", name, compute_name_key(name), person_id)


def _delete_former_name(tx: Transaction, name: str) -> None:
    tx.execute("DELETE FROM people WHERE key = ? AND former", compute_name_key(name))


def add_former_name(tx: Transaction, person_id: int, name: str) -> None:
    """Keep `name` as an alias of `person_id` in file names and lists, until an answer assigns it to another person."""
    tx.execute(
        "INSERT OR IGNORE INTO people (name, key, merged_into, former) VALUES (?, ?, ?, 1)",
        *(name, compute_name_key(name), person_id),
    )


def set_merge_target(tx: Transaction, person_id: int, target_id: int | None) -> None:
    """Merge `person_id` into `target_id`, or revert its merge if `target_id` is None."""
    tx.execute("UPDATE people SET merged_into = ? WHERE id = ?", target_id, person_id)


def declare_person(tx: Transaction, person_id: int) -> None:
    """Make `person_id` known even without an annotation."""
    tx.execute("UPDATE people SET declared = 1 WHERE id = ? AND NOT declared", person_id)


def delete_unused_people(tx: Transaction) -> None:
    """Delete the people whom nothing refers to any more, such as the speakers in a removed video's subtitles."""
    tx.execute(
        f"""DELETE FROM people WHERE merged_into IS NULL AND NOT {IS_KNOWN}
        AND NOT EXISTS (SELECT 1 FROM people child WHERE child.merged_into = people.id)
        AND NOT EXISTS (SELECT 1 FROM answers WHERE person_id = people.id)
        AND NOT EXISTS (SELECT 1 FROM annotations WHERE person_id = people.id)"""
    )


def delete_people(tx: Transaction, person_ids: Iterable[int]) -> None:
    """Delete people, with their annotations, mentions and hints. Their answers stay in the log, without the name."""
    person_ids = [row_id for person_id in person_ids for row_id in list_descendants(tx, person_id)]
    tx.execute(
        f"""WITH deleted AS {ID_LIST} UPDATE answers SET person_id = NULL, former_name = NULL, details = NULL,
        erased = NOT EXISTS (
            SELECT 1 FROM annotations kept WHERE answer_id = answers.id AND coalesce(kept.person_id, 0) NOT IN deleted
        ) WHERE person_id IN deleted""",
        encode_ids(person_ids),
    )
    tx.execute(f"DELETE FROM people WHERE id IN {ID_LIST}", encode_ids(person_ids))
