"""An HTTP or HTTPS file server on loopback, with byte ranges, redirects, cookies and authentication."""

import base64
import hashlib
import http.server
import re
import ssl
import threading
from contextlib import contextmanager, suppress
from urllib.parse import unquote, urlsplit
from urllib.request import parse_http_list, parse_keqv_list

from tests.support.camera import PASSWORD, USER


def compute_md5(*fields):
    return hashlib.md5(":".join(fields).encode()).hexdigest()


class RequestHandler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def handle(self):
        with suppress(OSError):  # The client rejected the certificate or disconnected.
            super().handle()

    def do_GET(self):
        server, path = self.server, unquote(urlsplit(self.path).path)
        server.requests.append((path, self.headers))
        server.client_addresses.add(self.client_address)
        file = server.directory / path.lstrip("/")
        if not self.is_authorized():
            self.send_body(401, {"WWW-Authenticate": f'{server.auth_scheme} realm="r", nonce="n", qop="auth"'})
        elif path in server.redirects:
            self.send_body(302, {"Location": server.redirects[path], "Set-Cookie": "session=1; Path=/"})
        elif path in server.stalled_paths:
            server.stop_event.wait()
        elif not file.is_file():
            self.send_body(404, {})
        elif server.supports_ranges and (match := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers["Range"] or "")):
            content = file.read_bytes()
            start, end = int(match[1]), int(match[2] or len(content) - 1)
            self.send_body(206, {"Content-Range": f"bytes {start}-{end}/{len(content)}"}, content[start : end + 1])
        else:
            self.send_body(200, {}, file.read_bytes())

    def is_authorized(self):
        scheme, _, value = (self.headers["Authorization"] or "").partition(" ")
        if not self.server.auth_scheme or scheme != self.server.auth_scheme:
            return not self.server.auth_scheme
        if scheme == "Basic":
            return base64.b64decode(value).decode() == f"{USER}:{PASSWORD}"
        fields = parse_keqv_list(parse_http_list(value))
        secret, request = compute_md5(USER, "r", PASSWORD), compute_md5("GET", self.path)
        return fields["response"] == compute_md5(secret, "n", fields["nc"], fields["cnonce"], "auth", request)

    def send_body(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class WebServer(http.server.ThreadingHTTPServer):
    def __init__(self, directory, certificate):
        super().__init__(("127.0.0.1", 0), RequestHandler)
        self.directory, self.auth_scheme, self.supports_ranges = directory, None, True
        self.redirects, self.stalled_paths, self.requests = {}, set(), []
        self.client_addresses = set()
        self.stop_event = threading.Event()
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)


@contextmanager
def serve_directory(directory, certificate=None):
    with WebServer(directory, certificate) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.stop_event.set()
            server.shutdown()
