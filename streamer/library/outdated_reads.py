"""The files that release 0.2.0 read or failed to read, and that have not been checked with today's readers."""

from streamer.library.annotations import IS_ANNOTATED
from streamer.library.database import Transaction
from streamer.library.sources import IS_WITHIN, SourceRow, get_path_bounds, select_sources


def list_unchecked_files(tx: Transaction, within: str, after_id: int, limit: int) -> list[SourceRow]:
    """Return up to `limit` files at or below `within` with an id above `after_id`, except for missing ones."""
    if not tx.has_rows("SELECT 1 FROM outdated_reads"):
        return []
    where = f"""id IN (
        SELECT source_id FROM outdated_reads CROSS JOIN sources ON id = source_id
        WHERE source_id > ? AND {IS_WITHIN} AND state != 'missing' ORDER BY source_id LIMIT ?) ORDER BY id"""
    return select_sources(tx, where, after_id, *get_path_bounds(within), limit)


def mark_checked(tx: Transaction, source_id: int) -> None:
    """Record that a file needs no further check."""
    tx.execute("DELETE FROM outdated_reads WHERE source_id = ?", source_id)


def has_annotations(tx: Transaction, source_id: int) -> bool:
    """Return whether any track of `source_id` is manual or annotated."""
    return tx.has_rows(f"SELECT 1 FROM tracks WHERE source_id = ? AND (manual OR {IS_ANNOTATED})", source_id)
