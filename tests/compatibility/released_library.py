"""Extracts a library written by release 0.2.0, and records what a daemon reports about it.

The same functions record the expected reports, with the release, and the actual reports, with the installed version.
"""

import base64
import hashlib
import itertools
import json
import lzma
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

# Holds media/ and one library directory per key of PACK_SETTINGS.
LIBRARY_ARCHIVE = Path(__file__).with_name("libraries-0.2.0.tar.xz")
EXPECTED_REPORTS = Path(__file__).with_name("reports-0.2.0.json.xz")
# The directory in which the libraries were written. Reports are normalized to it.
ORIGINAL_ROOT = "/tmp/castlist-fixture"
INTERRUPTED_VIDEO = "media/interrupted.mp4"
UPLOADED_PHOTO = "media/upload.jpg"
PACK_SETTINGS = {
    "sface": {"pack": "sface"},
    "lbp": {"pack": "classic", "descriptor": "lbp"},
    "eigenfaces": {"pack": "classic", "descriptor": "eigenfaces"},
    "rptrees": {"pack": "classic", "descriptor": "rptrees"},
}
EILEEN, GRACE = "Eileen Collins", "Grace Hopper"
FORMER_NAME, MERGED_NAME, NEW_NAME = "E. Collins", "Admiral Hopper", "Commander Collins"
STATUS_FIELDS = ("pack", "learner", "tracks", "named_tracks", "people", "answers", "sources")


def read_expected_reports(variant):
    return json.loads(lzma.decompress(EXPECTED_REPORTS.read_bytes()))[variant]


def extract_library(variant, root):
    """Extract the library `variant` and the media into `root`, and rewrite the absolute paths stored in the database.

    The SQL here addresses the archived format, before any migration, so it is independent of the current schema.
    """
    with tarfile.open(LIBRARY_ARCHIVE) as archive:
        members = (member for member in archive if Path(member.name).parts[0] in ("media", variant))
        archive.extractall(root, members, filter="data")
    path_columns = [("sources", "path"), ("texts", "origin"), ("given_hints", "place")]
    with closing(sqlite3.connect(root / variant / "library.sqlite")) as database, database:
        parameters = (ORIGINAL_ROOT, str(root))
        for table, column in path_columns:
            database.execute(f"UPDATE {table} SET {column} = CAST(replace({column}, ?, ?) AS BLOB)", parameters)
        database.execute("UPDATE events SET body = replace(body, ?, ?)", parameters)


def normalize_report(report, root):
    """Return `report` with paths under `ORIGINAL_ROOT`, and with each JPEG replaced by its SHA-256."""

    def hash_jpeg(record):
        return record | {"jpeg": hashlib.sha256(record["jpeg"].encode()).hexdigest()} if "jpeg" in record else record

    return json.loads(json.dumps(report).replace(str(root), ORIGINAL_ROOT), object_hook=hash_jpeg)


def read_contents(daemon):
    """Return the replies of the read-only operations. Each fits in one page."""
    call, tracks = daemon.call, daemon.call("tracks", boxes=True)["tracks"]
    status = call("status")
    searches = itertools.product(([EILEEN], [GRACE], [EILEEN, GRACE], [MERGED_NAME]), ("all", "any", "only", "none"))
    return {
        "status": {field: status[field] for field in STATUS_FIELDS},
        "check": call("check"),
        "sources": call("sources"),
        "exclusions": call("exclude"),
        "tracks": tracks,
        "people": [call("people"), call("people", unnamed=True)],
        "names": call("names"),
        "constraints": call("constraints"),
        "export": call("export"),
        "search": [call("find", people=people, mode=mode) for people, mode in searches],
        "together": call("together"),
        "crops": [call("face", track=track["id"]) for track in tracks if track["group"] is not None],
    }


def read_annotations(daemon):
    """Return the state that follows from the answers alone, whatever the learner predicts."""
    tracks, constraints = daemon.call("tracks")["tracks"], daemon.call("constraints")["constraints"]
    return {
        "answer_count": daemon.call("status")["answers"],
        "track_names": {
            str(track["id"]): track["person"] if track["named_by"] == "answer" else None for track in tracks
        },
        "constraints": [constraint for constraint in constraints if constraint["reason"] == "answer"],
        "names": daemon.call("names")["names"],
    }


def apply_new_answers(daemon):
    """Apply one answer of several kinds to stored tracks, and return the annotations after each."""
    first_id, second_id, third_id, fourth_id = (track["id"] for track in daemon.call("tracks")["tracks"][:4])
    requests = [
        ("tag", {"track": first_id, "name": NEW_NAME}),
        ("different", {"tracks": [first_id, second_id]}),
        ("not_a_face", {"track": third_id}),
        ("merge", {"name": NEW_NAME, "into": EILEEN}),
        ("reject", {"track": fourth_id, "name": EILEEN}),
    ]
    return [
        {"op": op, "answer": daemon.call(op, **fields)["answer"], **read_annotations(daemon)} for op, fields in requests
    ]


def undo_answers(daemon, answer_count):
    return [{"reply": daemon.call("undo"), **read_annotations(daemon)} for _ in range(answer_count)]


def record_stored_state(make_castlist, variant, root):
    """Read the library, apply and undo new answers, then undo every stored answer."""
    extract_library(variant, root)
    (root / INTERRUPTED_VIDEO).unlink()  # otherwise its scan would resume and add tracks during the reads
    with make_castlist(root / variant, workers=1).start_daemon() as daemon:
        daemon.wait_until_idle()
        report = read_contents(daemon)
        report["events"] = daemon.call("replay", after=0, limit=20)["events"]
        report["new_answers"] = apply_new_answers(daemon)
        report["undo_new_answers"] = undo_answers(daemon, len(report["new_answers"]))
        report["undo_stored_answers"] = undo_answers(daemon, report["status"]["answers"])
        report["final_check"] = daemon.call("check")
    return normalize_report(report, root)


def read_interrupted_video(daemon, root):
    """Return the export record of `INTERRUPTED_VIDEO`, with its cuts, tracks and boxes."""
    [source] = daemon.call("sources", within=str(root / INTERRUPTED_VIDEO))["sources"]
    return daemon.call("export", source=source["id"])["sources"][0]


def record_resumed_scan(make_castlist, variant, root):
    """Let the interrupted scan finish, then search by photo. Both use the stored embedding space."""
    extract_library(variant, root)
    with make_castlist(root / variant, workers=1).start_daemon() as daemon:
        status = daemon.wait_until_idle()
        match = daemon.call("find_photo", photo=base64.b64encode((root / UPLOADED_PHOTO).read_bytes()).decode())
        report = {
            "indexed_s": status["indexed_s"],
            "source_states": status["sources"],
            "video": read_interrupted_video(daemon, root),
            "photo_search": {field: match[field] for field in ("faces", "person", "total")},
            "check": daemon.call("check"),
        }
    return normalize_report(report, root)
