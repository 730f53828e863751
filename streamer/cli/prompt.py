"""The interactive prompt of `castlist ask`, which draws each face in the terminal."""

import base64
import io
import math
import shutil
import sys
from contextlib import suppress
from importlib import import_module
from itertools import batched
from typing import Any

from PIL import Image

from streamer.cli.connection import open_library
from streamer.cli.options import resolve_source
from streamer.cli.output import (
    escape_control_characters,
    format_label_changes,
    format_no_questions,
    format_question,
    format_redo,
    format_time,
    format_undo,
    print_error,
    print_output,
)
from streamer.errors import BadRequestError, CastlistError
from streamer.protocol.replies import Json, Question
from streamer.settings import Settings

_FACE_SIZE_PX = 44
_CAPTION_HEIGHT_PX = 16
_OP_BY_COMMAND = {"": "skip", "/skip": "skip", "/no": "reject", "/stranger": "ignore", "/notface": "not_a_face"}
# Inputs that are probably meant as commands, and would otherwise label a whole group. Capitalized, they are names.
_RESERVED_WORDS = ("y", "yes", "n", "no", "q", "quit", "exit", "help", "?", "skip", "undo", "redo", "stranger")
_HELP_TEXT = "Type a name or a number. Enter skips; also /no /stranger /notface /undo /redo /quit."


def run_prompt(settings: Settings, source: str | None) -> None:
    """Ask questions, about `source` if given, until none is left or the user types `/quit`. May raise EOFError."""

    def call_operation(op: str, /, **fields: Any) -> Any:
        # The library is closed between requests, so that a waiting prompt does not hold its lock file.
        with open_library(settings) as connection:
            return connection.call(op, client=settings.client, **fields)

    with suppress(ImportError):  # Windows has no readline, and its console edits lines itself.
        import_module("readline")  # Enables line editing in `input`.
    print_output(_HELP_TEXT)
    id_or_location = resolve_source(call_operation, source)
    while (page := call_operation("questions", source=id_or_location))["questions"]:
        question: Question = page["questions"][0]
        _print_question(question, page["worth_asking"])
        choices = " [y/n]" if question["kind"] == "confirm" else ""
        text = input(f"{escape_control_characters(format_question(question))}{choices} ").strip()
        if text.lower() == "/quit":
            return
        try:
            op, fields = parse_answer(question, text)
            reply = call_operation(op, **fields)
            print_output(_format_reply(op, reply))
        except CastlistError as error:
            print_error(str(error))
    print_output(format_no_questions(page))


def _format_reply(op: str, reply: Any) -> str:
    if op == "undo":
        return format_undo(reply)
    return f"{format_redo(reply) if op == 'redo' else ''} {format_label_changes(reply)}".strip() or "Noted."


def parse_answer(question: Question, text: str) -> tuple[str, Json]:
    """Return the operation and the request fields for the input `text` in reply to `question`.

    Raises:
        BadRequestError: `text` is an unknown command, a reserved word, or a number that no suggestion has.
    """
    suggested_names = [suggestion["name"] for suggestion in question["suggestions"]]
    fields: Json = {"track": question["track"]}
    if text.startswith("/"):
        text = text.lower()
    if text in ("/undo", "/redo"):
        return text[1:], {}
    if question["kind"] == "confirm" and text.lower() in ("y", "yes", "n", "no"):
        text = "1" if text.lower().startswith("y") else "/no"
    if text == "/no":
        fields["name"] = question["person"] or next(iter(suggested_names), None)
    if text in _OP_BY_COMMAND:
        return _OP_BY_COMMAND[text], fields
    is_invalid_number = text.isdecimal() and not 0 < int(text) <= len(suggested_names)
    if text.startswith("/") or text in _RESERVED_WORDS or is_invalid_number:
        raise BadRequestError(_HELP_TEXT)
    return "tag", fields | {"name": suggested_names[int(text) - 1] if text.isdecimal() else text}


def draw_face(jpeg_base64: str) -> None:
    """Draw a face crop, if standard output is a terminal."""
    if sys.stdout.isatty():
        crop = _decode_jpeg(jpeg_base64)
        margin_px = crop.width // 8
        box_px = (margin_px, margin_px, crop.width - margin_px, crop.height - margin_px)
        _draw_image(crop.resize((_FACE_SIZE_PX, _FACE_SIZE_PX), box=box_px))


def _draw_caption(jpeg_base64: str) -> None:
    if sys.stdout.isatty():
        crop = _decode_jpeg(jpeg_base64)
        width_px = min(shutil.get_terminal_size().columns, round(_CAPTION_HEIGHT_PX * crop.width / crop.height))
        _draw_image(crop.resize((width_px, 2 * math.ceil(width_px * crop.height / crop.width / 2))))


def _decode_jpeg(jpeg_base64: str) -> Image.Image:
    return Image.open(io.BytesIO(base64.b64decode(jpeg_base64))).convert("RGB")


def _draw_image(image: Image.Image) -> None:
    """Draw `image`, whose height is even, in 24-bit color at two pixels per character cell."""
    colors = (";".join(map(str, pixel)) for pixel in batched(image.tobytes(), 3, strict=True))
    for upper_row, lower_row in batched(batched(colors, image.width, strict=True), 2, strict=True):
        cells = (f"\x1b[38;2;{upper};48;2;{lower}m▀" for upper, lower in zip(upper_row, lower_row, strict=True))
        print("".join(cells) + "\x1b[0m")


def _print_question(question: Question, has_high_gain: bool) -> None:
    print()
    draw_face(question["jpeg"])
    time_suffix = f" at {format_time(question['time_s'])}" if question["time_s"] else ""
    print_output(f"Track {question['track']}, {question['path']}{time_suffix}")
    if caption := question.get("caption"):
        _draw_caption(caption["jpeg"])
        print_output(f"Caption on screen: {caption['text']}")
    if not has_high_gain:
        print_output("From here on, an answer names only its own track. This is a good place to stop.")
    for number, suggestion in enumerate(question["suggestions"], 1):
        print_output(f"  {number}. {suggestion['name']} ({suggestion['probability']:.0%})")
