"""Questions, answers, corrections and undo."""

from contextlib import closing, suppress

import pytest

from models.learning.interface import LabelQuery, NamedBy
from streamer.errors import BadRequestError, ConflictError, NotFoundError
from streamer.library import questions
from streamer.service.dispatcher import Service
from tests.support.synthetic import LibraryBuilder

# Each builds the fields of a request from the track ids of two people.
CORRECTION_FACTORIES = {
    "tag": lambda first_ids, second_ids: {"track": second_ids[1], "name": "Typo"},
    "ignore": lambda first_ids, second_ids: {"track": first_ids[0]},
    "reject": lambda first_ids, second_ids: {"tracks": first_ids[:2]},
    "not_a_face": lambda first_ids, second_ids: {"track": first_ids[0]},
    "different": lambda first_ids, second_ids: {"tracks": first_ids[:2]},
    "rename": lambda first_ids, second_ids: {"name": "Ada", "to": "Augusta"},
    "merge": lambda first_ids, second_ids: {"name": "Ada", "into": "Grace"},
    "split_person": lambda first_ids, second_ids: {"tracks": first_ids[1:3]},
    "split_track": lambda first_ids, second_ids: {"track": first_ids[0], "time_s": 1.0},
    "add_appearance": lambda first_ids, second_ids: {"source": 1, "name": "Hedy", "start_s": 50, "end_s": 51},
}


@pytest.fixture
def first_ids(library):
    """The six tracks of one person."""
    return library.add_single_person_video("/v/one.mp4", library.create_identity(), 6)


@pytest.fixture
def second_ids(library, first_ids):
    """The four tracks of a second person."""
    return library.add_single_person_video("/v/two.mp4", library.create_identity(), 4)


def get_predictions(library):
    return [(track["id"], track["person"], track["named_by"]) for track in library.call("tracks")["tracks"]]


def get_state(library):
    return get_predictions(library), library.call("names")["names"]


def test_tag_labels_all_tracks_of_person(library, first_ids, second_ids):
    reply = library.call("tag", track=first_ids[0], name="Ada")
    assert reply["named"] == 5
    assert library.get_names(first_ids) == ["Ada"] * 6
    assert library.get_names(second_ids) == [None] * 4


def test_questions_rank_largest_group_first(library, first_ids, second_ids):
    first, second = library.call("questions", limit=2)["questions"]
    assert first["track"] in first_ids and second["track"] in second_ids
    assert first["gain"] > second["gain"] > 1


@pytest.mark.parametrize("spelling", ["zoë  LEE", " Zoe\u0308 Lee ", "ZoëLee", "Ｚoë\u00a0Lee"])
def test_name_matching_ignores_case_spacing_and_unicode_form(library, first_ids, spelling):
    library.call("tag", track=first_ids[0], name="Zoë Lee")
    library.call("tag", track=first_ids[1], name=spelling)
    assert library.call("names")["names"] == ["Zoë Lee"]


def test_ignore_excludes_group_from_questions(library, first_ids, second_ids):
    library.call("ignore", track=first_ids[0])
    [question] = library.call("questions", limit=10)["questions"]
    assert question["track"] in second_ids


def test_ignore_unlabels_no_other_track(library, first_ids, second_ids):
    library.call("tag", track=first_ids[0], name="Ada")
    library.call("ignore", track=first_ids[1])
    assert library.get_names(first_ids) == ["Ada", None, "Ada", "Ada", "Ada", "Ada"]


def test_reject_removes_label(library, first_ids, second_ids):
    library.call("tag", track=first_ids[0], name="Ada")
    library.call("reject", track=first_ids[1])
    assert library.get_names(first_ids[:2]) == ["Ada", None]


def test_reject_requires_name_for_unlabeled_track(library, first_ids):
    with pytest.raises(BadRequestError, match="has no name to reject"):
        library.call("reject", track=first_ids[0])


def test_must_link_propagates_label_between_clusters(library, first_ids, second_ids):
    library.call("tag", track=first_ids[0], name="Ada")
    library.call("same", tracks=[first_ids[1], second_ids[0]])
    assert library.get_names(second_ids) == ["Ada"] * 4


def test_cannot_link_blocks_label(library, first_ids, second_ids):
    library.call("tag", track=first_ids[0], name="Ada")
    library.call("different", tracks=first_ids[:2])
    assert library.get_names(first_ids[:2]) == ["Ada", None]


def test_not_a_face_hides_track(library, first_ids, second_ids):
    library.call("not_a_face", track=first_ids[0])
    assert first_ids[0] not in library.get_names()
    assert library.call("status")["tracks"] == 9


def test_merge_and_rename_relabel_all_tracks(library, first_ids, second_ids):
    library.call("tag", track=first_ids[0], name="Ada")
    library.call("tag", track=second_ids[0], name="Augusta")
    library.call("merge", name="augusta", into="Ada")
    library.call("rename", name="Ada", to="Ada Lovelace")
    assert set(library.get_names().values()) == {"Ada Lovelace"}
    assert library.call("find", people=["Augusta"])["total"] == 10


def test_rename_rejects_existing_name(library, first_ids):
    library.call("add_people", names=["Ada", "Grace"])
    with pytest.raises(ConflictError, match="merge"):
        library.call("rename", name="Ada", to="grace")


def test_split_person_relabels_tracks(library, first_ids, second_ids):
    library.call("tag", tracks=[first_ids[0], second_ids[0]], name="Ada")
    library.call("split_person", track=second_ids[0], name="Grace")
    assert library.get_names(first_ids + second_ids) == ["Ada"] * 6 + ["Grace"] * 4


def test_split_track_copies_label_to_part_with_first_sample(library):
    track = library.create_track(library.create_identity(), 0, 10)
    track.samples[1] = library.create_track(library.create_identity(), 10, 10).samples[0]
    [track_id] = library.add_source("/v/mixed.mp4", [track])
    library.call("tag", track=track_id, name="Ada")
    library.call("split_track", track=track_id, time_s=4.0)
    parts = library.call("tracks", boxes=True)["tracks"]
    assert [(part["start_s"], part["end_s"], part["person"]) for part in parts] == [(0, 4, "Ada"), (4, 10, None)]
    assert [part["boxes"][0][0] for part in parts] == [0, 4]


def test_find_returns_manual_appearance(library, first_ids, second_ids):
    library.call("add_appearance", source="/v/one.mp4", name="Grace", start_s=40, end_s=45)
    [time_range] = library.call("find", people=["Grace"])["ranges"]
    assert (time_range["path"], time_range["start_s"], time_range["end_s"]) == ("/v/one.mp4", 40, 45)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"start_s": 5, "end_s": 2}, "end_s=2.0 must be at least start_s=5.0"),
        ({"end_s": 61}, "end_s=61.0 exceeds the duration of /v/one.mp4, 60.00 s"),
        ({"box": [0.5, 0.5, 0.0, 0.1]}, "box=[0.5, 0.5, 0.0, 0.1] must have a positive width and height"),
    ],
)
def test_add_appearance_error_names_field_and_value(library, first_ids, fields, expected):
    with pytest.raises(BadRequestError) as raised:
        library.call("add_appearance", source=1, name="Grace", **fields)
    assert str(raised.value) == expected


@pytest.mark.parametrize("op", CORRECTION_FACTORIES)
def test_undo_restores_previous_state(library, first_ids, second_ids, op):
    library.call("tag", track=first_ids[0], name="Ada")
    library.call("tag", track=second_ids[0], name="Grace")
    initial_state = get_state(library)
    library.call(op, **CORRECTION_FACTORIES[op](first_ids, second_ids))
    assert get_state(library) != initial_state
    assert library.call("undo")["undone"] == op
    assert get_state(library) == initial_state


def test_undo_fails_without_active_answer(library, first_ids):
    library.call("skip", track=first_ids[0])
    library.call("undo")
    with pytest.raises(NotFoundError):
        library.call("undo")


def draw_correction(rng, track_ids):
    """Return the operation and fields of a random correction, which may be invalid."""
    first_ids, second_ids = (rng.permutation(track_ids).tolist() for _ in range(2))
    op = rng.choice([*CORRECTION_FACTORIES, "same", "label", "label"]).item()
    name = rng.choice(["Ada", "Grace"]).item()
    if op == "label":
        return "tag", {"track": first_ids[0], "name": name}
    return op, {"tracks": first_ids[:2]} if op == "same" else CORRECTION_FACTORIES[op](first_ids, second_ids)


@pytest.mark.parametrize("seed", range(4))
def test_random_corrections_survive_learner_reload_and_undo(service, seed):
    library = LibraryBuilder(service, seed)
    track_ids = []
    for index in range(3):
        track_ids += library.add_single_person_video(f"/v/{index}.mp4", library.create_identity(), 5)
    initial_state, answer_count = get_state(library), 0
    for _ in range(25):
        op, fields = draw_correction(library.rng, track_ids)
        with suppress(BadRequestError, ConflictError, NotFoundError):
            library.call(op, **fields)
            answer_count += 1
    assert answer_count > 10

    def get_user_labels():
        return [(track_id, name) for track_id, name, named_by in get_predictions(library) if named_by == "answer"]

    user_labels = get_user_labels()
    service.context.predictor.unload_learner()
    library.call("questions")
    assert get_user_labels() == user_labels
    for _ in range(answer_count):
        library.call("undo")
    assert get_state(library) == initial_state
    assert library.call("check")["problems"] == []


def predict_cooccurring_look_alikes(service):
    """Label one track of each of two similar people who co-occur in 8 shots, and return the names of all tracks."""
    library = LibraryBuilder(service)
    first = library.create_identity()
    second = library.create_identity(first, 0.9)
    tracks = [
        library.create_track(identity, 3 * index, 3 * index + 2, left)
        for index in range(8)
        for identity, left in ((first, 0.1), (second, 0.6))
    ]
    track_ids = library.add_source("/v/twins.mp4", tracks)
    library.call("tag", track=track_ids[0], name="Ada")
    library.call("tag", track=track_ids[1], name="Grace")
    return library.get_names(track_ids)


def test_cooccurrence_constraints_separate_look_alikes(service):
    assert predict_cooccurring_look_alikes(service) == ["Ada", "Grace"] * 8


def test_look_alikes_are_confused_without_constraints(service, tmp_path):
    (tmp_path / "unconstrained").mkdir()
    settings = service.settings.model_copy(update={"library": tmp_path / "unconstrained", "constraints": False})
    with closing(Service(settings)) as unconstrained_service:
        assert predict_cooccurring_look_alikes(unconstrained_service) != ["Ada", "Grace"] * 8


def test_person_with_two_clusters_is_recognized_in_both(library):
    child, adult = library.create_identity(), library.create_identity()
    library.call("tag", track=library.add_single_person_video("/v/1990.mp4", child, 3)[0], name="Ada")
    library.call("tag", track=library.add_single_person_video("/v/2020.mp4", adult, 3)[0], name="Ada")
    new_ids = library.add_single_person_video("/v/1991.mp4", child, 2)
    new_ids += library.add_single_person_video("/v/2021.mp4", adult, 2)
    assert library.get_names(new_ids) == ["Ada"] * 4


def test_worth_asking_is_false_when_only_single_tracks_remain(library):
    track_ids = library.add_single_person_video("/v/a.mp4", library.create_identity(), 5)
    library.add_source("/v/b.jpg", [library.create_track(library.create_identity())], 0)
    assert library.call("questions")["worth_asking"]
    library.call("tag", track=track_ids[0], name="Ada")
    reply = library.call("questions")
    assert reply["questions"] and not reply["worth_asking"]


@pytest.mark.parametrize(
    ("kind", "gain", "hinted_count", "expected"),
    [
        ("confirm", 1.0, 0, False),
        ("confirm", 3.0, 0, True),
        ("confirm", 0.2, 1, False),
        ("confirm", 0.2, 2, True),
        ("recheck", 1.0, 0, True),
    ],
)
def test_worth_asking_depends_on_the_tracks_that_an_answer_affects(library, kind, gain, hinted_count, expected):
    track_ids = library.add_single_person_video("/v/a.mp4", library.create_identity(), 5)
    library.call("tag", track=track_ids[-1], name="Ada")
    with library.context.database.transaction() as tx:
        tx.execute("UPDATE tracks SET named_by = ? WHERE id <= ?", NamedBy.HINT, hinted_count)
        questions.replace_open_questions(tx, [LabelQuery(track_ids[0], kind, gain, ())])
    assert library.call("status")["worth_asking"] == expected
