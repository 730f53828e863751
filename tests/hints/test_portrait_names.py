from pathlib import Path

import pytest

from streamer.hints.portrait_names import derive_portrait_names


@pytest.mark.parametrize(
    ("relative_path", "expected_name"),
    [
        ("Ada Lovelace.jpg", "Ada Lovelace"),
        ("ada_lovelace (2).JPG", "Ada Lovelace"),
        ("ada-lovelace-2.png", "Ada Lovelace"),
        ("ada.lovelace.jpg", "Ada Lovelace"),
        ("Ada_Lovelace_0001.jpg", "Ada Lovelace"),
        ("Ada Lovelace - Copy.jpg", "Ada Lovelace"),
        ("07 - Ada Lovelace headshot.jpg", "Ada Lovelace"),
        ("Lovelace, Ada.jpg", "Ada Lovelace"),
        ("Ada2.jpg", "Ada"),
        ("Ire\u0300ne Joliot-Curie.heic", "Irène Joliot-Curie"),
        ("John F. Kennedy, Jr..jpg", "John F. Kennedy, Jr."),
        ("山田 太郎.jpg", "山田 太郎"),
        ("grace_hopper/navy/IMG_0001.jpg", "Grace Hopper"),
        ("2019/Grace Hopper.jpg", "Grace Hopper"),
        ("IMG_0001.jpg", None),
        ("PXL_20240101_120000.jpg", None),
        ("0001.jpg", None),
    ],
)
def test_name_is_derived_from_path(relative_path, expected_name):
    path = Path("/portraits", relative_path)
    assert derive_portrait_names([path], Path("/portraits")) == {path: expected_name}


def test_numbered_directories_are_different_people():
    paths = [Path("/portraits/Subject 1/a.jpg"), Path("/portraits/Subject 2/a.jpg")]
    assert list(derive_portrait_names(paths, Path("/portraits")).values()) == ["Subject 1", "Subject 2"]
