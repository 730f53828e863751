import shutil
import subprocess
import sys

import pytest

from streamer.errors import PackError
from streamer.packs import registry
from streamer.packs.classic import DESCRIPTORS
from streamer.packs.download import YUNET, ModelsUnavailableError
from streamer.packs.registry import list_packs, resolve_pack
from tests.support.onnx_models import PACK_YAML, write_pack_directory


@pytest.fixture
def custom_models_directory(tmp_path, model_directory):
    """A models directory with YuNet and the custom pack "custom", but without SFace."""
    directory = write_pack_directory(tmp_path / "models" / "custom", PACK_YAML + "licence: Non-commercial\n").parent
    shutil.copy(model_directory / YUNET.name, directory)
    return directory


def test_classic_descriptors_have_distinct_identities(tmp_path):
    identities = [resolve_pack("classic", None, tmp_path, descriptor=name).identity for name in DESCRIPTORS]
    assert len(set(identities)) == 3
    assert resolve_pack("Classic", tmp_path / "missing", tmp_path).identity == identities[0]


def test_unknown_descriptor_error_lists_valid_names(tmp_path):
    with pytest.raises(PackError, match="'sift'; it has lbp, eigenfaces, rptrees"):
        resolve_pack("classic", None, tmp_path, descriptor="sift")


@pytest.mark.parametrize("name", ["arcface", "", "x" * 5000, "a\0b", "~no-such-user/pack"], ids=range(5))
def test_unknown_pack_error_lists_valid_names(tmp_path, name):
    with pytest.raises(PackError, match="choose sface, classic, or a folder"):
        resolve_pack(name, tmp_path, tmp_path)


def test_custom_pack_has_same_identity_by_name_and_by_path(custom_models_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    by_name, by_path = (resolve_pack(name, custom_models_directory, tmp_path) for name in ("custom", "models/custom/"))
    assert (by_name.name, by_path.name) == ("custom", str(custom_models_directory / "custom"))
    assert by_name.identity == by_path.identity


def test_custom_pack_without_detector_does_not_allow_fallback(tmp_path, monkeypatch):
    def fail_download(*_):
        raise ModelsUnavailableError("hub is unreachable")

    monkeypatch.setattr(registry, "fetch_model", fail_download)
    with pytest.raises(PackError, match=f"get {YUNET.name} from .* and put it in") as error_info:
        resolve_pack(str(write_pack_directory(tmp_path / "custom")), None, tmp_path)
    assert not isinstance(error_info.value, ModelsUnavailableError)


def test_list_packs_reports_availability(custom_models_directory, tmp_path):
    write_pack_directory(custom_models_directory / "typo", PACK_YAML.replace("size", "sise"))
    packs = {pack.name: pack for pack in list_packs(custom_models_directory, tmp_path)}
    availability = {name: pack.available for name, pack in packs.items()}
    assert availability == {"sface": False, "classic": True, "custom": True, "typo": False}
    assert packs["custom"].licence == "Non-commercial"
    assert "line 1: there is no setting sise" in packs["typo"].note


def test_list_packs_finds_sface_in_models_directory(model_directory, tmp_path):
    assert list_packs(model_directory, tmp_path)[0].available


def test_resolve_and_initial_calibration_import_no_model_library():
    code = """
import sys, pathlib
from streamer.packs.interface import PackSpec
from streamer.packs.registry import create_calibrator, resolve_pack
create_calibrator(resolve_pack("classic", None, pathlib.Path())).create_initial()
create_calibrator(PackSpec("sface", "", (), pathlib.Path())).create_initial()
print({"cv2", "numba", "onnxruntime"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
