import json
import os
from pathlib import Path

import pytest

from streamer.hints.sidecars import get_media_path_prefix
from streamer.hints.texts import HintText, TextType, collect_texts

ROOT = Path("/media/owner/clips")
NFO = (
    "<movie><title>Zoë &amp; friends</title><plot>A talk</plot><actor><name>Ada</name><role>Eve</role></actor></movie>"
)


def collect_sidecar_texts(path, root=None):
    return {
        text.text_type: text.text
        for text in collect_texts(path, root, None)
        if text.text_type.name.startswith("SIDECAR")
    }


def test_maximum_length_file_name_has_no_sidecar(tmp_path):
    assert collect_sidecar_texts(tmp_path / f"{'a' * 251}.mp4") == {}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_info_json_fields_are_collected(tmp_path, encoding):
    info = {"title": "Café", "fulltitle": "Café", "tags": ["a", 3], "chapters": [{"title": "b"}], "cast": ["Ada", "Bo"]}
    (tmp_path / "v1.2.info.json").write_text(json.dumps(info, ensure_ascii=False), encoding)
    assert collect_sidecar_texts(tmp_path / "v1.2.mp4") == {
        TextType.SIDECAR_TITLE: "Café",
        TextType.SIDECAR_DESCRIPTION: "a\nb",
        TextType.SIDECAR_CAST: "Ada\nBo",
    }


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("film.nfo", NFO.encode()),
        ("film.NFO", NFO.encode("utf-16")),
        ("film.nfo", f'<?xml version="1.0" encoding="windows-1252"?>\r\n{NFO}'.encode("cp1252")),
        ("film.nfo", f"{NFO}\nhttps://example.org/?a=1&b=2".encode()),
        ("movie.nfo", NFO.encode()),
    ],
)
def test_nfo_fields_are_collected(tmp_path, caplog, name, content):
    (tmp_path / name).write_bytes(content)
    assert collect_sidecar_texts(tmp_path / "film.mkv") == {
        TextType.SIDECAR_TITLE: "Zoë & friends",
        TextType.SIDECAR_DESCRIPTION: "A talk",
        TextType.SIDECAR_CAST: "Ada",
    }
    assert not caplog.records


@pytest.mark.parametrize(
    ("name", "encoding"), [("Begoña", "ISO-8859-1"), ("Wałęsa", "ISO-8859-2"), ("Иван", "windows-1251")]
)
def test_nfo_is_decoded_with_declared_encoding(tmp_path, name, encoding):
    document = f'<?xml version="1.0" encoding="{encoding}"?><movie><actor><name>{name}</name></actor></movie>'
    (tmp_path / "a.nfo").write_bytes(document.encode(encoding))
    assert collect_sidecar_texts(tmp_path / "a.mkv") == {TextType.SIDECAR_CAST: name}


def test_nfo_html_entities_and_line_breaks_are_resolved(tmp_path, caplog):
    (tmp_path / "a.nfo").write_text("<movie><plot>Zo&euml; Salda&ntilde;a<br/>talks</plot></movie>", "utf-8")
    assert collect_sidecar_texts(tmp_path / "a.mkv") == {TextType.SIDECAR_DESCRIPTION: "Zoë Saldaña talks"}
    assert not caplog.records


def test_nfo_with_several_episodes_gives_all_names(tmp_path):
    episodes = (f"<episodedetails><actor><name>{name}</name></actor></episodedetails>" for name in ("Zoë", "Begoña"))
    document = "\n".join(['<?xml version="1.0" encoding="ISO-8859-1"?>', *episodes])
    (tmp_path / "a.nfo").write_bytes(document.encode("latin-1"))
    assert collect_sidecar_texts(tmp_path / "a.mkv") == {TextType.SIDECAR_CAST: "Zoë\nBegoña"}


@pytest.mark.parametrize("document", [NFO.replace("&amp;", "&"), NFO.removesuffix("</actor></movie>")])
def test_malformed_nfo_is_logged_and_recovered(tmp_path, caplog, document):
    (tmp_path / "a.nfo").write_text(document, "utf-8")
    texts = collect_sidecar_texts(tmp_path / "a.mkv")
    assert texts[TextType.SIDECAR_TITLE].replace("&", "").split() == ["Zoë", "friends"]
    assert texts[TextType.SIDECAR_CAST] == "Ada"
    assert "a.nfo is not valid XML" in caplog.text


@pytest.mark.parametrize("content", [b"", b"https://example.org/?a=1&b=2\n", b"\xdb\xdb release notes \xdb\xdb"])
def test_nfo_without_markup_is_ignored(tmp_path, caplog, content):
    (tmp_path / "a.nfo").write_bytes(content)
    assert collect_sidecar_texts(tmp_path / "a.mkv") == {}
    assert not caplog.records


def test_tvshow_nfo_applies_to_season_directories(tmp_path):
    (tmp_path / "tvshow.nfo").write_text(NFO, "utf-8")
    texts = collect_texts(tmp_path / "Season 1" / "e1.mkv", tmp_path, None)
    assert HintText(TextType.SIDECAR_CAST, str(tmp_path), "Ada") in texts


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.info.json", b'{"title": ', "not valid JSON"),
        ("a.info.json", b"[1]", "must contain a JSON object"),
        ("a.info.json", '{"title": "Café"}'.encode("cp1252"), "can't decode byte 0xe9"),
        ("a.nfo", NFO.encode("cp1252"), "state its encoding"),
        ("a.nfo", b"<movie><title>", "not valid XML"),
        ("a.nfo", bytes(range(32)) * 9, "not valid XML"),
    ],
)
def test_unreadable_sidecar_is_logged_and_skipped(tmp_path, caplog, name, content, cause):
    (tmp_path / name).write_bytes(content)
    assert [text.text_type for text in collect_texts(tmp_path / "a.mp4", None, None)] == [
        TextType.FILE_NAME,
        TextType.DIRECTORY_NAME,
    ]
    assert name in caplog.text
    assert cause in caplog.text


@pytest.mark.parametrize(
    ("name", "prefix"),
    [("a.b.info.json", "a.b"), ("a.NFO", "a"), ("a.jpg.xmp", "a.jpg"), ("tvshow.nfo", ""), ("a.jpg(1).json", "a")],
)
def test_get_media_path_prefix(name, prefix):
    assert get_media_path_prefix(ROOT / name) == (None if prefix is None else f"{ROOT}{os.sep}{prefix}")
