"""The few parts that the decoders of all families are made of."""

from dataclasses import dataclass

from .config import DecoderConfig
from .experts_config import Routing
from .layer import Attributes, Fc
from .mixer_config import AttentionConfig, DeltaRuleConfig, LatentConfig
from .tensors import Tensor


@dataclass(frozen=True)
class Linear:
    weight: Tensor
    """[outputs, inputs]"""
    bias: Tensor | None = None


@dataclass(frozen=True)
class Norm:
    gain: Tensor
    epsilon: float
    bias: Tensor | None = None
    """With it, the mean is taken out too."""


@dataclass(frozen=True)
class Heads:
    linear: Linear
    norm: Norm | None


@dataclass(frozen=True)
class Attention:
    config: AttentionConfig
    inputs: tuple[Heads, ...]
    """The query, and unless the cache is borrowed the key and the value."""
    gate: Linear | None
    """Its sigmoid multiplies the heads' results."""
    sinks: Tensor | None
    output: Linear


@dataclass(frozen=True)
class Widening:
    norm: Norm
    linear: Linear


@dataclass(frozen=True)
class LatentAttention:
    """In each head of queries and keys, the turned part comes first."""

    config: LatentConfig
    query: Linear
    query_widening: Widening | None
    latent: Linear
    turned_key: Linear
    widening: Widening
    """From the latent vector to the plain parts of all keys, and then all values."""
    output: Linear


@dataclass(frozen=True)
class Convolution:
    """Each channel has its own, over its last few values."""

    taps: Tensor
    """[channels, 1, taps], the oldest first."""
    bias: Tensor | None = None


@dataclass(frozen=True)
class DeltaRule:
    """Each head has a matrix as its memory, which fades and is corrected towards each value."""

    config: DeltaRuleConfig
    inputs: Linear
    """The queries, the keys and the values, before the convolution."""
    gate: Linear
    decay: Linear
    rate: Linear
    convolution: Convolution
    log_decay_scale: Tensor
    decay_bias: Tensor
    norm: Norm
    output: Linear


@dataclass(frozen=True)
class GatedConvolution:
    inputs: Linear
    """A gate before the convolution, one after it, and the values."""
    convolution: Convolution
    output: Linear


Mixer = Attention | LatentAttention | DeltaRule | GatedConvolution


@dataclass(frozen=True)
class Mlp:
    gate: Linear
    up: Linear
    down: Linear
    activation: str
    """By QMoE's name."""
    share: Linear | None = None
    """Of a shared expert: one row, whose sigmoid multiplies the result."""


@dataclass(frozen=True)
class Moe:
    router: Linear
    choice_bias: Tensor | None
    routing: Routing
    fcs: tuple[Fc, Fc]
    attributes: Attributes
    shared: Mlp | None


@dataclass(frozen=True)
class SideBySide:
    """Gemma's MLP and experts. The router and the experts each normalize the residual anew."""

    mlp: Mlp
    mlp_result_norm: Norm
    router_norm: Norm
    experts_norm: Norm
    moe: Moe
    moe_result_norm: Norm


@dataclass(frozen=True)
class Block:
    mixer_norm: Norm
    mixer: Mixer
    feed_forward_norm: Norm
    feed_forward: Mlp | Moe | SideBySide
    mixer_result_norm: Norm | None = None
    feed_forward_result_norm: Norm | None = None
    gain: Tensor | None = None
    """One number, for the residual that leaves the block."""


@dataclass(frozen=True)
class Decoder:
    config: DecoderConfig
    embedding: Tensor
    """Without config.embedding_gain, since the head may be the same tensor."""
    blocks: tuple[Block, ...]
    final_norm: Norm
    head: Linear
