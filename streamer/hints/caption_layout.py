"""Decides from the layout of one frame which face a line of text names. Boxes are fractions of the frame."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from streamer.hints.caption_names import CaptionName, parse_caption_name
from streamer.hints.caption_vocabulary import CREDIT_WORDS, NON_NAME_WORDS, OFF_SCREEN_CREDIT_WORDS
from streamer.hints.name_matching import fold_text, tokenize_text
from streamer.media.types import Box

# A face below this fraction of the height of the largest is a bystander, unless a name stands right under it.
MIN_SUBJECT_HEIGHT_RATIO = 0.6
MIN_SUBJECT_HEIGHT = 0.06
MIN_LOWER_THIRD_TOP = 0.55
# A lower third starts in this corner whichever person it names.
DEFAULT_POSITION_MAX_LEFT, DEFAULT_POSITION_MIN_TOP = 0.5, 0.68
# From a face to the name in its tile: vertically from the chin in face heights, horizontally in face widths.
MAX_TILE_GAP_Y, MAX_TILE_GAP_X = 3.5, 3.5
MAX_LABEL_WORDS = 3
MAX_CERTAIN_LINE_HEIGHT = 0.11  # Larger text may be a title.
MIN_CREDIT_LINE_HEIGHT = 0.045
MAX_BARE_STRAP_LEFT = 0.25


class TextLine(NamedTuple):
    """A line that OCR read.

    Attributes:
        is_static: False for a line that only gives context, as a ticker does.
        has_plate: Whether its background is uniform, and so probably part of the graphic.
    """

    text: str
    box: Box
    is_static: bool = True
    has_plate: bool = True


class CaptionMatch(NamedTuple):
    """A name for the face of `track_id`.

    Attributes:
        is_certain: False if the layout allows another reading.
        is_bare: Whether it is set like a film's credit: large, with no plate and no role.
    """

    track_id: int
    line: TextLine
    name: CaptionName
    is_certain: bool
    is_bare: bool


def match_captions(lines: Sequence[TextLine], faces: Mapping[int, Box]) -> list[CaptionMatch]:
    """Return the names among `lines` that belong to one of `faces`, which are by track id."""
    next_texts = {line: other.text for line in lines for other in lines if _is_above(line, other)}
    names = {
        line: name
        for line in lines
        if line.is_static and (name := parse_caption_name(line.text, next_texts.get(line, "")))
    }
    full_names = [line for line, name in names.items() if name.is_plausible and not name.is_mononym]
    # Of two stacked lines, the upper is the name and the lower a role, unless both are names in a list.
    names = {
        line: name
        for line, name in names.items()
        if not any(_is_credit_label(other, line) or (other in full_names and _is_above(other, line)) for other in lines)
        and not (line in full_names and _is_list_head(line, full_names))
    }
    bare_lines = {
        line
        for line, name in names.items()
        if not line.has_plate
        and line not in next_texts
        and line.box[3] >= MIN_CREDIT_LINE_HEIGHT
        and fold_text(line.text) == fold_text(name.name)
    }
    tiles = _match_tiles(list(names), full_names, faces)
    if sum(names[line].is_plausible for line in tiles.values()) > 1:
        return [
            CaptionMatch(track_id, line, names[line], line not in bare_lines, line in bare_lines)
            for track_id, line in tiles.items()
        ]
    candidates = [line for line in names if line in full_names] or [
        line for line in names if not any(_is_above(other, line) for other in names)
    ]
    matches = []
    for line in candidates:
        if match := _match_single_name(line, faces, tiles, has_competitor=line in full_names and len(candidates) > 1):
            # Outside a grid of tiles, a single word is more often a place or a program.
            name = names[line]._replace(is_plausible=line in full_names)
            is_certain = match[1] and not name.is_mononym and line.box[3] <= MAX_CERTAIN_LINE_HEIGHT
            is_certain &= line not in bare_lines or line.box[0] <= MAX_BARE_STRAP_LEFT
            matches.append(CaptionMatch(match[0], line, name, is_certain, line in bare_lines))
    return matches


def _match_single_name(
    line: TextLine, faces: Mapping[int, Box], tiles: Mapping[int, TextLine], *, has_competitor: bool
) -> tuple[int, bool] | None:
    """Return the track that `line` names and whether that is certain, or None."""
    left, top, width, _ = line.box
    min_height = max([MIN_SUBJECT_HEIGHT, *(MIN_SUBJECT_HEIGHT_RATIO * box[3] for box in faces.values())])
    subject_ids = [track_id for track_id, box in faces.items() if box[3] >= min_height]
    is_default_position = left < DEFAULT_POSITION_MAX_LEFT and top > DEFAULT_POSITION_MIN_TOP
    tile_id = next((track_id for track_id, tile_line in tiles.items() if tile_line == line), None)
    if tile_id is not None and not is_default_position:
        face_left, _, face_width, _ = faces[tile_id]
        if left < face_left + face_width and face_left < left + width:
            return tile_id, len(faces) == 1 and not has_competitor
    if len(subject_ids) != 1:
        return None
    [track_id] = subject_ids
    if has_competitor:
        return (track_id, False) if tile_id == track_id else None
    is_below = top >= max(MIN_LOWER_THIRD_TOP, faces[track_id][1] + faces[track_id][3] / 2)
    return (track_id, len(faces) == 1) if is_below or tile_id == track_id else None


def _match_tiles(lines: list[TextLine], full_names: list[TextLine], faces: Mapping[int, Box]) -> dict[int, TextLine]:
    """Give each of `lines` to the nearest face above it. Return the nearest line of each face, full names first."""
    candidates = defaultdict(list)
    for line in lines:
        distances = [(distance, track_id) for track_id, box in faces.items() if (distance := _measure_gap(line, box))]
        if distances:
            distance, track_id = min(distances)
            candidates[track_id].append((distance * (1 if line in full_names else 1.5), line))
    return {track_id: min(options)[1] for track_id, options in candidates.items()}


def _measure_gap(line: TextLine, face: Box) -> float | None:
    """Return the distance from the chin to `line`, or None unless `line` is under the face or down to its left."""
    (left, top, width, height), (face_left, face_top, face_width, face_height) = line.box, face
    gap_x, gap_y = left + width / 2 - face_left - face_width / 2, top + height - face_top - face_height
    is_in_tile = left < face_left + face_width and face_left - left - width < MAX_TILE_GAP_X * face_width
    return abs(gap_x) + gap_y if is_in_tile and 0 < gap_y < MAX_TILE_GAP_Y * face_height else None


def _is_above(upper: TextLine, lower: TextLine) -> bool:
    """Return True if `upper` is the previous line of the same block."""
    (left, top, width, height), (lower_left, lower_top, lower_width, lower_height) = upper.box, lower.box
    offset = lower_top + lower_height / 2 - top - height / 2
    is_aligned = left < lower_left + lower_width and lower_left < left + width
    return is_aligned and 0.25 < offset / (height + lower_height) < 0.9


def _is_list_head(line: TextLine, full_names: list[TextLine]) -> bool:
    """Return True if another full name of the same size follows `line`. A role is set in a smaller size."""
    return any(_is_above(line, other) and other.box[3] > 0.9 * line.box[3] for other in full_names)


def _is_credit_label(other: TextLine, line: TextLine) -> bool:
    """Return True if `other` makes `line` a credit, an off-screen voice or the end of a sentence."""
    words = [token.text for token in tokenize_text(other.text)]
    if other == line or not words:
        return False
    if _is_above(line, other):
        return len(words) <= MAX_LABEL_WORDS + 1 and not OFF_SCREEN_CREDIT_WORDS.isdisjoint(words)
    (left, top, width, height), (line_left, line_top, _, line_height) = other.box, line.box
    is_beside = (
        abs(top + height / 2 - line_top - line_height / 2) < height / 2 and 0 < line_left - left < width + height
    )
    if not (_is_above(other, line) or is_beside):
        return False
    is_unfinished = other.text.split()[-1].islower() and words[-1] in NON_NAME_WORDS
    return is_unfinished or (words[-1] in CREDIT_WORDS and (len(words) <= MAX_LABEL_WORDS or words[-1] == "by"))
