"""Model downloads, against a mock hub on loopback."""

import hashlib
import socket

import pytest
from huggingface_hub import constants

from streamer.errors import PackError
from streamer.packs import hub as hub_client
from streamer.packs.download import SFACE, YUNET, ModelFile, ModelsUnavailableError, require_model
from streamer.packs.registry import fetch_model, resolve_pack
from tests.support.hub import serve_hub

WEIGHTS = bytes(range(256)) * 1000
MODEL = ModelFile("makers/network", "network.onnx", len(WEIGHTS), hashlib.sha256(WEIGHTS).hexdigest())


def set_endpoint(monkeypatch, url):
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url + "/{repo_id}/resolve/{revision}/{filename}")


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with serve_hub({MODEL.name: WEIGHTS}) as server:
        set_endpoint(monkeypatch, server.url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "token"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setenv("HF_TOKEN", "hf_test")
        yield server


@pytest.fixture
def retry_delays(monkeypatch):
    delays_s = []
    monkeypatch.setattr("time.sleep", delays_s.append)
    return delays_s


def get_failure_message(cache_directory):
    with pytest.raises(ModelsUnavailableError) as error_info:
        fetch_model(MODEL, cache_directory, None)
    message = str(error_info.value)
    assert "\n" not in message
    assert not list(cache_directory.glob("models/*"))
    return message


def test_download_reports_progress(hub, tmp_path):
    reports = []
    assert fetch_model(MODEL, tmp_path, lambda *report: reports.append(report)).read_bytes() == WEIGHTS
    assert hub.requests[0].path == "/makers/network/resolve/main/network.onnx"
    assert any(0 < received_bytes < len(WEIGHTS) for _, received_bytes, _ in reports)
    assert reports[-1] == (MODEL.name, len(WEIGHTS), len(WEIGHTS))


def test_cached_file_is_not_downloaded_again(hub, tmp_path):
    path = fetch_model(MODEL, tmp_path, None)
    hub.requests.clear()
    assert fetch_model(MODEL, tmp_path, None) == path
    assert not hub.requests


def test_corrupt_cached_file_is_replaced(hub, tmp_path):
    fetch_model(MODEL, tmp_path, None).write_bytes(WEIGHTS[:-1])
    assert fetch_model(MODEL, tmp_path, None).read_bytes() == WEIGHTS


def test_hub_client_cache_is_used(hub, tmp_path):
    repository = tmp_path / "hub" / "models--makers--network"
    for name, content in {"refs/main": b"abc", "snapshots/abc/network.onnx": WEIGHTS}.items():
        (repository / name).parent.mkdir(parents=True)
        (repository / name).write_bytes(content)
    assert fetch_model(MODEL, tmp_path, None).is_relative_to(repository)
    assert not hub.requests


def test_file_downloaded_by_version_0_2_0_is_found(hub, tmp_path):
    (path := tmp_path / "models" / MODEL.name).parent.mkdir()
    path.write_bytes(WEIGHTS)
    assert fetch_model(MODEL, tmp_path, None) == path
    assert not hub.requests


def test_token_is_sent(hub, tmp_path):
    fetch_model(MODEL, tmp_path, None)
    assert hub.requests[0].headers["authorization"] == "Bearer hf_test"


def test_download_removes_stale_partial_downloads(hub, tmp_path):
    (tmp_path / "models" / f"partial-{MODEL.name}-abc" / "blobs").mkdir(parents=True)
    path = fetch_model(MODEL, tmp_path, None)
    assert set(tmp_path.rglob("*")) == {path.parent, path}


@pytest.mark.parametrize(
    ("body", "cause"), [(WEIGHTS[::-1], "SHA-256"), (WEIGHTS + b"more", "exceeds")], ids=["changed", "longer"]
)
def test_tampered_download_is_discarded(hub, tmp_path, body, cause):
    hub.files[MODEL.name] = body
    assert cause in get_failure_message(tmp_path)


def test_interrupted_transfer_resumes(hub, tmp_path, retry_delays):
    hub.faults["GET"] = ["truncate"]
    assert fetch_model(MODEL, tmp_path, None).read_bytes() == WEIGHTS
    assert hub.requests[-1].headers["range"] == "bytes=65536-"


@pytest.mark.parametrize("method", ["HEAD", "GET"])
@pytest.mark.parametrize("fault", [429, 503, "disconnect"])
def test_transient_errors_are_retried(hub, tmp_path, retry_delays, method, fault):
    hub.faults[method] = [fault] * 3
    assert fetch_model(MODEL, tmp_path, None).read_bytes() == WEIGHTS
    assert retry_delays and not hub.faults[method]


@pytest.mark.parametrize("method", ["HEAD", "GET"])
@pytest.mark.parametrize("status", [429, 503])
def test_persistent_error_reports_http_status(hub, tmp_path, retry_delays, method, status):
    hub.faults[method] = [status] * 100
    assert get_failure_message(tmp_path).endswith(f"the hub answered {status}")
    assert len(retry_delays) <= 5


@pytest.mark.parametrize("status", [401, 403, 404])
def test_client_error_is_not_retried(hub, tmp_path, retry_delays, status):
    hub.status = status
    assert get_failure_message(tmp_path).endswith(f"the hub answered {status}")
    assert not retry_delays


def test_refused_connection_is_not_retried(hub, tmp_path, retry_delays, monkeypatch):
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        set_endpoint(monkeypatch, f"http://127.0.0.1:{closed_port.getsockname()[1]}")
        assert "refused" in get_failure_message(tmp_path)
    assert not retry_delays


def test_download_error_lists_urls_of_both_files(hub, tmp_path):
    hub.status = 403
    with pytest.raises(ModelsUnavailableError) as error_info:
        resolve_pack("sface", None, tmp_path)
    assert all(
        part in str(error_info.value) for part in ("403", YUNET.page_url, SFACE.page_url, SFACE.name, "CASTLIST_MODELS")
    )


def test_unresponsive_hub_times_out_regardless_of_client_settings(hub, tmp_path, monkeypatch):
    hub.status = "hang"
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 100_000)
    monkeypatch.setattr(hub_client, "REQUEST_TIMEOUT_S", 0.2)
    assert "timed out" in get_failure_message(tmp_path)


@pytest.mark.parametrize(("content", "cause"), [(None, "is missing"), (b"other", "SHA-256")])
def test_invalid_models_directory_does_not_allow_fallback(tmp_path, content, cause):
    if content:
        (tmp_path / MODEL.name).write_bytes(content)
    with pytest.raises(PackError, match=cause) as error_info:
        require_model(MODEL, tmp_path)
    assert not isinstance(error_info.value, ModelsUnavailableError)
