"""Listing tracks and constraints, and reading frames."""

import shutil
import wave

import pytest

from streamer.errors import UnreadableError
from streamer.service import tracks as track_handlers


def test_track_pages_contain_every_track_once(library):
    track_ids = library.add_single_person_video("/v/one.mp4", library.create_identity(), 6)
    track_ids += library.add_single_person_video("/v/two.mp4", library.create_identity(), 4)
    first_page = library.call("tracks", limit=7)
    second_page = library.call("tracks", limit=7, after=first_page["next"])
    assert [track["id"] for track in first_page["tracks"] + second_page["tracks"]] == track_ids
    assert second_page["next"] is None


def test_export_page_ends_at_track_limit(library, monkeypatch):
    monkeypatch.setattr(track_handlers, "_MAX_EXPORT_PAGE_TRACKS", 3)
    for index in range(4):
        library.add_single_person_video(f"/v/{index}.mp4", library.create_identity(), 2)
    pages = [library.call("export", after=after) for after in (0, 2)]
    assert [([source["id"] for source in page["sources"]], page["next"]) for page in pages] == [
        ([1, 2], 2),
        ([3, 4], None),
    ]


def test_constraints_list_tracks_cooccurrences_and_answers(library):
    left_track = library.create_track(library.create_identity(), 0, 2)
    right_track = library.create_track(library.create_identity(), 1, 3, 0.6)
    left_id, right_id = library.add_source("/v/a.mp4", [left_track, right_track])
    [photo_track_id] = library.add_source("/v/b.jpg", [library.create_track(library.create_identity())], 0)
    library.call("same", tracks=[left_id, photo_track_id])
    assert library.call("constraints")["constraints"] == [
        {"kind": "match", "tracks": [left_id], "reason": "track"},
        {"kind": "match", "tracks": [right_id], "reason": "track"},
        {"kind": "non_match", "tracks": [left_id, right_id], "reason": "seen_together"},
        {"kind": "match", "tracks": [left_id, photo_track_id], "reason": "answer"},
    ]


def test_frame_of_video_replaced_by_audio_fails_as_unreadable(library, demo_video, tmp_path):
    path = shutil.copy(demo_video[0], tmp_path / "clip.mp4")
    library.add_source(path, [])
    assert library.call("frame", source=1)["jpeg"]
    with wave.open(str(path), "wb") as audio:
        audio.setparams((1, 2, 8000, 0, "NONE", ""))
        audio.writeframes(bytes(16_000))
    with pytest.raises(UnreadableError, match="no video") as raised:
        library.call("frame", source=1)
    assert raised.value.code == "unreadable"
