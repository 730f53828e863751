"""Execution provider checks, and the cache of optimized models."""

import dataclasses
import os

import numpy as np
import onnxruntime as ort
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import EPFail

from streamer.errors import PackError
from streamer.packs.registry import load_pack
from streamer.packs.session import cache_model, create_session
from tests.support.onnx_models import write_embedder

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
# The CPU build of ONNX Runtime includes this provider. It starts, and supports no standard operator.
AZURE = "AzureExecutionProvider"
INPUTS = {"faces": np.ones((1, 3, 32, 32), np.float32)}


@pytest.fixture
def model_path(tmp_path):
    write_embedder(tmp_path / "tiny.onnx")
    return tmp_path / "tiny.onnx"


@pytest.fixture
def unloadable_cuda(monkeypatch):
    """Lists CUDA as available although it cannot start, as onnxruntime-gpu does without the CUDA libraries."""
    monkeypatch.setattr(ort, "get_available_providers", lambda: [CUDA, CPU])


@pytest.mark.parametrize("providers", [[CPU], [CPU, AZURE]])
def test_cpu_provider_is_used_when_listed_first(model_path, providers):
    assert create_session(model_path, providers).run(None, INPUTS)[0].ravel() == pytest.approx([1, 1, 1])


@pytest.mark.parametrize("providers", [[AZURE], [AZURE, CPU]])
def test_provider_without_supported_operators_raises(model_path, providers):
    with pytest.raises(PackError, match=rf"^{AZURE} would fall back to the CPU: it supports no operator of tiny\.onnx"):
        create_session(model_path, providers)


@pytest.mark.filterwarnings("ignore:Specified provider")
@pytest.mark.parametrize("providers", [[CUDA], [CUDA, CPU]])
def test_provider_that_fails_to_start_raises(model_path, unloadable_cuda, providers):
    with pytest.raises(PackError, match=f"^{CUDA} would fall back to the CPU"):
        create_session(model_path, providers)


def test_error_quotes_native_log_and_stderr_is_restored(model_path, unloadable_cuda, monkeypatch, capfd):
    original_session_class = ort.InferenceSession

    def log_and_fall_back(path, options, providers):
        """The format of onnxruntime-gpu 1.32."""
        record = "2027-01-08 10:49:59.969681591 [E:onnxruntime:Default, bridge.cc:2436 operator()] /src/bridge.cc:2059"
        status = "Get() [ONNXRuntimeError] : 1 : FAIL : libcublasLt.so.13: cannot open shared object file"
        os.write(2, f"\x1b[1;31m{record} {status}\n\x1b[m\n".encode())
        return original_session_class(path, options, providers=[CPU])

    monkeypatch.setattr(ort, "InferenceSession", log_and_fall_back)
    with pytest.raises(PackError, match=r"CPU: FAIL : libcublasLt\.so\.13: cannot open shared object file\. To run"):
        create_session(model_path, [CUDA, CPU])
    os.write(2, b"restored")
    assert capfd.readouterr().err == "restored"


def test_provider_error_during_inference_is_raised(model_path, monkeypatch):
    session = create_session(model_path, [CPU])

    def raise_provider_error(*arguments):
        raise EPFail("device lost")

    monkeypatch.setattr(ort.capi.onnxruntime_pybind11_state.InferenceSession, "run", raise_provider_error)
    monkeypatch.setattr(session, "set_providers", lambda *_: pytest.fail("the session fell back to other providers"))
    with pytest.raises(EPFail, match="device lost"):
        session.run(None, INPUTS)


def test_scan_and_doctor_report_cpu_fallback(castlist, model_directory, demo_video):
    for arguments in (["scan", demo_video[0]], ["doctor"]):
        result = castlist.run(*arguments, providers=f"{AZURE},{CPU}", check=False)
        assert result.returncode == 1
        assert f"{AZURE} would fall back to the CPU" in result.stdout + result.stderr
    castlist.run("scan", demo_video[0])
    assert castlist.run_json("status")["tracks"] > 0


def test_unknown_provider_error_lists_available_providers(sface_spec):
    with pytest.raises(PackError, match=r"Abacus.*CPUExecutionProvider"):
        load_pack(dataclasses.replace(sface_spec, providers=(CPU, "Abacus")))


def test_cache_model_builds_once(tmp_path):
    cache_model(tmp_path / "model.onnx", lambda: b"first")
    assert cache_model(tmp_path / "model.onnx", lambda: b"second").read_bytes() == b"first"


def test_cache_model_reports_unwritable_path(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(PackError, match=r"cannot write .*model\.onnx"):
        cache_model(tmp_path / "file" / "model.onnx", lambda: b"")
