"""Runs a checkpoint as it is, in float32, to show what quantizing it costs.

It holds one matrix at a time, so a model of any size fits.
"""

from collections.abc import Sequence

import numpy as np

from .._types import Array
from .decoder import Attention, Decoder, Linear, Mlp, Moe
from .layer import Attributes, Fc
from .tensors import Tensor


def _product(x: Array, weight: Tensor) -> Array:
    return np.concatenate([x @ band.T for band in weight.bands()], axis=1)


def _linear(x: Array, linear: Linear) -> Array:
    y = _product(x, linear.weight)
    return y + linear.bias.read() if linear.bias else y


def _softmax(logits: Array) -> Array:
    weights: Array = np.exp(logits - logits.max(axis=-1, keepdims=True))
    weights /= weights.sum(axis=-1, keepdims=True)
    return weights


def _swiglu(gate: Array, up: Array, attributes: Attributes) -> Array:
    limit = float(attributes.get("swiglu_limit", np.inf))
    gate, up = np.minimum(gate, limit), up.clip(-limit, limit)
    sigmoid = (1 + np.tanh(gate * (float(attributes.get("activation_alpha", 1)) / 2))) / 2
    result: Array = gate * sigmoid * (up + float(attributes.get("activation_beta", 0)))
    return result


def _expert_fc(x: Array, fc: Fc, expert: int) -> Array:
    parts = [x @ stack.read(expert).astype(np.float32).T for stack in fc.weights]
    for part, bias in zip(parts, fc.biases, strict=False):
        if bias:
            part += bias.read(expert).astype(np.float32)
    return np.concatenate(parts, axis=1)


def _moe(x: Array, moe: Moe) -> Array:
    logits, (fc1, fc2) = _linear(x, moe.router), moe.fcs
    chosen = np.argsort(-logits, kind="stable")[:, : int(moe.attributes["k"])]
    shares = np.take_along_axis(_softmax(logits), chosen, axis=1)
    if moe.attributes["normalize_routing_weights"]:
        shares /= shares.sum(axis=1, keepdims=True)
    y = np.zeros_like(x)
    for expert in np.unique(chosen):
        tokens, slots = np.nonzero(chosen == expert)
        both = _expert_fc(x[tokens], fc1, expert)
        gate, up = np.hsplit(both, 2) if fc1.interleave_halves else (both[:, 0::2], both[:, 1::2])
        result = _expert_fc(_swiglu(gate, up, moe.attributes), fc2, expert)
        y[tokens] += shares[tokens, slots, None] * result
    return y


def _mlp(x: Array, mlp: Mlp) -> Array:
    return _linear(_swiglu(_linear(x, mlp.gate), _linear(x, mlp.up), {}), mlp.down)


class FloatDecoder:
    def __init__(self, decoder: Decoder) -> None:
        self._decoder, self._config = decoder, decoder.config

    def _norm(self, x: Array, gain: Tensor) -> Array:
        mean_square = np.square(x).mean(axis=-1, keepdims=True)
        result: Array = x / np.sqrt(mean_square + self._config.epsilon) * gain.read()
        return result

    def _heads(self, x: Array, linear: Linear) -> Array:
        """[heads, tokens, size]"""
        return _linear(x, linear).reshape(len(x), -1, self._config.head_size).swapaxes(0, 1)

    def _rotated(self, heads: Array, norm: Tensor | None) -> Array:
        cosines, sines = (table.read() for table in self._config.rotary.tables(heads.shape[1]))
        a, b = np.split(self._norm(heads, norm) if norm else heads, 2, axis=-1)
        return np.concatenate([a * cosines - b * sines, b * cosines + a * sines], axis=-1)

    def _attention(self, x: Array, attention: Attention) -> Array:
        query_norm, key_norm = attention.head_norms or (None, None)
        queries = self._rotated(self._heads(x, attention.query), query_norm)
        keys = self._rotated(self._heads(x, attention.key), key_norm)
        values = self._heads(x, attention.value)
        sinks = attention.sinks.read() if attention.sinks else np.full(len(queries), -np.inf)
        ages = np.subtract.outer(np.arange(len(x)), np.arange(len(x)))
        is_seen = (ages >= 0) & (ages < (attention.window or len(x)))
        mask = np.where(is_seen, np.float32(0), np.float32(-np.inf))

        logits, results = np.empty((len(x), len(x) + 1), np.float32), []
        for head, query in enumerate(queries * self._config.attention_scale):
            shared = head * len(keys) // len(queries)
            logits[:, :-1], logits[:, -1] = query @ keys[shared].T + mask, sinks[head]
            results.append(_softmax(logits)[:, :-1] @ values[shared])
        return _linear(np.concatenate(results, axis=1), attention.output)

    def logits(self, tokens: Sequence[int]) -> Array:
        """[tokens, vocabulary]"""
        embedding = self._decoder.embedding.times(self._config.embedding_gain)
        x = np.concatenate([embedding.read(token, token + 1) for token in tokens])
        for block in self._decoder.blocks:
            x += self._attention(self._norm(x, block.attention_norm), block.attention)
            normed, rest = self._norm(x, block.feed_forward_norm), block.feed_forward
            x += _moe(normed, rest) if isinstance(rest, Moe) else _mlp(normed, rest)
        return _product(self._norm(x, self._decoder.final_norm), self._decoder.head)
