"""Commands that neither index nor learn must not import the slow dependencies."""

import re

import pytest

NATIVE_PACKAGES = {"av", "cv2", "numba", "onnx", "onnxruntime", "PIL", "scipy"}
SERVER_PACKAGES = {"distributed", "fastapi", "huggingface_hub", "prometheus_client", "uvicorn", "watchfiles"}


@pytest.fixture
def list_imports(castlist, monkeypatch):
    """A function that runs a command and returns the top-level packages that its process imported."""

    def run_and_list_imports(*arguments):
        with monkeypatch.context() as patch:
            patch.setenv("PYTHONPROFILEIMPORTTIME", "1")
            stderr = castlist.run(*arguments).stderr
        packages = set(re.findall(r"^import time:.*\| +(\w+)", stderr, re.MULTILINE))
        assert "typer" in packages
        return packages

    return run_and_list_imports


def test_help_imports_only_the_command_line(list_imports):
    assert not list_imports("run", "--help") & (NATIVE_PACKAGES | SERVER_PACKAGES | {"numpy", "zmq"})


@pytest.mark.parametrize("command", ["status", "people", "sources", "tracks", "find Ada", "export", "packs list"])
def test_query_without_daemon_imports_no_decoder_model_or_server(castlist, list_imports, command, tmp_path):
    # Without a `models` directory, `packs list` must import the hub client to search its cache.
    castlist.settings.setdefault("models", tmp_path)
    castlist.run("people", "add", "Ada")
    packages = list_imports(*command.split())
    assert "sqlite3" in packages
    assert not packages & (NATIVE_PACKAGES | SERVER_PACKAGES | {"zmq"})


def test_query_through_daemon_does_not_import_numpy(castlist, list_imports):
    with castlist.start_daemon(workers=1):
        packages = list_imports("status")
    assert "zmq" in packages
    assert not packages & (NATIVE_PACKAGES | SERVER_PACKAGES | {"numpy"})
