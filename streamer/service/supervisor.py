"""The lifecycle of the indexer.

The indexer is imported on first use, so that light commands such as `status` load no decoder and no model.
"""

import threading
from typing import TYPE_CHECKING

from streamer.context import LibraryContext
from streamer.library.database import Transaction
from streamer.packs.download import ProgressCallback

if TYPE_CHECKING:
    from streamer.indexing.indexer import Indexer
    from streamer.indexing.mode import IndexingMode


class IndexerSupervisor:
    """Starts and stops the indexer. Handlers reach the indexer through it, because a pack switch replaces the indexer.

    Attributes:
        indexer: The running indexer, or None.
        restart_lock: Held while the indexer is stopped for a pack switch or for shutdown.
    """

    def __init__(self, context: LibraryContext) -> None:
        self._context = context
        self.indexer: Indexer | None = None
        self.restart_lock = threading.Lock()

    def start_indexer(self, mode: IndexingMode, progress: ProgressCallback | None = None) -> None:
        """Start an indexer in `mode`, with the library's pack. `progress` receives the progress of any download."""
        from streamer.indexing.indexer import Indexer

        self.indexer = Indexer(self._context, self._context.pack.get_spec(progress), mode)

    def stop_indexer(self) -> None:
        """Stop the indexer, if it is running. Call this outside a transaction."""
        indexer, self.indexer = self.indexer, None
        if indexer:
            indexer.close()

    def has_pending_tasks(self, tx: Transaction) -> bool:
        """Return True if the indexer is restarting, or has work that the states of the sources do not show."""
        indexer = self.indexer
        return self.restart_lock.locked() or (indexer is not None and indexer.has_pending_tasks(tx))
