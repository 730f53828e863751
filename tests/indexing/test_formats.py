"""Pages and unsupported formats in a library, and the files that release 0.2.0 misread."""

import base64
import io
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from streamer.errors import BadRequestError
from streamer.media.discovery import compute_fingerprint, read_file_stat
from streamer.media.types import FULL_FRAME_BOX
from streamer.media.video import read_frame
from tests.support.daemon import wait_until
from tests.support.media_factory import generate_numbered_images, write_multi_stream_video


@pytest.fixture(scope="module")
def portraits(demo_video):
    """The first frames of the demo clip's first two shots, which show one face each, of different people."""
    frames = [read_frame(demo_video[0], time_s) for time_s in (0.5, 2.5)]
    return [Image.fromarray(frame.render_region(FULL_FRAME_BOX, frame.size_px)[..., ::-1]) for frame in frames]


def write_pages(path, pages):
    pages[0].save(path, "TIFF", save_all=True, append_images=pages[1:])
    return path


def test_pages_have_separate_tracks_and_frames_and_no_screen_time(watched, portraits):
    pair = Image.fromarray(np.hstack(portraits))
    write_pages(watched.directory / "a.tif", [portraits[0], portraits[0], Image.new("L", (100, 50)), pair])
    source = watched.wait_for_states({"a.tif": "done"})["a.tif"]
    tracks = source["tracks"]
    assert (source["kind"], source["page_count"], source["duration_s"]) == ("photo", 4, 0)
    assert [(track["start_s"], track["end_s"]) for track in tracks] == [(0, 0), (1, 1), (3, 3), (3, 3)]
    constraints = watched.call("constraints", source=source["id"])["constraints"]
    assert [item["tracks"] for item in constraints] == [[tracks[2]["id"], tracks[3]["id"]]]
    jpeg = base64.b64decode(watched.call("frame", source=source["id"], time_s=2)["jpeg"])
    assert Image.open(io.BytesIO(jpeg)).size == (100, 50)

    watched.call("tag", tracks=[track["id"] for track in tracks[:2]], name="Eileen")
    watched.call("add_appearance", source=source["id"], start_s=2, name="Eileen")
    with pytest.raises(BadRequestError, match="index of one page"):
        watched.call("add_appearance", source=source["id"], start_s=1, end_s=2, name="Eileen")
    ranges = watched.call("find", people=["Eileen"])["ranges"]
    assert {(item["start_s"], item["end_s"]) for item in ranges} >= {(0, 0), (1, 1), (2, 2)}
    assert all(item["start_s"] == item["end_s"] for item in ranges)
    assert [person["screen_time_s"] for person in watched.call("people")["people"]] == [0]


def test_unreadable_page_makes_photo_partial(watched, portraits, tmp_path):
    content = write_pages(tmp_path / "a.tif", portraits).read_bytes()
    (watched.directory / "a.tif").write_bytes(content[:-50_000])
    source = watched.wait_for_states({"a.tif": "done"})["a.tif"]
    assert (len(source["tracks"]), source["partial"], source["error"][:7]) == (1, True, "page 2:")


def test_misread_files_are_updated_and_keep_their_answers(watched, portraits, tmp_path):
    """Each file is indexed as release 0.2.0 saw it, and then replaced without the library noticing."""
    directory = tmp_path / "old"
    (directory / "P.photoslibrary/resources").mkdir(parents=True)
    frames = [[np.asarray(portrait)[..., ::-1]] * 12 for portrait in portraits]
    for name in "pages.tif", "animation.png", "unchanged.png", "P.photoslibrary/resources/a.png":
        portraits[0].save(directory / name, description=name, dpi=(len(name) + ord(name[0]),) * 2)
    write_multi_stream_video(directory / "lenses.mp4", frames[:1], 0)
    write_multi_stream_video(directory / "streams.mkv", frames[:1], 0)
    watched.call("add", source=str(directory), watch=False)
    watched.call("add", source=str(directory / "P.photoslibrary/resources/a.png"))
    wait_until(lambda: watched.count_scans() == 6 and watched.call("status")["idle"])
    watched.directory = directory
    for name in "pages.tif", "animation.png", "lenses.mp4", "streams.mkv":
        watched.call("tag", track=watched.get_sources()[name]["tracks"][0]["id"], name="Eileen")

    write_pages(directory / "pages.tif", portraits)
    portraits[0].save(directory / "animation.png", save_all=True, append_images=portraits[1:], duration=1000)
    write_multi_stream_video(directory / "lenses.mp4", frames, 0)
    write_multi_stream_video(directory / "streams.mkv", frames, 1)
    with watched.service.context.database.transaction() as tx:
        for path in filter(Path.is_file, directory.iterdir()):
            tx.execute(
                "UPDATE sources SET size_bytes = ?, modified_ns = ?, content_hash = ? WHERE path = ?",
                *(*read_file_stat(str(path))[1:], compute_fingerprint(path), bytes(path)),
            )
        tx.execute("INSERT INTO outdated_reads SELECT id FROM sources WHERE kind != 'folder'")
    watched.call("add", source=str(directory), watch=False)

    names = ["pages.tif", "animation.png", "unchanged.png", "lenses.mp4", "streams.mkv"]
    sources = watched.wait_for_states(dict.fromkeys(names, "done"))
    assert watched.count_scans() == 6 + 3
    assert [len(sources[name]["tracks"]) for name in names] == [2, 2, 1, 1, 1]
    assert [watched.list_answers(name) for name in names] == [[(0, "Eileen")], [(0, "Eileen")], [], [(0, "Eileen")], []]
    assert "not stream 1" in sources["lenses.mp4"]["error"]


def test_scan_lists_unread_files_and_counts_by_extension(make_castlist, portraits, tmp_path):
    (directory := tmp_path / "media").mkdir()
    for name, portrait in zip(["a.JPG", "b.jpg"], portraits, strict=True):
        portrait.save(directory / name)
    (directory / "c.xcf").write_bytes(b"gimp xcf v011\0" + bytes(100))
    write_multi_stream_video(directory / "d.mp4", [generate_numbered_images(3)], 0)
    castlist = make_castlist(tmp_path / "library")
    process = castlist.run("scan", directory)
    assert process.stdout.splitlines()[-3:] == ["  .jpg: 2 indexed", "  .mp4: 1 indexed", "  .xcf: 1 skipped"]
    assert "c.xcf is skipped: the GIMP format is not supported" in process.stderr
    report = json.loads(castlist.run("scan", directory, "--json").stdout)
    assert report["extensions"]["xcf"] == {"indexed": 0, "partial": 0, "skipped": 1, "failed": 0}
