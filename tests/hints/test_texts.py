import os
from pathlib import Path

import pytest

from streamer.hints.texts import HintText, TextType, collect_texts, find_person_directory

ROOT = Path("/media/owner/clips")


def test_directory_names_start_at_root():
    path = ROOT / "Ada" / "talk [dQw4-Ada_cQ].mp4"
    assert collect_texts(path, ROOT, "A title") == [
        HintText(TextType.FILE_NAME, str(path), "talk"),
        HintText(TextType.DIRECTORY_NAME, str(ROOT), "clips"),
        HintText(TextType.DIRECTORY_NAME, str(ROOT / "Ada"), "Ada"),
        HintText(TextType.TITLE, str(path), "A title"),
    ]


def test_file_without_root_has_only_parent_directory():
    assert [text.text for text in collect_texts(ROOT / "talk.mp4", None, None)] == ["talk", "clips"]


def test_home_directory_is_excluded():
    path = Path.home() / "talk.mp4"
    assert [text.text for text in collect_texts(path, Path.home(), None)] == ["talk"]
    assert find_person_directory(path, Path.home()) is None


def test_non_utf8_file_name_gives_valid_text():
    assert collect_texts(ROOT / os.fsdecode(b"Ada \xff.mp4"), ROOT, None)[0].text.encode().strip() == b"Ada"


@pytest.mark.parametrize(
    ("directory", "name"),
    [
        ("Ada_Lovelace", "Ada Lovelace"),
        ("ada.lovelace", "Ada Lovelace"),
        ("01 - Mary-Jane (school) 2019", "Mary-Jane"),
        ("Photos of George Best", "George Best"),
        ("Family/Ada/Paris", "Ada"),
        ("2019/May/Ada", "Ada"),
        ("May", "May"),
        ("王芳", "王芳"),
        ("2019", None),
        ("May 2012", None),
        ("Misc", None),
        ("New folder (2)", None),
        ("DCIM/100CANON", None),
        ("Ada and Bob", None),
        ("Trip to Paris", None),
    ],
)
def test_find_person_directory_parses_name(directory, name):
    text = find_person_directory(ROOT / directory / "a.jpg", ROOT)
    assert (text and text.text) == name


def test_find_person_directory_falls_back_to_root():
    assert find_person_directory(ROOT / "Ada/2019/a.jpg", ROOT / "Ada") == HintText(
        TextType.PERSON_DIRECTORY,
        str(ROOT / "Ada"),
        "Ada",
    )
