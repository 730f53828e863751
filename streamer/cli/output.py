"""Terminal output. Control characters in names and paths are escaped, so that a terminal does not interpret them."""

import json
import sys
import unicodedata
from collections.abc import Iterable, Sequence
from datetime import datetime

from streamer.protocol import replies
from streamer.protocol.limits import is_epoch_time
from streamer.redaction import redact

_MAX_LISTED_TRACKS = 10


def escape_control_characters(text: str) -> str:
    """Replace each control character in `text` with its Python escape sequence."""
    return "".join(repr(char)[1:-1] if unicodedata.category(char) == "Cc" else char for char in text)


def print_output(text: str) -> None:
    """Print one line to standard output."""
    print(escape_control_characters(text), flush=True)


def print_notice(text: str) -> None:
    """Print one line to standard error, with credentials redacted."""
    print(escape_control_characters(redact(text)), file=sys.stderr, flush=True)


def print_error(text: str) -> None:
    """Print one line to standard error, after the program's name."""
    print_notice(f"castlist: {text}")


def print_json(value: object) -> None:
    """Print `value` to standard output as one line of JSON."""
    print(json.dumps(value), flush=True)


def print_result(as_json: bool, value: object, text: str) -> None:
    """Print `value` as JSON if `as_json` is true, otherwise `text`."""
    if as_json:
        print_json(value)
    else:
        print_output(text)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], empty_message: str = "") -> None:
    """Print `rows` in aligned columns, with None as an empty cell. If there are none, print `empty_message`."""
    from rich.cells import cell_len, set_cell_size  # Most commands print no table.

    cells = [["" if cell is None else escape_control_characters(str(cell)) for cell in row] for row in rows]
    if not cells:
        print_notice(empty_message)
        return
    cells.insert(0, [heading.upper() for heading in headings])
    # `rich.table.Table` is about 100 times slower, and a listing can have a row for every track in the library.
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(set_cell_size, row, widths, strict=True)).rstrip())


def format_time(time_s: float) -> str:
    """Format an offset or a duration as h:mm:ss.s, and a Unix time as the local date and time."""
    if is_epoch_time(time_s):
        return datetime.fromtimestamp(time_s).isoformat(" ", "seconds")
    minutes, tenths = divmod(round(time_s * 10), 600)
    return f"{minutes // 60}:{minutes % 60:02}:{tenths / 10:04.1f}"


def format_count(count: int, noun: str) -> str:
    """Format `count` with the singular or the plural of `noun`, as in "1,200 tracks"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_question(question: replies.Question) -> str:
    """Return the sentence that asks `question`."""
    if question["kind"] == "recheck":
        return f"This was named {question['person']}, but does not look it. Who is it?"
    return f"Is this {question['suggestions'][0]['name']}?" if question["kind"] == "confirm" else "Who is this?"


def format_no_questions(reply: replies.Questions) -> str:
    """Explain why `reply` has no questions."""
    return "Somebody else is answering the remaining questions." if reply["reserved"] else "There is nothing to ask."


def format_label_changes(reply: replies.Answered) -> str:
    """Describe how many other tracks gained or lost a name through an answer, and what it contradicts."""
    sentences = []
    if reply["named"]:
        sentences.append(f"Named {format_count(reply['named'], 'more track')}.")
    if reply["unnamed"]:
        sentences.append(f"{format_count(reply['unnamed'], 'track')} lost a name.")
    for entry in reply["contradicts"]:
        author = f" by {entry['client']}" if entry["client"] else ""
        sentences.append(f"This contradicts answer {entry['answer']}{author}: {format_history_entry(entry)}.")
    return " ".join(sentences)


def _format_answer(op: str, name: str | None, track_ids: list[int], track_count: int) -> str:
    words = [op.replace("_", " ")]
    if name:
        words.append(name)
    if listed_ids := track_ids[:_MAX_LISTED_TRACKS]:
        suffix = f" and {track_count - len(listed_ids):,} more" if track_count > len(listed_ids) else ""
        words.append(f"({'portrait' if op == 'enroll' else 'track'} {', '.join(map(str, listed_ids))}{suffix})")
    return " ".join(words)


def format_history_entry(entry: replies.HistoryEntry) -> str:
    """Describe what the answer `entry` stated, as in "merge Ben into Ada"."""
    preposition = "into" if entry["op"] == "merge" else "to"
    name = f"{entry['name']} {preposition} {entry['to']}" if entry["to"] else entry["name"]
    return _format_answer(entry["op"], name, entry["tracks"], entry["track_count"])


def format_redo(reply: replies.Redone) -> str:
    """Describe the answer that a `redo` repeated."""
    return f"Redid: {_format_answer(reply['redone'], reply['name'], reply['tracks'], len(reply['tracks']))}."


def format_undo(reply: replies.Undone) -> str:
    """Describe the answer that an `undo` reverted."""
    return f"Took back: {_format_answer(reply['undone'], reply['name'], reply['tracks'], len(reply['tracks']))}."
