import codecs
import stat
import unicodedata

import pytest

from streamer.errors import LimitError, UnreadableError
from streamer.files import MAX_TEXT_BYTES, normalize_path, read_bytes, read_text, write_atomically


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_atomic_write_replaces_file_only_at_end_of_block(tmp_path):
    path = tmp_path / "file"
    path.write_text("old")
    with write_atomically(path) as temporary_path:
        temporary_path.write_text("new")
        assert path.read_text() == "old"
    assert [entry.read_text() for entry in tmp_path.iterdir()] == ["new"]


def test_failed_atomic_write_preserves_file_and_deletes_temporary_file(tmp_path):
    path = tmp_path / "file"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), write_atomically(path) as temporary_path:
        temporary_path.write_text("partial")
        raise KeyboardInterrupt
    assert [entry.read_text() for entry in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("mode", [0o600, 0o666])
def test_atomic_write_preserves_symbolic_link_and_mode(mode, tmp_path):
    target_path, link_path = tmp_path / "target", tmp_path / "link"
    target_path.touch()
    target_path.chmod(mode)
    link_path.symlink_to("target")
    with write_atomically(link_path) as temporary_path:
        temporary_path.write_text("new")
    assert (link_path.is_symlink(), target_path.read_text(), get_mode(target_path)) == (True, "new", mode)


def test_explicit_mode_applies_before_first_write(tmp_path):
    path = tmp_path / "token"
    path.touch(0o644)
    with write_atomically(path, mode=0o600) as temporary_path:
        assert get_mode(temporary_path) == 0o600
    assert get_mode(path) == 0o600


@pytest.mark.parametrize(
    ("file_encoding", "text_encoding"),
    [("utf-8", "utf-8-sig"), ("utf-8-sig", "utf-8-sig"), ("cp1252", "cp1252"), ("utf-16", "utf-16")],
)
def test_read_text_decodes_with_text_encoding(file_encoding, text_encoding, tmp_path):
    (tmp_path / "cast.txt").write_bytes("Begoña\r\nZoë\n".encode(file_encoding))
    assert read_text(tmp_path / "cast.txt", text_encoding) == "Begoña\r\nZoë\n"


@pytest.mark.parametrize(("prefix", "offset"), [(b"", 4), (codecs.BOM_UTF8, 7)])
def test_decode_error_names_file_byte_and_setting(prefix, offset, tmp_path):
    (tmp_path / "cast.txt").write_bytes(prefix + "Begoña".encode("cp1252"))
    with pytest.raises(UnreadableError, match=rf"cast\.txt: byte 0xf1 at offset {offset} .*text_encoding=utf-8-sig"):
        read_text(tmp_path / "cast.txt", "utf-8-sig")


def test_read_bytes_error_names_missing_file(tmp_path):
    with pytest.raises(UnreadableError, match=r"missing\.nfo: No such file"):
        read_bytes(tmp_path / "missing.nfo")


def test_read_bytes_rejects_oversized_file(tmp_path):
    with (tmp_path / "large.nfo").open("wb") as file:
        file.truncate(MAX_TEXT_BYTES + 1)
    with pytest.raises(LimitError, match="64 MB"):
        read_bytes(tmp_path / "large.nfo")


@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_normalize_path_unifies_case_separators_and_accents(form):
    assert normalize_path(unicodedata.normalize(form, "Été\\Straße/A.MP4")) == "été/strasse/a.mp4"
