"""Random weights and scales of each format, sized to keep results about as large as inputs.

A shape ends in N and K. Random bytes are valid in any order, so prepacked weights need no packer.
"""

from typing import Literal

import numpy as np
from ml_dtypes import float8_e4m3fn, float8_e8m0fnu
from numpy.random import Generator

from dequantize import FP4_BLOCKS, Array, ceil_div

ZeroPoints = Literal["packed", "float16", "bfloat16", "float32"] | None


def _bytes(rng: Generator, shape: tuple[int, ...], bits: int) -> Array:
    """Codes, packed along the last axis."""
    return rng.integers(0, 256, (*shape[:-1], ceil_div(shape[-1] * bits, 8)), np.uint8)


def _scales(rng: Generator, shape: tuple[int, ...], size: float, dtype: str) -> Array:
    scales: Array = rng.uniform(0.5, 1.5, shape) * rng.choice([-size, size], shape)
    return scales.astype(dtype)


def integer_parts(
    rng: Generator, shape: tuple[int, ...], bits: int, block: int, scale_dtype: str, zp: ZeroPoints
) -> dict[str, Array]:
    *rows, k = shape
    grid = (*rows, ceil_div(k, block)) if block else tuple(rows)
    parts = {
        "scales": _scales(rng, grid, 4 / (2**bits * k**0.5), scale_dtype),
        "weights": _bytes(rng, shape, bits),
    }
    if zp == "packed":
        parts["zero_points"] = _bytes(rng, grid, bits)
    elif zp:
        parts["zero_points"] = rng.uniform(0, 2**bits - 1, grid).astype(zp)
    return parts


def fp4_parts(rng: Generator, shape: tuple[int, int, int], block: int) -> dict[str, Array]:
    experts, n, k = shape
    grid = (experts, n, k // block)
    if block == FP4_BLOCKS["nvfp4"]:
        scales, typical = rng.uniform(1, 448, grid).astype(float8_e4m3fn), 256.0
    else:
        scales, typical = rng.integers(120, 124, grid, np.uint8).view(float8_e8m0fnu), 1 / 32
    return {
        "weights": _bytes(rng, shape, 4),
        "scales": scales,
        "global_scale": _scales(rng, (experts,), 1 / (3 * typical * k**0.5), "float32"),
    }


def fp8_parts(
    rng: Generator, shape: tuple[int, int, int], block: int, scale_dtype: str
) -> dict[str, Array]:
    experts, n, k = shape
    weights = rng.normal(0, 100, shape).clip(-448, 448).astype(float8_e4m3fn)
    size = 1 / (100 * k**0.5)
    if not block:
        return {"weights": weights, "global_scale": _scales(rng, (experts,), size, "float32")}
    grid = (experts, ceil_div(n, block), ceil_div(k, block))
    return {"weights": weights, "scales": _scales(rng, grid, size, scale_dtype)}
