"""Commands that add, index and remove sources."""

import logging
from functools import partial
from typing import Annotated

import typer

from streamer.cli.confirmation import DryRunOption, YesOption, run_erasure
from streamer.cli.connection import apply_settings, connect_library
from streamer.cli.options import ConfigOption, JsonOption, LibraryOption, resolve_location, resolve_source
from streamer.cli.output import format_count, print_json, print_notice, print_output
from streamer.cli.scan_report import collect_scan_report, print_extension_counts, print_unread_sources
from streamer.errors import BadRequestError, CastlistError, DaemonGoneError
from streamer.media.streams.url import STANDARD_INPUT
from streamer.protocol.replies import Call, Source

log = logging.getLogger(__name__)

_SOURCES_HELP = "Files, folders and streams."

SourcesArgument = Annotated[list[str], typer.Argument(metavar="SOURCE", help=_SOURCES_HELP)]
HintsOption = Annotated[
    list[str] | None, typer.Option("--hint", metavar="NAME", help="Somebody who is probably in them.")
]
ExcludeOption = Annotated[
    list[str] | None, typer.Option("--exclude", metavar="PATTERN", help="Files to leave out of folders, from now on.")
]


def start_daemon(
    locations: Annotated[list[str] | None, typer.Argument(metavar="SOURCE", help=_SOURCES_HELP)] = None,
    http_port: Annotated[
        int | None, typer.Option("--port", help="Of the page and the metrics; 0 picks one. [default: 8750]")
    ] = None,
    hints: HintsOption = None,
    exclude_patterns: ExcludeOption = None,
    library: LibraryOption = None,
    config: ConfigOption = None,
) -> None:
    """Run the daemon: index, watch folders, follow streams, and serve the page."""
    from streamer.cli.indexing import run_until_interrupted

    settings = apply_settings(library, config, http_port=http_port)
    run_until_interrupted(settings, lambda call: _add_locations(call, locations or [], hints, exclude_patterns))


def scan_sources(
    locations: SourcesArgument,
    hints: HintsOption = None,
    exclude_patterns: ExcludeOption = None,
    as_json: JsonOption = False,
    library: LibraryOption = None,
    config: ConfigOption = None,
) -> None:
    """Index sources, then exit: 0, or 1 if any failed."""
    from streamer.cli.indexing import run_with_indexer, wait_until_indexed

    def index_and_report(call: Call) -> bool:
        paths = [source["path"] for source in _add_locations(call, locations, hints, exclude_patterns, watch=False)]
        progress = wait_until_indexed(call, paths)
        status = call("status")
        report = collect_scan_report(call, paths)
        failed_sources = report["failed"]
        if as_json:
            print_json({"files": progress["files"], "tracks": status["tracks"], **report})
        else:
            print_unread_sources(report)
            print_output(
                f"{format_count(progress['files'], 'file')}, {len(failed_sources)} failed. "
                f"The library has {format_count(status['tracks'], 'track')}, {status['named_tracks']:,} named."
            )
            print_extension_counts(report)
        return not failed_sources and len(paths) == len(locations)

    if not run_with_indexer(apply_settings(library, config), index_and_report):
        raise typer.Exit(1)


def add_sources(
    locations: SourcesArgument,
    hints: HintsOption = None,
    exclude_patterns: ExcludeOption = None,
    name: Annotated[str | None, typer.Option("--name", metavar="NAME", help="A name for the stream.")] = None,
    as_json: JsonOption = False,
    library: LibraryOption = None,
    config: ConfigOption = None,
) -> None:
    """Add sources without waiting for them. Folders are watched."""
    if STANDARD_INPUT in locations:
        raise BadRequestError("only `run` and `scan` can read standard input")
    if name and len(locations) > 1:
        raise BadRequestError("--name names one stream, so give only one")
    with connect_library(library, config, create=True) as call:
        sources = _add_locations(call, locations, hints, exclude_patterns, name=name)
        if as_json:
            print_json({"sources": sources})
        else:
            for source in sources:
                print_output(f"Added {source['path']} as source {source['id']}.")
        if sources and not call("status")["daemon"]:
            print_notice("No daemon is running; `castlist run` will index them.")
    if len(sources) < len(locations):
        raise typer.Exit(1)


def remove_sources(
    sources: SourcesArgument,
    is_confirmed: YesOption = False,
    is_dry_run: DryRunOption = False,
    as_json: JsonOption = False,
    library: LibraryOption = None,
    config: ConfigOption = None,
) -> None:
    """Erase sources, with their faces and answers. Your files are not touched."""
    with connect_library(library, config) as call:
        send_request = partial(call, "remove", source=[resolve_source(call, source) for source in sources])
        run_erasure(send_request, is_confirmed=is_confirmed, is_dry_run=is_dry_run, as_json=as_json)


def _add_locations(
    call: Call,
    locations: list[str],
    hints: list[str] | None,
    exclude_patterns: list[str] | None,
    watch: bool = True,
    name: str | None = None,
) -> list[Source]:
    """Add each of `locations` and return the new sources. A rejected location is logged and skipped."""
    fields = {"hints": hints or [], "exclude": exclude_patterns or [], "watch": watch, "name": name}
    sources = []
    for location in locations:
        try:
            sources.append(call("add", source=resolve_location(location), **fields)["source"])
        except DaemonGoneError:
            raise
        except CastlistError as error:
            log.error("%s", error)
    return sources
