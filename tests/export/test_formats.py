"""Exports each format from a running daemon, and parses the output with an independent reader."""

import csv
import html
import io
import json
from fractions import Fraction

import av
import numpy as np
import pytest
import webvtt

from streamer import __version__
from streamer.errors import BadRequestError, ConflictError, NotFoundError
from streamer.export.registry import FORMATS, Selection, export_selection
from streamer.media.frame import DecodedFrame, DisplayProperties
from streamer.media.provenance import is_own_export
from tests.export.otio_reader import call_otio
from tests.support.exiftool import PATCH_BOX, read_xmp_tags, write_photo
from tests.support.media_factory import read_frame_number
from tests.support.video_factory import find_beep_times_s, write_beep_video

NTSC = Fraction(30000, 1001)
FORMULA = "=1+1;@SUM(A1)"
MARKUP = "<i>Zoë</i> & {\\an8} --> 王"
APPEARANCES = [
    ("pal.mov", "Ada", 0.6, 2.6),
    ("pal.mov", "Ada", 3.6, 4.4),
    ("pal.mov", MARKUP, 2.0, 4.0),
    ("-drop.mov", "Ada", 0.8, 1.6),
    ("-drop.mov", "Drop", 0.5, 3.0),
    ("-drop.mov", FORMULA, 0.0, 1.0),
    ("silent\n001.mp4", "Ada", 0.4, 1.4),
    ("deleted.mkv", "Grace", 0.0, 1.0),
    ("pal.mov", "Grace", 0.0, 1.0),
]
ADA_SEARCH = Selection(people=["Ada"])
SEARCH_FORMATS = [name for name, export_format in FORMATS.items() if "search" in export_format.summaries]


@pytest.fixture(scope="module")
def media_directory(tmp_path_factory):
    media_directory = tmp_path_factory.mktemp("media")
    write_beep_video(media_directory / "pal.mov", 5, timecode="01:00:00:00")
    rotated_options = {"size_px": (120, 160), "rotation_degrees": 90, "sample_rate": 32_000, "layout": "stereo"}
    write_beep_video(media_directory / "-drop.mov", 4, rate=NTSC, timecode="00:00:59;00", start=200, **rotated_options)
    write_beep_video(media_directory / "silent\n001.mp4", 2, rate=50, size_px=(320, 96), start=400, codecs=["libx264"])
    write_beep_video(media_directory / "deleted.mkv", 1, start=600)
    write_photo(media_directory / "photo.jpg")
    (media_directory / "copies").mkdir()
    (media_directory / "copies/copy.mov").write_bytes((media_directory / "pal.mov").read_bytes())
    return media_directory


@pytest.fixture(scope="module")
def shared_castlist(make_castlist, tmp_path_factory):
    return make_castlist(tmp_path_factory.mktemp("export") / "library", workers=1)


@pytest.fixture(scope="module")
def call(media_directory, shared_castlist):
    with shared_castlist.start_daemon(*(path for path in media_directory.iterdir() if path.is_file())) as daemon:
        daemon.wait_until_idle()
        daemon.call("add", source=str(media_directory / "copies"))
        daemon.wait_until_idle()
        for name, person, start_s, end_s in APPEARANCES:
            daemon.call("add_appearance", source=str(media_directory / name), name=person, start_s=start_s, end_s=end_s)
        daemon.call("add_appearance", source=str(media_directory / "photo.jpg"), name="Ada", box=PATCH_BOX)
        (media_directory / "deleted.mkv").unlink()
        yield daemon.call


def export_text(call, name, selection):
    output = io.StringIO(newline="")
    export_selection(call, name, output, selection)
    return output.getvalue()


def limit_page_size(call):
    return lambda op, /, **fields: call(op, **fields | ({} if op == "status" else {"limit": 1}))


def test_json_has_documented_fields(call, media_directory):
    sources = {source["path"]: source for source in json.loads(export_text(call, "json", Selection()))["sources"]}
    [track] = sources[str(media_directory / "photo.jpg")]["tracks"]
    assert len(sources) == 5
    assert {"duration_s", "cuts_s"} <= sources[str(media_directory / "pal.mov")].keys()
    assert {"id", "start_s", "end_s", "group"} <= track.keys()
    assert (track["person"], track["named_by"], track["confidence"]) == ("Ada", "answer", 1)
    assert track["boxes"] == [pytest.approx([0, *PATCH_BOX])]


@pytest.mark.parametrize("name", ["json", "csv"])
@pytest.mark.parametrize("selection", [Selection(), ADA_SEARCH])
def test_output_is_independent_of_page_size(call, name, selection):
    assert export_text(limit_page_size(call), name, selection) == export_text(call, name, selection)


def test_copy_exports_tracks_of_original(call, media_directory):
    copy, original = Selection(str(media_directory / "copies")), Selection(str(media_directory / "pal.mov"))
    assert export_text(call, "csv", copy).count("Ada") == 2
    assert export_text(call, "vtt", copy) == export_text(call, "vtt", original)


def test_csv_escapes_formulas(call, media_directory, tmp_path):
    result = export_selection(call, "csv", tmp_path / "out.csv", Selection())
    text = (tmp_path / "out.csv").read_bytes().decode()
    rows = list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"), newline="")))
    assert text.startswith("\ufeff")
    assert result.count == len(rows) == len(APPEARANCES) + 1
    assert [(row["path"], row["person"], float(row["start_s"]), float(row["end_s"])) for row in rows[:-1]] == [
        (str(media_directory / name), "'=1+1;'@SUM(A1)" if person == FORMULA else person, start_s, end_s)
        for name, person, start_s, end_s in APPEARANCES
    ]


def test_vtt_cues_list_visible_people(call, media_directory):
    cues = webvtt.from_string(export_text(call, "vtt", Selection(str(media_directory / "pal.mov"))))
    assert [(cue.start[6:], cue.end[6:], html.unescape(cue.text)) for cue in cues] == [
        ("00.000", "00.600", "Grace"),
        ("00.600", "01.000", "Ada, Grace"),
        ("01.000", "02.000", "Ada"),
        ("02.000", "02.600", f"{MARKUP}, Ada"),
        ("02.600", "03.600", MARKUP),
        ("03.600", "04.000", f"{MARKUP}, Ada"),
        ("04.000", "04.400", "Ada"),
    ]


def test_srt_contains_no_markup(call, media_directory, tmp_path):
    export_selection(call, "srt", tmp_path / "out.srt", Selection(str(media_directory / "pal.mov")))
    with av.open(tmp_path / "out.srt") as container:
        cues = {packet.pts: (packet.duration, packet.decode()[0].ass) for packet in container.demux() if packet.size}
    assert list(cues) == [0, 600, 1000, 2000, 2600, 3600, 4000]
    assert cues[2600][0] == 1000
    assert cues[2600][1].decode().endswith(",‹i›Zoë‹/i› & ｛＼an8｝ --› 王")


def test_otio_preserves_source_timecode_and_frame_rate(call, media_directory):
    timeline = call_otio("read_timeline", text=export_text(call, "otio", ADA_SEARCH))
    [video_items], [audio_items] = timeline["video_tracks"], timeline["audio_tracks"]
    assert sorted((clip["name"], *clip["timecodes"]) for clip in video_items) == [
        ("-drop.mov", "00:00:59;24", "00:01:00;20"),
        ("pal.mov", "01:00:00:15", "01:00:02:15"),
        ("pal.mov", "01:00:03:15", "01:00:04:10"),
        ("silent\n001.mp4", "00:00:00:20", "00:00:01:20"),
    ]
    assert (timeline["start_timecode"], timeline["track_names"]) == ("01:00:00:00", ["V1", "A1"])
    assert all(clip["is_in_available_range"] for clip in video_items)
    assert [item["duration"] for item in audio_items] == [clip["duration"] for clip in video_items]
    assert [item["schema"] == "Gap" for item in audio_items] == [
        clip["name"].startswith("silent") for clip in video_items
    ]
    assert (media_directory / "pal.mov").as_uri() in [clip["target_url"] for clip in video_items]


def test_otio_preserves_non_ascii_person_names(call, tmp_path):
    export_selection(call, "otio", tmp_path / "out.otio", Selection(people=[MARKUP]))
    timeline = call_otio("read_timeline", text=(tmp_path / "out.otio").read_text(encoding="utf-8"))
    [[clip]] = timeline["video_tracks"]
    assert (timeline["name"], clip["people"]) == (MARKUP, [MARKUP])


@pytest.mark.parametrize(
    ("person", "source", "rate", "expected"),
    [
        ("Ada", "pal.mov", 25, [("01:00:00:15", "01:00:02:15"), ("01:00:03:15", "01:00:04:10")]),
        ("Drop", "-drop.mov", NTSC, [("00:00:59;15", "00:01:02;02")]),
        ("Ada", "silent\n001.mp4", 50, [("00:00:00:20", "00:00:01:20")]),
    ],
)
def test_edl_uses_source_timecode(call, media_directory, person, source, rate, expected):
    text = export_text(call, "edl", Selection(str(media_directory / source), [person]))
    timeline = call_otio("read_timeline", text=text, adapter="cmx_3600", rate=float(rate))
    clips = timeline["video_tracks"][0]
    assert [tuple(clip["timecodes"]) for clip in clips] == expected
    assert clips[0]["name"] == source.replace("\n", " ")
    assert len(timeline["audio_tracks"]) == (0 if source.startswith("silent") else 2)
    assert text.splitlines()[1] == ("FCM: DROP FRAME" if rate == NTSC else "FCM: NON-DROP FRAME")


def test_edl_with_mixed_frame_rates_has_contiguous_record_times(call):
    lines = export_text(call, "edl", ADA_SEARCH).splitlines()
    events = [line.split() for line in lines if line[:1].isdigit()]
    record_ranges_s = call_otio("parse_timecode_ranges", ranges=[event[6:] for event in events], rate=25)
    assert [start for start, _ in record_ranges_s] == [3600, *(end for _, end in record_ranges_s[:-1])]
    assert sorted(end - start for start, end in record_ranges_s) == pytest.approx([0.8, 0.8, 1, 2])
    [drop_frame_index] = [index for index, line in enumerate(lines) if "00:00:59;24 00:01:00;20" in line]
    assert lines[drop_frame_index - 1] == "FCM: DROP FRAME"


@pytest.fixture(scope="module")
def decoded_mp4(call, tmp_path_factory):
    path = tmp_path_factory.mktemp("out") / "ada.mp4"
    result = export_selection(call, "mp4", path, ADA_SEARCH)
    assert (result.count, result.problems, len(result.notes)) == (4, [], 1)
    with av.open(path) as container:
        decoded = list(container.decode(video=0, audio=0))
    frames = [frame for frame in decoded if isinstance(frame, av.VideoFrame)]
    return frames, np.hstack([frame.to_ndarray()[0] for frame in decoded if isinstance(frame, av.AudioFrame)])


def read_letterboxed_frame_number(frame):
    bgr = frame.to_ndarray(format="bgr24")
    rows, columns = (np.flatnonzero(bgr[..., 1].mean(axis) > 20) for axis in (1, 0))
    cropped = np.ascontiguousarray(bgr[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1])
    return read_frame_number(DecodedFrame(av.VideoFrame.from_ndarray(cropped, "bgr24"), 0, DisplayProperties()))


def test_mp4_contains_exactly_the_selected_frames(decoded_mp4):
    frames, _ = decoded_mp4
    frame_numbers = sorted(map(read_letterboxed_frame_number, frames))
    assert {(frame.width, frame.height) for frame in frames} == {(160, 96)}
    assert frame_numbers[:70] == [*range(15, 65), *range(90, 110)]
    assert frame_numbers[70:90] == pytest.approx([224 + index * NTSC / 25 for index in range(20)], abs=0.5)
    assert frame_numbers[90:] == [*range(420, 470, 2)]


def test_mp4_audio_is_in_sync(decoded_mp4):
    frames, samples = decoded_mp4
    frame_numbers_at_beeps = [
        read_letterboxed_frame_number(frames[round(time_s * 25)]) for time_s in find_beep_times_s(samples, 48_000)
    ]
    assert sorted(frame_numbers_at_beeps) == [25, 50, 100, 230]
    assert len(samples) / 48_000 == pytest.approx(len(frames) / 25, abs=0.03)


def test_mp4_skips_and_reports_missing_source(call, tmp_path):
    result = export_selection(call, "mp4", tmp_path / "out.mp4", Selection(people=["Grace"]))
    [problem] = result.problems
    assert "deleted.mkv" in problem
    with av.open(tmp_path / "out.mp4") as container:
        assert len(list(container.decode(video=0))) == 25


def test_xmp_has_names_for_all_files_and_regions_only_for_photos(call, media_directory):
    result = export_selection(call, "xmp", None)
    assert result.count == len(list(media_directory.rglob("*.xmp"))) == 5
    [problem] = result.problems
    assert "deleted.mkv" in problem
    photo_tags, video_tags = (read_xmp_tags(media_directory / name) for name in ("photo.jpg.xmp", "pal.mov.xmp"))
    assert (
        [region["Name"] for region in photo_tags["RegionInfo"]["RegionList"]] == photo_tags["PersonInImage"] == ["Ada"]
    )
    assert video_tags["PersonInImage"] == [MARKUP, "Ada", "Grace"]
    assert "RegionInfo" not in video_tags


def test_otio_markers_use_source_timecode_and_one_color_per_person(call, media_directory):
    timeline = call_otio("read_timeline", text=export_text(call, "otio", Selection(str(media_directory / "pal.mov"))))
    [[clip]] = timeline["video_tracks"]
    assert clip["timecodes"][0] == "01:00:00:00"
    assert clip["markers"] == [
        ["Grace", "YELLOW", "01:00:00:00", "01:00:01:00"],
        ["Ada", "GREEN", "01:00:00:15", "01:00:02:15"],
        [MARKUP, "BLUE", "01:00:02:00", "01:00:04:00"],
        ["Ada", "GREEN", "01:00:03:15", "01:00:04:10"],
    ]


@pytest.mark.parametrize("name", ["vtt", "srt"])
def test_subtitles_of_search_follow_the_cut(call, media_directory, tmp_path, name):
    export_selection(call, name, tmp_path / f"out.{name}", Selection(str(media_directory / "pal.mov"), ["Ada"]))
    with av.open(tmp_path / f"out.{name}") as container:
        cues = [(packet.pts, packet.duration, bytes(packet).decode()) for packet in container.demux() if packet.size]
    assert [(start_ms, duration_ms, "Grace" in text, "Zoë" in text) for start_ms, duration_ms, text in cues] == [
        (0, 400, True, False),
        (400, 1000, False, False),
        (1400, 1000, False, True),
        (2400, 400, False, False),
    ]
    assert cues[-1][2] == "Ada"


@pytest.mark.parametrize("name", SEARCH_FORMATS)
def test_export_replaces_only_its_own_file_unless_told_to(call, tmp_path, name):
    path, selection = tmp_path / f"out.{name}", Selection(people=["Grace"])
    path.write_text("1\n00:00:00,000 --> 00:00:02,000\nGood evening.\n\n")
    with pytest.raises(ConflictError, match="--overwrite"):
        export_selection(call, name, path, selection)
    preview = export_selection(call, name, path, selection, overwrite=True, dry_run=True)
    assert "Good evening" in path.read_text()
    result = export_selection(call, name, path, selection, overwrite=True)
    assert is_own_export(path.rename(tmp_path / "renamed"))
    assert export_selection(call, name, tmp_path / "renamed", selection, dry_run=True) == preview
    assert result.count == preview.count
    assert any("deleted.mkv" in note for note in result.notes)
    assert name == "srt" or __version__.encode() in (tmp_path / "renamed").read_bytes()


@pytest.mark.parametrize("name", ["vtt", "srt", "json", "csv", "edl", "otio"])
@pytest.mark.parametrize("edit", [lambda data: data.replace(b"Grace", b"Gracy"), lambda data: data + b"A note\r\n"])
def test_edited_export_is_not_replaced(call, media_directory, tmp_path, name, edit):
    path, selection = tmp_path / "out", Selection(str(media_directory / "pal.mov"))
    export_selection(call, name, path, selection)
    assert is_own_export(path)
    path.write_bytes(edit(path.read_bytes()))
    with pytest.raises(ConflictError):
        export_selection(call, name, path, selection)


def test_data_exports_record_provenance_and_flag_missing_files(call):
    status, selection = call("status"), Selection(people=["Grace"])
    document = json.loads(export_text(call, "json", selection))
    assert all(document[key] == status[key] for key in ("version", "pack", "learner"))
    assert {row["path"][-3:]: row["missing"] for row in document["ranges"]} == {"mov": False, "mkv": True}
    rows = list(csv.DictReader(io.StringIO(export_text(call, "csv", selection))))
    assert {row["path"][-3:]: row["missing"] for row in rows} == {"mov": "false", "mkv": "true"}
    assert rows[0]["exported_by"] == f"castlist {__version__} (pack {status['pack']}, learner openset)"


def test_command_finds_unquoted_names(call, shared_castlist):
    stdout = shared_castlist.run("find", "ada", *MARKUP.split()[:2], *MARKUP.split(maxsplit=2)[2:], "--json").stdout
    assert json.loads(stdout)["ranges"] == call("find", people=["Ada", MARKUP])["ranges"] != []


def test_source_is_never_overwritten(call, media_directory):
    original_bytes = (media_directory / "pal.mov").read_bytes()
    with pytest.raises(ConflictError, match="one of the library's sources"):
        export_selection(call, "mp4", media_directory / "pal.mov", ADA_SEARCH, overwrite=True)
    assert (media_directory / "pal.mov").read_bytes() == original_bytes


@pytest.mark.parametrize("name", SEARCH_FORMATS)
def test_rejected_export_preserves_existing_file(call, tmp_path, name):
    (tmp_path / "out").write_text("old")
    with pytest.raises(NotFoundError, match="Nobody"):
        export_selection(call, name, tmp_path / "out", Selection(people=["Nobody"]), overwrite=True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("name", "selection", "cause"),
    [
        ("pdf", Selection(), "one of: json"),
        ("edl", Selection(), "at least one person"),
        ("mp4", Selection("/a.mp4"), "at least one person"),
        ("csv", Selection(people=["Ada"], photo=""), "takes no people"),
        ("csv", Selection(since="2020-01-01"), "at least one person"),
        ("vtt", Selection(), "name the source"),
        ("xmp", ADA_SEARCH, "takes no people"),
        ("mp4", ADA_SEARCH, "requires an output file"),
    ],
)
def test_invalid_selection_error_names_cause(call, name, selection, cause):
    with pytest.raises(BadRequestError, match=cause):
        export_text(call, name, selection)


def test_subtitles_reject_multiple_sources(call, media_directory):
    with pytest.raises(BadRequestError, match="one video"):
        export_text(call, "vtt", Selection(str(media_directory)))


def test_unknown_source_raises_not_found(call):
    with pytest.raises(NotFoundError, match="not in the library"):
        export_text(call, "json", Selection("/nowhere"))


def test_command_prints_edl_to_stdout(call, shared_castlist):
    stdout = shared_castlist.run("export", "--format", "edl", "--person", "Ada").stdout
    assert stdout.splitlines() == export_text(call, "edl", ADA_SEARCH).splitlines()


def test_command_fails_if_a_source_is_skipped(call, shared_castlist, tmp_path):
    process = shared_castlist.run(
        "export", "--format", "mp4", "--person", "Grace", "-o", tmp_path / "out.mp4", check=False
    )
    assert (process.returncode, "deleted.mkv" in process.stderr, (tmp_path / "out.mp4").exists()) == (1, True, True)
