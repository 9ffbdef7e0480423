"""Float64 reference for com.microsoft::QMoE and MatMulNBits.

Inputs are keyed by their schema names, and an absent one is left out. Nothing is rounded.
"""

import math
from collections.abc import Callable

import numpy as np

from dequantize import Array, Attributes, Inputs, expert_matrix, matmul_matrix

# For worst_row_error, by the result's type.
TOLERANCES = {"float32": 1e-4, "float16": 4e-3, "bfloat16": 3e-2}
TOLERANCE = TOLERANCES["float16"]

_FC_PARTS = ("experts_weights", "scales", "zero_points", "experts_bias", "global_scale")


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


def _softmax(logits: Array) -> Array:
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    shares: Array = powers / powers.sum(axis=1, keepdims=True)
    return shares


def _sparse_mixer(logits: Array, chosen: Array) -> Array:
    """Weighs each winner against the remaining experts whose logits are within 2% of its own."""
    tokens, remaining = np.arange(len(logits)), logits.copy()
    weights = np.empty(chosen.shape)
    for slot, winner in enumerate(chosen.T):
        top = logits[tokens, winner][:, None]
        far = top - logits > 0.02 * np.maximum(np.abs(logits), top)
        weights[:, slot] = _softmax(np.where(far, -np.inf, remaining))[tokens, winner]
        remaining[tokens, winner] = -np.inf
    return weights


def _route(inputs: Inputs, attributes: Attributes) -> tuple[Array, Array]:
    """Each token's experts, best first, and their routing weights."""
    logits = inputs["router_probs"].astype(np.float64)
    # The sort is stable, so the lower index wins a tie; it also puts NaN last.
    chosen = np.argsort(-logits, axis=1, kind="stable")[:, : attributes.get("k", 1)]
    normalize = attributes.get("normalize_routing_weights", 0)
    if "router_weights" in inputs:
        weights = np.take_along_axis(inputs["router_weights"].astype(np.float64), chosen, axis=1)
        total = weights.sum(axis=1, keepdims=True) if normalize else 1
        return chosen, weights / np.where(total == 0, np.inf, total)
    if attributes.get("use_sparse_mixer", 0):
        return chosen, _sparse_mixer(logits, chosen)
    if normalize:
        return chosen, _softmax(np.take_along_axis(logits, chosen, axis=1))
    return chosen, np.take_along_axis(_softmax(logits), chosen, axis=1)


def _sigmoid(x: Array) -> Array:
    result: Array = np.exp(-np.logaddexp(0.0, -x))
    return result


_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "relu": lambda x: np.maximum(x, 0),
    "relu2": lambda x: np.maximum(x, 0) ** 2,
    "gelu": lambda x: x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
    "silu": lambda x: x * _sigmoid(x),
    "identity": lambda x: x,
}


def _swiglu(gate: Array, up: Array, attributes: Attributes) -> Array:
    limit = attributes.get("swiglu_limit", math.inf)
    after = attributes.get("swiglu_limit_after_activation")
    gate = gate if after else np.minimum(gate, limit)
    up = np.clip(up, -limit, limit) + attributes.get("activation_beta", 0.0)
    gate = gate * _sigmoid(attributes.get("activation_alpha", 1.0) * gate)
    hidden: Array = (np.minimum(gate, limit) if after else gate) * up
    return hidden


def _expert(inputs: Inputs, attributes: Attributes, expert: int, x: Array) -> Array:
    def project(fc: str, rows: Array) -> Array:
        names = [part for part in _FC_PARTS if f"{fc}_{part}" in inputs]
        parts = {part: inputs[f"{fc}_{part}"][expert] for part in names}
        k = rows.shape[1]
        bits = attributes.get(f"{fc}_expert_weight_bits", attributes.get("expert_weight_bits", 4))
        n = parts["experts_weights"].size * 8 // bits // k
        y: Array = rows @ expert_matrix(parts, {**attributes, "expert_weight_bits": bits}, n, k).T
        return y + parts["experts_bias"].astype(np.float64) if "experts_bias" in parts else y

    gate = project("fc1", x)
    up = project("fc3", x) if "fc3_experts_weights" in inputs else None
    kind = attributes.get("activation_type", "relu")
    if kind in _ACTIVATIONS:
        return project("fc2", _ACTIVATIONS[kind](gate) * (1 if up is None else up))
    if up is None:
        halves = attributes.get("swiglu_fusion", 0) == 2
        gate, up = np.split(gate, 2, axis=1) if halves else (gate[:, 0::2], gate[:, 1::2])
    if kind == "geglu":
        return project("fc2", _ACTIVATIONS["gelu"](gate) * up)
    return project("fc2", _swiglu(gate, up, attributes))


def qmoe(inputs: Inputs, attributes: Attributes) -> Array:
    """Integer weights are read as raw unless weights_prepacked is 1."""
    shape = inputs["input"].shape
    x = inputs["input"].astype(np.float64).reshape(-1, shape[-1])
    chosen, weights = _route(inputs, attributes)
    output = np.zeros_like(x)
    for expert in np.unique(chosen):
        token, slot = np.nonzero(chosen == expert)
        output[token] += weights[token, slot, None] * _expert(inputs, attributes, expert, x[token])
    return output.reshape(shape)


def matmul_nbits(inputs: Inputs, attributes: Attributes) -> Array:
    y: Array = inputs["A"].astype(np.float64) @ matmul_matrix(inputs, attributes).T
    return y + inputs["bias"].astype(np.float64) if "bias" in inputs else y
