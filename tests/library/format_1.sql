-- The schema that versions 0.1.0 and 0.2.0 created, verbatim. Never edit it.
CREATE TABLE meta (key TEXT PRIMARY KEY, value);
CREATE TABLE exclusions (pattern BLOB PRIMARY KEY);

CREATE TABLE sources (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    path BLOB NOT NULL UNIQUE,  -- bytes, as file names are
    address TEXT,               -- of a stream, with its credentials
    kind TEXT NOT NULL,
    state TEXT NOT NULL,
    error TEXT,
    partial INTEGER NOT NULL DEFAULT 0,
    set_aside INTEGER NOT NULL DEFAULT 0,  -- it kept crashing workers
    progress REAL NOT NULL DEFAULT 0,
    size_bytes INTEGER NOT NULL DEFAULT 0,
    modified_ns INTEGER NOT NULL DEFAULT 0,
    fingerprint TEXT,
    copy_of INTEGER REFERENCES sources ON DELETE CASCADE,
    duration_s REAL NOT NULL DEFAULT 0,
    width_px INTEGER,
    height_px INTEGER,
    frame_rate TEXT,
    timecode TEXT,
    captured_at TEXT,
    title TEXT
);
CREATE INDEX sources_by_state ON sources (state, kind, size_bytes, progress);
CREATE INDEX sources_by_kind ON sources (kind);
CREATE INDEX sources_by_content ON sources (fingerprint) WHERE fingerprint IS NOT NULL;
CREATE INDEX sources_by_original ON sources (copy_of) WHERE copy_of IS NOT NULL;

-- Where an unfinished file resumes.
CREATE TABLE bookmarks (
    source INTEGER PRIMARY KEY REFERENCES sources ON DELETE CASCADE,
    plan TEXT NOT NULL,
    next_chunk INTEGER NOT NULL,
    seam BLOB NOT NULL
);
CREATE TABLE cuts (
    source INTEGER REFERENCES sources ON DELETE CASCADE,
    time_s REAL,
    PRIMARY KEY (source, time_s)
) WITHOUT ROWID;

CREATE TABLE people (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL,
    key TEXT NOT NULL UNIQUE,
    declared INTEGER NOT NULL DEFAULT 0,  -- known even with no answer
    merged_into INTEGER REFERENCES people ON DELETE CASCADE,
    former INTEGER NOT NULL DEFAULT 0  -- what that person was called before a rename
);
CREATE INDEX people_by_merge ON people (merged_into) WHERE merged_into IS NOT NULL;

CREATE TABLE tracks (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    source INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE,
    start_s REAL NOT NULL,
    end_s REAL NOT NULL,
    -- stale: found by an earlier pack. retired: found in earlier content of the file, and kept for its
    -- answers. carried: its answers have moved to new tracks, and it goes when the scan ends.
    state TEXT NOT NULL DEFAULT 'current',
    content TEXT,  -- the fingerprint that a retired track was found in
    by_hand INTEGER NOT NULL DEFAULT 0,
    outdated INTEGER NOT NULL DEFAULT 0,  -- the library's pack has yet to describe its crops
    -- The rest is derived from the journal and the learner.
    hidden INTEGER NOT NULL DEFAULT 0,
    listed INTEGER NOT NULL DEFAULT 1,
    clarity REAL NOT NULL DEFAULT 0,
    grouping INTEGER,
    look INTEGER,  -- the learner's own note, which spares it regrouping at a restart
    person INTEGER,
    named_by INTEGER NOT NULL DEFAULT 0,
    confidence REAL NOT NULL DEFAULT 0,
    unnamed_at_s REAL NOT NULL DEFAULT 0  -- when it last lost a name
);
CREATE INDEX tracks_by_source ON tracks (source, end_s);
CREATE INDEX tracks_by_person ON tracks (listed, person, source, start_s, end_s, clarity, grouping);
CREATE INDEX outdated_tracks ON tracks (source) WHERE outdated;
CREATE INDEX tracks_by_content ON tracks (content) WHERE content IS NOT NULL;

CREATE TABLE boxes (
    track INTEGER PRIMARY KEY REFERENCES tracks ON DELETE CASCADE,
    boxes BLOB NOT NULL  -- little-endian float64 rows of time, left, top, width, height
);
CREATE TABLE vectors (
    track INTEGER PRIMARY KEY REFERENCES tracks ON DELETE CASCADE,
    noise REAL NOT NULL,
    vector BLOB NOT NULL  -- little-endian float32, as are descriptor and quality
);
CREATE TABLE crops (
    track INTEGER NOT NULL REFERENCES tracks ON DELETE CASCADE,
    view INTEGER NOT NULL,
    time_s REAL NOT NULL,
    jpeg BLOB NOT NULL,
    UNIQUE (track, view)
);
CREATE TABLE descriptors (  -- of the crops, all by the library's pack
    track INTEGER NOT NULL REFERENCES tracks ON DELETE CASCADE,
    view INTEGER NOT NULL,
    quality BLOB NOT NULL,
    descriptor BLOB NOT NULL,
    UNIQUE (track, view)
);
CREATE TABLE non_matches (
    first INTEGER REFERENCES tracks ON DELETE CASCADE,
    second INTEGER REFERENCES tracks ON DELETE CASCADE,
    shared_s REAL NOT NULL,
    PRIMARY KEY (first, second)
) WITHOUT ROWID;
CREATE INDEX non_matches_by_second ON non_matches (second);

-- The journal. An undo is one more entry, which points at the entry that it takes back.
CREATE TABLE answers (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    at_s REAL NOT NULL,
    op TEXT NOT NULL,
    person INTEGER REFERENCES people ON DELETE CASCADE,
    former_name TEXT,  -- before a rename; for an imported answer, as the photo spelled it
    imported INTEGER NOT NULL DEFAULT 0,
    undoes INTEGER UNIQUE REFERENCES answers ON DELETE CASCADE
);
CREATE INDEX answers_by_person ON answers (person);
CREATE TABLE claims (
    answer INTEGER NOT NULL REFERENCES answers ON DELETE CASCADE,
    track INTEGER NOT NULL REFERENCES tracks ON DELETE CASCADE,
    claim TEXT NOT NULL,
    person INTEGER REFERENCES people ON DELETE CASCADE,
    UNIQUE (track, answer, claim)
);
CREATE INDEX claims_by_answer ON claims (answer);
CREATE INDEX claims_by_person ON claims (person);
CREATE INDEX claims_by_kind ON claims (claim);
CREATE VIEW standing_answers AS
    SELECT * FROM answers a WHERE undoes IS NULL AND NOT EXISTS (SELECT 1 FROM answers WHERE undoes = a.id);
CREATE VIEW standing_claims AS
    SELECT * FROM claims c WHERE NOT EXISTS (SELECT 1 FROM answers WHERE undoes = c.answer);

-- Text that describes sources, and the known names in it.
CREATE TABLE texts (
    id INTEGER PRIMARY KEY,
    kind INTEGER NOT NULL,
    origin BLOB NOT NULL,
    text BLOB NOT NULL,
    folded BLOB NOT NULL,
    UNIQUE (origin, kind, text)
);
CREATE INDEX texts_by_letters ON texts (folded);
CREATE TABLE source_texts (
    source INTEGER REFERENCES sources ON DELETE CASCADE,
    text INTEGER REFERENCES texts ON DELETE CASCADE,
    PRIMARY KEY (source, text)
) WITHOUT ROWID;
CREATE INDEX source_texts_by_text ON source_texts (text);
CREATE TABLE mentions (
    text INTEGER REFERENCES texts ON DELETE CASCADE,
    person INTEGER REFERENCES people ON DELETE CASCADE,
    ambiguous INTEGER NOT NULL,
    PRIMARY KEY (text, person)
) WITHOUT ROWID;
CREATE INDEX mentions_by_person ON mentions (person);
CREATE TABLE given_hints (
    place BLOB,  -- a whole path, or the folded name of a file or folder
    person INTEGER REFERENCES people ON DELETE CASCADE,
    PRIMARY KEY (place, person)
) WITHOUT ROWID;

CREATE TABLE open_questions (track INTEGER PRIMARY KEY, kind TEXT NOT NULL, gain REAL NOT NULL);
CREATE TABLE events (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    topic TEXT NOT NULL,
    size_bytes INTEGER NOT NULL,
    body TEXT NOT NULL
);
