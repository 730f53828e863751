"""Validates and runs a face redaction. Media files are read only in worker processes."""

import os
from contextlib import closing
from pathlib import Path

from streamer.errors import BadRequestError, ConflictError, UnavailableError
from streamer.export.face_redaction import jobs
from streamer.export.output import ExportResult, check_replaceable, fetch_provenance, write_output_file
from streamer.media.discovery import FileStat, read_file_stat
from streamer.protocol.replies import Call, RedactionPlan
from streamer.workers.pool import LocalWorkerPool

# The first suffix of each kind of source is its default.
MEDIA_TYPES_BY_KIND = {
    "video": {".mp4": "video/mp4"},
    "photo": {".jpg": "image/jpeg", ".jpeg": "image/jpeg", ".png": "image/png"},
}
# Upper bounds that only detect a hung worker.
_BASE_TIMEOUT_S = 3600.0
_TIMEOUT_PER_SOURCE_SECOND_S = 600.0
_MIN_DURATION_PER_WORKER_S = 10.0


def export_redaction(
    call: Call, plan: RedactionPlan, output_path: Path, *, overwrite: bool = False, dry_run: bool = False
) -> ExportResult:
    """Write the source of `plan` to `output_path`, with every face covered that is not verified as a visible person.

    Args:
        call: Executes an operation on the library.
        plan: The reply to `redaction_plan`.
        output_path: Replaced atomically. Its suffix selects the format.
        overwrite: Replace `output_path` even if castlist did not write it.
        dry_run: Make the same checks and return the same summary, but write nothing.

    Raises:
        BadRequestError: The suffix of `output_path` does not suit the source.
        ConflictError: `output_path` is a source of the library, or another program's file without `overwrite`;
            or the source changed during the export.
        StorageError: `output_path` cannot be written.
        UnavailableError: The source file is missing.
        WorkerLostError: A worker process crashed or timed out.
    """
    source, suffix = plan["source"], output_path.suffix.lower()
    if suffix not in (suffixes := MEDIA_TYPES_BY_KIND[source["kind"]]):
        raise BadRequestError(f"the output of a redacted {source['kind']} must end in {' or '.join(suffixes)}")
    source_stat = _read_source_stat(source["path"])
    check_replaceable(call, output_path, overwrite)
    result = _summarize_plan(plan)
    if dry_run:
        return result
    worker_count = min(os.process_cpu_count() or 1, 1 + int(source["duration_s"] / _MIN_DURATION_PER_WORKER_S))
    with write_output_file(output_path) as temporary_path, closing(LocalWorkerPool(worker_count)) as pool:
        if source["kind"] == "photo":
            pool.submit(jobs.redact_photo, plan, temporary_path.absolute(), suffix, timeout_s=_BASE_TIMEOUT_S).result()
        else:
            _redact_video(pool, plan, temporary_path.absolute(), str(fetch_provenance(call)))
        if _read_source_stat(source["path"]) != source_stat:  # The two passes may have read different frames.
            raise ConflictError(f"{source['path']} changed during the redaction; scan it again")
        check_replaceable(call, output_path, overwrite)  # The file may have been created during a long export.
    return result


def _read_source_stat(path: str) -> FileStat:
    try:
        return read_file_stat(path)
    except OSError:
        raise UnavailableError(f"{path} is missing") from None


def _redact_video(pool: LocalWorkerPool, plan: RedactionPlan, output_path: Path, comment: str) -> None:
    """Detect faces in the chunks in parallel, then cover and encode all frames in one job."""
    timeout_s = _BASE_TIMEOUT_S + _TIMEOUT_PER_SOURCE_SECOND_S * plan["source"]["duration_s"]
    chunks = pool.submit(jobs.list_chunks, plan["source"]["path"], timeout_s=_BASE_TIMEOUT_S).result()
    futures = [
        pool.submit(jobs.scan_chunk, _slice_plan(plan, chunk.start_s, chunk.end_s), chunk, timeout_s=timeout_s)
        for chunk in chunks
    ]
    scans = [future.result() for future in futures]
    pool.submit(jobs.encode_video, plan, chunks, scans, output_path, comment, timeout_s=timeout_s).result()


def _slice_plan(plan: RedactionPlan, start_s: float, end_s: float) -> RedactionPlan:
    """Return `plan` with only the visible tracks near the interval, so that a job's size is independent of duration."""
    tracks = [track for track in plan["visible"] if track["start_s"] <= end_s + 1 and track["end_s"] >= start_s - 1]
    return {**plan, "visible": tracks, "covered": [], "erased_boxes": []}


def _summarize_plan(plan: RedactionPlan) -> ExportResult:
    source, names = plan["source"], sorted({track["person"] or "" for track in plan["visible"]})
    notes = [f"left visible where verified: {', '.join(names)}" if names else "every face is covered"]
    notes += [
        f"the added appearance at {track['start_s']:g} s has no box, so its face is covered only where it is detected"
        for track in plan["covered"]
        if not track["boxes"]
    ]
    if source["page_count"] > 1:
        notes.append(f"only the first of {source['page_count']} pages is exported")
    if source["partial"]:
        notes.append(f"only a part of the source is readable: {source['error']}")
    notes.append("voices, bodies and text are not covered; check the result before you share it")
    return ExportResult(1, source["kind"], notes=notes)
