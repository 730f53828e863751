"""Stores the results of scans and streams, and publishes the `source.*` events."""

from collections.abc import Iterable
from functools import partial

from streamer.counters import Counters
from streamer.events.bus import EventBus
from streamer.hints.xmp import FaceRegion
from streamer.indexing.annotation_transfer import AnnotationTransfer
from streamer.indexing.forgotten_faces import delete_forgotten_tracks, filter_regions
from streamer.indexing.regions import RegionImporter
from streamer.library import captions, outdated_reads, source_states, sources, state, track_states, tracks
from streamer.library.database import Transaction
from streamer.library.sources import SourceRow
from streamer.media.types import MediaInfo
from streamer.protocol.events import SourceChanged
from streamer.recognition.calibration import ActivePack
from streamer.recognition.hints import FileTexts, HintIndexer
from streamer.recognition.predictor import Predictor
from streamer.vision.types import Extraction, Track


class Ingestor:
    """Writes extracted tracks to the library. A scan calls `begin_scan`, `store_extraction` and then `finish_scan`."""

    def __init__(
        self,
        pack: ActivePack,
        predictor: Predictor,
        hint_indexer: HintIndexer,
        region_importer: RegionImporter,
        events: EventBus,
        counters: Counters,
    ) -> None:
        self._pack = pack
        self._predictor = predictor
        self._hint_indexer = hint_indexer
        self._region_importer = region_importer
        self._events = events
        self._counters = counters
        self._annotation_transfer = AnnotationTransfer(pack, predictor)

    def begin_scan(self, tx: Transaction, source_id: int, info: MediaInfo, texts: list[FileTexts]) -> None:
        """Start a scan at the beginning of a file. Its existing tracks stay visible until new ones replace them.

        Args:
            tx: The open transaction.
            source_id: The file.
            info: The result of probing it.
            texts: The result of `read_file_texts` for the file and its copies.
        """
        track_states.start_rescan(tx, source_id)
        captions.clear_regions(tx, source_id)
        previous = sources.get_source(tx, source_id)
        source_states.reset_progress(tx, source_id)
        source_states.set_media_info(tx, source_id, info)
        outdated_reads.mark_checked(tx, source_id)
        # After `set_media_info`, so that the learner receives the new capture time.
        self._annotation_transfer.restore_manual_tracks(tx, previous, info.duration_s)
        self._hint_indexer.replace_texts(tx, source_id, texts)

    def store_extraction(self, tx: Transaction, source: SourceRow, extraction: Extraction) -> list[int]:
        """Store the cuts and tracks of `extraction`, and transfer the annotations of the tracks that they replace.

        Returns:
            The ids of the new tracks that remain.
        """
        sources.add_cuts(tx, source.id, extraction.cut_bounds_s)
        track_ids = [track_states.create_track(tx, source.id, track) for track in extraction.tracks]
        track_ids = delete_forgotten_tracks(tx, source, track_ids)
        if not track_ids:
            return []
        self._pack.project_tracks(tx, track_ids)
        remaining_ids = self._annotation_transfer.transfer_annotations(tx, source, track_ids)
        self._predictor.add_tracks(tx, source.id, remaining_ids)
        if source.kind != "stream":
            state.SCANNED_TRACK_COUNT.set(tx, state.SCANNED_TRACK_COUNT.get(tx) + len(track_ids))
        tx.on_commit(partial(self._count_tracks, len(track_ids)))
        return remaining_ids

    def replace_track(self, tx: Transaction, source_id: int, track_id: int, track: Track) -> None:
        """Replace `track_id`, a provisional track of the stream `source_id`, with its later version `track`."""
        track_states.replace_track(tx, track_id, track)
        self._pack.project_tracks(tx, [track_id])
        self._predictor.add_tracks(tx, source_id, tracks.filter_visible(tx, [track_id]))
        self._predictor.mark_changed(tx, [track_id])

    def finish_scan(self, tx: Transaction, source_id: int, regions: Iterable[FaceRegion] = ()) -> None:
        """Delete the tracks that the scan made obsolete, mark the file as done, and import a photo's `regions`."""
        self._predictor.delete_tracks(tx, tracks.list_obsolete_after_rescan(tx, source_id))
        track_states.finish_rescan(tx, source_id)
        source_states.mark_file_done(tx, source_id)
        self._region_importer.import_regions(tx, source_id, filter_regions(tx, source_id, regions))
        tx.on_commit(partial(self._count_outcome, "done"))
        self.publish_source(tx, "source.done", source_id)

    def fail_source(
        self, tx: Transaction, source_id: int, reason: str, *, quarantined: bool = False, skipped: bool = False
    ) -> None:
        """Record and publish that a source cannot be indexed. `source_states.mark_failed` documents the arguments."""
        source_states.mark_failed(tx, source_id, reason, quarantined=quarantined, skipped=skipped)
        tx.on_commit(partial(self._count_outcome, "skipped" if skipped else "failed"))
        self.publish_source(tx, "source.done" if skipped else "source.failed", source_id)

    def publish_source(self, tx: Transaction, topic: str, source_id: int) -> None:
        """Publish the current state of `source_id` under `topic`."""
        self._events.publish(tx, topic, SourceChanged(source=sources.serialize_source(tx, source_id)))

    def _count_tracks(self, track_count: int) -> None:
        self._counters.track_count += track_count

    def _count_outcome(self, outcome: str) -> None:
        self._counters.file_outcomes[outcome] += 1
