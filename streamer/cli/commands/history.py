"""Commands that list, undo and redo answers."""

from itertools import islice
from typing import Annotated

import typer

from streamer.cli.commands.answer import format_track_ids, print_answer
from streamer.cli.connection import call_operation, connect_library, omit_none
from streamer.cli.options import ConfigOption, JsonOption, LibraryOption, TracksArgument
from streamer.cli.output import (
    format_history_entry,
    format_redo,
    format_time,
    format_undo,
    print_json,
    print_result,
    print_table,
)
from streamer.protocol import replies
from streamer.protocol.limits import MAX_PAGE_ROWS
from streamer.protocol.serialization import iterate_pages

AnswerArgument = Annotated[
    int | None, typer.Argument(metavar="answer", help="Its id in `castlist history`. [default: the latest]")
]


def list_history(
    limit: Annotated[int, typer.Option("--limit", min=1, help="The most answers to list.")] = 30,
    client: Annotated[str | None, typer.Option("--by", metavar="CLIENT", help="Only this client's answers.")] = None,
    op: Annotated[str | None, typer.Option("--kind", help="Only this operation, such as merge.")] = None,
    person: Annotated[str | None, typer.Option("--person", help="Only the answers about this person.")] = None,
    track_id: Annotated[int | None, typer.Option("--track", help="Only the answers about this track.")] = None,
    as_json: JsonOption = False,
    library: LibraryOption = None,
    config: ConfigOption = None,
) -> None:
    """List who answered what and when, latest first."""
    filters = omit_none(by=client, kind=op and op.replace("-", "_"), person=person, track=track_id)
    with connect_library(library, config) as call:
        pages = iterate_pages(call, "history", "answers", limit=min(limit, MAX_PAGE_ROWS), **filters)
        entries: list[replies.HistoryEntry] = list(islice(pages, limit))
    if as_json:
        print_json({"answers": entries})
        return
    rows = (
        (
            entry["answer"],
            format_time(entry["time_s"]),
            entry["client"],
            format_history_entry(entry),
            _format_state(entry),
        )
        for entry in entries
    )
    print_table(("answer", "when", "by", "what", "state"), rows, "There are no such answers.")


def undo_answer(
    answer_id: AnswerArgument = None,
    as_json: JsonOption = False,
    library: LibraryOption = None,
    config: ConfigOption = None,
) -> None:
    """Take back an answer or correction."""
    reply = call_operation(library, config, "undo", answer=answer_id)
    print_result(as_json, reply, format_undo(reply))


def redo_answer(
    answer_id: AnswerArgument = None,
    as_json: JsonOption = False,
    library: LibraryOption = None,
    config: ConfigOption = None,
) -> None:
    """Give an undone answer again."""
    reply = call_operation(library, config, "redo", answer=answer_id)
    print_answer(as_json, reply, format_redo(reply))


def list_dismissed(as_json: JsonOption = False, library: LibraryOption = None, config: ConfigOption = None) -> None:
    """List the hidden tracks and the strangers."""
    with connect_library(library, config) as call:
        tracks: list[replies.DismissedTrack] = list(iterate_pages(call, "dismissed", "tracks", limit=MAX_PAGE_ROWS))
    if as_json:
        print_json({"tracks": tracks})
        return
    rows = (
        (
            track["track"],
            "stranger" if track["op"] == "ignore" else "not a face",
            track["source"],
            format_time(track["start_s"]),
            format_time(track["time_s"]),
            track["client"],
        )
        for track in tracks
    )
    print_table(("track", "as", "source", "at", "when", "by"), rows, "No track is hidden or marked as a stranger.")


def reinstate_tracks(
    track_ids: TracksArgument, as_json: JsonOption = False, library: LibraryOption = None, config: ConfigOption = None
) -> None:
    """Bring back hidden tracks or strangers."""
    reply = call_operation(library, config, "reinstate", tracks=track_ids)
    print_answer(as_json, reply, f"Reinstated {format_track_ids(reply)}.")


def _format_state(entry: replies.HistoryEntry) -> str:
    if entry["state"] == "undone" and entry["undone_by"]:
        return f"undone by {entry['undone_by']}"
    return "" if entry["state"] == "active" else entry["state"]
