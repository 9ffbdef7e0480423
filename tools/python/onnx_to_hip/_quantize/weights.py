"""Tensors of the output, whose shapes are known long before their contents are made."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from onnx import TensorProto, helper

from .._checkpoint.tensors import Tensor
from .._messages import about
from .._types import Array, DType
from .output import Output
from .recipe import Format
from .rounding import check_range, quantize_matrix

BYTE = np.dtype(np.uint8)
Inputs = Mapping[str, Array]
"""Rows that matrices are applied to, by their labels. Any may be absent."""


@dataclass
class Piece:
    """What comes next in each tensor, by its role."""

    parts: dict[str, Array]
    squared_error: float = 0.0
    squared_norm: float = 0.0


@dataclass
class Weights:
    """Tensors that are made together, such as codes and their scales."""

    tensors: dict[str, TensorProto]
    """By role. Whoever puts them into a graph names them."""
    pieces: Callable[[Inputs], Iterator[Piece]]
    errors: list[tuple[float, float]] = field(default_factory=list)
    """Each written piece's squared error and squared norm."""

    @property
    def stored_bytes(self) -> int:
        return sum(map(tensor_bytes, self.tensors.values()))

    def write(self, output: Output, inputs: Inputs, advance: Callable[[int], object]) -> None:
        """Calls advance with the bytes that it writes."""
        ends = {role: output.place(one, tensor_bytes(one)) for role, one in self.tensors.items()}
        for piece in self.pieces(inputs):
            for role, values in piece.parts.items():
                output.write(ends[role], values.tobytes())
                ends[role] += values.nbytes
                advance(values.nbytes)
            self.errors.append((piece.squared_error, piece.squared_norm))


def declared(dtype: DType, *shape: int) -> TensorProto:
    return TensorProto(data_type=helper.np_dtype_to_tensor_dtype(dtype), dims=shape)


def tensor_bytes(tensor: TensorProto) -> int:
    return math.prod(tensor.dims) * helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize


def relative_error(*errors: tuple[float, float]) -> float:
    squared_error, squared_norm = map(sum, zip(*errors, strict=True))
    return math.sqrt(squared_error / squared_norm) if squared_norm else 0.0


def narrowed(values: Array, dtype: DType, label: str) -> Array:
    with about(label):
        check_range(values, dtype)
    return values.astype(dtype)


def float_weights(parts: Sequence[Tensor], dtype: DType) -> Weights:
    """The parts' rows follow each other."""

    def pieces(inputs: Inputs) -> Iterator[Piece]:
        for part in parts:
            for band in part.bands():
                yield Piece({"": narrowed(band, dtype, part.label)})

    rows = sum(part.shape[0] for part in parts)
    return Weights({"": declared(dtype, rows, *parts[0].shape[1:])}, pieces)


def dense_weights(parts: Sequence[Tensor], form: Format, dtype: DType, *, padded: bool) -> Weights:
    """For MatMulNBits, whose rows are padded to whole blocks, or for GatherBlockQuantized."""
    rows, columns = sum(part.shape[0] for part in parts), parts[0].shape[1]
    block = form.block_size or columns
    blocks = -(-columns // block)
    row = (
        (blocks, block // form.codes_per_byte) if padded else (-(-columns // form.codes_per_byte),)
    )

    def pieces(inputs: Inputs) -> Iterator[Piece]:
        for part in parts:
            for band in part.bands():
                with about(part.label):
                    made = quantize_matrix(band, form, dtype, inputs.get(part.label))
                codes = np.pad(made.codes, ((0, 0), (0, math.prod(row) - made.codes.shape[1])))
                arrays = {"codes": codes, "scales": made.scales}
                yield Piece(arrays, made.squared_error, made.squared_norm)

    tensors = {"codes": declared(BYTE, rows, *row), "scales": declared(dtype, rows, blocks)}
    return Weights(tensors, pieces)
