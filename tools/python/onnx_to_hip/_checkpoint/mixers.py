"""Arranges the tensors of a layer's mixer, the part that looks at earlier tokens."""

from dataclasses import replace

import numpy as np

from .._types import Array
from .mixer_config import (
    AttentionConfig,
    ConvolutionConfig,
    DeltaRuleConfig,
    LatentConfig,
    MixerConfig,
)
from .parts import (
    Attention,
    Convolution,
    DeltaRule,
    GatedConvolution,
    Heads,
    LatentAttention,
    Linear,
    Mixer,
    Norm,
    Widening,
)
from .scope import Scope
from .tensors import tensor_in_memory

_LATENT_EPSILON = 1e-6  # Whatever rms_norm_eps is.


def _take(linear: Linear, rows: Array) -> Linear:
    return Linear(linear.weight.take(rows.ravel()), linear.bias and linear.bias.take(rows.ravel()))


def _rows_by_head(linear: Linear, heads: int, first: int) -> list[Array]:
    """The first rows of each head and its others, each as [heads, rows]."""
    return np.hsplit(np.arange(linear.weight.shape[0]).reshape(heads, -1), [first])


def _attention(scope: Scope, config: AttentionConfig) -> Attention:
    family, hidden, size = scope.config.family, scope.config.hidden, config.size

    def project(letter: str, heads: int) -> Linear:
        return scope.linear(f"{letter}_proj", heads * size, hidden, config.bias)

    def norm(letter: str) -> Norm | None:
        return scope.norm(f"{letter}_norm", size) if config.head_norms else None

    query, gate = project("q", config.heads * (1 + family.gated_attention)), None
    if family.gated_attention:
        query, gate = (_take(query, rows) for rows in _rows_by_head(query, config.heads, size))
    inputs = [Heads(query, norm("q"))]
    if config.lender is None:
        key = project("k", config.kv_heads)
        value = key if config.keys_are_values else project("v", config.kv_heads)
        plain = Norm(tensor_in_memory("the values' norm", np.ones(size)), scope.config.epsilon)
        inputs += [Heads(key, norm("k")), Heads(value, plain if family.sandwich else None)]
    else:
        scope.leave_out("k_proj", "v_proj", "k_norm")  # Some checkpoints keep them, unused.
    sinks = scope.tensor("sinks", config.heads) if family.sinks else None
    output = scope.output("o_proj", config.heads * size, config.bias and family.output_bias)
    return Attention(config, tuple(inputs), gate, sinks, output)


def _latent_attention(scope: Scope, config: LatentConfig) -> LatentAttention:
    hidden, heads, rank = scope.config.hidden, config.heads, config.rank

    def norm(word: str, size: int) -> Norm:
        return replace(scope.norm(word, size), epsilon=_LATENT_EPSILON)

    def queries(word: str, columns: int) -> Linear:
        stored = scope.linear(word, heads * config.size, columns)
        return _take(stored, np.hstack(_rows_by_head(stored, heads, config.plain_size)[::-1]))

    if narrow := config.query_rank:
        query = scope.linear("q_a_proj", narrow, hidden, config.bias)
        query_widening = Widening(norm("q_a_layernorm", narrow), queries("q_b_proj", narrow))
    else:
        query, query_widening = queries("q_proj", hidden), None
    both = scope.linear("kv_a_proj_with_mqa", rank + config.turned_size, hidden, config.bias)
    latent, turned_key = (_take(both, rows) for rows in _rows_by_head(both, 1, rank))
    wide = scope.linear("kv_b_proj", heads * (config.plain_size + config.value_size), rank)
    order = np.concatenate(_rows_by_head(wide, heads, config.plain_size), axis=None)
    widening = Widening(norm("kv_a_layernorm", rank), _take(wide, order))
    output = scope.output("o_proj", heads * config.value_size, config.bias)
    return LatentAttention(config, query, query_widening, latent, turned_key, widening, output)


def _delta_rule(scope: Scope, config: DeltaRuleConfig) -> DeltaRule:
    hidden, heads = scope.config.hidden, config.value_heads
    channels, values = sum(config.widths), config.widths[2]
    return DeltaRule(
        config,
        inputs=scope.linear("in_proj_qkv", channels, hidden),
        gate=scope.linear("in_proj_z", values, hidden),
        decay=scope.linear("in_proj_a", heads, hidden),
        rate=scope.linear("in_proj_b", heads, hidden),
        convolution=Convolution(scope.tensor("conv1d.weight", channels, 1, config.taps)),
        log_decay_scale=scope.tensor("A_log", heads),
        decay_bias=scope.tensor("dt_bias", heads),
        # Unlike the family's other norms, this one stores its gains as they are.
        norm=Norm(scope.tensor("norm.weight", config.value_size), scope.config.epsilon),
        output=scope.output("out_proj", values),
    )


def _gated_convolution(scope: Scope, config: ConvolutionConfig) -> GatedConvolution:
    hidden = scope.config.hidden
    bias = scope.tensor("conv.bias", hidden) if config.bias else None
    return GatedConvolution(
        scope.linear("in_proj", 3 * hidden, hidden, config.bias),
        Convolution(scope.tensor("conv.weight", hidden, 1, config.taps), bias),
        scope.output("out_proj", hidden, config.bias),
    )


def read_mixer(layer: Scope, config: MixerConfig) -> Mixer:
    match config:
        case AttentionConfig():
            return _attention(layer.below("self_attn"), config)
        case LatentConfig():
            return _latent_attention(layer.below("self_attn"), config)
        case DeltaRuleConfig():
            return _delta_rule(layer.below("linear_attn"), config)
        case ConvolutionConfig():
            return _gated_convolution(layer.below("conv"), config)
