"""ONNX models generated for tests."""

import numpy as np
import onnx
import onnxruntime as ort
from onnx import TensorProto, helper

from streamer.packs.download import SFACE

PACK_YAML = "size: 32\nchannels: rgb\nmean: 127.5\nstd: 128\n"
LANDMARKS = np.array([[38, 52], [74, 52], [56, 72], [42, 92], [71, 92]], np.float32) + 20


def write_embedder(path, shape=("batch", 3, 32, 32), operator="ReduceMean", element_type=TensorProto.FLOAT):
    """Write a model whose embedding is the mean of each input channel, so that a test can read back its input."""
    axes = [1, 2] if shape[-1] == 3 else [2, 3]
    node = helper.make_node(operator, ["faces"], ["out"], **({"axes": axes} if operator == "ReduceMean" else {}))
    input_info = helper.make_tensor_value_info("faces", element_type, shape)
    output_info = helper.make_tensor_value_info("out", element_type, None)
    graph = helper.make_graph([node], "tiny", [input_info], [output_info])
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)]), path)


def write_pack_directory(directory, config=PACK_YAML, **model_options):
    """Create a custom pack of `tiny.onnx` and a `pack.yaml` with the text or bytes `config`. Return `directory`."""
    directory.mkdir(parents=True)
    write_embedder(directory / "tiny.onnx", **model_options)
    (directory / "pack.yaml").write_bytes(config if isinstance(config, bytes) else config.encode())
    return directory


def write_float_sface(models_directory, output_directory):
    """Return the path of the published SFace with dequantized weights, since OpenCV cannot run the original."""
    output_path = output_directory / "sface-float.onnx"
    if not output_path.exists():
        output_directory.mkdir(parents=True, exist_ok=True)
        model = onnx.load(models_directory / SFACE.name)
        del model.graph.input[1:]
        options = ort.SessionOptions()
        options.log_severity_level, options.optimized_model_filepath = 3, str(output_path)
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.add_session_config_entry("session.disable_quant_qdq", "1")
        ort.InferenceSession(model.SerializeToString(), options)
    return output_path
