"""The entry point: the command table, process set-up and exit codes."""

import gc
import io
import os
import signal
import sys
from collections.abc import Callable
from typing import Annotated, NoReturn

import typer

from streamer import __version__
from streamer.cli.commands import (
    answer,
    demo,
    explain,
    history,
    index,
    maintenance,
    monitor,
    people,
    restore,
    search,
    sources,
    visits,
)
from streamer.cli.commands.redact import redact_faces
from streamer.cli.output import print_error
from streamer.errors import CastlistError
from streamer.redaction import redact

_EXIT_FAILURE = 1
_EXIT_USAGE = 2
_EXIT_INTERRUPTED = 130

COMMANDS: dict[str, Callable[..., None] | typer.Typer] = {
    "run": index.start_daemon,
    "scan": index.scan_sources,
    "add": index.add_sources,
    "remove": index.remove_sources,
    "status": monitor.show_status,
    "listen": monitor.print_events,
    "demo": demo.show_demo,
    "ask": answer.ask_questions,
    "tag": answer.tag_track,
    "ignore": answer.ignore_tracks,
    "skip": answer.skip_tracks,
    "history": history.list_history,
    "undo": history.undo_answer,
    "redo": history.redo_answer,
    "review": answer.review_tracks,
    "reject": answer.reject_name,
    "not-a-face": answer.hide_tracks,
    "dismissed": history.list_dismissed,
    "reinstate": history.reinstate_tracks,
    "same": answer.mark_same_person,
    "different": answer.mark_different_people,
    "split-track": answer.split_track,
    "add-appearance": answer.add_appearance,
    "hints": people.add_hints,
    "find": search.find_people,
    "visits": visits.list_visits,
    "tracks": search.list_tracks,
    "why": explain.explain_name,
    "export": search.export_library,
    "redact": redact_faces,
    "backup": maintenance.create_backup,
    "restore": restore.restore_backup,
    "doctor": maintenance.check_installation,
    "sources": sources.app,
    "people": people.app,
    "packs": maintenance.packs_app,
    "keys": maintenance.keys_app,
}


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"castlist {__version__}")
        raise typer.Exit


def _parse_global_options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
    client: Annotated[
        str | None, typer.Option("--client", metavar="NAME", help="Your name, recorded with answers.")
    ] = None,
) -> None:
    """Finds everyone in your videos, photos and streams, and asks who they are as few times as possible."""
    if client:
        os.environ["CASTLIST_CLIENT"] = client


def build_app(command_name: str = "") -> typer.Typer:
    """Build the application. If `command_name` is a command, register only that one, since each costs about 1 ms."""
    app = typer.Typer(
        name="castlist",
        callback=_parse_global_options,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    )
    for name in [command_name] if command_name in COMMANDS else COMMANDS:
        if isinstance(command := COMMANDS[name], typer.Typer):
            app.add_typer(command, name=name, short_help=command.info.help)
        else:
            app.command(name, short_help=command.__doc__)(command)
    return app


def _configure_process() -> None:
    # The arrays in this process are small, and idle BLAS threads would spin on the workers' cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Plugin discovery reads the metadata of every installed package.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    # FastAPI imports OpenTelemetry, which raises at import if OTEL_PROPAGATORS names a plugin that is not installed.
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        del os.environ[name]
    # Imports and loading a library allocate many objects and little garbage.
    gc.set_threshold(50_000)
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace", encoding=None if stream.isatty() else "utf-8")


def _redact_command_line() -> None:
    """Remove stream credentials from the command line that other users of the machine can list."""
    if (arguments := [redact(argument) for argument in sys.argv]) != sys.argv:
        os.environ.setdefault("SPT_NOENV", "1")
        from setproctitle import setproctitle

        setproctitle(" ".join(arguments))


def run_command(arguments: list[str]) -> int:
    """Run the command line `arguments`, print any error as one line, and return the exit code."""
    try:
        return build_app(arguments[0])(args=arguments, standalone_mode=False) or 0
    except typer.TyperException as error:
        print_error(f"{error.format_message().rstrip('.')} (see --help)")
        return _EXIT_USAGE
    except CastlistError as error:
        print_error(str(error))
    except BrokenPipeError, SystemExit:  # Typer raises SystemExit if the reader of a pipe has closed it.
        return 0
    except OSError as error:
        print_error(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except KeyboardInterrupt, typer.Abort:
        return _EXIT_INTERRUPTED
    return _EXIT_FAILURE


def main() -> NoReturn:
    """Run the `castlist` command and exit the process."""
    _redact_command_line()
    _configure_process()
    exit_code = run_command(sys.argv[1:] or ["--help"])
    try:
        sys.stdout.flush()
    except BrokenPipeError:
        pass
    except OSError:
        exit_code = exit_code or _EXIT_FAILURE
    # All resources are closed. A normal exit would only wait for numba to unload, or for a thread that is compiling.
    os._exit(exit_code)
