"""The scope of an indexer's work. Commands import this module without loading the indexer."""

from enum import Enum, auto


class IndexingMode(Enum):
    """Which sources an indexer processes. Each mode includes the previous one."""

    NEW_SOURCES = auto()  # Sources that are added after it starts.
    ALL_QUEUED = auto()  # Also the files and directories that are already queued.
    DAEMON = auto()  # Also the watched directories and the stored streams.

    def include_queued(self) -> IndexingMode:
        """Return the narrowest mode that includes both this one and ALL_QUEUED."""
        return IndexingMode.ALL_QUEUED if self is IndexingMode.NEW_SOURCES else self
