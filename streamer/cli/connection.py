"""A command's access to its library, with the settings from its options."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from streamer import connection
from streamer.cli.logging import configure_logging
from streamer.cli.output import print_notice
from streamer.protocol.replies import Call

if TYPE_CHECKING:
    from streamer.client import Client
    from streamer.service.dispatcher import Service
    from streamer.settings import Settings


def apply_settings(library: Path | None, config: Path | None, **options: Any) -> Settings:
    """Load the settings, and configure this process's logging and numba cache from them.

    Args:
        library: The value of `--library`.
        config: The value of `--config`.
        **options: Other settings from the command line. None means that the option was not given.
    """
    settings = connection.prepare_settings(library, config, **options)
    configure_logging(settings.log_format, settings.log_level)
    return settings


def open_library(settings: Settings, *, create: bool = False) -> AbstractContextManager[Service | Client]:
    """Return `connection.open_library`, with its notices printed to standard error."""
    return connection.open_library(settings, create=create, notify=print_notice)


@contextmanager
def connect_library(library: Path | None, config: Path | None, *, create: bool = False) -> Iterator[Call]:
    """Apply the settings for `--library` and `--config`, open that library, and yield its `call` function."""
    settings = apply_settings(library, config)
    with open_library(settings, create=create) as backend:
        yield partial(backend.call, **omit_none(client=settings.client))


def call_operation(library: Path | None, config: Path | None, op: str, /, **fields: Any) -> Any:
    """Execute the single operation `op`, omitting `fields` that are None, and return its reply."""
    with connect_library(library, config) as call:
        return call(op, **omit_none(**fields))


def omit_none(**fields: Any) -> dict[str, Any]:
    """Return the `fields` whose value is not None."""
    return {key: value for key, value in fields.items() if value is not None}
