"""The table of export formats, and the function that validates and runs an export."""

import importlib
import io
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple, TextIO

from streamer.errors import BadRequestError
from streamer.export.output import ExportResult, check_replaceable, write_output_file
from streamer.export.selection import Selection
from streamer.media.provenance import append_checksum
from streamer.protocol.replies import Call

__all__ = ["FORMATS", "ExportFormat", "ExportResult", "Selection", "export_selection"]

type SelectionType = Literal["sources", "one_source", "search", "photos"]


class ExportFormat(NamedTuple):
    """The description of one format. `GET /api/exports` publishes `summaries`, and its first item as the primary."""

    suffix: str
    media_type: str
    summaries: dict[SelectionType, str]  # What the output holds, for each supported type of selection.
    writer: str  # "module:function" in this package, imported on first use.
    encoding: str | None = "utf-8"  # Of the output file. None if the output is not a text stream.
    has_checksum: bool = False  # See `append_checksum`. JSON and CSV have a checksum field instead.


def _describe_subtitles(name: str) -> dict[SelectionType, str]:
    return {"one_source": f"Who is on screen, as {name}", "search": f"Who is on screen in the cut, as {name}"}


_RANGES_SUMMARY = "One entry for each moment"
FORMATS = {
    "json": ExportFormat(
        ".json",
        "application/json",
        {"sources": "Sources, cuts, tracks and boxes", "search": _RANGES_SUMMARY},
        "tabular:write_json",
    ),
    "csv": ExportFormat(
        ".csv",
        "text/csv",
        {"sources": "One row for each appearance", "search": _RANGES_SUMMARY},
        "tabular:write_csv",
        "utf-8-sig",  # Excel detects UTF-8 only from a byte-order mark.
    ),
    "vtt": ExportFormat(".vtt", "text/vtt", _describe_subtitles("WebVTT"), "subtitles:write_vtt", has_checksum=True),
    "srt": ExportFormat(
        ".srt", "application/x-subrip", _describe_subtitles("SRT"), "subtitles:write_srt", has_checksum=True
    ),
    "otio": ExportFormat(
        ".otio",
        "application/json",
        {"search": "An OpenTimelineIO timeline", "one_source": "The video with a marker for each appearance"},
        "otio:write_otio",
        has_checksum=True,
    ),
    "edl": ExportFormat(
        ".edl",
        "text/plain",
        {"search": "A CMX 3600 edit list", "one_source": "Timeline markers for DaVinci Resolve"},
        "edl:write_edl",
        has_checksum=True,
    ),
    "mp4": ExportFormat(
        ".mp4", "video/mp4", {"search": "The moments cut together, with sound"}, "video:write_mp4", None
    ),
    "xmp": ExportFormat(
        ".xmp", "application/rdf+xml", {"photos": "Names and face regions beside each file"}, "xmp:write_xmp", None
    ),
}
_ALL_SOURCES = Selection()


def export_selection(
    call: Call,
    format_name: str,
    output: Path | TextIO | None,
    selection: Selection = _ALL_SOURCES,
    *,
    overwrite: bool = False,
    dry_run: bool = False,
    min_confidence: float | None = None,
) -> ExportResult:
    """Export `selection`. Media files are read only in a worker process, which lives as long as this call.

    Args:
        call: Executes an operation on the library.
        format_name: A key of `FORMATS`.
        output: A path, which is replaced atomically, or a text stream. `xmp` writes sidecars and takes no path.
        selection: The sources or search results to export.
        overwrite: Replace `output` even if castlist did not write it.
        dry_run: Make the same checks and return the same summary, but write nothing.
        min_confidence: For `xmp`, the lowest confidence of a predicted name that is written.

    Raises:
        BadRequestError: The format does not support `output`, `selection` or `min_confidence`.
        ConflictError: `output` is a source of the library, or another program's file and `overwrite` is not set.
        NotFoundError: `selection` names an unknown source or person, or has no clips for a timeline.
        StorageError: `output` cannot be written.
        WorkerLostError: The worker process crashed or timed out.
    """
    export_format = _get_format(format_name, selection)
    write = _import_function(export_format.writer)
    if "photos" in export_format.summaries:
        if isinstance(output, Path):
            raise BadRequestError(f"format {format_name} writes a sidecar beside each photo, and takes no output path")
        return write(call, selection, min_confidence, dry_run)
    if min_confidence is not None:
        raise BadRequestError(f"format {format_name} takes no minimum confidence; only xmp does")
    if isinstance(output, Path):
        check_replaceable(call, output, overwrite)
    elif output is None or export_format.encoding is None:
        raise BadRequestError(f"format {format_name} requires an output file")
    if dry_run:
        if export_format.encoding is None:
            return _import_function("video:preview_mp4")(call, selection)
        with Path(os.devnull).open("w", encoding=export_format.encoding) as null_file:
            return write(call, selection, null_file)
    if export_format.has_checksum:
        write = partial(_write_with_checksum, write)
    if not isinstance(output, Path):
        return write(call, selection, output)
    with write_output_file(output) as temporary_path:
        if export_format.encoding is None:
            result = write(call, selection, temporary_path)
        else:
            with temporary_path.open("w", encoding=export_format.encoding, newline="") as file:
                result = write(call, selection, file)
        check_replaceable(call, output, overwrite)  # The file may have been created during a long export.
    return result


def _import_function(name: str) -> Callable[..., ExportResult]:
    module_name, function_name = name.split(":")
    function: Callable[..., ExportResult] = getattr(
        importlib.import_module(f"streamer.export.{module_name}"), function_name
    )
    return function


def _write_with_checksum(
    write: Callable[..., ExportResult], call: Call, selection: Selection, output: TextIO
) -> ExportResult:
    buffer = io.StringIO(newline="")
    result = write(call, selection, buffer)
    output.write(append_checksum(buffer.getvalue()))
    return result


def _get_format(format_name: str, selection: Selection) -> ExportFormat:
    """Return the format called `format_name`, after checking that it supports `selection`."""
    if format_name not in FORMATS:
        raise BadRequestError(f"format {format_name!r} must be one of: {', '.join(FORMATS)}")
    export_format = FORMATS[format_name]
    selection_types = export_format.summaries.keys()
    if selection.photo is not None and (selection.people or selection.mode != "all"):
        raise BadRequestError("a search by photo takes no people and no mode")
    if selection.is_search:
        if "search" not in selection_types:
            raise BadRequestError(f"format {format_name} includes everyone in a source, and takes no people or photo")
    elif selection_types == {"search"} or selection != Selection(
        selection.source, selection.people, answers_only=selection.answers_only
    ):
        raise BadRequestError(f"this {format_name} export is of search results: name at least one person")
    elif "one_source" in selection_types and selection.source is None:
        raise BadRequestError(
            f"format {format_name} exports one video or a search: name the source or at least one person"
        )
    return export_format
