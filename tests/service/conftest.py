import pytest

from tests.support.synthetic import LibraryBuilder


@pytest.fixture
def library(service):
    return LibraryBuilder(service)


@pytest.fixture
def received_events(service):
    events = []
    service.context.events.subscribe(events.append)
    return events
