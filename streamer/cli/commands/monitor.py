"""Commands that report the daemon's status and events."""

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from streamer.cli.connection import apply_settings, call_operation, open_library
from streamer.cli.options import ConfigOption, JsonOption, LibraryOption
from streamer.cli.output import format_count, print_json, print_notice, print_output
from streamer.errors import BadRequestError, DaemonGoneError
from streamer.protocol.events import TOPICS
from streamer.protocol.replies import Json, Status
from streamer.protocol.serialization import iterate_pages

if TYPE_CHECKING:
    from streamer.settings import Settings

_RECONNECT_DELAY_S = 0.5


def show_status(as_json: JsonOption = False, library: LibraryOption = None, config: ConfigOption = None) -> None:
    """Show what the library holds and what is being done."""
    status: Status = call_operation(library, config, "status")
    if as_json:
        print_json(status)
        return
    for label, text in _format_status_lines(status):
        print_output(f"{label:10} {text}")


def print_events(
    topics: Annotated[list[str] | None, typer.Argument(metavar="TOPIC", help="Such as presence.")] = None,
    after_seq: Annotated[
        int | None, typer.Option("--after", metavar="SEQ", help="Start after this event, not now.")
    ] = None,
    as_json: JsonOption = False,
    library: LibraryOption = None,
    config: ConfigOption = None,
) -> None:
    """Print events as they happen. With no daemon, wait for one."""
    settings = apply_settings(library, config)
    prefixes = tuple(topics or [""])
    for prefix in prefixes:
        if not any(topic.startswith(prefix) for topic in TOPICS):
            raise BadRequestError(f"there is no topic {prefix}; there are {', '.join(TOPICS)}")
    for event in _iterate_events(settings, after_seq):
        if not event["topic"].startswith(prefixes):
            continue
        if as_json:
            print_json(event)
        else:
            print_output(f"{event['seq']:>6}  {event['topic']:18}  {_format_event(event)}")


def _format_status_lines(status: Status) -> Iterator[tuple[str, str]]:
    """Yield (label, text) pairs."""
    notices = list(status["notices"])
    if status.get("pack_fallback"):
        yield "WARNING", notices.pop(0)
    activity = "running, idle" if status["idle"] else "running, indexing"
    has_only_low_gain = status["open_questions"] and not status["worth_asking"]
    gain_suffix = "; each would name only its own track" if has_only_low_gain else ""
    yield "Daemon", activity if status["daemon"] else "not running"
    yield "Models", f"{status['pack'] or 'no'} pack, {status['learner']} learner"
    yield "Sources", ", ".join(f"{count:,} {state}" for state, count in status["sources"].items()) or "none"
    yield "Tracks", f"{status['tracks']:,}, of which {status['named_tracks']:,} named"
    unnamed_suffix = f"; {status['unnamed_people']:,} left to name" if status["unnamed_people"] else ""
    yield "People", f"{status['people']:,}, from {format_count(status['answers'], 'answer')}{unnamed_suffix}"
    yield "Questions", f"{status['open_questions']} open{gain_suffix}"
    for stream in status["streams"]:
        state = stream["state"] + (f" ({stream['error']})" if stream["error"] else "")
        yield "Stream", f"{stream['name'] or stream['path']}: {state}, {stream['dropped_frames']:,} frames dropped"
    for notice in notices:
        yield "Note", notice


def _iterate_events(settings: Settings, after_seq: int | None) -> Iterator[Json]:
    """Yield every event after `after_seq` (default: the latest), without gaps, across restarts of the daemon."""
    from streamer.client import Client

    with open_library(settings) as connection:
        seq = connection.call("status")["seq"] if after_seq is None else after_seq
        for event in iterate_pages(connection.call, "replay", "events", after=seq):
            seq = event["seq"]
            yield event
    is_waiting = False
    while True:
        with suppress(DaemonGoneError), Client(settings.library) as client:
            client.status()  # Raises DaemonGoneError if no daemon is running.
            is_waiting = False
            for event in client.events(after=seq):
                seq = event["seq"]
                yield event
        if not is_waiting:
            print_notice("Waiting for `castlist run`.")
        is_waiting = True
        time.sleep(_RECONNECT_DELAY_S)


def _format_event(event: Json) -> str:
    match event["topic"].split("."):
        case ["question", "opened"]:
            names = ", ".join(suggestion["name"] for suggestion in event["suggestions"])
            return f"track {event['track']} in {event['path']}" + (f", perhaps {names}" if names else "")
        case ["question", _]:
            return f"track {event['track']}, {event['reason']}"
        case ["prediction", _]:
            named_count = sum(track["person"] is not None for track in event["tracks"])
            tracks = format_count(len(event["tracks"]), "track")
            return f"{tracks}, {named_count} with a name; {len(event['removed'])} removed"
        case ["visit", "snapshot"]:
            return f"visit {event['visit']} in {event['stream'] or event['path']}"
        case ["presence" | "visit", _]:
            track = f", track {event['track']}" if event.get("track") else ""
            return f"{event['person'] or 'somebody unknown'} in {event.get('stream') or event['path']}{track}"
        case _:
            source = event["source"]
            return f"{source['path']}: {source['error'] or source['state']}, {source['progress']:.0%}"
