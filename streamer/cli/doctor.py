"""The checks of `castlist doctor`.

Each check imports what it tests, so that a broken dependency fails that check and not the command.
"""

import shutil
from collections.abc import Callable
from contextlib import suppress
from importlib import metadata
from typing import TypedDict

from streamer.cli.connection import open_library
from streamer.cli.output import format_count
from streamer.connection import has_library
from streamer.errors import CastlistError, StorageError
from streamer.settings import Settings

_MIN_FREE_BYTES = 500e6
_REQUIRED_DECODERS = ("h264", "hevc", "vp9", "libdav1d", "mpeg2video", "mjpeg")


class CheckResult(TypedDict):
    """One item of `checks` in the output of `castlist doctor --json`."""

    check: str
    ok: bool
    detail: str


def _check_library(settings: Settings) -> str:
    with open_library(settings) as connection:
        if problems := connection.call("check")["problems"]:
            raise CastlistError(f"it is damaged ({'; '.join(problems)}); restore a backup with `castlist restore`")
        status = connection.call("status")
    counts = (
        format_count(status["tracks"], "track"),
        format_count(status["answers"], "answer"),
        format_count(status["sources"].get("failed", 0), "failed source"),
    )
    return f"{settings.library}: {', '.join(counts)}"


def _check_disk_space(settings: Settings) -> str:
    directory = next(path for path in (settings.library, *settings.library.parents) if path.exists())
    free_bytes = shutil.disk_usage(directory).free
    if free_bytes < _MIN_FREE_BYTES:
        raise CastlistError(f"only {free_bytes / 1e6:.0f} MB are free")
    return f"{free_bytes / 1e9:.1f} GB free"


def _check_decoders(settings: Settings) -> str:
    import av

    if missing_decoders := [name for name in _REQUIRED_DECODERS if name not in av.codecs_available]:
        raise CastlistError(f"this PyAV cannot decode {', '.join(missing_decoders)}")
    return f"PyAV {av.__version__}"


def _check_opencv(settings: Settings) -> str:
    import cv2

    distributions = sorted(set(metadata.packages_distributions().get("cv2", [])))
    if len(distributions) > 1 or not hasattr(cv2, "CascadeClassifier"):
        raise CastlistError(f"install opencv-contrib-python-headless alone; found {', '.join(distributions)}")
    return f"OpenCV {cv2.__version__}"


def _check_pack(settings: Settings) -> str:
    from streamer.packs.registry import list_packs, resolve_pack
    from streamer.service.maintenance import verify_pack

    name = settings.pack
    if has_library(settings.library):
        with suppress(StorageError), open_library(settings) as connection:  # The library check reports that error.
            name = connection.call("status")["pack"] or name
    name = name or next(pack.name for pack in list_packs(settings.models, settings.cache) if pack.available)
    verify_pack(resolve_pack(name, settings.models, settings.cache, settings.providers, settings.descriptor))
    return f"{name} runs in a worker"


def _check_learner(settings: Settings) -> str:
    from models.embedding.space import create_identity_space
    from streamer.recognition.learner_sync import warm_up_learner

    warm_up_learner(settings, create_identity_space(128))
    return f"{settings.learner} runs; compiled code is in {settings.cache}"


# The keys are public. A check returns a description if it passes, and raises if it fails.
CHECKS: dict[str, Callable[[Settings], str]] = {
    "library": _check_library,
    "disk": _check_disk_space,
    "decoders": _check_decoders,
    "opencv": _check_opencv,
    "pack": _check_pack,
    "learner": _check_learner,
}


def run_checks(settings: Settings) -> list[CheckResult]:
    """Run all of `CHECKS`, in order."""
    results = []
    for name, check in CHECKS.items():
        try:
            results.append(CheckResult(check=name, ok=True, detail=check(settings)))
        except Exception as error:  # A broken installation can raise anything.
            detail = str(error).splitlines()[0] if str(error) else repr(error)
            results.append(CheckResult(check=name, ok=False, detail=detail))
    return results
