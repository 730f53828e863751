"""The presences that have started and not ended."""

import json
from typing import NamedTuple

from streamer.library.database import Transaction


class OpenPresence(NamedTuple):
    """A row of `open_presences`. `start_seq` is the `seq` of its `presence.started` event, and identifies it."""

    start_seq: int
    source_id: int
    visit_id: int | None
    person_id: int | None
    confidence: float
    last_seen_s: float
    box: list[float]


_COLUMNS = ", ".join(OpenPresence._fields)


def store_presence(tx: Transaction, presence: OpenPresence) -> None:
    """Insert or update `presence`."""
    sql = f"INSERT OR REPLACE INTO open_presences ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?)"
    tx.execute(sql, *presence[:-1], json.dumps(presence.box))


def delete_presence(tx: Transaction, start_seq: int) -> None:
    """Delete the presence that the event `start_seq` started."""
    tx.execute("DELETE FROM open_presences WHERE start_seq = ?", start_seq)


def list_presences(tx: Transaction) -> list[OpenPresence]:
    """Return all open presences, oldest first."""
    rows = tx.execute(f"SELECT {_COLUMNS} FROM open_presences ORDER BY start_seq")
    return [OpenPresence._make([*row[:-1], json.loads(row[-1])]) for row in rows]
