"""The current library format. A change here needs a migration in `migrations/` that gives the same result."""

SCHEMA = """
CREATE TABLE metadata (key TEXT PRIMARY KEY, value);  -- see state.py
CREATE TABLE exclusions (pattern BLOB PRIMARY KEY);

CREATE TABLE sources (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    path BLOB NOT NULL UNIQUE,  -- in the file system's encoding; a stream's redacted URL
    url TEXT,                   -- a stream's URL, including its credentials
    kind TEXT NOT NULL,
    state TEXT NOT NULL,        -- see source_states.py
    error TEXT,
    partial INTEGER NOT NULL DEFAULT 0,
    quarantined INTEGER NOT NULL DEFAULT 0,  -- it crashed workers repeatedly
    progress REAL NOT NULL DEFAULT 0,
    size_bytes INTEGER NOT NULL DEFAULT 0,
    modified_ns INTEGER NOT NULL DEFAULT 0,
    content_hash TEXT,
    original_id INTEGER REFERENCES sources ON DELETE CASCADE,  -- set for a copy
    duration_s REAL NOT NULL DEFAULT 0,
    width_px INTEGER,
    height_px INTEGER,
    frame_rate TEXT,
    timecode TEXT,
    captured_at TEXT,
    title TEXT,
    page_count INTEGER NOT NULL DEFAULT 1,  -- of a photo, whose tracks have the index of their page as their time
    name TEXT  -- of a stream
);
CREATE INDEX sources_by_state ON sources (state, kind, size_bytes, progress);
CREATE INDEX sources_by_kind ON sources (kind);
CREATE INDEX partial_sources ON sources (id) WHERE partial;
CREATE INDEX sources_by_content ON sources (content_hash) WHERE content_hash IS NOT NULL;
CREATE INDEX sources_by_original ON sources (original_id) WHERE original_id IS NOT NULL;

CREATE TABLE outdated_reads (  -- files that release 0.2.0 may have misread, until they are checked
    source_id INTEGER PRIMARY KEY REFERENCES sources ON DELETE CASCADE
);
CREATE TABLE checkpoints (  -- where an interrupted scan resumes
    source_id INTEGER PRIMARY KEY REFERENCES sources ON DELETE CASCADE,
    chunk_plan TEXT NOT NULL,
    next_chunk_index INTEGER NOT NULL,
    stitcher_state BLOB NOT NULL,
    version INTEGER NOT NULL DEFAULT 1  -- of the serialization of chunk_plan and stitcher_state
);
CREATE TABLE captures (  -- what identifies the capture of an indexed file; see captures.py
    source_id INTEGER PRIMARY KEY REFERENCES sources ON DELETE CASCADE,
    embedded_dates TEXT NOT NULL,               -- JSON: the date candidates inside the file
    external_dates TEXT NOT NULL DEFAULT '[]',  -- JSON: those of its names and sidecars
    content_identifier TEXT,
    exposure_key TEXT,
    sidecar_orientation TEXT NOT NULL DEFAULT '[]',  -- JSON: what the stored boxes and size include
    outdated INTEGER NOT NULL DEFAULT 0,        -- format 2 stored the file, and its tags have not been read since
    moment_id INTEGER,                          -- equal for the files of one moment; see moments.py
    moment_rank INTEGER NOT NULL DEFAULT 0,     -- 0 for the file that represents the moment
    moment_stale INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX captures_outdated ON captures (source_id) WHERE outdated;
CREATE INDEX captures_by_moment ON captures (moment_id) WHERE moment_id IS NOT NULL;
CREATE INDEX captures_with_stale_moment ON captures (source_id) WHERE moment_stale;
CREATE TABLE moment_keys (  -- files that share a key may show one moment
    key BLOB,
    source_id INTEGER REFERENCES captures ON DELETE CASCADE,
    PRIMARY KEY (key, source_id)
) WITHOUT ROWID;
CREATE INDEX moment_keys_by_source ON moment_keys (source_id);
CREATE TABLE duplicate_tracks (  -- the same face in another file of the moment; the learner has only original_id
    track_id INTEGER PRIMARY KEY REFERENCES tracks ON DELETE CASCADE,
    original_id INTEGER NOT NULL  -- may be deleted while the moment is stale
);
CREATE INDEX duplicate_tracks_by_original ON duplicate_tracks (original_id);
CREATE TABLE cuts (
    source_id INTEGER REFERENCES sources ON DELETE CASCADE,
    time_s REAL,
    before_s REAL,  -- the last frame known to show only the earlier shot; NULL in a row from format 2
    after_s REAL,   -- the first frame known to show only the later shot; likewise
    PRIMARY KEY (source_id, time_s)
) WITHOUT ROWID;
CREATE TABLE unread_ranges (  -- the parts of a video that have no decodable frame
    source_id INTEGER REFERENCES sources ON DELETE CASCADE,
    start_s REAL,
    end_s REAL NOT NULL,
    PRIMARY KEY (source_id, start_s)
) WITHOUT ROWID;

CREATE TABLE people (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL,
    key TEXT NOT NULL UNIQUE,
    declared INTEGER NOT NULL DEFAULT 0,  -- known even without an annotation
    merged_into INTEGER REFERENCES people ON DELETE CASCADE,
    former INTEGER NOT NULL DEFAULT 0     -- the name that merged_into had before a rename
);
CREATE INDEX people_by_merge ON people (merged_into) WHERE merged_into IS NOT NULL;

CREATE TABLE tracks (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    source_id INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE,
    start_s REAL NOT NULL,
    end_s REAL NOT NULL,
    state TEXT NOT NULL DEFAULT 'current',  -- see track_states.py
    content_hash TEXT,                      -- of the file content that an archived track was extracted from
    manual INTEGER NOT NULL DEFAULT 0,
    needs_embedding INTEGER NOT NULL DEFAULT 0,  -- the active pack has not embedded its crops yet
    -- The remaining columns are derived from the annotations and the learner.
    hidden INTEGER NOT NULL DEFAULT 0,
    visible INTEGER NOT NULL DEFAULT 1,
    quality REAL NOT NULL DEFAULT 0,  -- 1 / (1 + noise) of its face features
    group_id INTEGER,
    cluster_id INTEGER,               -- lets the learner restart without reclustering
    person_id INTEGER,
    named_by INTEGER NOT NULL DEFAULT 0,
    confidence REAL NOT NULL DEFAULT 0,
    unlabeled_at_s REAL NOT NULL DEFAULT 0,  -- when person_id last became NULL
    visit_id INTEGER  -- not derived: the visit that a stream's track belongs to
);
CREATE INDEX tracks_by_source ON tracks (source_id, end_s);
CREATE INDEX tracks_by_person ON tracks (visible, person_id, source_id, start_s, end_s, quality, group_id, manual);
CREATE INDEX tracks_needing_embedding ON tracks (source_id) WHERE needs_embedding;
CREATE INDEX tracks_by_content ON tracks (content_hash) WHERE content_hash IS NOT NULL;

CREATE TABLE boxes (
    track_id INTEGER PRIMARY KEY REFERENCES tracks ON DELETE CASCADE,
    boxes BLOB NOT NULL  -- little-endian float64 rows of time, left, top, width, height
);
CREATE TABLE crops (
    track_id INTEGER NOT NULL REFERENCES tracks ON DELETE CASCADE,
    sample_index INTEGER NOT NULL,
    time_s REAL NOT NULL,
    jpeg BLOB NOT NULL,
    UNIQUE (track_id, sample_index)
);
CREATE TABLE face_embeddings (  -- one per crop, all from the active pack
    track_id INTEGER NOT NULL REFERENCES tracks ON DELETE CASCADE,
    sample_index INTEGER NOT NULL,
    quality BLOB NOT NULL,  -- little-endian float32, as is embedding
    embedding BLOB NOT NULL,
    UNIQUE (track_id, sample_index)
);
CREATE TABLE features (  -- one vector per track and modality, in that modality's embedding space
    track_id INTEGER NOT NULL REFERENCES tracks ON DELETE CASCADE,
    modality TEXT NOT NULL,
    model_version TEXT NOT NULL,
    noise REAL NOT NULL,
    vector BLOB NOT NULL,  -- little-endian float32; uint8 for clothing
    PRIMARY KEY (track_id, modality)
);
CREATE TABLE portraits (  -- see portraits.py
    track_id INTEGER PRIMARY KEY REFERENCES tracks ON DELETE CASCADE,
    file_name BLOB,
    sha256 BLOB NOT NULL UNIQUE  -- of the photo
);
CREATE TABLE cooccurrences (  -- tracks that are on screen together: cannot-link constraints
    first_id INTEGER REFERENCES tracks ON DELETE CASCADE,
    second_id INTEGER REFERENCES tracks ON DELETE CASCADE,
    overlap_s REAL NOT NULL,
    PRIMARY KEY (first_id, second_id)
) WITHOUT ROWID;
CREATE INDEX cooccurrences_by_second ON cooccurrences (second_id);

-- An append-only log. An undo is a further row that refers to the answer that it reverts.
CREATE TABLE answers (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    created_at_s REAL NOT NULL,
    op TEXT NOT NULL,
    person_id INTEGER REFERENCES people ON DELETE CASCADE,
    former_name TEXT,  -- the name before a rename; for an imported answer, the spelling in the photo
    imported INTEGER NOT NULL DEFAULT 0,
    undoes INTEGER UNIQUE REFERENCES answers ON DELETE CASCADE,
    client TEXT COLLATE NOCASE,         -- the name that the client sent
    redoes INTEGER,                     -- the undone answer that this one repeats
    erased INTEGER NOT NULL DEFAULT 0,  -- what it was about is erased, or it records an erasure
    details TEXT                        -- JSON: what undo and redo need besides the annotations
);
CREATE INDEX answers_by_person ON answers (person_id);
CREATE INDEX answers_by_client ON answers (client) WHERE client NOT NULL;
CREATE UNIQUE INDEX answers_by_redone ON answers (redoes) WHERE redoes NOT NULL;
CREATE INDEX erased_answers ON answers (id) WHERE erased;
CREATE TABLE annotations (
    answer_id INTEGER NOT NULL REFERENCES answers ON DELETE CASCADE,
    track_id INTEGER NOT NULL REFERENCES tracks ON DELETE CASCADE,
    type TEXT NOT NULL,
    person_id INTEGER REFERENCES people ON DELETE CASCADE,
    UNIQUE (track_id, answer_id, type)
);
CREATE INDEX annotations_by_answer ON annotations (answer_id);
CREATE INDEX annotations_by_person ON annotations (person_id);
CREATE INDEX annotations_by_type ON annotations (type);
CREATE VIEW active_annotations AS
    SELECT * FROM annotations a WHERE NOT EXISTS (SELECT 1 FROM answers WHERE undoes = a.answer_id)
    AND +type NOT IN ('restore', 'unmute') AND (+type NOT IN ('hide', 'ignore', 'mute') OR NOT EXISTS (
        SELECT 1 FROM annotations later WHERE later.track_id = a.track_id AND later.answer_id > a.answer_id
        AND +later.type = iif(a.type = 'mute', 'unmute', 'restore')
        AND NOT EXISTS (SELECT 1 FROM answers WHERE undoes = later.answer_id)));
CREATE TABLE request_log (  -- see request_log.py
    end_offset INTEGER PRIMARY KEY,  -- the total size of all replies so far
    key BLOB NOT NULL UNIQUE,
    op TEXT NOT NULL,
    fields_hash BLOB,  -- NULL once the reply is redacted
    reply TEXT NOT NULL
);

-- What an erasure leaves.
CREATE TABLE erased_appearances (  -- see erased_appearances.py
    source_id INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE,
    start_s REAL NOT NULL,
    end_s REAL NOT NULL,
    content_hash TEXT,
    boxes BLOB NOT NULL
);
CREATE INDEX erased_appearances_by_source ON erased_appearances (source_id, end_s);
CREATE INDEX erased_appearances_by_content ON erased_appearances (content_hash, end_s);
CREATE TABLE forgotten_digests (digest TEXT PRIMARY KEY) WITHOUT ROWID;  -- see forgotten.py
CREATE TABLE removed_files (  -- see removed_files.py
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
CREATE TABLE retained_labels (  -- see retained_labels.py
    answer_id INTEGER PRIMARY KEY REFERENCES answers ON DELETE CASCADE,
    named_by INTEGER NOT NULL,
    confidence REAL NOT NULL
);

-- Texts that describe sources, and the known names that they mention.
CREATE TABLE texts (
    id INTEGER PRIMARY KEY,
    type INTEGER NOT NULL,
    origin BLOB NOT NULL,
    text BLOB NOT NULL,
    folded BLOB NOT NULL,
    track_id INTEGER REFERENCES tracks ON DELETE CASCADE,  -- set if it describes one track, and not its source
    UNIQUE (origin, type, text)
);
CREATE INDEX texts_by_folded ON texts (folded);
CREATE INDEX texts_by_track ON texts (track_id) WHERE track_id IS NOT NULL;
CREATE TABLE source_texts (
    source_id INTEGER REFERENCES sources ON DELETE CASCADE,
    text_id INTEGER REFERENCES texts ON DELETE CASCADE,
    PRIMARY KEY (source_id, text_id)
) WITHOUT ROWID;
CREATE INDEX source_texts_by_text ON source_texts (text_id);
CREATE TABLE text_ranges (  -- a text without any describes all of its source
    source_id INTEGER,
    text_id INTEGER,
    start_s REAL,
    end_s REAL,
    PRIMARY KEY (source_id, text_id, start_s, end_s),
    FOREIGN KEY (source_id, text_id) REFERENCES source_texts ON DELETE CASCADE
) WITHOUT ROWID;
CREATE TABLE mentions (
    text_id INTEGER REFERENCES texts ON DELETE CASCADE,
    person_id INTEGER REFERENCES people ON DELETE CASCADE,
    ambiguous INTEGER NOT NULL,
    introduces INTEGER NOT NULL DEFAULT 0,  -- the text is the name, as a speaker label is, and makes the person known
    PRIMARY KEY (text_id, person_id)
) WITHOUT ROWID;
CREATE INDEX mentions_by_person ON mentions (person_id, introduces);
CREATE TABLE captions (  -- see captions.py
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
CREATE TABLE text_regions (  -- lines on screen that OCR has yet to read
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    source_id INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE,
    start_s REAL NOT NULL,
    end_s REAL NOT NULL,
    box TEXT NOT NULL
);
CREATE INDEX text_regions_by_source ON text_regions (source_id, start_s);
CREATE TABLE user_hints (
    hint_key BLOB,  -- an absolute path, a stream's path, or a case-folded path suffix
    person_id INTEGER REFERENCES people ON DELETE CASCADE,
    start_s REAL DEFAULT -9e999,
    end_s REAL DEFAULT 9e999,
    PRIMARY KEY (hint_key, person_id, start_s, end_s)
) WITHOUT ROWID;
CREATE TABLE sidecar_fingerprints (  -- sizes and modification times of a file's sidecars when its texts were read
    path BLOB PRIMARY KEY,  -- of the media file, which may be a copy
    source_id INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE,  -- the original
    fingerprint TEXT NOT NULL
) WITHOUT ROWID;
CREATE INDEX sidecar_fingerprints_by_source ON sidecar_fingerprints (source_id);

CREATE TABLE open_questions (track_id INTEGER PRIMARY KEY, kind TEXT NOT NULL, gain REAL NOT NULL);
CREATE TABLE open_presences (  -- started and not ended, so that they can be ended after a crash
    start_seq INTEGER PRIMARY KEY,
    source_id INTEGER NOT NULL,
    person_id INTEGER,
    confidence REAL NOT NULL,
    last_seen_s REAL NOT NULL,
    box TEXT NOT NULL,
    visit_id INTEGER  -- NULL in a row from format 2
);
CREATE TABLE visits (  -- see visits.py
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
CREATE TABLE events (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    topic TEXT NOT NULL,
    size_bytes INTEGER NOT NULL,
    body TEXT NOT NULL
);
CREATE TABLE outputs (  -- see outbox.py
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
"""
