"""An ONNX model whose float MoE nodes are to become QMoE."""

import functools
from collections.abc import Iterator
from pathlib import Path

import onnx
from onnx import TensorProto, helper, numpy_helper

from .._checkpoint.tensors import (
    Stack,
    stack_in_file,
    stack_in_memory,
)
from .._messages import InputError, about, one_of, size_text
from .._text_files import regular_file_size
from .._types import ACTIVATION_TYPES, Array, DType, named_type
from .conversion import Site
from .external_data import ExternalData, is_external
from .graphs import find_all, parse, remove_if, subgraphs, used_names
from .moe_node import read_layer
from .output import Output
from .qmoe import MICROSOFT_DOMAIN

_COPY_BYTES = 1 << 23
_ONNX_FLOAT_TYPES: dict[int, DType] = {
    helper.np_dtype_to_tensor_dtype(dtype): dtype for dtype in map(named_type, ACTIVATION_TYPES)
}


def _is_moe(node: onnx.NodeProto) -> bool:
    return node.op_type == "MoE" and node.domain == MICROSOFT_DOMAIN


def _is_constant(node: onnx.NodeProto) -> bool:
    return node.op_type == "Constant" and node.domain in ("", "ai.onnx")


def _load(path: Path) -> onnx.ModelProto:
    expected = "expected an ONNX model, a .safetensors file or a checkpoint's folder"
    size = regular_file_size(path)
    if size >= 2**31:
        raise InputError(f"it has {size_text(size)}, more than ONNX allows; {expected}")
    model = parse(path.read_bytes())
    if model is None:
        raise InputError(f"it is damaged or in another format; {expected}")
    return model


def _last_dimensions(graph: onnx.GraphProto) -> dict[str, int]:
    values = (*graph.input, *graph.value_info, *graph.output)
    shapes = {value.name: value.type.tensor_type.shape.dim for value in values}
    return {name: dims[-1].dim_value for name, dims in shapes.items() if len(dims) >= 2}


class _Constant:
    """Hands out one Stack for each shape, so that layers can tell that they share weights."""

    def __init__(self, name: str, tensor: TensorProto, data: ExternalData) -> None:
        self._label, self._tensor, self._data = f"tensor '{name}'", tensor, data
        self._stacks: dict[tuple[int, ...], Stack] = {}

    @functools.cached_property
    def _values(self) -> Array:
        try:
            return numpy_helper.to_array(self._tensor)
        except ValueError:
            raise InputError(f"its data does not fit its shape {self._tensor.dims}") from None

    def _open(self, shape: tuple[int, ...]) -> Stack:
        tensor = self._tensor
        dtype = _ONNX_FLOAT_TYPES.get(tensor.data_type)
        if dtype is None:
            names = {number: name.lower() for name, number in TensorProto.DataType.items()}
            found = names.get(tensor.data_type, tensor.data_type)
            raise InputError(f"its type is {found}; expected {one_of(ACTIVATION_TYPES)}")
        if min(shape, default=0) < 1:
            raise InputError(f"its shape is {tensor.dims}; expected sizes of 1 or more")
        if is_external(tensor):
            return stack_in_file(self._label, shape, dtype, self._data.locate(tensor))
        return stack_in_memory(self._label, self._values.reshape(shape))

    def stack(self, shape: tuple[int, ...] | None) -> Stack:
        shape = shape or tuple(self._tensor.dims)
        if shape not in self._stacks:
            with about(self._label):
                self._stacks[shape] = self._open(shape)
        return self._stacks[shape]


class _Scope:
    """What a graph's names stand for, those of the graphs around it included."""

    def __init__(self, graph: onnx.GraphProto, outer: "_Scope | None", data: ExternalData) -> None:
        self.widths: dict[str, int] = (outer.widths if outer else {}) | _last_dimensions(graph)
        # A text says why the tensor is no constant.
        self._tensors: dict[str, _Constant | str] = dict(outer._tensors) if outer else {}
        self._tensors |= {value.name: "is a graph input" for value in graph.input}
        self._tensors |= {sparse.values.name: "is sparse" for sparse in graph.sparse_initializer}
        self._tensors |= {one.name: _Constant(one.name, one, data) for one in graph.initializer}
        for node in graph.node:
            value = next((item.t for item in node.attribute if item.name == "value"), None)
            for name in node.output:
                if _is_constant(node) and value is not None:
                    self._tensors[name] = _Constant(name, value, data)
                else:
                    self._tensors[name] = f"is computed by {node.op_type}"

    def find_constant(self, name: str, shape: tuple[int, ...] | None) -> Stack:
        found = self._tensors.get(name, "is not defined")
        if isinstance(found, str):
            raise InputError(f"tensor '{name}' {found}; expected an initializer or a Constant")
        return found.stack(shape)


class OnnxSource:
    def __init__(self, path: Path) -> None:
        self.notes: list[str] = []
        with about(path):
            self.model = _load(path)
            self._data = ExternalData(path)
            self.sites = list(self._find_sites(self.model.graph, None))
            self._check_all_found()
            self.files = {path, *self._data_files()}
        self._float_weights = {name for site in self.sites for name in site.node.input[2:] if name}

    def _data_files(self) -> Iterator[Path]:
        for tensor in filter(is_external, find_all(self.model, TensorProto)):
            with about(f"tensor '{tensor.name}'"):
                yield self._data.locate(tensor).path

    def _check_all_found(self) -> None:
        for function in self.model.functions:
            if any(map(_is_moe, find_all(function, onnx.NodeProto))):
                raise InputError(
                    f"function '{function.name}' holds a MoE node; expected it in a graph, "
                    "so inline the function with onnx.inliner"
                )
        if not self.sites:
            is_done = any(node.op_type == "QMoE" for node in find_all(self.model, onnx.NodeProto))
            found = "only QMoE nodes, which are quantized already" if is_done else "none"
            raise InputError(f"expected a com.microsoft::MoE node; found {found}")

    @functools.cached_property
    def _inferred_widths(self) -> dict[str, int]:
        try:
            return _last_dimensions(onnx.shape_inference.infer_shapes(self.model).graph)
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
            return {}

    def _input_width(self, node: onnx.NodeProto, scope: _Scope) -> int | None:
        declared = scope.widths.get(node.input[0]) or scope.widths.get(node.output[0])
        return declared or self._inferred_widths.get(node.input[0]) or None

    def _find_sites(self, graph: onnx.GraphProto, outer: _Scope | None) -> Iterator[Site]:
        scope = _Scope(graph, outer, self._data)
        for node in graph.node:
            for subgraph in subgraphs(node):
                yield from self._find_sites(subgraph, scope)
            if _is_moe(node):
                label = node.name or next(iter(node.output), "")
                name = f"node '{label}'" if node.name else f"the node of '{label}'"
                with about(name):
                    width = functools.partial(self._input_width, node, scope)
                    layer = read_layer(name, node, scope.find_constant, width)
                scope.widths[node.output[0]] = layer.hidden
                yield Site(graph, node, layer, f"{label}/")

    def _drop_float_weights(self, graph: onnx.GraphProto) -> None:
        constants = {tensor.name for tensor in graph.initializer}
        constants.update(name for node in graph.node if _is_constant(node) for name in node.output)
        unused = (self._float_weights & constants) - used_names(graph)
        remove_if(graph.node, lambda node: not unused.isdisjoint(node.output))
        for named in (graph.initializer, graph.input, graph.value_info):
            remove_if(named, lambda item: item.name in unused)

    def finish(self, output: Output) -> None:
        """Copies the external tensors that remain, so that the output stands alone."""
        for graph in list(find_all(self.model.graph, onnx.GraphProto)):
            self._drop_float_weights(graph)
        for tensor in filter(is_external, find_all(self.model, TensorProto)):
            data = self._data.locate(tensor)
            offset = output.place(tensor, data.length)
            for start in range(0, data.length, _COPY_BYTES):
                output.write(
                    offset + start, data.read(start, min(_COPY_BYTES, data.length - start))
                )
