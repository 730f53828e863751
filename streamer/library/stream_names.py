"""The names that users give to streams. They are unique, whatever their letter case, spacing or Unicode form."""

from streamer.errors import BadRequestError, ConflictError
from streamer.library import sources
from streamer.library.database import Transaction
from streamer.library.sources import SourceRow
from streamer.protocol.names import compute_name_key


def find_stream(tx: Transaction, name: str) -> SourceRow | None:
    """Return the stream that has `name`, or None."""
    key = compute_name_key(name)
    return next((row for row in sources.list_streams(tx) if row.name and compute_name_key(row.name) == key), None)


def set_stream_name(tx: Transaction, source: SourceRow, name: str | None) -> None:
    """Give the stream `source` a `name`, or remove its name.

    Raises:
        BadRequestError: If `source` is not a stream, or `name` could be taken for an id, a path or a URL.
        ConflictError: If another stream has `name`.
    """
    if source.kind != "stream":
        raise BadRequestError(f"{source.path} is a {source.kind}, and only a stream can have a name")
    if name and (name.isdecimal() or name.startswith(("/", "~")) or "://" in name):
        raise BadRequestError("name: a stream's name must not be a number, a path or a URL")
    if name and (other := find_stream(tx, name)) and other.id != source.id:
        raise ConflictError(f"{other.path} is already named {other.name}")
    tx.execute("UPDATE sources SET name = ? WHERE id = ?", name, source.id)
