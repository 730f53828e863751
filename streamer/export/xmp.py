"""XMP export: one sidecar for each photo and video, with `PersonInImage` and, for a photo, MWG face regions."""

import re
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

from streamer.errors import CastlistError
from streamer.export.jobs import METADATA_TIMEOUT_S, write_xmp_sidecar
from streamer.export.output import ExportResult, fetch_provenance
from streamer.export.selection import Selection, fetch_sources_with_tracks
from streamer.hints.xmp import FaceRegion, clip_box
from streamer.protocol.replies import Call, Track
from streamer.workers.job_runner import JobRunner

# Other programs take a name for a fact. docs/benchmarks.md has the accuracy of predictions from this confidence on.
DEFAULT_MIN_CONFIDENCE = 0.99
_INVALID_XML_CHARS = re.compile("[\ufffe\uffff]")


def write_xmp(call: Call, selection: Selection, min_confidence: float | None, dry_run: bool) -> ExportResult:
    """Update the sidecar of each selected file and of its copies, in a worker process.

    A file that fails, even by crashing the worker, is reported in `problems`, and the export continues.

    Args:
        call: Executes an operation on the library.
        selection: The photos and videos.
        min_confidence: A predicted name with a lower confidence is not written. None selects the default.
        dry_run: Write nothing, and list in `notes` the files whose sidecars would change.
    """
    result, provenance = ExportResult(0, "sidecar"), str(fetch_provenance(call))
    min_confidence = DEFAULT_MIN_CONFIDENCE if min_confidence is None else min_confidence
    files = (
        source
        for source in selection.iterate_sources(call)
        if source["kind"] in ("photo", "video") and source["state"] in ("done", "missing")
    )
    with closing(JobRunner()) as runner:
        for source in fetch_sources_with_tracks(call, files):
            tracks = [
                track for track in map(selection.filter_name, source["tracks"]) if _is_certain(track, min_confidence)
            ]
            names, is_photo = sorted(set(map(_get_xml_name, tracks))), source["kind"] == "photo"
            regions = list(_iterate_regions(tracks)) if is_photo else []
            size_px = (source["width_px"] or 0, source["height_px"] or 0) if is_photo else None
            for path in map(Path, [source["path"], *source["copies"]]):
                description = f"write the sidecar of {path}"
                arguments = (path, regions, names, size_px, provenance, dry_run)
                try:
                    is_changed = runner.run_job(
                        write_xmp_sidecar, *arguments, description=description, timeout_s=METADATA_TIMEOUT_S
                    )
                except CastlistError as error:
                    result.problems.append(str(error) if path.name in str(error) else f"{path}: {error}")
                    continue
                result.count += is_changed
                if is_changed and dry_run:
                    result.notes.append(f"{path}: {'; '.join(names) or 'no names'}")
    return result


def _is_certain(track: Track, min_confidence: float) -> bool:
    return bool(track["person"]) and (track["named_by"] == "answer" or track["confidence"] >= min_confidence)


def _get_xml_name(track: Track) -> str:
    return _INVALID_XML_CHARS.sub("", track["person"] or "")


def _iterate_regions(tracks: Iterable[Track]) -> Iterator[FaceRegion]:
    for track in tracks:
        # A region cannot refer to a later page of a photo.
        for _, left, top, width, height in [] if track["start_s"] else track["boxes"][:1]:
            if box := clip_box((left, top, width, height)):
                yield FaceRegion(_get_xml_name(track), box, track["named_by"])
