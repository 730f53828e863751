import errno
import os

import pytest

from streamer.errors import StorageError
from streamer.export.output import write_output_file


def test_failed_write_raises_storage_error_and_preserves_file(tmp_path):
    (tmp_path / "output").write_text("old")
    with (
        pytest.raises(StorageError, match="output: No space"),
        write_output_file(tmp_path / "output") as temporary_path,
    ):
        temporary_path.write_text("partial")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_fifo_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    with write_output_file(tmp_path / "fifo") as path:
        assert path.is_fifo()
    assert (tmp_path / "fifo").is_fifo()


def test_missing_directory_raises_storage_error(tmp_path):
    with pytest.raises(StorageError, match="No such file"), write_output_file(tmp_path / "missing" / "output"):
        pass
