"""Options and arguments that several commands share, and their parsing."""

from os.path import expanduser, lexists
from pathlib import Path
from typing import Annotated

import typer

from streamer.media.streams.url import is_stream_url
from streamer.protocol.names import compute_name_key
from streamer.protocol.replies import Call
from streamer.protocol.serialization import iterate_pages

LibraryOption = Annotated[
    Path | None, typer.Option("--library", metavar="DIR", help="The library's folder. [default: your data folder]")
]
ConfigOption = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", envvar="CASTLIST_CONFIG", help="A file of settings.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
SourceOption = Annotated[
    str | None, typer.Option("--source", metavar="SOURCE", help="Only this file, folder, stream or source id.")
]
TracksArgument = Annotated[list[int], typer.Argument(metavar="TRACK")]
OverwriteOption = Annotated[
    bool, typer.Option("--overwrite", "--force", help="Replace an output file that castlist did not write.")
]
ExportDryRunOption = Annotated[bool, typer.Option("--dry-run", help="Say what would be written, and write nothing.")]


def create_group(help_text: str, *, has_default_command: bool = False) -> typer.Typer:
    """Create a command group. With `has_default_command`, its callback also runs if no subcommand is given."""
    return typer.Typer(help=help_text, invoke_without_command=has_default_command, rich_markup_mode=None)


def forward_options(context: typer.Context, library: Path | None, config: Path | None) -> None:
    """Pass the `--library` and `--config` that precede a subcommand on to it, as the defaults of its parameters."""
    context.default_map = {str(context.invoked_subcommand): {"library": library, "config": config}}


def resolve_location(source: str) -> str:
    """Return a stream URL unchanged, and a path as absolute, since the daemon has another working directory."""
    return source if is_stream_url(source) else str(Path(expanduser(source)).absolute())


def resolve_source(call: Call, source: str | None) -> int | str | None:
    """Return a number or a stream's name as a source id, unless a file has that name, and all else as a location."""
    if source is None:
        return None
    if not lexists(source):
        if source.isdecimal():
            return int(source)
        for stream in iterate_pages(call, "sources", "sources", kind="stream"):
            if stream["name"] and compute_name_key(stream["name"]) == compute_name_key(source):
                return int(stream["id"])
    return resolve_location(source)
