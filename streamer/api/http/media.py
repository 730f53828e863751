"""Routes for face crops, frames, segments and indexed files. Each is requested by id, never by path."""

import base64
import mimetypes
from typing import Annotated, Any

import anyio
from fastapi import APIRouter, Path, Query, Request, Response
from fastapi.responses import FileResponse
from starlette.requests import ClientDisconnect

from streamer.api.http.operations import AsyncCall
from streamer.errors import NotFoundError, UnavailableError
from streamer.protocol.replies import Source

SourceId = Annotated[int, Path(alias="source")]


class JpegResponse(Response):
    """A JPEG image."""

    media_type = "image/jpeg"


class SegmentResponse(Response):
    """A fragmented MP4 file."""

    media_type = "video/mp4"


class MediaFileResponse(FileResponse):
    """A source file, sent in large chunks."""

    media_type = "application/octet-stream"
    chunk_size = 2**20


def create_router(call: AsyncCall) -> APIRouter:
    """Create the routes under `/api/faces`, `/api/frames`, `/api/segments` and `/api/media`."""
    router = APIRouter()
    worker_locks = {"frame": anyio.Lock(), "segment": anyio.Lock()}

    async def call_if_connected(request: Request, op: str, **fields: float) -> Any:
        """Wait here instead of in the worker's queue, so that a request is dropped if its client has disconnected."""
        async with worker_locks[op]:
            if await request.is_disconnected():
                raise ClientDisconnect
            return await call(op, **fields)

    @router.get("/api/faces/{track}", operation_id="face_picture", response_class=JpegResponse)
    async def get_face_crop(
        track_id: Annotated[int, Path(alias="track")], sample_index: Annotated[int, Query(alias="view")] = 0
    ) -> JpegResponse:
        """One stored face crop of a track."""
        reply = await call("face", track=track_id, view=sample_index)
        return JpegResponse(base64.b64decode(reply["jpeg"]))

    @router.get("/api/frames/{source}", operation_id="frame_picture", response_class=JpegResponse)
    async def get_frame(request: Request, source_id: SourceId, time_s: float = 0.0, width_px: int = 960) -> Response:
        """The upright frame of an indexed file at `time_s`, whatever the file's format."""
        reply = await call_if_connected(request, "frame", source=source_id, time_s=time_s, width_px=width_px)
        return JpegResponse(base64.b64decode(reply["jpeg"]))

    @router.get("/api/segments/{source}/{index}", operation_id="segment_file", response_class=SegmentResponse)
    async def get_segment(request: Request, source_id: SourceId, index: int) -> Response:
        """One segment of an indexed video as H.264 and AAC, whatever the file's format."""
        reply = await call_if_connected(request, "segment", source=source_id, index=index)
        return SegmentResponse(base64.b64decode(reply["mp4"]))

    @router.get("/api/media/{source}", operation_id="media", response_class=MediaFileResponse, status_code=200)
    async def get_media_file(source_id: SourceId) -> MediaFileResponse:
        """An indexed video or photo as it is on disk. Supports `Range`."""
        sources = (await call("sources", source=source_id))["sources"]
        if not sources or not _is_indexed_file(sources[0]):
            raise NotFoundError(f"source {source_id} is not an indexed video or photo")
        path = anyio.Path(sources[0]["path"])
        if not await path.is_file():
            raise UnavailableError(f"the file of source {source_id} is not where it was indexed")
        return MediaFileResponse(path, media_type=_guess_safe_media_type(path.suffix))

    return router


def _is_indexed_file(source: Source) -> bool:
    # A width proves that the file was decoded, and not merely named in an `add` request.
    return source["kind"] in ("video", "photo") and source["state"] in ("indexing", "done") and bool(source["width_px"])


def _guess_safe_media_type(suffix: str) -> str:
    """Return a media type that a browser does not execute, even for a video named `clip.html`."""
    media_type = mimetypes.guess_type(f"file{suffix}")[0] or ""
    is_safe = media_type.startswith(("video/", "image/")) and "xml" not in media_type
    return media_type if is_safe else MediaFileResponse.media_type
