"""Starts and stops the components that run on an open library: the indexer, the ZeroMQ server and the HTTP server."""

import json
import logging
import os
import resource
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from typing import Any

from streamer.api.http.server import HttpServer
from streamer.api.metrics import MetricsCollector
from streamer.api.zeromq import ZeroMqServer
from streamer.endpoints import ENDPOINTS_FILE_NAME, Endpoints, ensure_http_token, remove_endpoints, write_private_file
from streamer.errors import CastlistError, ConflictError, StorageError
from streamer.indexing.mode import IndexingMode
from streamer.library.uploads import UPLOAD_DIRECTORY_NAME
from streamer.name_lists import import_hints, import_people
from streamer.outputs.manager import OutputManager
from streamer.packs.download import ProgressCallback
from streamer.protocol.replies import Json
from streamer.redaction import redact
from streamer.service.dispatcher import Service
from streamer.service.pack_upgrade import PackUpgrade

log = logging.getLogger(__name__)

_FILE_DESCRIPTOR_LIMIT = 8192
_INTEGRITY_JOIN_TIMEOUT_S = 5.0


@contextmanager
def serve_library(
    service: Service,
    mode: IndexingMode,
    download_progress: AbstractContextManager[ProgressCallback],
    *,
    http_url: str | None = None,
    add_sources: Callable[[], object] | None = None,
) -> Iterator[PackUpgrade]:
    """Run the indexer and the ZeroMQ server for the duration of the block, and publish `endpoints.json`.

    Args:
        service: The open library.
        mode: Which sources the indexer processes.
        download_progress: Entered while the pack is resolved; its callback receives the progress of any download.
        http_url: The URL of the HTTP server, for `endpoints.json`.
        add_sources: Called after the indexer has started, and before clients can connect.

    Yields:
        The background download of the default pack.
    """
    with ExitStack() as stack:
        server = stack.enter_context(closing(ZeroMqServer(service.settings, service.call, service.context.events)))
        stack.callback(service.stop_indexing)
        upgrade = stack.enter_context(closing(service.create_pack_upgrade()))
        with download_progress as progress:
            upgrade.select_pack(progress)
            service.start_indexing(mode.include_queued() if upgrade.has_switched else mode, progress)
        try:
            _import_configured_lists(service)
        except StorageError as error:
            log.error("cast_file and hints_file will be imported at the next start: %s", error)
        if mode is IndexingMode.DAEMON:
            _add_configured_streams(service)
        if add_sources:
            add_sources()
        for notice in service.list_notices():
            log.warning("%s", notice)
        server.start()
        endpoints: Endpoints = {**server.endpoints, "http": http_url} if http_url else server.endpoints
        endpoints_path = service.settings.library / ENDPOINTS_FILE_NAME
        stack.callback(remove_endpoints, service.settings.library)
        write_private_file(endpoints_path, json.dumps(endpoints))
        upgrade.start_retries()
        yield upgrade


@contextmanager
def run_daemon(
    service: Service, download_progress: AbstractContextManager[ProgressCallback], add_sources: Callable[[], object]
) -> Iterator[str]:
    """Run `serve_library` in daemon mode, with the HTTP server, and yield the page's URL including the token.

    Call this in the main thread: on exit it restores the default handlers of SIGINT and SIGTERM.
    """
    settings = service.settings
    _raise_file_descriptor_limit()
    token = ensure_http_token(settings.library)
    http_server = HttpServer(
        _ServiceBackend(service),
        host=settings.http_host,
        port=settings.http_port,
        token=token,
        upload_directory=settings.library / UPLOAD_DIRECTORY_NAME,
        allowed_hosts=settings.http_allowed_hosts,
    )
    service.context.events.subscribe(_log_indexed_file)
    integrity_thread = threading.Thread(target=_verify_library, args=(service,), name="integrity", daemon=True)
    with (
        closing(http_server),
        closing(OutputManager(service)) as outputs,  # Closed after the indexer, which ends the presences.
        serve_library(
            service, IndexingMode.DAEMON, download_progress, http_url=http_server.url, add_sources=add_sources
        ),
    ):
        outputs.start()
        integrity_thread.start()
        try:
            http_server.start()
            _notify_systemd("READY=1")
            yield f"{http_server.url}/?token={token}"
        finally:
            # A second signal terminates the process immediately. The library survives that as it does a crash.
            for signal_number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(signal_number, signal.SIG_DFL)
            _notify_systemd("STOPPING=1")
            http_server.close()  # Before the indexer stops, since requests use it.
            integrity_thread.join(_INTEGRITY_JOIN_TIMEOUT_S)


class _ServiceBackend:
    """Adapts a `Service` to the HTTP server's `Backend` protocol."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._metrics = MetricsCollector(service)

    def call(self, op: str, /, **fields: Any) -> Any:
        return self._service.call(op, **fields)

    def subscribe(self, subscriber: Callable[[Json], None], /) -> Callable[[], None]:
        return self._service.context.events.subscribe(subscriber)

    def render_metrics(self) -> bytes:
        return self._metrics.render_text()

    def is_ready(self) -> bool:
        indexer = self._service.indexer
        return indexer is not None and indexer.learner_ready.is_set() and indexer.is_alive


def _raise_file_descriptor_limit() -> None:
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    limit = _FILE_DESCRIPTOR_LIMIT if hard_limit == resource.RLIM_INFINITY else min(_FILE_DESCRIPTOR_LIMIT, hard_limit)
    if 0 <= soft_limit < limit:
        resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard_limit))


def _verify_library(service: Service) -> None:
    """Check the whole database, since a damaged page is otherwise noticed only when a request reads it."""
    with suppress(CastlistError):
        if problems := service.call("check")["problems"]:
            log.error("the library is damaged (%s); restore a backup with `castlist restore`", problems[0])


def _import_configured_lists(service: Service) -> None:
    settings = service.settings
    if settings.cast_file:
        import_people(service.call, [], settings.cast_file, settings.text_encoding)
    if settings.hints_file:
        import_hints(service.call, settings.hints_file, settings.text_encoding)


def _add_configured_streams(service: Service) -> None:
    """Add the streams of the setting `streams`. If the URL of a name has changed, the name moves to the new one."""
    for name, url in service.settings.streams.items():
        try:
            try:
                service.call("add", source=url, name=name)
            except ConflictError:
                previous = service.call("name_stream", source=name, name=None)["source"]
                log.warning("streams: %s has a new URL; %s stays until it is removed", name, previous["path"])
                service.call("add", source=url, name=name)
        except CastlistError as error:
            log.error("streams: cannot add %s: %s", redact(name), error)


def _notify_systemd(state: str) -> None:
    """Send an sd_notify message if `NOTIFY_SOCKET` is set. A leading @ denotes an abstract socket."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify_socket, suppress(OSError):
            notify_socket.sendto(state.encode(), "\0" + address[1:] if address.startswith("@") else address)


def _log_indexed_file(event: Json) -> None:
    source = event.get("source")
    if event["topic"] == "source.done" and source and source["state"] == "done":
        level = logging.DEBUG if source["kind"] == "photo" else logging.INFO
        log.log(level, "indexed %s: track_count=%d", source["path"], source["track_count"])
