"""Reads the cast list and the hints table, as typed by hand or saved by a spreadsheet."""

import csv
import io
import itertools
import re
import unicodedata
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from streamer.errors import UnreadableError
from streamer.files import read_text
from streamer.hints.name_matching import fold_text, tokenize_text
from streamer.protocol.limits import MAX_NAME_CHARS, MAX_PATH_CHARS
from streamer.protocol.names import compute_name_key, normalize_name

# The header must be among this many leading rows. A title and notes may precede it.
MAX_HEADER_ROWS = 20
MAX_HEADING_CHARS = 29


class _Column(Enum):
    """What a column contains. One column may have several of these roles."""

    PERSON = auto()
    GENERIC_NAME = auto()  # headed just "name", so possibly only a first or last name
    FIRST_NAME = auto()
    LAST_NAME = auto()
    SOURCE = auto()
    FILE = auto()
    DIRECTORY = auto()
    START = auto()
    END = auto()
    DURATION = auto()


_TIME_SUFFIX = "(time|timecode|tc|point)?(s|secs?|seconds|(hh?)?mmss)?"
# Patterns for folded headings. The first match for a role wins: next to "people", "name" is the file's name.
_HEADING_PATTERNS = [
    (_Column.PERSON, re.compile(r"people|person")),
    (_Column.PERSON, re.compile(r"name")),
    (_Column.PERSON, re.compile(r"(full|person|cast|actor)?(names?|people|person|cast|actors?|who)|castlist|hints?")),
    (_Column.PERSON, re.compile(r"speakers?(names?)?")),
    (_Column.GENERIC_NAME, re.compile(r"name")),
    (_Column.FIRST_NAME, re.compile(r"(first|given|fore)names?")),
    (_Column.LAST_NAME, re.compile(r"(last|family|sur)names?")),
    (_Column.SOURCE, re.compile(r"source|(file|full)?path")),
    (_Column.SOURCE, re.compile(r"(source|file|path|clip|video|photo|media)s?(name|path)?")),
    (_Column.FILE, re.compile(r"(file|clip|video|photo|media)(name)?")),
    (_Column.DIRECTORY, re.compile(r"folders?(name|path)?")),
    (_Column.START, re.compile(rf"(time|tc)?(start|begin|from|in|onset){_TIME_SUFFIX}")),
    (_Column.START, re.compile(rf"time(stamp|code)?{_TIME_SUFFIX}")),
    (_Column.END, re.compile(rf"(time|tc)?(end|stop|to|until|out){_TIME_SUFFIX}")),
    (_Column.DURATION, re.compile(rf"(duration|length){_TIME_SUFFIX}")),
]
# In order of preference: a comma or a semicolon may also be part of a name or a path.
_DELIMITERS = "\t;,|"
_EXCEL_DELIMITER_LINE = re.compile(r'"?sep=(.)"?\s*[\r\n]', re.IGNORECASE)
_COMMENT = re.compile(r"#(\s|#|$)|```")
_HORIZONTAL_RULE = re.compile(r"[-=_*:]*")
# A bullet or a number. Word processors put a tab after it, and Word's bullet is U+F0B7.
_LIST_MARKER = re.compile(r"^ *(?:[-*•\u2013\uf0b7][ \t]+|\d+[.)](?:[ \t]+|(?=[A-Z])))", re.MULTILINE)
_LIST_TITLE = re.compile(r"(the )?(cast|people|names)( list)?\b( (of|for|in) .*|\W.*\d.*|\s*[-:(].*)", re.IGNORECASE)
_NAME_WITH_COMMA = re.compile(r"((?:[a-z]+ )*[^\s,;|]+), ?([^,;|]+)|[^,;|]+, (?:Jr|Sr|II|III)\.?")
_PATH_SEPARATOR = re.compile(r"[/\\]")
_FILE_SUFFIX = re.compile(r"\.([A-Za-z][A-Za-z0-9]{1,3}|3gp)$")
_TIME = re.compile(r"(?:(?:(\d{1,4}):)?(\d{1,4}):)?(\d{1,11}(?:[.,]\d{1,20})?) ?s?")
_MISSING_VALUES = ("", "-", "?", "n/a", "#n/a", "null")


class TableHint(NamedTuple):
    """A row of a hints table. Its fields are those of a hint in `add_hints`."""

    source: str
    name: str
    start_s: float | None = None
    end_s: float | None = None


class _Row(NamedTuple):
    path: Path
    line_number: int
    cells: list[str]

    @property
    def filled_indices(self) -> list[int]:
        return [index for index, cell in enumerate(self.cells) if cell]

    def get_cell(self, index: int | None) -> str:
        return self.cells[index] if index is not None and index < len(self.cells) else ""

    def build_error(self, message: str) -> UnreadableError:
        return UnreadableError(f"{self.path}, line {self.line_number}: {message}")


class _Table(NamedTuple):
    column_indices: dict[_Column, int]
    column_count: int
    rows: list[_Row]

    def get_cells(self, row: _Row, *columns: _Column) -> list[str]:
        return [row.get_cell(self.column_indices.get(column)) for column in columns]


def read_cast_list(path: Path, text_encoding: str) -> list[str]:
    """Return the distinct names in a cast list, in file order.

    Args:
        path: A file with one name per line, or a table with a `name` column.
        text_encoding: The encoding of the file, from the setting of that name.

    Raises:
        UnreadableError: The file cannot be decoded, has no names, or has an ambiguous line.
    """
    text, delimiters = _read_delimited_text(path, text_encoding)
    table = _parse_table_with_header(path, text, delimiters, needs_source=False)
    if table and table.column_count > 1:
        name_cells = [(row, _get_name_cell(table, row)) for row in _validate_rows(table)]
    else:
        text = _LIST_MARKER.sub("", text)
        delimiter = max(delimiters, key=text.count)
        rows = _drop_titles(_parse_rows(path, text, delimiter))
        name_cells = [(row, _get_single_value(row, allow_comma=len(rows) > 1 and delimiter == ",")) for row in rows]
    name_by_key: dict[str, str] = {}
    for row, cell in name_cells:
        if name := _parse_name(row, _LIST_MARKER.sub("", cell)):
            name_by_key.setdefault(compute_name_key(name), name)
    if not name_by_key:
        raise UnreadableError(f"{path} contains no names; put one on each line")
    return list(name_by_key.values())


def read_hints_table(path: Path, text_encoding: str) -> list[TableHint]:
    """Return the distinct hints in a hints table, in file order.

    Args:
        path: A table with `source` and `name` columns and optionally `start` and `end`, or with exactly two columns
            and no header.
        text_encoding: The encoding of the file, from the setting of that name.

    Raises:
        UnreadableError: The file cannot be decoded, has no hints, or has an ambiguous line.
    """
    text, delimiters = _read_delimited_text(path, text_encoding)
    table = _parse_table_with_header(path, text, delimiters, needs_source=True)
    table = table or _parse_table_without_header(path, text, delimiters)
    hints, has_times = [], _has_time_columns(table)
    for row in _validate_rows(table):
        source = _get_source_cell(table, row)
        for name in filter(None, (_parse_name(row, cell) for cell in _get_name_cell(table, row).split(";"))):
            if not 0 < len(source) <= MAX_PATH_CHARS:
                raise row.build_error(f"name {name!r} needs a source of 1 to {MAX_PATH_CHARS} characters")
            if _may_be_name_list(name):
                raise row.build_error(f"put semicolons between people, and no comma in a name: {name!r}")
            hints.append(TableHint(source, name, *(_get_times(table, row) if has_times else ())))
    if not hints:
        raise UnreadableError(f"{path} contains no hints; it needs a source and a name on each line")
    return list(dict.fromkeys(hints))


def _read_delimited_text(path: Path, text_encoding: str) -> tuple[str, str]:
    """Return the text of `path` and its candidate delimiters."""
    text = read_text(path, text_encoding)
    if text.startswith("{\\rtf"):  # TextEdit's default format, whose markup would be read as names
        raise UnreadableError(f"{path} is rich text; save it as plain text or CSV")
    if match := _EXCEL_DELIMITER_LINE.match(text):
        return text[match.end() - 1 :], match[1]
    return text, "".join(delimiter for delimiter in _DELIMITERS if delimiter in text) or ","


def _parse_rows(path: Path, text: str, delimiter: str) -> list[_Row]:
    """Parse `text` as CSV, without empty rows, horizontal rules and comments."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [_Row(path, reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise UnreadableError(f"{path}, line {reader.line_num}: {error}") from None
    return [row for row in rows if not (_HORIZONTAL_RULE.fullmatch("".join(row.cells)) or _COMMENT.match(row.cells[0]))]


def _match_headings(headings: list[str], body: Sequence[_Row] = ()) -> dict[_Column, int]:
    """Return the column index for each role. A column that is numeric in `body`, such as a count, ranks last."""

    def is_numeric(index: int) -> bool:
        return all(cell.isdigit() for row in body if (cell := row.get_cell(index)))

    folded_headings = [fold_text(heading) if len(heading) <= MAX_HEADING_CHARS else "" for heading in headings]
    matches = [
        (column, index)
        for column, pattern in _HEADING_PATTERNS
        for index, heading in enumerate(folded_headings)
        if pattern.fullmatch(heading)
    ]
    column_indices: dict[_Column, int] = {}
    for column, index in sorted(matches, key=lambda match: is_numeric(match[1])):
        column_indices.setdefault(column, index)
    return column_indices


def _parse_table_with_header(path: Path, text: str, delimiters: str, needs_source: bool) -> _Table | None:
    """Return the table under the best header row for any of `delimiters`, or None if there is no header.

    `csv.Sniffer` is not used: a title row or a comma in a name misleads it, but the header identifies the delimiter.
    """
    ranked_tables = []
    for delimiter in delimiters:
        rows = _parse_rows(path, text, delimiter)
        for row_index, header in enumerate(rows[:MAX_HEADER_ROWS]):
            columns = _match_headings(header.cells).keys()
            has_name = _Column.PERSON in columns or {_Column.FIRST_NAME, _Column.LAST_NAME} <= columns
            if has_name and (columns & {_Column.SOURCE, _Column.DIRECTORY} or not needs_source):
                body = [row for row in rows[row_index + 1 :] if row.cells != header.cells]
                # A title such as "Cast" matches a heading pattern too, but the real header has more cells.
                rank = (len(header.filled_indices), _Column.GENERIC_NAME in columns, text.count(delimiter))
                ranked_tables.append((rank, _Table(_match_headings(header.cells, body), len(header.cells), body)))
    return max(ranked_tables, key=lambda ranked_table: ranked_table[0])[1] if ranked_tables else None


def _parse_table_without_header(path: Path, text: str, delimiters: str) -> _Table:
    """Parse a table of two columns. The one with more paths in it is the source; in a tie, the first."""
    candidates = [_parse_rows(path, text, delimiter) for delimiter in delimiters]
    rows = max(candidates, key=lambda rows: sum(len(row.filled_indices) == 2 for row in rows))
    rows = [row for row in rows if len(row.filled_indices) > 1 or _has_other_delimiter(row)]
    rows = list(itertools.dropwhile(lambda row: len(row.filled_indices) < 2, rows))  # A title may contain a comma.
    if not rows or len(rows[0].filled_indices) != 2:
        raise UnreadableError(f"{path} needs two columns, or a first row with the headings source and name")
    source_index, name_index = rows[0].filled_indices
    is_path = {index: [_is_path(row.get_cell(index)) for row in rows] for index in (source_index, name_index)}
    if sum(is_path[name_index]) > sum(is_path[source_index]):
        source_index, name_index = name_index, source_index
    if len(rows) > 1 and not is_path[source_index][0] and all(is_path[source_index][1:]):
        raise rows[0].build_error(f"if these are headings, rename them to source and name: {rows[0].cells}")
    return _Table({_Column.SOURCE: source_index, _Column.PERSON: name_index}, max(source_index, name_index) + 1, rows)


def _is_path(cell: str) -> bool:
    return bool(_FILE_SUFFIX.search(cell) or _PATH_SEPARATOR.search(cell))


def _has_other_delimiter(row: _Row) -> bool:
    return len(row.cells) == 1 and any(delimiter in row.cells[0] for delimiter in _DELIMITERS)


def _drop_titles(rows: list[_Row]) -> list[_Row]:
    """Remove section titles, a first line such as "Cast of ...", and all above a `name` heading from a plain list."""
    lines = [" ".join(filter(None, row.cells)) for row in rows]
    heading_indices = (
        index for index, line in enumerate(lines[:MAX_HEADER_ROWS]) if fold_text(line) in ("name", "names")
    )
    start_index = next(heading_indices, 0)
    if lines and _LIST_TITLE.fullmatch(lines[0]):
        start_index = max(start_index, 1)
    titles = {line for line in lines if line.endswith(":") or _Column.PERSON in _match_headings([line])}
    return [row for row, line in zip(rows[start_index:], lines[start_index:], strict=True) if line not in titles]


def _validate_rows(table: _Table) -> Iterator[_Row]:
    for row in table.rows:
        if any(row.cells[table.column_count :]):
            raise row.build_error(f"too many values for {table.column_count} columns; quote a value that has a comma")
        if _has_other_delimiter(row):
            raise row.build_error(f"{row.cells[0]!r} does not use the separator of the other lines")
        yield row


def _get_name_cell(table: _Table, row: _Row) -> str:
    """Return the full name in `row`. Next to only a first or a last name, a `name` column may be the other part."""
    first_name, name, last_name = table.get_cells(row, _Column.FIRST_NAME, _Column.PERSON, _Column.LAST_NAME)
    if first_name and last_name:
        return f"{first_name} {last_name}"
    has_generic_heading = table.column_indices.get(_Column.PERSON) == table.column_indices.get(_Column.GENERIC_NAME)
    if not (first_name or last_name) or (name and not has_generic_heading):
        return name
    part_tokens, name_tokens = (
        {token.text for token in tokenize_text(text)} for text in (first_name or last_name, name)
    )
    return name if part_tokens <= name_tokens else f"{first_name} {name} {last_name}"


def _get_source_cell(table: _Table, row: _Row) -> str:
    """Return the source in `row`. Next to a file name, a `path` or `folder` column may be the file's directory."""
    directory, source, file_name = table.get_cells(row, _Column.DIRECTORY, _Column.SOURCE, _Column.FILE)
    if source and _FILE_SUFFIX.search(file_name) and not _FILE_SUFFIX.search(source):
        directory, source = source.rstrip("/\\"), file_name
    if not (directory and source) or _PATH_SEPARATOR.search(source):
        return source or directory
    if _FILE_SUFFIX.search(source):
        return f"{directory}/{source}"
    # A title, a count or a name without its suffix is not a path component, so the leftmost column is used alone.
    return directory if table.column_indices[_Column.DIRECTORY] < table.column_indices[_Column.SOURCE] else source


def _has_time_columns(table: _Table) -> bool:
    """Return True if `table` has a start and an end or a duration, unless their cells are dates or other text."""
    columns = table.column_indices.keys()
    if _Column.START not in columns or not columns & {_Column.END, _Column.DURATION}:
        return False
    cells = [cell for row in table.rows for cell in table.get_cells(row, _Column.START)]
    return any(re.match(r"\d+:\d", cell) or _TIME.fullmatch(cell) for cell in cells)


def _get_times(table: _Table, row: _Row) -> tuple[float | None, float | None]:
    """Return the start and the end of `row` in seconds. A duration counts only with a start, and without an end."""
    start_cell, end_cell, duration_cell = table.get_cells(row, _Column.START, _Column.END, _Column.DURATION)
    start_s, end_s = _parse_time(row, start_cell), _parse_time(row, end_cell)
    if start_s is not None and end_s is None and (duration_s := _parse_time(row, duration_cell)) is not None:
        end_s = start_s + duration_s
    if start_s is not None and end_s is not None and end_s < start_s:
        raise row.build_error(f"the end {end_cell!r} is before the start {start_cell!r}")
    return start_s, end_s


def _parse_time(row: _Row, cell: str) -> float | None:
    """Return the seconds in `cell`, or None for a missing value."""
    if cell.lower() in _MISSING_VALUES:
        return None
    if (match := _TIME.fullmatch(cell)) is None:
        raise row.build_error(f"write the time {cell!r} as seconds, MM:SS or HH:MM:SS, with an optional fraction")
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell):
        raise row.build_error(f"the comma in the time {cell!r} is ambiguous; write a decimal point, or no separator")
    hours, minutes, seconds = (float(part.replace(",", ".")) for part in match.groups("0"))
    return 3600 * hours + 60 * minutes + seconds


def _get_single_value(row: _Row, allow_comma: bool) -> str:
    """Return the name in a row of a plain list, without a leading row number.

    If `allow_comma` is True, `Lovelace, Ada` is one name.
    """
    cells = [cell for cell in row.cells if cell]
    if len(cells) > 1 and cells[0].isdigit():
        del cells[0]
    value = ", ".join(cells)
    if len(cells) > 1 and not (allow_comma and _NAME_WITH_COMMA.fullmatch(value) and cells[1][0].isupper()):
        raise row.build_error(f"several values {cells}; put one name on each line, or add a header with a name column")
    return value


def _may_be_name_list(name: str) -> bool:
    """Return True for "Ada Lovelace, Grace Hopper" and "Ada, Bob, Cy", but not for "García Márquez, Gabriel"."""
    word_counts = [len(part.split()) for part in name.split(",")]
    return len(word_counts) > 2 or (
        len(word_counts) == 2 and min(word_counts) > 1 and not _NAME_WITH_COMMA.fullmatch(name)
    )


def _parse_name(row: _Row, cell: str) -> str:
    """Return the normalized name in `cell`, or "" for a missing value."""
    if "\n" in cell:
        raise row.build_error("a name spans several lines; is a closing quote missing?")
    name = normalize_name(cell)
    if len(name) > MAX_NAME_CHARS:
        raise row.build_error(f"a name has up to {MAX_NAME_CHARS} characters, not {len(name)}")
    if any(unicodedata.category(character) == "Cc" for character in name):
        raise row.build_error(f"{name!r} contains a control character")
    return "" if name.lower() in _MISSING_VALUES else name
