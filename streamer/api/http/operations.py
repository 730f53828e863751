"""`POST /api/<op>` for every operation. Replies and errors have the same JSON envelope as over ZeroMQ."""

from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Request, Response

from streamer.protocol.limits import check_request_size
from streamer.protocol.operations import OPERATIONS, may_access_media
from streamer.protocol.replies import Call, Json
from streamer.protocol.serialization import build_error_reply, decode_request, encode_json

_MAX_SLOW_THREADS = 4
_MAX_MEDIA_THREADS = 64
_STATUS_BY_ERROR_CODE = {
    "bad_request": 400,
    "unauthorized": 401,
    "forbidden": 403,
    "not_found": 404,
    "conflict": 409,
    "limit": 413,
    "unreadable": 422,
    "pack": 422,
    "settings": 422,
    "unavailable": 503,
    "storage": 507,
}


class AsyncCall:
    """Runs the blocking `call` in a thread. Requests that may block have separate limits, and cannot use all."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._slow_limiter = CapacityLimiter(_MAX_SLOW_THREADS)
        self._media_limiter = CapacityLimiter(_MAX_MEDIA_THREADS)

    async def __call__(self, op: str, /, **fields: Any) -> Any:
        limiter = (
            self._slow_limiter if OPERATIONS[op].slow else self._media_limiter if may_access_media(fields) else None
        )
        return await to_thread.run_sync(partial(self._call, op, **fields), limiter=limiter, abandon_on_cancel=True)


def create_router(call: AsyncCall) -> APIRouter:
    """Create one route for each entry of `OPERATIONS`."""

    def create_endpoint(op: str) -> Callable[[Request], Awaitable[Response]]:
        async def handle_request(request: Request) -> Response:
            return build_success_response(await call(op, **await receive_fields(request)))

        return handle_request

    router = APIRouter()
    for op in OPERATIONS:
        # Plain Starlette routes: the backend validates the fields, so errors are identical to those over ZeroMQ.
        router.add_route(f"/api/{op}", create_endpoint(op), methods=["POST"], include_in_schema=False)
    return router


async def receive_fields(request: Request) -> Json:
    """Read and decode the JSON body of `request`, up to `MAX_REQUEST_BYTES`. An empty body has no fields."""
    check_request_size(int(request.headers.get("content-length", 0)))
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        check_request_size(len(body))
    return decode_request(bytes(body) or b"{}")


def build_success_response(reply: Mapping[str, Any]) -> Response:
    """Build the 200 response for `reply`."""
    return Response(encode_json({"ok": True, **reply}), media_type="application/json")


def build_error_response(code: str, message: str, status: int | None = None) -> Response:
    """Build an error response. `status` defaults to the HTTP status for the error `code`."""
    body = encode_json(build_error_reply(code, message))
    return Response(body, status or _STATUS_BY_ERROR_CODE.get(code, 500), media_type="application/json")
