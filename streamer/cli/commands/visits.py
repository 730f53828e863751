"""Commands that list the visits to live streams, and name streams."""

import base64
import math
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from streamer.cli.connection import call_operation, connect_library, omit_none
from streamer.cli.options import ConfigOption, JsonOption, LibraryOption
from streamer.cli.output import format_count, format_time, print_json, print_notice, print_result, print_table
from streamer.errors import BadRequestError
from streamer.protocol.replies import Call, Visit
from streamer.protocol.serialization import iterate_pages

_STREAM_HELP = "A stream's name, id or URL."


def _parse_stream(stream: str | None) -> int | str | None:
    return int(stream) if stream and stream.isdecimal() else stream


def _parse_time_range(when: str, since: str | None, until: str | None) -> dict[str, float]:
    """Return the `since_s` and `until_s` fields. A point in time as `when` means from then on."""
    from streamer.cli.periods import parse_period

    now, fields = datetime.now(), {}
    if when:
        if since or until:
            raise BadRequestError("give either WHEN, or --since and --until")
        period = parse_period(when, now)
        fields = omit_none(since_s=period.start, until_s=None if period.end == period.start else period.end)
    if since:
        fields["since_s"] = parse_period(since, now).start
    if until:
        fields["until_s"] = parse_period(until, now).end
    times_s = {field: max(time, datetime(1971, 1, 1)).timestamp() for field, time in fields.items()}
    if times_s.get("since_s", 0) > times_s.get("until_s", math.inf):
        raise BadRequestError(f"--since {since} is later than --until {until}")
    return times_s


def _format_visitor(visit: Visit) -> str:
    if visit["guess"]:
        return f"perhaps {visit['guess']}"
    return visit["person"] or ("stranger" if visit["group"] is None else f"stranger (group {visit['group']})")


def _save_snapshots(call: Call, visits: list[Visit], directory: Path) -> None:
    visit_ids = [visit["id"] for visit in visits if visit["snapshot"]]
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    for visit_id in visit_ids:
        (directory / f"visit-{visit_id}.jpg").write_bytes(base64.b64decode(call("snapshot", visit=visit_id)["jpeg"]))
    print_notice(f"Saved {format_count(len(visit_ids), 'snapshot')} in {directory}.")


def list_visits(
    when: Annotated[
        list[str] | None,
        typer.Argument(metavar="WHEN", help="Such as yesterday, monday, last week, 3h, 8 Jan or 2027-01-08."),
    ] = None,
    since: Annotated[str | None, typer.Option("--since", metavar="WHEN", help="From this day or time.")] = None,
    until: Annotated[str | None, typer.Option("--until", metavar="WHEN", help="Through this day or time.")] = None,
    stream: Annotated[str | None, typer.Option("--stream", "--source", metavar="STREAM", help=_STREAM_HELP)] = None,
    person: Annotated[str | None, typer.Option("--person", metavar="NAME", help="Only this person.")] = None,
    group: Annotated[int | None, typer.Option("--group", metavar="ID", help="Only this stranger.")] = None,
    is_named: Annotated[
        bool | None, typer.Option("--named/--strangers", help="Only people with a name, or without.")
    ] = None,
    snapshot_directory: Annotated[
        Path | None, typer.Option("--snapshots", metavar="DIR", help="Save their snapshots there.", file_okay=False)
    ] = None,
    as_json: JsonOption = False,
    library: LibraryOption = None,
    config: ConfigOption = None,
) -> None:
    """List who came into view of the streams, latest first."""
    time_range = _parse_time_range(" ".join(when or []), since, until)
    fields = omit_none(source=_parse_stream(stream), person=person, group=group, named=is_named, **time_range)
    with connect_library(library, config) as call:
        visits: list[Visit] = list(iterate_pages(call, "visits", "visits", **fields))
        if snapshot_directory:
            _save_snapshots(call, visits, snapshot_directory)
    if as_json:
        print_json({"visits": visits})
        return
    rows = (
        (
            visit["id"],
            format_time(visit["start_s"]),
            "in view" if visit["in_view"] else format_time(visit["end_s"] - visit["start_s"]),
            _format_visitor(visit),
            visit["stream"] or visit["path"],
            visit["track"],
        )
        for visit in visits
    )
    bounds = "".join(f" {field.removesuffix('_s')} {format_time(time_s)}" for field, time_s in time_range.items())
    print_table(("visit", "start", "length", "who", "stream", "track"), rows, f"No visits{bounds}.")


def name_stream(
    stream: Annotated[str, typer.Argument(metavar="STREAM", help=_STREAM_HELP)],
    name: Annotated[str, typer.Argument(metavar="NAME", help="An empty one removes the name.")],
    as_json: JsonOption = False,
    library: LibraryOption = None,
    config: ConfigOption = None,
) -> None:
    """Give a stream a name."""
    reply = call_operation(library, config, "name_stream", source=_parse_stream(stream), name=name or None)
    source = reply["source"]
    print_result(as_json, reply, f"{source['path']} " + (f"is named {source['name']}." if name else "has no name."))
