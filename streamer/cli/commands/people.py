"""The `people` command group, and the `hints` command."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from streamer.cli.commands import enroll
from streamer.cli.commands.answer import format_track_ids, print_answer
from streamer.cli.confirmation import DryRunOption, YesOption, run_erasure
from streamer.cli.connection import apply_settings, call_operation, connect_library, open_library
from streamer.cli.options import ConfigOption, JsonOption, LibraryOption, TracksArgument, create_group, forward_options
from streamer.cli.output import format_count, format_time, print_json, print_notice, print_result, print_table
from streamer.errors import BadRequestError
from streamer.protocol.limits import MAX_PAGE_ROWS
from streamer.protocol.serialization import iterate_pages

_MAX_LISTED_ITEMS = 5

NameArgument = Annotated[str, typer.Argument(metavar="name")]

app = create_group("List people by screen time; add, enroll, rename, merge or forget one.", has_default_command=True)
app.command("enroll")(enroll.enroll_people)
app.command("portraits")(enroll.list_portraits)
app.command("unenroll")(enroll.delete_portraits)


@app.callback()
def list_people(
    context: typer.Context,
    list_unnamed: Annotated[bool, typer.Option("--unnamed", help="List the groups that have no name.")] = False,
    as_json: JsonOption = False,
    library: LibraryOption = None,
    config: ConfigOption = None,
) -> None:
    """List people, unless a subcommand is given."""
    if context.invoked_subcommand:
        forward_options(context, library, config)
        return
    with connect_library(library, config) as call:
        people = list(iterate_pages(call, "people", "people", unnamed=list_unnamed, limit=MAX_PAGE_ROWS))
    if as_json:
        print_json({"people": people})
        return
    rows = (
        (
            person["name"] or f"{'stranger' if person['stranger'] else 'group'} {person['group']}",
            format_time(person["screen_time_s"]),
            person["tracks"],
            person["sources"],
            person["cover"] if person["tracks"] else None,
        )
        for person in people
    )
    empty_message = "No unnamed groups." if list_unnamed else "Nobody is named yet. Try: castlist ask"
    print_table(("name", "screen time", "tracks", "sources", "clearest track"), rows, empty_message)


@app.command("add")
def add_people(
    names: Annotated[list[str] | None, typer.Argument(metavar="NAME")] = None,
    cast_list_path: Annotated[
        Path | None, typer.Option("--file", help="A cast list: one name a line, or a spreadsheet's CSV.")
    ] = None,
    as_json: JsonOption = False,
    library: LibraryOption = None,
    config: ConfigOption = None,
) -> None:
    """Make names known. Titles and file names can then give them to faces."""
    from streamer.name_lists import import_people

    if not names and not cast_list_path:
        raise BadRequestError("give names, or --file")
    settings = apply_settings(library, config)
    with open_library(settings, create=True) as connection:
        stored_names = import_people(connection.call, names or [], cast_list_path, settings.text_encoding)
    print_result(as_json, {"names": stored_names}, f"Known: {_format_truncated_list(stored_names) or 'no names'}.")


@app.command("rename")
def rename_person(
    name: NameArgument,
    new_name: Annotated[str, typer.Argument(metavar="to")],
    as_json: JsonOption = False,
    library: LibraryOption = None,
    config: ConfigOption = None,
) -> None:
    """Give a person another name."""
    reply = call_operation(library, config, "rename", name=name, to=new_name)
    print_answer(as_json, reply, f"{name} is now {new_name}.")


@app.command("merge")
def merge_people(
    name: NameArgument,
    target_name: Annotated[str, typer.Argument(metavar="into")],
    as_json: JsonOption = False,
    library: LibraryOption = None,
    config: ConfigOption = None,
) -> None:
    """Two names are one person; the second stays."""
    reply = call_operation(library, config, "merge", name=name, into=target_name)
    print_answer(as_json, reply, f"Merged {name} into {target_name}.")


@app.command("split")
def split_person(
    track_ids: TracksArgument,
    name: Annotated[str | None, typer.Option("--name", help="Who they are, if you know.")] = None,
    as_json: JsonOption = False,
    library: LibraryOption = None,
    config: ConfigOption = None,
) -> None:
    """One name, two people. The tracks given are the other person."""
    reply = call_operation(library, config, "split_person", tracks=track_ids, name=name)
    print_answer(as_json, reply, f"Split off {format_track_ids(reply)}.")


@app.command("forget")
def forget_person(
    name: NameArgument,
    is_confirmed: YesOption = False,
    is_dry_run: DryRunOption = False,
    as_json: JsonOption = False,
    library: LibraryOption = None,
    config: ConfigOption = None,
) -> None:
    """Erase a person's crops, embeddings and name from disk, for good."""
    with connect_library(library, config) as call:
        send_request = partial(call, "forget", name=name)
        run_erasure(send_request, is_confirmed=is_confirmed, is_dry_run=is_dry_run, as_json=as_json)


@app.command("together")
def list_pairs(
    name: Annotated[str | None, typer.Argument(metavar="name", help="Only the pairs with this person.")] = None,
    limit: Annotated[int, typer.Option("--limit", help="The most pairs to list.")] = 100,
    as_json: JsonOption = False,
    library: LibraryOption = None,
    config: ConfigOption = None,
) -> None:
    """Who appears with whom."""
    reply = call_operation(library, config, "together", person=name, limit=limit)
    if as_json:
        print_json(reply)
        return
    rows = ((*pair["people"], format_time(pair["together_s"]), pair["sources"]) for pair in reply["pairs"])
    print_table(("person", "with", "together", "sources"), rows, "No two named people are seen together.")


def add_hints(
    table_path: Annotated[Path, typer.Argument(metavar="file")],
    as_json: JsonOption = False,
    library: LibraryOption = None,
    config: ConfigOption = None,
) -> None:
    """Read who is probably in which source from a CSV of source and name, and optionally start and end."""
    from streamer.name_lists import import_hints

    settings = apply_settings(library, config)
    with open_library(settings, create=True) as connection:
        reply = import_hints(connection.call, table_path, settings.text_encoding)
    print_result(as_json, reply, f"Read {format_count(reply['hints'], 'hint')}.")
    if reply["unmatched"] and not as_json:
        print_notice(f"Not in the library yet: {_format_truncated_list(reply['unmatched'])}. Their hints wait.")


def _format_truncated_list(items: list[str]) -> str:
    """Join the first few `items` with semicolons, since a name may contain a comma."""
    omitted_count = len(items) - _MAX_LISTED_ITEMS
    return "; ".join(items[:_MAX_LISTED_ITEMS]) + (f" and {omitted_count:,} more" if omitted_count > 0 else "")
