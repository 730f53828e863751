"""Authors, undo by id, redo, contradictions, reinstated tracks and names without appearances."""

import time
from contextlib import suppress

import pytest

from streamer.errors import BadRequestError, ConflictError, NotFoundError
from tests.service.test_answers import CORRECTION_FACTORIES, draw_correction
from tests.support.synthetic import LibraryBuilder


@pytest.fixture
def groups(library):
    """Four tracks for each of three people."""
    return [library.add_single_person_video(f"/v/{index}.mp4", library.create_identity(), 4) for index in range(3)]


@pytest.fixture
def named_groups(library, groups):
    for track_ids, name in zip(groups[:2], ["Ada", "Grace"], strict=True):
        library.call("tag", track=track_ids[0], name=name)
    return groups


def get_state(library):
    """Return the appearances and names, without the track ids that a redo changes."""
    rows = library.call("tracks")["tracks"]
    appearances = sorted((row["source"], row["start_s"], row["end_s"], row["person"] or "") for row in rows)
    return appearances, list_names(library)


def list_names(library):
    return library.call("names")["names"]


def list_entries(library, **filters):
    return library.call("history", **filters)["answers"]


def test_history_lists_author_time_and_state(library, groups):
    start_s = time.time()
    library.call("tag", track=groups[0][0], name="Ada", client="Ann")
    library.call("ignore", tracks=groups[1], client="Bob")
    library.call("rename", name="Ada", to="Augusta")
    library.call("undo", answer=2, client="Ann")
    entries = list_entries(library)
    assert [(entry["op"], entry["client"], entry["state"], entry["name"], entry["to"]) for entry in entries] == [
        ("rename", None, "active", "Ada", "Augusta"),
        ("ignore", "Bob", "undone", None, None),
        ("tag", "Ann", "active", "Augusta", None),
    ]
    assert (entries[1]["tracks"], entries[1]["undone_by"]) == (groups[1], "Ann")
    assert all(start_s - 0.001 <= entry["time_s"] <= time.time() + 0.001 for entry in entries)
    filters = {"by": "bob"}, {"kind": "rename"}, {"track": groups[0][0]}, {"person": "Augusta"}, {"after": 2}
    actual_ids = [[entry["answer"] for entry in list_entries(library, **fields)] for fields in filters]
    assert actual_ids == [[2], [3], [1], [3, 1], [1]]
    assert [library.call("history", limit=limit)["next"] for limit in (2, 3)] == [2, None]


def test_named_client_undoes_and_redoes_only_its_own_answers(library, groups):
    library.call("tag", track=groups[0][0], name="Ada", client="Ann")
    library.call("tag", track=groups[1][0], name="Grace", client="Bob")
    assert library.call("undo", client="Ann")["name"] == "Ada"
    for op, client in (("undo", "Ann"), ("redo", "Bob")):
        with pytest.raises(NotFoundError):
            library.call(op, client=client)
    assert library.call("undo")["name"] == "Grace"
    assert library.call("redo", client="Ann")["name"] == "Ada"
    assert list_names(library) == ["Ada"]


@pytest.mark.parametrize("op", CORRECTION_FACTORIES)
def test_undo_by_id_and_redo_keep_later_answers(library, named_groups, op):
    answer_id = library.call(op, **CORRECTION_FACTORIES[op](*named_groups[:2]))["answer"]
    library.call("tag", track=named_groups[2][0], name="Joan")
    expected = get_state(library)
    assert library.call("undo", answer=answer_id)["undone"] == op
    assert list(library.get_names().values()) == ["Ada"] * 4 + ["Grace"] * 4 + ["Joan"] * 4
    with pytest.raises(ConflictError, match="already undone"):
        library.call("undo", answer=answer_id)
    assert library.call("redo", answer=answer_id)["redone"] == op
    assert get_state(library) == expected
    with pytest.raises(ConflictError, match="redone"):
        library.call("redo", answer=answer_id)


@pytest.mark.parametrize("seed", range(5))
def test_undo_and_redo_revisit_every_state(service, seed):
    library = LibraryBuilder(service, seed)
    for index in range(3):
        library.add_single_person_video(f"/v/{index}.mp4", library.create_identity(), 5)

    def get_answered_state():
        rows = library.call("tracks")["tracks"]
        return sorted(
            (row["source"], row["start_s"], row["end_s"], row["person"] if row["named_by"] == "answer" else "")
            for row in rows
        ), list_names(library)

    states = [get_answered_state()]
    for _ in range(25):
        op, fields = draw_correction(library.rng, list(library.get_names()))
        with suppress(BadRequestError, ConflictError, NotFoundError):
            library.call(op, **fields)
            states.append(get_answered_state())
    assert len(states) > 10
    for op, expected_states in (("undo", states[-2::-1]), ("redo", states[1:]), ("undo", states[-2::-1])):
        for expected in expected_states:
            library.call(op)
            assert get_answered_state() == expected
    assert library.call("status")["answers"] == 0


def test_new_answer_ends_redo(library, named_groups):
    library.call("undo")
    library.call("skip", track=named_groups[2][0])
    with pytest.raises(NotFoundError):
        library.call("redo")


def test_undo_is_refused_while_a_later_answer_depends_on_it(library, named_groups):
    split = library.call("split_track", track=named_groups[2][0], time_s=1.0)
    library.call("tag", track=split["tracks"][1], name="Joan")
    rename = library.call("rename", name="Ada", to="Augusta")
    library.call("tag", track=named_groups[2][1], name="Ada")
    expected = get_state(library)
    for answer_id in split["answer"], rename["answer"]:
        with pytest.raises(ConflictError, match=f"undo {answer_id + 1} first"):
            library.call("undo", answer=answer_id)
    assert get_state(library) == expected


@pytest.mark.parametrize(("op", "fields"), [("tag", {"name": "Grace"}), ("split_person", {"name": "Grace"})])
def test_merged_name_on_its_former_track_reverses_merge(library, named_groups, op, fields):
    merge_id = library.call("merge", name="Grace", into="Ada")["answer"]
    library.call("tag", track=named_groups[2][0], name="Grace")
    merged_state = get_state(library)
    assert set(library.get_names().values()) == {"Ada"}
    reply = library.call(op, track=named_groups[1][2], **fields)
    assert [(entry["answer"], entry["to"]) for entry in reply["contradicts"]] == [(merge_id, "Ada")]
    expected_names = ["Ada"] * 4 + ["Grace"] * 4 + ["Ada"] * 4
    assert list(library.get_names().values()) == expected_names
    library.call("undo")
    assert get_state(library) == merged_state
    library.call("redo")
    assert list(library.get_names().values()) == expected_names


# Each is (first answer, second answer, whether they contradict). The numbers index the groups' first tracks.
ANSWER_PAIRS = [
    (("tag", [2], "Ada"), ("tag", [2], "Grace"), True),
    (("tag", [2], "Ada"), ("tag", [2], "ada"), False),
    (("tag", [2], "Ada"), ("reject", [2], "Ada"), True),
    (("tag", [2], "Ada"), ("reject", [2], "Grace"), False),
    (("reject", [2], "Ada"), ("tag", [2], "Ada"), True),
    (("tag", [2], "Ada"), ("ignore", [2], None), True),
    (("tag", [2], "Ada"), ("not_a_face", [2], None), True),
    (("ignore", [2], None), ("tag", [2], "Ada"), True),
    (("skip", [2], None), ("tag", [2], "Ada"), False),
    (("same", [0, 2], None), ("different", [2, 0], None), True),
    (("different", [0, 2], None), ("same", [0, 2], None), True),
    (("different", [0, 2], None), ("tag", [2], "Ada"), True),
    (("same", [0, 2], None), ("tag", [2], "Grace"), True),
    (("same", [0, 2], None), ("tag", [2], "Ada"), False),
    (("tag", [2], "Grace"), ("same", [0, 2], None), True),
]


def test_reply_lists_contradicted_answers(library, named_groups):
    for *answers, expected in ANSWER_PAIRS:
        first, second = (
            library.call(
                op,
                tracks=[named_groups[index][0] for index in indices],
                client=client,
                **{"name": name} if name else {},
            )
            for (op, indices, name), client in zip(answers, ["Ann", "Bob"], strict=True)
        )
        contradicted = [(entry["answer"], entry["client"]) for entry in second["contradicts"] if entry["client"]]
        assert contradicted == [(first["answer"], "Ann")] * expected, answers
        library.call("undo")
        library.call("undo")


def test_merge_contradicts_answer_that_separated_the_people(library, named_groups):
    answer_id = library.call("different", tracks=[named_groups[0][0], named_groups[1][0]])["answer"]
    assert [entry["answer"] for entry in library.call("merge", name="Ada", into="Grace")["contradicts"]] == [answer_id]


def test_review_is_one_answer(library, named_groups):
    initial_state, track_ids = get_state(library), named_groups[0]
    library.call("review", name="Ada", confirm=[track_ids[1], named_groups[2][0]], reject=[track_ids[2]])
    assert library.get_names(track_ids + named_groups[2]) == ["Ada", "Ada", None] + ["Ada"] * 5
    assert library.call("undo")["undone"] == "review"
    assert get_state(library) == initial_state
    for fields in {}, {"confirm": [1], "reject": [1]}:
        with pytest.raises(BadRequestError, match="confirm"):
            library.call("review", name="Ada", **fields)


def test_reinstate_reverts_single_tracks(library, named_groups):
    ada_ids, _, other_ids = named_groups
    library.call("not_a_face", tracks=other_ids[:2], client="Ann")
    library.call("ignore", track=ada_ids[0])
    library.call("split_track", track=ada_ids[1], time_s=4.0)

    def list_dismissed(**filters):
        return [(row["track"], row["op"], row["client"]) for row in library.call("dismissed", **filters)["tracks"]]

    expected = [(ada_ids[0], "ignore", None), (other_ids[0], "not_a_face", "Ann"), (other_ids[1], "not_a_face", "Ann")]
    assert list_dismissed() == expected and list_dismissed(kind="ignore") == expected[:1]
    assert library.call("reinstate", tracks=[ada_ids[0], other_ids[0]])["tracks"] == [ada_ids[0], other_ids[0]]
    assert list_dismissed() == expected[2:]
    assert library.get_names([ada_ids[0], other_ids[0]]) == ["Ada", None]
    assert library.call("questions")["questions"][0]["track"] in other_ids
    with pytest.raises(NotFoundError, match="neither hidden"):
        library.call("reinstate", track=ada_ids[1])
    library.call("undo")
    assert list_dismissed() == expected


@pytest.mark.parametrize(
    ("op", "fields"), [("tag", {"name": "Ada"}), ("reject", {}), ("ignore", {}), ("not_a_face", {})]
)
@pytest.mark.parametrize("is_renamed", [False, True])
def test_name_without_appearance_is_unknown_unless_declared(library, groups, op, fields, is_renamed):
    library.call("add_people", names=["Grace"])
    library.call("tag", track=groups[0][0], name="Typo")
    library.call("tag", track=groups[1][0], name="Grace")
    if is_renamed:
        library.call("rename", name="Typo", to="Tyop")
    expected = get_state(library)
    library.call(op, tracks=[groups[0][0], groups[1][0]], **fields)
    assert list_names(library) == [person["name"] for person in library.call("people")["people"]]
    assert set(list_names(library)) - {"Ada"} == {"Grace"}
    library.call("undo")
    assert get_state(library) == expected


def test_name_without_appearance_is_free_for_rename(library, groups):
    library.call("tag", track=groups[0][0], name="Ada")
    expected = get_state(library)
    library.call("tag", track=groups[0][0], name="Grace")
    library.call("rename", name="Grace", to="Ada")
    assert get_state(library) == expected
    library.call("undo")
    assert list_names(library) == ["Grace"]
    library.call("undo")
    assert get_state(library) == expected


def test_unnamed_track_is_not_in_the_group_of_a_person(library, named_groups):
    track_id = named_groups[0][1]
    library.call("ignore", track=track_id)
    [track] = library.call("tracks", track=track_id)["tracks"]
    group_ids = [row["id"] for row in library.call("tracks", group=track["group"])["tracks"]]
    assert group_ids == [track_id]
    library.call("tag", tracks=group_ids, name="Joan")
    assert library.get_names(named_groups[0]) == ["Ada", "Joan", "Ada", "Ada"]


ERASURES = [("forget", {"name": "Grace"}), ("remove", {"source": 2}), ("remove", {"source": 3})]


@pytest.mark.parametrize(("op", "fields"), ERASURES)
def test_undo_after_erasure_reverts_nothing_unless_given_an_id(library, named_groups, op, fields):
    library.call(op, **fields)
    for _ in range(2):
        with pytest.raises(ConflictError, match="erasure"):
            library.call("undo")
    assert (list_entries(library)[0]["op"], list_entries(library)[0]["state"]) == (op, "final")
    assert library.call("undo", answer=1)["name"] == "Ada"


def test_erasure_by_colleague_stops_undo_only_at_an_erased_answer(library, groups):
    for track_ids, name, client in zip(groups, ["Ada", "Grace", "Joan"], ["Ann", "Ann", "Bob"], strict=True):
        library.call("tag", track=track_ids[0], name=name, client=client)
    library.call("forget", name="Grace", client="Cy")
    with pytest.raises(ConflictError, match="erased"):
        library.call("undo", client="Ann")
    assert library.call("undo", client="Bob")["name"] == "Joan"
    assert list_names(library) == ["Ada"] and library.call("status")["answers"] == 1
