"""The mixers of the float decoder. Each takes and gives [sequences, length, hidden]."""

import numpy as np

from .._types import Array
from .float_math import Observer, applied, normalized, sigmoid, softmax
from .parts import (
    Attention,
    Convolution,
    DeltaRule,
    GatedConvolution,
    LatentAttention,
    Mixer,
    Widening,
)
from .rotary import Rotary

_LENGTH_EPSILON = 1e-6


def _by_head(x: Array, size: int) -> Array:
    """[heads, sequences, length, size]"""
    return np.moveaxis(x.reshape(*x.shape[:2], -1, size), 2, 0)


def _turned(heads: Array, rotary: Rotary, *, interleaved: bool = False) -> Array:
    """Interleaved pairs come out as halves, which no product of a query and a key can tell."""
    cosines, sines = (table.read() for table in rotary.tables(heads.shape[2]))
    pairs, rest = np.split(heads, [2 * cosines.shape[1]], axis=-1)
    a, b = (pairs[..., ::2], pairs[..., 1::2]) if interleaved else np.split(pairs, 2, axis=-1)
    return np.concatenate([a * cosines - b * sines, b * cosines + a * sines, rest], axis=-1)


def _attend(
    queries: Array, keys: Array, values: Array, window: int | None, sinks: Array | None
) -> Array:
    length = queries.shape[2]
    ages = np.subtract.outer(np.arange(length), np.arange(length))
    mask = np.where((ages >= 0) & (ages < (window or length)), np.float32(0), np.float32(-np.inf))
    logits, results = np.empty((*queries.shape[1:3], length + 1), np.float32), []
    for head, query in enumerate(queries):
        shared = head * len(keys) // len(queries)
        logits[..., :-1] = query @ keys[shared].swapaxes(1, 2) + mask
        logits[..., -1] = -np.inf if sinks is None else sinks[head]
        results.append(softmax(logits)[..., :-1] @ values[shared])
    return np.concatenate(results, axis=2)


def _convolved(x: Array, convolution: Convolution) -> Array:
    taps = convolution.taps.read()[:, 0].T
    padded, y = np.pad(x, ((0, 0), (len(taps) - 1, 0), (0, 0))), np.zeros_like(x)
    for start, tap in enumerate(taps):
        y += padded[:, start : start + x.shape[1]] * tap
    return y + convolution.bias.read() if convolution.bias else y


def _unit(heads: Array) -> Array:
    result: Array = heads / np.sqrt(np.square(heads).sum(axis=-1, keepdims=True) + _LENGTH_EPSILON)
    return result


class FloatMixers:
    """For one pass through the layers."""

    def __init__(self, observe: Observer, lenders: set[int | None]) -> None:
        self._observe, self._lenders = observe, lenders
        self._caches: dict[int, tuple[Array, Array]] = {}

    def _attention(self, x: Array, attention: Attention, number: int) -> Array:
        config = attention.config
        queries, *own = (
            normalized(_by_head(applied(x, one.linear, self._observe), config.size), one.norm)
            for one in attention.inputs
        )
        if config.lender is None:
            cache = _turned(own[0], config.rotary), own[1]
        else:
            cache = self._caches[config.lender]
        if number in self._lenders:
            self._caches[number] = cache
        sinks = attention.sinks.read() if attention.sinks else None
        y = _attend(_turned(queries, config.rotary) * config.scale, *cache, config.window, sinks)
        return y * sigmoid(applied(x, attention.gate, self._observe)) if attention.gate else y

    def _widened(self, x: Array, widening: Widening | None) -> Array:
        if not widening:
            return x
        return applied(normalized(x, widening.norm), widening.linear, self._observe)

    def _latent_attention(self, x: Array, attention: LatentAttention) -> Array:
        config = attention.config
        query, latent, turned_key = (
            applied(x, linear, self._observe)
            for linear in (attention.query, attention.latent, attention.turned_key)
        )
        queries = _by_head(self._widened(query, attention.query_widening), config.size)
        wide = self._widened(latent, attention.widening)
        plain, values = np.split(wide, [config.heads * config.plain_size], axis=-1)
        shared = np.broadcast_to(turned_key, (config.heads, *turned_key.shape))
        keys = np.concatenate([shared, _by_head(plain, config.plain_size)], axis=-1)
        queries, keys = (
            _turned(one, config.rotary, interleaved=config.interleaved) for one in (queries, keys)
        )
        values = _by_head(values, config.value_size)
        return _attend(queries * config.scale, keys, values, None, None)

    def _delta_rule(self, x: Array, rule: DeltaRule) -> Array:
        config, (sequences, length, _) = rule.config, x.shape
        inputs, gate, decay, rate = (
            applied(x, linear, self._observe)
            for linear in (rule.inputs, rule.gate, rule.decay, rule.rate)
        )
        inputs = _convolved(inputs, rule.convolution)
        *both, values = np.split(inputs * sigmoid(inputs), np.cumsum(config.widths[:2]), axis=-1)
        # From here on, each is [heads, sequences, length, size].
        queries, keys = (
            _unit(_by_head(one, config.key_size)).repeat(config.value_heads // config.key_heads, 0)
            for one in both
        )
        values, rates = _by_head(values, config.value_size), _by_head(sigmoid(rate), 1)
        decay = np.exp(rule.log_decay_scale.read()) * np.logaddexp(
            0, decay + rule.decay_bias.read()
        )
        kept, y = _by_head(np.exp(-decay), 1), np.empty_like(values)
        memory = np.zeros((config.value_heads, sequences, config.key_size, config.value_size), "f")
        for token in range(length):
            now = np.s_[:, :, token : token + 1]
            memory *= kept[now]
            memory += keys[now].swapaxes(2, 3) * (rates[now] * (values[now] - keys[now] @ memory))
            y[now] = queries[now] @ memory
        y = np.concatenate(list(normalized(y * config.key_size**-0.5, rule.norm)), axis=-1)
        result: Array = y * gate * sigmoid(gate)
        return result

    def _gated_convolution(self, x: Array, mixer: GatedConvolution) -> Array:
        before, after, values = np.split(applied(x, mixer.inputs, self._observe), 3, axis=-1)
        result: Array = after * _convolved(before * values, mixer.convolution)
        return result

    def mixed(self, x: Array, mixer: Mixer, number: int) -> Array:
        match mixer:
            case Attention():
                y = self._attention(x, mixer, number)
            case LatentAttention():
                y = self._latent_attention(x, mixer)
            case DeltaRule():
                y = self._delta_rule(x, mixer)
            case GatedConvolution():
                y = self._gated_convolution(x, mixer)
        return applied(y, mixer.output, self._observe)
