"""Exports as downloads. Each is written to a temporary directory first, so a failure never sends a partial file."""

from collections.abc import Callable
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import fastapi
from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse
from starlette.types import Receive, Scope, Send

from streamer.api.http.operations import build_success_response, receive_fields
from streamer.errors import BadRequestError
from streamer.export.face_redaction.export import MEDIA_TYPES_BY_KIND, export_redaction
from streamer.export.registry import FORMATS, ExportResult, Selection, export_selection
from streamer.protocol.operations import parse_request
from streamer.protocol.replies import Call, Json
from streamer.protocol.serialization import encode_json

# XMP sidecars are written to the photos' directories, so that format has nothing to download.
DOWNLOAD_FORMATS = {name: entry for name, entry in FORMATS.items() if "photos" not in entry.summaries}
SELECTION_FIELDS = ("source", "people", "mode", "photo", "since", "until", "answers_only")
_MAX_CONCURRENT_EXPORTS = 2
_MAX_HEADER_REMARKS = 3


class ExportResponse(FileResponse):
    """Sends the file at `path`, then deletes `directory`, which contains it, even if the client has disconnected."""

    media_type = "application/octet-stream"

    def __init__(self, directory: TemporaryDirectory[str], path: Path, media_type: str, result: ExportResult) -> None:
        remarks = (result.problems + result.notes)[:_MAX_HEADER_REMARKS]
        report = {"count": result.count, "unit": result.unit, "problems": len(result.problems), "remarks": remarks}
        headers = {"castlist-export": encode_json(report)}
        super().__init__(path, media_type=media_type, filename=path.name, headers=headers)
        self._directory = directory

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._directory:
            await super().__call__(scope, receive, send)


def create_router(call: Call) -> APIRouter:
    """Create the routes under `/api/exports`, and `/api/redactions`."""
    router = APIRouter()
    limiter = CapacityLimiter(_MAX_CONCURRENT_EXPORTS)

    @router.get("/api/exports", operation_id="export_formats")
    async def list_export_formats() -> Response:
        """The formats that can be downloaded, with `summaries` by type of selection. The primary type is `needs`."""
        formats = [
            {"name": name, "needs": needs, "summary": summary, "summaries": export_format.summaries}
            for name, export_format in DOWNLOAD_FORMATS.items()
            for needs, summary in list(export_format.summaries.items())[:1]
        ]
        return build_success_response({"formats": formats})

    @router.post("/api/exports/{name}", operation_id="download", response_class=ExportResponse, status_code=200)
    async def download_export(format_name: Annotated[str, fastapi.Path(alias="name")], request: Request) -> Response:
        """The library, a source or search results as a file. The `castlist-export` header reports the outcome."""
        if format_name not in DOWNLOAD_FORMATS:
            raise BadRequestError(f"format {format_name!r} must be one of: {', '.join(DOWNLOAD_FORMATS)}")
        selection = _parse_selection(await receive_fields(request))
        return await to_thread.run_sync(
            _write_export, call, format_name, selection, limiter=limiter, abandon_on_cancel=True
        )

    @router.post("/api/redactions", operation_id="download_redaction", response_class=ExportResponse, status_code=200)
    async def download_redaction(request: Request) -> Response:
        """A video or photo with faces covered. The body has the fields of `redaction_plan`."""
        fields = await receive_fields(request)
        return await to_thread.run_sync(_write_redaction, call, fields, limiter=limiter, abandon_on_cancel=True)

    return router


def _parse_selection(fields: Json) -> Selection:
    if not set(fields) <= set(SELECTION_FIELDS):
        raise BadRequestError(f"an export takes only: {', '.join(SELECTION_FIELDS)}")
    # These are the fields of `find`, except that `people` is optional, and the `photo` that `find_photo` validates.
    find_fields = {key: value for key, value in fields.items() if key != "photo"}
    values = fields | dict(parse_request("find", {"people": ["placeholder"], **find_fields}))
    return Selection(
        **{key: values[key].isoformat() if isinstance(values[key], date) else values[key] for key in fields}
    )


def _write_export(call: Call, format_name: str, selection: Selection) -> ExportResponse:
    export_format = DOWNLOAD_FORMATS[format_name]
    return _write_download(
        export_format.suffix,
        export_format.media_type,
        lambda path: export_selection(call, format_name, path, selection),
    )


def _write_redaction(call: Call, fields: Json) -> ExportResponse:
    plan = call("redaction_plan", **fields)
    suffix, media_type = next(iter(MEDIA_TYPES_BY_KIND[plan["source"]["kind"]].items()))
    return _write_download(suffix, media_type, lambda path: export_redaction(call, plan, path))


def _write_download(suffix: str, media_type: str, write: Callable[[Path], ExportResult]) -> ExportResponse:
    directory = TemporaryDirectory(prefix="castlist-")
    path = Path(directory.name, f"castlist{suffix}")
    try:
        return ExportResponse(directory, path, media_type, write(path))
    except BaseException:
        directory.cleanup()
        raise
