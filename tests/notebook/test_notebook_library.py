from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock, Timeout

from models.learning.features import create_observations, fit_feature_space
from streamer.errors import NotFoundError
from streamer.notebook import Library
from streamer.service.dispatcher import Service
from streamer.settings import Settings
from tests.support.paths import CACHE_DIRECTORY
from tests.support.synthetic import DIMENSIONS, LibraryBuilder


@pytest.fixture
def library(tmp_path):
    """A library with two videos, of one person each: tracks 1 to 3, and 4 to 5."""
    (tmp_path / "library").mkdir()
    with closing(Service(Settings(library=tmp_path / "library", cache=CACHE_DIRECTORY))) as service:
        builder = LibraryBuilder(service)
        for name, track_count in ("first.mp4", 3), ("second.mp4", 2):
            builder.add_single_person_video(tmp_path / name, builder.create_identity(), track_count)
    return Library(tmp_path / "library", cache=CACHE_DIRECTORY)


def test_missing_library_is_not_created(tmp_path):
    with pytest.raises(NotFoundError, match="there is no library"):
        Library(tmp_path / "mistyped", cache=CACHE_DIRECTORY)
    assert not (tmp_path / "mistyped").exists()


def test_daemon_starts_and_stops_beside_an_empty_library(castlist):
    library = Library(castlist.library, create=True, cache=CACHE_DIRECTORY)
    with castlist.start_daemon():
        assert library.call("status")["daemon"]
        assert library.get_embeddings().vectors.shape == (0, 0)
        assert library.list_tracks(source=None) == library.list_people() == []
    assert not library.call("status")["daemon"]
    assert pd.DataFrame(library.get_boxes()._asdict()).shape == (0, 6)


def test_ids_from_a_data_frame_are_accepted(library):
    tracks = pd.DataFrame(library.list_tracks())
    library.tag_track(tracks.id[0], "Ada")
    library.call("tag", tracks=tracks.id[3:], name="Grace")

    assert [track["id"] for track in library.list_tracks(source=tracks.source[4])] == [4, 5]
    assert {person["name"]: person["tracks"] for person in library.list_people()} == {"Ada": 3, "Grace": 2}
    assert [(row["person"], row["start_s"]) for row in library.list_appearances()][2:4] == [("Ada", 6), ("Grace", 0)]
    boxes = pd.DataFrame(library.get_boxes(person="Grace")._asdict())
    assert boxes[["track", "time_s", "top"]].to_numpy().tolist() == [[4, 0, 0.2], [4, 2, 0.2], [5, 3, 0.2], [5, 5, 0.2]]


def test_embeddings_omit_hidden_and_forgotten_tracks(library, tmp_path):
    embeddings = library.get_embeddings()
    assert embeddings.vectors.shape == (5, DIMENSIONS)
    np.testing.assert_array_equal(embeddings.vectors @ embeddings.vectors[0] > 0.5, [True, True, True, False, False])
    np.testing.assert_array_equal(
        library.get_embeddings(source=tmp_path / "second.mp4").vectors, embeddings.vectors[3:]
    )

    library.tag_track(1, "Ada")
    assert library.get_embeddings(person="Ada").track_ids.tolist() == [1, 2, 3]
    library.call("forget", name="Ada")
    library.call("not_a_face", track=5)
    assert library.get_embeddings().track_ids.tolist() == [4]


def test_embedding_pages_restart_when_the_space_changes(library, monkeypatch):
    expected, call, offsets = library.get_embeddings(), library.call, []

    def call_with_small_pages(op, **fields):
        offsets.append(fields["after"])
        return call(op, limit=2, **fields) | ({"space": -1} if len(offsets) == 1 else {})

    monkeypatch.setattr(library, "call", call_with_small_pages)
    np.testing.assert_equal(library.get_embeddings(), expected)
    assert offsets == [0, 2, 0, 2, 4]


def test_lock_file_is_held_only_inside_keep_open(library, tmp_path):
    lock = FileLock(tmp_path / "library" / "lock", blocking=False)
    with pytest.raises(NotFoundError), library.keep_open():
        library.list_sources()
        with pytest.raises(Timeout):
            lock.acquire()
        library.tag_track(99, "Ada")
    with lock:
        assert lock.is_locked


@pytest.mark.parametrize(
    ("features", "labels", "message"),
    [
        ([1.0, 2.0], [0, 1], "non-empty matrix"),
        ([[1.0, 0], [np.nan, 1]], [0, 1], "row 1 of features"),
        (np.eye(2), ["a", "b"], "2 integers"),
        (np.eye(2), [0, -1], "at least 2 people; got 1"),
        (np.eye(2), [0, 1], "2 distinct rows of one person"),
    ],
)
def test_invalid_features_are_refused(features, labels, message):
    with pytest.raises(ValueError, match=message):
        fit_feature_space(features, labels)


def test_features_of_another_width_are_refused():
    with pytest.raises(ValueError, match="4 columns, but space was fitted to 3"):
        create_observations(fit_feature_space(np.eye(3), [0, 1, 1]), np.eye(4))
