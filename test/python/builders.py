"""ONNX models of one QMoE or MatMulNBits node, with random 4-bit weights and float16 values."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import onnx
from numpy.random import Generator
from onnx import helper, numpy_helper

import reference
from reference import Array, ceil_div

Tensors = dict[str, Array]
ZeroPoints = Literal["packed", "float16"] | None

DATA_FILE = "weights.data"
_INPUT_ORDER = {
    "QMoE": [
        "input",
        "router_probs",
        *(f"fc{i}_{part}" for i in "123" for part in ("experts_weights", "scales", "experts_bias")),
        "fc1_zero_points",
        "fc2_zero_points",
    ],
    "MatMulNBits": ["A", "B", "scales", "zero_points", "g_idx", "bias"],
}


@dataclass
class Layer:
    """One node, whose output is named "y"."""

    op: str
    constants: Tensors
    attributes: dict[str, Any]
    input_shapes: dict[str, list[int | str]]

    def feeds(self, rng: Generator, *leading: int) -> Tensors:
        """Random inputs for these leading dimensions. No two of a token's logits are equal."""
        name, shape = next(iter(self.input_shapes.items()))
        feeds: Tensors = {name: rng.normal(0, 2, (*leading, int(shape[-1]))).astype(np.float16)}
        if self.op == "QMoE":
            experts = len(self.constants["fc1_scales"])
            ranks = rng.permuted(np.tile(np.arange(experts), (int(np.prod(leading)), 1)), axis=1)
            feeds["router_probs"] = (ranks * (6 / experts) - 3).astype(np.float16)
        return feeds

    def expected(self, feeds: Tensors) -> Array:
        evaluate = reference.qmoe if self.op == "QMoE" else reference.matmul_nbits
        return evaluate(self.constants | feeds, self.attributes)

    def model(self) -> onnx.ModelProto:
        present = self.input_shapes.keys() | self.constants.keys()
        names = [name if name in present else "" for name in _INPUT_ORDER[self.op]]
        while not names[-1]:
            names.pop()
        node = helper.make_node(self.op, names, ["y"], "/layer/op", domain="com.microsoft")
        node.attribute.extend(helper.make_attribute(*item) for item in self.attributes.items())
        *leading, width = self.input_shapes[names[0]]
        shapes = self.input_shapes | {"y": [*leading, self.attributes.get("N", width)]}
        *inputs, output = (
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT16, shape)
            for name, shape in shapes.items()
        )
        constants = [numpy_helper.from_array(value, name) for name, value in self.constants.items()]
        graph = helper.make_graph([node], "layer", inputs, [output], constants)
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def save(self, folder: Path, *, external: bool = False) -> Path:
        """Writes model.onnx. External weights go to DATA_FILE, at odd offsets as in real files."""
        model = self.model()
        if external:
            with (folder / DATA_FILE).open("wb") as data:
                for tensor in model.graph.initializer:
                    data.write(bytes(1 + data.tell() % 2))
                    onnx.external_data_helper.set_external_data(
                        tensor, DATA_FILE, data.tell(), len(tensor.raw_data)
                    )
                    data.write(tensor.raw_data)
                    tensor.ClearField("raw_data")
        path = folder / "model.onnx"
        path.write_bytes(model.SerializeToString())
        return path


def _quantized(
    rng: Generator, rows: tuple[int, ...], k: int, block: int, zp: ZeroPoints
) -> Tensors:
    grid = (*rows, ceil_div(k, block)) if block else rows
    scales = rng.uniform(0.5, 1.5, grid) * rng.choice([-1, 1], grid) / (4 * k**0.5)
    parts: Tensors = {
        "weights": rng.integers(0, 256, (*rows, k // 2), np.uint8),
        "scales": scales.astype(np.float16),
    }
    if zp == "packed":
        parts["zero_points"] = rng.integers(0, 256, (*grid[:-1], ceil_div(grid[-1], 2)), np.uint8)
    elif zp == "float16":
        parts["zero_points"] = rng.uniform(0, 15, grid).astype(np.float16)
    return parts


def qmoe(
    rng: Generator,
    *,
    hidden: int = 128,
    inter: int = 192,
    experts: int = 8,
    block: int = 32,
    zp: tuple[ZeroPoints, ZeroPoints] = (None, None),
    bias: bool = True,
    batched: bool = False,
    **overrides: float | None,
) -> Layer:
    """A layer like gpt-oss's. A block of 0 is per-row scales; a None attribute is left out."""
    attributes = {
        "k": 2,
        "activation_type": "swiglu",
        "swiglu_fusion": 1,
        "activation_alpha": 1.702,
        "activation_beta": 1.0,
        "swiglu_limit": 7.0,
        "normalize_routing_weights": 1,
        "expert_weight_bits": 4,
        "block_size": block or None,
        **overrides,
    }
    constants: Tensors = {}
    for fc, n, k, kind in (("fc1", 2 * inter, hidden, zp[0]), ("fc2", hidden, inter, zp[1])):
        parts = _quantized(rng, (experts, n), k, block, kind)
        parts["experts_weights"] = parts.pop("weights")
        if bias:
            parts["experts_bias"] = rng.normal(0, 0.3, (experts, n)).astype(np.float16)
        constants |= {f"{fc}_{name}": value for name, value in parts.items()}
    shapes: dict[str, list[int | str]] = {
        "input": ["batch", "sequence", hidden] if batched else ["tokens", hidden],
        "router_probs": ["tokens", experts],
    }
    given = {name: value for name, value in attributes.items() if value is not None}
    return Layer("QMoE", constants, given, shapes)


def matmul_nbits(
    rng: Generator,
    *,
    n: int = 96,
    k: int = 160,
    block: int = 32,
    zp: ZeroPoints = None,
    bias: bool = True,
) -> Layer:
    """The padding of each row's last block is random too, since it may hold anything."""
    blocks = ceil_div(k, block)
    constants = _quantized(rng, (n,), blocks * block, block, zp)
    constants["B"] = constants.pop("weights").reshape(n, blocks, block // 2)
    if bias:
        constants["bias"] = rng.normal(0, 0.3, n).astype(np.float16)
    attributes = {"K": k, "N": n, "bits": 4, "block_size": block}
    return Layer("MatMulNBits", constants, attributes, {"A": ["tokens", k]})
