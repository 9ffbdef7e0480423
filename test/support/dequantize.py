"""The float64 [N, K] matrix that each weight format of QMoE and MatMulNBits stands for.

Inputs are keyed by their schema names, and an absent one is left out.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Inputs = Mapping[str, Array]
Attributes = Mapping[str, Any]

FP4_BLOCKS = {"fp4": 32, "wfp4afp8": 32, "nvfp4": 16}
_E2M1 = np.outer([1, -1], [0, 0.5, 1, 1.5, 2, 3, 4, 6]).ravel()


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def _unpack(data: Array, bits: int, count: int) -> Array:
    """The first codes of the last axis, the low bits of a byte first."""
    if 8 % bits:
        stream = np.unpackbits(data, axis=-1, count=count * bits, bitorder="little")
        return np.packbits(stream.reshape(*data.shape[:-1], count, bits), -1, "little")[..., 0]
    codes = data[..., None] >> np.arange(0, 8, bits, dtype=np.uint8) & np.uint8(2**bits - 1)
    first: Array = codes.reshape(*data.shape[:-1], -1)[..., :count]
    return first


def undo_prepacking(data: Array, bits: int, n: int, k: int, *, sm90: bool = False) -> Array:
    lanes = 16 // bits
    rows = 1 if sm90 else lanes
    tiles = _unpack(data.ravel(), bits, n * k).reshape(-1, k // 64, rows, 8 // lanes, 8, lanes)
    return tiles.transpose(0, 2, 1, 3, 5, 4).reshape(n, k)


def _integer_matrix(
    codes: Array, bits: int, scales: Array, zero_points: Array | None, block_of: Array
) -> Array:
    """The scales are [N, blocks], and block_of holds each column's block."""
    if zero_points is None:
        zero_points = np.full(scales.shape, 2.0 ** (bits - 1))
    elif zero_points.dtype == np.uint8:
        zero_points = _unpack(zero_points.reshape(len(scales), -1), bits, scales.shape[1])
    zero_points = zero_points.astype(np.float64).reshape(scales.shape)
    matrix: Array = (codes - zero_points[:, block_of]) * scales[:, block_of]
    return matrix


def _integer_expert(parts: Inputs, attributes: Attributes, n: int, k: int) -> Array:
    bits, data = attributes.get("expert_weight_bits", 4), parts["experts_weights"]
    if attributes.get("weights_prepacked") == 1:
        codes = undo_prepacking(data, bits, n, k)
    else:
        codes = _unpack(data.reshape(n, -1), bits, k)  # The legacy shape is no transpose.
    scales = parts["scales"].astype(np.float64).reshape(n, -1)
    block_size = 1 << (ceil_div(k, scales.shape[1]) - 1).bit_length()
    zero_points = parts.get("zero_points")
    if zero_points is not None and zero_points.dtype == np.uint8 and zero_points.ndim == 1:
        # The per-row form packs along N.
        zero_points = _unpack(zero_points, bits, n).astype(np.float64)
    return _integer_matrix(codes, bits, scales, zero_points, np.arange(k) // block_size)


def _fp4_expert(parts: Inputs, attributes: Attributes, n: int, k: int) -> Array:
    kind, data = attributes["quant_type"], parts["experts_weights"]
    if kind == "nvfp4" and attributes.get("weights_prepacked") == 1:
        codes = _unpack(data.reshape(n, -1), 4, k)
    else:
        codes = _unpack(data.reshape(k, -1), 4, n).T
    scales = parts["scales"].astype(np.float64).repeat(FP4_BLOCKS[kind], axis=1)
    matrix: Array = _E2M1[codes] * scales * parts["global_scale"]
    return matrix


def _fp8_expert(parts: Inputs, attributes: Attributes, n: int, k: int) -> Array:
    size = attributes.get("block_size", 0)
    if size > 0:
        scales = parts["scales"][np.ix_(np.arange(n) // size, np.arange(k) // size)]
    else:
        scales = parts["global_scale"]
    matrix: Array = parts["experts_weights"].astype(np.float64) * scales.astype(np.float64)
    return matrix


def expert_matrix(parts: Inputs, attributes: Attributes, n: int, k: int) -> Array:
    """The parts are one expert's slices of one FC's inputs, named without their "fc1_"."""
    kind = attributes.get("quant_type", "int")
    decode = (
        _fp4_expert if kind in FP4_BLOCKS else _fp8_expert if kind == "fp8" else _integer_expert
    )
    return decode(parts, attributes, n, k)


def matmul_matrix(inputs: Inputs, attributes: Attributes) -> Array:
    n, k, bits = attributes["N"], attributes["K"], attributes.get("bits", 4)
    if layout := attributes.get("weight_prepacked"):
        codes = undo_prepacking(inputs["B"], bits, n, k, sm90=layout == 2)
    else:
        codes = _unpack(inputs["B"].reshape(n, -1), bits, k)
    scales = inputs["scales"].astype(np.float64).reshape(n, -1)
    block_of = inputs.get("g_idx", np.arange(k) // attributes["block_size"])[:k]
    return _integer_matrix(codes, bits, scales, inputs.get("zero_points"), block_of)
