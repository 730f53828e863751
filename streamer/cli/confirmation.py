"""The preview and the confirmation of the commands that erase data."""

import sys
from collections.abc import Callable
from typing import Annotated

import typer

from streamer.cli.output import format_count, print_json, print_notice, print_output
from streamer.errors import BadRequestError
from streamer.protocol.replies import Json

YesOption = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first. Needed without a terminal.")]
DryRunOption = Annotated[bool, typer.Option("--dry-run", help="Only show what would be erased.")]

_MAX_LISTED_NAMES = 20


def format_erasure(reply: Json, *, is_preview: bool) -> list[str]:
    """Return the lines that describe `reply`, which has the fields of `Erasure` and possibly those of `Removal`."""
    tracks, answers = format_count(reply["tracks"], "track"), format_count(reply["answers"], "answer")
    files = format_count(reply["files"], "source")
    if "uploads" in reply:
        lines = [f"{'Would remove' if is_preview else 'Removed'} {files}, with {tracks} and {answers}."]
    else:
        portraits = f"{format_count(reply['portraits'], 'portrait')}, " if reply["portraits"] else ""
        lines = [f"{'Would erase' if is_preview else 'Erased'} {portraits}{tracks} in {files}, and {answers}."]
    if is_preview:
        lines += [f"  {path}" for path in reply["paths"]]
        if omitted_count := reply["files"] - len(reply["paths"]):
            lines.append(f"  and {omitted_count:,} more")
    if names := reply["people"]:
        more = f" and {len(names) - _MAX_LISTED_NAMES:,} more" if len(names) > _MAX_LISTED_NAMES else ""
        label = "Names that would go" if is_preview else "Names erased"
        lines.append(f"{label}: {'; '.join(names[:_MAX_LISTED_NAMES])}{more}.")
    if reply.get("visits") or reply.get("snapshots"):
        visits, snapshots = format_count(reply["visits"], "visit"), format_count(reply["snapshots"], "snapshot")
        lines.append(f"{'Would erase' if is_preview else 'Erased'} {visits} and {snapshots}.")
    if reply.get("uploads"):
        uploads = format_count(reply["uploads"], "uploaded file")
        lines.append(f"{'Would delete' if is_preview else 'Deleted'} {uploads}.")
    if reply.get("kept_copies"):
        lines.append(f"The faces and answers of {format_count(reply['kept_copies'], 'file')} stay with a copy.")
    return lines


def confirm_erasure() -> None:
    """Ask whether to proceed, and abort the command if not. Raise BadRequestError if there is no terminal."""
    if not sys.stdin.isatty():
        raise BadRequestError("nothing was erased: without a terminal to ask on, confirm with --yes")
    typer.confirm("This cannot be undone. Go on?", abort=True, err=True)


def run_erasure(send_request: Callable[..., Json], *, is_confirmed: bool, is_dry_run: bool, as_json: bool) -> None:
    """Show what `send_request` would erase and ask, unless `is_confirmed` is set. Then send it and print the reply.

    Raises:
        BadRequestError: If there is no terminal to ask on.
        ConflictError: If the preview is outdated when it is confirmed.
    """
    if is_confirmed or is_dry_run:
        reply = send_request(dry_run=is_dry_run)
    else:
        preview = send_request(dry_run=True)
        for line in format_erasure(preview, is_preview=True):
            print_notice(line)
        confirm_erasure()
        reply = send_request(preview_id=preview["preview_id"])
    if as_json:
        print_json(reply)
        return
    for line in format_erasure(reply, is_preview=is_dry_run):
        print_output(line)
