"""The `segment` operation and its cache."""

import pytest

from streamer.errors import NotFoundError, UnavailableError
from streamer.library import source_states
from streamer.media.video import probe_video
from streamer.service import playback
from streamer.workers.job_runner import JobRunner
from tests.support.video_factory import write_beep_video


@pytest.fixture
def source_id(service, tmp_path):
    path = write_beep_video(tmp_path / "clip.avi", 3, codecs=("mpeg4",))
    info = probe_video(path)
    with service.context.database.transaction() as tx:
        source_id = source_states.create_source(tx, str(path), "video", "done")
        tx.execute("UPDATE sources SET width_px = ?, height_px = ?, duration_s = ?", *(160, 96, info.duration_s))
    return source_id


@pytest.fixture
def transcoded_indices(monkeypatch):
    """Runs jobs in this process, and records the index of each segment that is transcoded."""
    indices = []
    monkeypatch.setattr(JobRunner, "run_job", lambda _, job, video, index: indices.append(index) or job(video, index))
    return indices


def test_cache_is_bounded_and_cleared_by_erasure(service, source_id, transcoded_indices, monkeypatch):
    size_bytes = len(service.call("segment", source=source_id, index=0)["mp4"]) * 3 // 4
    monkeypatch.setattr(playback, "MAX_CACHE_BYTES", 2.5 * size_bytes)
    service.call("remove", source=source_id, dry_run=True)
    for index in 0, 1, 0, 2, 0, 1:
        service.call("segment", source=source_id, index=index)
    assert transcoded_indices == [0, 1, 2, 1]
    service.call("add_people", names=["Ada"])
    service.call("forget", name="Ada")
    service.call("segment", source=source_id, index=1)
    assert transcoded_indices == [0, 1, 2, 1, 1]
    service.call("remove", source=source_id)
    assert not service._playback._segments
    with pytest.raises(NotFoundError):
        service.call("segment", source=source_id, index=1)


def test_missing_segment_and_file_are_reported(service, source_id, tmp_path):
    with pytest.raises(NotFoundError, match="no segment 3"):
        service.call("segment", source=source_id, index=3)
    (tmp_path / "clip.avi").unlink()
    with pytest.raises(UnavailableError, match="not where it was indexed"):
        service.call("playback", source=source_id)
