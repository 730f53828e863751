"""The ASGI application (routes, static page and error handling) and the uvicorn server that runs it."""

import hashlib
import logging
import mimetypes
import socket
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, PlainTextResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp

from streamer.api.connection_limit import get_max_connections
from streamer.api.http import downloads, events, media, openapi, operations, snapshots, uploads
from streamer.api.http.auth import AuthMiddleware
from streamer.api.http.backend import Backend
from streamer.api.http.connections import IDLE_TIMEOUT_S, LimitedHttpProtocol
from streamer.api.http.operations import build_error_response
from streamer.errors import CastlistError, format_validation_error
from streamer.protocol.serialization import encode_json

_STATIC_DIRECTORY = Path(__file__).with_name("static")


def create_app(backend: Backend, *, token: str, upload_directory: Path, allowed_hosts: Sequence[str]) -> ASGIApp:
    """Create the application, wrapped in an `AuthMiddleware` for `token` and `allowed_hosts`."""
    app = FastAPI(
        openapi_url=None,
        redirect_slashes=False,
        # Spans and log records would contain request URLs, which contain the token and people's names.
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
    )
    call = operations.AsyncCall(backend.call)
    app.include_router(operations.create_router(call))
    app.include_router(media.create_router(call))
    app.include_router(snapshots.create_router(call))
    app.include_router(events.create_router(backend, call))
    app.include_router(uploads.create_router(call, upload_directory))
    app.include_router(downloads.create_router(backend.call))
    app.include_router(_create_monitoring_router(backend))
    _add_openapi_route(app)
    _add_page_routes(app)
    for error_class in (CastlistError, RequestValidationError, HTTPException, ClientDisconnect, Exception):
        app.add_exception_handler(error_class, _handle_error)
    return AuthMiddleware(app, token=token, allowed_hosts=allowed_hosts)


def create_server(app: ASGIApp) -> uvicorn.Server:
    """Create the uvicorn server for `app`. Setting its `should_exit` stops it and cancels all open requests."""
    config = uvicorn.Config(
        app,
        loop="asyncio",
        http=LimitedHttpProtocol,
        backlog=get_max_connections() // 2,  # asyncio accepts this many before the protocol sees any.
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="error",
        access_log=False,  # URLs contain the token and people's names.
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=int(IDLE_TIMEOUT_S),
        timeout_graceful_shutdown=0,  # Event streams and paused videos never complete.
    )
    return uvicorn.Server(config)


def run_server(server: uvicorn.Server, listener: socket.socket) -> None:
    """Serve connections from `listener` until `server.should_exit` is set."""

    def is_running(_: logging.LogRecord) -> bool:
        return not server.should_exit

    # uvicorn logs an error with a traceback for each request that it cancels, which is normal at shutdown.
    logger = logging.getLogger("uvicorn.error")
    logger.addFilter(is_running)
    try:
        server.run([listener])
    finally:
        logger.removeFilter(is_running)


def _create_monitoring_router(backend: Backend) -> APIRouter:
    router = APIRouter(default_response_class=PlainTextResponse)

    @router.get("/metrics", operation_id="metrics")
    def get_metrics() -> Response:
        """Prometheus metrics. They contain no names or paths."""
        return Response(backend.render_metrics(), media_type="text/plain; version=0.0.4; charset=utf-8")

    @router.get("/healthz", operation_id="healthz")
    async def check_liveness() -> str:
        """200 while the process is running."""
        return "ok\n"

    @router.get("/readyz", operation_id="readyz")
    def check_readiness() -> Response:
        """200 if the daemon is ready for requests, otherwise 503."""
        if not backend.is_ready():
            return build_error_response("unavailable", "the daemon is not ready")
        return PlainTextResponse("ok\n")

    return router


def _add_openapi_route(app: FastAPI) -> None:
    encode_schema = cache(lambda: encode_json(openapi.build_schema(app.routes)))

    @app.get("/openapi.json", include_in_schema=False)
    def get_openapi_schema() -> Response:
        return Response(encode_schema(), media_type="application/json")


class _ImmutableStaticFiles(StaticFiles):
    def file_response(self, *args: Any, **kwargs: Any) -> Response:
        response = super().file_response(*args, **kwargs)
        response.headers["cache-control"] = "private, max-age=31536000, immutable"
        return response


def _add_page_routes(app: FastAPI) -> None:
    """Serve the page. The URL of its assets contains their digest, so a browser fetches them once per release."""
    content = b"".join(path.read_bytes() for path in sorted(_STATIC_DIRECTORY.rglob("*.*")))
    prefix = f"static/{hashlib.sha256(content).hexdigest()[:12]}"
    index_html = (_STATIC_DIRECTORY / "index.html").read_text(encoding="utf-8").replace('"static/', f'"{prefix}/')
    # The Windows registry may map .js to another type, and browsers then reject modules.
    mimetypes.add_type("text/javascript", ".js")
    app.mount(f"/{prefix}", _ImmutableStaticFiles(directory=_STATIC_DIRECTORY))

    @app.get("/", include_in_schema=False)
    async def get_page() -> Response:
        return HTMLResponse(index_html)


async def _handle_error(_: Request, error: Exception) -> Response:
    match error:
        case CastlistError():
            return build_error_response(error.code, str(error))
        case RequestValidationError():
            details = error.errors()[0]
            return build_error_response("bad_request", format_validation_error(details, str(details["loc"][1])))
        case HTTPException(status_code=404):
            return build_error_response("not_found", "no such route; /openapi.json lists them")
        case HTTPException():
            return build_error_response("bad_request", error.detail, error.status_code)
        case ClientDisconnect():
            return build_error_response("bad_request", "the client disconnected before the request was complete")
    return build_error_response("failed", "an unexpected error; the daemon's log has the details")
