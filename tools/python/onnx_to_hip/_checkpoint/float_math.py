"""The arithmetic that the float decoder's parts share."""

from collections.abc import Callable

import numpy as np

from .._types import Array
from .parts import Linear, Norm

Observer = Callable[[str, Array], object]
"""Gets each matrix's label, and the rows that it is applied to."""


def sigmoid(x: Array) -> Array:
    with np.errstate(over="ignore"):
        result: Array = 1 / (1 + np.exp(-x))
    return result


def softmax(logits: Array) -> Array:
    weights: Array = np.exp(logits - logits.max(axis=-1, keepdims=True))
    weights /= weights.sum(axis=-1, keepdims=True)
    return weights


def normalized(x: Array, norm: Norm | None) -> Array:
    if not norm:
        return x
    if norm.bias:
        x = x - x.mean(axis=-1, keepdims=True)
    mean_square = np.square(x).mean(axis=-1, keepdims=True)
    result: Array = x / np.sqrt(mean_square + norm.epsilon) * norm.gain.read()
    return result + norm.bias.read() if norm.bias else result


def applied(x: Array, linear: Linear, observe: Observer) -> Array:
    rows = x.reshape(-1, x.shape[-1])
    observe(linear.weight.label, rows)
    y = np.concatenate([rows @ band.T for band in linear.weight.bands()], axis=1)
    result: Array = y + linear.bias.read() if linear.bias else y
    return result.reshape(*x.shape[:-1], -1)
