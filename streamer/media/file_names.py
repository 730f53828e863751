"""What the names of media files say about their relation: an edited copy, a raw file, the movie of a Live Photo."""

import re
import unicodedata
from pathlib import PurePath

from streamer.media.file_types import RAW_EXTENSIONS, get_extension, get_kind_by_extension

# Google Photos translates its suffix. Takeout may truncate it, and puts a counter after it.
_EDITED_WORDS = (
    "edited|edite|edit|effects|bearbeitet|modifié|ha editado|editado|editada|editat|modificato|bewerkt|edytowane"
    "|redigerad|redigeret|redigert|muokattu|upraveno|szerkesztett|düzenlendi|изменено|измененный|編集済み|已修改|已編輯|수정됨"
)
EDITED_SUFFIX_PATTERN = re.compile(
    rf"(?:[-_ ](?:{_EDITED_WORDS})(?:-\d)?| \(edited\))+(?=(?:\(\d+\))?$)", re.IGNORECASE
)
_APPLE_EDITED_PATTERN = re.compile(r"(?<=^img_)e(?=\d{4})")
# Suffixes of versions that may also be unrelated files: Android, digiKam, Finder, raw developers, Pixel's RAW+JPEG,
# and the movie of a Live Photo as iCloud downloaders name it.
_VERSION_SUFFIX_PATTERN = re.compile(
    r"(?:~\d|_v\d|[-_ ]+copy|-enhanced(?:-[ns]r)?|_dxo\w*|\.raw-0\d\..*|\.mp|_hevc)$", re.IGNORECASE
)
_CAMERA_NAME_PATTERN = re.compile(r"(?:img|mvimg|pxl)_e?\d{4}")
# Subdirectories into which the files of one shoot are sorted by type.
_TYPE_DIRECTORY_NAMES = ("raw", "raws", "dng", "jpg", "jpeg", "edited", "edits", "originals")


def _get_stem(path: PurePath) -> str:
    """Return the normalized name of `path` without its extensions, of which `a.cr2.jpg` has two."""
    stem = unicodedata.normalize("NFC", path.stem).lower()
    return stem.rpartition(".")[0] if get_kind_by_extension(stem) else stem


def is_edited_name(path: str) -> bool:
    """Return True if the name of `path` marks it as an edited copy, as IMG_E0001.JPG and a-edited.jpg do."""
    stem = _get_stem(PurePath(path))
    return bool(_APPLE_EDITED_PATTERN.search(stem) or EDITED_SUFFIX_PATTERN.search(stem))


def has_version_suffix(path: str) -> bool:
    """Return True if the name of `path` may be that of a later version of another file."""
    return bool(_VERSION_SUFFIX_PATTERN.search(_get_stem(PurePath(path))))


def get_base_path(path: str) -> str:
    """Return `path` without its extension and marks of a version, which is equal for the files of one moment."""
    pure_path = PurePath(path)
    stem = EDITED_SUFFIX_PATTERN.sub("", _APPLE_EDITED_PATTERN.sub("", _get_stem(pure_path)))
    directory = pure_path.parent
    if directory.name.lower() in _TYPE_DIRECTORY_NAMES:
        directory = directory.parent
    return f"{directory}/{_VERSION_SUFFIX_PATTERN.sub('', stem)}"


def has_camera_name(path: str) -> bool:
    """Return True if the name of `path` has the form that phones give a Live Photo or a motion photo."""
    return bool(_CAMERA_NAME_PATTERN.match(_get_stem(PurePath(path))))


def is_raw_name(path: str) -> bool:
    """Return True if `path` has the extension of a camera's raw file."""
    return get_extension(path) in RAW_EXTENSIONS
