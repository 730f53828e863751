"""Errors that a user can act on. Each has a stable code and a one-line message that names the cause.

docs/protocol.md lists the codes. A subclass in another module inherits its code from a class defined here.
"""

import errno
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic_core import ErrorDetails

_MAX_FIELD_NAME_CHARS = 60
_RESOURCE_ERRNOS = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOSPC, errno.EDQUOT, errno.ENOBUFS, errno.EAGAIN)


class CastlistError(Exception):
    """Base class of all errors that are reported to a user. Raised directly for an internal failure."""

    code = "failed"


class BadRequestError(CastlistError):
    """A request is malformed, or a field is missing, unknown or out of range."""

    code = "bad_request"


class NotFoundError(CastlistError):
    """A track, person, source or event does not exist."""

    code = "not_found"


class ConflictError(CastlistError):
    """The operation would overwrite existing data."""

    code = "conflict"


class LimitError(CastlistError):
    """A size or count limit is exceeded."""

    code = "limit"


class UnreadableError(CastlistError):
    """A file or stream cannot be opened, parsed or decoded."""

    code = "unreadable"


class PackError(CastlistError):
    """The model files of a pack are missing or invalid."""

    code = "pack"


class SettingsError(CastlistError):
    """A setting is invalid."""

    code = "settings"


class StorageError(CastlistError):
    """The disk is full, or the library is corrupt."""

    code = "storage"


class UnavailableError(CastlistError):
    """A required resource, such as the daemon, a drive or the cluster, is temporarily unavailable."""

    code = "unavailable"


class WorkerLostError(CastlistError):
    """The process that ran a job crashed, or was killed after a timeout."""

    code = "worker_lost"


class DaemonGoneError(UnavailableError):
    """The daemon is not running or has stopped. Raised by a client, never sent to one."""


class ResourceError(UnavailableError):
    """A process has run out of file descriptors, memory, processes or disk space. That says nothing about its input."""


class OutOfMemoryError(ResourceError):
    """A job could not allocate memory."""


class WorkerKilledError(WorkerLostError, OutOfMemoryError):
    """Something else sent SIGKILL to a child process, as the kernel does when memory runs out. No crash does that."""


def find_resource_error(error: BaseException | None) -> ResourceError | None:
    """Return a ResourceError that describes `error`, if it or any of its causes is a shortage of a resource."""
    while error is not None:
        if isinstance(error, ResourceError):
            return error
        # OpenCV and ONNX Runtime report a failed allocation with their own types.
        is_library_error = not isinstance(error, CastlistError | OSError)
        messages = ("bad_alloc", "Failed to allocate") if is_library_error else ()
        if isinstance(error, MemoryError) or any(message in str(error) for message in messages):
            return OutOfMemoryError("castlist ran out of memory")
        if isinstance(error, OSError) and error.errno in _RESOURCE_ERRNOS:
            return ResourceError(f"castlist ran out of a system resource: {error.strerror}")
        if isinstance(error, RuntimeError) and str(error) == "can't start new thread":
            return ResourceError("castlist ran out of threads")
        error = error.__cause__ or error.__context__
    return None


def is_resource_error(error: BaseException) -> bool:
    """Return True if `find_resource_error` finds one."""
    return find_resource_error(error) is not None


def create_error(code: str, message: str) -> CastlistError:
    """Create the exception for the `error` object of a reply. An unknown `code` gives a CastlistError with it."""
    error_class = next((subclass for subclass in CastlistError.__subclasses__() if subclass.code == code), None)
    error = (error_class or CastlistError)(message)
    error.code = code
    return error


def format_validation_error(details: ErrorDetails, location: str | None = None) -> str:
    """Format one pydantic error as `location: reason`. The input value is omitted, since it may contain a password.

    Args:
        details: An item of `ValidationError.errors()`.
        location: Where the value came from, such as a file and line. Defaults to the name of the top-level field.

    Returns:
        The message; only the reason if there is no `location` and the error concerns the whole model.
    """
    reason = details["msg"].removeprefix("Value error, ")
    if location is None and details["loc"]:
        location = str(details["loc"][0])[:_MAX_FIELD_NAME_CHARS]
    return f"{location}: {reason}" if location else reason
