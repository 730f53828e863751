"""MP4 export of search results."""

from contextlib import closing
from pathlib import Path

from streamer.export.jobs import encode_mp4
from streamer.export.output import ExportResult, fetch_provenance
from streamer.export.selection import Selection
from streamer.export.timeline import build_clip_list
from streamer.protocol.replies import Call
from streamer.workers.job_runner import JobRunner

# Upper bounds that only detect a hung worker. Each clip needs a seek, which demuxes the whole file once if the
# container has no index.
_BASE_TIMEOUT_S = 3600.0
_TIMEOUT_PER_CLIP_S = 60.0
_TIMEOUT_PER_OUTPUT_SECOND_S = 60.0


def preview_mp4(call: Call, selection: Selection) -> ExportResult:
    """Return the summary of `write_mp4` without encoding. Only a missing source is known to be unreadable."""
    clip_list = build_clip_list(call, selection)
    result = clip_list.build_result()
    result.count = sum(clip.media.path.exists() for clip in clip_list.clips)
    return result


def write_mp4(call: Call, selection: Selection, output_path: Path) -> ExportResult:
    """Concatenate the video results of the search into `output_path`, in a worker process."""
    clip_list = build_clip_list(call, selection)
    timeout_s = _BASE_TIMEOUT_S + sum(
        _TIMEOUT_PER_CLIP_S + _TIMEOUT_PER_OUTPUT_SECOND_S * float(clip.duration_s) for clip in clip_list.clips
    )
    arguments = (clip_list, output_path.absolute(), str(fetch_provenance(call)))
    with closing(JobRunner()) as runner:
        return runner.run_job(encode_mp4, *arguments, description="encode the mp4 export", timeout_s=timeout_s)
