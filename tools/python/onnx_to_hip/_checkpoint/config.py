"""What a checkpoint's config.json says of its experts, and of the whole decoder."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._messages import InputError, about, one_of
from .._text_files import read_json
from .families import FAMILIES, Family
from .fields import Fields
from .layer import Attributes
from .rotary import Rotary, read_rotary

CONFIG = "config.json"

# A field that we do not read is refused if its name speaks of the mathematics, unless it is one
# that only training, the outputs or a choice of kernels goes by.
_MATHEMATICAL = re.compile(
    "(^|_)act|alibi|attention|attn|bias|cap|clamp|clip|embed|expert|gate|glu|head|layer|limit|"
    "logit|mlp|moe|multiplier|norm|parallel|position|residual|rope|rotary|rout|scal|sink|window|"
    "group|scoring|shared|topk"
)
_HARMLESS = re.compile(
    "^_|^output_|drop|loss|jitter|implementation|flash|^init|^max_window_layers$|_token_ids?$"
)
_ON_BY_DEFAULT = ("is_causal", "norm_topk_prob", "use_rope", "scale_attn_weights")
_FACTOR = re.compile("factor|multiplier|scal")
_WINDOWED, _FULL = "sliding_attention", "full_attention"


@dataclass(frozen=True)
class ExpertsConfig:
    family: Family
    count: int
    hidden: int
    intermediate: int
    attributes: Attributes
    """Those of QMoE, for the activation and the routing."""


@dataclass(frozen=True)
class LayerConfig:
    window: int | None
    experts: ExpertsConfig | None


@dataclass(frozen=True)
class DecoderConfig:
    model_type: str
    family: Family
    vocabulary: int
    hidden: int
    dense_intermediate: int
    heads: int
    kv_heads: int
    head_size: int
    positions: int
    rotary: Rotary
    layers: tuple[LayerConfig, ...]
    epsilon: float
    attention_bias: bool
    mlp_bias: bool
    tied: bool
    embedding_gain: float
    attention_scale: float
    residual_gain: float
    logit_gain: float
    is_mxfp4: bool


def _changes_the_result(key: str, value: object) -> bool:
    if key in _ON_BY_DEFAULT:
        return not value
    if _HARMLESS.search(key) or not _MATHEMATICAL.search(key):
        return False
    is_factor = type(value) in (int, float) and _FACTOR.search(key)
    return value != 1 if is_factor else bool(value)


class _Reader:
    def __init__(self, values: Mapping[str, Any], families: Mapping[str, Family]) -> None:
        self.fields = Fields(values)
        self.model_type = str(self.fields.get("model_type"))
        if self.model_type not in families:
            raise self.fields.refuse("model_type", one_of(families))
        self.family = families[self.model_type]
        self._check_not_quantized()
        if not self.family.is_whole and isinstance(values.get("text_config"), dict):
            self.fields = Fields(values["text_config"])
            self._check_not_quantized()
        for key in ("hidden_act", "activation_function"):
            self.fields.require(key, "silu", "swish")

    def _check_not_quantized(self) -> None:
        settings = self.fields.get("quantization_config")
        method = settings.get("quant_method") if isinstance(settings, dict) else settings
        if settings and not (self.family.transposed_experts and method == "mxfp4"):
            raise InputError(
                f"by quantization_config, it is quantized with {method or 'an unnamed method'}; "
                "expected float weights, or gpt-oss in mxfp4"
            )

    def _has(self, key: str) -> bool:
        return key in self.family.fields

    def _flag(self, key: str, otherwise: bool) -> bool:
        return self.fields.flag(key, self.family.fields[key]) if self._has(key) else otherwise

    def _positive(self, key: str, otherwise: float = 1) -> float:
        return self.fields.positive(key, self.family.fields[key]) if self._has(key) else otherwise

    def experts(self) -> ExpertsConfig:
        fields = self.fields
        count = fields.count(fields.spelling("num_local_experts", "num_experts"))
        hidden, intermediate = fields.count("hidden_size"), fields.count(self.family.expert_size)
        k = fields.count(fields.spelling("num_experts_per_tok", "experts_per_token"))
        if k > count:
            raise InputError(f"each token is to use {k} experts; expected at most {count}")
        attributes: Attributes = {
            "activation_type": "swiglu",
            "swiglu_fusion": 1,
            "k": k,
            "normalize_routing_weights": int(self._flag("norm_topk_prob", True)),
        }
        if self._has("swiglu_limit"):
            attributes["activation_alpha"] = self._positive("swiglu_alpha")
            attributes["activation_beta"] = 1.0
            attributes["swiglu_limit"] = self._positive("swiglu_limit")
        return ExpertsConfig(self.family, count, hidden, intermediate, attributes)

    def _window(self) -> int | None:
        if not self._has("sliding_window"):
            return None
        # Here null is no window, where an absent field is the default.
        default = self.family.fields["sliding_window"]
        given = self.fields.values.get("sliding_window", default)
        self.fields.get("sliding_window")
        if given is None or not self._flag("use_sliding_window", True):
            return None
        return self.fields.count("sliding_window", default)

    def _windows(self, layers: int) -> list[int | None]:
        window, is_free = self._window(), self._has("layer_types")
        usual = [_WINDOWED if window and not (is_free and i % 2) else _FULL for i in range(layers)]
        kinds = self.fields.get("layer_types", usual)
        known = (_FULL, _WINDOWED) if window and is_free else usual[:1]
        if not isinstance(kinds, list) or [kind in known for kind in kinds] != [True] * layers:
            raise self.fields.refuse("layer_types", f"{one_of(known)} for each of {layers} layers")
        return [window if kind == _WINDOWED else None for kind in kinds]

    def _layers(self) -> tuple[LayerConfig, ...]:
        fields, experts = self.fields, self.experts() if self.family.experts else None
        step, dense = 1, []
        if self._has("decoder_sparse_step"):
            step, dense = fields.count("decoder_sparse_step", 1), fields.get("mlp_only_layers", [])
            if not isinstance(dense, list) or any(type(number) is not int for number in dense):
                raise fields.refuse("mlp_only_layers", "a list of layers' numbers")
        if (count := fields.count("num_hidden_layers")) > 1024:
            raise fields.refuse("num_hidden_layers", "at most 1024")
        return tuple(
            LayerConfig(window, None if number in dense or (number + 1) % step else experts)
            for number, window in enumerate(self._windows(count))
        )

    def _refuse_the_rest(self) -> None:
        self.fields.require("use_qk_norm", self.family.head_norms)
        for key in sorted(self.fields.unread):
            if _changes_the_result(key, self.fields.values[key]):
                reason = f"as it is not implemented for {self.model_type}"
                raise self.fields.refuse(key, f"no such field, {reason}")

    def decoder(self) -> DecoderConfig:
        fields, defaults = self.fields, self.family.fields
        hidden, heads = fields.count("hidden_size"), fields.count("num_attention_heads")
        kv_heads = fields.count("num_key_value_heads", heads)
        if heads % kv_heads:
            raise fields.refuse("num_key_value_heads", f"a divisor of the {heads} heads")
        if (head_size := fields.count("head_dim", hidden // heads)) % 2:
            raise fields.refuse("head_dim", "an even size of a head")
        positions = fields.count("max_position_embeddings", defaults["max_position_embeddings"])
        config = DecoderConfig(
            model_type=self.model_type,
            family=self.family,
            vocabulary=fields.count("vocab_size"),
            hidden=hidden,
            dense_intermediate=fields.count("intermediate_size", 1),
            heads=heads,
            kv_heads=kv_heads,
            head_size=head_size,
            positions=positions,
            rotary=read_rotary(fields, defaults, head_size, positions),
            layers=self._layers(),
            epsilon=fields.number("rms_norm_eps", defaults["rms_norm_eps"]),
            attention_bias=self._flag("attention_bias", False),
            mlp_bias=self._flag("mlp_bias", False),
            tied=fields.flag("tie_word_embeddings", False),
            embedding_gain=self._positive("embedding_multiplier"),
            attention_scale=self._positive("attention_multiplier", head_size**-0.5),
            residual_gain=self._positive("residual_multiplier"),
            logit_gain=1 / self._positive("logits_scaling"),
            is_mxfp4=bool(fields.get("quantization_config")),
        )
        self._refuse_the_rest()
        return config


def decoder_config(values: Mapping[str, Any]) -> DecoderConfig:
    whole = {name: family for name, family in FAMILIES.items() if family.is_whole}
    return _Reader(values, whole).decoder()


def read_decoder_config(folder: Path) -> DecoderConfig:
    values = read_json(folder / CONFIG)
    with about(folder / CONFIG):
        return decoder_config(values)


def read_experts_config(folder: Path) -> ExpertsConfig:
    values = read_json(folder / CONFIG)
    with about(folder / CONFIG):
        sparse = {name: family for name, family in FAMILIES.items() if family.experts}
        return _Reader(values, sparse).experts()
