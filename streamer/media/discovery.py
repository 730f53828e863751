"""Finds the media files in a directory tree, and identifies a file by its content."""

import errno
import fnmatch
import functools
import hashlib
import os
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from streamer.files import normalize_path
from streamer.media.file_types import is_media_file, may_be_media

# Hidden names, and the trash, snapshot and preview files of operating systems and photo managers.
_SYSTEM_FILE_PATTERN = re.compile(
    r"\..*|@eadir|@recycle|@recently-snapshot|@__thumb|@sharesnap|#recycle|#snapshot|\$recycle\.bin|recycler|__macosx"
    r"|system volume information|lost\+found|thmbnl|avchdtn|syno(photo|file)[_:].*|albumart(small|_\{.*)\.jpg",
    re.IGNORECASE | re.DOTALL,
)
# The directories of previews, thumbnails and proxies in other programs' libraries. A common name needs its parent.
_PREVIEW_DIRECTORY_PATTERN = re.compile(
    "(?:"
    + "|".join(
        (
            # Apple Photos, iPhoto and Aperture
            r"(\.(photoslibrary|(migrated)?(photo|ap)library)|/iphoto library)(/scopes/[^/]+)?"
            r"/(resources|private|database|thumbnails|previews|modified|data\.noindex)",
            r"/iphoto library(\.photolibrary)?/data",
            r"/ipod photo cache|/imovie (thumbnails|cache)(\.localized)?",
            r"\.(lrdata|lrcat-data)|/adobe premiere pro video previews",  # Lightroom and Premiere
            r"\.(fcpbundle|imovielibrary)/[^/]+/(transcoded media|render files|analysis files)",
            r"(/captureone|\.cocatalog)/cache",  # Capture One
            r"/(thumbs|encoded-video)/[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",  # Immich, per user id
            r"/cache/(thumbnails|media/[0-9a-f])|/(storage|photoprism)/sidecar",  # PhotoPrism
            r"/appdata_[^/]+/preview",  # Nextcloud
            r"/protected_media/((square_)?thumbnails[^/]*|faces)",  # LibrePhotos
            r"/_data/i",  # Piwigo
            r"/plex media server/(cache|media|metadata)|/plex versions|\.trickplay",  # Plex and Jellyfin
            r"/(m4root|xdroot)/sub",  # Sony's proxy clips
        )
    )
    + r")\Z",
    re.IGNORECASE,
)
_MAX_HASHED_BYTES = 4 << 20
_HASH_SAMPLE_COUNT = 64
_HASH_SAMPLE_BYTES = _MAX_HASHED_BYTES // _HASH_SAMPLE_COUNT


class FileStat(NamedTuple):
    """The path, size and modification time of a file, which are compared to detect a change."""

    path: str
    size_bytes: int
    modified_ns: int


def read_file_stat(path: str) -> FileStat:
    """Return the `FileStat` of `path`, following symbolic links. Raises `OSError`."""
    return _to_file_stat(path, Path(path).stat())


def _raise_error(path: str, error: OSError) -> None:
    raise error


def walk_media_files(
    directory: str | Path, exclude: Sequence[str] = (), on_error: Callable[[str, OSError], None] = _raise_error
) -> Iterator[FileStat]:
    """Yield each video and photo under `directory` once, in a deterministic order.

    Symbolic links are followed last, so a file that is also reachable directly is yielded under its direct path.

    Args:
        directory: Root of the tree.
        exclude: Glob patterns of files and directories to skip.
        on_error: Called with the path and error of each unreadable file or directory, and of each broken link.
    """
    root = os.fspath(directory)
    is_excluded = _compile_exclusions(tuple(exclude))
    visited_real_paths: set[str] = set()
    # (path, real path) pairs. The real path of an unresolved link is None.
    pending: deque[tuple[str, str | None]] = deque([(root, None)])
    while pending:
        path, real_path = pending.popleft()
        try:
            real_path = real_path or os.path.realpath(path, strict=True)
            if real_path in visited_real_paths:
                continue
            visited_real_paths.add(real_path)
            if path != root and not Path(real_path).is_dir():
                if Path(real_path).is_file() and is_media_file(path):
                    yield read_file_stat(path)
                continue
            with os.scandir(path) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError as error:
            if error.errno != errno.ELOOP:
                on_error(path, error)
            continue
        subdirectories, real_prefix = [], real_path.rstrip("/") + "/"
        for entry in entries:
            if _SYSTEM_FILE_PATTERN.fullmatch(entry.name) or (exclude and is_excluded(entry.path, root)):
                continue
            real_path = real_prefix + entry.name
            try:
                if entry.is_symlink():
                    if not _PREVIEW_DIRECTORY_PATTERN.search(entry.path):
                        pending.append((entry.path, None))
                elif entry.is_dir():
                    if not _PREVIEW_DIRECTORY_PATTERN.search(entry.path):
                        subdirectories.append((entry.path, real_path))
                elif entry.is_file() and real_path not in visited_real_paths and is_media_file(entry.path):
                    visited_real_paths.add(real_path)
                    yield _to_file_stat(entry.path, entry.stat())
            except FileNotFoundError:
                continue  # Deleted after the listing.
            except OSError as error:
                on_error(entry.path, error)
        pending.extendleft(reversed(subdirectories))


def is_included(path: str | Path, root: str | Path, exclude: Sequence[str] = ()) -> bool:
    """Return whether `walk_media_files(root, exclude)` would yield a media file at `path`. Does no I/O."""
    path, root = Path(path), Path(root)
    if not may_be_media(path.name) or not path.is_relative_to(root):
        return False
    is_excluded = _compile_exclusions(tuple(exclude))
    return not is_preview(path, root) and not any(
        _SYSTEM_FILE_PATTERN.fullmatch(subpath.name) or is_excluded(str(subpath), str(root))
        for subpath in _list_paths_below(path, root)
    )


def is_preview(path: str | Path, root: str | Path) -> bool:
    """Return whether the file `path` is in a directory below `root` where another program keeps its previews."""
    directories = _list_paths_below(Path(path), Path(root))[1:]
    return any(_PREVIEW_DIRECTORY_PATTERN.search(str(directory)) for directory in directories)


def _list_paths_below(path: Path, root: Path) -> list[Path]:
    """Return `path` and its ancestors below `root`."""
    return [path, *path.parents][: len(path.relative_to(root).parts)]


def compute_fingerprint(path: str | Path) -> str:
    """Return 32 hex digits of the SHA-256 of the file's size and content.

    Of a file over 4 MiB, only evenly spaced samples are hashed, including the first and last bytes.
    """
    with Path(path).open("rb", buffering=0) as file:
        size_bytes = os.fstat(file.fileno()).st_size
        digest = hashlib.sha256(size_bytes.to_bytes(8, "big"))
        if size_bytes <= _MAX_HASHED_BYTES:
            digest.update(file.readall())
        else:
            for sample_index in range(_HASH_SAMPLE_COUNT):
                file.seek((size_bytes - _HASH_SAMPLE_BYTES) * sample_index // (_HASH_SAMPLE_COUNT - 1))
                digest.update(file.read(_HASH_SAMPLE_BYTES))
    return digest.hexdigest()[:32]


def _to_file_stat(path: str, stat_result: os.stat_result) -> FileStat:
    return FileStat(path, stat_result.st_size, stat_result.st_mtime_ns)


@functools.lru_cache(maxsize=64)
def _compile_exclusions(patterns: tuple[str, ...]) -> Callable[[str, str], bool]:
    """Return a predicate of (path, root).

    It is true if a pattern matches the absolute path, or a suffix of it that starts at a component below the root.
    """
    normalized_patterns = {normalize_path(pattern).removeprefix("./").rstrip("/") for pattern in patterns}
    # Each pattern also matches literally, for names that contain brackets.
    expressions = [
        *map(fnmatch.translate, normalized_patterns),
        *(re.escape(pattern) + r"\Z" for pattern in normalized_patterns),
    ]
    suffix_regex = re.compile(f"(?s:.*/)?(?:{'|'.join(expressions)})" if expressions else "(?!)")
    absolute_patterns = [pattern for pattern in normalized_patterns if pattern.startswith("/")]

    def is_excluded(path: str, root: str) -> bool:
        if suffix_regex.match("/" + normalize_path(path[len(root) :]).lstrip("/")):
            return True
        return any(
            normalize_path(path) == pattern or fnmatch.fnmatchcase(normalize_path(path), pattern)
            for pattern in absolute_patterns
        )

    return is_excluded
