"""Stored captions: when they label, ask or name nobody, and their erasure."""

import base64

import pytest

from streamer.library import sources
from streamer.library.captions import Caption
from streamer.recognition.captions import store_captions

JPEG = b"caption-crop"


def add_caption(library, path, track_id, name="Ada Lovelace", time_s=0.0, **fields):
    caption = Caption(track_id, name, True, True, f"{name}, Analyst", JPEG, time_s, time_s + 1)._replace(**fields)
    with library.context.database.transaction() as tx:
        source = sources.get_source(tx, path)
        store_captions(tx, source, [caption])
        library.context.predictor.sync_hints(tx, [source.id])


def add_captioned_video(library, path="/media/1.mp4", identity=None, **fields):
    [track_id] = library.add_single_person_video(path, library.create_identity() if identity is None else identity, 1)
    add_caption(library, path, track_id, **fields)
    return track_id


def get_suggested_names(library):
    questions = library.call("questions", limit=20)["questions"]
    return {item["track"]: item["suggestions"][0]["name"] for item in questions if item["kind"] == "confirm"}


def read_library_bytes(library):
    return b"".join(path.read_bytes() for path in library.context.settings.library.iterdir() if path.is_file())


def test_new_name_is_a_question_with_the_caption_as_evidence(library):
    track_id = add_captioned_video(library)
    [question] = library.call("questions")["questions"]
    assert (question["kind"], question["suggestions"][0]["name"], question["person"]) == (
        "confirm",
        "Ada Lovelace",
        None,
    )
    assert question["caption"] == {
        "text": "Ada Lovelace, Analyst",
        "jpeg": base64.b64encode(JPEG).decode(),
        "track": track_id,
        "source": question["source"],
        "time_s": 0,
    }


def test_name_that_recurs_with_the_same_face_labels(library):
    identity = library.create_identity()
    track_ids = [add_captioned_video(library, f"/media/{index}.mp4", identity) for index in range(2)]
    assert library.get_names(track_ids) == ["Ada Lovelace"] * 2
    evidence = library.call("explain", track=track_ids[1])["evidence"]
    assert [(item["kind"], item["text"], item["track"], item["path"]) for item in evidence] == [
        ("caption", "Ada Lovelace, Analyst", track_ids[index], f"/media/{index}.mp4") for index in (1, 0)
    ]


def test_name_that_recurs_with_other_faces_does_not_label(library):
    track_ids = [add_captioned_video(library, f"/media/{index}.mp4") for index in range(2)]
    assert library.get_names(track_ids) == [None, None]


@pytest.mark.parametrize("is_known_first", [True, False])
@pytest.mark.parametrize("is_plausible", [True, False])
def test_known_name_labels_with_any_accents(library, is_known_first, is_plausible):
    if is_known_first:
        library.call("add_people", names=["Émilie Châtelet"])
    track_id = add_captioned_video(library, name="Emilie Chatelet", is_plausible=is_plausible)
    library.call("add_people", names=["Émilie Châtelet"])
    assert library.get_names([track_id]) == ["Émilie Châtelet"]
    assert [person["name"] for person in library.call("people")["people"]] == ["Émilie Châtelet"]


def test_uncertain_caption_with_a_known_name_is_a_question(library):
    library.call("add_people", names=["Ada Lovelace"])
    track_id = add_captioned_video(library, is_certain=False)
    assert (library.get_names([track_id]), get_suggested_names(library)) == ([None], {track_id: "Ada Lovelace"})


def test_implausible_text_with_part_of_a_known_name_suggests_nobody(library):
    add_captioned_video(library, name="Lovelace Prize", is_plausible=False)
    library.call("add_people", names=["Ada Lovelace"])
    assert get_suggested_names(library) == {}


def test_names_in_turn_over_one_face_are_credits(library):
    library.call("add_people", names=["Ada Lovelace"])
    [track_id] = library.add_source("/media/1.mp4", [library.create_track(library.create_identity(), 0, 20)])
    add_caption(library, "/media/1.mp4", track_id)
    add_caption(library, "/media/1.mp4", track_id, "Alan Turing", time_s=4)
    assert (library.get_names([track_id]), get_suggested_names(library)) == ([None], {})


@pytest.mark.parametrize(("time_s", "expected"), [(3, None), (40, "Ada Lovelace")])
def test_name_that_returns_within_one_track_labels(library, time_s, expected):
    [track_id] = library.add_source("/media/1.mp4", [library.create_track(library.create_identity(), 0, 50)])
    add_caption(library, "/media/1.mp4", track_id)
    add_caption(library, "/media/1.mp4", track_id, time_s=time_s)
    assert library.get_names([track_id]) == [expected]


@pytest.mark.parametrize("is_bare", [True, False])
def test_sequence_of_known_names_labels_unless_it_is_set_like_credits(library, is_bare):
    names = ["Ada Lovelace", "Alan Turing"]
    library.call("add_people", names=names)
    tracks = [library.create_track(library.create_identity(), start_s, start_s + 4) for start_s in (0, 5)]
    track_ids = library.add_source("/media/1.mp4", tracks)
    for track_id, name, time_s in zip(track_ids, names, (0, 5), strict=True):
        add_caption(library, "/media/1.mp4", track_id, name, time_s, is_bare=is_bare)
    assert library.get_names(track_ids) == ([None, None] if is_bare else names)


def test_forget_erases_captions_and_the_name_does_not_return(library):
    library.call("add_people", names=["Ada Lovelace"])
    add_captioned_video(library)
    other_id = add_captioned_video(library, "/media/2.mp4", name="Ada K. Lovelace", is_certain=False)
    library.call("forget", name="Ada Lovelace")
    for spelling in ("Ada Lovelace", "Adá Lovelace", "Ada B. Lovelace"):
        add_caption(library, "/media/2.mp4", other_id, spelling)
    assert (library.get_names(), get_suggested_names(library)) == ({other_id: None}, {})
    assert b"ovelace" not in read_library_bytes(library)
    assert JPEG not in read_library_bytes(library)


def test_remove_erases_a_name_with_its_last_caption(library):
    add_captioned_video(library)
    other_id = add_captioned_video(library, "/media/2.mp4")
    assert library.call("remove", source="/media/1.mp4")["people"] == []
    assert get_suggested_names(library) == {other_id: "Ada Lovelace"}
    assert library.call("remove", source="/media/2.mp4")["people"] == ["Ada Lovelace"]
    assert b"ovelace" not in read_library_bytes(library)
    assert JPEG not in read_library_bytes(library)
