"""Portraits, with the real pack and indexer."""

import base64
import json
import shutil
from contextlib import closing

import pytest
from PIL import Image

from streamer.demo_clip import EILEEN, GRACE
from streamer.errors import BadRequestError, ConflictError, NotFoundError, UnreadableError
from streamer.indexing.mode import IndexingMode
from streamer.service.dispatcher import Service
from tests.support.daemon import wait_until
from tests.support.paths import PROJECT_ROOT

GRACE_PATH = PROJECT_ROOT / "streamer/portraits/grace_hopper.webp"
EILEEN_PATH = PROJECT_ROOT / "streamer/portraits/eileen_collins.webp"


def wait_until_idle(service):
    wait_until(lambda: service.call("status")["idle"])


def list_track_names(service):
    return [track["person"] for track in service.call("tracks")["tracks"]]


def index_photo(service, path):
    """Index a resized copy of Grace's portrait at `path`."""
    with Image.open(GRACE_PATH) as image:
        image.convert("RGB").resize((image.width * 3 // 4, image.height * 3 // 4)).save(path)
    service.start_indexing(IndexingMode.ALL_QUEUED)
    service.call("add", source=str(path))
    wait_until_idle(service)


@pytest.mark.usefixtures("model_directory")
def test_portrait_lifecycle(service, tmp_path):
    portrait_path = shutil.copy(GRACE_PATH, tmp_path / "grace.webp")
    enrolled = service.call("enroll", name=GRACE, paths=[str(portrait_path)], client="desk")
    [portrait_id] = enrolled["portraits"]
    assert service.call("enroll", name=GRACE.upper(), paths=[str(portrait_path)])["existing"] == [portrait_id]
    with pytest.raises(ConflictError, match=f"already portrait {portrait_id} of {GRACE}"):
        service.call("enroll", name=EILEEN, paths=[str(portrait_path)])
    portrait_path.unlink()

    status = service.call("status")
    assert (status["tracks"], status["sources"], status["people"]) == (0, {}, 1)
    for op, fields in ("sources", {}), ("sources", {"state": "removed", "order": "newest", "after": 9}), ("export", {}):
        assert service.call(op, **fields)["sources"] == []
    assert service.call("questions")["questions"] == service.call("find", people=[GRACE])["ranges"] == []
    with pytest.raises(NotFoundError):
        service.call("remove", source=0)
    [entry] = service.call("history")["answers"]
    assert (entry["op"], entry["name"], entry["client"], entry["state"]) == ("enroll", GRACE, "desk", "active")

    index_photo(service, tmp_path / "1.jpg")
    assert list_track_names(service) == [GRACE]
    service.call("backup", to=str(tmp_path / "backup"))
    service.call("remove", source=str(tmp_path / "1.jpg"))
    assert [(person["tracks"], person["cover"]) for person in service.call("people")["people"]] == [(0, portrait_id)]
    assert service.call("check")["problems"] == []
    erasure = service.call("forget", name=GRACE)
    assert (erasure["people"], erasure["portraits"], erasure["tracks"], erasure["files"]) == ([GRACE], 1, 0, 0)
    assert service.call("portraits")["portraits"] == []
    assert b"grace.webp" not in b"".join(path.read_bytes() for path in service.settings.library.glob("*.sqlite*"))

    with closing(Service(service.settings.model_copy(update={"library": tmp_path / "backup"}))) as restored:
        assert [row["file_name"] for row in restored.call("portraits", person=GRACE)["portraits"]] == ["grace.webp"]
        assert restored.call("unenroll", portraits=[portrait_id])["unnamed"] == 1
        assert list_track_names(restored) == [None]
        assert restored.call("names")["names"] == []
        with pytest.raises(NotFoundError):
            restored.call("face", track=portrait_id)


@pytest.mark.usefixtures("model_directory")
def test_portrait_survives_pack_switch_and_is_reverted_by_undo(service, tmp_path):
    service.call("switch_pack", pack="classic")
    service.call("enroll", name=GRACE, photos=[base64.b64encode(GRACE_PATH.read_bytes()).decode()])
    service.call("switch_pack", pack="sface")
    index_photo(service, tmp_path / "1.jpg")
    assert list_track_names(service) == [GRACE]
    assert service.call("undo")["undone"] == "enroll"
    assert list_track_names(service) == [None]
    assert service.call("portraits")["portraits"] == []


def test_former_name_means_renamed_person_only_for_their_own_portrait(service):
    service.call("enroll", name=EILEEN, paths=[str(GRACE_PATH)])
    service.call("rename", name=EILEEN, to=GRACE)
    assert service.call("enroll", name=EILEEN, paths=[str(GRACE_PATH)])["name"] == GRACE
    assert service.call("enroll", name=EILEEN, paths=[str(EILEEN_PATH)])["name"] == EILEEN


def test_invalid_portrait_is_rejected_and_nothing_is_stored(service, tmp_path):
    with Image.open(GRACE_PATH) as image:
        pair = Image.new("RGB", (2 * image.width, image.height))
        for left in 0, image.width:
            pair.paste(image, (left, 0))
    pair.save(tmp_path / "pair.jpg")
    Image.new("RGB", (200, 200), "gray").save(tmp_path / "blank.jpg")
    (tmp_path / "text.jpg").write_text("not an image")
    for file_name, error_type, message in [
        ("pair.jpg", BadRequestError, "pair.jpg has 2 faces of similar size"),
        ("blank.jpg", BadRequestError, "no face was found in .*blank.jpg"),
        ("text.jpg", UnreadableError, "text.jpg cannot be read"),
        ("absent.jpg", NotFoundError, "absent.jpg is not a file"),
    ]:
        with pytest.raises(error_type, match=message):
            service.call("enroll", name=GRACE, paths=[str(GRACE_PATH), str(tmp_path / file_name)])
    assert service.call("names")["names"] == service.call("portraits")["portraits"] == []


def test_command_enrolls_directory_and_reports_unnamed_photo(castlist, tmp_path):
    (tmp_path / "staff" / EILEEN).mkdir(parents=True)
    shutil.copy(GRACE_PATH, tmp_path / "staff/grace_hopper (2).WEBP")
    for relative_path in f"{EILEEN}/1.webp", "IMG_0001.webp", "._Ada.webp":
        shutil.copy(EILEEN_PATH, tmp_path / "staff" / relative_path)
    result = castlist.run("people", "enroll", tmp_path / "staff", "--json", check=False)
    reply = json.loads(result.stdout)
    assert [enrolled["name"] for enrolled in reply["enrolled"]] == [EILEEN, GRACE]
    assert result.returncode == len(reply["problems"]) == 1
    assert "IMG_0001.webp is not named after a person" in result.stderr
