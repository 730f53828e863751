import json
import os

import pytest

from streamer.hints.sidecars import create_fingerprint_reader, get_media_path_prefix, read_sidecar_fingerprint
from streamer.hints.subtitle_files import find_subtitle_files
from streamer.hints.texts import HintText, TextType, collect_texts
from streamer.hints.timed_texts import read_embedded_texts, read_sidecar_speakers
from tests.support.subtitles import mux_subtitles

SRT = "1\n00:00:01,000 --> 00:00:02,500\n<i>ZOË:</i> Hello,\nyou.\n\n2\n00:00:03,000 --> 00:00:04,000\n[Bob] Hi.\n"
VTT = """WEBVTT

NOTE ADA: a comment

intro
00:01.000 --> 00:02.500 align:start
<v.loud Zoë>Hello</v>

00:03.000 --> 00:04.000
&gt;&gt; BOB: Hi.
"""
ASS = r"""[Script Info]
ScriptType: v4.00+

[Events]
Format: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text
Dialogue: 0,0:00:01.00,0:00:02.50,Default,Zoë,0,0,0,,{\i1}Hello, you.
Comment: 0,0:00:01.00,0:00:02.50,Default,Ada,0,0,0,,Hidden.
Dialogue: 0,0:00:03.00,0:00:04.00,Default,,0,0,0,,Well.\N{\an8}BOB: Hi.
"""
SPEAKERS = [("Zoë", ((1.0, 2.5),)), ("Bob", ((3.0, 4.0),))]


def list_speakers(result):
    return [(text.text, text.time_ranges) for text in result.texts if text.text_type == TextType.SPEAKER]


def write_sidecar(directory, name, content):
    (directory / "film.mkv").touch()
    (directory / name).write_bytes(content)
    return directory / "film.mkv"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("film.srt", SRT.encode()),
        ("film.en.srt", SRT.replace("\n", "\r\n").encode("utf-8-sig")),
        ("Film.pt-BR.sdh.SRT", SRT.encode("utf-16")),
        ("film.mkv.srt", ("\n\n" + SRT.replace(",000", ".000").replace("\n\n", "\n\n\n")).encode()),
        ("film.srt", SRT.replace("\n", "\r").encode()),
        ("film.srt", SRT.replace("1\n0", "0").replace("2\n0", "0").encode()),
        ("film.srt", f"The film\n\n{SRT}".encode()),
        ("film.vtt", VTT.encode()),
        ("film.English.vtt", VTT.replace("\n", "\r\n").encode("utf-8-sig")),
        ("film_eng.srt", SRT.encode()),
        ("film-en.forced.srt", SRT.encode()),
        ("film.ass", ASS.encode()),
        ("film.ssa", ASS.replace("\n", "\r\n").encode("utf-16")),
    ],
)
def test_sidecar_formats_give_same_speakers(tmp_path, name, content):
    result = read_sidecar_speakers(write_sidecar(tmp_path, name, content))
    assert (list_speakers(result), result.errors) == (SPEAKERS, [])


def test_legacy_encoding_loses_only_labels_that_need_it(tmp_path):
    result = read_sidecar_speakers(write_sidecar(tmp_path, "film.srt", SRT.encode("cp1252")))
    assert list_speakers(result) == SPEAKERS[1:]
    assert "save the file as UTF-8" in result.errors[0]


def test_invalid_sidecar_is_reported_and_others_are_read(tmp_path):
    (tmp_path / "film.de.srt").write_bytes(b"\x00\x01 not subtitles")
    result = read_sidecar_speakers(write_sidecar(tmp_path, "film.en.srt", SRT.encode()))
    assert list_speakers(result) == SPEAKERS
    assert "film.de.srt as SRT, WebVTT or ASS" in result.errors[0]


@pytest.mark.parametrize(
    ("file_name", "codec_name", "subtitles"),
    [("a.mkv", "srt", SRT), ("a.mkv", "copy", VTT), ("a.mkv", "ass", ASS), ("a.mp4", "mov_text", SRT)],
)
def test_embedded_subtitles_and_chapters_are_read(tmp_path, demo_video, file_name, codec_name, subtitles):
    mux_subtitles(demo_video[0], tmp_path / file_name, subtitles, codec_name, [("Intro", 0, 2), ("With Ada", 2, 5)])
    result = read_embedded_texts(tmp_path / file_name)
    assert list_speakers(result) == SPEAKERS
    chapters = [(text.text, text.time_ranges) for text in result.texts if text.text_type == TextType.CHAPTER]
    assert chapters == [("Intro", ((0, 2),)), ("With Ada", ((2, 5),))]


def test_info_json_chapters_have_time_ranges(tmp_path):
    chapters = [{"title": "Ada", "start_time": 5, "end_time": 9.5}, {"title": "Bob", "start_time": "x"}, 3]
    (tmp_path / "a.info.json").write_text(json.dumps({"chapters": chapters}))
    path = tmp_path / "a.mp4"
    assert collect_texts(path, None, None)[2:] == [HintText(TextType.CHAPTER, str(path), "Ada", ((5, 9.5),))]


def test_subtitle_belongs_to_video_with_longest_name(tmp_path):
    names = ["a.mkv", "a.jpg", "a.extras.mp4", "a.en.srt", "a.extras.en.srt", "a.part2.srt", "ab.srt"]
    for name in names:
        (tmp_path / name).touch()
    subtitles = [[path.name for path in find_subtitle_files(str(tmp_path / name))] for name in names[:3]]
    assert subtitles == [["a.en.srt"], [], ["a.extras.en.srt"]]


def test_fingerprint_follows_subtitle_files(tmp_path):
    video_path, subtitle_path = tmp_path / "a.mkv", tmp_path / "a.en.srt"
    video_path.touch()
    fingerprints = []
    for age_s, change in enumerate([video_path.touch, subtitle_path.touch, lambda: subtitle_path.write_text(SRT)]):
        change()
        os.utime(tmp_path, (0, age_s))
        fingerprints.append(read_sidecar_fingerprint(str(video_path)))
        assert create_fingerprint_reader()(str(video_path)) == fingerprints[-1]
    assert len(set(fingerprints)) == 3
    assert str(video_path).startswith(get_media_path_prefix(subtitle_path))
