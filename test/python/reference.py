"""Float64 reference for com.microsoft::QMoE (fused SwiGLU) and MatMulNBits, with 4-bit weights.

Inputs are keyed by their schema names, and an absent one is left out. Nothing is rounded.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Inputs = Mapping[str, Array]
Attributes = Mapping[str, Any]

TOLERANCE = 4e-3  # For worst_row_error of a float16 result.


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def worst_row_error(got: Array, expected: Array) -> float:
    """The largest relative L2 error of any row, or NaN if a row holds one."""
    if got.shape != expected.shape:
        raise ValueError(f"shape is {got.shape}, expected {expected.shape}")
    if not expected.size:
        return 0.0
    norms = np.linalg.norm(expected.astype(np.float64), axis=-1)
    errors = np.linalg.norm(got.astype(np.float64) - expected, axis=-1)
    # A row that happens to be near zero is measured against the typical one.
    return float(np.max(errors / np.maximum(norms, max(0.1 * norms.mean(), 1e-30))))


def _unpack(data: Array, count: int) -> Array:
    """The first codes of the last axis, the low half of a byte first."""
    codes = np.stack([data & 15, data >> 4], axis=-1)
    return codes.reshape(*data.shape[:-1], -1)[..., :count].astype(np.float64)


def _block_zero_points(stored: Array | None, n: int, blocks: int) -> Array:
    if stored is None:
        return np.full((n, blocks), 8.0)
    rows = stored.reshape(n, -1)
    return _unpack(rows, blocks) if stored.dtype == np.uint8 else rows.astype(np.float64)


def _dequantize(codes: Array, scales: Array, zero_points: Array, block_size: int) -> Array:
    block = np.arange(codes.shape[1]) // block_size
    weights: Array = (codes - zero_points[:, block]) * scales[:, block]
    return weights


def _project(inputs: Inputs, attributes: Attributes, fc: str, expert: int, x: Array) -> Array:
    scales = inputs[f"{fc}_scales"][expert]
    scales = scales.reshape(len(scales), -1)
    (n, blocks), k = scales.shape, x.shape[1]
    inferred = 1 << (ceil_div(k, blocks) - 1).bit_length()
    block_size = k if blocks == 1 else attributes.get("block_size", inferred)

    stored = inputs[f"{fc}_zero_points"][expert] if f"{fc}_zero_points" in inputs else None
    if stored is not None and stored.dtype == np.uint8 and stored.ndim == 1:
        zero_points = _unpack(stored, n)[:, None]  # The per-row form packs along N.
    else:
        zero_points = _block_zero_points(stored, n, blocks)
    codes = _unpack(inputs[f"{fc}_experts_weights"][expert], k)
    y: Array = x @ _dequantize(codes, scales, zero_points, block_size).T
    bias = inputs.get(f"{fc}_experts_bias")
    return y if bias is None else y + bias[expert]


def _softmax(logits: Array) -> Array:
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    shares: Array = powers / powers.sum(axis=1, keepdims=True)
    return shares


def _route(logits: Array, attributes: Attributes) -> tuple[Array, Array]:
    """Each token's experts, best first, and their routing weights."""
    # The sort is stable, so the lower index wins a tie; it also puts NaN last.
    chosen = np.argsort(-logits, axis=1, kind="stable")[:, : attributes.get("k", 1)]
    if attributes.get("normalize_routing_weights", 0):
        return chosen, _softmax(np.take_along_axis(logits, chosen, axis=1))
    return chosen, np.take_along_axis(_softmax(logits), chosen, axis=1)


def _swiglu(y: Array, attributes: Attributes) -> Array:
    halves = attributes.get("swiglu_fusion", 0) == 2
    gate, up = np.split(y, 2, axis=1) if halves else (y[:, 0::2], y[:, 1::2])
    limit = attributes.get("swiglu_limit", math.inf)
    gate = np.minimum(gate, limit)
    sigmoid = np.exp(-np.logaddexp(0.0, -attributes.get("activation_alpha", 1.0) * gate))
    beta = attributes.get("activation_beta", 0.0)
    hidden: Array = gate * sigmoid * (np.clip(up, -limit, limit) + beta)
    return hidden


def qmoe(inputs: Inputs, attributes: Attributes) -> Array:
    shape = inputs["input"].shape
    x = inputs["input"].astype(np.float64).reshape(-1, shape[-1])
    chosen, weights = _route(inputs["router_probs"].astype(np.float64), attributes)
    output = np.zeros_like(x)
    for expert in np.unique(chosen):
        token, slot = np.nonzero(chosen == expert)
        hidden = _swiglu(_project(inputs, attributes, "fc1", expert, x[token]), attributes)
        result = _project(inputs, attributes, "fc2", expert, hidden)
        output[token] += weights[token, slot, None] * result
    return output.reshape(shape)


def matmul_nbits(inputs: Inputs, attributes: Attributes) -> Array:
    n, k, block_size = attributes["N"], attributes["K"], attributes["block_size"]
    scales = inputs["scales"].reshape(n, -1)
    zero_points = _block_zero_points(inputs.get("zero_points"), n, scales.shape[1])
    weights = _dequantize(_unpack(inputs["B"].reshape(n, -1), k), scales, zero_points, block_size)
    y: Array = inputs["A"].astype(np.float64) @ weights.T + inputs.get("bias", 0.0)
    return y
