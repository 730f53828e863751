"""The `backup` and `check` operations."""

from contextlib import closing

import pytest

from streamer.errors import ConflictError
from streamer.service.dispatcher import Service


def test_backup_exports_the_same_library(library, service, tmp_path):
    track_ids = library.add_single_person_video("/v/a.mp4", library.create_identity(), 3)
    library.call("tag", track=track_ids[0], name="Ada")
    library.call("backup", to=str(tmp_path / "copy"))
    with closing(Service(service.settings.model_copy(update={"library": tmp_path / "copy"}))) as copy:
        assert copy.call("export") == library.call("export")
    with pytest.raises(ConflictError):
        library.call("backup", to=str(tmp_path / "copy"))


def test_check_reports_missing_boxes(library, service):
    library.add_single_person_video("/v/a.mp4", library.create_identity(), 3)
    with service.context.database.transaction() as tx:
        tx.execute("DELETE FROM boxes WHERE track_id = 2")
    assert library.call("check")["problems"] == ["1 tracks have no boxes"]
