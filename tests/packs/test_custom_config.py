import hashlib

import pytest

from streamer.errors import PackError
from streamer.packs.custom_config import read_pack_directory
from tests.support.onnx_models import PACK_YAML, write_embedder, write_pack_directory


@pytest.fixture
def reference(tmp_path):
    return read_pack_directory(write_pack_directory(tmp_path / "reference"))


def compute_identity(directory, config=PACK_YAML, **model_options):
    return read_pack_directory(write_pack_directory(directory, config, **model_options)).compute_identity()


@pytest.mark.parametrize(
    "config",
    [
        PACK_YAML.replace("\n", "\r\n").encode("utf-8-sig"),
        PACK_YAML.replace("\n", "\r\n").encode("utf-16"),
        f"# Modèle de René, réglé à la main\n{PACK_YAML}".encode(),
        "---\n\nSize:\t32 # px\nCHANNELS: RGB\nMean: '127.5'\nstd: 1.28e2",
        "size: 32x32\nchannels: rgb\nmean: [127.5, 127.5, 127.5]\nstd: 128, 128, 128\nLicense: MIT\n",
        "size: [32, 32]\nchannels: rgb\nmean:\n  - 127.5\nstd: 128.0\nmodel: TINY.onnx\n",
    ],
    ids=["bom", "utf-16", "accents", "case and tabs", "lists", "block list"],
)
def test_equivalent_configs_have_same_identity(tmp_path, reference, config):
    assert compute_identity(tmp_path / "variant", config) == reference.compute_identity()


@pytest.mark.parametrize("name", ["Pack.YML", "pack.yaml.txt"])
def test_config_is_found_under_alternative_file_names(reference, name):
    reference.config_path.rename(reference.config_path.with_name(name))
    assert read_pack_directory(reference.config_path.parent).config == reference.config


INVALID_CONFIGS = [
    (PACK_YAML.replace("channels", "chanels"), "line 2: there is no setting chanels; did you mean channels"),
    (PACK_YAML.replace("rgb", "gray"), "line 2: channels: .*'rgb' or 'bgr'"),
    (PACK_YAML.replace("127.5", "127,5"), "line 3: mean: give one number"),
    (PACK_YAML.replace("127.5", "nan"), "line 3: mean: .*finite"),
    (PACK_YAML.replace("127.5", "&loop [*loop]"), "line 3: mean is nested too deeply"),
    (PACK_YAML.replace("128", "0"), "line 4: std: .*greater than 0"),
    (PACK_YAML.replace("32", "96x112"), "line 1: size: the input must be square"),
    (PACK_YAML.replace("32", "99999"), "line 1: size: .*1024"),
    (PACK_YAML.replace("std: 128\n", ""), "does not give std"),
    (PACK_YAML + "Size: 64\n", "line 5: size is already set on line 1"),
    (PACK_YAML + "model: other.onnx\n", "has no other.onnx"),
    (PACK_YAML + "licence: [MIT\n", "line 5: .*expected"),
    (
        f"# Modèle\n{PACK_YAML}".encode("cp1252"),
        r"cannot decode .*pack\.yaml: .* byte offset 6; save the file as UTF-8",
    ),
    ("size = 32\n", "line 1: write each setting as"),
    ("# only a comment\n", "does not give size"),
    ("", "does not give size"),
    (PACK_YAML + "#" * 30_000, "is over 20000 bytes"),
]


@pytest.mark.parametrize(("config", "message"), INVALID_CONFIGS, ids=range(len(INVALID_CONFIGS)))
def test_invalid_config_raises_single_line_error_with_location(tmp_path, config, message):
    with pytest.raises(PackError, match=message) as error_info:
        read_pack_directory(write_pack_directory(tmp_path / "custom", config))
    assert "\n" not in str(error_info.value)


def test_missing_config_error_lists_required_keys(reference):
    reference.config_path.unlink()
    with pytest.raises(PackError, match=r"has no pack\.yaml.*size, channels, mean and std"):
        read_pack_directory(reference.config_path.parent)


def test_several_models_require_model_key(reference):
    write_embedder(reference.model_path.with_name("detector.onnx"))
    with pytest.raises(PackError, match=r"which of detector\.onnx, tiny\.onnx"):
        read_pack_directory(reference.config_path.parent)


def test_identity_depends_on_preprocessing(tmp_path, reference):
    assert compute_identity(tmp_path / "custom", PACK_YAML.replace("128", "1")) != reference.compute_identity()


def test_identity_depends_on_model_file(tmp_path, reference):
    assert compute_identity(tmp_path / "custom", shape=(1, 32, 32, 3)) != reference.compute_identity()


def test_identity_has_format_of_release_0_2_0(reference):
    content = reference.model_path.read_bytes() + b"(32, 'rgb', (127.5, 127.5, 127.5), (128.0, 128.0, 128.0))"
    assert reference.compute_identity() == f"own-{hashlib.sha256(content).hexdigest()[:12]}"
