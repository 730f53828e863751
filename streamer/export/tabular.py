"""JSON and CSV exports of sources, tracks and search results."""

import csv
import functools
import itertools
import re
from collections.abc import Iterator
from typing import TextIO

from streamer.export.output import ExportResult, MissingFiles, fetch_provenance
from streamer.export.selection import Selection, fetch_source, fetch_sources_with_tracks
from streamer.files import replace_surrogates
from streamer.media.provenance import ChecksumWriter
from streamer.protocol.replies import Call, ExportedSource, Source, TimeRange, Track
from streamer.protocol.serialization import encode_json, iterate_pages

_TRACK_COLUMNS = ("path", "start_s", "end_s", "duration_s", "person", "named_by", "confidence", "group", "track")
_RANGE_COLUMNS = ("path", "start_s", "end_s", "duration_s", "people")
# In locales whose list separator is a semicolon, a spreadsheet starts a cell after each one, even inside quotes.
_FORMULA_START_PATTERN = re.compile(r"(?:^|(?<=[;\t\r\n]))(?=[\s\"]*[=+\-@＝＋－＠])")

type _Cells = tuple[str | float | None, ...]
type _CsvRow = tuple[Source | TimeRange, _Cells]  # The owner of the path, and the cells that follow the path.


def write_json(call: Call, selection: Selection, output: TextIO) -> ExportResult:
    """Write `{"ranges": [...]}` for a search, or else `{"sources": [...]}`, with one item per line.

    The fields of the provenance, and the checksum, follow the list.
    """
    items: Iterator[TimeRange | ExportedSource]
    if selection.is_search:
        unit, items = "range", selection.find_ranges(call)
    else:
        unit, items = "source", _iterate_exported_sources(call, selection)
    items, provenance, missing_files = _prefetch_first(items), fetch_provenance(call), MissingFiles()
    writer = ChecksumWriter(output)
    writer.write(f'{{"{unit}s": [')
    item_count = 0
    for item_count, item in enumerate(items, 1):
        flagged_item = {**item, "missing": missing_files.check_path(item["path"], item["kind"])}
        writer.write(f"{',' if item_count > 1 else ''}\n{encode_json(flagged_item)}")
    writer.write(f'\n], {encode_json(provenance._asdict())[1:-1]}, "checksum": "')
    writer.write_checksum()
    writer.write('"}\n')
    return ExportResult(item_count, unit, notes=missing_files.build_notes())


def write_csv(call: Call, selection: Selection, output: TextIO) -> ExportResult:
    """Write a header, then one row for each range of a search, or else for each track. The last has the checksum."""
    columns: tuple[str, ...]
    if selection.is_search:
        columns, rows = _RANGE_COLUMNS, _iterate_range_rows(call, selection)
    else:
        columns, rows = _TRACK_COLUMNS, _iterate_track_rows(call, selection)
    rows, provenance, missing_files = _prefetch_first(rows), fetch_provenance(call), MissingFiles()
    exported_by = _escape_cell(str(provenance).removeprefix("Exported by "))
    escape_path = functools.lru_cache(_escape_cell)
    checksum_writer = ChecksumWriter(output)
    # A row is terminated only when the next one is known.
    writer = csv.writer(checksum_writer, lineterminator="")
    writer.writerow([*columns, "missing", "exported_by", "checksum"])
    row_count = 0
    for source, cells in rows:
        is_missing = missing_files.check_path(source["path"], source["kind"])
        checksum_writer.write("\r\n")
        writer.writerow([escape_path(source["path"]), *cells, "true" if is_missing else "false", exported_by, ""])
        row_count += 1
    if row_count:
        checksum_writer.write("crc:")  # A spreadsheet would convert the digits alone to a number.
        checksum_writer.write_checksum()
    checksum_writer.write("\r\n")
    return ExportResult(row_count, "row", notes=missing_files.build_notes())


def _iterate_exported_sources(call: Call, selection: Selection) -> Iterator[ExportedSource]:
    sources: Iterator[ExportedSource]
    if selection.source is None:
        sources = iterate_pages(call, "export", "sources")
    else:
        sources = fetch_sources_with_tracks(call, selection.iterate_sources(call))
    for source in sources:
        yield {**source, "tracks": [selection.filter_name(track) for track in source["tracks"]]}


def _prefetch_first[Item](items: Iterator[Item]) -> Iterator[Item]:
    """Fetch the first item now, so that a rejected request raises before any output is written."""
    return itertools.chain(list(itertools.islice(items, 1)), items)


def _escape_cell(text: str) -> str:
    """Insert an apostrophe wherever a spreadsheet would start to parse a formula."""
    return _FORMULA_START_PATTERN.sub("'", replace_surrogates(text))


def _build_time_cells(interval: Track | TimeRange) -> _Cells:
    start_s, end_s = interval["start_s"], interval["end_s"]
    return round(start_s, 3), round(end_s, 3), round(end_s - start_s, 3)


def _iterate_range_rows(call: Call, selection: Selection) -> Iterator[_CsvRow]:
    for time_range in selection.find_ranges(call):
        yield time_range, (*_build_time_cells(time_range), _escape_cell("; ".join(time_range["people"])))


def _iterate_track_rows(call: Call, selection: Selection) -> Iterator[_CsvRow]:
    sources = (source for source in selection.iterate_sources(call) if source["track_count"])
    if selection.source is not None:
        for source in fetch_sources_with_tracks(call, sources):
            yield from ((source, _build_track_cells(selection.filter_name(track))) for track in source["tracks"])
        return
    # For the entire library, `tracks` is faster than `export` because it omits the boxes.
    sources_by_id = {source["id"]: source for source in sources}
    for track in iterate_pages(call, "tracks", "tracks"):
        if (source_id := track["source"]) not in sources_by_id:  # Indexed after the export started.
            sources_by_id[source_id] = fetch_source(call, source_id)
        yield sources_by_id[source_id], _build_track_cells(selection.filter_name(track))


def _build_track_cells(track: Track) -> _Cells:
    label_cells = _escape_cell(track["person"] or ""), track["named_by"], round(track["confidence"], 3), track["group"]
    return *_build_time_cells(track), *label_cells, track["id"]
