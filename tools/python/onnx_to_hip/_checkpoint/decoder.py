"""A checkpoint's tensors, arranged as a decoder. Nothing is read but their headers.

The multipliers are folded into the tensors, so that every family has the same few parts.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from .config import DecoderConfig, ExpertsConfig, read_decoder_config
from .experts import read_experts, refuse_quantized
from .layer import Attributes, Fc
from .safetensors_files import SafetensorsFiles
from .tensors import Tensor, scaled_stack


@dataclass(frozen=True)
class Linear:
    weight: Tensor
    """[outputs, inputs]"""
    bias: Tensor | None


@dataclass(frozen=True)
class Attention:
    query: Linear
    key: Linear
    value: Linear
    output: Linear
    head_norms: tuple[Tensor, Tensor] | None
    """Of the query and the key."""
    sinks: Tensor | None
    window: int | None


@dataclass(frozen=True)
class Mlp:
    gate: Linear
    up: Linear
    down: Linear


@dataclass(frozen=True)
class Moe:
    router: Linear
    fcs: tuple[Fc, Fc]
    attributes: Attributes


@dataclass(frozen=True)
class Block:
    attention_norm: Tensor
    attention: Attention
    feed_forward_norm: Tensor
    feed_forward: Mlp | Moe


@dataclass(frozen=True)
class Decoder:
    config: DecoderConfig
    embedding: Tensor
    """Without config.embedding_gain, since the head may be the same tensor."""
    blocks: tuple[Block, ...]
    final_norm: Tensor
    head: Tensor


class _BlockReader:
    def __init__(self, files: SafetensorsFiles, config: DecoderConfig, number: int) -> None:
        self._files, self._config, self._layer = files, config, config.layers[number]
        self._prefix = f"model.layers.{number}."

    def _tensor(self, name: str, *shape: int) -> Tensor:
        return self._files.tensor(self._prefix + name, *shape)

    def _linear(self, name: str, rows: int, columns: int, bias: bool, gain: float = 1) -> Linear:
        return Linear(
            self._tensor(f"{name}.weight", rows, columns).times(gain),
            self._tensor(f"{name}.bias", rows).times(gain) if bias else None,
        )

    def _attention(self) -> Attention:
        config, bias = self._config, self._config.attention_bias
        hidden, size = config.hidden, config.head_size
        head_norms = None
        if config.family.head_norms:
            query_norm, key_norm = (self._tensor(f"self_attn.{x}_norm.weight", size) for x in "qk")
            head_norms = query_norm, key_norm
        return Attention(
            self._linear("self_attn.q_proj", config.heads * size, hidden, bias),
            self._linear("self_attn.k_proj", config.kv_heads * size, hidden, bias),
            self._linear("self_attn.v_proj", config.kv_heads * size, hidden, bias),
            self._linear(
                "self_attn.o_proj", hidden, config.heads * size, bias, config.residual_gain
            ),
            head_norms,
            self._tensor("self_attn.sinks", config.heads) if config.family.sinks else None,
            self._layer.window,
        )

    def _mlp(self) -> Mlp:
        config = self._config
        hidden, inter, bias = config.hidden, config.dense_intermediate, config.mlp_bias
        return Mlp(
            self._linear("mlp.gate_proj", inter, hidden, bias),
            self._linear("mlp.up_proj", inter, hidden, bias),
            self._linear("mlp.down_proj", hidden, inter, bias, config.residual_gain),
        )

    def _moe(self, experts: ExpertsConfig) -> Moe:
        family, gain = experts.family, self._config.residual_gain
        routers = {f"{self._prefix}{name}.weight": name for name in family.routers}
        name = routers[self._files.first_of(list(routers))]
        router = self._linear(name, experts.count, experts.hidden, family.transposed_experts)
        fc1, fc2 = read_experts(self._files, experts, self._prefix)
        assert gain == 1 or not fc2.has_bias, "no family has both"
        fc2 = replace(fc2, weights=tuple(scaled_stack(stack, gain) for stack in fc2.weights))
        return Moe(router, (fc1, fc2), experts.attributes)

    def read(self) -> Block:
        return Block(
            self._tensor("input_layernorm.weight", self._config.hidden),
            self._attention(),
            self._tensor("post_attention_layernorm.weight", self._config.hidden),
            self._moe(self._layer.experts) if self._layer.experts else self._mlp(),
        )


def _head(files: SafetensorsFiles, config: DecoderConfig, embedding: Tensor) -> Tensor:
    """As in transformers, a head that differs from the embedding is not tied to it."""
    if config.tied and "lm_head.weight" not in files.locations:
        return embedding
    head = files.tensor("lm_head.weight", *embedding.shape)
    is_copy = config.tied and all(map(np.array_equal, head.bands(), embedding.bands()))
    return embedding if is_copy else head


def arrange(files: SafetensorsFiles, config: DecoderConfig) -> Decoder:
    refuse_quantized(files, "")
    embedding = files.tensor("model.embed_tokens.weight", config.vocabulary, config.hidden)
    decoder = Decoder(
        config,
        embedding,
        tuple(_BlockReader(files, config, number).read() for number in range(len(config.layers))),
        files.tensor("model.norm.weight", config.hidden).times(config.logit_gain),
        _head(files, config, embedding),
    )
    # Older checkpoints hold the rotary frequencies, which follow from config.json.
    files.refuse_unread(name for name in files.unread if not name.endswith("rotary_emb.inv_freq"))
    return decoder


def read_decoder(folder: Path) -> Decoder:
    config = read_decoder_config(folder)
    return arrange(SafetensorsFiles(folder), config)
