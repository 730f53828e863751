from contextlib import closing, contextmanager

import pytest

from streamer.outputs import delivery, manager, mqtt, webhook
from streamer.settings import Settings
from tests.support.broker import run_broker
from tests.support.live import SimulatedStream
from tests.support.receiver import run_receiver
from tests.support.synthetic import LibraryBuilder


@pytest.fixture(autouse=True)
def set_delays(monkeypatch):
    monkeypatch.setattr(manager, "DRAIN_TIMEOUT_S", 60)
    monkeypatch.setattr(delivery, "MIN_RETRY_DELAY_S", 0.02)
    monkeypatch.setattr(webhook, "MAX_RETRY_DELAY_S", 0.1)
    monkeypatch.setattr(mqtt, "MAX_RETRY_DELAY_S", 0.1)
    monkeypatch.setattr(mqtt, "POLL_INTERVAL_S", 0.02)
    monkeypatch.setattr(mqtt, "STATE_INTERVAL_S", 0.05)


@pytest.fixture
def library(service):
    return LibraryBuilder(service)


@pytest.fixture
def stream(library, monkeypatch):
    return SimulatedStream(library, monkeypatch)


@pytest.fixture
def add_person(library):
    """A function that labels a new identity with a name, and returns the identity."""

    def label_identity(name):
        identity = library.create_identity()
        track_ids = library.add_single_person_video(f"/videos/{library.rng.integers(10**9)}.mp4", identity, 3)
        library.call("tag", tracks=track_ids, name=name)
        return identity

    return label_identity


@pytest.fixture
def broker(tmp_path):
    with run_broker(tmp_path) as broker:
        yield broker


@pytest.fixture
def subscriber(broker):
    with broker.open_subscriber() as subscriber:
        yield subscriber


@pytest.fixture
def receiver():
    with run_receiver() as receiver:
        yield receiver


@pytest.fixture
def run_outputs(service):
    """A context manager that runs the outputs of `service`, with the given settings."""

    @contextmanager
    def run_with_settings(**settings):
        service.settings = Settings(library=service.settings.library, **settings)
        with closing(manager.OutputManager(service)) as outputs:
            outputs.start()
            yield

    return run_with_settings
