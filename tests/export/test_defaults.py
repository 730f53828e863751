"""With default settings, an export publishes no doubtful name, shows no excluded person and is never indexed."""

import csv
import io
import json
import re
from contextlib import closing

import av
import numpy as np
import pytest
from PIL import Image

from streamer.export.registry import Selection, export_selection
from streamer.media.types import OwnExportError
from streamer.service.dispatcher import Service
from streamer.workers import jobs
from tests.support.media_factory import decode_video, generate_numbered_images, write_video
from tests.support.synthetic import LibraryBuilder


@pytest.fixture
def library(service):
    return LibraryBuilder(service)


def export_text(call, name, selection):
    output = io.StringIO(newline="")
    export_selection(call, name, output, selection)
    return output.getvalue()


def add_video(library, path, appearances, duration_s=4):
    library.add_source(path, [], duration_s)
    for name, start_s, end_s in appearances:
        library.call("add_appearance", source=str(path), name=name, start_s=start_s, end_s=end_s)


@pytest.fixture
def photo_directory(library, tmp_path):
    """Ada's photos: an answer, and predictions with the confidences 0.995 and 0.9."""
    identity, track_ids = library.create_identity(), []
    for name in "answer", "certain", "doubtful":
        Image.new("RGB", (640, 360)).save(tmp_path / f"{name}.jpg")
        track_ids += library.add_source(tmp_path / f"{name}.jpg", [library.create_track(identity)], 0)
    library.call("tag", track=track_ids[0], name="Ada")
    with library.context.database.transaction() as tx:
        tx.execute_many("UPDATE tracks SET confidence = ? WHERE id = ?", zip([0.995, 0.9], track_ids[1:], strict=True))
    return tmp_path


def test_xmp_holds_only_answers_and_near_certain_predictions(library, photo_directory):
    def list_named_photos(selection, **options):
        export_selection(library.call, "xmp", None, selection, **options)
        return sorted(
            path.name.partition(".")[0] for path in photo_directory.glob("*.xmp") if "Ada" in path.read_text()
        )

    preview = export_selection(library.call, "xmp", None, dry_run=True)
    assert preview.notes == [f"{photo_directory}/{name}.jpg: Ada" for name in ("answer", "certain")]
    assert list(photo_directory.glob("*.xmp")) == []
    assert list_named_photos(Selection()) == ["answer", "certain"]
    assert list_named_photos(Selection(), min_confidence=0.8) == ["answer", "certain", "doubtful"]
    assert list_named_photos(Selection(answers_only=True)) == ["answer"]
    assert (photo_directory / "certain.jpg.xmp").read_text().count("learner openset") == 1


def test_answers_only_removes_predicted_names_from_data_exports(library, photo_directory):
    selection = Selection(answers_only=True)
    rows = csv.DictReader(io.StringIO(export_text(library.call, "csv", selection)))
    assert [row["person"] for row in rows] == ["Ada", "", ""]
    sources = json.loads(export_text(library.call, "json", selection))["sources"]
    assert [source["tracks"][0]["person"] for source in sources] == ["Ada", None, None]


def test_export_uses_the_configured_learner(service, photo_directory):
    with closing(Service(service.settings.model_copy(update={"learner": "gp"}))) as reopened:
        document = json.loads(export_text(reopened.call, "json", Selection()))
    assert document["learner"] == "gp"
    assert document["sources"][2]["tracks"][0]["confidence"] != 0.9


def test_exported_video_is_not_indexed_under_any_name(library, tmp_path):
    add_video(library, write_video(tmp_path / "a.mp4", generate_numbered_images(25)), [("Ada", 0, 1)], 1)
    export_selection(library.call, "mp4", tmp_path / "out.mp4", Selection(people=["Ada"]))
    path = (tmp_path / "out.mp4").rename(tmp_path / "holiday.mov")
    assert decode_video(path, every_frame=True).values == list(range(25))
    with pytest.raises(OwnExportError):
        jobs.probe_source(path, None)


def test_cuts_omit_the_excluded_frames_if_the_video_starts_after_the_audio(library, tmp_path):
    times_s = 0.03 + np.arange(50) / 25
    path = write_video(tmp_path / "a.mov", generate_numbered_images(50), times_s=times_s, audio_duration_s=2)
    frame_times_s = decode_video(path, every_frame=True).times_s.round(3).tolist()
    assert frame_times_s[0] > 0.02
    add_video(library, path, [("Ada", frame_times_s[20], frame_times_s[30])], 2)
    selection = Selection(people=["Ada"], mode="none")
    events = [line.split()[4:6] for line in export_text(library.call, "edl", selection).splitlines() if line[:1] == "0"]
    assert (events[0][1], events[1][0]) == ("00:00:00:20", "00:00:01:05")
    export_selection(library.call, "mp4", tmp_path / "out.mp4", selection)
    assert set(decode_video(tmp_path / "out.mp4", every_frame=True).values) >= {*range(20), *range(30, 49)}
    assert set(decode_video(tmp_path / "out.mp4", every_frame=True).values).isdisjoint(range(20, 30))
    with av.open(tmp_path / "out.mp4") as container:
        assert container.metadata["title"] == "Without Ada"


def test_marker_edl_gives_each_marker_its_own_frame(library):
    add_video(library, "/a.mp4", [("Ada", 1, 3), ("B|n", 1, 2)])
    assert re.sub(r"[ \t]{16}\r\n\Z", "", export_text(library.call, "edl", Selection("/a.mp4"))).split("\r\n")[1:] == [
        "FCM: NON-DROP FRAME",
        "",
        "001  001      V     C        01:00:01:00 01:00:01:01 01:00:01:00 01:00:01:01  ",
        " |C:ResolveColorBlue |M:Ada |D:50",
        "",
        "002  001      V     C        01:00:01:01 01:00:01:02 01:00:01:01 01:00:01:02  ",
        " |C:ResolveColorGreen |M:B¦n |D:24",
        "",
        "",
    ]


def test_edl_gives_files_that_share_a_name_different_reels(library):
    for path in "/1/a.mp4", "/2/a.mp4", "/2/b.mp4":
        add_video(library, path, [("Ada", 0, 1)])
    lines = export_text(library.call, "edl", Selection(people=["Ada"])).splitlines()
    assert [line.split()[1] for line in lines if line[:1] == "0"] == ["R001", "R002", "AX"]
