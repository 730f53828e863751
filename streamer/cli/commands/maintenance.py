"""The `packs` and `keys` command groups, and the `backup` and `doctor` commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamer.cli.connection import apply_settings, omit_none, open_library
from streamer.cli.options import ConfigOption, JsonOption, LibraryOption, create_group, resolve_location
from streamer.cli.output import print_json, print_notice, print_output, print_result, print_table
from streamer.connection import ensure_library_directory, has_library, require_library
from streamer.endpoints import OWNER_KEY_PATH
from streamer.errors import NotFoundError

if TYPE_CHECKING:
    from streamer.api.keys import KeyStore

KeyNameArgument = Annotated[str, typer.Argument(metavar="name")]

packs_app = create_group("List the model packs, or move the library to another.")
keys_app = create_group("List, add and remove the CURVE keys of ZeroMQ clients.")


@packs_app.command("list")
def list_packs(as_json: JsonOption = False, library: LibraryOption = None, config: ConfigOption = None) -> None:
    """List the packs, and which one the library uses."""
    from streamer.packs import registry

    settings = apply_settings(library, config)
    active_name = None
    if has_library(settings.library):
        with open_library(settings) as connection:
            active_name = connection.call("status")["pack"]
    else:
        print_notice(f"There is no library in {settings.library}, so no pack is in use.")
    packs = registry.list_packs(settings.models, settings.cache)
    if as_json:
        print_json({"used": active_name, "packs": [pack._asdict() for pack in packs]})
        return
    rows = []
    for pack in packs:
        availability = "ready" if pack.available else "to download"
        rows.append((pack.name, "in use" if pack.name == active_name else availability, pack.licence, pack.note))
    if active_name and all(pack.name != active_name for pack in packs):
        rows.append((active_name, "in use", "", "Your own embedder"))
    print_table(("pack", "state", "licence", "note"), rows)


@packs_app.command("switch")
def switch_pack(
    pack_name: Annotated[
        str, typer.Argument(metavar="pack", help="sface, classic, or the folder of your own embedder.")
    ],
    descriptor: Annotated[
        str | None, typer.Option("--descriptor", help="Of the classic pack: lbp, eigenfaces or rptrees.")
    ] = None,
    library: LibraryOption = None,
    config: ConfigOption = None,
) -> None:
    """Move the library to another pack, keeping every answer. If it is interrupted, run it again."""
    from streamer.cli.indexing import index_queued_files
    from streamer.cli.progress import show_download_progress
    from streamer.packs.registry import resolve_pack

    settings = apply_settings(library, config)
    with show_download_progress() as progress:
        spec = resolve_pack(
            pack_name, settings.models, settings.cache, settings.providers, descriptor or settings.descriptor, progress
        )
    fields = omit_none(pack=spec.name, descriptor=spec.descriptor)
    index_queued_files(settings, lambda call: call("switch_pack", **fields))


@keys_app.command("list")
def list_keys(as_json: JsonOption = False, library: LibraryOption = None, config: ConfigOption = None) -> None:
    """Show the daemon's public key, and the clients that it admits."""
    key_store = _open_key_store(library, config)
    server_key, clients = key_store.server_public_key.decode(), key_store.list_clients()
    if as_json:
        print_json({"server_key": server_key, "clients": clients})
        return
    print_output(f"Server key: {server_key}")
    print_table(("client", "public key"), clients.items(), "No client is listed. Add one: castlist keys add NAME")


@keys_app.command("add")
def add_key(
    name: KeyNameArgument,
    public_key: Annotated[
        str | None, typer.Option("--public-key", help="Admit a key that the client made itself.")
    ] = None,
    output_path: Annotated[
        Path | None, typer.Option("--output", "-o", help="Its key file. [default: NAME.key_secret]")
    ] = None,
    library: LibraryOption = None,
    config: ConfigOption = None,
) -> None:
    """Admit a client. A new key pair is written for it, unless it brings its own."""
    key_store = _open_key_store(library, config, create=True)
    if public_key:
        key_store.add_client(name, public_key)
    else:
        output_path = output_path or Path(f"{name}.key_secret")
        key_store.create_client(name, output_path)
        print_output(f"Wrote {output_path}. Move it to the client, and keep it secret.")
    print_output(f"Server key: {key_store.server_public_key.decode()}")


@keys_app.command("remove")
def remove_key(name: KeyNameArgument, library: LibraryOption = None, config: ConfigOption = None) -> None:
    """Stop admitting a client. A connection that is open lasts until the daemon restarts."""
    _open_key_store(library, config).remove_client(name)
    print_output(f"Removed {name}.")


def create_backup(
    output_directory: Annotated[Path, typer.Argument(metavar="folder")],
    as_json: JsonOption = False,
    library: LibraryOption = None,
    config: ConfigOption = None,
) -> None:
    """Copy the library and its uploads into a new folder, and verify it. The daemon may be running."""
    settings = apply_settings(library, config)
    if not has_library(settings.library):
        raise NotFoundError(f"there is no library in {settings.library}")
    with open_library(settings) as connection:
        reply = connection.call("backup", to=resolve_location(str(output_directory)))
    print_result(as_json, reply, f"Wrote and verified {reply['size_bytes'] / 1e6:.1f} MB in {reply['path']}")


def check_installation(as_json: JsonOption = False, library: LibraryOption = None, config: ConfigOption = None) -> None:
    """Check the library and the installation. Exits with 1 if anything is wrong."""
    from streamer.cli.doctor import run_checks

    results = run_checks(apply_settings(library, config))
    if as_json:
        print_json({"checks": results})
    else:
        rows = ((result["check"], "ok" if result["ok"] else "FAILED", result["detail"]) for result in results)
        print_table(("check", "result", "detail"), rows)
    if not all(result["ok"] for result in results):
        raise typer.Exit(1)


def _open_key_store(library: Path | None, config: Path | None, *, create: bool = False) -> KeyStore:
    from streamer.api.keys import KeyStore

    settings = apply_settings(library, config)
    if not create and not (settings.library / OWNER_KEY_PATH).exists():
        require_library(settings.library)
    ensure_library_directory(settings.library)
    return KeyStore(settings.library)
