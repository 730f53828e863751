"""The interface through which the HTTP server reaches the daemon."""

from collections.abc import Callable
from typing import Any, Protocol

from streamer.protocol.replies import Json


class Backend(Protocol):
    """All methods are thread-safe."""

    def call(self, op: str, /, **fields: Any) -> Any:
        """Validate and execute the operation `op`, and return its reply. This blocks."""

    def subscribe(self, subscriber: Callable[[Json], None], /) -> Callable[[], None]:
        """Call `subscriber` with each event, once `replay` returns it too. Return a blocking unsubscribe function."""

    def render_metrics(self) -> bytes:
        """Return the metrics in the Prometheus text format."""

    def is_ready(self) -> bool:
        """Return True if the indexer is running and the learner is loaded."""
