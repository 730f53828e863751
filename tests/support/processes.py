"""Inspects processes."""

import psutil


def has_exited(pid):
    """Return True if the process `pid` does not exist or is a zombie."""
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
