"""Quantizes one FC into the data file, an expert at a time."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import onnx
from onnx import helper

from .._types import Array, DType
from .layer import Fc, Format
from .messages import about
from .output import Output
from .rounding import check_range, pack, quantize_matrix
from .tensors import Stack


@dataclass
class WrittenFc:
    tensors: dict[str, onnx.TensorProto] = field(default_factory=dict)
    """By the names of QMoE's inputs, without their "fc1_"."""
    stored_bytes: int = 0
    squared_errors: list[float] = field(default_factory=list)
    squared_norms: list[float] = field(default_factory=list)
    """Both have one entry for each expert."""

    def error_text(self) -> str:
        errors = list(map(_relative, self.squared_errors, self.squared_norms))
        total = _relative(sum(self.squared_errors), sum(self.squared_norms))
        return f"{total:.2%} (worst: expert {errors.index(max(errors))}, {max(errors):.2%})"


def _relative(squared_error: float, squared_norm: float) -> float:
    return math.sqrt(squared_error / squared_norm) if squared_norm else 0.0


def _read_bias(bias: Stack | None, expert: int, rows: int, dtype: DType) -> Array:
    if bias is None:
        return np.zeros(rows, dtype)
    values = bias.read(expert).astype(np.float32)
    with about(bias.describe(expert)):
        check_range(values, dtype)
    return values.astype(dtype)


def _quantize_expert(
    fc: Fc, expert: int, form: Format, dtype: DType, written: WrittenFc
) -> dict[str, Array]:
    """One expert's slice of each tensor. Its error is added to written."""
    parts = []
    for stack in fc.weights:
        matrix = stack.read(expert)
        with about(stack.describe(expert)):
            parts.append(quantize_matrix(matrix, form, dtype))
        del matrix
    written.squared_errors.append(sum(part.squared_error for part in parts))
    written.squared_norms.append(sum(part.squared_norm for part in parts))

    def joined(pieces: list[Array]) -> Array:
        if not fc.interleave_halves:
            return np.concatenate(pieces)
        halves = pieces if len(pieces) == 2 else np.split(pieces[0], 2)
        return np.stack(halves, axis=1).reshape(-1, *pieces[0].shape[1:])

    def by_block(pieces: list[Array]) -> Array:
        return joined(pieces) if form.block_size else joined(pieces)[:, 0]

    slices = {
        "experts_weights": joined([part.codes for part in parts]),
        "scales": by_block([part.scales for part in parts]),
    }
    if form.zero_points != "none":
        points = by_block([part.zero_points for part in parts])
        is_packed = form.zero_points == "packed"
        slices["zero_points"] = pack(points.astype(np.uint8), form.bits) if is_packed else points
    if fc.has_bias:
        rows = fc.weights[0].shape[1]
        slices["experts_bias"] = joined([_read_bias(one, expert, rows, dtype) for one in fc.biases])
    return slices


def write_fc(
    fc: Fc, form: Format, dtype: DType, output: Output, advance: Callable[[int], object]
) -> WrittenFc:
    """Calls advance with each expert's count of weights. The tensors are left without names."""
    experts, rows, columns = fc.shape
    written = WrittenFc()
    offsets: dict[str, int] = {}
    for expert in range(experts):
        for role, values in _quantize_expert(fc, expert, form, dtype, written).items():
            if expert == 0:
                kind = helper.np_dtype_to_tensor_dtype(values.dtype)
                tensor = onnx.TensorProto(data_type=kind, dims=(experts, *values.shape))
                written.tensors[role] = tensor
                offsets[role] = output.place(tensor, experts * values.nbytes)
            output.write(offsets[role] + expert * values.nbytes, values.tobytes())
            written.stored_bytes += values.nbytes
        advance(rows * columns)
    return written
