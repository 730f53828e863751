"""Imports cast lists and hints tables into a library, through the `add_people` and `add_hints` operations."""

from collections.abc import Iterable
from itertools import batched
from os.path import expanduser
from pathlib import Path

from streamer.hints.tables import read_cast_list, read_hints_table
from streamer.protocol.limits import MAX_PAGE_ROWS
from streamer.protocol.replies import Call, Hinted


def import_people(call: Call, names: Iterable[str], cast_list_path: Path | None, text_encoding: str) -> list[str]:
    """Declare `names` and the names in `cast_list_path` as people. Return the names as the library stores them."""
    all_names = [*names, *(read_cast_list(cast_list_path, text_encoding) if cast_list_path else [])]
    batches = batched(all_names, MAX_PAGE_ROWS, strict=False)
    return [name for batch in batches for name in call("add_people", names=list(batch))["names"]]


def import_hints(call: Call, table_path: Path, text_encoding: str) -> Hinted:
    """Add the hints in the table at `table_path`. Return their number, and the sources that match no file yet."""
    hints = [
        hint._replace(source=_resolve_source(hint.source, table_path))._asdict()
        for hint in read_hints_table(table_path, text_encoding)
    ]
    batches = batched(hints, MAX_PAGE_ROWS, strict=False)
    unmatched = [source for batch in batches for source in call("add_hints", hints=list(batch))["unmatched"]]
    return {"hints": len(hints), "unmatched": unmatched}


def _resolve_source(source: str, table_path: Path) -> str:
    """Return `source` as an absolute path if it has a directory part and exists relative to the table's directory.

    Any other value is returned unchanged, and `add_hints` matches it as a path suffix.
    """
    posix_source = source.replace("\\", "/")
    path = table_path.absolute().parent / expanduser(posix_source)
    has_directory = Path(source).name != posix_source.split("/")[0]
    return str(path) if has_directory and path.exists() else source
