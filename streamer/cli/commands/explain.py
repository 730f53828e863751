"""The `why` command."""

from typing import Annotated

import typer

from streamer.cli.connection import call_operation
from streamer.cli.options import ConfigOption, JsonOption, LibraryOption
from streamer.cli.output import format_time, print_json, print_output
from streamer.protocol import replies

_LABELS_BY_KIND = {"region": "face region", "directory": "folder name", "removed": "evidence in a removed source"}


def explain_name(
    track_id: Annotated[int, typer.Argument(metavar="track")],
    limit: Annotated[int, typer.Option("--limit", min=1, help="The most pieces of evidence to list.")] = 5,
    as_json: JsonOption = False,
    library: LibraryOption = None,
    config: ConfigOption = None,
) -> None:
    """Show which answer, portrait or text a track's name rests on."""
    reply: replies.Explanation = call_operation(library, config, "explain", track=track_id, limit=limit)
    track = reply["track"]
    if as_json:
        print_json(reply)
    elif track["person"] is None:
        print_output(f"Track {track_id} has no name.")
    else:
        confidence = "" if track["named_by"] == "answer" else f" ({min(track['confidence'], 0.99):.0%})"
        print_output(f"Track {track_id} is {track['person']}{confidence}, from:")
        for item in reply["evidence"]:
            print_output(f"  {_format_evidence(item, track_id)}")
        if omitted_count := reply["total"] - len(reply["evidence"]):
            print_output(f"  and {omitted_count:,} more")


def _format_evidence(item: replies.Evidence, track_id: int) -> str:
    kind = item["kind"]
    number = {"answer": item["answer"], "portrait": item["track"]}.get(kind)
    parts = [
        _LABELS_BY_KIND.get(kind, kind.replace("_", " ")),
        number and str(number),
        item["text"] and f'"{item["text"]}"',
        item["client"] and f"by {item['client']}",
        number and item["time_s"] and f"on {format_time(item['time_s'])}",
        kind != "portrait" and item["track"] not in (None, track_id) and f"for the similar track {item['track']}",
        item["path"] and f"{'from' if kind == 'portrait' else 'in'} {item['path']}",
        item["start_s"] is not None and f"at {format_time(item['start_s'])}",
    ]
    return " ".join(part for part in parts if isinstance(part, str))
