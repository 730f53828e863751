"""The migration from format 2 to format 3."""

import json
import os
import sqlite3

from streamer.media.dates import DateOrigin, parse_dates, parse_file_name_date, select_capture_date

_SCHEMA_CHANGES = """
-- Sources
ALTER TABLE sources ADD COLUMN page_count INTEGER NOT NULL DEFAULT 1;
CREATE TABLE outdated_reads (source_id INTEGER PRIMARY KEY REFERENCES sources ON DELETE CASCADE);
INSERT INTO outdated_reads SELECT id FROM sources WHERE kind IN ('video', 'photo') AND state != 'removed';
CREATE TABLE captures (
    source_id INTEGER PRIMARY KEY REFERENCES sources ON DELETE CASCADE,
    embedded_dates TEXT NOT NULL,
    external_dates TEXT NOT NULL DEFAULT '[]',
    content_identifier TEXT,
    exposure_key TEXT,
    sidecar_orientation TEXT NOT NULL DEFAULT '[]',
    outdated INTEGER NOT NULL DEFAULT 0,
    moment_id INTEGER,
    moment_rank INTEGER NOT NULL DEFAULT 0,
    moment_stale INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX captures_outdated ON captures (source_id) WHERE outdated;
CREATE INDEX captures_by_moment ON captures (moment_id) WHERE moment_id IS NOT NULL;
CREATE INDEX captures_with_stale_moment ON captures (source_id) WHERE moment_stale;
CREATE TABLE moment_keys (
    key BLOB,
    source_id INTEGER REFERENCES captures ON DELETE CASCADE,
    PRIMARY KEY (key, source_id)
) WITHOUT ROWID;
CREATE INDEX moment_keys_by_source ON moment_keys (source_id);
CREATE TABLE duplicate_tracks (
    track_id INTEGER PRIMARY KEY REFERENCES tracks ON DELETE CASCADE,
    original_id INTEGER NOT NULL
);
CREATE INDEX duplicate_tracks_by_original ON duplicate_tracks (original_id);
INSERT INTO metadata (key, value) SELECT 'last_unverified_answer_id', id FROM answers ORDER BY id DESC LIMIT 1;

-- Tracks
ALTER TABLE cuts ADD COLUMN before_s REAL;
ALTER TABLE cuts ADD COLUMN after_s REAL;
CREATE TABLE unread_ranges (
    source_id INTEGER REFERENCES sources ON DELETE CASCADE,
    start_s REAL,
    end_s REAL NOT NULL,
    PRIMARY KEY (source_id, start_s)
) WITHOUT ROWID;
-- Only the error message says where a video is damaged. From there on, all that no track covers counts as unread.
INSERT OR REPLACE INTO unread_ranges
WITH damaged AS (
    SELECT id, duration_s, max(0, substr(error, instr(error, ' at ') + 4) - 0.05) AS damage_s
    FROM sources WHERE kind = 'video' AND partial AND error LIKE 'the video % at %'
), covered AS (
    SELECT source_id, start_s, end_s + 0.04 AS end_s FROM tracks WHERE visible AND source_id IN (SELECT id FROM damaged)
    UNION ALL SELECT id, -1, damage_s FROM damaged
    UNION ALL SELECT id, duration_s, duration_s FROM damaged
), gaps AS (
    SELECT source_id, max(end_s) OVER (
        PARTITION BY source_id ORDER BY start_s ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    ) AS gap_start_s, start_s AS gap_end_s FROM covered
)
SELECT * FROM gaps WHERE gap_start_s < gap_end_s;
CREATE INDEX partial_sources ON sources (id) WHERE partial;
DROP INDEX tracks_by_person;
CREATE INDEX tracks_by_person ON tracks (visible, person_id, source_id, start_s, end_s, quality, group_id, manual);

-- People and answers
CREATE TABLE portraits (
    track_id INTEGER PRIMARY KEY REFERENCES tracks ON DELETE CASCADE,
    file_name BLOB,
    sha256 BLOB NOT NULL UNIQUE
);
ALTER TABLE answers ADD COLUMN client TEXT COLLATE NOCASE;
ALTER TABLE answers ADD COLUMN redoes INTEGER;
ALTER TABLE answers ADD COLUMN erased INTEGER NOT NULL DEFAULT 0;
ALTER TABLE answers ADD COLUMN details TEXT;
CREATE INDEX answers_by_client ON answers (client) WHERE client NOT NULL;
CREATE UNIQUE INDEX answers_by_redone ON answers (redoes) WHERE redoes NOT NULL;
CREATE INDEX erased_answers ON answers (id) WHERE erased;
DROP VIEW active_answers;
DROP VIEW active_annotations;
CREATE VIEW active_annotations AS
    SELECT * FROM annotations a WHERE NOT EXISTS (SELECT 1 FROM answers WHERE undoes = a.answer_id)
    AND +type NOT IN ('restore', 'unmute') AND (+type NOT IN ('hide', 'ignore', 'mute') OR NOT EXISTS (
        SELECT 1 FROM annotations later WHERE later.track_id = a.track_id AND later.answer_id > a.answer_id
        AND +later.type = iif(a.type = 'mute', 'unmute', 'restore')
        AND NOT EXISTS (SELECT 1 FROM answers WHERE undoes = later.answer_id)));
CREATE TABLE request_log (
    end_offset INTEGER PRIMARY KEY,
    key BLOB NOT NULL UNIQUE,
    op TEXT NOT NULL,
    fields_hash BLOB,
    reply TEXT NOT NULL
);

-- Erasure
CREATE TABLE erased_appearances (
    source_id INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE,
    start_s REAL NOT NULL,
    end_s REAL NOT NULL,
    content_hash TEXT,
    boxes BLOB NOT NULL
);
CREATE INDEX erased_appearances_by_source ON erased_appearances (source_id, end_s);
CREATE INDEX erased_appearances_by_content ON erased_appearances (content_hash, end_s);
CREATE TABLE forgotten_digests (digest TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE removed_files (
    path BLOB,
    content_key TEXT,
    holds_path INTEGER NOT NULL,
    tail_hash TEXT,
    width_px INTEGER,
    height_px INTEGER,
    duration_s REAL NOT NULL DEFAULT 0,
    captured_at TEXT,
    PRIMARY KEY (path, content_key)
) WITHOUT ROWID;
CREATE INDEX removed_files_by_content ON removed_files (content_key);
CREATE TABLE retained_labels (
    answer_id INTEGER PRIMARY KEY REFERENCES answers ON DELETE CASCADE,
    named_by INTEGER NOT NULL,
    confidence REAL NOT NULL
);
-- The content of an earlier removed file is unknown, so whatever is at its path stays removed.
INSERT INTO removed_files (path, content_key, holds_path)
    SELECT path, 'unknown', 1 FROM sources WHERE state = 'removed';
-- A copy above 4 MiB was compared only by samples. The next scan compares it in full.
UPDATE sources SET state = 'queued' WHERE state = 'copy' AND size_bytes > 4194304;

-- Hints
ALTER TABLE texts ADD COLUMN track_id INTEGER REFERENCES tracks ON DELETE CASCADE;
CREATE INDEX texts_by_track ON texts (track_id) WHERE track_id IS NOT NULL;
CREATE TABLE text_ranges (
    source_id INTEGER,
    text_id INTEGER,
    start_s REAL,
    end_s REAL,
    PRIMARY KEY (source_id, text_id, start_s, end_s),
    FOREIGN KEY (source_id, text_id) REFERENCES source_texts ON DELETE CASCADE
) WITHOUT ROWID;
ALTER TABLE mentions ADD COLUMN introduces INTEGER NOT NULL DEFAULT 0;
DROP INDEX mentions_by_person;
CREATE INDEX mentions_by_person ON mentions (person_id, introduces);
ALTER TABLE user_hints RENAME TO untimed_user_hints;
CREATE TABLE user_hints (
    hint_key BLOB,
    person_id INTEGER REFERENCES people ON DELETE CASCADE,
    start_s REAL DEFAULT -9e999,
    end_s REAL DEFAULT 9e999,
    PRIMARY KEY (hint_key, person_id, start_s, end_s)
) WITHOUT ROWID;
INSERT INTO user_hints (hint_key, person_id) SELECT hint_key, person_id FROM untimed_user_hints;
DROP TABLE untimed_user_hints;

-- Captions
CREATE TABLE captions (
    text_id INTEGER PRIMARY KEY REFERENCES texts ON DELETE CASCADE,
    name TEXT NOT NULL,
    is_plausible INTEGER NOT NULL,
    is_certain INTEGER NOT NULL,
    is_bare INTEGER NOT NULL,
    is_credit INTEGER NOT NULL,
    is_repeated INTEGER NOT NULL,
    time_s REAL NOT NULL,
    end_s REAL NOT NULL,
    line TEXT NOT NULL,
    jpeg BLOB NOT NULL
);
CREATE TABLE text_regions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    source_id INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE,
    start_s REAL NOT NULL,
    end_s REAL NOT NULL,
    box TEXT NOT NULL
);
CREATE INDEX text_regions_by_source ON text_regions (source_id, start_s);

-- Outputs
CREATE TABLE outputs (
    id INTEGER PRIMARY KEY,
    key TEXT NOT NULL UNIQUE,
    label TEXT NOT NULL,
    topics TEXT NOT NULL,
    event_count INTEGER NOT NULL DEFAULT 0,
    size_bytes INTEGER NOT NULL DEFAULT 0,
    dropped_count INTEGER NOT NULL DEFAULT 0,
    error TEXT
);
CREATE TABLE outbox (
    output_id INTEGER NOT NULL REFERENCES outputs ON DELETE CASCADE,
    seq INTEGER NOT NULL,
    topic TEXT NOT NULL,
    is_presence INTEGER NOT NULL,
    published_s REAL NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (output_id, seq)
);
CREATE INDEX outbox_by_priority ON outbox (output_id, is_presence, seq);
CREATE TABLE retained_topics (topic TEXT PRIMARY KEY) WITHOUT ROWID;

-- Streams and events
ALTER TABLE sources ADD COLUMN name TEXT;
ALTER TABLE tracks ADD COLUMN visit_id INTEGER;
CREATE TABLE visits (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    source_id INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE,
    start_s REAL NOT NULL,
    end_s REAL NOT NULL,
    sort_key INTEGER NOT NULL DEFAULT 0,
    labeled_track_id INTEGER
);
CREATE INDEX visits_by_time ON visits (sort_key, start_s, end_s);
CREATE INDEX visits_by_source ON visits (source_id, sort_key, start_s, end_s);
CREATE INDEX tracks_by_visit ON tracks (visit_id) WHERE visit_id IS NOT NULL;
CREATE TABLE snapshots (
    visit_id INTEGER PRIMARY KEY REFERENCES visits ON DELETE CASCADE,
    source_id INTEGER NOT NULL,
    time_s REAL NOT NULL,
    size_bytes INTEGER NOT NULL,
    jpeg BLOB NOT NULL
);
CREATE INDEX snapshots_by_time ON snapshots (source_id, time_s, size_bytes);
CREATE TRIGGER erase_visits_of_track AFTER DELETE ON tracks BEGIN
    DELETE FROM snapshots WHERE source_id = old.source_id AND time_s BETWEEN old.start_s - 5 AND old.end_s + 5;
    DELETE FROM visits WHERE id = old.visit_id AND NOT EXISTS (SELECT 1 FROM tracks WHERE visit_id = old.visit_id);
END;
CREATE TABLE open_presences (
    start_seq INTEGER PRIMARY KEY,
    source_id INTEGER NOT NULL,
    person_id INTEGER,
    confidence REAL NOT NULL,
    last_seen_s REAL NOT NULL,
    box TEXT NOT NULL,
    visit_id INTEGER
);
INSERT INTO open_presences
    SELECT seq, json_extract(body, '$.source'), (SELECT id FROM people WHERE name = json_extract(body, '$.person')),
        json_extract(body, '$.confidence'), json_extract(body, '$.time_s'), json_extract(body, '$.box'), NULL
    FROM events WHERE topic = 'presence.started'
        AND seq NOT IN (SELECT json_extract(body, '$.presence') FROM events WHERE topic = 'presence.ended');
"""


def migrate_to_format_3(connection: sqlite3.Connection) -> None:
    """Extend the schema, and convert the existing rows."""
    connection.executescript(_SCHEMA_CHANGES)
    _convert_capture_dates(connection)


def _convert_capture_dates(connection: sqlite3.Connection) -> None:
    """Correct the dates that need no disk access, and mark each file so that the indexer reads its tags again."""
    rows = connection.execute(
        """SELECT id, path, kind, captured_at, duration_s FROM sources
        WHERE kind IN ('video', 'photo') AND width_px NOT NULL AND original_id IS NULL"""
    ).fetchall()
    for source_id, path, kind, captured_at, duration_s in rows:
        text = (captured_at or "").replace("+00:00", "Z") if kind == "video" else captured_at or ""
        embedded_dates = parse_dates(DateOrigin.CONTAINER, [text])
        dates = embedded_dates + parse_file_name_date(os.fsdecode(path).rpartition(os.sep)[2])
        connection.execute(
            "INSERT INTO captures (source_id, embedded_dates, outdated) VALUES (?, ?, 1)",
            (source_id, json.dumps(embedded_dates)),
        )
        connection.execute(
            "UPDATE sources SET captured_at = ? WHERE id = ?", (select_capture_date(dates, duration_s), source_id)
        )
