import stat

import pytest
import zmq
from zmq.auth import load_certificate

from streamer.api.keys import KeyStore
from streamer.errors import StorageError


@pytest.fixture
def key_store(tmp_path):
    return KeyStore(tmp_path)


def test_create_client_writes_private_certificate_and_stores_only_public_key(key_store, tmp_path):
    certificate_path = tmp_path / "laptop.key_secret"
    key_store.create_client("laptop", certificate_path)
    public_key, secret_key = load_certificate(certificate_path)
    assert zmq.curve_public(secret_key) == public_key
    assert stat.S_IMODE(certificate_path.stat().st_mode) == 0o600
    assert key_store.list_clients() == {"laptop": public_key.decode()}
    assert not any(secret_key in path.read_bytes() for path in (tmp_path / "keys").rglob("*") if path.is_file())


def test_create_client_authorizes_nothing_if_certificate_cannot_be_written(key_store, tmp_path):
    with pytest.raises(StorageError, match="cannot write"):
        key_store.create_client("laptop", tmp_path / "missing" / "laptop.key_secret")
    assert key_store.list_clients() == {}
