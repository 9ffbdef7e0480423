"""Weights that a checkpoint has quantized already, carried over without a second rounding."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from .._checkpoint.layer import Attributes, Fc
from .._checkpoint.tensors import Codes, Tensor
from .._messages import InputError, about
from .._types import Array, DType, named_type
from .qmoe import integer_attributes, joined
from .recipe import Format
from .rounding import check_range, pack
from .weights import BYTE, Inputs, Piece, Weights, declared

_FLOAT = np.dtype(np.float32)
_SMALLEST_BLOCK, _LARGEST_BLOCK = 16, 128
_WAY_OUT = "qmoe-quantize --requantize rounds the weights anew"


@dataclass(frozen=True)
class Published:
    """What holds the codes of several matrices exactly. A block may be smaller than theirs."""

    form: Format
    is_fp8: bool
    scale_type: DType

    def __str__(self) -> str:
        return f"{'FP8' if self.is_fp8 else self.form}, as published"

    @property
    def block(self) -> int:
        assert self.form.block_size
        return self.form.block_size

    @property
    def code_type(self) -> DType:
        return named_type("float8_e4m3fn") if self.is_fp8 else BYTE

    def notes(self, dtype: DType) -> Iterator[str]:
        if self.is_fp8:
            yield (
                "the weights keep their FP8, which ONNX Runtime's CPU provider will not load; "
                "--requantize turns them into integers"
            )
        elif self.scale_type != dtype:
            yield (
                f"some scales stay float32, since {dtype} would round them, so ONNX Runtime may "
                "refuse this file; --type float32 or --requantize avoids that"
            )


def _codes(matrix: Tensor) -> Codes:
    assert matrix.codes
    return matrix.codes


def _scales(matrix: Tensor) -> Array:
    return _codes(matrix).read_scales() * np.float32(matrix.gain)


def _survey(matrices: Sequence[Tensor], dtype: DType, *, square: bool) -> Published:
    """Reads the scales and the zero points, but no codes."""
    first, block, is_exact, is_symmetric = _codes(matrices[0]), _LARGEST_BLOCK, True, True
    for matrix in matrices:
        codes, scales = _codes(matrix), _scales(matrix)
        block = math.gcd(block, codes.block, matrix.shape[1])
        if square and codes.fp8_rows:
            block = math.gcd(block, codes.fp8_rows, matrix.shape[0])
        with about(f"{matrix.label}: its scales"), np.errstate(all="ignore"):
            check_range(scales, _FLOAT)
            is_exact = is_exact and np.array_equal(scales.astype(dtype).astype(_FLOAT), scales)
        if is_symmetric and codes.read_zero_points:
            is_symmetric = bool((codes.read_zero_points() == 1 << (codes.bits - 1)).all())
        if block < _SMALLEST_BLOCK:
            raise InputError(
                f"{matrix.label}: its sizes and blocks are not multiples of {_SMALLEST_BLOCK}; "
                f"{_WAY_OUT}"
            )
    form, is_fp8 = Format(first.bits, block, "none" if is_symmetric else "packed"), first.fp8_rows
    return Published(form, bool(is_fp8), dtype if is_exact and not is_fp8 else _FLOAT)


def _arrays(matrix: Tensor, kept: Published, rows: slice) -> dict[str, Array]:
    """By role, with the columns in their blocks' order."""
    codes, bits = _codes(matrix), kept.form.bits
    values, order = codes.read_rows(*rows.indices(matrix.shape[0])[:2]), codes.read_order()
    if kept.is_fp8 and (values.view(BYTE) & 0x7F == 0x7F).any():
        raise InputError(f"{matrix.label}: found NaN; expected numbers")
    blocks = np.arange(0, matrix.shape[1], kept.block) // codes.block
    arrays = {
        "codes": pack(values if order is None else values[:, order], bits),
        "scales": _scales(matrix)[rows, blocks].astype(kept.scale_type),
    }
    if codes.read_zero_points and kept.form.zero_points == "packed":
        arrays["zero_points"] = pack(codes.read_zero_points()[rows, blocks], bits)
    return arrays


def dense_weights(parts: Sequence[Tensor], dtype: DType) -> tuple[Published, Weights]:
    """The parts have the same kind of codes."""
    kept, rows = _survey(parts, dtype, square=False), sum(part.shape[0] for part in parts)
    blocks, per_byte = parts[0].shape[1] // kept.block, kept.form.codes_per_byte
    row = (blocks * kept.block,) if kept.is_fp8 else (blocks, kept.block // per_byte)
    tensors = {
        "codes": declared(kept.code_type, rows, *row),
        "scales": declared(kept.scale_type, rows, blocks),
    }
    if kept.form.zero_points == "packed":
        tensors["zero_points"] = declared(BYTE, rows, -(-blocks // per_byte))

    def pieces(_: Inputs) -> Iterator[Piece]:
        for part in parts:
            for start in (starts := part.band_starts()):
                yield Piece(_arrays(part, kept, slice(start, start + starts.step)))

    return kept, Weights(tensors, pieces)


def survey_experts(fcs: Sequence[Fc], dtype: DType) -> Published | None:
    """None if they are floats. The experts of a node share one format and one order of columns."""
    stacks = [stack for fc in fcs for stack in fc.weights]
    matrices = [matrix for stack in stacks for matrix in stack.matrices]
    if not (first := next((matrix for matrix in matrices if matrix.codes), None)):
        return None
    others = [stack.describe(0) for stack in stacks if not stack.matrices]
    others += [m.label for m in matrices if not m.codes or m.codes.kind != _codes(first).kind]
    if others:
        raise InputError(f"{others[0]}: its format differs within a layer's experts; {_WAY_OUT}")
    for matrix in matrices:
        if _codes(matrix).read_order() is not None:
            raise InputError(
                f"{matrix.label}: its g_idx reorders the columns (act-order), "
                f"which QMoE cannot; {_WAY_OUT}"
            )
    return _survey(matrices, dtype, square=True)


def expert_attributes(kept: Published, fcs: Sequence[Fc]) -> Attributes:
    if not kept.is_fp8:
        return integer_attributes(kept.form)
    # Gate and up have scales of their own, so their rows cannot alternate within a square.
    fusion = {"swiglu_fusion": 2} if fcs[0].interleave_halves else {}
    return {"quant_type": "fp8", "expert_weight_bits": 8, "block_size": kept.block, **fusion}


def expert_weights(fc: Fc, kept: Published) -> Weights:
    """Each piece is one expert."""
    (experts, rows, columns), per_byte = fc.shape, kept.form.codes_per_byte
    blocks, height = columns // kept.block, kept.block if kept.is_fp8 else 1
    tensors = {
        "experts_weights": declared(kept.code_type, experts, rows, columns // per_byte),
        "scales": declared(kept.scale_type, experts, rows // height, blocks),
    }
    if kept.form.zero_points == "packed":
        tensors["zero_points"] = declared(BYTE, experts, rows, -(-blocks // per_byte))

    def pieces(_: Inputs) -> Iterator[Piece]:
        for expert in range(experts):
            parts = [_arrays(stack.matrices[expert], kept, slice(None)) for stack in fc.weights]
            roles = ([part[role] for part in parts] for role in parts[0])
            arrays = [np.concatenate(one) if kept.is_fp8 else joined(fc, one) for one in roles]
            arrays[1] = arrays[1][::height]
            yield Piece(dict(zip(tensors, arrays, strict=True)))

    return Weights(tensors, pieces)
