import shutil
from contextlib import closing

import pytest

from streamer.indexing.mode import IndexingMode
from streamer.service.dispatcher import Service
from streamer.settings import Settings
from tests.support.daemon import wait_until
from tests.support.paths import CACHE_DIRECTORY, PACK_SETTINGS
from tests.support.synthetic import LibraryBuilder


class WatchedLibrary:
    """An in-process daemon that watches `directory`."""

    def __init__(self, service, directory):
        self.service = service
        self.call = service.call
        self.directory = directory

    def get_sources(self):
        """Return the exported sources, by path relative to `directory`."""
        return {source["path"].removeprefix(f"{self.directory}/"): source for source in self.call("export")["sources"]}

    def wait_for_states(self, expected_states):
        """Wait until the library is idle and has exactly `expected_states`, by relative path. Return its sources."""

        def has_expected_states():
            is_idle = self.call("status")["idle"]
            return is_idle and {path: source["state"] for path, source in self.get_sources().items()} == expected_states

        try:
            wait_until(has_expected_states, timeout_s=90)
        except AssertionError:
            pytest.fail(f"expected {expected_states}, but the library has {self.call('sources')}")
        return self.get_sources()

    def list_answers(self, relative_path):
        """Return (start in whole seconds, name) of each answered track of a source."""
        tracks = self.get_sources()[relative_path]["tracks"]
        return [(round(track["start_s"]), track["person"]) for track in tracks if track["named_by"] == "answer"]

    def count_scans(self):
        """Return the number of completed scans."""
        return self.service.context.counters.file_outcomes["done"]


@pytest.fixture
def library(service):
    return LibraryBuilder(service)


@pytest.fixture
def watched(tmp_path):
    media_directory, library_directory = tmp_path / "videos", tmp_path / "library"
    media_directory.mkdir()
    library_directory.mkdir()
    settings = Settings(library=library_directory, cache=CACHE_DIRECTORY, quiet_s=0.2, workers=1, **PACK_SETTINGS)
    with closing(Service(settings)) as service:
        service.start_indexing(IndexingMode.DAEMON)
        service.call("add", source=str(media_directory))
        yield WatchedLibrary(service, media_directory)


@pytest.fixture
def labeled(watched, demo_video):
    """A `WatchedLibrary` with the demo clip as a.mp4, whose first track is labeled Eileen."""
    shutil.copy(demo_video[0], watched.directory / "a.mp4")
    first_track = watched.wait_for_states({"a.mp4": "done"})["a.mp4"]["tracks"][0]
    watched.call("tag", track=first_track["id"], name="Eileen")
    return watched
