"""Commands that answer questions and correct mistakes."""

import sys
from contextlib import suppress
from typing import Annotated

import typer

from streamer.cli.connection import apply_settings, call_operation, connect_library, omit_none
from streamer.cli.options import ConfigOption, JsonOption, LibraryOption, SourceOption, TracksArgument, resolve_source
from streamer.cli.output import (
    format_label_changes,
    format_no_questions,
    format_question,
    format_time,
    print_json,
    print_result,
    print_table,
)
from streamer.errors import BadRequestError
from streamer.protocol import replies

_DEFAULT_QUESTION_LIMIT = 5
_TIME_HELP = "From the start of the video: 3.5, 1:03.5 or 1:02:03."

TrackArgument = Annotated[int, typer.Argument(metavar="track")]


def ask_questions(
    limit: Annotated[int | None, typer.Option("--limit", help="List this many questions, and do not prompt.")] = None,
    source: SourceOption = None,
    as_json: JsonOption = False,
    library: LibraryOption = None,
    config: ConfigOption = None,
) -> None:
    """Answer "who is this?" in the terminal, or list the best questions."""
    if limit is None and not as_json and sys.stdin.isatty():
        from streamer.cli.prompt import run_prompt

        with suppress(EOFError):
            run_prompt(apply_settings(library, config), source)
        return
    limit = _DEFAULT_QUESTION_LIMIT if limit is None else limit
    with connect_library(library, config) as call:
        reply: replies.Questions = call("questions", limit=limit, source=resolve_source(call, source))
    if as_json:
        print_json(reply)
        return
    rows = (
        (
            question["track"],
            format_question(question),
            f"{question['gain']:.1f}",
            ", ".join(suggestion["name"] for suggestion in question["suggestions"])
            + (f" (caption: {question['caption']['text']})" if "caption" in question else ""),
            format_time(question["time_s"]) if question["time_s"] else "",
            question["path"],
        )
        for question in reply["questions"]
    )
    print_table(("track", "question", "would name", "perhaps", "at", "path"), rows, format_no_questions(reply))


def tag_track(
    track_id: TrackArgument,
    name_words: Annotated[list[str], typer.Argument(metavar="NAME")],
    as_json: JsonOption = False,
    library: LibraryOption = None,
    config: ConfigOption = None,
) -> None:
    """Name a track, and so that person everywhere."""
    name = " ".join(name_words)
    reply = call_operation(library, config, "tag", track=track_id, name=name)
    print_answer(as_json, reply, f"Track {track_id} is {name}.")


def ignore_tracks(
    track_ids: TracksArgument, as_json: JsonOption = False, library: LibraryOption = None, config: ConfigOption = None
) -> None:
    """A stranger: do not ask about this person again."""
    reply = call_operation(library, config, "ignore", tracks=track_ids)
    print_answer(as_json, reply, f"Ignored {format_track_ids(reply)}.")


def skip_tracks(
    track_ids: TracksArgument, as_json: JsonOption = False, library: LibraryOption = None, config: ConfigOption = None
) -> None:
    """Cannot tell: ask about other people first, and then about another view."""
    reply = call_operation(library, config, "skip", tracks=track_ids)
    print_answer(as_json, reply, f"Skipped {format_track_ids(reply)}.")


def reject_name(
    track_ids: TracksArgument,
    name: Annotated[str | None, typer.Option("--name", help="Who it is not. [default: the name it carries]")] = None,
    as_json: JsonOption = False,
    library: LibraryOption = None,
    config: ConfigOption = None,
) -> None:
    """Not this person."""
    reply = call_operation(library, config, "reject", tracks=track_ids, name=name)
    print_answer(as_json, reply, f"Rejected the name for {format_track_ids(reply)}.")


def hide_tracks(
    track_ids: TracksArgument, as_json: JsonOption = False, library: LibraryOption = None, config: ConfigOption = None
) -> None:
    """Hide tracks that show no face."""
    reply = call_operation(library, config, "not_a_face", tracks=track_ids)
    print_answer(as_json, reply, f"Hid {format_track_ids(reply)}.")


def mark_same_person(
    track_ids: TracksArgument, as_json: JsonOption = False, library: LibraryOption = None, config: ConfigOption = None
) -> None:
    """These tracks are one person."""
    reply = call_operation(library, config, "same", tracks=track_ids)
    print_answer(as_json, reply, f"Tracks {format_track_ids(reply)} are one person.")


def mark_different_people(
    first_track_id: Annotated[int, typer.Argument(metavar="first")],
    second_track_id: Annotated[int, typer.Argument(metavar="second")],
    as_json: JsonOption = False,
    library: LibraryOption = None,
    config: ConfigOption = None,
) -> None:
    """These two tracks are different people."""
    reply = call_operation(library, config, "different", tracks=[first_track_id, second_track_id])
    print_answer(as_json, reply, f"Tracks {format_track_ids(reply)} are different people.")


def split_track(
    track_id: TrackArgument,
    split_time: Annotated[str, typer.Argument(metavar="time", help=_TIME_HELP)],
    as_json: JsonOption = False,
    library: LibraryOption = None,
    config: ConfigOption = None,
) -> None:
    """Cut a track in two at a time."""
    reply = call_operation(library, config, "split_track", track=track_id, time_s=_parse_time(split_time))
    print_answer(as_json, reply, f"The halves are {format_track_ids(reply)}.")


def add_appearance(
    source: Annotated[str, typer.Argument(metavar="source", help="The path of an indexed file, or its id.")],
    name: Annotated[str, typer.Argument(metavar="name")],
    start_time: Annotated[str, typer.Option("--start", metavar="TIME", help=_TIME_HELP)] = "0",
    end_time: Annotated[
        str | None, typer.Option("--end", metavar="TIME", help="[default: the same as --start]")
    ] = None,
    box: Annotated[
        tuple[float, float, float, float] | None,
        typer.Option(
            "--box", metavar="LEFT TOP WIDTH HEIGHT", help="The face at the start, as fractions of the picture."
        ),
    ] = None,
    as_json: JsonOption = False,
    library: LibraryOption = None,
    config: ConfigOption = None,
) -> None:
    """Record by hand that a person is on screen."""
    end_s = None if end_time is None else _parse_time(end_time)
    fields = omit_none(name=name, start_s=_parse_time(start_time), end_s=end_s, box=box)
    with connect_library(library, config) as call:
        reply = call("add_appearance", source=resolve_source(call, source), **fields)
    print_answer(as_json, reply, f"Added track {format_track_ids(reply)}.")


def review_tracks(
    name_words: Annotated[list[str], typer.Argument(metavar="NAME")],
    confirmed_ids: Annotated[
        list[int] | None, typer.Option("--confirm", metavar="TRACK", help="It is this person. Repeatable.")
    ] = None,
    rejected_ids: Annotated[
        list[int] | None, typer.Option("--reject", metavar="TRACK", help="It is not. Repeatable.")
    ] = None,
    as_json: JsonOption = False,
    library: LibraryOption = None,
    config: ConfigOption = None,
) -> None:
    """Confirm some of a person's tracks and reject others, in one answer."""
    name = " ".join(name_words)
    reply = call_operation(library, config, "review", name=name, confirm=confirmed_ids, reject=rejected_ids)
    print_answer(as_json, reply, f"Reviewed {format_track_ids(reply)}.")


def print_answer(as_json: bool, reply: replies.Answered, confirmation: str) -> None:
    """Print `reply` as JSON, or else `confirmation` followed by the answer's effect on other tracks."""
    print_result(as_json, reply, f"{confirmation} {format_label_changes(reply)}".strip())


def format_track_ids(reply: replies.Answered) -> str:
    """Format the ids of the answered tracks, as in "7 and 9"."""
    return " and ".join(map(str, reply["tracks"]))


def _parse_time(text: str) -> float:
    """Parse [[hours:]minutes:]seconds into seconds."""
    try:
        return float(sum(float(part) * 60**index for index, part in enumerate(reversed(text.split(":")))))
    except ValueError:
        raise BadRequestError(f"{text} is not a time; write seconds, or hours:minutes:seconds") from None
