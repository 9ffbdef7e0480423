"""Decodes the MXFP4 weights that gpt-oss is published with."""

import numpy as np

from .._types import Array, named_type
from .tensors import Stack

BLOCK = 32
NAN_SCALE = 255

_E2M1 = np.outer([1, -1], [0, 0.5, 1, 1.5, 2, 3, 4, 6]).ravel()


def _pair_table() -> Array:
    """By scale code and byte, the byte's two weights as bfloat16, which holds them exactly."""
    byte = np.arange(256)
    scales = np.append(2.0 ** (byte[:-1] - 127), np.nan)
    pairs = np.stack([_E2M1[byte & 15], _E2M1[byte >> 4]], axis=1)
    with np.errstate(over="ignore"):
        table: Array = np.multiply.outer(scales, pairs).astype(named_type("bfloat16"))
    return table.view(np.uint32)[..., 0]


def decoded(blocks: Stack, scales: Stack) -> Stack:
    """The blocks are [E, N, K / 32, 16] bytes, and the scales [E, N, K / 32] exponents."""
    experts, rows, count = scales.shape
    table, dtype = _pair_table(), named_type("bfloat16")

    def read(expert: int) -> Array:
        pairs: Array = table[scales.read(expert)[..., None], blocks.read(expert)]
        return pairs.view(dtype).reshape(rows, -1)

    size = blocks.stored_bytes + scales.stored_bytes
    return Stack((experts, rows, count * BLOCK), dtype, read, scales.describe, size)
