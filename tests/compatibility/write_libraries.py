"""Writes `LIBRARY_ARCHIVE` and `EXPECTED_REPORTS` with an installation of release 0.2.0.

Usage: python -m tests.compatibility.write_libraries RELEASE_COMMAND MODEL_DIRECTORY
"""

import io
import json
import lzma
import os
import shutil
import sqlite3
import sys
import tarfile
import tempfile
import urllib.request
from contextlib import closing
from functools import partial
from pathlib import Path

import av
import numpy as np

from streamer.demo_clip import SHOTS, write_demo_clip
from tests.compatibility.released_library import (
    EILEEN,
    EXPECTED_REPORTS,
    FORMER_NAME,
    GRACE,
    INTERRUPTED_VIDEO,
    LIBRARY_ARCHIVE,
    MERGED_NAME,
    ORIGINAL_ROOT,
    PACK_SETTINGS,
    UPLOADED_PHOTO,
    read_interrupted_video,
    record_resumed_scan,
    record_stored_state,
)
from tests.support.daemon import Castlist

ROOT = Path(ORIGINAL_ROOT)
ANSWERED_VIDEO = "media/videos/clip.mp4"
# Eigenfaces and projection trees are stored only once they are fitted, on at least 100 tracks.
TRAINING_DIRECTORY, TRAINING_PHOTO_COUNT = "training", 80
FRAME_SIZE_PX = (480, 270)
MODIFIED_S = 1_700_000_000  # whole seconds, which tar preserves exactly


class ReleasedCastlist(Castlist):
    def __init__(self, executable, library, **settings):
        super().__init__(library, **settings)
        self.executable = executable

    def build_command(self, *arguments):
        return [self.executable, *super().build_command(*arguments)[1:]]


def write_video(path, shots):
    """Write the demo `shots` at a low bit rate, with keyframes inside shots so that tracks cross chunk boundaries.

    Returns the frames.
    """
    with tempfile.TemporaryDirectory() as directory:
        write_demo_clip(Path(directory, "clip.mp4"), shots)
        with av.open(Path(directory, "clip.mp4")) as container:
            images = [frame.to_image().resize(FRAME_SIZE_PX) for frame in container.decode(video=0)]
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 25, {"preset": "slow", "crf": "31", "g": "75", "sc_threshold": "0"})
        stream.cctx.width, stream.cctx.height = FRAME_SIZE_PX
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_image(image)))
        container.mux(stream.encode())
    return images


def write_media():
    (ROOT / ANSWERED_VIDEO).parent.mkdir(parents=True)
    (ROOT / TRAINING_DIRECTORY).mkdir()
    images = write_video(ROOT / ANSWERED_VIDEO, SHOTS)
    write_video(ROOT / INTERRUPTED_VIDEO, tuple(SHOTS[index] for index in (5, 3, 1, 2, 0, 4, 2)))
    images[125].save(ROOT / UPLOADED_PHOTO, quality=70)
    for index in range(TRAINING_PHOTO_COUNT):
        # Two distinct images compress well. The comment keeps the files from being recognized as copies.
        images[(105, 145)[index % 2]].save(ROOT / TRAINING_DIRECTORY / f"{index}.jpg", quality=70, comment=str(index))
    for path in ROOT.rglob("*"):
        os.utime(path, (MODIFIED_S, MODIFIED_S))


def write_archive(paths):
    def remove_owner(member):
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    with tarfile.open(LIBRARY_ARCHIVE, "w:xz", preset=8 | lzma.PRESET_EXTREME) as archive:
        for path in paths:
            archive.add(path, path.relative_to(ROOT), filter=remove_owner)


def upload_photo(daemon):
    url = f"{daemon.endpoints['http']}/api/upload?name=upload.jpg&modified_s={MODIFIED_S}"
    headers = {"Authorization": f"Bearer {daemon.token}", "Content-Type": "application/octet-stream"}
    with urllib.request.urlopen(urllib.request.Request(url, (ROOT / UPLOADED_PHOTO).read_bytes(), headers)) as response:
        return json.load(response)["source"]


def apply_answers(daemon, upload):
    """Apply each kind of answer and correction to the tracks of `ANSWERED_VIDEO` and of the source `upload`."""

    def list_track_ids(source):
        tracks = daemon.call("tracks", source=source, boxes=True)["tracks"]
        return [
            track["id"] for track in sorted(tracks, key=lambda track: (round(track["start_s"]), track["boxes"][0][1]))
        ]

    call, video = daemon.call, str(ROOT / ANSWERED_VIDEO)
    eileen_1, grace_1, eileen_2, grace_2, grace_3, eileen_3 = list_track_ids(video)
    uploaded_eileen, uploaded_grace = list_track_ids(upload["id"])
    uploaded_box = call("tracks", track=uploaded_eileen, boxes=True)["tracks"][0]["boxes"][0][1:]
    call("tag", track=eileen_1, name=FORMER_NAME)
    call("tag", track=grace_1, name=GRACE)
    call("tag", track=grace_3, name=MERGED_NAME)
    call("rename", name=FORMER_NAME, to=EILEEN)
    call("tag", track=eileen_2, name=GRACE)
    call("undo")
    call("reject", track=grace_2, name=EILEEN)
    call("same", tracks=[eileen_1, eileen_2])
    call("different", tracks=[grace_1, eileen_2])
    call("not_a_face", track=uploaded_eileen)
    call("ignore", track=uploaded_grace)
    call("skip", track=call("split_track", track=eileen_3, time_s=11.0)["tracks"][1])
    call("add_appearance", source=video, name=GRACE, start_s=6.5, end_s=7.5)
    # Last, so that no person has two labeled faces at the last refit. That would store a dense 2 MB LBP projection.
    call("merge", name=MERGED_NAME, into=GRACE)
    call("add_appearance", source=upload["id"], name=EILEEN, box=uploaded_box)


def interrupt_scan(daemon):
    """Kill the daemon before the last chunk of `INTERRUPTED_VIDEO`, which starts in the middle of a track."""
    events = daemon.client.events("source.progress")
    daemon.call("add", source=str(ROOT / INTERRUPTED_VIDEO), hints=[GRACE])
    next(event for event in events if event["source"]["progress"] > 0.6)
    daemon.process.kill()
    daemon.process.wait()
    events.close()


def read_checkpoint_progress(variant):
    """Merge the write-ahead log into the database, check its contents, and return the interrupted scan's progress."""
    with closing(sqlite3.connect(ROOT / variant / "library.sqlite")) as database:
        [(progress, checkpoint)] = database.execute("SELECT progress, seam FROM bookmarks JOIN sources ON source = id")
        [(space,)] = database.execute("SELECT value FROM meta WHERE key = 'space'")
    assert len(np.load(io.BytesIO(checkpoint))["chains"]), "the checkpoint holds no unfinished track"
    is_fitted = any(name.startswith("patch_") for name in np.load(io.BytesIO(space)))
    assert is_fitted == (variant in ("eigenfaces", "rptrees")), "the descriptor was not fitted"
    return progress


def write_library(make_castlist, variant):
    """Write the library `variant` and return the progress of its interrupted scan."""
    settings = PACK_SETTINGS[variant] | {"workers": 1}
    with make_castlist(ROOT / variant, **settings).start_daemon() as daemon:
        daemon.call("add_people", names=["Ada Lovelace"])
        daemon.call("add", source=str((ROOT / ANSWERED_VIDEO).parent), hints=[GRACE], exclude=["*.gif"])
        daemon.wait_until_idle()
        upload = upload_photo(daemon)
        daemon.wait_until_idle()
        apply_answers(daemon, upload)
        daemon.call("add_hints", hints=[{"source": "upload.jpg", "name": EILEEN}])
        if variant in ("eigenfaces", "rptrees"):
            daemon.call("add", source=str(ROOT / TRAINING_DIRECTORY), watch=False)
            daemon.wait_until_idle()
            daemon.call("questions")  # runs the pending refit
            daemon.call("remove", source=str(ROOT / TRAINING_DIRECTORY))
        interrupt_scan(daemon)
    return read_checkpoint_progress(variant)


def record_reports(make_castlist, variant):
    """Return the release's reports on the archived library `variant` and on an uninterrupted scan."""
    with tempfile.TemporaryDirectory() as directory:
        root = Path(directory)
        castlist = make_castlist(root / "library", **PACK_SETTINGS[variant])
        with castlist.start_daemon(ROOT / INTERRUPTED_VIDEO) as daemon:
            daemon.wait_until_idle()
            uninterrupted = read_interrupted_video(daemon, ROOT)
        return {
            "uninterrupted": uninterrupted,
            "stored": record_stored_state(make_castlist, variant, root / "stored"),
            "resumed": record_resumed_scan(make_castlist, variant, root / "resumed"),
        }


def write_libraries(executable, model_directory):
    make_castlist = partial(ReleasedCastlist, executable, models=model_directory, cache=ROOT / "cache", quiet_s=0)
    ROOT.mkdir()
    try:
        write_media()
        reports = {variant: {"checkpoint_progress": write_library(make_castlist, variant)} for variant in PACK_SETTINGS}
        # The token, the lock and the endpoints of each library are left out.
        library_paths = [ROOT / variant / name for variant in PACK_SETTINGS for name in ("library.sqlite", "uploads")]
        write_archive([ROOT / "media", *library_paths])
        for variant, report in reports.items():
            report |= record_reports(make_castlist, variant)
        EXPECTED_REPORTS.write_bytes(lzma.compress(json.dumps(reports, indent=1).encode()))
    finally:
        shutil.rmtree(ROOT)


if __name__ == "__main__":
    write_libraries(*sys.argv[1:])
