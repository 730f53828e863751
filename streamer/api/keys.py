"""CURVE keys: the key pairs of the daemon and of the library's owner, and the public keys of authorized clients."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory

from zmq.auth import create_certificates, load_certificate

from streamer.endpoints import OWNER_KEY_PATH, write_private_file
from streamer.errors import BadRequestError, ConflictError, NotFoundError, StorageError

_CLIENT_NAME_PATTERN = re.compile(r"\w[\w.-]{0,63}")
_Z85_KEY_PATTERN = re.compile(r"[0-9a-zA-Z.\-:+=^!/*?&<>()\[\]{}@%$#]{40}")


class KeyStore:
    """The `keys` directory of `library`. The constructor creates the server's and the owner's key pairs if needed.

    Attributes:
        server_public_key: The daemon's public key, in Z85.
        server_secret_key: The daemon's secret key, in Z85.
    """

    def __init__(self, library: Path) -> None:
        self._directory = library / OWNER_KEY_PATH.parent
        self._client_directory = self._directory / "clients"
        self._directory.mkdir(mode=0o700, exist_ok=True)
        self._client_directory.mkdir(exist_ok=True)
        self._owner_public_key, _ = self._ensure_key_pair(OWNER_KEY_PATH.stem)
        self.server_public_key, self.server_secret_key = self._ensure_key_pair("server")

    def list_clients(self) -> dict[str, str]:
        """Return the public key of each authorized client, by name."""
        return {path.stem: path.read_text().strip() for path in sorted(self._client_directory.glob("*.key"))}

    def callback(self, domain: str, key: bytes) -> bool:
        """Return True if the public key `key` is authorized. pyzmq's authenticator calls this method by name.

        The directory is read for each connection, so a change needs no restart.
        """
        return key == self._owner_public_key or key.decode() in self.list_clients().values()

    def add_client(self, name: str, public_key: str) -> None:
        """Authorize `public_key` under `name`. Raise ConflictError if that name is in use."""
        if not _Z85_KEY_PATTERN.fullmatch(public_key):
            raise BadRequestError("a public key must be 40 characters of Z85")
        if (path := self._get_client_path(name)).exists():
            raise ConflictError(f"there is already a key named {name}")
        write_private_file(path, public_key)

    def create_client(self, name: str, secret_key_path: Path) -> None:
        """Generate a key pair, write it to the new file `secret_key_path`, and authorize its public key as `name`."""
        if secret_key_path.exists():
            raise ConflictError(f"{secret_key_path} already exists")
        with TemporaryDirectory(dir=self._directory) as directory:
            _, certificate_path = create_certificates(directory, "client")
            public_key, _ = load_certificate(certificate_path)
            certificate = Path(certificate_path).read_text(encoding="utf-8")
        self.add_client(name, public_key.decode())
        try:
            write_private_file(secret_key_path, certificate)
        except OSError as error:
            self.remove_client(name)
            raise StorageError(f"cannot write {secret_key_path}: {error.strerror}") from None

    def remove_client(self, name: str) -> None:
        """Revoke the key of the client `name`. Raise NotFoundError if there is none."""
        if not (path := self._get_client_path(name)).exists():
            raise NotFoundError(f"there is no key named {name}")
        path.unlink()

    def _ensure_key_pair(self, name: str) -> tuple[bytes, bytes]:
        path = self._directory / f"{name}.key_secret"
        if not path.exists():
            create_certificates(self._directory, name)
            path.chmod(0o600)
        public_key, secret_key = load_certificate(path)
        assert secret_key
        return public_key, secret_key

    def _get_client_path(self, name: str) -> Path:
        if not _CLIENT_NAME_PATTERN.fullmatch(name):
            raise BadRequestError(f"key name {name!r} must be 1 to 64 letters, digits, dots and dashes")
        return self._client_directory / f"{name}.key"
