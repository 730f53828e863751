"""Handlers that report the state of the library and the progress of indexing."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from streamer import __version__
from streamer.counters import Counters
from streamer.library import captions, event_log, outbox, queries, questions, sources, state
from streamer.library.database import Database, Transaction
from streamer.protocol import replies, requests
from streamer.recognition.calibration import get_fallback_reason
from streamer.recognition.predictor import Predictor
from streamer.service.locator import SourceLocator
from streamer.service.supervisor import IndexerSupervisor
from streamer.settings import Settings

if TYPE_CHECKING:
    from streamer.indexing.indexer import Indexer


def _collect_pack_notices(tx: Transaction, configured_pack: str | None, *, is_indexing: bool) -> list[str]:
    notices = []
    pack_name = state.PACK_NAME.get(tx)
    if fallback_reason := get_fallback_reason(tx):
        retry = "castlist keeps trying" if is_indexing else "`castlist run` and `castlist scan` try again"
        notices.append(
            "The sface models are not in use yet, so this library is on the classic pack, which misses small and "
            f"turned faces and needs many more questions. {retry}, and will switch automatically, keeping every "
            f"answer. Cause: {fallback_reason}. To try now: `castlist packs switch sface`. "
            "To stay on classic: `castlist packs switch classic`."
        )
    elif pack_name == "classic":
        notices.append(
            "This library uses the classic pack, which misses small and turned faces and needs many more questions. "
            "To upgrade, keeping every answer: castlist packs switch sface"
        )
    if pack_name and configured_pack and "/" not in pack_name:
        target_name = "sface" if fallback_reason else pack_name
        if configured_pack.strip().lower() not in (pack_name.lower(), target_name):
            notices.append(
                f"This library keeps its {pack_name} pack. To change it: castlist packs switch {configured_pack}"
            )
    if track_count := queries.count_tracks_needing_embedding(tx):
        suffix = "" if is_indexing else " `castlist run` will do that."
        notices.append(f"{track_count} tracks wait to be scanned again with the {pack_name} pack.{suffix}")
    return notices


def _describe_unread_captions(file_count: int, error: str) -> list[str]:
    retry = "`castlist run` and `castlist scan` try again, with no new face scan."
    return [f"Files whose name captions are not read yet: {file_count}. {error} {retry}"] if file_count else []


def _collect_output_notices(tx: Transaction) -> list[str]:
    notices = []
    for output in outbox.list_outputs(tx):
        if output.error:
            notices.append(f"Output {output.label} fails: {output.error}. Queued events: {output.event_count}.")
        if output.dropped_count:
            notices.append(f"Output {output.label} dropped {output.dropped_count} of its events at a size limit.")
    if outbox.has_uncleared_erasure(tx):
        notices.append("The MQTT broker may retain erased data until `castlist run` connects to it.")
    return notices


def collect_notices(
    tx: Transaction, settings: Settings, indexer: Indexer | None, storage_error: str | None
) -> list[str]:
    """Return the warnings to show to the user. A notice about the pack fallback comes first.

    Args:
        tx: The open transaction.
        settings: The settings, whose `pack` is compared with the library's.
        indexer: The running indexer, or None.
        storage_error: `Database.storage_error`.
    """
    notices = _collect_pack_notices(tx, settings.pack, is_indexing=indexer is not None)
    notices += [
        f"{directory.path} is not there; nothing is forgotten."
        for directory in sources.list_directories(tx)
        if directory.state == "missing"
    ]
    if settings.captions and settings.hints and (error := state.CAPTION_ERROR.get(tx)):
        notices += _describe_unread_captions(captions.count_waiting_sources(tx), error)
    notices += _collect_output_notices(tx)
    if state.VACUUM_DUE.get(tx):
        notices.append(
            "Traces of erased data may remain on disk. Free as much space as the library takes, and restart."
        )
    if storage_error:
        notices.append(f"Indexing waits, and answers are refused: {storage_error}")
    if indexer:
        notices += indexer.list_notices(tx)
    return notices


@dataclass(frozen=True)
class StatusHandlers:
    """Handlers for `status` and `progress`.

    Clients poll both during indexing, so neither updates predictions then: that is left to the indexer's rate-limited
    updater. Once indexing is idle they apply the reclustering and the update that are still due, so `idle` implies
    current predictions.
    """

    settings: Settings
    database: Database
    locator: SourceLocator
    predictor: Predictor
    counters: Counters
    supervisor: IndexerSupervisor

    def get_progress(self, request: requests.GetProgress) -> replies.Progress:
        """Return the indexing progress of the requested paths, or of the whole library."""
        paths = None if request.sources is None else self.locator.resolve_paths(request.sources).values()
        with self.database.transaction(is_commit_optional=True) as tx:
            totals = queries.get_indexing_totals(tx, paths)
            is_idle = not totals.unfinished_count and not self.supervisor.has_pending_tasks(tx)
            if is_idle and (indexer := self.supervisor.indexer):
                is_idle = not indexer.advance_reclustering(tx, are_new_sources_done=True)
            if is_idle:
                self.predictor.update_predictions(tx)
        return replies.Progress(
            idle=is_idle,
            files=totals.file_count,
            done_files=totals.done_file_count,
            size_bytes=totals.size_bytes,
            done_bytes=totals.done_bytes,
            failed_files=totals.failed_count,
        )

    def get_status(self, request: requests.GetStatus) -> replies.Status:
        """Return the library's counts, the process's counters, the streams and the notices."""
        with self.database.transaction(is_commit_optional=True) as tx:
            indexer, storage_error = self.supervisor.indexer, self.database.storage_error
            is_idle = not queries.has_unfinished_sources(tx) and not self.supervisor.has_pending_tasks(tx)
            # Without an indexer this is a light command, which must not load the learner.
            if is_idle and indexer and not storage_error:
                is_idle = not indexer.advance_reclustering(tx, are_new_sources_done=True)
                self.predictor.update_predictions(tx)
            counts = queries.get_library_counts(tx)
            notices = collect_notices(tx, self.settings, indexer, storage_error)
            if corruption := self.database.corruption:
                notices.append(f"The library is damaged ({corruption}). Restore a backup with `castlist restore`.")
            return replies.Status(
                version=__version__,
                daemon=indexer is not None,
                idle=is_idle,
                pack=state.PACK_NAME.get(tx),
                pack_fallback=get_fallback_reason(tx),
                learner=self.settings.learner,
                notices=notices,
                tracks=counts.track_count,
                named_tracks=counts.labeled_track_count,
                people=counts.person_count,
                answers=counts.answer_count,
                open_questions=counts.open_question_count,
                unnamed_people=state.UNLABELED_PERSON_COUNT.get(tx),
                worth_asking=questions.has_high_gain_question(tx),
                sources=counts.sources_by_state,
                queued_bytes=counts.queued_bytes,
                jobs_in_flight=indexer.scheduler.jobs_in_flight if indexer else 0,
                indexed_frames=self.counters.file_frame_count + self.counters.stream_frame_count,
                indexed_s=round(self.counters.media_s, 1),
                indexed_bytes=self.counters.media_bytes,
                streams=indexer.streams.serialize_streams(tx) if indexer else [],
                seq=event_log.get_latest_seq(tx),
            )
