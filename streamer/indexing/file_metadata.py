"""Reads and stores the texts, dates and face regions of a file and its copies.

The `read_*` methods access the disk and run outside a transaction. The `store_*` methods take their result.
"""

import logging
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from streamer.counters import Counters
from streamer.errors import CastlistError, LimitError, UnreadableError, WorkerLostError
from streamer.hints import xmp
from streamer.hints.capture import read_capture_tags, read_external_dates
from streamer.hints.jobs import read_face_regions, read_sidecar_orientation
from streamer.hints.sidecars import find_xmp_sidecar, has_same_xmp_sidecars
from streamer.hints.subtitle_files import find_subtitle_files
from streamer.hints.texts import build_tag_texts
from streamer.hints.timed_texts import TimedTexts, read_embedded_texts, read_sidecar_speakers
from streamer.hints.xmp import FaceRegion
from streamer.indexing.captures import CaptureUpdate, store_capture
from streamer.indexing.forgotten_faces import filter_regions
from streamer.indexing.jobs import MIN_READ_BYTES_PER_S, FileProbe
from streamer.indexing.regions import RegionImporter
from streamer.indexing.retry import RetryPolicy
from streamer.library import captures, hints, sources
from streamer.library.database import Database, Transaction
from streamer.library.sources import SourceRow
from streamer.media.types import CaptureTags, Orientation
from streamer.recognition.hints import FileTexts, HintIndexer, read_file_texts
from streamer.recognition.predictor import Predictor
from streamer.workers.job_runner import JOB_TIMEOUT_S

log = logging.getLogger(__name__)

# Takes `job`, `path` and `timeout_s`, and returns the result of `job(path)` from a worker, like `JobRunner.run_job`.
type RunRegionJob = Callable[..., Any]


class FileMetadata(NamedTuple):
    """The texts and dates of some paths of one source, and the face regions to import into it.

    `is_repair` means that format 2 has imported the same regions.
    """

    texts: list[FileTexts]
    regions: list[FaceRegion]
    capture: CaptureUpdate
    is_repair: bool = False


def _list_paths(tx: Transaction, source: SourceRow) -> list[str]:
    """Return the path of `source`, followed by those of its copies."""
    return [source.path, *(copy.path for copy in sources.list_copies(tx, source.id))]


def _add_embedded_texts(file: FileTexts, embedded: TimedTexts | None, tags: CaptureTags | None) -> FileTexts:
    if embedded is None and tags is None:
        return file
    texts = build_tag_texts(Path(file.path), tags.person_names, tags.keywords) if tags else []
    if embedded:
        embedded.log_errors()
        texts += embedded.texts
    return file._replace(embedded_texts=texts)


def _read_capture(
    paths: list[str], tags: CaptureTags | None = None, sidecar_orientation: Orientation | None = None
) -> CaptureUpdate:
    """Call this after `read_file_texts`, so that a sidecar that is written in between counts as changed later."""
    return CaptureUpdate(
        paths, [date for path in paths for date in read_external_dates(path)], tags, sidecar_orientation
    )


class MetadataIndexer:
    """Keeps the hints, dates and imported answers of files consistent with their names, sidecars and embedded XMP.

    Args:
        database: The library.
        hint_indexer: Stores the texts.
        region_importer: Stores the face regions.
        predictor: Receives the changes of capture dates.
        counters: Counts lost workers.
        run_job: Runs the jobs that parse a media file, which the daemon itself must never do.
        import_regions: Whether face regions are read at all. The setting of the same name.
    """

    def __init__(
        self,
        database: Database,
        hint_indexer: HintIndexer,
        region_importer: RegionImporter,
        predictor: Predictor,
        counters: Counters,
        run_job: RunRegionJob,
        *,
        import_regions: bool,
    ) -> None:
        self._database = database
        self._hint_indexer = hint_indexer
        self._region_importer = region_importer
        self._predictor = predictor
        self._counters = counters
        self._run_job = run_job
        self._import_regions = import_regions

    def read_for_scan(self, source: SourceRow, probe: FileProbe) -> FileMetadata:
        """Read the metadata of `source` and its copies at the start of a scan, reusing the regions in `probe`."""
        with self._database.transaction() as tx:
            paths = _list_paths(tx, source)
        texts = self._read_texts(paths, probe.media.info.title)
        texts[0] = _add_embedded_texts(texts[0], probe.embedded_texts, probe.tags)
        capture, regions = _read_capture(paths, probe.tags, probe.sidecar_orientation), []
        # If a sidecar changed after the worker read it, the stored fingerprint would hide that change from later walks.
        if probe.regions and probe.regions.sidecar_fingerprint == texts[0].sidecar_fingerprint:
            probe.regions.result.log_errors()
            regions, paths = probe.regions.result.regions, paths[1:]
        return FileMetadata(texts, regions + self._read_regions(probe.media.info.kind, paths), capture)

    def read_for_move(self, source: SourceRow, new_path: str, copy_paths: list[str]) -> FileMetadata:
        """Read the metadata that `source` will have at `new_path`, with copies at `copy_paths`."""
        paths = [new_path, *copy_paths]
        texts = self._read_texts(paths, source.title)
        needs_regions = source.progress >= 1 and self._has_new_xmp_sidecar(source, texts[0])
        capture = _read_capture(paths, None, self._read_sidecar_orientation(source.kind, Path(new_path)))
        return FileMetadata(texts, self._read_regions(source.kind, paths) if needs_regions else [], capture)

    def read_for_copy(self, source: SourceRow, new_path: str, copy_paths: list[str]) -> FileMetadata:
        """Read the texts of a new copy of `source` at `new_path`. `copy_paths` lists all copies, including that one."""
        texts = self._read_texts([new_path], source.title)
        needs_regions = source.state == "done" and self._has_new_xmp_sidecar(source, texts[0])
        regions = self._read_regions(source.kind, [source.path, *copy_paths]) if needs_regions else []
        return FileMetadata(texts, regions, _read_capture([new_path]))

    def store_for_scan(self, tx: Transaction, source_id: int, metadata: FileMetadata) -> None:
        """Store the dates and orientation that `read_for_scan` returned. Call this after `Ingestor.begin_scan`."""
        store_capture(tx, self._predictor, source_id, metadata.capture, is_scan=True)

    def store_for_source(self, tx: Transaction, source: SourceRow, metadata: FileMetadata) -> None:
        """Replace the texts of `source` with `metadata`, which covers all its paths, and import the regions."""
        self._hint_indexer.replace_texts(tx, source.id, metadata.texts)
        store_capture(tx, self._predictor, source.id, metadata.capture)
        self._reimport_regions(tx, source, metadata)

    def store_for_copy(self, tx: Transaction, source: SourceRow, metadata: FileMetadata) -> None:
        """Add the result of `read_for_copy` to `source`."""
        self._hint_indexer.add_texts(tx, source.id, metadata.texts)
        store_capture(tx, self._predictor, source.id, metadata.capture, is_copy=True)
        self._reimport_regions(tx, source, metadata)

    def refresh_files(self, files: Iterable[SourceRow]) -> None:
        """Read and store the metadata of the indexed `files` again. A copy resolves to its original.

        Call this outside a transaction. A source that changes while its metadata is read is read again.
        """
        source_ids = {file.original_id or file.id for file in files}
        while source_ids:
            with self._database.transaction() as tx:
                paths_by_source = {
                    source: _list_paths(tx, source)
                    for source in sources.get_sources(tx, source_ids)
                    if source.state == "done"
                }
            metadata_by_source = {source: self._read_all(source, paths) for source, paths in paths_by_source.items()}
            source_ids = set()
            with self._database.transaction(durable=False) as tx:
                for source, paths in paths_by_source.items():
                    if sources.find_source(tx, source.id) == source and _list_paths(tx, source) == paths:
                        self.store_for_source(tx, source, metadata_by_source[source])
                    else:
                        source_ids.add(source.id)

    def _read_all(self, source: SourceRow, paths: list[str]) -> FileMetadata:
        texts = self._read_texts(paths, source.title)
        with self._database.transaction() as tx:
            is_outdated = bool((row := captures.find_capture(tx, source.id)) and row.outdated)
            is_repair = is_outdated and all(
                has_same_xmp_sidecars(hints.find_sidecar_fingerprint(tx, file.path) or "", file.sidecar_fingerprint)
                for file in texts
            )
        path, tags, embedded = Path(source.path), None, None
        if is_outdated:
            tags = self._run_file_job(partial(read_capture_tags, kind=source.kind), path, "the tags")
        if is_outdated and source.kind == "video":
            embedded = self._run_file_job(read_embedded_texts, path, "subtitles", read_bytes=source.size_bytes)
        texts[0] = _add_embedded_texts(texts[0], embedded, tags)
        capture = _read_capture(paths, tags, self._read_sidecar_orientation(source.kind, path))
        return FileMetadata(texts, self._read_regions(source.kind, paths), capture, is_repair)

    def _read_texts(self, paths: list[str], title: str | None) -> list[FileTexts]:
        """Return the result of `read_file_texts`, with the speaker labels in each path's subtitle files."""
        files = read_file_texts(self._database, paths, title)
        for file in files:
            if find_subtitle_files(file.path) and (
                speakers := self._run_file_job(read_sidecar_speakers, Path(file.path), "subtitles")
            ):
                speakers.log_errors()
                file.texts.extend(speakers.texts)
        return files

    def _read_sidecar_orientation(self, kind: str, path: Path) -> Orientation | None:
        """Return the orientation that only the sidecar of the file `path` has, or None if that cannot be read."""
        try:
            root = xmp.read_xmp_sidecar(path) if kind == "photo" else None
        except CastlistError:
            root = None
        if root is None or xmp.get_property_text(root, "tiff:Orientation") in ("", "1"):
            return Orientation()
        return self._run_file_job(read_sidecar_orientation, path, "the orientation")

    def _has_new_xmp_sidecar(self, source: SourceRow, file: FileTexts) -> bool:
        """Return True if `file` has an XMP sidecar, and its sidecars differ from those already read for `source`.

        A sidecar that moved together with its photo is not imported again: it could restore an undone answer.
        """
        with self._database.transaction() as tx:
            known_paths = {source.path, file.path}.intersection(_list_paths(tx, source))
            known_fingerprints = {hints.find_sidecar_fingerprint(tx, path) for path in known_paths}
        return file.sidecar_fingerprint not in known_fingerprints and find_xmp_sidecar(Path(file.path)) is not None

    def _read_regions(self, kind: str, paths: list[str]) -> list[FaceRegion]:
        if kind != "photo" or not self._import_regions:
            return []
        return [region for path in paths for region in self._read_photo_regions(Path(path))]

    def _read_photo_regions(self, path: Path) -> list[FaceRegion]:
        if (result := self._run_file_job(read_face_regions, path, "face regions")) is None:
            return []
        result.log_errors()
        return result.regions

    def _run_file_job[Result](
        self, job: Callable[[Path], Result], path: Path, description: str, read_bytes: int = 0
    ) -> Result | None:
        """Return `job(path)` from a worker, or log that `description` is skipped and return None.

        `read_bytes`, the most that the job reads, extends its timeout.
        """
        retry_policy = RetryPolicy(self._counters)
        while True:
            try:
                result: Result = self._run_job(job, path, timeout_s=JOB_TIMEOUT_S + read_bytes / MIN_READ_BYTES_PER_S)
            except (WorkerLostError, UnreadableError, LimitError) as error:
                if not retry_policy.record_failure(error, path):
                    log.warning("skipping %s: %s: %s", description, path, error)
                    return None
            else:
                return result

    def _reimport_regions(self, tx: Transaction, source: SourceRow, metadata: FileMetadata) -> None:
        # The scan of an unfinished source imports all its regions when it ends.
        if source.state == "done":
            regions = filter_regions(tx, source.id, metadata.regions)
            self._region_importer.import_regions(tx, source.id, regions, is_reimport=True, is_repair=metadata.is_repair)
