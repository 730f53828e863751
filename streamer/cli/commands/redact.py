"""The command that exports a video or photo with faces covered."""

from pathlib import Path
from typing import Annotated

import typer

from streamer.cli.connection import connect_library
from streamer.cli.options import ConfigOption, ExportDryRunOption, LibraryOption, OverwriteOption, resolve_source
from streamer.cli.output import print_notice


def redact_faces(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="An indexed video or photo, by path or number.")],
    output_path: Annotated[Path, typer.Option("--output", "-o", help="An .mp4 file; for a photo, .jpg or .png.")],
    kept_names: Annotated[
        list[str] | None, typer.Option("--keep", metavar="NAME", help="Cover everyone except these people.")
    ] = None,
    covered_names: Annotated[
        list[str] | None, typer.Option("--cover", metavar="NAME", help="Cover these people, and unidentified faces.")
    ] = None,
    answers_only: Annotated[
        bool, typer.Option("--answers-only", help="Leave no face visible on a predicted name.")
    ] = False,
    overwrite: OverwriteOption = False,
    dry_run: ExportDryRunOption = False,
    library: LibraryOption = None,
    config: ConfigOption = None,
) -> None:
    """Write a copy of a video or photo with faces blurred."""
    from streamer.export.face_redaction.export import export_redaction

    fields = {"keep": kept_names or [], "cover": covered_names or [], "answers_only": answers_only}
    with connect_library(library, config) as call:
        plan = call("redaction_plan", source=resolve_source(call, source), **fields)
        result = export_redaction(call, plan, output_path, overwrite=overwrite, dry_run=dry_run)
    for note in result.notes:
        print_notice(note)
    print_notice(f"{'Would write' if dry_run else 'Wrote'} the redacted {result.unit} to {output_path}.")
