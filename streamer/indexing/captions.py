"""Schedules OCR for the text regions of indexed files, and obtains the models once the first is found."""

import logging
import math
import threading
import time
from collections import defaultdict
from concurrent.futures import Future
from pathlib import Path
from typing import NamedTuple

import numpy as np

from models.boxes import interpolate_boxes
from streamer.context import LibraryContext
from streamer.errors import CastlistError, PackError, UnreadableError
from streamer.indexing.caption_jobs import CaptionFrame, read_captions
from streamer.indexing.file_content import get_stored_stat
from streamer.indexing.jobs import Job
from streamer.indexing.retry import RetryPolicy, format_job_error
from streamer.library import captions, features, sources, state
from streamer.library.captions import Caption
from streamer.library.database import Transaction
from streamer.library.sources import SourceRow
from streamer.media.discovery import read_file_stat
from streamer.packs.interface import PackSpec
from streamer.packs.ocr_models import OcrModels, resolve_ocr_models
from streamer.recognition.captions import store_captions
from streamer.settings import Settings
from streamer.vision.types import TextRegion

log = logging.getLogger(__name__)

MAX_FRAMES_PER_JOB = 16
MIN_RETRY_DELAY_S, MAX_RETRY_DELAY_S = 5.0, 600.0
# A caption that starts closer than this to a cut, and outlasts it, may have come early for the next shot.
MIN_CERTAIN_DURATION_S = 0.5


class CaptionBatch(NamedTuple):
    """One job, and the regions of `source` that it reads."""

    source: SourceRow
    region_ids: list[int]
    job: Job


def _get_offline_reason(settings: Settings) -> str | None:
    if settings.models:
        return "nothing is downloaded while `models` is set"
    return (
        "nothing is downloaded while `pack` is classic" if (settings.pack or "").strip().lower() == "classic" else None
    )


def plan_frames(tx: Transaction, source_id: int, regions: list[TextRegion]) -> list[CaptionFrame]:
    """Return the frames to read for `regions`: for each, the first with a face in the shot in which it starts."""
    regions_by_time = defaultdict(list)
    for region in regions:
        cut_s = captions.find_next_cut(tx, source_id, region.start_s)
        starts_s = captions.get_track_starts(tx, source_id, region.start_s, region.end_s).values()
        if (time_s := max(region.start_s, min(starts_s, default=math.inf))) < cut_s:
            regions_by_time[time_s].append(region)
    frames = []
    for time_s, frame_regions in sorted(regions_by_time.items()):
        boxes_by_track = features.get_boxes(tx, captions.get_track_starts(tx, source_id, time_s, time_s))
        faces = {
            track_id: tuple(interpolate_boxes(boxes, np.array([time_s]))[0].tolist())
            for track_id, boxes in boxes_by_track.items()
        }
        frames.append(CaptionFrame(time_s, frame_regions, faces))
    return frames


class CaptionIndexer:
    """Selects batches of text regions and stores their captions. The library lock protects its state.

    A file has one batch in flight, so its captions are stored in order of time. Regions stay queued in the library
    while the models or their file are unavailable.
    """

    def __init__(self, context: LibraryContext, pack_spec: PackSpec) -> None:
        self._context = context
        self._pack_spec = pack_spec
        self._is_enabled = context.settings.captions and context.settings.hints
        self._retry_policy = RetryPolicy(context.counters)
        self._models: OcrModels | None = None
        self._attempt: Future[OcrModels] | None = None
        self._has_failed = False
        self._retry_at_s, self._retry_delay_s = 0.0, MIN_RETRY_DELAY_S
        self._in_flight_ids: set[int] = set()
        self._retry_times_s: dict[int, float] = {}  # Of the files that could not be read.
        self._transfers_by_source: dict[int, OcrModels] = {}  # For files whose last job found no models on its worker.

    def has_pending_regions(self, tx: Transaction) -> bool:
        """Return True if a region is being read or will be. Those that wait after a failure do not count."""
        return self._is_enabled and not self._has_failed and self._find_source(tx, set()) is not None

    def reserve_batch(self, tx: Transaction) -> CaptionBatch | None:
        """Reserve and return the next batch, or None. Pass it to `store_result` when its job ends."""
        source_id = self._find_source(tx, self._in_flight_ids) if self._is_enabled else None
        if source_id is None or (models := self._poll_models(tx)) is None:
            return None
        source = sources.get_source(tx, source_id)
        regions = captions.get_earliest_regions(tx, source_id, MAX_FRAMES_PER_JOB)
        frames = plan_frames(tx, source_id, list(regions.values()))
        models = self._transfers_by_source.pop(source_id, models)
        self._in_flight_ids.add(source_id)
        job = Job(read_captions, (Path(source.path), source.kind, frames, models, self._pack_spec))
        return CaptionBatch(source, list(regions), job)

    def store_result(self, batch: CaptionBatch, result: list[Caption] | BaseException | None) -> None:
        """Store the `result` of the job of `batch`. Call this outside a transaction."""
        source, transfer = batch.source, None
        try:
            if read_file_stat(source.path) != get_stored_stat(source):
                result = UnreadableError("the file has changed")
            elif result is None and self._models:
                transfer = self._models.attach_contents()
        except (OSError, PackError) as error:
            result = error
        self._in_flight_ids.discard(source.id)
        with self._context.database.transaction() as tx:
            if transfer:
                self._transfers_by_source[source.id] = transfer
            elif isinstance(result, PackError):
                self._record_models_error(tx, result)
            elif isinstance(result, BaseException):
                self._record_job_error(tx, source, result)
            elif result is not None and captions.delete_regions(tx, batch.region_ids):
                store_captions(tx, source, [_apply_next_cut(tx, source.id, caption) for caption in result])
                self._context.predictor.sync_hints(tx, [source.id] if result else [])
                if not self._retry_times_s:
                    state.CAPTION_ERROR.set(tx, None)

    def _find_source(self, tx: Transaction, excluded_ids: set[int]) -> int | None:
        now_s = time.monotonic()
        self._retry_times_s = {key: time_s for key, time_s in self._retry_times_s.items() if time_s > now_s}
        return captions.find_waiting_source(tx, excluded_ids.union(self._retry_times_s))

    def _poll_models(self, tx: Transaction) -> OcrModels | None:
        """Return the models if they are resolved. Otherwise start an attempt if one is due, or collect its result."""
        if self._attempt and self._attempt.done():
            attempt, self._attempt = self._attempt, None
            if error := attempt.exception():
                self._record_models_error(tx, error)
            else:
                self._models, self._has_failed = attempt.result(), False
        elif not (self._models or self._attempt) and time.monotonic() >= self._retry_at_s:
            self._attempt = Future()
            threading.Thread(target=self._resolve_models, args=(self._attempt,), name="download", daemon=True).start()
        return self._models

    def _resolve_models(self, future: Future[OcrModels]) -> None:
        settings = self._context.settings
        try:
            future.set_result(resolve_ocr_models(settings.ocr_models, settings.cache, _get_offline_reason(settings)))
        except Exception as error:
            future.set_exception(error)

    def _record_models_error(self, tx: Transaction, error: BaseException) -> None:
        if self._retry_delay_s == MIN_RETRY_DELAY_S:
            log.warning("name captions are not read yet, because the OCR models are unavailable: %s", error)
        self._models, self._has_failed = None, True
        self._retry_at_s = time.monotonic() + self._retry_delay_s
        self._retry_delay_s = min(2 * self._retry_delay_s, MAX_RETRY_DELAY_S)
        state.CAPTION_ERROR.set(
            tx,
            f"The OCR models are unavailable: {error}. Set ocr_models to a directory with det/inference.onnx, "
            "rec/inference.onnx and rec/inference.yml of PP-OCRv6 small.",
        )

    def _record_job_error(self, tx: Transaction, source: SourceRow, error: BaseException) -> None:
        if not self._retry_policy.record_failure(error, source.id):
            reason = format_job_error(error)
            exc_info = None if isinstance(error, (CastlistError, OSError)) else error
            log.warning("cannot read the captions of %s: %s", source.path, reason, exc_info=exc_info)
            self._retry_times_s[source.id] = time.monotonic() + MAX_RETRY_DELAY_S
            # The reason may contain the path, which must not outlive its source.
            state.CAPTION_ERROR.set(tx, "Some of them could not be read; the log names them.")


def _apply_next_cut(tx: Transaction, source_id: int, caption: Caption) -> Caption:
    cut_s = captions.find_next_cut(tx, source_id, caption.time_s)
    return caption._replace(is_certain=False) if cut_s - caption.time_s < MIN_CERTAIN_DURATION_S else caption
