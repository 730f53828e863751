"""Resolution of a location, the path or URL that a request gives, to its path in the library."""

import os
import re
from collections.abc import Iterable

from streamer.errors import BadRequestError
from streamer.library import sources, stream_names
from streamer.library.database import Database, Transaction
from streamer.library.sources import SourceRow
from streamer.media.streams.url import SCHEMES, get_stream_type

_MALFORMED_URL_PATTERN = re.compile(rf"\b({'|'.join(SCHEMES)})(:[/\\]|:?//)", re.IGNORECASE)


def resolve_real_path(location: str) -> str:
    """Return the absolute path of `location`, with `~` and symbolic links resolved. Call this outside a transaction.

    Raises:
        BadRequestError: If `location` resembles a stream URL and no such file exists.
    """
    if _MALFORMED_URL_PATTERN.search(location) and not os.path.lexists(location):
        # The message omits the value, which may contain a password.
        raise BadRequestError(
            "source looks like a malformed stream URL; use scheme://host/path, with nothing before it"
        )
    return os.path.realpath(os.path.expanduser(location))


def _get_original(tx: Transaction, id_or_path: int | str) -> SourceRow:
    source = sources.get_source(tx, id_or_path)
    return sources.get_source(tx, source.original_id) if source.original_id else source


def get_scope_path(tx: Transaction, id_or_path: int | str) -> str:
    """Return the library path of a source's original, or of any directory that contains sources.

    Raises:
        NotFoundError: If no source is at or below `id_or_path`.
    """
    is_source = sources.find_source(tx, id_or_path) is not None
    if isinstance(id_or_path, str) and not is_source and sources.has_sources_within(tx, id_or_path):
        return id_or_path
    return _get_original(tx, id_or_path).path


class SourceLocator:
    """Resolves locations. Its methods access the file system, so call them outside a transaction."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def resolve_paths(self, locations: Iterable[str]) -> dict[str, str]:
        """Return the library path of each of `locations`, whether or not a source exists there.

        A file that was found through a symbolic link in a directory is stored under the link's path. Any other file
        is stored under its real path.
        """
        with self._database.transaction() as tx:
            is_stored = {location: sources.has_sources_within(tx, location) for location in locations}
        return {
            location: location if is_stored[location] else self._resolve_unstored(location) for location in is_stored
        }

    def _resolve_unstored(self, location: str) -> str:
        if not get_stream_type(location):  # This calls stat, since a named pipe is a stream.
            return resolve_real_path(location)
        with self._database.transaction() as tx:
            return sources.resolve_stream_path(tx, location)

    def resolve_path(self, location: str) -> str:
        """Return the library path of one `location`. See `resolve_paths`."""
        return self.resolve_paths([location])[location]

    def resolve_id_or_path(self, id_or_location: int | str) -> int | str:
        """Return a source id unchanged, a stream's name as its id, and a location as its library path."""
        if isinstance(id_or_location, int):
            return id_or_location
        with self._database.transaction() as tx:
            stream = stream_names.find_stream(tx, id_or_location)
        return stream.id if stream else self.resolve_path(id_or_location)

    def get_original(self, id_or_location: int | str) -> SourceRow:
        """Return the source with this id or location; for a copy, its original. Raises NotFoundError."""
        id_or_path = self.resolve_id_or_path(id_or_location)
        with self._database.transaction() as tx:
            return _get_original(tx, id_or_path)

    def resolve_scope(self, id_or_location: int | str) -> str:
        """Return `get_scope_path` of the source or directory with this id or location."""
        id_or_path = self.resolve_id_or_path(id_or_location)
        with self._database.transaction() as tx:
            return get_scope_path(tx, id_or_path)
