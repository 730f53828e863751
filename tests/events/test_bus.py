"""Delivery of events to subscribers."""

import pytest

from streamer.events.bus import EventBus
from streamer.library import event_log


@pytest.fixture
def bus(database):
    return EventBus(database)


def list_logged_events(database):
    with database.transaction() as tx:
        return event_log.list_events(tx, after=0, limit=10)


def test_event_is_delivered_after_commit_and_logged_without_transient_fields(database, bus):
    received_events = []
    bus.subscribe(received_events.append)
    with database.transaction() as tx:
        bus.publish(tx, "question.opened", {"track": 4}, transient_fields={"jpeg": "abc"})
        assert received_events == []
    assert received_events == [{"topic": "question.opened", "seq": 1, "track": 4, "jpeg": "abc"}]
    assert list_logged_events(database) == [{"topic": "question.opened", "seq": 1, "track": 4}]


def test_event_of_rolled_back_transaction_is_discarded(database, bus):
    received_events = []
    bus.subscribe(received_events.append)
    with pytest.raises(KeyError), database.transaction() as tx:
        bus.publish(tx, "question.closed", {})
        raise KeyError
    assert list_logged_events(database) == received_events == []


def test_failing_subscriber_affects_neither_the_request_nor_other_subscribers(database, bus, caplog):
    def raise_error(event):
        raise ConnectionError("sink is down")

    calls = []
    bus.subscribe(raise_error)
    bus.subscribe(lambda event: calls.append(event["seq"]))
    with database.transaction() as tx:
        bus.publish(tx, "question.closed", {})
        bus.publish(tx, "question.closed", {})
        tx.on_commit(lambda: calls.append("hook"))
    assert calls == [1, 2, "hook"]
    assert "topic=question.closed seq=2" in caplog.text
    assert "sink is down" in caplog.text


def test_unsubscribed_callback_receives_nothing(database, bus):
    received_events = []
    unsubscribe = bus.subscribe(received_events.append)
    unsubscribe()
    with database.transaction() as tx:
        bus.publish(tx, "question.closed", {})
    assert received_events == []
