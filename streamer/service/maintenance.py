"""Handlers for backups and integrity checks, and the switch to another pack."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from streamer.library import backup, maintenance, purge, queries, source_states, state, track_states
from streamer.library.database import Database, Transaction
from streamer.packs.interface import PackSpec
from streamer.protocol import replies, requests
from streamer.recognition.calibration import ActivePack
from streamer.recognition.predictor import Predictor
from streamer.service.supervisor import IndexerSupervisor
from streamer.settings import Settings
from streamer.workers import jobs
from streamer.workers.pool import WARM_UP_TIMEOUT_S, LocalWorkerPool


def verify_pack(spec: PackSpec) -> None:
    """Load the pack `spec` in a temporary worker, where an invalid model cannot crash this process.

    Raises:
        PackError: If the pack cannot be loaded.
        WorkerLostError: If loading it crashes the worker or times out.
    """
    with closing(LocalWorkerPool(1)) as pool:
        pool.submit(jobs.warm_up_pack, spec, timeout_s=WARM_UP_TIMEOUT_S).result()


def invalidate_embeddings(tx: Transaction, predictor: Predictor) -> None:
    """Delete all embeddings and queue every file for a rescan, keeping the tracks' names.

    Activate the new pack in the same transaction, so that the library never contains embeddings of two packs.
    """
    predictor.reset_clusters(tx)
    track_states.invalidate_face_embeddings(tx)
    source_states.requeue_for_pack_switch(tx)


@dataclass(frozen=True)
class PackSwitcher:
    """Changes the library's pack, for `switch_pack` and for `PackUpgrade`."""

    database: Database
    pack: ActivePack
    predictor: Predictor
    supervisor: IndexerSupervisor

    def replace_pack(self, spec: PackSpec, *, pin: bool) -> int:
        """Activate `spec` and restart the indexer. The caller must hold `supervisor.restart_lock`.

        Args:
            spec: A pack that has passed `verify_pack`, since the switch deletes every embedding.
            pin: Whether the user chose it. Neither the settings nor an automatic upgrade replace a pinned pack.

        Returns:
            The number of queued files.
        """
        indexer = self.supervisor.indexer
        self.supervisor.stop_indexer()
        try:
            with self.database.transaction() as tx:
                if pin:
                    state.PACK_PINNED.set(tx, True)
                if state.PACK_IDENTITY.get(tx) != spec.identity:
                    invalidate_embeddings(tx, self.predictor)
                    self.pack.activate(tx, spec)
                state.PACK_NAME.set(tx, spec.name)
                return queries.count_queued_files(tx)
        finally:
            if indexer:
                self.supervisor.start_indexer(indexer.mode.include_queued())


@dataclass(frozen=True)
class MaintenanceHandlers:
    """Handlers for `backup`, `check` and `switch_pack`."""

    settings: Settings
    database: Database
    pack: ActivePack
    pack_switcher: PackSwitcher
    supervisor: IndexerSupervisor

    def create_backup(self, request: requests.Backup) -> replies.Backup:
        """Copy the database and the uploads into the directory `to`, without holding the library lock."""
        output_directory = Path(request.to).absolute()
        try:
            size_bytes = backup.create_backup(self.database, output_directory)
        finally:
            purge.purge_if_due(self.database)  # An erasure during the backup could not truncate the WAL.
        return {"path": str(output_directory), "size_bytes": size_bytes}

    def check_integrity(self, request: requests.Check) -> replies.Checked:
        """Return a description of each integrity violation in the library."""
        problems = maintenance.verify_library(self.database)
        purge.purge_if_due(self.database)  # An erasure during the check could not truncate the WAL.
        return {"problems": problems}

    def switch_pack(self, request: requests.SwitchPack) -> replies.Switched:
        """Verify a pack and switch to it. The rescan continues after the reply."""
        spec = self.pack.resolve_spec(request.pack, request.descriptor or self.settings.descriptor)
        verify_pack(spec)
        with self.supervisor.restart_lock:
            return {"pack": spec.name, "sources": self.pack_switcher.replace_pack(spec, pin=True)}
