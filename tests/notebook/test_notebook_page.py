"""The snippets of docs/notebooks.md run, and give the results that the page describes."""

import asyncio
import logging
import re
import shutil
import signal

import numpy as np
import pytest

from streamer.notebook import Library
from tests.support.paths import CACHE_DIRECTORY, PACK_SETTINGS, PROJECT_ROOT

LIBRARY_SNIPPET, LEARNER_SNIPPET = re.findall(
    r"```python\n(.*?)```", (PROJECT_ROOT / "docs" / "notebooks.md").read_text(), re.DOTALL
)


def run_cell(source):
    """Execute `source` in a running event loop, as a kernel does, and return its variables."""
    variables = {}

    async def execute_source():
        process_state = get_process_state()
        exec(source, variables)
        assert get_process_state() == process_state

    asyncio.run(execute_source())
    return variables


def get_process_state():
    root_logger = logging.getLogger()
    return signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM), root_logger.level, root_logger.handlers[:]


def test_library_snippet_resumes_an_interrupted_scan(demo_video, tmp_path, monkeypatch, make_castlist):
    for name, value in ({"cache": CACHE_DIRECTORY, "quiet_s": 0, "workers": 1} | PACK_SETTINGS).items():
        monkeypatch.setenv(f"CASTLIST_{name.upper()}", str(value))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "videos").mkdir()
    shutil.copy(demo_video[0], "videos/clip.mp4")
    (tmp_path / "videos" / "corrupt.mp4").write_bytes(b"not a video")
    interrupted = Library("my-library", create=True)

    def interrupt_once_queued(progress):
        if progress["files"]:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted.scan("videos", on_progress=interrupt_once_queued)
    assert not interrupted.call("status")["daemon"]

    variables = run_cell(LIBRARY_SNIPPET)

    sources, tracks, intervals, cosines = (variables[name] for name in ("sources", "tracks", "intervals", "cosines"))
    assert sorted(sources[sources.kind == "video"].state) == ["done", "failed"]
    tagged_id = variables["question"]["track"]
    assert tracks.named_by[tagged_id] == "answer"
    is_named = tracks.person == "Eileen Collins"
    assert 1 < is_named.sum() < len(tracks)
    for track in tracks[is_named].itertuples():
        assert ((intervals.start_s <= track.start_s + 0.001) & (track.end_s - 0.001 <= intervals.end_s)).any()
    assert set(variables["boxes"].track) == set(cosines.index) == set(tracks.index)
    assert cosines[tagged_id][is_named].min() > cosines[tagged_id][~is_named].max()
    # Both `Library` objects still exist, and neither blocks a command.
    assert make_castlist(tmp_path / "my-library").run_json("status")["tracks"] == len(tracks)


@pytest.mark.parametrize(("dimensions", "noise_std"), [(2, 0.05), (8, 0.2), (200, 0.6), (1024, 0.6)])
def test_learner_snippet_names_only_the_labeled_people(dimensions, noise_std):
    variables = run_cell(LEARNER_SNIPPET.replace("200", str(dimensions)).replace("0.6", str(noise_std)))

    true_ids = variables["true_ids"]
    assert variables["person_ids"].keys() == {"openset", "gp", "nullcat"}
    for name, person_ids in variables["person_ids"].items():
        is_named = person_ids != -1
        np.testing.assert_array_equal(person_ids[is_named], true_ids[is_named], name)
        assert is_named[true_ids < 8].mean() > 0.95, name
        assert set(true_ids[variables["next_rows"][name]]) == {8, 9}, name
