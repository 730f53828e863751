import json

import pytest

from streamer.errors import NotFoundError
from streamer.hints.texts import TextType
from streamer.service.explanation import _KINDS_BY_TEXT_TYPE


def list_evidence(library, track_id, *fields, **options):
    evidence = library.call("explain", track=track_id, **options)["evidence"]
    return [tuple(item[field] for field in fields) for item in evidence]


def add_photos(library, paths):
    """Store one photo of the same new person at each of `paths`, and return the track ids."""
    identity = library.create_identity()
    return [library.add_source(path, [library.create_track(identity)], duration_s=0)[0] for path in paths]


def test_every_text_type_has_evidence_kind():
    assert _KINDS_BY_TEXT_TYPE.keys() == set(TextType)


def test_name_is_explained_by_active_answers(library, tmp_path):
    first_id, second_id, third_id = add_photos(library, [tmp_path / f"{index}.jpg" for index in range(3)])
    assert list_evidence(library, third_id) == []
    first = library.call("tag", track=first_id, name="Ada", client="Ben")["answer"]
    second = library.call("tag", track=second_id, name="Ada")["answer"]
    assert list_evidence(library, second_id, "kind", "answer") == [("answer", second)]
    assert sorted(list_evidence(library, third_id, "answer")) == [(first,), (second,)]
    library.call("undo")
    assert list_evidence(library, third_id, "track", "client", "path") == [(first_id, "Ben", str(tmp_path / "0.jpg"))]
    library.call("remove", source=str(tmp_path / "0.jpg"))
    assert list_evidence(library, third_id, "kind", "client") == [("removed", None)]
    with pytest.raises(NotFoundError):
        library.call("explain", track=first_id)


def test_name_is_explained_by_file_names(library, tmp_path):
    track_ids = add_photos(library, [tmp_path / f"Ada Lovelace {index}.jpg" for index in range(6)])
    library.call("add_people", names=["Ada Lovelace"])
    assert list_evidence(library, track_ids[4], "kind", "text", limit=1) == [("file_name", "Ada Lovelace 4")]
    assert library.call("explain", track=track_ids[4])["total"] == 6


def test_takeout_people_name_tracks_without_cast_list_until_forgotten(library, tmp_path):
    track_ids = []
    for name in "Ada", "Ben":
        paths = [tmp_path / f"{len(track_ids) + index}.jpg" for index in range(6)]
        for path in paths:
            path.with_suffix(".jpg.json").write_text(json.dumps({"people": [{"name": name}]}))
        track_ids += add_photos(library, paths)
    assert library.get_names(track_ids) == ["Ada"] * 6 + ["Ben"] * 6
    expected = [("person_tag", "Ada", str(tmp_path / "0.jpg"))]
    assert list_evidence(library, track_ids[0], "kind", "text", "path", limit=1) == expected
    library.call("forget", name="Ada")
    (tmp_path / "new.jpg.json").write_text(json.dumps({"people": [{"name": "Ada"}]}))
    add_photos(library, [tmp_path / "new.jpg"])
    assert library.call("names")["names"] == ["Ben"]
