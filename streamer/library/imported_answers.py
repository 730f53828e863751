"""The answers that were imported from face regions."""

from typing import NamedTuple

from streamer.library.database import ID_LIST, Transaction, encode_ids


class ImportedAnswer(NamedTuple):
    """An active answer that labels `track_id` with `name`, as a face region spelled it."""

    id: int
    track_id: int
    name: str


def list_imported_answers(tx: Transaction, track_ids: list[int]) -> list[ImportedAnswer]:
    """Return the active imported answers of `track_ids`."""
    rows = tx.execute(
        f"""SELECT id, track_id, former_name FROM active_annotations JOIN answers ON id = answer_id
        WHERE track_id IN {ID_LIST} AND imported""",
        encode_ids(track_ids),
    )
    return [ImportedAnswer(*row) for row in rows]
