"""Classifies a file by its extension or its signature. Imports no decoder, so any process can use it."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # That module imports NumPy, which the command line must not load.
    from streamer.media.types import MediaKind

_VIDEO_EXTENSIONS = (
    "264 265 266 360 3g2 3gp 3gp2 3gpp amv asf avc avi avifs dav dif divx dv dvr-ms f4v flv h264 h265 h266 heics hevc "
    "ifv insv ivf m1v m2p m2t m2ts m2v m4v mj2 mjpeg mjpg mk3d mkv mod mov mp4 mpe mpeg mpg mpv mqv mts mxf mxg nut "
    "ogm ogv osv qt rm rmvb tod tp trp ts vob vro vvc webm wmv wtv xvid y4m"
)
_PHOTO_EXTENSIONS = (
    "36p apng avif bmp dib gif heic heif hif insp j2c j2k jfif jp2 jpc jpe jpeg jpf jpg jps jpx jxl mpo pbm pcx pgm "
    "png pnm ppm psd tif tiff webp"
)
_RAW_EXTENSIONS = (
    "3fr arw cr2 cr3 crw dcr dng erf fff iiq k25 kdc mef mos mrw nef nrw orf ori pef raf raw rw2 rwl sr2 srf srw x3f"
)
RAW_EXTENSIONS = frozenset(_RAW_EXTENSIONS.split())
# Media formats that have no decoder. Their files become sources, so that they are listed with the reason.
_UNSUPPORTED_FORMATS: dict[str, tuple[MediaKind, str]] = {
    "afphoto": ("photo", "Affinity Photo"),
    "ari": ("video", "ARRIRAW"),
    "bpg": ("photo", "BPG"),
    "braw": ("video", "Blackmagic RAW"),
    "crm": ("video", "Cinema RAW Light"),
    "dpx": ("photo", "DPX"),
    "eip": ("photo", "Capture One package"),
    "exr": ("photo", "OpenEXR"),
    "flif": ("photo", "FLIF"),
    "fpx": ("photo", "FlashPix"),
    "g64": ("video", "Genetec"),
    "gpr": ("photo", "GoPro RAW"),
    "hdr": ("photo", "Radiance HDR"),
    "iso": ("video", "disc image"),
    "jxr": ("photo", "JPEG XR"),
    "jxs": ("photo", "JPEG XS"),
    "kra": ("photo", "Krita"),
    "lfp": ("photo", "Lytro"),
    "nev": ("video", "N-RAW"),
    "pcd": ("photo", "Photo CD"),
    "pct": ("photo", "PICT"),
    "pict": ("photo", "PICT"),
    "psb": ("photo", "Photoshop large document"),
    "psd": ("photo", "16-bit or 32-bit Photoshop"),
    "pspimage": ("photo", "PaintShop Pro"),
    "r3d": ("video", "REDCODE"),
    "tga": ("photo", "Targa"),
    "wdp": ("photo", "JPEG XR"),
    "xcf": ("photo", "GIMP"),
}
_KIND_BY_EXTENSION: dict[str, MediaKind] = {
    **dict.fromkeys(_VIDEO_EXTENSIONS.split(), "video"),
    **dict.fromkeys([*_PHOTO_EXTENSIONS.split(), *RAW_EXTENSIONS], "photo"),
    **{extension: kind for extension, (kind, _) in _UNSUPPORTED_FORMATS.items()},
}
# Files with these endings are never opened.
_IGNORED_NAME_PATTERN = re.compile(
    r"(?:\.(?:"
    r"thm|lrv|lrf|lrprev|tbn"  # Thumbnails and proxies.
    r"|part|partial|filepart|crdownload|download|opdownload|!qb|!ut|tmp|temp|bak"  # Unfinished files and backups.
    # Closing a database file would release the POSIX locks that SQLite holds on it in this process.
    r"|(?:db|sqlite3?)(?:-\w+)?|lock"
    r"|xmp|json|xml|txt|srt|vtt|ass|nfo|csv|tsv|aae|ya?ml|ini|log|md|html?|css|js|py|pdf"  # Sidecars and documents.
    r"|mp3|m4[abpr]|mka|aac|flac|wav|wma|og[ag]|opus"  # Audio.
    r")|_original|_exiftool_tmp|~)\Z",
    re.IGNORECASE,
)
_SIGNATURE_BYTES = 400
_SIGNATURE_PATTERN = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|II\*\0|MM\0\*|\0\0\0\x0c(?:jP  |JXL )|RIFF.{4}(?:WEBP|AVI |CDXA)"
    rb"|.{4}(?:ftyp(?!M4[ABP] )|moov|mdat)|\x1a\x45\xdf\xa3|\x30\x26\xb2\x75|FLV\x01|\0\0\x01[\xba\xb3]"
    rb"|\0\0\0\x01(?:[\x27\x47\x67][\x42\x4d\x64]|\x40\x01\x0c)"  # H.264 and HEVC parameter sets.
    rb"|G[\0\x40].{186}G.{187}G|DHAV|DAHUA|IMKH|HXV[ST]",  # MPEG-TS, and security recorders.
    re.DOTALL,
)


def get_extension(path: str | Path) -> str:
    """Return the extension of `path` in lower case and without the dot, or "" if it has none."""
    _, dot, extension = str(path).rpartition("/")[2].rpartition(".")
    return extension.lower() if dot else ""


def get_kind_by_extension(name: str) -> MediaKind | None:
    """Return the media kind for the case-insensitive extension of `name`, or None for any other extension."""
    return _KIND_BY_EXTENSION.get(get_extension(name))


def get_unsupported_format(path: str | Path) -> str | None:
    """Return the name of the format that the extension of `path` denotes, if that format has no decoder."""
    entry = _UNSUPPORTED_FORMATS.get(get_extension(path))
    return entry[1] if entry else None


def may_be_media(name: str) -> bool:
    """Return False if `name` alone shows that `is_media_file` is false."""
    return not _IGNORED_NAME_PATTERN.search(name)


def is_media_file(path: str) -> bool:
    """Return whether the regular file at `path` has a media extension, or an unknown one and a media signature."""
    if get_kind_by_extension(path):
        return True
    if not may_be_media(path):
        return False
    try:
        with Path(path).open("rb", buffering=0) as file:
            return bool(_SIGNATURE_PATTERN.match(file.read(_SIGNATURE_BYTES)))
    except OSError:
        return False
