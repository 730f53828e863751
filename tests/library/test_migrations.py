"""Opening libraries of other formats."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from models.learning.interface import WHOLE_SOURCE, Hint, TrackLabel
from streamer.errors import StorageError
from streamer.hints.sidecars import read_sidecar_fingerprint
from streamer.library import (
    annotations,
    backup,
    captures,
    constraints,
    event_log,
    features,
    hints,
    history,
    maintenance,
    migrations,
    people,
    presences,
    questions,
    removed_files,
    source_states,
    sources,
    state,
    track_states,
    tracks,
)
from streamer.library import database as database_module
from streamer.library.annotations import AnnotationType
from streamer.library.database import FILE_NAME, Database
from streamer.library.migrations import FORMAT_VERSION
from tests.support.context import create_synthetic_track

FORMAT_1_SCHEMA = Path(__file__).with_name("format_1.sql").read_text()
VECTOR = np.array([0.6, 0.8], "<f4")
BOXES = np.array([[0.0, 0.1, 0.2, 0.3, 0.4]], "<f8")
# One row in every table, and every stored value that format 2 renames. The deleted rows advance the sequences.
FORMAT_1_ROWS = f"""
INSERT INTO meta VALUES ('pack', 'classic'), ('pack_identity', 'classic-1'), ('pack_descriptor', 'lbp'),
    ('pack_fallback', 'offline'), ('pack_switched', 1), ('space', x'0102'), ('space_tracks', 7), ('space_answers', 3),
    ('unsettled', 1), ('learner', 'openset gaussian True True'), ('folders_are_people', 1), ('event_bytes', 2),
    ('scrub_due', 1);
INSERT INTO exclusions VALUES (CAST('*.tmp' AS BLOB));
INSERT INTO sources (id, path, kind, state, set_aside, fingerprint, copy_of) VALUES
    (1, CAST('/v/a.mp4' AS BLOB), 'video', 'indexing', 1, 'hash-a', NULL),
    (2, CAST('/v/b.mp4' AS BLOB), 'video', 'copy', 0, NULL, 1),
    (50, CAST('/v/deleted.mp4' AS BLOB), 'video', 'done', 0, NULL, NULL);
INSERT INTO bookmarks VALUES (1, '[]', 4, x'05');
INSERT INTO cuts VALUES (1, 2.5);
INSERT INTO people (id, name, key) VALUES (1, 'Ada', 'ada'), (2, 'Grace', 'grace'), (60, 'Deleted', 'deleted');
INSERT INTO tracks (id, source, start_s, end_s, state, content, by_hand, outdated, hidden, listed) VALUES
    (1, 1, 0, 1, 'current', NULL, 0, 0, 0, 1), (2, 1, 0, 1, 'stale', NULL, 0, 1, 0, 1),
    (3, 1, 0, 1, 'retired', 'hash-old', 1, 0, 0, 0), (4, 1, 0, 1, 'carried', NULL, 0, 0, 0, 0),
    (5, 1, 0, 1, 'current', NULL, 0, 0, 1, 0), (70, 1, 0, 1, 'current', NULL, 0, 0, 0, 1);
UPDATE tracks SET grouping = 3, look = 9, person = 1, named_by = 1, confidence = 1 WHERE id = 1;
INSERT INTO boxes SELECT id, x'{BOXES.tobytes().hex()}' FROM tracks;
INSERT INTO vectors VALUES (1, 0.25, x'{VECTOR.tobytes().hex()}');
INSERT INTO crops VALUES (1, 0, 0.5, x'FFD8');
INSERT INTO descriptors VALUES (1, 0, x'0000803F', x'{VECTOR.tobytes().hex()}');
INSERT INTO non_matches VALUES (1, 2, 1.0);
INSERT INTO answers (id, at_s, op, person, undoes) VALUES
    (1, 0, 'split_person', 1, NULL), (2, 0, 'ignore', NULL, NULL), (3, 0, 'skip', NULL, NULL),
    (4, 0, 'same', NULL, NULL), (5, 0, 'different', NULL, NULL), (6, 0, 'split_track', NULL, NULL),
    (7, 0, 'tag', 2, NULL), (8, 0, 'undo', NULL, 7), (80, 0, 'tag', 60, NULL);
INSERT INTO claims VALUES (1, 1, 'is_not', 2), (1, 1, 'is', 1), (2, 2, 'ignored', NULL), (3, 3, 'skipped', NULL),
    (4, 1, 'same', NULL), (4, 2, 'same', NULL), (5, 1, 'apart', NULL), (5, 3, 'from', NULL),
    (6, 5, 'hidden', NULL), (6, 3, 'made', NULL), (7, 1, 'is', 2);
INSERT INTO texts VALUES (1, 0, CAST('/v/a.mp4' AS BLOB), CAST('Ada' AS BLOB), CAST('ada' AS BLOB)),
    (2, -1, CAST('/v/a.mp4' AS BLOB), CAST('.nfo 1 2' AS BLOB), x''), (3, -1, CAST('/v/b.mp4' AS BLOB), x'', x'');
INSERT INTO source_texts VALUES (1, 1), (1, 2), (1, 3);
INSERT INTO mentions VALUES (1, 1, 0);
INSERT INTO given_hints VALUES (CAST('a.mp4' AS BLOB), 2);
INSERT INTO open_questions VALUES (2, 'who', 3.0);
INSERT INTO events VALUES (90, 'source.done', 2, '{{}}');
DELETE FROM boxes WHERE track = 70;
DELETE FROM tracks WHERE id = 70;
DELETE FROM answers WHERE id = 80;
DELETE FROM people WHERE id = 60;
DELETE FROM sources WHERE id = 50;
"""


def connect(directory):
    return closing(sqlite3.connect(directory / FILE_NAME, autocommit=True))


def create_format_1_library(directory, rows=FORMAT_1_ROWS):
    directory.mkdir(exist_ok=True)
    with connect(directory) as connection:
        connection.executescript(f"BEGIN; {FORMAT_1_SCHEMA}; {rows}; PRAGMA user_version = 1; COMMIT")


def dump_library(directory):
    with connect(directory) as connection:
        return connection.execute("PRAGMA user_version").fetchone(), list(connection.iterdump())


def read_schema(directory):
    """Return every table, index and view, with its SQL stripped of comments, quotes and white space."""
    with connect(directory) as connection:
        rows = connection.execute("SELECT name, sql FROM sqlite_schema WHERE sql NOT NULL").fetchall()
    return {
        name: "".join(word for line in sql.splitlines() for word in line.partition("--")[0].replace('"', "").split())
        for name, sql in rows
    }


@pytest.fixture
def tx(tmp_path):
    create_format_1_library(tmp_path)
    with closing(Database(tmp_path)) as database, database.transaction() as transaction:
        yield transaction


def test_migrated_schema_equals_new_schema(tmp_path):
    create_format_1_library(tmp_path / "migrated")
    Database(tmp_path / "migrated").close()
    Database(tmp_path).close()
    assert read_schema(tmp_path / "migrated") == read_schema(tmp_path)
    assert dump_library(tmp_path / "migrated")[0] == dump_library(tmp_path)[0] == (FORMAT_VERSION,)


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        ("the video ends at 4.0 s of 12.0 s", [(3.95, 12)]),
        ("the video is damaged at 0.0 s", [(1.04, 12)]),
        ("the video is damaged at 0.6 s", [(1.04, 12)]),
    ],
)
def test_damaged_video_is_unread_after_the_damage_except_for_its_tracks(tmp_path, error, expected):
    update = f"UPDATE sources SET partial = 1, duration_s = 12, error = '{error}' WHERE id = 1"
    create_format_1_library(tmp_path, FORMAT_1_ROWS + update)
    with closing(Database(tmp_path)) as database, database.transaction() as tx:
        assert tx.fetch_all("SELECT start_s, end_s FROM unread_ranges") == expected


def test_migrated_library_passes_integrity_check(tx):
    assert maintenance.check_integrity(tx) == []


def test_migration_renames_every_metadata_key(tx):
    keys = {name: key for name, key in vars(state).items() if isinstance(key, state.MetadataKey)}
    assert {name: key.get(tx) for name, key in keys.items()} == {
        "CAPTION_ERROR": None,
        "LAST_UNVERIFIED_ANSWER_ID": 8,
        "PACK_NAME": "classic",
        "PACK_IDENTITY": "classic-1",
        "PACK_DESCRIPTOR": "lbp",
        "PACK_FALLBACK_REASON": "offline",
        "PACK_PINNED": True,
        "EMBEDDING_SPACE": b"\x01\x02",
        "FITTED_TRACK_COUNT": 7,
        "FITTED_ANSWER_COUNT": 3,
        "CALIBRATION_VERSION": None,
        "SCANNED_TRACK_COUNT": 0,
        "PREDICTIONS_STALE": True,
        "UNLABELED_PERSON_COUNT": 0,
        "LEARNER_FINGERPRINT": "openset gaussian True True",
        "FOLDERS_ARE_PEOPLE": True,
        "EVENT_LOG_BYTES": 2,
        "VACUUM_DUE": True,
    }


def test_migration_preserves_sources(tx):
    source = sources.get_source(tx, "/v/a.mp4")
    assert (source.id, source.quarantined, source.content_hash) == (1, True, "hash-a")
    assert [copy.path for copy in sources.list_copies(tx, 1)] == ["/v/b.mp4"]
    assert sources.find_checkpoint(tx, 1) == sources.ScanCheckpoint("[]", 4, b"\x05", version=1)
    assert sources.list_cuts(tx, 1) == [2.5]
    assert sources.list_exclusions(tx) == ["*.tmp"]


def test_migration_preserves_tracks(tx):
    states = tx.fetch_column("SELECT state FROM tracks ORDER BY id")
    assert states == ["current", "pending_rescan", "archived", "superseded", "current"]
    assert tracks.filter_visible(tx, range(1, 6)) == [1, 2]
    assert tracks.filter_needing_embedding(tx, range(1, 6)) == [2]
    assert tracks.list_manual_ids_by_content(tx, "hash-old") == [3]
    assert tracks.get_predictions(tx, [1]) == {1: tracks.StoredPrediction(1, 1, 3, 9, 1.0)}
    assert constraints.list_pairs_involving(tx, [2]) == [(1, 2)]
    assert questions.get_open_questions(tx) == {(2, "who")}


def test_migration_stores_vectors_as_face_features_of_the_pack(tx):
    stored = features.get_features(tx, features.FACE, [1, 2])
    assert (stored.track_ids.tolist(), stored.noise.tolist()) == ([1], [0.25])
    np.testing.assert_array_equal(stored.vectors, [VECTOR])
    assert features.list_ids_to_recompute(tx, features.FACE, "classic-1") == [2, 3, 4, 5]
    [sample] = features.list_face_samples(tx, 1)
    assert (sample.time_s, sample.crop_jpeg, sample.quality.tolist()) == (0.5, b"\xff\xd8", [1.0])
    np.testing.assert_array_equal(sample.embedding, VECTOR)
    np.testing.assert_array_equal(features.get_boxes(tx, [1])[1], BOXES)


def test_migration_preserves_annotations(tx):
    format_3_types = {AnnotationType.RESTORE, AnnotationType.MUTE, AnnotationType.UNMUTE}
    assert set(tx.fetch_column("SELECT type FROM annotations")) == set(AnnotationType) - format_3_types
    assert annotations.get_labels(tx, [1, 2, 3]) == {
        1: TrackLabel(1, frozenset({2})),
        2: TrackLabel(ignored=True),
        3: TrackLabel(skipped=True),
    }
    assert annotations.get_user_constraints(tx) == {(1, 2): True, (1, 3): False}
    assert annotations.list_split_ancestors(tx, [3]) == [5]
    assert history.find_latest_action(tx, None).id == 6
    assert track_states.refresh_hidden(tx, range(1, 6)) == []


def test_migration_moves_sidecar_fingerprints_out_of_texts(tx):
    assert hints.get_sidecar_fingerprints(tx, "/v/") == {"/v/a.mp4": ".nfo 1 2", "/v/b.mp4": ""}
    assert tx.fetch_column("SELECT text_id FROM source_texts") == tx.fetch_column("SELECT id FROM texts") == [1]
    assert hints.get_hints(tx) == {1: [Hint(1, 0, 1, False)]}
    assert hints.list_user_hints(tx, "a.mp4") == [(2, WHOLE_SOURCE)]


def test_migration_does_not_reuse_deleted_ids(tx):
    assert source_states.create_source(tx, "/v/c.mp4", "video", "queued") == 51
    assert people.create_person(tx, "Emmy") == 61
    assert track_states.create_track(tx, 1, create_synthetic_track()) == 71
    assert annotations.append_answer(tx, "tag", []) == 81
    assert event_log.append_event(tx, "source.done", {}) == 91


def test_deleting_a_migrated_source_cascades(tx):
    source_states.delete_sources(tx, [1])
    tables = ("tracks", "features", "crops", "face_embeddings", "annotations", "checkpoints", "sidecar_fingerprints")
    assert [table for table in tables if tx.has_rows(f"SELECT 1 FROM {table}")] == []


def test_migration_redacts_stream_keys(tmp_path):
    server = "rtmp://127.0.0.1:9/live"
    urls = [f"{server}/sesame", f"{server}/sesame2"]
    rows = "".join(
        f"""INSERT INTO sources (path, address, kind, state) VALUES (CAST('{url}' AS BLOB), '{url}', 'stream', 'live');
        INSERT INTO events (topic, size_bytes, body) VALUES ('source.progress', 0, '{json.dumps({"path": url})}');"""
        for url in urls
    )
    rows += f"""INSERT INTO people (name, key) VALUES ('Ada', 'ada');
        INSERT INTO given_hints VALUES (CAST('{urls[1]}' AS BLOB), 1);
        INSERT INTO texts VALUES (1, 6, CAST('{urls[1]}' AS BLOB), x'31', x'')"""
    create_format_1_library(tmp_path, rows)
    expected_paths = [f"{server}/***", f"{server}/*** (2)"]
    with closing(Database(tmp_path)) as database, database.transaction() as tx:
        assert [stream.path for stream in sources.list_streams(tx)] == expected_paths
        assert [sources.resolve_stream_path(tx, url, adding=True) for url in urls] == expected_paths
        assert [event["path"] for event in event_log.list_events(tx, after=0, limit=9)] == expected_paths
        hint_keys = tx.fetch_column("SELECT hint_key FROM user_hints UNION SELECT origin FROM texts")
        assert hint_keys == [expected_paths[1].encode()]


def test_migration_treats_sidecars_without_fingerprint_as_read(tmp_path):
    photo_path, sidecar_path = str(tmp_path / "a.jpg"), tmp_path / "a.nfo"
    sidecar_path.write_text("<movie><title>Ada Lovelace</title></movie>")
    create_format_1_library(
        tmp_path, f"INSERT INTO sources (path, kind, state) VALUES (CAST('{photo_path}' AS BLOB), 'photo', 'done')"
    )
    with closing(Database(tmp_path)) as database, database.transaction() as tx:
        stored_fingerprint = hints.find_sidecar_fingerprint(tx, photo_path)
        assert hints.get_hints(tx) == {}
    assert stored_fingerprint == read_sidecar_fingerprint(photo_path)
    sidecar_path.write_text("<movie><title>Grace Hopper again</title></movie>")
    assert stored_fingerprint != read_sidecar_fingerprint(photo_path)


def test_migration_finds_the_presences_that_a_crash_left_open(tmp_path):
    body = '{"source": 1, "presence": %d, "person": "Ada", "confidence": 0.5, "time_s": 7.0, "box": [0, 0, 1, 1]}'
    events = [(91, "started", 91), (92, "started", 92), (93, "ended", 91)]
    rows = "".join(
        f"INSERT INTO events VALUES ({seq}, 'presence.{topic}', 2, '{body % start_seq}');"
        for seq, topic, start_seq in events
    )
    create_format_1_library(tmp_path, FORMAT_1_ROWS + rows)
    with closing(Database(tmp_path)) as database, database.transaction() as tx:
        assert presences.list_presences(tx) == [(92, 1, None, 1, 0.5, 7.0, [0, 0, 1, 1])]


def test_format_1_backup_replaces_format_1_library(tmp_path):
    library = tmp_path / "library"
    create_format_1_library(tmp_path / "backup")
    create_format_1_library(library, FORMAT_1_ROWS + "INSERT INTO answers (id, at_s, op) VALUES (99, 0, 'skip');")
    with backup.stage_restore(tmp_path / "backup", library) as staged:
        replaced = backup.read_summary(library)
        assert (replaced.track_count, replaced.answer_count, replaced.last_ids["answers"]) == (4, 7, 99)
        backup.commit_restore(staged, library, replaced)
    restored = backup.read_summary(library)
    assert (restored[:2], restored.last_ids["answers"]) == (staged.summary[:2], 99)


def add_migration(monkeypatch, script):
    monkeypatch.setitem(migrations.MIGRATIONS, FORMAT_VERSION + 1, lambda connection: connection.executescript(script))
    monkeypatch.setattr(database_module, "FORMAT_VERSION", FORMAT_VERSION + 1)


def test_migrations_run_in_sequence(tmp_path, monkeypatch):
    create_format_1_library(tmp_path)
    add_migration(monkeypatch, "ALTER TABLE metadata ADD COLUMN note")
    with closing(Database(tmp_path)) as database, database.transaction() as tx:
        assert tx.fetch_all("SELECT value, note FROM metadata WHERE key = 'fitted_track_count'") == [(7, None)]
        assert tx.fetch_value("PRAGMA user_version") == FORMAT_VERSION + 1


def test_failed_migration_leaves_format_1_unchanged(tmp_path, monkeypatch):
    create_format_1_library(tmp_path)
    expected = dump_library(tmp_path)
    add_migration(monkeypatch, "DROP TABLE cuts; DROP TABLE no_such_table")
    with pytest.raises(sqlite3.Error, match="no_such_table"):
        Database(tmp_path)
    assert dump_library(tmp_path) == expected


def test_newer_format_is_rejected(tmp_path):
    with connect(tmp_path) as connection:
        connection.execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    with pytest.raises(StorageError, match="newer castlist"):
        Database(tmp_path)


def test_migration_requeues_sampled_copies_and_keeps_removed_paths(tmp_path):
    create_format_1_library(
        tmp_path,
        """INSERT INTO sources (id, path, kind, state, size_bytes, copy_of) VALUES
        (1, CAST('/a.mp4' AS BLOB), 'video', 'done', 4194305, NULL),
        (2, CAST('/b.mp4' AS BLOB), 'video', 'copy', 4194305, 1),
        (3, CAST('/c.mp4' AS BLOB), 'video', 'copy', 4194304, 1),
        (4, CAST('/d.mp4' AS BLOB), 'video', 'removed', 0, NULL)""",
    )
    with closing(Database(tmp_path)) as database, database.transaction() as tx:
        assert [copy.state for copy in sources.list_copies(tx, 1)] == ["queued", "copy"]
        assert [tombstone.holds_path for tombstone in removed_files.list_tombstones(tx, "/d.mp4")] == [True]


def test_migration_dates_files_by_name_and_marks_their_tags_outdated(tmp_path):
    create_format_1_library(
        tmp_path,
        """INSERT INTO sources (path, kind, state, width_px, captured_at) VALUES
        (CAST('/p/IMG-20180321-WA0001.jpg' AS BLOB), 'photo', 'missing', 9, NULL),
        (CAST('/p/VID_20180321_203000.mp4' AS BLOB), 'video', 'done', 9, '2018-03-22T02:30:00+00:00')""",
    )
    with closing(Database(tmp_path)) as database, database.transaction() as tx:
        dates = [sources.get_source(tx, source_id).captured_at for source_id in (1, 2)]
        assert dates == ["2018-03-21T00:00:00", "2018-03-21T20:30:00-06:00"]
        assert [file.id for file in captures.list_outdated_files(tx, "/", after_id=0, limit=9)] == [2]
