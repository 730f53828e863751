"""The description of a job to submit, and the first job of a file's scan. Workers import this module."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from streamer.hints.capture import read_capture_tags
from streamer.hints.jobs import RegionResult, read_face_regions, read_sidecar_orientation
from streamer.hints.sidecars import read_sidecar_fingerprint
from streamer.hints.timed_texts import TimedTexts, read_embedded_texts
from streamer.media.types import CaptureTags, Orientation
from streamer.packs.interface import PackSpec
from streamer.vision.types import ProbeResult
from streamer.workers.jobs import probe_source

# Planning the chunks of some containers, or reading subtitles, reads the whole file, possibly from a slow drive.
MIN_READ_BYTES_PER_S = 2e6


class Job(NamedTuple):
    """A module-level function, its arguments, and the seconds by which it may exceed the `job_timeout_s` setting."""

    function: Callable[..., object]
    arguments: tuple[object, ...]
    extra_timeout_s: float = 0


class ProbedRegions(NamedTuple):
    """The face regions of a photo, and the fingerprint that its sidecars had just before they were read."""

    sidecar_fingerprint: str
    result: RegionResult


class FileProbe(NamedTuple):
    """The result of `probe_file`. `regions` is None for a video, or if regions were not requested."""

    media: ProbeResult
    regions: ProbedRegions | None
    tags: CaptureTags | None = None
    sidecar_orientation: Orientation | None = None
    embedded_texts: TimedTexts | None = None


def probe_file(path: Path, pack: PackSpec, include_regions: bool) -> FileProbe:
    """Run `probe_source`, and read the tags, a video's subtitles and, with `include_regions`, a photo's regions."""
    media = probe_source(path, pack)
    tags = read_capture_tags(path, media.info.kind)
    if media.info.kind != "photo":
        return FileProbe(media, None, tags, Orientation(), read_embedded_texts(path))
    regions = ProbedRegions(read_sidecar_fingerprint(str(path)), read_face_regions(path)) if include_regions else None
    return FileProbe(media, regions, tags, read_sidecar_orientation(path))
