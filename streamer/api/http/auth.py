"""Access control by token, Host and Origin, and the security headers of every response.

A browser exchanges the token for a cookie. Cookies ignore ports, so any other server on this host would receive it
too. The page is therefore served under an unguessable path, and the cookie is scoped to that path: another server
cannot obtain the cookie without the path, and the path, which the address bar shows, grants nothing without the cookie.
"""

import hmac
from collections.abc import Iterable

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from streamer.api.http.operations import build_error_response

PUBLIC_PATHS = frozenset({"/metrics", "/healthz", "/readyz"})
_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")
_COOKIE_NAME = "castlist"
_COOKIE_MAX_AGE_S = 90 * 86400
_SECURITY_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data: blob:; media-src 'self' blob:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",  # A face that `forget` erased must not remain in the browser's cache.
}
_UNAUTHORIZED_HTML = """<!doctype html><html lang="en"><meta charset="utf-8">
<meta name="color-scheme" content="light dark">
<meta name="viewport" content="width=device-width"><title>Locked</title><h1>This library is private</h1>
<p>Open the link that <code>castlist run</code> printed. It ends in <code>?token=</code> and a secret.</p></html>"""


class AuthMiddleware:
    """ASGI middleware that rejects unauthorized requests and adds the security headers.

    Args:
        app: The application to protect.
        token: The secret, accepted as a bearer token or as the query parameter `token`.
        allowed_hosts: Accepted values of the Host header, in addition to loopback and the server's address.
    """

    def __init__(self, app: ASGIApp, *, token: str, allowed_hosts: Iterable[str]) -> None:
        self._app = app
        self._token = token
        self._allowed_hosts = {_parse_host_name(host) for host in (*_LOOPBACK_HOSTS, *allowed_hosts)}
        self._page_root = "/" + _derive_secret(token, "path")[:16]
        self._cookie_value = _derive_secret(token, "cookie")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _SECURITY_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        request = Request(scope)
        is_under_page_root = _matches_secret(scope["path"][: len(self._page_root) + 1], self._page_root + "/")
        response = self._check_host_and_origin(request) or self._check_credentials(request, is_under_page_root)
        if is_under_page_root:
            scope = {**scope, "root_path": self._page_root}
        await (response or self._app)(scope, receive, send_with_headers)

    def _check_host_and_origin(self, request: Request) -> Response | None:
        """Return a 403 response for a disallowed Host or a cross-origin request, otherwise None."""
        host = request.headers.get("host", "").lower()
        server_address = request.scope["server"][0]
        if _parse_host_name(host) not in self._allowed_hosts | {server_address}:
            return build_error_response("forbidden", "the Host header is not in http_allowed_hosts")
        origin = request.headers.get("origin")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            return build_error_response("forbidden", "requests from another Origin are not allowed")
        return None

    def _check_credentials(self, request: Request, is_under_page_root: bool) -> Response | None:
        """Return a 401 response, the redirect that sets the cookie, or None if the request may proceed."""
        path = request.scope["path"]
        if path in PUBLIC_PATHS:
            return None
        if is_under_page_root and _matches_secret(request.cookies.get(_COOKIE_NAME, ""), self._cookie_value):
            return None
        if _matches_secret(request.query_params.get("token", ""), self._token):
            return self._build_login_redirect() if path == "/" else None
        scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and _matches_secret(credentials.strip(), self._token):
            return None
        if "text/html" in request.headers.get("accept", ""):
            response: Response = HTMLResponse(_UNAUTHORIZED_HTML, 401)
        else:
            message = "send the token of the printed link as Authorization: Bearer TOKEN"
            response = build_error_response("unauthorized", message)
        response.headers["www-authenticate"] = "Bearer"
        return response

    def _build_login_redirect(self) -> Response:
        page_path = self._page_root + "/"
        response = RedirectResponse(page_path, 303)
        # Lax, because a browser withholds a Strict cookie after a click on the link in a web terminal or notebook.
        response.set_cookie(
            _COOKIE_NAME, self._cookie_value, max_age=_COOKIE_MAX_AGE_S, path=page_path, httponly=True, samesite="lax"
        )
        return response


def _parse_host_name(host: str) -> str:
    """Return `host` in lower case, without its port and IPv6 brackets."""
    name, colon, port = host.rpartition(":")
    has_port = colon and port.isdigit() and (":" not in name or name.endswith("]"))
    return (name if has_port else host).strip("[]").lower()


def _derive_secret(token: str, purpose: str) -> str:
    return hmac.digest(token.encode(), purpose.encode(), "sha256").hex()


def _matches_secret(candidate: str, secret: str) -> bool:
    """Compare in constant time."""
    return hmac.compare_digest(candidate.encode(errors="replace"), secret.encode())
