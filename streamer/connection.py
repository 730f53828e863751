"""Access to a library: through the process that serves it, or else by opening it in this process."""

import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock, Timeout

from streamer.endpoints import DATABASE_FILE_NAME, ENDPOINTS_FILE_NAME, get_default_library, remove_endpoints
from streamer.errors import NotFoundError, StorageError

# Imported on demand at run time: `--help` needs none of them, and a command needs either Client or Service.
# Service imports NumPy, and Settings imports pydantic.
if TYPE_CHECKING:
    from streamer.client import Client
    from streamer.service.dispatcher import Service
    from streamer.settings import Settings

log = logging.getLogger(__name__)

LOCK_FILE_NAME = "lock"
_LOCK_NOTICE_DELAY_S = 3.0
_LOCK_POLL_INTERVAL_S = 0.05


def prepare_settings(library: Path | None, config: Path | None, **options: Any) -> Settings:
    """Load the settings, and select the numba cache of this process and its children. None means an unset option."""
    from streamer.settings import load_settings

    settings = load_settings(config, library=library, **options)
    settings = settings.model_copy(update={"cache": _select_cache_directory(settings)})
    os.environ.setdefault("NUMBA_CACHE_DIR", str(settings.cache / "numba"))
    return settings


def ensure_library_directory(library: Path) -> None:
    """Create `library` with mode 0o700, or set that mode if it is empty.

    A directory with other content keeps its permissions, since each file of the library is private itself.
    """
    try:
        library.mkdir(mode=0o700, parents=True, exist_ok=True)
        if library.stat().st_mode & 0o077 and not any(library.iterdir()):
            with suppress(PermissionError):  # A container's volume may belong to another user.
                library.chmod(0o700)
    except OSError as error:
        reason = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        raise StorageError(f"cannot keep a library in {library}: {reason}") from None


def has_library(directory: Path) -> bool:
    """Return True if `directory` has a database, or what remains of one."""
    return any((directory / name).exists() for name in (DATABASE_FILE_NAME, f"{DATABASE_FILE_NAME}-wal"))


def require_library(directory: Path) -> None:
    """Raise NotFoundError if `directory` has no library, unless it is the default one, which cannot be mistyped."""
    if not has_library(directory) and directory != get_default_library():
        raise NotFoundError(
            f"there is no library in {directory}; check the path, or create one with `castlist run` or `castlist scan`"
        )


@contextmanager
def open_library(
    settings: Settings, *, create: bool = False, notify: Callable[[str], object] = log.warning
) -> Iterator[Service | Client]:
    """Yield a `Service` if the library's lock file can be acquired, or a `Client` if its holder serves the library.

    This waits for as long as the lock is held by a process that has published no endpoints, and passes a
    message to `notify` if that takes long.

    Raises:
        NotFoundError: If `create` is false and `require_library` fails. Nothing is created then.
    """
    if not create:
        require_library(settings.library)
    ensure_library_directory(settings.library)
    with ExitStack() as stack:
        if _acquire_lock_unless_served(settings.library, stack, notify):
            from streamer.service.dispatcher import Service

            if not has_library(settings.library):
                log.info("Starting a new, empty library in %s", settings.library)  # The path may be mistyped.
            remove_endpoints(settings.library)  # A killed daemon leaves them behind.
            service = stack.enter_context(closing(Service(settings)))
            if settings.mqtt_url:
                from streamer.outputs.mqtt_retained import clear_erased_topics_on_exit

                stack.enter_context(clear_erased_topics_on_exit(service))
            yield service
        else:
            from streamer.client import Client

            yield stack.enter_context(Client(settings.library))


def _select_cache_directory(settings: Settings) -> Path:
    """Return the `cache` setting, or a directory in the library if that is unwritable, as for a user with no home."""
    with suppress(OSError):
        settings.cache.mkdir(parents=True, exist_ok=True)
        if os.access(settings.cache, os.W_OK):
            return settings.cache
    return settings.library / "cache"


def _acquire_lock_unless_served(library: Path, stack: ExitStack, notify: Callable[[str], object]) -> bool:
    """Return True once `stack` holds the lock file, or False once its holder has published its endpoints."""
    lock = FileLock(library / LOCK_FILE_NAME, mode=0o600)
    notice_time_s = time.monotonic() + _LOCK_NOTICE_DELAY_S
    while True:
        with suppress(Timeout):
            stack.enter_context(lock.acquire(blocking=False))
            return True
        if (library / ENDPOINTS_FILE_NAME).exists():
            return False
        if time.monotonic() > notice_time_s:
            notify(f"Waiting for another castlist command that has {library} open.")
            notice_time_s = float("inf")
        time.sleep(_LOCK_POLL_INTERVAL_S)
