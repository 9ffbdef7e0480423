"""ONNX Runtime's CPU provider, as an independent implementation of the same operators."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from builders import Tensors
from dequantize import Array, undo_prepacking

VERSION: str = onnxruntime.__version__

_HALF_TYPES = (TensorProto.FLOAT16, TensorProto.BFLOAT16)
# The first makes it quantize activations, and the second makes it want a window-sized past.
_DROPPED_ATTRIBUTES = ("accuracy_level", "sliding_window_cache")


def widened(value: Array) -> Array:
    return value.astype(np.float32) if value.dtype.name in ("float16", "bfloat16") else value


def _make_raw(weights: TensorProto, bits: int) -> None:
    """Prepacked weights are declared [E, K, N / pack]."""
    experts, k, n = weights.dims[0], weights.dims[1], weights.dims[2] * 8 // bits
    codes = np.stack([undo_prepacking(one, bits, n, k) for one in numpy_helper.to_array(weights)])
    shifted = codes.reshape(experts, n, -1, 8 // bits) << np.arange(0, 8, bits, dtype=np.uint8)
    weights.CopyFrom(numpy_helper.from_array(shifted.sum(-1, dtype=np.uint8), weights.name))


def _spell_out_qmoe(node: onnx.NodeProto, tensors: dict[str, TensorProto], prepacked: bool) -> None:
    attributes = {item.name: helper.get_attribute_value(item) for item in node.attribute}
    bits = attributes.get("expert_weight_bits", 4)
    if prepacked:
        for index in (2, 5):
            _make_raw(tensors[node.input[index]], bits)
    weights, scales = tensors[node.input[2]].dims, tensors[node.input[3]].dims
    if len(scales) == 3 and "block_size" not in attributes:
        block_size = weights[2] * 8 // bits // scales[2]
        node.attribute.append(helper.make_attribute("block_size", block_size))


def _spell_out_head_norms(graph: onnx.GraphProto, node: onnx.NodeProto) -> None:
    """The CPU provider's GroupQueryAttention has none."""
    epsilon = next((one.f for one in node.attribute if one.name == "qk_norm_epsilon"), 1e-6)
    for index, gain in enumerate(node.input[14:16]):
        x, new = node.input[index], f"{node.output[0]}/{index}/"
        graph.node.extend(
            [
                helper.make_node("Constant", [], [f"{new}first"], value_ints=[0, 0, -1]),
                helper.make_node("Shape", [gain], [f"{new}size"]),
                helper.make_node("Concat", [f"{new}first", f"{new}size"], [f"{new}shape"], axis=0),
                helper.make_node("Reshape", [x, f"{new}shape"], [f"{new}heads"]),
                helper.make_node(
                    "SimplifiedLayerNormalization",
                    [f"{new}heads", gain],
                    [f"{new}normed"],
                    epsilon=epsilon,
                ),
                helper.make_node("Reshape", [f"{new}normed", f"{new}first"], [new]),
            ]
        )
        node.input[index] = new
    del node.input[14:]


def float32_copy(source: Path, *, prepacked: bool = False) -> onnx.ModelProto:
    """The same model, in the form that ONNX Runtime computes most exactly."""
    model = onnx.load(source)
    graph = model.graph
    del graph.value_info[:]
    for value in (*graph.input, *graph.output):
        if value.type.tensor_type.elem_type in _HALF_TYPES:
            value.type.tensor_type.elem_type = TensorProto.FLOAT
    for tensor in graph.initializer:
        if tensor.data_type in _HALF_TYPES:
            values = widened(numpy_helper.to_array(tensor))
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    for node in list(graph.node):
        for item in list(node.attribute):
            if item.name in _DROPPED_ATTRIBUTES:
                node.attribute.remove(item)
            elif node.op_type == "Cast" and item.name == "to" and item.i in _HALF_TYPES:
                item.i = TensorProto.FLOAT
            elif item.t.data_type in _HALF_TYPES:
                item.t.CopyFrom(numpy_helper.from_array(widened(numpy_helper.to_array(item.t))))
        if node.op_type == "QMoE":
            _spell_out_qmoe(node, tensors, prepacked)
        elif node.op_type == "GroupQueryAttention" and any(node.input[14:16]):
            _spell_out_head_norms(graph, node)
    return model


class OnnxRuntime:
    def __init__(self, model: Path | onnx.ModelProto, threads: int = 1) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        # Or it would join DequantizeLinear to MatMul, and quantize the activations.
        options.add_session_config_entry("session.disable_quant_qdq", "1")
        source = model if isinstance(model, Path) else model.SerializeToString()
        self._session = onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])

    def run(self, feeds: Tensors, output: str = "y") -> Array:
        return np.asarray(self._session.run([output], feeds)[0])

    def run_widened(self, feeds: Tensors) -> Tensors:
        """All outputs of a float32 copy, from the inputs of its original."""
        names = [output.name for output in self._session.get_outputs()]
        results = self._session.run(names, {name: widened(x) for name, x in feeds.items()})
        return dict(zip(names, map(np.asarray, results), strict=True))
