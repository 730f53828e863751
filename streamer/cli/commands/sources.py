"""The `sources` command group."""

from functools import partial
from typing import Annotated

import typer

from streamer.cli.commands.visits import name_stream
from streamer.cli.confirmation import DryRunOption, YesOption, run_erasure
from streamer.cli.connection import apply_settings, connect_library, omit_none
from streamer.cli.options import ConfigOption, JsonOption, LibraryOption, create_group, forward_options, resolve_source
from streamer.cli.output import format_count, format_time, print_json, print_notice, print_result, print_table
from streamer.connection import require_library
from streamer.errors import BadRequestError
from streamer.protocol.replies import Call, Source
from streamer.protocol.serialization import iterate_pages

_PAGE_SIZE = 5000

app = create_group("List, rescan, unwatch or exclude sources, or name a stream.", has_default_command=True)
app.command("name")(name_stream)


@app.callback()
def list_sources(
    context: typer.Context,
    state: Annotated[str | None, typer.Option("--state", help="Such as failed, partial, queued or missing.")] = None,
    as_json: JsonOption = False,
    library: LibraryOption = None,
    config: ConfigOption = None,
) -> None:
    """List sources, unless a subcommand is given."""
    if context.invoked_subcommand:
        forward_options(context, library, config)
        return
    # In the protocol, `partial` is a flag of a source in the state `done`.
    fields = omit_none(state="done" if state == "partial" else state, limit=_PAGE_SIZE)
    with connect_library(library, config) as call:
        sources: list[Source] = list(iterate_pages(call, "sources", "sources", **fields))
    if state == "partial":
        sources = [source for source in sources if source["partial"]]
    if as_json:
        print_json({"sources": sources})
        return
    rows = (
        (
            source["id"],
            source["kind"],
            "partial" if source["partial"] and source["state"] == "done" else source["state"],
            format_time(source["duration_s"]) if source["duration_s"] else "",
            source["track_count"] or "",
            (f"{source['name']}: " if source["name"] else "")
            + source["path"]
            + (f" ({source['error']})" if source["error"] else ""),
        )
        for source in sources
    )
    empty_message = f"No source has the state {state}." if state else "No sources. Add some: castlist run FOLDER"
    print_table(("id", "kind", "state", "length", "tracks", "path"), rows, empty_message)


@app.command("reindex")
def reindex_sources(
    sources: Annotated[
        list[str] | None, typer.Argument(metavar="SOURCE", help="Files, folders or ids. [default: all]")
    ] = None,
    library: LibraryOption = None,
    config: ConfigOption = None,
) -> None:
    """Scan indexed files again, keeping every answer."""
    from streamer.cli.indexing import index_queued_files

    def enqueue_files(call: Call) -> None:
        replies = [call("reindex", source=resolve_source(call, source)) for source in sources or []] or [
            call("reindex")
        ]
        queued_count = sum(reply["sources"] for reply in replies)
        print_notice(f"Scanning {format_count(queued_count, 'file')} again.")

    settings = apply_settings(library, config)
    require_library(settings.library)
    index_queued_files(settings, enqueue_files)


@app.command("unwatch")
def unwatch_directory(
    directory: Annotated[str, typer.Argument(metavar="folder")],
    as_json: JsonOption = False,
    library: LibraryOption = None,
    config: ConfigOption = None,
) -> None:
    """Stop watching a folder, keeping its faces and answers."""
    with connect_library(library, config) as call:
        reply = call("unwatch", source=resolve_source(call, directory))
    print_result(as_json, reply, f"{reply['source']['path']} is not watched; `castlist add` watches it again.")


@app.command("exclude")
def exclude_patterns(
    patterns: Annotated[
        list[str] | None, typer.Argument(metavar="PATTERN", help="Such as '*.gif' or Screenshots.")
    ] = None,
    erase: Annotated[bool, typer.Option("--erase", help="Also remove matching files that are indexed.")] = False,
    drop: Annotated[bool, typer.Option("--drop", help="Take the patterns back.")] = False,
    is_confirmed: YesOption = False,
    is_dry_run: DryRunOption = False,
    as_json: JsonOption = False,
    library: LibraryOption = None,
    config: ConfigOption = None,
) -> None:
    """Leave matching files out of folders. With no pattern, list the patterns."""
    action = "drop" if drop else "erase" if erase else "add"
    if action != "add" and not patterns:
        raise BadRequestError(f"give the patterns to {action}")
    with connect_library(library, config, create=bool(patterns) and action == "add") as call:
        send_request = partial(call, "exclude", pattern=patterns, action=action)
        if action == "erase":
            run_erasure(send_request, is_confirmed=is_confirmed, is_dry_run=is_dry_run, as_json=as_json)
            return
        reply = send_request(dry_run=is_dry_run)
    if as_json:
        print_json(reply)
        return
    print_table(("excluded",), ([pattern] for pattern in reply["patterns"]), "Nothing is excluded.")
    if reply["indexed"]:
        files = format_count(reply["indexed"], "indexed file")
        print_notice(f"Kept {files}; run this again with --erase to remove what matches.")
