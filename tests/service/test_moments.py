"""The files of one capture count once, and unrelated files with the same stem count separately."""

import pytest

from streamer.indexing.captures import CaptureUpdate, store_capture
from streamer.library import source_states, sources
from streamer.library.observations import get_observations
from streamer.media.dates import DateCandidate, DateOrigin
from streamer.media.types import CaptureTags

NOON, NOON_IN_UTC, NEXT_YEAR = "2020-06-01T12:00:00", "2020-06-01T10:00:01Z", "2021-06-01T12:00:00"


def add_file(library, name, identities, date=NOON, identifier=None, duration_s=None, exposure_key=None):
    """Store `/p/name` with one track per identity, or with the given tracks, and return their ids."""
    path = f"/p/{name}"
    duration_s = duration_s or (3.0 if name.lower().endswith((".mov", ".mp4")) else 0.0)
    tracks = [
        identity if hasattr(identity, "boxes") else library.create_track(identity, 0, duration_s, 0.1 + 0.3 * index)
        for index, identity in enumerate(identities)
    ]
    track_ids = library.add_source(path, tracks, duration_s)
    tags = CaptureTags([DateCandidate(DateOrigin.EXIF, date)] if date else [], identifier, exposure_key)
    with library.context.database.transaction() as tx:
        store_capture(tx, library.context.predictor, sources.get_source(tx, path).id, CaptureUpdate([path], [], tags))
    library.get_names()  # Updates the predictions, as the daemon does between two files.
    return track_ids


def find_names(library, people=("Ada",), **fields):
    ranges = library.call("find", people=list(people), **fields)["ranges"]
    return [time_range["path"].removeprefix("/p/") for time_range in ranges]


def get_totals(library, name):
    [person] = [person for person in library.call("people")["people"] if person["name"] == name]
    return person["sources"], person["screen_time_s"]


def list_learned_ids(library, track_ids):
    with library.context.database.transaction() as tx:
        return get_observations(tx, track_ids).track_ids.tolist()


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("preferred", "secondary"),
    [
        (("IMG_0001.HEIC", NOON), ("IMG_0001.MOV", NOON_IN_UTC)),
        (("IMG_0001.JPG", None), ("img_0001.mov", None, "A")),
        (("beach.jpg", None, "A"), ("other/B_3.mov", None, "A")),
        (("DSC_1.JPG", NOON), ("DSC_1.NEF", NOON)),
        (("JPG/DSC_1.jpg", NOON), ("RAW/DSC_1.dng", NOON)),
        (("IMG_0001.HEIC", NOON), ("IMG_E0001.JPG", NOON)),
        (("a(1).jpg", None), ("a-bearbeitet(1).jpg", None)),
        (("a-Edit-2.tif", NOON), ("a.cr2", NOON)),
        (("a.jpg", NOON), ("a~2.jpg", NOON)),
    ],
)
def test_moment_counts_once_in_any_order(library, order, preferred, secondary):
    ada = library.create_identity()
    ids = [add_file(library, name, [ada], *tags)[0] for name, *tags in (preferred, secondary)[::order]]
    assert len(list_learned_ids(library, ids)) == 1
    assert len(library.call("questions")["questions"]) == 1
    library.call("tag", track=ids[0], name="Ada")
    assert library.get_names(ids) == ["Ada", "Ada"]
    assert find_names(library) == find_names(library, mode="any") == find_names(library, mode="only") == [preferred[0]]
    assert get_totals(library, "Ada") == (1, 0)
    assert find_names(library, source=f"/p/{secondary[0]}") == [secondary[0]]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (("IMG_0001.JPG", NOON), ("IMG_0001.MOV", NEXT_YEAR, "A")),
        (("IMG_0001.JPG", NOON, "A"), ("IMG_0001.MOV", NOON, "B")),
        (("IMG_0001.JPG", None), ("IMG_0001.MOV", None)),
        (("IMG_0001.JPG", NOON), ("IMG_0001.MOV", NOON, None, 60.0)),
        (("party.jpg", NOON), ("party.mp4", NOON)),
        (("DSC_1.JPG", NOON), ("DSC_1.NEF", NEXT_YEAR)),
        (("IMG_0001.JPG", NOON), ("IMG_E0001.JPG", NEXT_YEAR)),
        (("1.jpg", None), ("1.png", None)),
        (("a/1.jpg", NOON), ("b/1.jpg", NOON)),
    ],
)
def test_unrelated_files_with_one_stem_stay_separate(library, first, second):
    ada = library.create_identity()
    ids = [add_file(library, name, [ada], *tags)[0] for name, *tags in (first, second)]
    library.call("tag", tracks=ids, name="Ada")
    assert find_names(library) == [first[0], second[0]]
    assert list_learned_ids(library, ids) == ids


def test_undated_files_with_the_same_picture_are_one_moment(library):
    track = library.create_track(library.create_identity())
    ids = [add_file(library, name, [track], None)[0] for name in ("1.dng", "1.jpg")]
    library.call("tag", tracks=ids, name="Ada")
    assert (find_names(library), len(list_learned_ids(library, ids))) == (["1.jpg"], 1)


def test_renamed_copy_joins_the_exposure_only_if_it_has_the_same_picture(library):
    ada = library.create_identity()
    track = library.create_track(ada)
    faces = {"a/DSC_1 (1).jpg": track, "a/DSC_1.jpg": track, "export/beach.jpg": track, "other_camera/DSC_7.jpg": ada}
    ids = [add_file(library, name, [face], exposure_key=f"D90 {NOON}")[0] for name, face in faces.items()]
    library.call("tag", tracks=ids, name="Ada")
    assert find_names(library) == ["a/DSC_1.jpg", "other_camera/DSC_7.jpg"]


@pytest.fixture
def live_photo_ids(library):
    """The tracks of Ada in a still, and of Ada and Ben in its movie. Only the movie's are tagged."""
    ada, ben = library.create_identity(), library.create_identity()
    ids = add_file(library, "a.heic", [ada], NOON, "A") + add_file(library, "a.mov", [ada, ben])
    library.call("tag", track=ids[1], name="Ada")
    library.call("tag", track=ids[2], name="Ben")
    return ids


@pytest.mark.usefixtures("live_photo_ids")
def test_person_in_secondary_file_only_is_found(library):
    assert find_names(library) == ["a.heic"]
    for people, mode in (["Ben"], "all"), (["Ada", "Ben"], "all"), (["Ada", "Ben"], "any"):
        assert find_names(library, people, mode=mode) == ["a.mov"]
    assert find_names(library, ["Ben"], mode="none") == []
    assert (get_totals(library, "Ada"), get_totals(library, "Ben")) == (
        (1, 0),
        (1, 3.04),
    )  # The last frame lasts 40 ms.
    assert library.call("together")["pairs"] == [{"people": ["Ada", "Ben"], "together_s": 3.04, "sources": 1}]


def test_correction_of_duplicate_applies_to_it_alone_until_undone(library, live_photo_ids):
    library.call("tag", track=live_photo_ids[0], name="Cy")
    assert library.get_names(live_photo_ids) == ["Cy", "Ada", "Ben"]
    library.call("undo")
    assert library.get_names(live_photo_ids) == ["Ada", "Ada", "Ben"]
    assert list_learned_ids(library, live_photo_ids) == live_photo_ids[1:]


@pytest.mark.usefixtures("live_photo_ids")
def test_missing_file_yields_to_the_other_and_is_marked_if_both_are_missing(library):
    for name, expected in ("a.heic", ("/p/a.mov", False)), ("a.mov", ("/p/a.heic", True)):
        with library.context.database.transaction() as tx:
            source_states.mark_missing(tx, sources.get_source(tx, f"/p/{name}").id)
        [time_range] = library.call("find", people=["Ada"])["ranges"]
        assert (time_range["path"], time_range["missing"]) == expected


def test_duplicate_reaches_the_learner_when_its_original_is_removed(library):
    ada = library.create_identity()
    library.call("tag", tracks=library.add_single_person_video("/q/b.mp4", ada, 3), name="Ada")
    ids = add_file(library, "a.heic", [ada], NOON, "A") + add_file(library, "a.mov", [ada])
    library.call("remove", source="/p/a.heic")
    assert list_learned_ids(library, ids) == ids[1:]
    assert find_names(library, source="/p") == ["a.mov"]


def test_undated_edit_is_found_on_the_day_of_its_moment(library):
    add_file(library, "a.jpg", [])
    library.call("tag", tracks=add_file(library, "a-edited.jpg", [library.create_identity()], None), name="Ada")
    assert find_names(library, since=NOON[:10], until=NOON[:10]) == ["a-edited.jpg"]
