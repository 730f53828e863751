"""Caps the number of HTTP connections, and closes idle ones. uvicorn times out only those that made a request."""

import asyncio
from typing import override

from uvicorn.protocols.http.h11_impl import H11Protocol

from streamer.api.connection_limit import get_max_connections

IDLE_TIMEOUT_S = 30.0


class LimitedHttpProtocol(H11Protocol):
    """Closes a connection that takes `IDLE_TIMEOUT_S` to send a request's headers, or pauses that long in its body.

    At the limit, a new connection replaces the one that has been idle longest, or is closed if all are in use.
    """

    @override
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.last_activity_s = self.loop.time()
        self._idle_timer = self.loop.call_later(IDLE_TIMEOUT_S, self._close_if_idle)
        if len(self.connections) > get_max_connections():
            idle_connections = [
                other for other in self.connections if isinstance(other, LimitedHttpProtocol) and other.is_idle
            ]
            evicted = min(idle_connections, key=lambda other: other.last_activity_s)
            self.connections.discard(evicted)
            evicted.transport.abort()

    @override
    def connection_lost(self, exc: Exception | None) -> None:
        self._idle_timer.cancel()
        super().connection_lost(exc)

    @override
    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if not self.is_idle:  # Incomplete headers do not count.
            self.last_activity_s = self.loop.time()

    @override
    def on_response_complete(self) -> None:
        self.last_activity_s = self.loop.time()
        super().on_response_complete()

    @property
    def is_idle(self) -> bool:
        """Whether no request is in progress, and the last response has been sent."""
        return (self.cycle is None or self.cycle.response_complete) and not self.transport.get_write_buffer_size()

    def _close_if_idle(self) -> None:
        is_awaiting_body = self.cycle is not None and self.cycle.more_body and not self.flow.read_paused
        if not self.is_idle and not is_awaiting_body:
            self.last_activity_s = self.loop.time()
        deadline_s = self.last_activity_s + IDLE_TIMEOUT_S
        if deadline_s <= self.loop.time():
            self.transport.abort()
        else:
            self._idle_timer = self.loop.call_at(deadline_s, self._close_if_idle)
