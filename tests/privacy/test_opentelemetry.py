"""FastAPI instruments requests with OpenTelemetry by default. The daemon's requests must not reach it."""

import urllib.request

# Installs a global tracer provider at interpreter start, as OpenTelemetry's auto-instrumentation does.
SITECUSTOMIZE = """
import pathlib
from opentelemetry import trace

class RecordingProvider(trace.TracerProvider):
    def get_tracer(self, *args, **kwargs):
        pathlib.Path(__file__).with_name("traced").touch()
        return trace.NoOpTracer()

trace.set_tracer_provider(RecordingProvider())
pathlib.Path(__file__).with_name("installed").touch()
"""


def get_health(daemon):
    with urllib.request.urlopen(f"{daemon.endpoints['http']}/healthz", timeout=60) as response:
        return response.read()


def test_global_tracer_provider_receives_no_request(castlist, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(SITECUSTOMIZE)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with castlist.start_daemon() as daemon:
        assert get_health(daemon) == b"ok\n"
    assert (tmp_path / "installed").exists()
    assert not (tmp_path / "traced").exists()


def test_variables_naming_missing_plugins_are_ignored(castlist, monkeypatch):
    monkeypatch.setenv("OTEL_PROPAGATORS", "tracecontext,b3")
    monkeypatch.setenv("OTEL_PYTHON_TRACER_PROVIDER", "sdk_tracer_provider")
    with castlist.start_daemon() as daemon:
        assert get_health(daemon) == b"ok\n"
