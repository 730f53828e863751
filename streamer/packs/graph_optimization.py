"""Operator fusion and quantization that make YuNet and SFace faster in ONNX Runtime."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from models.arrays import Doubles

TO_NHWC, TO_NCHW = (0, 2, 3, 1), (0, 3, 1, 2)
# In a narrower layer, quantizing the input costs more than the integer product saves.
MIN_QUANTIZED_CHANNELS = 128
# Without VNNI, a CPU adds two products in 16 bits. With weights of at most this magnitude, the sum cannot saturate.
MAX_QUANTIZED_WEIGHT = 64


class GraphBuilder:
    """Builds an ONNX graph whose only input, `image`, is a (1, height, width, 3) uint8 tensor.

    Attributes:
        float_input: Name of that input as a float NCHW tensor.
    """

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._initializers: list[onnx.TensorProto] = []
        transposed = self.add_node("Transpose", "image", perm=TO_NCHW)
        self.float_input = self.add_node("Cast", transposed, to=onnx.TensorProto.FLOAT)

    def add_multi_output_node(
        self, output_count: int, operator: str, *inputs: str | NDArray[Any], **attributes: Any
    ) -> list[str]:
        """Append a node whose `inputs` are tensor names or constants. Return the names of its outputs."""
        output_names = [f"n{len(self._nodes)}_{index}" for index in range(output_count)]
        input_names = [value if isinstance(value, str) else self._add_initializer(value) for value in inputs]
        self._nodes.append(helper.make_node(operator, input_names, output_names, **attributes))
        return output_names

    def add_node(self, operator: str, *inputs: str | NDArray[Any], **attributes: Any) -> str:
        """Append a node with one output, and return the name of that output."""
        return self.add_multi_output_node(1, operator, *inputs, **attributes)[0]

    def add_quantized_linear(self, tensor: str, weights: Doubles, bias: Doubles) -> str:
        """Append `tensor @ weights + bias` with an 8-bit product, for (inputs, outputs) `weights`."""
        weight_scales = np.abs(weights).max(0).clip(1e-20) / MAX_QUANTIZED_WEIGHT
        quantized_weights = np.round(weights / weight_scales).astype(np.int8)
        quantized, scale, zero_point = self.add_multi_output_node(3, "DynamicQuantizeLinear", tensor)
        product = self.add_node("MatMulInteger", quantized, quantized_weights, zero_point)
        product = self.add_node("Cast", product, to=onnx.TensorProto.FLOAT)
        product = self.add_node("Mul", product, self.add_node("Mul", scale, weight_scales))
        return self.add_node("Add", product, bias)

    def to_bytes(self, output_name: str, input_shape: tuple[int | str, int | str]) -> bytes:
        """Serialize the model. `input_shape` is the input's height and width; a string is a symbolic dimension."""
        input_info = helper.make_tensor_value_info("image", onnx.TensorProto.UINT8, [1, *input_shape, 3])
        output_info = helper.make_tensor_value_info(output_name, onnx.TensorProto.FLOAT, None)
        graph = helper.make_graph(self._nodes, "network", [input_info], [output_info], self._initializers)
        model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
        return bytes(model.SerializeToString())

    def _add_initializer(self, value: NDArray[Any]) -> str:
        array = value.astype(np.float32) if value.dtype == np.float64 else value
        self._initializers.append(numpy_helper.from_array(array, f"w{len(self._initializers)}"))
        return self._initializers[-1].name


class BatchNorm(NamedTuple):
    """A batch normalization as `scale * x + shift`, and the statistics of its output on the training data."""

    scale: Doubles
    shift: Doubles
    output_mean: Doubles
    output_std: Doubles


def optimize_yunet(model_path: Path) -> bytes:
    """Return YuNet for BGR images whose sides are any multiples of 32, with the four heads of each level fused.

    Its output is (1, cells, 16), from the finest level to the coarsest: class and object logits, box and landmarks.
    """
    source = onnx.load(model_path).graph
    constants, producers = _read_constants(source), {node.output[0]: node for node in source.node}
    builder = GraphBuilder()
    copied_names = {source.input[0].name: builder.float_input}

    def copy_subgraph(name: str) -> str | Doubles:
        if name in constants:
            return constants[name] if constants[name].size else ""  # An empty name omits an optional input.
        if name not in copied_names:
            node = producers[name]
            inputs = map(copy_subgraph, node.input)
            copied_names[name] = builder.add_node(node.op_type, *inputs, **_read_attributes(node))
        return copied_names[name]

    def find_last_convolution(name: str) -> onnx.NodeProto:
        node = producers[name]
        return node if node.op_type == "Conv" else find_last_convolution(node.input[0])

    def stack_weights_and_biases(nodes: list[onnx.NodeProto]) -> list[Doubles]:
        return [np.concatenate([constants[node.input[index]] for node in nodes]) for index in (1, 2)]

    levels = []
    for stride in (8, 16, 32):
        depthwise = [find_last_convolution(f"{head}_{stride}") for head in ("cls", "obj", "bbox", "kps")]
        pointwise = [producers[node.input[0]] for node in depthwise]
        tensor = builder.add_node("Conv", copy_subgraph(pointwise[0].input[0]), *stack_weights_and_biases(pointwise))
        tensor = builder.add_node("Conv", tensor, *stack_weights_and_biases(depthwise), group=16, pads=[1] * 4)
        tensor = builder.add_node("Transpose", tensor, perm=TO_NHWC)
        levels.append(builder.add_node("Reshape", tensor, np.array([1, -1, 16])))
    return builder.to_bytes(builder.add_node("Concat", *levels, axis=1), ("height", "width"))


def optimize_sface(model_path: Path, quantize: bool) -> bytes:
    """Return SFace for aligned BGR faces. With `quantize`, the wide 1x1 convolutions and the last layer use 8 bits.

    ONNX Runtime's PRelu is slow, so it is rewritten as (1 - a) * (relu(x) + a / (1 - a) * x). The outer factor, like
    every batch normalization, is folded into the weights of an adjacent layer.
    """
    source = onnx.load(model_path).graph
    constants = _read_constants(source)
    convolutions, prelus, [gemm], norm_nodes = (
        [node for node in source.node if node.op_type == op_type]
        for op_type in ("Conv", "PRelu", "Gemm", "BatchNormalization")
    )
    *norms, last_norm, output_norm = (_read_batch_norm(node, constants) for node in norm_nodes)
    first_weights_name = convolutions[0].input[1]
    constants[first_weights_name] = constants[first_weights_name][:, ::-1]  # RGB to BGR.
    builder = GraphBuilder()
    # The original model's activations equal `tensor` times `channel_scales`.
    tensor, channel_scales = builder.add_node("Sub", builder.float_input, np.array(127.5)), np.full(3, 1 / 128)
    for convolution, norm, prelu in zip(convolutions, norms, prelus, strict=True):
        attributes, slope = _read_attributes(convolution), constants[prelu.input[1]].ravel()
        # Equalize the ranges of all channels, because they share one quantization scale.
        low, high = norm.output_mean - 4 * norm.output_std, norm.output_mean + 4 * norm.output_std
        ranges = np.maximum(np.maximum(high, np.abs(slope * low)), 1e-6) / np.abs(1 - slope)
        input_scales = channel_scales.reshape((-1, 1, 1, 1) if attributes["group"] > 1 else (1, -1, 1, 1))
        weights = constants[convolution.input[1]] * input_scales * (norm.scale / ranges).reshape(-1, 1, 1, 1)
        bias, leak, channel_scales = norm.shift / ranges, slope / (1 - slope), (1 - slope) * ranges
        if quantize and weights.shape[1] >= MIN_QUANTIZED_CHANNELS:
            tensor = builder.add_node("Transpose", tensor, perm=TO_NHWC)
            linear = builder.add_quantized_linear(tensor, weights[..., 0, 0].T, bias)
            tensor = builder.add_node("Add", builder.add_node("Mul", linear, leak), builder.add_node("Relu", linear))
            tensor = builder.add_node("Transpose", tensor, perm=TO_NCHW)
        else:
            linear = builder.add_node("Conv", tensor, weights, bias, **attributes)
            leaked = builder.add_node("Conv", linear, leak.reshape(-1, 1, 1, 1), group=len(leak))
            tensor = builder.add_node("Add", leaked, builder.add_node("Relu", linear))
    weights, bias = (constants[name] for name in gemm.input[1:])
    weights = weights.reshape(len(bias), len(channel_scales), -1)
    bias = (bias + weights.sum(2) @ last_norm.shift) * output_norm.scale + output_norm.shift
    weights = weights * (channel_scales * last_norm.scale)[:, None] * output_norm.scale[:, None, None]
    weights = weights.reshape(len(bias), -1).T
    tensor = builder.add_node("Flatten", tensor)
    if quantize:
        output_name = builder.add_quantized_linear(tensor, weights, bias)
    else:
        output_name = builder.add_node("Gemm", tensor, weights, bias)
    return builder.to_bytes(output_name, (112, 112))


def _read_attributes(node: onnx.NodeProto) -> dict[str, Any]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


def _read_constants(graph: onnx.GraphProto) -> dict[str, Doubles]:
    """Return every constant tensor by name, with block-quantized weights dequantized."""
    constants = {tensor.name: numpy_helper.to_array(tensor).astype(np.float64) for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "DequantizeLinear":
            attributes = _read_attributes(node)
            quantized, *block_parameters = (constants[name] for name in node.input)
            block_indices = np.arange(quantized.shape[attributes["axis"]]) // attributes["block_size"]
            scale, zero_point = (array.take(block_indices, attributes["axis"]) for array in block_parameters)
            constants[node.output[0]] = (quantized - zero_point) * scale
        elif node.op_type == "Reshape" and node.input[0] in constants:
            constants[node.output[0]] = constants[node.input[0]].reshape(constants[node.input[1]].astype(int))
    return constants


def _read_batch_norm(node: onnx.NodeProto, constants: dict[str, Doubles]) -> BatchNorm:
    gamma, beta, mean, variance = (constants[name] for name in node.input[1:])
    scale = gamma / np.sqrt(variance + _read_attributes(node)["epsilon"])
    return BatchNorm(scale, beta - mean * scale, beta, np.abs(scale) * np.sqrt(variance))
