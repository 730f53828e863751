"""The `people` commands that enroll, list and delete portraits."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from streamer.cli.connection import apply_settings, call_operation, connect_library, omit_none, open_library
from streamer.cli.options import ConfigOption, JsonOption, LibraryOption
from streamer.cli.output import format_count, format_time, print_error, print_json, print_output, print_table
from streamer.errors import BadRequestError, ConflictError, LimitError, NotFoundError, UnreadableError
from streamer.protocol import replies
from streamer.protocol.limits import MAX_PAGE_ROWS
from streamer.protocol.replies import Call
from streamer.protocol.serialization import iterate_pages


def enroll_people(
    arguments: Annotated[list[str], typer.Argument(metavar="NAME PHOTO... | DIRECTORY")],
    is_dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the name for each photo.")] = False,
    as_json: JsonOption = False,
    library: LibraryOption = None,
    config: ConfigOption = None,
) -> None:
    """Teach a person from portraits, or everyone in a directory of portraits named after their people."""
    name, *locations = arguments
    if locations and (Path(name).is_file() or (Path(name).is_dir() and "/" in name)):
        raise BadRequestError(f"{name} is a path; give a name before the photos, or one directory alone")
    if locations:
        names_by_path: dict[Path, str | None] = {path: name for item in locations for path in _list_photos(Path(item))}
    elif Path(name).is_dir():
        from streamer.hints.portrait_names import derive_portrait_names

        names_by_path = derive_portrait_names(_list_photos(Path(name)), Path(name).absolute())
    else:
        raise BadRequestError(f"{name} is not a directory; give a name and photos, or a directory of portraits")
    if is_dry_run:
        _print_names(names_by_path, as_json=as_json)
    elif locations:
        paths = list(map(str, names_by_path))
        reply = _run_with_pack(library, config, lambda call: call("enroll", name=name, paths=paths))
        if as_json:
            print_json(reply)
        else:
            print_output(_format_enrollment([reply]))
    else:
        enrolled, problems = _run_with_pack(library, config, partial(_enroll_each, names_by_path))
        if as_json:
            print_json({"enrolled": enrolled, "problems": problems})
        elif enrolled:
            print_output(_format_enrollment(enrolled))
        if problems:
            for problem in problems:
                print_error(problem)
            raise typer.Exit(1)


def list_portraits(
    name: Annotated[str | None, typer.Argument(metavar="name", help="Only this person's.")] = None,
    as_json: JsonOption = False,
    library: LibraryOption = None,
    config: ConfigOption = None,
) -> None:
    """List the enrolled portraits."""
    with connect_library(library, config) as call:
        portraits = list(iterate_pages(call, "portraits", "portraits", limit=MAX_PAGE_ROWS, **omit_none(person=name)))
    if as_json:
        print_json({"portraits": portraits})
        return
    rows = (
        (row["portrait"], row["name"], row["file_name"], format_time(row["time_s"]), row["client"]) for row in portraits
    )
    print_table(("portrait", "name", "file", "when", "by"), rows, "There are no such portraits.")


def delete_portraits(
    portrait_ids: Annotated[list[int], typer.Argument(metavar="PORTRAIT", help="Ids in `castlist people portraits`.")],
    as_json: JsonOption = False,
    library: LibraryOption = None,
    config: ConfigOption = None,
) -> None:
    """Take back enrolled portraits. The photo files stay."""
    reply = call_operation(library, config, "unenroll", portraits=portrait_ids)
    if as_json:
        print_json(reply)
        return
    portraits, tracks = format_count(len(reply["portraits"]), "portrait"), format_count(reply["unnamed"], "track")
    print_output(f"Deleted {portraits}. {tracks} lost a name.")


def _list_photos(path: Path) -> list[Path]:
    """Return the absolute `path` of a file, or the sorted photos below the directory `path`."""
    from streamer.media.discovery import is_included
    from streamer.media.file_types import get_kind_by_extension

    root = path.absolute()
    if not root.is_dir():
        if not root.exists():
            raise NotFoundError(f"{path} does not exist")
        return [root]
    photos = (item for item in root.rglob("*", recurse_symlinks=True) if get_kind_by_extension(item.name) == "photo")
    if paths := sorted(item for item in photos if is_included(item, root) and not item.is_dir()):
        return paths
    raise NotFoundError(f"{path} contains no photos")


def _run_with_pack[Result](library: Path | None, config: Path | None, task: Callable[[Call], Result]) -> Result:
    """Run `task`. A library that has no pack yet first selects and downloads one, as it does for a scan."""
    settings = apply_settings(library, config)
    client_fields = omit_none(client=settings.client)
    with open_library(settings, create=True) as connection:
        if settings.pack or settings.models or connection.call("status")["pack"]:
            return task(partial(connection.call, **client_fields))
    from streamer.cli.indexing import run_with_indexer

    return run_with_indexer(settings, lambda call: task(partial(call, **client_fields)))


def _enroll_each(names_by_path: dict[Path, str | None], call: Call) -> tuple[list[replies.Enrolled], list[str]]:
    """Enroll each photo in its own request. Return the replies, and a message for each photo that was refused."""
    enrolled, problems = [], []
    for path, name in names_by_path.items():
        if name is None:
            problems.append(f"{path} is not named after a person; rename it, or give a name before it")
            continue
        try:
            enrolled.append(call("enroll", name=name, paths=[str(path)]))
        except (BadRequestError, ConflictError, LimitError, NotFoundError, UnreadableError) as error:
            problems.append(str(error) if str(path) in str(error) else f"{path}: {error}")
    return enrolled, problems


def _print_names(names_by_path: dict[Path, str | None], *, as_json: bool) -> None:
    if as_json:
        print_json({"photos": [{"name": name, "path": str(path)} for path, name in names_by_path.items()]})
    else:
        print_table(("name", "photo"), ((name, path) for path, name in names_by_path.items()))


def _format_enrollment(enrolled: list[replies.Enrolled]) -> str:
    names = {reply["name"] for reply in enrolled}
    portraits = format_count(sum(len(reply["portraits"]) for reply in enrolled), "portrait")
    sentences = [f"Enrolled {portraits} of {min(names) if len(names) == 1 else f'{len(names):,} people'}."]
    if existing_count := sum(len(reply["existing"]) for reply in enrolled):
        sentences.append(f"Skipped {format_count(existing_count, 'photo')} enrolled earlier.")
    if named_count := sum(reply["named"] for reply in enrolled):
        sentences.append(f"Named {format_count(named_count, 'track')}.")
    return " ".join(sentences)
