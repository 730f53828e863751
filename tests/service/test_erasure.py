"""`remove`, `exclude` and `forget` erase what their preview shows and nothing else, and leave none of it on disk."""

import time
from pathlib import Path

import numpy as np
import pytest

from streamer.errors import ConflictError
from streamer.hints.texts import HintText, TextType
from streamer.hints.xmp import FaceRegion
from streamer.indexing.expiry import expire_stream_tracks
from streamer.indexing.factory import create_ingestor
from streamer.library import purge, source_states, sources
from streamer.recognition.hints import FileTexts
from streamer.vision.types import Extraction
from tests.service.test_rescans import PATH, rescan_video
from tests.support.simulated_files import index_directories, write_simulated_video

NAMES = ["Adaqx", "Benqx", "Cyqx", "Diqx"]


def find_on_disk(library, patterns):
    directory = library.context.settings.library
    content = b"".join(path.read_bytes() for path in directory.rglob("*") if path.is_file())
    return [pattern for pattern in patterns if pattern in content]


def list_crops(library, track_ids):
    with library.context.database.transaction() as tx:
        return [tx.fetch_value("SELECT jpeg FROM crops WHERE track_id = ?", track_id) for track_id in track_ids]


@pytest.mark.parametrize("seed", range(4))
def test_random_erasures_match_their_previews(library, tmp_path, seed):
    rng = np.random.default_rng(seed)
    library.call("add", source=str(tmp_path))
    identities = {name: library.create_identity() for name in NAMES}
    paths = [f"{tmp_path}/{index % 3}/{index}.mp4" for index in range(8)]
    for path in paths:
        names = rng.choice(NAMES, 3).tolist()
        new_tracks = [library.create_track(identities[name], 3 * i, 3 * i + 2) for i, name in enumerate(names)]
        for track_id, name in zip(library.add_source(path, new_tracks), names, strict=True):
            if rng.random() < 0.3:
                library.call("tag", track=track_id, name=name)
    while names_by_id := library.get_names():
        known_names, answer_count = library.call("names")["names"], library.call("status")["answers"]
        path = Path(rng.choice([source["path"] for source in library.call("sources", kind="video")["sources"]]))
        requests = [
            ("remove", {"source": str(path)}),
            ("remove", {"source": str(path.parent)}),
            ("exclude", {"pattern": path.name, "action": "erase"}),
            *[("forget", {"name": name}) for name in known_names[:1]],
        ]
        op, fields = requests[rng.integers(len(requests))]
        change_count = library.context.database.change_count
        preview = library.call(op, **fields, dry_run=True)
        assert library.context.database.change_count == change_count
        assert {**library.call(op, **fields), "patterns": None} == {**preview, "patterns": None}
        remaining = library.get_names()
        assert len(names_by_id) - len(remaining) == preview["tracks"]
        assert all(name == names_by_id[key] for key, name in remaining.items() if names_by_id[key])
        assert sorted(set(known_names) - set(library.call("names")["names"])) == preview["people"]
        assert answer_count - library.call("status")["answers"] == preview["answers"]
        assert find_on_disk(library, [name.encode() for name in preview["people"]]) == []
    assert library.call("check")["problems"] == []


def test_retained_name_is_not_reported_as_answer(library, received_events):
    identity = library.create_identity()
    removed_ids, kept_ids = (library.add_single_person_video(path, identity, 3) for path in ("/v/old.mp4", PATH))
    library.call("tag", track=removed_ids[0], name="Ada")
    received_events.clear()
    assert library.call("remove", source="/v/old.mp4")["people"] == []
    assert {track["person"] for event in received_events for track in event.get("tracks", [])} <= {"Ada"}
    library.context.predictor.unload_learner()
    library.call("questions")
    assert [(track["person"], track["named_by"]) for track in library.call("tracks")["tracks"]] == [
        ("Ada", "model")
    ] * 3
    library.call("tag", tracks=kept_ids, name="Ada")
    assert {track["named_by"] for track in library.call("tracks")["tracks"]} == {"answer"}


def test_remove_leaves_no_former_name_path_or_crop_on_disk(library):
    track_ids = library.add_single_person_video("/v/secretpath.mp4", library.create_identity(), 3)
    library.add_single_person_video("/v/kept.mp4", library.create_identity(), 3)
    library.call("tag", track=track_ids[0], name="Formerq")
    library.call("rename", name="Formerq", to="Presentq")
    patterns = [b"Formerq", b"Presentq", b"secretpath", *list_crops(library, track_ids)]
    assert find_on_disk(library, patterns) == patterns
    assert library.call("remove", source="/v/secretpath.mp4")["people"] == ["Presentq"]
    assert find_on_disk(library, patterns) == []


def test_speaker_name_goes_with_last_subtitles_that_have_it(library):
    for source_id in (1, 2):
        library.add_source(f"/v/{source_id}.mp4", [])
        label = HintText(TextType.SPEAKER, f"/v/{source_id}.srt", "Zyxwv")
        with library.context.database.transaction() as tx:
            library.context.hints.add_texts(tx, source_id, [FileTexts(f"/v/{source_id}.mp4", "", [label], None)])
    assert [library.call("remove", source=source_id)["people"] for source_id in (1, 2)] == [[], ["Zyxwv"]]
    assert find_on_disk(library, [b"Zyxwv", b"zyxwv"]) == []


def test_remove_redacts_events_without_gap_in_replay(library):
    library.add_single_person_video("/v/secretpath.mp4", library.create_identity(), 3)
    kept_ids = library.add_single_person_video("/v/kept.mp4", library.create_identity(), 3)
    for copy_name in ("secretpath", "public"):
        library.add_copy(f"/w/{copy_name}.mp4", "/v/kept.mp4")
    with library.context.database.transaction() as tx:
        for source_id in (1, 2):
            create_ingestor(library.context).publish_source(tx, "source.done", source_id)
    library.call("remove", source=["/v/secretpath.mp4", "/w/secretpath.mp4"])
    events = library.call("replay", after=0)["events"]
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert {track["id"] for event in events for track in event.get("tracks", [])} == set(kept_ids)
    assert [event["source"]["copies"] for event in events if event["topic"] == "source.done"] == [["/w/public.mp4"]]
    assert find_on_disk(library, [b"secretpath"]) == []


def test_large_library_is_vacuumed_at_limited_rate(library, monkeypatch):
    monkeypatch.setattr(purge, "MAX_IMMEDIATE_VACUUM_BYTES", 0)
    monkeypatch.setattr(purge, "MAX_VACUUM_BYTES_PER_S", 1)
    database, vacuum_calls = library.context.database, []
    vacuum = database.vacuum
    monkeypatch.setattr(database, "vacuum", lambda: vacuum_calls.append(True) or vacuum())
    for index in range(3):
        library.add_single_person_video(f"/v/{index}.mp4", library.create_identity(), 1)
        library.call("remove", source=f"/v/{index}.mp4")
    assert (len(vacuum_calls), Path(f"{database.path}-wal").stat().st_size) == (1, 0)
    monkeypatch.setattr(purge, "MAX_VACUUM_BYTES_PER_S", float("inf"))
    for _ in range(2):
        purge.purge_if_due(database)
    assert len(vacuum_calls) == 2


def test_upload_is_deleted_only_if_named(library):
    directory = library.context.settings.library.resolve()
    upload_path = directory / "uploads/a.jpg"
    upload_path.parent.mkdir()
    upload_path.write_bytes(b"photo")
    library.add_source(upload_path, [], 0)
    library.call("add", source=str(directory))
    assert library.call("exclude", pattern="*.jpg", action="erase")["files"] == 0
    assert library.call("remove", source=str(directory))["files"] == 0
    assert library.call("remove", source=str(upload_path), dry_run=True)["uploads"] == 1
    assert upload_path.exists()
    library.call("remove", source=str(upload_path))
    assert not upload_path.exists()


@pytest.fixture
def pair_tracks(library):
    """Ada's track of 10 s, and that of the forgotten Ben, who is beside her for the last 4 s."""
    new_tracks = [
        library.create_track(library.create_identity(), 0, 10),
        library.create_track(library.create_identity(), 6, 10, left=0.6),
    ]
    for track_id, name in zip(library.add_source(PATH, new_tracks), ["Ada", "Ben"], strict=True):
        library.call("tag", track=track_id, name=name)
    library.call("forget", name="Ben")
    return new_tracks


@pytest.mark.parametrize(
    ("content_hash", "offset", "expected"),
    [(None, 0.02, ["Ada"]), ("tags", 0, ["Ada"]), ("recut", 0.02, ["Ada", None])],
)
def test_forgotten_face_is_dropped_unless_content_and_box_differ(library, pair_tracks, content_hash, offset, expected):
    pair_tracks[1].boxes[:, 1] += offset
    for _ in range(2):
        rescan_video(library, pair_tracks, content_hash)
        assert list(library.get_names().values()) == expected
        [time_range] = library.call("find", people=["Ada"], mode="only")["ranges"]
        assert time_range["end_s"] <= 6


def test_rescan_keeps_other_face_that_overlaps_forgotten_track(library):
    ada = library.create_identity()
    track_ids = library.add_source(
        PATH, [library.create_track(library.create_identity(), 0, 1), library.create_track(ada, 1, 10)]
    )
    library.call("tag", track=track_ids[0], name="Ben")
    library.call("forget", name="Ben")
    rescan_video(library, [library.create_track(ada, 0.4, 10)])
    assert len(library.get_names()) == 1


def test_forgotten_name_is_not_restored_from_sidecar_or_region(library, tmp_path):
    path = tmp_path / "a.jpg"
    path.with_suffix(".nfo").write_text("<movie><title>Zyxwv Qponm at home</title></movie>")
    library.call(
        "tag", tracks=library.add_source(path, [library.create_track(library.create_identity())], 0), name="Zyxwv Qponm"
    )
    library.call("forget", name="Zyxwv Qponm")
    (tmp_path / "b.nfo").write_bytes(path.with_suffix(".nfo").read_bytes())
    library.add_source(tmp_path / "b.jpg", [], 0)

    def import_region(source_id, name):
        with library.context.database.transaction() as tx:
            create_ingestor(library.context).finish_scan(tx, source_id, [FaceRegion(name, (0.1, 0.2, 0.1, 0.2))])
        return list(library.get_names().values())

    assert import_region(1, "Nickname") == import_region(2, "Qponm, Zyxwv") == []
    assert find_on_disk(library, [b"Zyxwv", b"zyxwv"]) == []
    library.call("add_people", names=["Zyxwv Qponm"])
    assert import_region(2, "Qponm, Zyxwv") == ["Zyxwv Qponm"]


@pytest.mark.parametrize("op", ["ignore", "skip", "not_a_face", "split_track"])
def test_dismissed_stranger_expires_from_disk(library, op):
    context, start_s = library.context, round(time.time()) - 7200
    new_tracks = [
        library.create_track(library.create_identity(), start_s, start_s + 10),
        library.create_track(library.create_identity(), start_s + 6, start_s + 10, left=0.6),
    ]
    with context.database.transaction() as tx:
        stream = sources.get_source(tx, source_states.create_source(tx, "rtsp://127.0.0.1:9/a", "stream", "done"))
        create_ingestor(context).store_extraction(tx, stream, Extraction([], new_tracks))
    library.call("tag", track=1, name="Ada")
    library.call(op, track=2, **({"time_s": start_s + 8} if op == "split_track" else {}))
    crops, expected = list_crops(library, [2]), library.call("find", people=["Ada"], mode="only")["ranges"]
    expire_stream_tracks(context.database, context.predictor, 1)
    assert (library.get_names(), find_on_disk(library, crops)) == ({1: "Ada"}, [])
    assert library.call("find", people=["Ada"], mode="only")["ranges"] == expected


@pytest.mark.parametrize(
    ("op", "fields"),
    [("forget", {"name": "Ada"}), ("remove", {"source": "/v"}), ("exclude", {"pattern": "*.mp4", "action": "erase"})],
)
def test_outdated_preview_erases_nothing(library, op, fields):
    with library.context.database.transaction() as tx:
        source_states.create_source(tx, "/v", "folder", "done")
    identity = library.create_identity()
    library.call("tag", tracks=library.add_single_person_video(PATH, identity, 2), name="Ada")
    preview = library.call(op, **fields, dry_run=True)
    library.add_single_person_video("/v/new.mp4", identity, 2)
    with pytest.raises(ConflictError, match="changed since the preview"):
        library.call(op, **fields, preview_id=preview["preview_id"])
    assert list(library.get_names().values()) == ["Ada"] * 4
    assert library.call(op, **fields, preview_id=library.call(op, **fields, dry_run=True)["preview_id"])["tracks"] == 4


@pytest.mark.parametrize("spelling", ["Zyxwv Qponm", "QPONM, ZYXWV", "zyxwv_qpónm"])
def test_forgotten_name_is_not_stored_from_new_text_until_given_again(library, tmp_path, spelling):
    directory = tmp_path.resolve() / "media"
    directory.mkdir()
    library.call("add", source=str(directory))
    library.call("add_people", names=["Zyxwv Qponm"])
    library.call("forget", name="Zyxwv Qponm")
    for is_given in (False, True):
        write_simulated_video(directory / f"{is_given}.mp4", [1], title=f"Ben and {spelling}, {is_given}")
        (directory / f"{is_given}.nfo").write_text(f"<movie><plot>{is_given}: {spelling} at home</plot></movie>")
        index_directories(library)
        assert bool(find_on_disk(library, [spelling.encode(), b"zyxwv"])) == is_given
        library.call("add_people", names=["Zyxwv Qponm"])


def test_original_on_disconnected_drive_survives_removal_of_its_copy(library, tmp_path):
    original, copy = (tmp_path.resolve() / name / "a.mp4" for name in ("drive", "local"))
    for path in (original, copy):
        write_simulated_video(path, [1])
        library.call("add", source=str(path.parent))
        index_directories(library)
    library.call("tag", track=1, name="Ada")
    away_path = original.parent.rename(tmp_path / "away")
    index_directories(library)
    assert library.call("remove", source=str(copy))["tracks"] == 0
    away_path.rename(original.parent)
    index_directories(library)
    assert [source["path"] for source in library.call("sources", kind="video", state="done")["sources"]] == [
        str(original)
    ]
    assert library.get_names() == {1: "Ada"}


def test_video_removed_while_away_stays_removed_after_tag_edit(library, tmp_path):
    write_simulated_video(path := tmp_path.resolve() / "drive/a.mp4", [1])
    library.call("add", source=str(path.parent))
    index_directories(library)
    away_path = path.parent.rename(tmp_path / "away")
    index_directories(library)
    library.call("remove", source=str(path))
    away_path.rename(path.parent)
    write_simulated_video(path, [1], title="Edited")
    index_directories(library)
    assert library.get_names() == {}


def test_forgotten_hidden_face_does_not_return_by_rescan(library):
    new_tracks = [library.create_track(library.create_identity(), start_s, start_s + 2) for start_s in (0, 5)]
    track_ids = library.add_source(PATH, new_tracks)
    library.call("tag", tracks=track_ids, name="Ada")
    library.call("not_a_face", track=track_ids[0])
    library.call("forget", name="Ada")
    rescan_video(library, new_tracks)
    assert library.get_names() == {}


def test_forget_keeps_titles_with_a_longer_name_of_somebody_else(library, tmp_path):
    (directory := tmp_path.resolve() / "media").mkdir()
    library.call("add", source=str(directory))
    library.call("add_people", names=["Ben", "Ben Smith"])
    for index, title in enumerate(["Ben Smith at home", "Ben at home", "Ben Smith at sea", "Ben and Ben Smith"]):
        write_simulated_video(directory / f"{index}.mp4", [index], title=title)
        index_directories(library)
        if index == 1:
            library.call("forget", name="Ben")
    with library.context.database.transaction() as tx:
        titles = [sources.get_source(tx, f"{directory}/{index}.mp4").title for index in range(4)]
    assert titles == ["Ben Smith at home", None, "Ben Smith at sea", None]
