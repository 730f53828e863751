"""The route for the snapshots of visits."""

import base64
from typing import Annotated

from fastapi import APIRouter, Path

from streamer.api.http.media import JpegResponse
from streamer.api.http.operations import AsyncCall


def create_router(call: AsyncCall) -> APIRouter:
    """Create the route under `/api/snapshots`."""
    router = APIRouter()

    @router.get("/api/snapshots/{visit}", operation_id="snapshot_picture", response_class=JpegResponse)
    async def get_snapshot(visit_id: Annotated[int, Path(alias="visit")]) -> JpegResponse:
        """The whole frame at the start of a visit."""
        return JpegResponse(base64.b64decode((await call("snapshot", visit=visit_id))["jpeg"]))

    return router
