"""A checkpoint's tensors, arranged as a decoder. Nothing is read but their headers.

The multipliers are folded into the tensors, so that every family has the same few parts.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from .config import DecoderConfig, LayerConfig, read_decoder_config
from .experts import read_experts, refuse_quantized
from .experts_config import ExpertsConfig
from .mixers import read_mixer
from .parts import Block, Decoder, Linear, Mlp, Moe, Norm, SideBySide
from .safetensors_files import SafetensorsFiles
from .scope import Scope
from .tensors import Tensor, scaled_stack

# What sees, hears or drafts tokens, rotary frequencies, which follow from config.json, and the
# scales of a quantized cache, which here holds floats.
_LEFT_OUT = re.compile(
    r"^(model\.)?(visual|(vision|audio)_tower|embed_(vision|audio)|mtp)\.|rotary_emb\.inv_freq$|"
    r"\.[qkv]_(scale|zero_point)$"
)


def _mlp(scope: Scope, intermediate: int) -> Mlp:
    config = scope.config
    return Mlp(
        scope.linear("gate_proj", intermediate, config.hidden, config.mlp_bias),
        scope.linear("up_proj", intermediate, config.hidden, config.mlp_bias),
        scope.output("down_proj", intermediate, config.mlp_bias),
        config.family.activation,
    )


def _shared_expert(scope: Scope, intermediate: int) -> Mlp:
    if "n_shared_experts" in scope.config.family.fields:
        return _mlp(scope.below("shared_experts"), intermediate)
    share = scope.linear("shared_expert_gate", 1, scope.config.hidden)
    return replace(_mlp(scope.below("shared_expert"), intermediate), share=share)


def _moe(layer: Scope, experts: ExpertsConfig) -> Moe:
    family = experts.family
    routers = {f"{layer.prefix}{name}.weight": name for name in family.routers}
    name = routers[layer.files.first_of(list(routers))]
    router = layer.linear(name, experts.count, experts.hidden, family.transposed_experts)
    bias = None
    if family.choice_bias and experts.routing.has_choice_bias:
        # Only its differences count, and near 0 a narrow float keeps more of them.
        bias = layer.tensor(family.choice_bias, experts.count)
        bias = bias.changed(lambda values: values - np.median(values))
    fcs = read_experts(layer.files, experts, layer.prefix, layer.config.quantization)
    moe = Moe(router, bias, experts.routing, fcs, experts.attributes, None)
    gain = layer.config.residual_gain
    return moe if gain == 1 else _scaled(moe, lambda _: gain)


def _scaled(moe: Moe, gain: Callable[[int], float]) -> Moe:
    fc1, fc2 = moe.fcs
    assert not fc2.has_bias, "no family has both"
    weights = tuple(scaled_stack(stack, gain) for stack in fc2.weights)
    return replace(moe, fcs=(fc1, replace(fc2, weights=weights)))


def _side_by_side(layer: Scope, mlp: Mlp, experts: ExpertsConfig) -> SideBySide:
    gains = layer.tensor("router.per_expert_scale", experts.count)
    router_gain = layer.tensor("router.scale", experts.hidden).times(experts.hidden**-0.5)
    return SideBySide(
        mlp,
        layer.norm("post_feedforward_layernorm_1"),
        Norm(router_gain, layer.config.epsilon),
        layer.norm("pre_feedforward_layernorm_2"),
        _scaled(_moe(layer, experts), lambda expert: float(gains.read()[expert])),
        layer.norm("post_feedforward_layernorm_2"),
    )


def _feed_forward(layer: Scope, config: LayerConfig) -> Mlp | Moe | SideBySide:
    scope, intermediate = layer.below("mlp"), config.dense_intermediate
    if not config.experts:
        return _mlp(scope, intermediate)
    if layer.config.family.sandwich:
        return _side_by_side(layer, _mlp(scope, intermediate), config.experts)
    moe = _moe(layer, config.experts)
    return replace(moe, shared=_shared_expert(scope, intermediate)) if intermediate else moe


def _block(layer: Scope, config: LayerConfig) -> Block:
    block = Block(
        layer.norm("input_layernorm"),
        read_mixer(layer, config.mixer),
        layer.norm("post_attention_layernorm"),
        _feed_forward(layer, config),
    )
    if not layer.config.family.sandwich:
        return block
    return replace(
        block,
        mixer_result_norm=block.feed_forward_norm,
        feed_forward_norm=layer.norm("pre_feedforward_layernorm"),
        feed_forward_result_norm=layer.norm("post_feedforward_layernorm"),
        gain=layer.tensor("layer_scalar", 1),
    )


def _head(top: Scope, embedding: Tensor) -> Linear:
    """As in transformers, a head that differs from the embedding is not tied to it."""
    config = top.config
    bias = top.tensor("lm_head.bias", config.vocabulary) if config.head_bias else None
    if config.tied and not top.files.has_matrix("lm_head.weight"):
        return Linear(embedding, bias)
    head = top.linear("lm_head", config.vocabulary, config.hidden).weight
    is_copy = config.tied and all(map(np.array_equal, head.bands(), embedding.bands()))
    return Linear(embedding if is_copy else head, bias)


def arrange(files: SafetensorsFiles, config: DecoderConfig) -> Decoder:
    top, count = Scope(files, config, ""), len(config.layers)
    files.unread -= {name for name in files.unread if _LEFT_OUT.search(name)}
    if not config.quantization:
        refuse_quantized(files, "")
    is_wrapped = "model.language_model.embed_tokens.weight" in files.locations
    model = top.below("model.language_model" if is_wrapped else "model")
    layers = model.below("layers")
    embedding = model.tensor("embed_tokens.weight", config.vocabulary, config.hidden)
    blocks = [_block(layers.below(str(number)), one) for number, one in enumerate(config.layers)]
    norm = model.norm("norm")
    norm = replace(norm, gain=norm.gain.times(config.logit_gain))
    decoder = Decoder(config, embedding, tuple(blocks), norm, _head(top, embedding))
    layers.leave_out(*map(str, range(count, count + min(config.draft_layers, count))))
    files.refuse_unread(files.unread)
    return decoder


def read_decoder(folder: Path) -> Decoder:
    config = read_decoder_config(folder)
    return arrange(SafetensorsFiles(folder), config)
