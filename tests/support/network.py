"""Loopback ports and network namespaces."""

import fcntl
import os
import socket
import struct
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

SIOCSIFFLAGS = 0x8914
IFF_UP = 1


def find_free_port(socket_type=socket.SOCK_STREAM):
    with socket.socket(type=socket_type) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def isolate_network():
    """Move this thread, and all that it starts, to a network namespace with only loopback, if that is permitted."""
    with Path("/proc/thread-self/ns/net").open() as original_namespace:
        try:
            os.unshare(os.CLONE_NEWNET)
        except OSError:
            yield
            return
        try:
            with socket.socket() as control:
                fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
            yield
        finally:
            os.setns(original_namespace, os.CLONE_NEWNET)


@contextmanager
def require_network_namespace():
    """Like `isolate_network`, but skip the test if no namespace can be created. Yield the namespace's path."""
    path = Path(f"/proc/{os.getpid()}/task/{threading.get_native_id()}/ns/net")
    original_namespace = path.readlink()
    with isolate_network():
        if path.readlink() == original_namespace:
            pytest.skip("needs CAP_SYS_ADMIN to create a network namespace")
        yield path
