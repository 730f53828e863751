"""The lifecycle of a name: declaring, renaming, removing its last answer, and forgetting."""

import itertools

import pytest

from streamer.errors import ConflictError, NotFoundError


def add_video(library, path, track_count):
    return library.add_single_person_video(path, library.create_identity(), track_count)


@pytest.fixture
def hinted_ids(library):
    """The tracks of six videos whose file names contain the name of the person in them."""
    identity = library.create_identity()
    paths = [f"/v/Zelda Quux {index}.mp4" for index in range(6)]
    return [track_id for path in paths for track_id in library.add_single_person_video(path, identity, 3)]


@pytest.mark.parametrize(
    ("stored_name", "new_name"), list(itertools.permutations(["Vincent van Gogh", "van Gogh, Vincent"]))
)
def test_add_people_matches_surname_first_form(service, stored_name, new_name):
    service.call("add_people", names=[stored_name])
    assert service.call("add_people", names=[new_name])["names"] == service.call("names")["names"] == [stored_name]


def test_rename_keeps_labels_from_hints(library, hinted_ids):
    library.call("add_people", names=["Zelda Quux"])
    library.call("rename", name="Zelda Quux", to="Mum")
    assert library.call("add_people", names=["Zelda Quux"])["names"] == ["Mum"]
    assert set(library.get_names(hinted_ids)) == {"Mum"}
    library.call("undo")
    assert set(library.get_names(hinted_ids)) == {"Zelda Quux"}
    assert library.call("names")["names"] == ["Zelda Quux"]


def test_former_name_can_label_another_person(library):
    [first_id], [second_id] = (add_video(library, f"/v/{index}.mp4", 1) for index in range(2))
    library.call("tag", track=first_id, name="Grace")
    library.call("rename", name="Grace", to="Ada")
    library.call("tag", track=second_id, name="Grace")
    assert library.get_names([first_id, second_id]) == ["Ada", "Grace"]
    library.call("undo")
    library.call("undo")
    assert library.get_names([first_id, second_id]) == ["Grace", None]


def test_removing_only_answer_keeps_name_on_other_tracks(library, hinted_ids):
    library.call("tag", track=hinted_ids[0], name="Zelda Quux")
    expected = {track["id"]: track["person"] for track in library.call("tracks")["tracks"] if track["source"] != 1}
    library.call("remove", source=1)
    assert library.get_names() == expected and "Zelda Quux" in expected.values()
    assert library.call("names")["names"] == ["Zelda Quux"]


def test_forget_leaves_no_data_on_disk(library, service):
    forgotten_ids, kept_ids = add_video(library, "/v/one.mp4", 6), add_video(library, "/v/two.mp4", 4)
    library.call("tag", track=forgotten_ids[0], name="Zyxwv Qponm")
    library.call("rename", name="Zyxwv Qponm", to="Zyxwv Lkjih")
    library.call("tag", track=kept_ids[0], name="Grace")
    patterns = [b"Zyxwv", b"zyxwv"]
    with service.context.database.transaction() as tx:
        for column, table in [("jpeg", "crops"), ("embedding", "face_embeddings"), ("vector", "features")]:
            blobs = tx.fetch_column(f"SELECT {column} FROM {table} WHERE track_id IN {tuple(forgotten_ids)}")
            patterns += [blob[:32] for blob in blobs]

    def find_patterns_on_disk():
        content = b"".join(path.read_bytes() for path in service.settings.library.rglob("*") if path.is_file())
        return [pattern for pattern in patterns if pattern in content]

    assert find_patterns_on_disk() == patterns
    assert library.call("forget", name="zyxwv lkjih")["tracks"] == 6
    assert find_patterns_on_disk() == []
    assert library.get_names() == dict.fromkeys(kept_ids, "Grace")


def test_forget_deletes_ancestor_of_split_track(library):
    [track_id] = add_video(library, "/v/a.mp4", 1)
    library.call("tag", tracks=library.call("split_track", track=track_id, time_s=1.0)["tracks"], name="Ada")
    library.call("forget", name="Ada")
    with library.context.database.transaction() as tx:
        assert tx.fetch_int("SELECT count(*) FROM crops") == 0
    with pytest.raises(ConflictError, match="eras"):
        library.call("undo")


def test_forget_keeps_annotations_of_other_people(library):
    ada_ids, bob_ids = (add_video(library, f"/v/{index}.mp4", 3) for index in range(2))
    library.call("tag", track=ada_ids[0], name="Ada")
    library.call("tag", track=bob_ids[0], name="Bob")
    library.call("reject", tracks=[ada_ids[1], bob_ids[1]])
    library.call("forget", name="Ada")
    assert library.get_names(bob_ids[:2]) == ["Bob", None]


def test_forget_rejects_name_from_before_rename(library):
    track_ids = add_video(library, "/v/a.mp4", 1)
    library.call("tag", tracks=track_ids, name="Grace")
    library.call("rename", name="Grace", to="Ada")
    with pytest.raises(NotFoundError, match="Grace was renamed to Ada"):
        library.call("forget", name="Grace")
    assert library.get_names(track_ids) == ["Ada"]


def test_forget_accepts_merged_name(library):
    for index, name in enumerate(["Ada", "Lady Lovelace"]):
        library.call("tag", tracks=add_video(library, f"/v/{index}.mp4", 1), name=name)
    library.call("merge", name="Lady Lovelace", into="Ada")
    assert library.call("forget", name="Lady Lovelace")["tracks"] == 2
