"""The `demo` command."""

from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from streamer.cli.connection import apply_settings
from streamer.cli.options import ConfigOption
from streamer.cli.output import print_output


def show_demo(
    library: Annotated[Path | None, typer.Option("--library", metavar="DIR", help="Keep the demo here.")] = None,
    config: ConfigOption = None,
) -> None:
    """Make a short clip, and show the whole loop on it."""
    from streamer.cli.demo import run_demo

    with nullcontext(library) if library else TemporaryDirectory(prefix="castlist-demo-") as directory:
        run_demo(apply_settings(Path(directory), config))
    if library:
        print_output(f"See it in the page: castlist run --library {library}")
    else:
        print_output("Now try your own: castlist run ~/Videos")
