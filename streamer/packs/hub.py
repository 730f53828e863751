"""Downloads with the Hugging Face hub client, which retries, resumes and sends the user's token."""

import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from logging import ERROR
from pathlib import Path
from typing import Any, Self, cast

from huggingface_hub import (
    constants,
    get_hf_file_metadata,
    hf_hub_download,
    hf_hub_url,
    logging,
    try_to_load_from_cache,
)
from huggingface_hub.errors import HfHubHTTPError
from huggingface_hub.utils import httpx  # type: ignore[attr-defined]  # In its `__all__`, which is computed.

from streamer.errors import PackError
from streamer.packs.download import ModelFile, ModelsUnavailableError, ProgressCallback
from streamer.redaction import redact

REQUEST_TIMEOUT_S = 10
_STORAGE_RETRY_DELAYS_S = (1, 2, 4)

# Assigned here because the client reads the environment variables of these names only once, at its import.
constants.HF_HUB_DISABLE_TELEMETRY = True
constants.HF_HUB_DISABLE_XET = True  # hf-xet writes a cache and logs under HF_HOME.
constants.HF_HUB_ETAG_TIMEOUT = constants.HF_HUB_DOWNLOAD_TIMEOUT = REQUEST_TIMEOUT_S
# The unit of progress reports and of resuming. The default, 10 MiB, is about the size of the largest model.
constants.DOWNLOAD_CHUNK_SIZE = 64 * 1024
# The client logs each retry, with the signed URL, through a handler that ignores `log_format`.
logging.set_verbosity(ERROR)


class _ProgressAdapter:
    """The part of tqdm's interface that `hf_hub_download` calls."""

    def __init__(self, model: ModelFile, progress: ProgressCallback | None, **_tqdm_options: object) -> None:
        self._model, self._progress, self._received_bytes = model, progress, 0

    def __enter__(self) -> Self:
        self.update(0)
        return self

    def __exit__(self, *_exception: object) -> None:
        pass

    def update(self, byte_count: int) -> None:
        self._received_bytes += byte_count
        if self._received_bytes > self._model.size_bytes:
            raise PackError(f"the response exceeds the expected {self._model.size_bytes} bytes")
        if self._progress:
            self._progress(self._model.name, self._received_bytes, self._model.size_bytes)


def find_in_client_cache(model: ModelFile) -> Path | None:
    """Return the verified copy of `model` in the hub client's cache, or None. No connection is opened."""
    path = try_to_load_from_cache(model.repository, model.name, revision=model.revision)
    return Path(path) if isinstance(path, str) and model.matches_file(Path(path)) else None


def download_model(model: ModelFile, path: Path, progress: ProgressCallback | None) -> None:
    """Download `model`, verify it and rename it to `path`. Raise ModelsUnavailableError on any failure."""
    prefix = f"partial-{model.name}-"
    try:
        _check_connection(model)
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=prefix, dir=path.parent) as temporary_directory:
            downloaded_path = _download_file(model, Path(temporary_directory), progress)
            if not model.matches_file(downloaded_path):
                raise PackError("the downloaded file has the wrong SHA-256")
            downloaded_path.replace(path)
    # The hub client raises OSError, ValueError and the errors of its HTTP library, with no common base class.
    except Exception as error:
        if not model.matches_file(path):  # A concurrent download may have finished and deleted the temporary directory.
            raise ModelsUnavailableError(f"could not download {model.name}: {_format_error(error)}") from error
    for stale_directory in path.parent.glob(f"{prefix}*"):  # Left by processes that exited during a download.
        shutil.rmtree(stale_directory, ignore_errors=True)


def _check_connection(model: ModelFile) -> None:
    """Raise if the hub is unreachable or times out, where `hf_hub_download` would retry for 23 s to 7 minutes."""
    with suppress(HfHubHTTPError, httpx.ReadError, httpx.RemoteProtocolError):
        url = hf_hub_url(model.repository, model.name, revision=model.revision)
        get_hf_file_metadata(url, timeout=REQUEST_TIMEOUT_S)


def _download_file(model: ModelFile, output_directory: Path, progress: ProgressCallback | None) -> Path:
    """Return the path of the unverified file. Nothing is written outside `output_directory`."""
    download: Callable[[], str] = partial(
        hf_hub_download,
        model.repository,
        model.name,
        revision=model.revision,
        cache_dir=output_directory,
        tqdm_class=cast("Any", partial(_ProgressAdapter, model, progress)),
    )
    # The client retries a 5xx response to its HEAD request, but not one to the GET request for the content.
    for delay_s in _STORAGE_RETRY_DELAYS_S:
        try:
            return Path(download()).resolve()
        except HfHubHTTPError as error:
            if not error.response.is_server_error:
                raise
        time.sleep(delay_s)
    return Path(download()).resolve()


def _format_error(error: Exception) -> str:
    """Return one line that names the cause, without the signed URL that the message of an HTTP error contains."""
    for candidate in (error, error.__cause__):
        if isinstance(candidate, HfHubHTTPError):
            return f"the hub answered {candidate.response.status_code}"
    return redact(str(error).partition("\n")[0].rstrip(".")) or type(error).__name__
