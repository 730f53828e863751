"""The limit on the connections of each listening socket, and its enforcement for ZeroMQ, which has no such option."""

import os
import resource
import socket
import threading
from contextlib import suppress

import zmq
from zmq.utils.monitor import recv_monitor_message

MAX_CONNECTIONS = 512
# The three listening sockets and their backlogs together then leave half of the file descriptors to indexing.
_FILE_DESCRIPTORS_PER_CONNECTION = 8


def get_max_connections() -> int:
    """Return `MAX_CONNECTIONS`, or fewer if this process has a low limit on file descriptors."""
    soft_limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return MAX_CONNECTIONS if soft_limit < 0 else min(MAX_CONNECTIONS, soft_limit // _FILE_DESCRIPTORS_PER_CONNECTION)


class ZeroMqConnectionLimiter:
    """Disconnects one peer of `server_socket` for each that exceeds the limit. Create it before binding the socket.

    It chooses the oldest peer that has never sent a request, or else the one whose last request is oldest. A ZeroMQ
    peer reconnects by itself. The thread ends when `server_socket` is closed.
    """

    def __init__(self, server_socket: zmq.Socket[bytes]) -> None:
        self._lock = threading.Lock()
        self._has_requested: dict[int, bool] = {}  # By file descriptor, in order of last activity.
        self._monitor = server_socket.get_monitor_socket(
            zmq.EVENT_ACCEPTED | zmq.EVENT_DISCONNECTED | zmq.EVENT_MONITOR_STOPPED
        )
        threading.Thread(target=self._monitor_connections, name="zeromq-connections", daemon=True).start()

    def record_request(self, descriptor: int) -> None:
        """Record that the peer with the file `descriptor` has sent a request."""
        with self._lock:
            if self._has_requested.pop(descriptor, None) is not None:
                self._has_requested[descriptor] = True

    def _monitor_connections(self) -> None:
        with self._monitor:
            while (event := recv_monitor_message(self._monitor))["event"] != zmq.EVENT_MONITOR_STOPPED:
                descriptor = int(event["value"])
                with self._lock:
                    self._has_requested.pop(descriptor, None)
                    if event["event"] == zmq.EVENT_ACCEPTED:
                        if len(self._has_requested) >= get_max_connections():
                            self._evict_peer(event["endpoint"].decode(errors="surrogateescape"))
                        self._has_requested[descriptor] = False

    def _evict_peer(self, endpoint: str) -> None:
        descriptor = min(self._has_requested, key=self._has_requested.__getitem__)
        del self._has_requested[descriptor]
        # Events arrive late, so libzmq may have closed the descriptor, and its number may denote another file by now.
        with suppress(OSError):
            duplicate = os.dup(descriptor)
            try:
                connection = socket.socket(fileno=duplicate)
            except OSError:
                os.close(duplicate)
                raise
            with connection:
                address = connection.getsockname()
                if address and endpoint.endswith(f"//{address}" if isinstance(address, str) else f":{address[1]}"):
                    connection.shutdown(socket.SHUT_RDWR)
