"""Speaker labels, chapters and timed hints, from the files on disk to names on synthetic tracks."""

import shutil
import threading

import pytest

from streamer.errors import BadRequestError
from streamer.export.registry import Selection, export_selection
from streamer.hints.texts import TextType
from streamer.indexing.factory import create_identity_resolver, create_metadata_indexer
from streamer.indexing.queue import FileQueue
from streamer.indexing.reconciler import Reconciler
from streamer.library import hints, people, source_states, sources
from streamer.media.discovery import read_file_stat
from tests.support.daemon import wait_until
from tests.support.subtitles import format_srt, mux_subtitles

SHOT_COUNT, SHOT_DURATION_S = 12, 5
NAMES = ["Ada", "Bob", "Cleo"]


def list_cues(texts):
    """Return one cue per shot, cycling through `texts`."""
    starts_s = range(0, SHOT_COUNT * SHOT_DURATION_S, SHOT_DURATION_S)
    return [(texts[index % len(texts)], start_s, start_s + 4) for index, start_s in enumerate(starts_s)]


class Film:
    """An indexed video in which three people take turns, and a reconciler for its directory."""

    def __init__(self, library, path):
        self.library, self.call, self.path = library, library.call, path
        self.database = library.context.database
        identities = [library.create_identity() for _ in NAMES]
        tracks = [library.create_track(identity, start_s, end_s) for identity, start_s, end_s in list_cues(identities)]
        self.track_ids = library.add_source(path, tracks)
        with self.database.transaction() as tx:
            source_states.create_source(tx, str(path.parent), "folder", "watching")
            self.source_id = sources.get_source(tx, str(path)).id
            source_states.mark_moved(tx, sources.get_source(tx, str(path)), *read_file_stat(str(path)))
        resolver = create_identity_resolver(library.context, self._run_job)
        metadata_indexer = create_metadata_indexer(library.context, self._run_job)
        self._reconciler = Reconciler(self.database, FileQueue(), resolver, metadata_indexer, threading.Event())

    @staticmethod
    def _run_job(job, *args, **_options):
        return job(*args)

    def walk_directory(self):
        self._reconciler.sync_path(str(self.path.parent), str(self.path.parent))

    def write_subtitles(self, labels, suffix=".en.srt"):
        self.path.with_suffix(suffix).write_text(format_srt(list_cues([f"{label}: Hello." for label in labels])))
        self.walk_directory()

    def list_names(self):
        """Return the name of each of the three people, whose tracks must agree."""
        names = self.library.get_names(self.track_ids)
        assert names == names[:3] * 4
        return names[:3]

    def list_confirm_suggestions(self):
        questions = self.call("questions", limit=10)["questions"]
        return sorted(question["suggestions"][0]["name"] for question in questions if question["kind"] == "confirm")


@pytest.fixture
def film(library, tmp_path):
    (tmp_path / "films").mkdir()
    (tmp_path / "films/film.mkv").write_bytes(b"video")
    return Film(library, tmp_path / "films/film.mkv")


def test_names_follow_added_modified_and_deleted_subtitles(film):
    film.write_subtitles(["ADA", "BOB", "NARRATOR"])
    assert film.list_names() == ["Ada", "Bob", None]
    [evidence] = film.call("explain", track=film.track_ids[3])["evidence"]
    assert [evidence[key] for key in ("kind", "text", "start_s", "end_s")] == ["subtitle", "Ada", 15, 19]
    assert film.call("find", people=["ada"])["total_s"] == pytest.approx(16, abs=0.5)
    film.write_subtitles(["ADA", "MAN", "CLEO"])
    assert (film.list_names(), film.call("names")["names"]) == (["Ada", None, "Cleo"], ["Ada", "Cleo"])
    film.path.with_suffix(".en.srt").unlink()
    film.walk_directory()
    assert (film.list_names(), film.call("names")["names"]) == ([None] * 3, [])


@pytest.mark.parametrize("is_cast_first", [True, False])
def test_first_names_mean_members_of_known_cast(film, is_cast_first):
    cast = ["Ada Lovelace", "Bob Kahn"]
    steps = [lambda: film.write_subtitles(["ADA", "BOB", "CLEO"]), lambda: film.call("add_people", names=cast)]
    for step in reversed(steps) if is_cast_first else steps:
        step()
    assert film.list_names() == film.call("names")["names"] == [*cast, "Cleo"]


def test_one_matching_first_name_is_only_a_question(film):
    film.call("add_people", names=["Ada Lovelace"])
    film.write_subtitles(["ADA", "BOB", "CLEO"])
    assert film.list_names() == [None, "Bob", "Cleo"]
    assert "Ada Lovelace" in film.list_confirm_suggestions()


def test_answer_with_full_name_does_not_refute_subtitles(film):
    film.write_subtitles(["ADA", "BOB", "CLEO"])
    film.call("tag", track=film.track_ids[0], name="Ada Lovelace")
    assert film.list_names() == ["Ada Lovelace", "Bob", "Cleo"]
    film.call("undo")
    assert film.list_names() == NAMES


def test_renamed_speaker_keeps_new_name(film):
    film.write_subtitles(["ADA", "BOB", "CLEO"])
    film.call("rename", name="Ada", to="Grace")
    film.write_subtitles(["ADA", "BOB", "CLEO"], ".de.srt")
    assert film.list_names() == ["Grace", "Bob", "Cleo"]


def test_speaker_is_searched_in_other_texts_once_confirmed(film):
    film.write_subtitles(["ADA", "BOB", "CLEO"])
    [track_id] = film.library.add_single_person_video("/clips/Ada.mp4", film.library.create_identity(), 1)

    def count_hints():
        with film.database.transaction() as tx:
            return len(hints.get_hints(tx).get(sources.get_source(tx, "/clips/Ada.mp4").id, ()))

    assert count_hints() == 0
    film.call("tag", track=track_id, name="Ada")
    assert count_hints() == 1


def test_forgotten_speaker_does_not_return(film):
    film.write_subtitles(["ZENOBIA", "BOB", "CLEO"])
    film.call("forget", name="Zenobia")
    film.write_subtitles(["Zenobia", "BOB", "CLEO"])
    film.write_subtitles(["ZENOBIA", "BOB", "CLEO"], ".de.srt")
    assert film.call("names")["names"] == ["Bob", "Cleo"]
    stored_bytes = b"".join(path.read_bytes() for path in film.library.context.settings.library.glob("*.sqlite*"))
    assert b"Cleo" in stored_bytes
    assert b"zenobia" not in stored_bytes.lower()


@pytest.mark.parametrize("operation", ["add_people", "tag", "rename"])
def test_forgotten_person_does_not_return_under_first_name(film, operation):
    film.write_subtitles(["ZENOBIA", "BOB", "CLEO"])
    parameters_by_operation = {
        "add_people": {"names": ["Zenobia Quux", "Bob Kahn"]},
        "tag": {"track": film.track_ids[0], "name": "Zenobia Quux"},
        "rename": {"name": "Zenobia", "to": "Zenobia Quux"},
    }
    film.call(operation, **parameters_by_operation[operation])
    film.call("forget", name="Zenobia Quux")
    assert "Zenobia" not in film.call("names")["names"]
    film.write_subtitles(["Zenobia", "BOB", "CLEO"])
    assert "Zenobia" not in film.call("names")["names"]


def test_merged_speakers_stay_merged_until_undo(film):
    film.write_subtitles(["ADA", "BOB", "CLEO", "LOVELACE", "BOB", "CLEO"])
    film.call("merge", name="Lovelace", into="Ada")
    film.write_subtitles(["Ada", "BOB", "CLEO", "Lovelace", "BOB", "CLEO"])
    assert film.list_names() == film.call("names")["names"] == NAMES
    film.call("undo")
    assert film.call("names")["names"] == [*NAMES, "Lovelace"]


def test_removing_video_erases_its_speakers(film):
    film.write_subtitles(["ADA", "BOB", "CLEO"])
    film.call("remove", source=film.source_id)
    with film.database.transaction() as tx:
        assert [people.find_row_id(tx, name) for name in NAMES] == [None] * 3


@pytest.mark.parametrize("format_name", ["srt", "vtt"])
def test_own_export_is_no_evidence(film, format_name):
    for track_id, name in zip(film.track_ids, ["Ada: Host", "Bob: Guest"], strict=False):
        film.call("tag", track=track_id, name=name)
    export_selection(film.call, format_name, film.path.with_suffix(f".{format_name}"), Selection(source=film.source_id))
    film.walk_directory()
    with film.database.transaction() as tx:
        assert hints.get_hints(tx) == {}


def test_outdated_file_gets_embedded_texts_and_keeps_them(library, tmp_path, demo_video):
    path = tmp_path / "films/film.mkv"
    path.parent.mkdir()
    chapters = list_cues(["Intro", "Break", "A talk with Cleo Laine"])
    mux_subtitles(demo_video[0], path, format_srt(list_cues(["ADA: Hi.", "[Bob] Hi.", "Hi."])), "srt", chapters)
    film = Film(library, path)
    with film.database.transaction() as tx:
        tx.execute("INSERT INTO captures (source_id, embedded_dates, outdated) VALUES (?, '[]', 1)", film.source_id)
    film.walk_directory()
    assert film.list_names() == ["Ada", "Bob", None]
    film.write_subtitles(["MAN"])
    film.call("add_people", names=["Cleo Laine"])
    assert film.list_names() == ["Ada", "Bob", "Cleo Laine"]


def test_timed_user_hints_label_their_ranges_and_survive_a_refresh(film):
    rows = [{"source": "film.mkv", "name": name, "start_s": a, "end_s": b} for name, a, b in list_cues(NAMES)]
    film.call("add_hints", hints=[row for row in rows if row["name"] != "Cleo"])
    assert film.list_names() == ["Ada", "Bob", None]
    film.write_subtitles(["MAN"])
    assert film.list_names() == ["Ada", "Bob", None]
    with pytest.raises(BadRequestError, match="before start_s"):
        film.call("add_hints", hints=[{**rows[1], "end_s": 1}])


def test_track_text_labels_its_cluster_and_survives_a_refresh(film):
    context = film.library.context
    film.call("add_people", names=["Bob Kahn"])
    with film.database.transaction() as tx:
        text_id, _ = hints.add_track_text(tx, film.track_ids[1], TextType.TITLE, "Bob Kahn", "bobkahn")
        context.mentions.index_text(tx, text_id, "Bob Kahn")
        context.predictor.sync_hints(tx, [film.source_id])
        hints.delete_path_texts(tx, [])
    film.write_subtitles(["MAN"])
    assert film.list_names() == [None, "Bob Kahn", None]


def test_daemon_reads_embedded_subtitles_and_notices_new_sidecar(watched, tmp_path, demo_video):
    mux_subtitles(demo_video[0], tmp_path / "a.mp4", format_srt([("ADA: Hi.", 0, 2)]), "mov_text")
    shutil.copy(tmp_path / "a.mp4", watched.directory)
    watched.wait_for_states({"a.mp4": "done"})
    assert watched.call("names")["names"] == ["Ada"]
    (watched.directory / "a.en.srt").write_text(format_srt([("BOB: Hi.", 2, 4)]))
    wait_until(lambda: watched.call("names")["names"] == ["Ada", "Bob"])
    assert watched.count_scans() == 1
