"""Runs a checkpoint as it is, in float32, to show what quantizing it costs.

It holds one matrix at a time, so a model of any size fits.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import zip_longest

import numpy as np

from .._types import Array
from .float_math import Observer, applied, normalized, sigmoid
from .float_mixers import FloatMixers
from .float_routing import route
from .layer import Attributes, Fc
from .parts import Attention, Block, Decoder, Mlp, Moe, SideBySide


def _gated(gate: Array, up: Array, attributes: Attributes) -> Array:
    if attributes["activation_type"] == "geglu":
        slope = math.sqrt(8 / math.pi) * (1 + 0.044715 * gate * gate)
    else:
        slope = np.array(attributes.get("activation_alpha", 1), np.float32)
    limit = float(attributes.get("swiglu_limit", np.inf))
    gate, up = np.minimum(gate, limit), up.clip(-limit, limit)
    result: Array = (
        gate * sigmoid(gate * slope) * (up + float(attributes.get("activation_beta", 0)))
    )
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

    def _observe_expert(self, fc: Fc, expert: int, x: Array) -> None:
        for stack in fc.weights:
            self._observe(stack.describe(expert), x)

    def _moe(self, x: Array, routed: Array, moe: Moe) -> Array:
        chosen, shares = route(applied(routed, moe.router, self._observe), moe)
        y, (fc1, fc2) = self._mlp(x, moe.shared) if moe.shared else np.zeros_like(x), moe.fcs
        for expert in range(fc1.shape[0]):  # All tokens tell more than an expert's few.
            self._observe_expert(fc1, expert, x)
        for expert in np.unique(chosen).tolist():
            tokens, slots = np.nonzero(chosen == expert)
            both = _expert_fc(x[tokens], fc1, expert)
            gate, up = (
                np.hsplit(both, 2) if fc1.interleave_halves else (both[:, ::2], both[:, 1::2])
            )
            self._observe_expert(fc2, expert, inner := _gated(gate, up, moe.attributes))
            y[tokens] += shares[tokens, slots, None] * _expert_fc(inner, fc2, expert)
        return y

    def _mlp(self, x: Array, mlp: Mlp) -> Array:
        gate, up = applied(x, mlp.gate, self._observe), applied(x, mlp.up, self._observe)
        y = applied(_gated(gate, up, {"activation_type": mlp.activation}), mlp.down, self._observe)
        return y * sigmoid(applied(x, mlp.share, self._observe)) if mlp.share else y

    def _feed_forward(self, residual: Array, block: Block) -> Array:
        x = normalized(residual, block.feed_forward_norm)
        match part := block.feed_forward:
            case Mlp():
                return self._mlp(x, part)
            case Moe():
                return self._moe(x, x, part)
            case SideBySide():
                routed = normalized(residual, part.router_norm)
                sparse = self._moe(normalized(residual, part.experts_norm), routed, part.moe)
                y = normalized(self._mlp(x, part.mlp), part.mlp_result_norm)
                y += normalized(sparse, part.moe_result_norm)
                return y

    def states(self, tokens: Array) -> Iterator[Array]:
        """For [sequences, length] tokens: the result of each layer, and what the head gets."""
        blocks = self._decoder.blocks
        lenders = {one.mixer.config.lender for one in blocks if isinstance(one.mixer, Attention)}
        mixers = FloatMixers(self._observe, lenders)
        embedding = self._decoder.embedding.times(self._config.embedding_gain)
        x = np.concatenate([embedding.read(token, token + 1) for token in tokens.ravel().tolist()])
        for number, block in enumerate(blocks):
            normed = normalized(x, block.mixer_norm).reshape(*tokens.shape, -1)
            mixed = mixers.mixed(normed, block.mixer, number).reshape(x.shape)
            x += normalized(mixed, block.mixer_result_norm)
            x += normalized(self._feed_forward(x, block), block.feed_forward_result_norm)
            if block.gain:
                x *= block.gain.read()
            yield x
        x = normalized(x, self._decoder.final_norm)
        self._observe(self._decoder.head.weight.label, x)
        yield x

    def logits(self, tokens: Sequence[int]) -> Array:
        """[tokens, vocabulary]"""
        *_, last = self.states(np.array([tokens]))
        logits = applied(last, self._decoder.head, self._observe)
        if cap := self._config.logit_cap:
            logits /= cap
            np.tanh(logits, out=logits)
            logits *= cap
        return logits
