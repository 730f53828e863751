"""The migration from format 1 to format 2."""

import itertools
import json
import os
import re
import sqlite3

from streamer.hints.sidecars import create_fingerprint_reader
from streamer.redaction import redact_url

_TABLES = {
    "meta": "metadata",
    "bookmarks": "checkpoints",
    "descriptors": "face_embeddings",
    "non_matches": "cooccurrences",
    "claims": "annotations",
    "given_hints": "user_hints",
}
_COLUMNS = {
    "sources": {"address": "url", "set_aside": "quarantined", "fingerprint": "content_hash", "copy_of": "original_id"},
    "checkpoints": {
        "source": "source_id",
        "plan": "chunk_plan",
        "next_chunk": "next_chunk_index",
        "seam": "stitcher_state",
    },
    "cuts": {"source": "source_id"},
    "tracks": {
        "source": "source_id",
        "content": "content_hash",
        "by_hand": "manual",
        "outdated": "needs_embedding",
        "listed": "visible",
        "clarity": "quality",
        "grouping": "group_id",
        "look": "cluster_id",
        "person": "person_id",
        "unnamed_at_s": "unlabeled_at_s",
    },
    "boxes": {"track": "track_id"},
    "crops": {"track": "track_id", "view": "sample_index"},
    "face_embeddings": {"track": "track_id", "view": "sample_index", "descriptor": "embedding"},
    "cooccurrences": {"first": "first_id", "second": "second_id", "shared_s": "overlap_s"},
    "answers": {"at_s": "created_at_s", "person": "person_id"},
    "annotations": {"answer": "answer_id", "track": "track_id", "claim": "type", "person": "person_id"},
    "texts": {"kind": "type"},
    "source_texts": {"source": "source_id", "text": "text_id"},
    "mentions": {"text": "text_id", "person": "person_id"},
    "user_hints": {"place": "hint_key", "person": "person_id"},
    "open_questions": {"track": "track_id"},
}
_VALUES = {
    ("metadata", "key"): {
        "event_bytes": "event_log_bytes",
        "pack": "pack_name",
        "pack_fallback": "pack_fallback_reason",
        "pack_switched": "pack_pinned",
        "space": "embedding_space",
        "space_tracks": "fitted_track_count",
        "space_answers": "fitted_answer_count",
        "unsettled": "predictions_stale",
        "learner": "learner_fingerprint",
        "scrub_due": "vacuum_due",
    },
    ("tracks", "state"): {"stale": "pending_rescan", "retired": "archived", "carried": "superseded"},
    ("annotations", "type"): {
        "is": "label",
        "is_not": "reject",
        "ignored": "ignore",
        "skipped": "skip",
        "same": "must_link",
        "apart": "cannot_link_first",
        "from": "cannot_link_second",
        "hidden": "hide",
        "made": "create",
    },
}
_BEFORE_RENAMES = """
DROP VIEW standing_answers;
DROP VIEW standing_claims;
DROP INDEX outdated_tracks;
DROP INDEX non_matches_by_second;
DROP INDEX claims_by_answer;
DROP INDEX claims_by_person;
DROP INDEX claims_by_kind;
DROP INDEX texts_by_letters;
"""
_AFTER_RENAMES = """
ALTER TABLE checkpoints ADD COLUMN version INTEGER NOT NULL DEFAULT 1;

CREATE TABLE features (
    track_id INTEGER NOT NULL REFERENCES tracks ON DELETE CASCADE,
    modality TEXT NOT NULL,
    model_version TEXT NOT NULL,
    noise REAL NOT NULL,
    vector BLOB NOT NULL,
    PRIMARY KEY (track_id, modality)
);
INSERT INTO features
    SELECT track, 'face', (SELECT value FROM metadata WHERE key = 'pack_identity'), noise, vector
    FROM vectors ORDER BY track;
DROP TABLE vectors;

-- Format 1 stored sidecar fingerprints as texts of type -1.
CREATE TABLE sidecar_fingerprints (
    path BLOB PRIMARY KEY,
    source_id INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE,
    fingerprint TEXT NOT NULL
) WITHOUT ROWID;
INSERT OR IGNORE INTO sidecar_fingerprints
    SELECT origin, source_id, CAST(text AS TEXT) FROM texts JOIN source_texts ON text_id = id WHERE type = -1;
DELETE FROM texts WHERE type = -1;

CREATE INDEX sidecar_fingerprints_by_source ON sidecar_fingerprints (source_id);
CREATE INDEX tracks_needing_embedding ON tracks (source_id) WHERE needs_embedding;
CREATE INDEX cooccurrences_by_second ON cooccurrences (second_id);
CREATE INDEX annotations_by_answer ON annotations (answer_id);
CREATE INDEX annotations_by_person ON annotations (person_id);
CREATE INDEX annotations_by_type ON annotations (type);
CREATE INDEX texts_by_folded ON texts (folded);
CREATE VIEW active_answers AS
    SELECT * FROM answers a WHERE undoes IS NULL AND NOT EXISTS (SELECT 1 FROM answers WHERE undoes = a.id);
CREATE VIEW active_annotations AS
    SELECT * FROM annotations a WHERE NOT EXISTS (SELECT 1 FROM answers WHERE undoes = a.answer_id);
"""


def migrate_to_format_2(connection: sqlite3.Connection) -> None:
    """Rename in place, which preserves ids and AUTOINCREMENT sequences and copies only the face vectors."""
    connection.executescript(_BEFORE_RENAMES)
    for old_name, new_name in _TABLES.items():
        connection.execute(f"ALTER TABLE {old_name} RENAME TO {new_name}")
    for table, columns in _COLUMNS.items():
        for old_name, new_name in columns.items():
            connection.execute(f"ALTER TABLE {table} RENAME COLUMN {old_name} TO {new_name}")
    for (table, column), values in _VALUES.items():
        connection.executemany(f"UPDATE {table} SET {column} = ?2 WHERE {column} = ?1", values.items())
    connection.executescript(_AFTER_RENAMES)
    _redact_stream_paths(connection)
    _add_missing_sidecar_fingerprints(connection)


def _redact_stream_paths(connection: sqlite3.Connection) -> None:
    """Rename each stream whose path, as version 0.1.0 stored it, exposes a secret such as a stream key."""
    streams = connection.execute("SELECT path, url FROM sources WHERE kind = 'stream' ORDER BY id").fetchall()
    used_paths = {os.fsdecode(path) for path, _ in streams}
    for encoded_path, url in streams:
        old_path = os.fsdecode(encoded_path)
        unnumbered_path = re.sub(r" \(\d+\)$", "", old_path)
        if redact_url(unnumbered_path) == unnumbered_path:
            continue
        redacted_url = redact_url(url or unnumbered_path)
        candidates = itertools.chain([redacted_url], (f"{redacted_url} ({number})" for number in itertools.count(2)))
        new_path = next(path for path in candidates if path not in used_paths)
        used_paths.add(new_path)
        for table, column in (("sources", "path"), ("user_hints", "hint_key"), ("texts", "origin")):
            connection.execute(
                f"UPDATE OR IGNORE {table} SET {column} = ? WHERE {column} = ?", (os.fsencode(new_path), encoded_path)
            )
        connection.execute(
            "UPDATE events SET body = replace(body, ?1, ?2) WHERE instr(body, ?1)",
            (json.dumps(old_path), json.dumps(new_path)),
        )


def _add_missing_sidecar_fingerprints(connection: sqlite3.Connection) -> None:
    """Record the current sidecar fingerprints of the files that version 0.1.0 indexed without any.

    Without a fingerprint, the sidecars would count as changed, and reading them could restore a forgotten name.
    """
    recorded_paths = {path for (path,) in connection.execute("SELECT path FROM sidecar_fingerprints")}
    files = connection.execute(
        """SELECT path, coalesce(original_id, id) FROM sources
        WHERE kind IN ('video', 'photo') AND state IN ('done', 'copy', 'missing') ORDER BY path"""
    ).fetchall()
    read_fingerprint = create_fingerprint_reader()
    for encoded_path, source_id in files:
        path = os.fsdecode(encoded_path)
        if (key := path.encode(errors="surrogatepass")) not in recorded_paths:
            connection.execute(
                "INSERT INTO sidecar_fingerprints VALUES (?, ?, ?)", (key, source_id, read_fingerprint(path))
            )
