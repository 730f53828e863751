"""A mock of the Hugging Face hub, on loopback."""

import hashlib
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class RecordedRequest(NamedTuple):
    method: str
    path: str
    headers: dict


class HubHandler(BaseHTTPRequestHandler):
    def handle_request(self):
        hub = self.server
        headers = {name.lower(): value for name, value in self.headers.items()}
        hub.requests.append(RecordedRequest(self.command, self.path, headers))
        fault = hub.faults[self.command].pop(0) if hub.faults[self.command] else hub.status
        if fault == "pause":
            hub.closing.wait(5)
        if fault == "hang":
            hub.closing.wait()
        if fault in ("hang", "disconnect"):
            return
        if isinstance(fault, int) and fault != 200:
            self.send_headers(fault, {"Content-Length": 0})
            return
        name = self.path.rpartition("/")[2]
        content = hub.files[name]
        if self.command == "HEAD":
            # Like the real hub, it redirects to a storage host and offers a Xet transfer.
            headers = {
                "Location": f"{hub.url}/storage/{name}",
                "X-Repo-Commit": "c" * 40,
                "X-Linked-Etag": hashlib.sha256(content).hexdigest(),
                "X-Linked-Size": len(content),
                "X-Xet-Hash": "d" * 64,
                "X-Xet-Refresh-Route": f"{hub.url}/xet-token",
            }
            self.send_headers(302, headers)
            return
        offset = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").removesuffix("-"))
        headers = {"Content-Length": len(content) - offset}
        if offset:
            headers["Content-Range"] = f"bytes {offset}-{len(content) - 1}/{len(content)}"
        self.send_headers(206 if offset else 200, headers)
        with suppress(ConnectionError):
            if fault == "trickle":  # one block a second, until `full_speed` is set
                while not hub.full_speed.wait(1):
                    self.wfile.write(content[offset : (offset := offset + 65536)])
            self.wfile.write(content[offset : len(content) // 2 if fault == "truncate" else None])

    do_GET = do_HEAD = handle_request  # noqa: N815

    def send_headers(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def serve_hub(files):
    """Each request takes the next entry of `faults[method]`, or else `status`: an HTTP status or a fault's name."""
    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as hub:
        hub.files, hub.requests, hub.status, hub.faults = files, [], 200, {"HEAD": [], "GET": []}
        hub.url = f"http://127.0.0.1:{hub.server_port}"
        hub.closing, hub.full_speed = threading.Event(), threading.Event()
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield hub
        finally:
            hub.closing.set()
            hub.full_speed.set()
            hub.shutdown()
