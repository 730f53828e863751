"""The export jobs that read media files.

Each export runs them in a `JobRunner` of its own, so that a long export delays no other request.
FFmpeg and Pillow can crash on a corrupt file, so they are imported only inside the jobs.
"""

import itertools
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from streamer.errors import CastlistError
from streamer.export.output import ExportResult
from streamer.export.timeline import ClipList, MediaReference
from streamer.workers.job_runner import JobRunner

if TYPE_CHECKING:
    from streamer.hints.xmp import FaceRegion

METADATA_TIMEOUT_S = 120.0  # For a job that reads only the header of one file.
_MAX_REORDERED_PACKETS = 16


def probe_media(clip_list: ClipList) -> ClipList:
    """Return `clip_list` with `has_audio` and `first_frame_s` read from each file. Starts a worker process."""
    with closing(JobRunner()) as runner:
        probed_media = {
            media: runner.run_job(probe_file, media, description=f"probe {media.path}", timeout_s=METADATA_TIMEOUT_S)
            for media in dict.fromkeys(clip.media for clip in clip_list.clips)
        }
    return clip_list._replace(clips=[clip.replace_media(probed_media[clip.media]) for clip in clip_list.clips])


def probe_file(media: MediaReference) -> MediaReference:
    """Job: return `media` with `has_audio` and `first_frame_s` set, or unchanged if it cannot be opened."""
    from streamer.media.demuxer import Demuxer, open_video

    try:
        with open_video(media.path) as (container, stream):
            packets = itertools.islice(Demuxer(container, stream).read_packets(), _MAX_REORDERED_PACKETS)
            first_frame_s = max(0.0, min((packet.time_s for packet in packets), default=0.0))
            return media._replace(has_audio=bool(container.streams.audio), first_frame_s=first_frame_s)
    except CastlistError:
        return media  # The drive may be unmounted. An empty audio track is less harmful than a missing one.


def encode_mp4(clip_list: ClipList, output_path: Path, comment: str) -> ExportResult:
    """Job: run `mp4_encoder.encode_clip_list`."""
    from streamer.export.mp4_encoder import encode_clip_list

    return encode_clip_list(clip_list, output_path, comment)


def write_xmp_sidecar(
    media_path: Path,
    regions: list[FaceRegion],
    names: list[str],
    size_px: tuple[int, int] | None,
    provenance: str,
    dry_run: bool,
) -> bool:
    """Job: run `xmp_sidecar.update_sidecar`."""
    from streamer.export.xmp_sidecar import update_sidecar

    return update_sidecar(media_path, regions, size_px, names=names, provenance=provenance, dry_run=dry_run)
