"""The `restore` command."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from filelock import FileLock, Timeout

from streamer.cli.confirmation import YesOption, confirm_erasure
from streamer.cli.connection import apply_settings
from streamer.cli.options import ConfigOption, JsonOption, LibraryOption, resolve_location
from streamer.cli.output import format_count, print_notice, print_result
from streamer.connection import LOCK_FILE_NAME, ensure_library_directory, has_library
from streamer.endpoints import DATABASE_FILE_NAME
from streamer.errors import BadRequestError, ConflictError, NotFoundError

if TYPE_CHECKING:
    from streamer.library.backup import LibrarySummary


def restore_backup(
    backup_path: Annotated[Path, typer.Argument(metavar="folder", help="What `castlist backup` wrote.")],
    is_confirmed: YesOption = False,
    as_json: JsonOption = False,
    library: LibraryOption = None,
    config: ConfigOption = None,
) -> None:
    """Verify a backup, and replace the library with it. Stop the daemon first."""
    from streamer.library import backup

    library = apply_settings(library, config).library
    backup_path = Path(resolve_location(str(backup_path)))
    backup_directory = backup_path.parent if backup_path.name == DATABASE_FILE_NAME else backup_path
    if not (backup_directory / DATABASE_FILE_NAME).is_file():
        raise NotFoundError(f"there is no backup in {backup_directory}: it has no {DATABASE_FILE_NAME}")
    if backup_directory.resolve() == library.resolve():
        raise BadRequestError(f"{backup_directory} is the library itself; name a backup of it")
    ensure_library_directory(library)
    with ExitStack() as stack:
        _lock_directory(library, stack)
        if (backup_directory / f"{DATABASE_FILE_NAME}-wal").exists():  # It may be open as a library.
            _lock_directory(backup_directory, stack)
        staged = stack.enter_context(backup.stage_restore(backup_directory, library))
        replaced = backup.read_summary(library)
        if has_library(library) and not is_confirmed:
            print_notice(
                f"The library in {library} ({_format_summary(replaced) if replaced else 'unreadable'}) would be "
                f"replaced by the backup ({_format_summary(staged.summary)}). "
                "People and sources that were erased since the backup would return."
            )
            confirm_erasure()
        other_uploads = backup.commit_restore(staged, library, replaced)
    reply = {"path": str(library), "tracks": staged.summary.track_count, "answers": staged.summary.answer_count}
    print_result(as_json, reply, f"Restored {_format_summary(staged.summary)} into {library}.")
    if other_uploads:
        print_notice(
            f"Kept {format_count(len(other_uploads), 'upload')} that the backup does not contain. "
            f"To index any that it does not list: castlist scan {other_uploads[0].parent}"
        )


def _lock_directory(directory: Path, stack: ExitStack) -> None:
    try:
        stack.enter_context(FileLock(directory / LOCK_FILE_NAME, mode=0o600).acquire(blocking=False))
    except Timeout:
        raise ConflictError(f"another castlist has {directory} open; stop it, and restore again") from None


def _format_summary(summary: LibrarySummary) -> str:
    return f"{format_count(summary.track_count, 'track')} and {format_count(summary.answer_count, 'answer')}"
