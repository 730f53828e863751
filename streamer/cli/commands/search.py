"""Commands that search, list and export tracks."""

import base64
import io
import sys
from pathlib import Path
from typing import Annotated

import typer

from streamer.cli.connection import connect_library, omit_none
from streamer.cli.names import group_name_words
from streamer.cli.options import (
    ConfigOption,
    ExportDryRunOption,
    JsonOption,
    LibraryOption,
    OverwriteOption,
    SourceOption,
    resolve_source,
)
from streamer.cli.output import format_count, format_time, print_error, print_json, print_notice, print_table
from streamer.errors import BadRequestError, LimitError
from streamer.protocol.limits import MAX_PAGE_ROWS, MAX_REQUEST_BYTES
from streamer.protocol.serialization import iterate_pages

# Base64 adds a third, and the other fields of the request need some space.
_MAX_PHOTO_BYTES = MAX_REQUEST_BYTES * 3 // 4 - 2**14

ModeOption = Annotated[
    str,
    typer.Option(
        "--mode", metavar="all|any|only|none", help="Together; any of them; together and alone; none of them."
    ),
]
SinceOption = Annotated[
    str | None, typer.Option("--since", metavar="YYYY-MM-DD", help="Captured on or after this day.")
]
UntilOption = Annotated[
    str | None, typer.Option("--until", metavar="YYYY-MM-DD", help="Captured on or before this day.")
]
PhotoOption = Annotated[Path | None, typer.Option("--photo", help="Search for the largest face in this photo.")]
AnswersOnlyOption = Annotated[bool, typer.Option("--answers-only", help="Use no predicted name.")]


def find_people(
    names: Annotated[list[str] | None, typer.Argument(metavar="NAME")] = None,
    mode: ModeOption = "all",
    photo_path: PhotoOption = None,
    source: SourceOption = None,
    since: SinceOption = None,
    until: UntilOption = None,
    answers_only: AnswersOnlyOption = False,
    as_json: JsonOption = False,
    library: LibraryOption = None,
    config: ConfigOption = None,
) -> None:
    """List when people are on screen."""
    if bool(names) == bool(photo_path):
        raise BadRequestError("give names, or --photo")
    fields = omit_none(since=since, until=until, limit=MAX_PAGE_ROWS)
    fields |= {"answers_only": answers_only, **({"photo": _encode_photo(photo_path)} if photo_path else {"mode": mode})}
    with connect_library(library, config) as call:
        fields |= omit_none(source=resolve_source(call, source))
        if names:
            fields["people"] = group_name_words(call, names)
        time_ranges = list(iterate_pages(call, "find_photo" if photo_path else "find", "ranges", **fields))
    if as_json:
        print_json({"ranges": time_ranges})
        return
    rows = (
        (
            "" if time_range["kind"] == "photo" else format_time(time_range["start_s"]),
            "" if time_range["kind"] == "photo" else format_time(time_range["end_s"]),
            ", ".join(time_range["people"]),
            time_range["path"] + (" (missing)" if time_range["missing"] else ""),
        )
        for time_range in time_ranges
    )
    print_table(("from", "to", "people", "path"), rows, "Nothing was found.")


def list_tracks(
    name_words: Annotated[
        list[str] | None, typer.Argument(metavar="person", help="Only this person's, least certain first.")
    ] = None,
    source: SourceOption = None,
    group_id: Annotated[int | None, typer.Option("--group", help="Only those of this group.")] = None,
    as_json: JsonOption = False,
    library: LibraryOption = None,
    config: ConfigOption = None,
) -> None:
    """List tracks, with the numbers that corrections take."""
    name = " ".join(name_words) if name_words else None
    fields = omit_none(person=name, group=group_id, order="least_certain" if name else None)
    with connect_library(library, config) as call:
        fields |= omit_none(source=resolve_source(call, source))
        tracks = list(iterate_pages(call, "tracks", "tracks", **fields))
    if as_json:
        print_json({"tracks": tracks})
        return
    rows = (
        (
            track["id"],
            track["source"],
            format_time(track["start_s"]),
            format_time(track["end_s"]),
            track["group"],
            track["person"],
            track["named_by"],
            f"{track['confidence']:.0%}" if track["person"] else None,
        )
        for track in tracks
    )
    print_table(("track", "source", "from", "to", "group", "person", "named by", "sure"), rows, "No tracks.")


def export_library(
    format_name: Annotated[
        str | None,
        typer.Option(
            "--format", help="json, csv, vtt, srt, otio, edl, mp4 or xmp. [default: as --output ends, or json]"
        ),
    ] = None,
    output_path: Annotated[Path | None, typer.Option("--output", "-o", help="[default: standard output]")] = None,
    names: Annotated[
        list[str] | None, typer.Option("--person", metavar="NAME", help="Export a search for these people.")
    ] = None,
    mode: ModeOption = "all",
    photo_path: PhotoOption = None,
    source: SourceOption = None,
    since: SinceOption = None,
    until: UntilOption = None,
    answers_only: AnswersOnlyOption = False,
    min_confidence: Annotated[
        float | None,
        typer.Option("--min-confidence", min=0, max=1, help="For xmp: omit less certain predictions. [default: 0.99]"),
    ] = None,
    overwrite: OverwriteOption = False,
    dry_run: ExportDryRunOption = False,
    library: LibraryOption = None,
    config: ConfigOption = None,
) -> None:
    """Write the library or a search as data, subtitles, a timeline, markers, a video or photo sidecars."""
    from streamer.export.registry import Selection, export_selection

    suffix = output_path.suffix.removeprefix(".") if output_path else ""
    format_name = (format_name or suffix or "json").lower()
    photo = _encode_photo(photo_path) if photo_path else None
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(newline="")  # Each format defines its line endings, which Windows must not translate.
    with connect_library(library, config) as call:
        selection = Selection(resolve_source(call, source), tuple(names or ()), mode, since, until, photo, answers_only)
        result = export_selection(
            call,
            format_name,
            output_path or sys.stdout,
            selection,
            overwrite=overwrite,
            dry_run=dry_run,
            min_confidence=min_confidence,
        )
    for note in result.notes:
        print_notice(note)
    for problem in result.problems:
        print_error(problem)
    if output_path or dry_run or format_name == "xmp":
        destination = f" to {output_path}" if output_path else ""
        print_notice(f"{'Would write' if dry_run else 'Wrote'} {format_count(result.count, result.unit)}{destination}.")
    if result.problems:
        raise typer.Exit(1)


def _encode_photo(path: Path) -> str:
    if path.stat().st_size > _MAX_PHOTO_BYTES:
        raise LimitError(f"{path} is over {_MAX_PHOTO_BYTES // 2**20} MiB, the limit for --photo")
    return base64.b64encode(path.read_bytes()).decode()
