"""An ONNX graph in the making: its nodes, its ports, and weights that are yet to be written."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from .._checkpoint.tensors import Tensor
from .._types import Array, DType, named_type
from .qmoe import MICROSOFT_DOMAIN
from .recipe import Recipe
from .weights import Weights, float_weights, narrowed

BATCH, LENGTH = "batch_size", "sequence_length"
_MICROSOFT_OPERATORS = (
    "CausalConvWithState",
    "GatedAdd",
    "GatedDeltaNet",
    "GatedRMSNorm",
    "GatherBlockQuantized",
    "GroupQueryAttention",
    "MatMulBlockQuantizedFp8Weight",
    "MatMulNBits",
    "QMoE",
    "SkipLayerNormalization",
    "SkipSimplifiedLayerNormalization",
)


class GraphBuilder:
    """Methods take a path such as /model/layers.0/mlp, and name what they add after it."""

    def __init__(self, name: str, recipe: Recipe) -> None:
        self.recipe, self.dtype = recipe, named_type(recipe.type_name)
        self.graph = onnx.GraphProto(name=name)
        self._constants: set[str] = set()
        self.weights: dict[str, Weights] = {}
        self.stages: list[list[Weights]] = [[]]
        """The same by layer, and then the head's."""
        self.notes: list[str] = []
        self.formats: dict[str, list[str]] = {"experts": [], "dense matrices": []}

    def input(self, name: str, dtype: DType, *shape: int | str) -> str:
        self.graph.input.append(_port(name, dtype, shape))
        return name

    def output(self, name: str, dtype: DType, *shape: int | str) -> str:
        self.graph.output.append(_port(name, dtype, shape))
        return name

    def node(self, name: str, inputs: list[str], *more_outputs: str, **attributes: Any) -> str:  # noqa: ANN401
        """The name ends in the operator. Returns the first output."""
        operator, output = name.rpartition("/")[2], f"{name}/output_0"
        domain = MICROSOFT_DOMAIN if operator in _MICROSOFT_OPERATORS else ""
        outputs = [output, *more_outputs]
        node = helper.make_node(operator, inputs, outputs, name, None, domain, **attributes)
        self.graph.node.append(node)
        return output

    def rename_output(self, name: str) -> str:
        """That of the last node."""
        self.graph.node[-1].output[0] = name
        return name

    def constant(self, values: Array, name: str = "") -> str:
        name = name or f"/model/constants/{values.dtype.name.upper()}/{values.tolist()}"
        if name not in self._constants:
            self._constants.add(name)
            self.graph.initializer.append(numpy_helper.from_array(values, name))
        return name

    def integers(self, value: int | list[int]) -> str:
        return self.constant(np.array(value, np.int64))

    def number(self, value: float, label: str) -> str:
        return self.constant(narrowed(np.array(value), self.dtype, label))

    def reshape(self, at: str, x: str, *shape: int) -> str:
        return self.node(f"{at}/Reshape", [x, self.integers(list(shape))])

    def split(self, at: str, x: str, widths: Sequence[int]) -> list[str]:
        """Along the last axis."""
        if len(widths) == 1:
            return [x]
        rest = [f"{at}/Split/output_{index}" for index in range(1, len(widths))]
        return [self.node(f"{at}/Split", [x, self.integers(list(widths))], *rest, axis=-1), *rest]

    def add(self, path: str, weights: Weights) -> list[str]:
        """Returns the names of the tensors."""
        name = path.lstrip("/").replace("/", ".")
        self.weights[name] = weights
        self.stages[-1].append(weights)
        for role, tensor in weights.tensors.items():
            tensor.name = f"{name}.{role}" if role else name
        return [tensor.name for tensor in weights.tensors.values()]

    def floats(self, path: str, *parts: Tensor, dtype: DType | None = None) -> str:
        return self.add(path, float_weights(parts, dtype or self.dtype))[0]


def _port(name: str, dtype: DType, shape: Sequence[int | str]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)
