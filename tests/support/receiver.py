"""A webhook receiver on loopback."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class ReceivedRequest(NamedTuple):
    headers: dict
    body: bytes
    status: int


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status = self.server.get_status(body)
        self.server.requests.append(ReceivedRequest(dict(self.headers), body, status))
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Location", "/redirected")
            self.end_headers()

    def log_message(self, *_):
        pass


class Receiver(ThreadingHTTPServer):
    """Records each request, and responds with `get_status(body)`, which a test may replace."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.requests, self.get_status = [], lambda _: 204
        self.url = f"http://127.0.0.1:{self.server_port}/hook"

    def list_events(self):
        """Return the first accepted delivery of each event."""
        events = {}
        for event in [json.loads(request.body) for request in self.requests if request.status < 300]:
            events.setdefault(event["seq"], event)
        return list(events.values())


@contextmanager
def run_receiver():
    with Receiver() as receiver:
        threading.Thread(target=receiver.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield receiver
        finally:
            receiver.shutdown()
