"""Runs a checkpoint as it is, in float32, to show what quantizing it costs.

It holds one matrix at a time, so a model of any size fits.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest

import numpy as np

from .._types import Array
from .decoder import Attention, Decoder, Linear, Mlp, Moe
from .layer import Attributes, Fc
from .tensors import Tensor

Observer = Callable[[str, Array], object]
"""Gets each matrix's label, and the rows that it is applied to."""


def _product(x: Array, weight: Tensor) -> Array:
    return np.concatenate([x @ band.T for band in weight.bands()], axis=1)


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
    parts = []
    for stack, bias in zip_longest(fc.weights, fc.biases):
        part = x @ stack.read(expert).astype(np.float32, copy=False).T
        parts.append(part + bias.read(expert).astype(np.float32) if bias else part)
    return np.concatenate(parts, axis=1)


class FloatDecoder:
    def __init__(self, decoder: Decoder, observe: Observer = lambda *_: None) -> None:
        self._decoder, self._config, self._observe = decoder, decoder.config, observe

    def _norm(self, x: Array, gain: Tensor) -> Array:
        mean_square = np.square(x).mean(axis=-1, keepdims=True)
        result: Array = x / np.sqrt(mean_square + self._config.epsilon) * gain.read()
        return result

    def _linear(self, x: Array, linear: Linear) -> Array:
        self._observe(linear.weight.label, x)
        y = _product(x, linear.weight)
        return y + linear.bias.read() if linear.bias else y

    def _observe_expert(self, fc: Fc, expert: int, x: Array) -> None:
        for stack in fc.weights:
            self._observe(stack.describe(expert), x)

    def _moe(self, x: Array, moe: Moe) -> Array:
        logits, (fc1, fc2) = self._linear(x, moe.router), moe.fcs
        chosen = np.argsort(-logits, kind="stable")[:, : int(moe.attributes["k"])]
        shares = np.take_along_axis(_softmax(logits), chosen, axis=1)
        if moe.attributes["normalize_routing_weights"]:
            shares /= shares.sum(axis=1, keepdims=True)
        y = np.zeros_like(x)
        for expert in range(fc1.shape[0]):  # All tokens tell more than an expert's few.
            self._observe_expert(fc1, expert, x)
        for expert in np.unique(chosen):
            tokens, slots = np.nonzero(chosen == expert)
            both = _expert_fc(x[tokens], fc1, expert)
            gate, up = (
                np.hsplit(both, 2) if fc1.interleave_halves else (both[:, ::2], both[:, 1::2])
            )
            self._observe_expert(fc2, expert, inner := _swiglu(gate, up, moe.attributes))
            y[tokens] += shares[tokens, slots, None] * _expert_fc(inner, fc2, expert)
        return y

    def _mlp(self, x: Array, mlp: Mlp) -> Array:
        gate, up = self._linear(x, mlp.gate), self._linear(x, mlp.up)
        return self._linear(_swiglu(gate, up, {}), mlp.down)

    def _rotated(self, heads: Array, norm: Tensor | None) -> Array:
        cosines, sines = (table.read() for table in self._config.rotary.tables(heads.shape[2]))
        a, b = np.split(self._norm(heads, norm) if norm else heads, 2, axis=-1)
        return np.concatenate([a * cosines - b * sines, b * cosines + a * sines], axis=-1)

    def _attention(self, x: Array, attention: Attention, length: int) -> Array:
        by_head = (len(x) // length, length, -1, self._config.head_size)
        # Each is [heads, sequences, length, size].
        queries, keys, values = (
            np.moveaxis(self._linear(x, part).reshape(by_head), 2, 0)
            for part in (attention.query, attention.key, attention.value)
        )
        query_norm, key_norm = attention.head_norms or (None, None)
        queries, keys = self._rotated(queries, query_norm), self._rotated(keys, key_norm)
        sinks = attention.sinks.read() if attention.sinks else np.full(len(queries), -np.inf)
        ages = np.subtract.outer(np.arange(length), np.arange(length))
        is_seen = (ages >= 0) & (ages < (attention.window or length))
        mask = np.where(is_seen, np.float32(0), np.float32(-np.inf))

        logits, results = np.empty((*queries.shape[1:3], length + 1), np.float32), []
        for head, query in enumerate(queries * self._config.attention_scale):
            shared = head * len(keys) // len(queries)
            logits[..., :-1] = query @ keys[shared].swapaxes(1, 2) + mask
            logits[..., -1] = sinks[head]
            results.append(_softmax(logits)[..., :-1] @ values[shared])
        return self._linear(np.concatenate(results, axis=2).reshape(len(x), -1), attention.output)

    def states(self, tokens: Array) -> Iterator[Array]:
        """For [sequences, length] tokens: the result of each layer, and what the head gets."""
        embedding = self._decoder.embedding.times(self._config.embedding_gain)
        x = np.concatenate([embedding.read(token, token + 1) for token in tokens.ravel().tolist()])
        for block in self._decoder.blocks:
            normed = self._norm(x, block.attention_norm)
            x += self._attention(normed, block.attention, tokens.shape[1])
            normed, rest = self._norm(x, block.feed_forward_norm), block.feed_forward
            x += self._moe(normed, rest) if isinstance(rest, Moe) else self._mlp(normed, rest)
            yield x
        x = self._norm(x, self._decoder.final_norm)
        self._observe(self._decoder.head.label, x)
        yield x

    def logits(self, tokens: Sequence[int]) -> Array:
        """[tokens, vocabulary]"""
        *_, last = self.states(np.array([tokens]))
        return _product(last, self._decoder.head)
