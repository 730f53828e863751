"""Server-sent events.

A subscription only wakes the stream, which then reads the event log with `replay`. Nothing is buffered for a slow
client, and resuming after a disconnect needs no separate code.
"""

import asyncio
from collections.abc import AsyncIterable
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Query, Response
from fastapi.sse import EventSourceResponse, ServerSentEvent

from streamer.api.http.backend import Backend
from streamer.api.http.operations import AsyncCall
from streamer.errors import CastlistError, NotFoundError
from streamer.protocol.replies import Json, Replay
from streamer.protocol.serialization import encode_json

_MAX_PAGE_EVENTS = 100
_BATCH_DELAY_S = 0.05  # Lets one `replay` read a burst of events.
_RECONNECT_DELAY_MS = 1000


def create_router(backend: Backend, call: AsyncCall) -> APIRouter:
    """Create the route `GET /api/events`."""
    router = APIRouter()

    # A dependency runs before the headers are sent, so a client misses no event that it causes after receiving them.
    async def resolve_start_seq(
        after: Annotated[int | None, Query(ge=0, lt=2**63, description="A `seq`. By default, only new events.")] = None,
        last_event_id: Annotated[int | None, Header(ge=0, lt=2**63)] = None,
    ) -> int:
        seq = after if last_event_id is None else last_event_id
        return await _get_latest_seq(call) if seq is None else seq

    @router.get(
        "/api/events",
        operation_id="events",
        response_class=EventSourceResponse,
        dependencies=[Depends(_disable_caching)],
    )
    async def stream_events(seq: Annotated[int, Depends(resolve_start_seq)]) -> AsyncIterable[ServerSentEvent]:
        """Live events, each with its topic as type and its `seq` as id. `reset` means that some were missed."""
        loop = asyncio.get_running_loop()
        wake_event = asyncio.Event()

        def wake_stream(_: Json) -> None:
            with suppress(RuntimeError):  # The event loop is closed.
                loop.call_soon_threadsafe(wake_event.set)

        unsubscribe = backend.subscribe(wake_stream)
        try:
            yield ServerSentEvent(id=str(seq), retry=_RECONNECT_DELAY_MS)
            while True:
                wake_event.clear()
                page = await _read_page(call, seq)
                for event in page["events"]:
                    seq = event["seq"]
                    yield ServerSentEvent(id=str(seq), event=event["topic"], raw_data=encode_json(event))
                if page["next"] is None:
                    await wake_event.wait()
                    await asyncio.sleep(_BATCH_DELAY_S)
        except CastlistError:
            return  # The daemon is stopping. The client will reconnect.
        finally:
            loop.run_in_executor(None, unsubscribe)  # It takes the library lock, which must not block the event loop.

    return router


async def _disable_caching(response: Response) -> None:
    # FastAPI sets `no-cache`, which still lets a browser store the names in the events.
    response.headers["cache-control"] = "no-store"


async def _get_latest_seq(call: AsyncCall) -> int:
    return int((await call("status"))["seq"])


async def _read_page(call: AsyncCall, after_seq: int) -> Replay:
    """Return the events after `after_seq`, or one `reset` event if the log no longer contains them."""
    try:
        page: Replay = await call("replay", after=after_seq, limit=_MAX_PAGE_EVENTS)
    except NotFoundError:
        page = Replay(events=[{"topic": "reset", "seq": await _get_latest_seq(call)}], next=None)
    return page
