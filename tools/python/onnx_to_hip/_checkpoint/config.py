"""What a checkpoint's config.json says of the whole decoder."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._messages import about
from .._text_files import read_json
from .experts_config import ExpertsConfig, experts_config
from .families import FAMILIES, Family
from .family_fields import FamilyFields
from .mixer_config import AttentionConfig, LatentConfig, MixerConfig, head_shape, mixer_configs
from .quantization_config import Quantization, read_quantization
from .rotary import Rotary

CONFIG = "config.json"


@dataclass(frozen=True)
class LayerConfig:
    mixer: MixerConfig
    experts: ExpertsConfig | None
    dense_intermediate: int
    """Of its MLP. Beside experts, 0 is none."""


@dataclass(frozen=True)
class DecoderConfig:
    model_type: str
    family: Family
    vocabulary: int
    hidden: int
    head_shape: tuple[int, int, int]
    positions: int
    layers: tuple[LayerConfig, ...]
    draft_layers: int
    """They follow the others in the checkpoint, and only guess further tokens."""
    epsilon: float
    mlp_bias: bool
    head_bias: bool
    tied: bool
    embedding_gain: float
    residual_gain: float
    logit_gain: float
    logit_cap: float
    """0 is none."""
    quantization: Quantization | None

    @property
    def rotaries(self) -> list[Rotary]:
        mixers = (layer.mixer for layer in self.layers)
        turning = (one for one in mixers if isinstance(one, AttentionConfig | LatentConfig))
        return list(dict.fromkeys(mixer.rotary for mixer in turning))


def _sparse_layers(fields: FamilyFields, count: int) -> set[int]:
    step, dense = 1, []
    if fields.has("decoder_sparse_step"):
        step, dense = fields.count("decoder_sparse_step"), fields.get("mlp_only_layers")
        if not isinstance(dense, list) or any(type(number) is not int for number in dense):
            raise fields.refuse("mlp_only_layers", "a list of layers' numbers")
    first = fields.own_whole("first_k_dense_replace") + fields.own_whole("num_dense_layers")
    return {number for number in range(first, count) if (number + 1) % step == 0} - set(dense)


def _layers(fields: FamilyFields) -> tuple[LayerConfig, ...]:
    family, experts = fields.family, None
    if family.experts and fields.own_flag("enable_moe_block", True):
        experts = experts_config(fields)
    elif family.experts:
        fields.unread -= {"num_experts", "top_k_experts", family.expert_size}
    if (count := fields.count("num_hidden_layers")) > 1024:
        raise fields.refuse("num_hidden_layers", "at most 1024")
    sparse = _sparse_layers(fields, count) if experts else set()
    dense, widens = fields.count("intermediate_size", 1), fields.own_flag("use_double_wide_mlp")
    shared = fields.own_whole("shared_expert_intermediate_size")
    shared += fields.own_whole("n_shared_experts") * (experts.intermediate if experts else 0)

    def layer(number: int, mixer: MixerConfig) -> LayerConfig:
        borrows = isinstance(mixer, AttentionConfig) and mixer.lender is not None
        width = 2 * dense if widens and borrows else dense
        if number not in sparse:
            return LayerConfig(mixer, None, width)
        return LayerConfig(mixer, experts, width if family.sandwich else shared)

    return tuple(layer(*item) for item in enumerate(mixer_configs(fields, count)))


def decoder_config(values: Mapping[str, Any]) -> DecoderConfig:
    fields = FamilyFields(values, {name: one for name, one in FAMILIES.items() if one.is_whole})
    quantization, hidden = read_quantization(fields), fields.count("hidden_size")
    tied = fields.flag("tie_word_embeddings", False)
    drafts = fields.spelling("num_nextn_predict_layers", "num_mtp_layers")
    config = DecoderConfig(
        model_type=fields.model_type,
        family=fields.family,
        vocabulary=fields.count("vocab_size"),
        hidden=hidden,
        head_shape=head_shape(fields),
        positions=fields.positions,
        layers=_layers(fields),
        draft_layers=fields.whole(drafts) if fields.has("num_nextn_predict_layers") else 0,
        epsilon=fields.number("norm_eps" if fields.has("norm_eps") else "rms_norm_eps"),
        mlp_bias=fields.own_flag("mlp_bias"),
        head_bias=fields.own_flag("lm_head_bias"),
        tied=fields.flag("tie_embedding", tied) if fields.has("tie_embedding") else tied,
        embedding_gain=fields.own_positive(
            "embedding_multiplier", hidden**0.5 if fields.family.sandwich else 1
        ),
        residual_gain=fields.own_positive("residual_multiplier"),
        logit_gain=1 / fields.own_positive("logits_scaling"),
        logit_cap=fields.number(cap) if fields.has(cap := "final_logit_softcapping") else 0,
        quantization=quantization,
    )
    fields.refuse_the_rest()
    return config


def read_decoder_config(folder: Path) -> DecoderConfig:
    values = read_json(folder / CONFIG)
    with about(folder / CONFIG):
        return decoder_config(values)


def read_experts_config(folder: Path) -> ExpertsConfig:
    """For one layer as a model of its own, which a router's logits must be enough for."""
    values = read_json(folder / CONFIG)
    families = {
        name: family
        for name, family in FAMILIES.items()
        if family.experts and family.routing == "softmax" and not family.sandwich
    }
    with about(folder / CONFIG):
        fields = FamilyFields(values, families)
        read_quantization(fields, for_one_layer=True)
        return experts_config(fields)
