"""The selection of questions for one request."""

from contextlib import closing

import pytest

from streamer.errors import NotFoundError
from streamer.library import source_states
from streamer.service import questions
from streamer.service.dispatcher import Service
from tests.support.synthetic import LibraryBuilder


def list_asked_ids(library, limit=10, **fields):
    return [question["track"] for question in library.call("questions", limit=limit, **fields)["questions"]]


@pytest.mark.parametrize("learner", ["openset", "gp", "nullcat"])
def test_source_ranks_by_gain_within_source(service, tmp_path, learner):
    (tmp_path / learner).mkdir()
    settings = service.settings.model_copy(update={"library": tmp_path / learner, "learner": learner})
    with closing(Service(settings)) as learner_service:
        library = LibraryBuilder(learner_service)
        identities = [library.create_identity() for _ in range(6)]
        for index, identity in enumerate(identities):
            library.add_single_person_video(f"/large/{index}.mp4", identity, 6)
        [common_id] = library.add_single_person_video("/small/common.mp4", identities[0], 1)
        local_ids = library.add_single_person_video("/small/local.mp4", library.create_identity(), 3)
        assert set(list_asked_ids(library, 5)).isdisjoint(local_ids)
        first, second = library.call("questions", limit=10, source="/small")["questions"]
        assert first["track"] in local_ids and second["track"] == common_id
        assert (first["gain"], second["gain"]) == pytest.approx((3, 1), abs=0.1)


def test_source_accepts_id_path_and_copy(library):
    library.add_single_person_video("/v/a.mp4", library.create_identity(), 5)
    [track_id] = library.add_single_person_video("/v/b.mp4", library.create_identity(), 1)
    library.add_copy("/copies/b.mp4", "/v/b.mp4")
    for source in (2, "/v/b.mp4", 3, "/copies"):
        assert list_asked_ids(library, source=source) == [track_id]
    for source in (9, "/v/b"):
        with pytest.raises(NotFoundError):
            library.call("questions", source=source)


def test_source_limits_rechecks_and_worth_asking(library):
    track_ids = library.add_single_person_video("/v/a.mp4", library.create_identity(), 8)
    [single_id] = library.add_single_person_video("/v/b.mp4", library.create_identity(), 1)
    library.call("tag", tracks=track_ids[:3], name="Ada")
    library.call("tag", track=track_ids[3], name="Grace")
    assert library.call("questions", source="/v/a.mp4")["questions"][0]["kind"] == "recheck"
    assert library.call("questions", source="/v/a.mp4")["worth_asking"]
    assert list_asked_ids(library, source="/v/b.mp4") == [single_id]
    assert not library.call("questions", source="/v/b.mp4")["worth_asking"]


def add_groups(library, sizes):
    return [
        library.add_single_person_video(f"/v/{index}.mp4", library.create_identity(), size)
        for index, size in enumerate(sizes)
    ]


def list_asked_groups(library, groups, limit=1, **fields):
    asked_ids = list_asked_ids(library, limit, **fields)
    return [index for track_id in asked_ids for index, track_ids in enumerate(groups) if track_id in track_ids]


def test_named_clients_get_different_groups_until_lease_expires(library, monkeypatch):
    groups = add_groups(library, [4, 3, 2])
    assert list_asked_groups(library, groups, client="Ann") == [0]
    assert list_asked_groups(library, groups, 5, client="Bob") == [1, 2]
    assert list_asked_groups(library, groups, client="Ann", source="/v/0.mp4") == [0]
    assert list_asked_groups(library, groups) == [0]
    reply = library.call("questions", client="Cy")
    assert (reply["questions"], reply["reserved"]) == ([], 3)
    monkeypatch.setattr(questions, "LEASE_DURATION_S", 0)
    assert list_asked_groups(library, groups, client="Ann") == [0]
    assert list_asked_groups(library, groups, client="Cy") == [0]


def test_client_without_hold_releases_its_questions(library):
    groups = add_groups(library, [4, 3])
    assert list_asked_groups(library, groups, client="Ann") == [0]
    assert list_asked_groups(library, groups, client="Ann", hold=False) == [0]
    assert list_asked_groups(library, groups, client="Bob") == [0]


def test_ignored_group_is_listed_as_stranger_until_reinstated(library):
    groups = add_groups(library, [4, 3, 2])
    library.call("ignore", tracks=[groups[1][0], groups[2][0]])
    rows = library.call("people", unnamed=True)["people"]
    assert [(row["tracks"], row["stranger"]) for row in rows] == [(4, False), (3, True), (2, True)]
    group_id = rows[1]["group"]
    assert library.call("people", unnamed=True, group=group_id)["people"] == [rows[1]]
    assert [row["track"] for row in library.call("dismissed", group=group_id)["tracks"]] == groups[1][:1]
    library.call("reinstate", track=groups[1][0])
    assert [row["stranger"] for row in library.call("people", unnamed=True)["people"]] == [False, False, True]


def test_skip_rotates_through_groups(library):
    groups, asked_groups, asked_ids = add_groups(library, [6, 3]), [], []
    for _ in range(4):
        asked_groups += list_asked_groups(library, groups)
        asked_ids += list_asked_ids(library, 1)
        library.call("skip", track=asked_ids[-1])
    assert asked_groups == [0, 1, 0, 1] and len(set(asked_ids)) == 4


def test_skipped_group_returns_after_other_answers(library):
    groups = add_groups(library, [6] + [2] * 7)
    library.call("skip", track=groups[0][0], client="Ann")
    assert list_asked_groups(library, groups, client="Bob") == [0]
    for _ in range(questions.SKIP_DEFERRAL_ANSWERS):
        [track_id] = list_asked_ids(library, 1)
        assert track_id not in groups[0]
        library.call("ignore", track=track_id)
    assert list_asked_groups(library, groups) == [0]


def test_not_a_face_stops_questions_about_its_unnamed_group(library):
    poster = library.create_identity()
    groups = [*add_groups(library, [2]), library.add_single_person_video("/w/poster.mp4", poster, 5)]
    assert library.call("not_a_face", track=groups[1][0])["tracks"] == groups[1][:1]
    groups[1] += library.add_single_person_video("/w/later.mp4", poster, 3)
    assert list_asked_groups(library, groups, 5) == [0]
    library.call("undo")
    assert list_asked_groups(library, groups, 5) == [1, 0]


def test_unnamed_people_counts_groups_that_are_left(library):
    groups = add_groups(library, [2] * 8)
    library.call("tag", track=groups[0][0], name="Ada")
    library.call("ignore", track=groups[1][0])
    assert library.call("questions")["unnamed_people"] == library.call("status")["unnamed_people"] == 6
    assert library.call("questions", source="/v/2.mp4")["unnamed_people"] == 1


def test_worth_asking_stays_true_while_files_await_indexing(library):
    library.call("tag", track=add_groups(library, [3, 1])[0][0], name="Ada")
    assert not library.call("questions")["worth_asking"]
    with library.context.database.transaction() as tx:
        source_states.create_source(tx, "/v/queued.mp4", "video", "queued")
    assert library.call("questions")["worth_asking"] and library.call("status")["worth_asking"]
