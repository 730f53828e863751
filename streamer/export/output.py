"""The output file, the provenance and the result summary of an export."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from streamer.errors import ConflictError, StorageError
from streamer.files import write_atomically
from streamer.media.provenance import is_own_export
from streamer.protocol.replies import Call

_MAX_LISTED_PATHS = 3


@dataclass
class ExportResult:
    """The summary of a completed export."""

    count: int
    unit: str  # What `count` counts, as a singular noun: "row", "clip".
    problems: list[str] = field(default_factory=list)  # One error message for each item that failed.
    notes: list[str] = field(default_factory=list)


class Provenance(NamedTuple):
    """What produced the names in an export."""

    version: str
    pack: str | None
    learner: str

    def __str__(self) -> str:
        return f"Exported by castlist {self.version} (pack {self.pack or 'none'}, learner {self.learner})"


def fetch_provenance(call: Call) -> Provenance:
    """Return the version, pack and learner of the process that serves the library."""
    status = call("status")
    return Provenance(status["version"], status["pack"], status["learner"])


class MissingFiles:
    """Finds the exported files that are not on disk. The library knows that only of watched directories."""

    def __init__(self) -> None:
        self._is_missing_by_path: dict[str, bool] = {}

    def check_path(self, path: str, kind: str) -> bool:
        """Return whether the source at `path`, of the type `kind`, is a missing file."""
        if path not in self._is_missing_by_path:
            self._is_missing_by_path[path] = kind != "stream" and not Path(path).exists()
        return self._is_missing_by_path[path]

    def build_notes(self) -> list[str]:
        """Return a note that names the missing files among those checked, if there are any."""
        paths = [path for path, is_missing in self._is_missing_by_path.items() if is_missing]
        suffix = f" and {len(paths) - _MAX_LISTED_PATHS} more" if len(paths) > _MAX_LISTED_PATHS else ""
        return [f"missing files: {', '.join(paths[:_MAX_LISTED_PATHS])}{suffix}"] if paths else []


@contextmanager
def write_output_file(path: Path) -> Iterator[Path]:
    """Like `write_atomically`, but raises `StorageError`, and never replaces a device or a pipe."""
    try:
        if path.exists() and not path.is_file():
            yield path
        else:
            with write_atomically(path) as temporary_path:
                yield temporary_path
    except OSError as error:
        raise StorageError(f"cannot write {path}: {error.strerror}") from None


def check_replaceable(call: Call, path: Path, overwrite: bool) -> None:
    """Raise `ConflictError` if `path` is a source, or is another program's file and `overwrite` is not set."""
    if not path.is_file() or is_own_export(path):  # In a watched directory, an export is listed as a skipped source.
        return
    if any(call("sources", within=str(alias), limit=1)["sources"] for alias in {path.absolute(), path.resolve()}):
        raise ConflictError(f"{path} is one of the library's sources; export to another file")
    if not overwrite and path.stat().st_size:
        raise ConflictError(
            f"{path} exists and is not an unedited castlist export; choose another name, or give --overwrite"
        )
