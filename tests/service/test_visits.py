"""Listing, erasing and bounding visits and their snapshots, and naming streams."""

import base64
import time
from contextlib import closing

import pytest

from streamer import daemon
from streamer.errors import BadRequestError, ConflictError, NotFoundError, UnavailableError
from streamer.indexing.expiry import expire_stream_tracks
from streamer.indexing.mode import IndexingMode
from streamer.library import source_states
from streamer.library.visits import create_visit, store_snapshot
from streamer.protocol.serialization import iterate_pages
from streamer.recognition import verification
from streamer.service.dispatcher import Service
from tests.support.live import SimulatedStream


@pytest.fixture
def door(library, monkeypatch):
    return SimulatedStream(library, monkeypatch)


@pytest.fixture
def identities(library):
    """The embeddings of Ada and Bob, who are labeled in videos, and of a stranger."""
    identities = {name: library.create_identity() for name in ("Ada", "Bob", None)}
    for name in ("Ada", "Bob"):
        library.call("tag", tracks=library.add_single_person_video(f"/v/{name}.mp4", identities[name], 3), name=name)
    return identities


def list_visits(library, *fields, **filters):
    return [tuple(visit[field] for field in fields) for visit in library.call("visits", **filters)["visits"]]


def read_library_files(library):
    return b"".join(path.read_bytes() for path in library.context.settings.library.glob("*.*") if path.is_file())


def get_snapshot(library, visit_id):
    return base64.b64decode(library.call("snapshot", visit=visit_id)["jpeg"])


def test_visits_are_filtered_by_time_stream_and_person(library, door, identities, monkeypatch):
    garden = SimulatedStream(library, monkeypatch, "rtsp://garden")
    library.call("name_stream", source="rtsp://garden", name="Garden")
    door.show_people([identities["Ada"]], 100)
    garden.show_people([identities["Ada"]], 200)
    door.show_people([identities[None]], 300)
    door.send_report(400, [door.create_track(identities["Bob"], 400, 400)])
    assert list_visits(library, "person", "stream", "start_s", "end_s") == [
        ("Bob", None, 400, 400),
        (None, None, 300, 303),
        ("Ada", "Garden", 200, 203),
        ("Ada", None, 100, 103),
    ]
    for filters, expected_starts_s in [
        ({"since_s": 202, "until_s": 400}, [300, 200]),
        ({"source": "gARDEN"}, [200]),
        ({"source": "rtsp://door", "person": "ada"}, [100]),
        ({"named": False}, [300]),
        ({"named": True, "in_view": False}, [200, 100]),
        ({"in_view": True}, [400]),
        ({"track": garden.events[0]["track"]}, [200]),
    ]:
        assert [start_s for (start_s,) in list_visits(library, "start_s", **filters)] == expected_starts_s, filters


def test_pages_hold_each_simultaneous_visit_once(library, door, identities):
    for start_s in (100, 200):
        door.show_people(list(identities.values()), start_s)
    visits = list(iterate_pages(library.call, "visits", "visits", limit=2))
    assert visits == library.call("visits")["visits"]
    assert [visit["start_s"] for visit in visits] == [200] * 3 + [100] * 3


def test_brief_track_becomes_visit_without_events_or_joins_adjacent_one(library, door, identities):
    door.show_people([identities["Ada"]], 100)
    event_count = len(door.events)
    door.send_report(110, finished=[door.create_track(identities["Ada"], 104, 104.3)])
    door.send_report(210, finished=[door.create_track(identities[None], 200, 201)])
    door.send_report(310, finished=[door.create_track(identities[None], 300, 300.3)])
    assert list_visits(library, "person", "start_s", "end_s") == [(None, 200, 201), ("Ada", 100, 104.3)]
    assert len(door.events) == event_count


def test_unverified_name_is_listed_as_guess_and_not_announced(library, door, identities, monkeypatch):
    monkeypatch.setattr(verification, "MIN_VERIFIED_LLR", 1e9)
    door.show_people([identities["Ada"]], 100)
    assert door.list_presence_events() == [("started", None), ("ended", None)]
    assert list_visits(library, "person", "guess", person="Ada", named=False) == [(None, "Ada")]
    library.call("tag", track=door.events[0]["track"], name="Ada")
    assert list_visits(library, "person", "guess") == [("Ada", None)]


def test_naming_stranger_names_visits_of_their_group_but_verifies_later_ones(library, door, identities, monkeypatch):
    monkeypatch.setattr(verification, "MIN_VERIFIED_LLR", 1e9)
    for start_s in (100, 200):
        door.show_people([identities[None]], start_s)
    track = door.create_track(identities[None], 300, 302)
    door.send_report(302, [track])
    library.call("tag", track=door.events[0]["track"], name="Cy")
    door.send_report(303, [track])
    assert door.list_presence_events()[-1] == ("named", "Cy")
    door.send_report(310, finished=[track])
    door.show_people([identities[None]], 400)
    assert list_visits(library, "person", "guess") == [(None, "Cy"), *[("Cy", None)] * 3]
    library.call("undo")
    assert list_visits(library, "person", "guess") == [(None, None)] * 4


def test_undo_of_verifying_answer_unnames_visit_in_progress(library, door, identities, monkeypatch):
    monkeypatch.setattr(verification, "MIN_VERIFIED_LLR", 1e9)
    track = door.create_track(identities["Ada"], 100, 102)
    door.send_report(102, [track])
    library.call("tag", track=door.events[0]["track"], name="Ada")
    door.send_report(103, [track])
    library.call("undo")
    door.send_report(104, [track])
    assert [name for topic, name in door.list_presence_events() if topic == "named"] == ["Ada", None]


def test_nobody_is_in_view_after_crash(service, door, identities):
    door.send_report(100, [door.create_track(identities["Ada"], 100, 100)])
    service.close()
    with closing(Service(service.settings)) as reopened:
        assert list_visits(reopened, "person", "in_view") == [("Ada", False)]


def test_parts_of_split_track_stay_in_its_visit(library, door, identities):
    door.show_people([identities["Ada"]], 100)
    part_ids = library.call("split_track", track=door.events[0]["track"], time_s=101)["tracks"]
    assert list_visits(library, "person", "tracks") == [("Ada", part_ids)]


def test_forget_erases_visits_and_every_snapshot_that_shows_the_person(library, door, identities):
    door.show_people([identities["Ada"], identities["Bob"]], 100)
    door.show_people([identities["Bob"]], 200)
    shared_jpeg, solo_jpeg = get_snapshot(library, 2), get_snapshot(library, 3)
    assert shared_jpeg[:200] in read_library_files(library)
    preview = library.call("forget", name="Ada", dry_run=True)
    assert (preview["visits"], preview["snapshots"]) == (1, 2)
    assert library.call("forget", name="Ada") == preview
    assert list_visits(library, "person", "snapshot") == [("Bob", True), ("Bob", False)]
    assert get_snapshot(library, 3) == solo_jpeg
    assert shared_jpeg[:200] not in read_library_files(library)


def test_forget_erases_unrecognized_track_of_named_visit(library, door, identities):
    door.send_report(130, [door.create_track(identities["Ada"], 100, 130)])
    door.send_report(131, [door.create_track(identities[None], 130, 131)])  # Linked by its position alone.
    door.send_report(140)
    assert [track["person"] for track in library.call("tracks", source=door.source_id)["tracks"]] == ["Ada", None]
    assert library.call("forget", name="Ada")["visits"] == 1
    assert library.call("tracks", source=door.source_id)["tracks"] == list_visits(library, "id") == []


def test_forgetting_person_in_view_stores_and_publishes_nothing_more_of_them(library, door, identities):
    ada = door.create_track(identities["Ada"], 100, 101)
    door.send_report(101, [ada])
    library.call("forget", name="Ada")
    door.send_report(102, [ada, door.create_track(identities["Bob"], 102, 102, left=0.5)])
    door.send_report(110, finished=[ada])
    assert door.list_presence_events() == [("started", "Ada"), ("ended", None), ("started", "Bob"), ("ended", "Bob")]
    assert list_visits(library, "person", "snapshot") == [("Bob", False)]
    assert [track["person"] for track in library.call("tracks", source=door.source_id)["tracks"]] == ["Bob"]


def test_expiry_of_bystander_erases_snapshot_of_named_visit(library, door, identities):
    bystander = door.create_track(identities[None], 100, 100, left=0.5)  # Never reported as finished.
    door.send_report(100, [door.create_track(identities["Ada"], 100, 100), bystander])
    door.send_report(110)
    door.show_people([identities["Ada"]], 200)
    door.show_people([library.create_identity()], 300)
    door.show_people([library.create_identity()], int(time.time()) - 60)
    assert list_visits(library, "snapshot") == [(True,)] * 4
    expire_stream_tracks(library.context.database, library.context.predictor, expiry_hours=1)
    assert list_visits(library, "id", "person", "snapshot") == [(4, None, True), (2, "Ada", True), (1, "Ada", False)]


def test_removing_stream_erases_its_visits_and_snapshots(library, door, identities):
    door.show_people([identities["Ada"], identities[None]], 100)
    jpeg = get_snapshot(library, 1)
    reply = library.call("remove", source=door.source_id)
    assert (reply["visits"], reply["snapshots"], list_visits(library, "id")) == (2, 2, [])
    assert jpeg[:200] not in read_library_files(library)


@pytest.mark.parametrize(("max_bytes", "expected"), [(2500, [True, True, False]), (0, [False] * 3)])
def test_oldest_snapshots_are_deleted_at_size_limit(library, identities, monkeypatch, max_bytes, expected):
    door = SimulatedStream(library, monkeypatch, max_snapshot_bytes=max_bytes)
    for start_s in (100, 200, 300):
        door.show_people([identities["Ada"]], start_s)
    assert [has_snapshot for (has_snapshot,) in list_visits(library, "snapshot")] == expected
    with pytest.raises(NotFoundError, match="no snapshot of visit 1"):
        get_snapshot(library, 1)


def test_daemon_applies_lowered_snapshot_limit_at_start(service):
    with service.context.database.transaction() as tx:
        source_id = source_states.create_source(tx, "rtsp://door", "stream", "done")
        visit_id = create_visit(tx, source_id, 100, 101)
        store_snapshot(tx, visit_id, 100, b"frame")
    service.close()
    with closing(Service(service.settings.model_copy(update={"snapshot_limit_mb": 0}))) as reopened:
        assert get_snapshot(reopened, visit_id) == b"frame"
        reopened.start_indexing(IndexingMode.DAEMON)
        with pytest.raises(NotFoundError, match="no snapshot"):
            get_snapshot(reopened, visit_id)


def test_stream_names_are_unique_and_removable(library):
    assert library.call("add", source="rtsp://door", name="Front door")["source"]["name"] == "Front door"
    with pytest.raises(ConflictError, match="rtsp://door is already named Front door"):
        library.call("add", source="rtsp://garden", name="front  DOOR")
    assert [source["path"] for source in library.call("sources")["sources"]] == ["rtsp://door"]
    assert library.call("name_stream", source="front door", name=None)["source"]["name"] is None


@pytest.mark.parametrize("name", ["12", "/videos", "rtsp://garden"])
def test_name_that_resembles_another_location_is_rejected(library, name):
    with pytest.raises(BadRequestError, match="must not be a number, a path or a URL"):
        library.call("add", source="rtsp://door", name=name)


def test_requests_for_what_is_not_a_running_stream_name_the_cause(library, door, identities):
    with pytest.raises(BadRequestError, match="is a video, not a stream"):
        library.call("name_stream", source="/v/Ada.mp4", name="Ada's")
    with pytest.raises(NotFoundError, match=r"no such stream; the library has rtsp://door$"):
        library.call("visits", source="Garage")
    with pytest.raises(UnavailableError, match="no daemon is running"):
        library.call("live_frame", source=door.source_id)


def test_configured_name_moves_to_a_changed_url_and_bad_entry_is_logged(service, caplog):
    for streams in [{"Door": "rtsp://old"}, {"Broken": "rtsp:/ada:secret@cam", "Door": "rtsp://ada:secret@new"}] * 2:
        service.settings = service.settings.model_copy(update={"streams": streams})
        daemon._add_configured_streams(service)
    sources = service.call("sources")["sources"]
    assert [(source["path"], source["name"]) for source in sources] == [("rtsp://old", None), ("rtsp://new", "Door")]
    assert "cannot add Broken" in caplog.text
    assert "secret" not in caplog.text + repr(service.settings)
