import shutil

import numpy as np
import pytest
from onnx import TensorProto

from streamer.errors import PackError
from streamer.packs.download import YUNET
from streamer.packs.registry import load_pack, resolve_pack
from tests.support.onnx_models import LANDMARKS, PACK_YAML, write_pack_directory

IMAGE = np.full((160, 160, 3), (10, 100, 200), np.uint8)


@pytest.fixture
def load_embedder(tmp_path, model_directory, pack_cache):
    def load_embedder(config=PACK_YAML, **model_options):
        directory = write_pack_directory(tmp_path / "custom", config, **model_options)
        return load_pack(resolve_pack(str(directory), model_directory, pack_cache)).embedder

    return load_embedder


@pytest.mark.parametrize(
    "model_options",
    [{}, {"shape": (1, 32, 32, 3)}, {"shape": ("n", 3, "h", "w")}, {"element_type": TensorProto.DOUBLE}],
    ids=str,
)
def test_input_is_preprocessed_as_configured(load_embedder, model_options):
    embedder = load_embedder("size: 32\nchannels: rgb\nmean: [1, 2, 3]\nstd: [1, 2, 4]\n", **model_options)
    embeddings = embedder.embed([IMAGE, IMAGE + 4], [LANDMARKS] * 2)
    np.testing.assert_allclose(embeddings, [[199, 49, 1.75], [203, 51, 2.75]], rtol=1e-6)


def test_bgr_input_keeps_opencv_channel_order(load_embedder):
    embedder = load_embedder("size: 32\nchannels: bgr\nmean: 0\nstd: 1\n")
    assert embedder.embed([IMAGE], [LANDMARKS])[0] == pytest.approx([10, 100, 200])


def test_size_mismatch_error_names_both_shapes(load_embedder):
    with pytest.raises(PackError, match=r"takes \['batch', 3, 32, 32\], but 'size: 112' gives it \[1, 3, 112, 112\]"):
        load_embedder(PACK_YAML.replace("32", "112"))


def test_model_without_vector_output_is_rejected(load_embedder):
    with pytest.raises(PackError, match=r"must return one vector .* but returns \[3, 32, 32\]"):
        load_embedder(operator="Identity")


def test_invalid_onnx_file_raises_single_line_error(tmp_path, model_directory, pack_cache):
    directory = write_pack_directory(tmp_path / "custom")
    (directory / "tiny.onnx").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(PackError, match=r"^ONNX Runtime cannot run .*tiny\.onnx[^\n]*$"):
        load_pack(resolve_pack(str(directory), model_directory, pack_cache))


def test_detector_is_found_in_pack_directory(tmp_path, model_directory):
    directory = write_pack_directory(tmp_path / "custom")
    shutil.copy(model_directory / YUNET.name, directory)
    assert resolve_pack(str(directory), None, tmp_path).files[:2] == (directory / YUNET.name, directory / "tiny.onnx")
