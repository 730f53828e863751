"""Records, with strace, the network addresses and the file writes of a process tree, native code included."""

import re
from pathlib import Path

NETWORK_CALLS = ("bind", "connect", "sendto", "sendmsg", "sendmmsg")
OPEN_CALLS = ("open", "openat", "openat2")
WRITE_CALLS = ("creat", "mkdir", "mkdirat", "mknod", "mknodat", "truncate", "rename", "renameat", "renameat2")
LINK_CALLS = ("link", "linkat", "symlink", "symlinkat")


def build_strace_command(trace_directory, name):
    """Return a command prefix. The traced program keeps the process id, so it receives the caller's signals."""
    # "?" ignores a system call that this architecture lacks.
    calls = ",".join(f"?{call}" for call in (*NETWORK_CALLS, *OPEN_CALLS, *WRITE_CALLS, *LINK_CALLS))
    options = ["--daemonize", "--follow-forks", "--output-separately", "--seccomp-bpf", "--decode-fds=path"]
    return ["strace", *options, f"--trace={calls}", "--signal=none", f"--output={trace_directory / name}"]


def read_calls(trace_directory):
    """Yield the name, arguments and return value of each system call."""
    for file in trace_directory.iterdir():
        yield from re.findall(r"^(\w+)\((.*?)(?:\) += (-?\d+).*)?$", file.read_text(errors="replace"), re.M)


def read_addresses(trace_directory):
    """Return every (IP address, port) that a socket was bound, connected or sent to, failed calls included."""
    pattern = r'sin6?_port=htons\((\d+)\).*?inet_(?:addr\(|pton\(AF_INET6, )"(.*?)"'
    return {
        (host, int(port))
        for name, arguments, _ in read_calls(trace_directory)
        if name in NETWORK_CALLS
        for port, host in re.findall(pattern, arguments)
    }


def read_written_paths(trace_directory):
    """Return every path that was created or opened for writing, Unix sockets included."""
    paths = set()
    for name, arguments, result in read_calls(trace_directory):
        is_opened_for_writing = name in OPEN_CALLS and re.search(r"O_(WRONLY|RDWR|CREAT)", arguments)
        if result.startswith("-"):
            continue
        if name == "bind":
            paths.update(map(Path, re.findall(r'sun_path="(.*?)"', arguments)))
        elif is_opened_for_writing or name in WRITE_CALLS + LINK_CALLS:
            # The last path is the destination. It may be relative to the directory descriptor before it.
            paths.add(Path(*re.findall(r'(?:<([^>]*)>, )?"(.*?)"', arguments)[-1]))
    return paths
