"""File uploads: streamed to disk under a sanitized, unused name, and then added to the library."""

import itertools
import os
import shutil
import unicodedata
import uuid
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import anyio
from fastapi import APIRouter, Query, Request, Response
from pathvalidate import sanitize_filename

from streamer.api.http.operations import AsyncCall, build_success_response
from streamer.errors import BadRequestError, CastlistError, LimitError, StorageError
from streamer.files import write_atomically

MAX_UPLOAD_BYTES = 256 * 2**30
_MIN_FREE_BYTES = 256 * 2**20  # Reserved for the library itself.
_MAX_STEM_BYTES = 180
_MAX_SUFFIX_CHARS = 12
# Bidirectional controls can disguise a file's extension, and pathvalidate accepts them.
_BIDI_REPLACEMENTS = dict.fromkeys([*range(0x202A, 0x202F), *range(0x2066, 0x206A)], "_")


def create_router(call: AsyncCall, upload_directory: Path) -> APIRouter:
    """Create the route `POST /api/upload`, and delete the partial uploads that a crash left in `upload_directory`."""
    router = APIRouter()
    for partial_path in upload_directory.glob(".*.part"):
        partial_path.unlink(missing_ok=True)

    @router.post("/api/upload", operation_id="upload")
    async def upload_file(
        request: Request,
        name: Annotated[str, Query(min_length=1, max_length=1024)],
        modified_s: Annotated[float | None, Query(ge=0, le=2**33, description="The modification time.")] = None,
    ) -> Response:
        """Store the request body as a file in the library, and index it."""
        try:
            path = await _store_upload(request, upload_directory / sanitize_upload_name(name))
            if modified_s is not None:
                os.utime(path, (modified_s, modified_s))
        except OSError as error:
            raise StorageError(f"cannot store the upload: {error.strerror}") from None
        try:
            return build_success_response(await call("add", source=str(path.absolute())))
        except CastlistError:
            path.unlink()
            raise

    return router


def sanitize_upload_name(name: str) -> str:
    """Return the last component of `name` as a file name that is not hidden and is valid on every platform."""
    file_name = name.replace("\\", "/").rpartition("/")[2]
    path = Path(unicodedata.normalize("NFC", file_name).translate(_BIDI_REPLACEMENTS).strip(". ") or "upload")
    # The stem is truncated here, because pathvalidate would truncate the suffix first.
    stem = path.stem.encode()[:_MAX_STEM_BYTES].decode(errors="ignore")
    return sanitize_filename(stem + path.suffix[:_MAX_SUFFIX_CHARS], replacement_text="_")


async def _store_upload(request: Request, requested_path: Path) -> Path:
    """Write the body of `request` to `requested_path`, or to a numbered variant if that exists. Return the path."""
    directory = requested_path.parent
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    available_bytes = shutil.disk_usage(directory).free - _MIN_FREE_BYTES
    _check_upload_size(int(request.headers.get("content-length", 0)), available_bytes)
    # The final name is reserved only once the file is complete, so that a directory walk never sees an empty file.
    staging_path = directory / f".{uuid.uuid4().hex}.part"
    try:
        with ExitStack() as stack:
            temporary_path = stack.enter_context(write_atomically(staging_path, mode=0o600))
            await _receive_body(request, temporary_path, available_bytes)
            await anyio.to_thread.run_sync(stack.pop_all().close)  # The fsync must not block the event loop.
        return staging_path.replace(_reserve_path(requested_path))
    finally:
        staging_path.unlink(missing_ok=True)


async def _receive_body(request: Request, path: Path, available_bytes: int) -> None:
    with path.open("wb") as file:
        async for chunk in request.stream():
            _check_upload_size(file.tell() + len(chunk), available_bytes)
            await anyio.to_thread.run_sync(file.write, chunk)
        if not file.tell():
            raise BadRequestError("the file is empty")


def _check_upload_size(size_bytes: int, available_bytes: int) -> None:
    if size_bytes > MAX_UPLOAD_BYTES:
        raise LimitError(f"an upload can be at most {MAX_UPLOAD_BYTES // 2**30} GiB; add the file by its path instead")
    if size_bytes > available_bytes:
        raise StorageError("the library's disk has no room for this upload; add the file by its path instead")


def _reserve_path(requested_path: Path) -> Path:
    """Create an empty `clip.mp4`, or the first of `clip (2).mp4`, `clip (3).mp4`, ... that does not exist."""
    path, numbers = requested_path, itertools.count(2)
    while True:
        try:
            path.touch(0o600, exist_ok=False)
        except FileExistsError:
            path = requested_path.with_stem(f"{requested_path.stem} ({next(numbers)})")
        else:
            return path
