"""The files in a library through which clients reach its daemon: the endpoints, the HTTP token and the owner's key."""

import errno
import json
import secrets
from contextlib import suppress
from pathlib import Path
from typing import NotRequired, TypedDict

import platformdirs

from streamer.files import write_atomically

DATABASE_FILE_NAME = "library.sqlite"
ENDPOINTS_FILE_NAME = "endpoints.json"
TOKEN_FILE_NAME = "token"
OWNER_KEY_PATH = Path("keys", "owner.key_secret")  # Relative to the library.
# One disk block for each small file that a daemon writes when it starts: the endpoints, the token and `sockets`.
_SPARE_FILE_NAMES = (".spare0", ".spare1", ".spare2")
_SPARE_FILE_BYTES = 4096


class Endpoints(TypedDict):
    """The content of `endpoints.json`."""

    requests: str
    events: str
    http: NotRequired[str]  # Absent while `scan` holds the library.
    server_key: NotRequired[str]  # Present if the sockets use CURVE.


def get_default_library() -> Path:
    """Return the library directory that is used if none is configured."""
    return platformdirs.user_data_path("castlist", appauthor=False)


def write_private_file(path: Path, text: str) -> None:
    """Write `text` to `path` atomically, with mode 0o600. On a full disk, use a spare file of its directory."""
    try:
        with write_atomically(path, mode=0o600) as temporary_path:
            temporary_path.write_text(text, encoding="utf-8")
    except OSError as error:
        spare_path = next(filter(Path.exists, map(path.with_name, _SPARE_FILE_NAMES)), None)
        if error.errno not in (errno.ENOSPC, errno.EDQUOT) or spare_path is None:
            raise
        with spare_path.open("r+b") as file:  # Overwriting in place allocates nothing.
            file.truncate(file.write(text.encode()))
        spare_path.replace(path)


def remove_endpoints(library: Path) -> None:
    """Delete the endpoints file, and create as many missing spare files as the disk has room for."""
    (library / ENDPOINTS_FILE_NAME).unlink(missing_ok=True)
    for spare_path in (library / name for name in _SPARE_FILE_NAMES):
        if not spare_path.exists():
            with suppress(OSError), write_atomically(spare_path, mode=0o600) as temporary_path:
                temporary_path.write_bytes(b" " * _SPARE_FILE_BYTES)


def read_endpoints(library: Path) -> Endpoints | None:
    """Return the endpoints of the process that serves `library`, or None if it has no endpoints file."""
    try:
        endpoints: Endpoints = json.loads((library / ENDPOINTS_FILE_NAME).read_bytes())
    except FileNotFoundError:
        return None
    return endpoints


def ensure_http_token(library: Path) -> str:
    """Return the HTTP token of `library`, creating it if its file is missing or empty.

    The token persists across restarts, so that an open page can reconnect.
    """
    path = library / TOKEN_FILE_NAME
    if not (path.exists() and path.read_text().strip()):
        write_private_file(path, secrets.token_urlsafe(24))
    return path.read_text().strip()
