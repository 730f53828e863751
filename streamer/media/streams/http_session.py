"""The HTTP requests of one connection, with shared sockets, cookies and credentials."""

import ssl
import time
from collections.abc import Iterator

import httpx2

from streamer import __version__
from streamer.errors import UnreadableError
from streamer.media.streams.url import INSECURE_SUFFIX

MAX_REDIRECT_COUNT = 8
# A body that delivers less than this per timeout counts as stalled.
MIN_PROGRESS_BYTES = 4096
REQUEST_ERRORS = (httpx2.HTTPError, httpx2.InvalidURL, ValueError, UnreadableError)

type Origin = tuple[str, str, int | None]


class HttpSession:
    """An HTTP client whose methods raise only `REQUEST_ERRORS`.

    The credentials in a URL are sent only to the origin of that URL, and only after a 401 response.
    """

    def __init__(self, verify_certificates: bool, connect_timeout_s: float, read_timeout_s: float) -> None:
        context = ssl.create_default_context()
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Accept the same private CAs as FFmpeg does for RTSPS.
        self._client = httpx2.Client(
            verify=context if verify_certificates else False,
            timeout=httpx2.Timeout(read_timeout_s, connect=connect_timeout_s),
            headers={"User-Agent": f"castlist/{__version__}", "Accept-Encoding": "identity"},
        )
        self._read_timeout_s = read_timeout_s
        self._credentials: dict[Origin, tuple[str, str]] = {}
        self._authenticators: dict[Origin, httpx2.Auth] = {}

    def close(self) -> None:
        """Close all sockets."""
        self._client.close()

    def open_response(self, url: str, headers: dict[str, str]) -> httpx2.Response:
        """Request `url`, follow redirects, and return the successful response. The caller must close it."""
        target = httpx2.URL(url)
        for _ in range(MAX_REDIRECT_COUNT + 1):
            response = self._send_request(target, headers)
            if response.is_success:
                return response
            response.close()
            if response.next_request is None:
                raise UnreadableError(f"Server returned {response.status_code} {_get_reason(response)}".strip())
            target = response.next_request.url
        raise UnreadableError(f"the server redirected more than {MAX_REDIRECT_COUNT} times")

    def iterate_body(self, response: httpx2.Response) -> Iterator[bytes]:
        """Yield the body of `response`. Time that the caller spends between chunks does not count as a stall."""
        waited_s, byte_count, resumed_s = 0.0, 0, time.monotonic()
        for chunk in response.iter_bytes():
            waited_s += time.monotonic() - resumed_s
            byte_count += len(chunk)
            if byte_count >= MIN_PROGRESS_BYTES:
                waited_s, byte_count = 0.0, 0
            elif waited_s > self._read_timeout_s:
                raise httpx2.ReadTimeout(f"fewer than {MIN_PROGRESS_BYTES} bytes in {self._read_timeout_s} s")
            yield chunk
            resumed_s = time.monotonic()

    def _send_request(self, url: httpx2.URL, headers: dict[str, str]) -> httpx2.Response:
        if url.scheme not in ("http", "https"):
            raise UnreadableError("the server refers to a URL whose scheme is not http or https")
        origin = (url.scheme, url.host, url.port)
        if url.userinfo:
            self._credentials[origin] = (url.username, url.password)
        request = self._client.build_request("GET", url.copy_with(userinfo=b""), headers=headers)
        response = self._client.send(request, stream=True, auth=self._authenticators.get(origin))
        if response.status_code == 401 and origin in self._credentials and origin not in self._authenticators:
            response.close()
            challenges = response.headers.get_list("WWW-Authenticate")
            offers_digest = any(challenge.lower().startswith("digest ") for challenge in challenges)
            auth_class = httpx2.DigestAuth if offers_digest else httpx2.BasicAuth
            self._authenticators[origin] = auth_class(*self._credentials[origin])
            return self._send_request(url, headers)
        return response


def format_request_error(error: BaseException) -> str:
    """Return the cause of one of `REQUEST_ERRORS`, without the URL, which may contain a secret."""
    cause: BaseException | None = error
    while cause:
        match cause:
            case UnreadableError():
                return str(cause)
            case httpx2.TimeoutException():
                return "the stream stalled"
            case ssl.SSLCertVerificationError():
                return (
                    f"TLS certificate verification failed ({cause.verify_message.rstrip('.')});"
                    f" for a self-signed certificate, add {INSECURE_SUFFIX}"
                )
            case ssl.SSLError():
                return f"TLS failed ({cause.reason})"
            case OSError() if cause.strerror:
                return cause.strerror
        cause = cause.__cause__ or cause.__context__
    return f"the HTTP request failed ({type(error).__name__})"


def _get_reason(response: httpx2.Response) -> str:
    """Return the standard reason phrase, since the server's is arbitrary text."""
    return httpx2.codes.get_reason_phrase(response.status_code)
