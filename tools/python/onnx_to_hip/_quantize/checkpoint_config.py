"""What a checkpoint's config.json says of its MoE layers."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .layer import Attributes
from .messages import QuantizeError, about, one_of
from .safetensors_files import read_json


@dataclass(frozen=True)
class _Family:
    intermediate_key: str
    norm_topk_prob: bool | None
    """Its default, or None if the family has no such setting and always normalizes."""


# Other families use the same tensor names with other routing, so names alone are not trusted.
_FAMILIES = {
    "gpt_oss": _Family("intermediate_size", None),
    "mixtral": _Family("intermediate_size", None),
    "qwen2_moe": _Family("moe_intermediate_size", False),
    "qwen3_moe": _Family("moe_intermediate_size", False),
    "qwen3_next": _Family("moe_intermediate_size", True),
    "qwen3_5_moe": _Family("moe_intermediate_size", None),
    "qwen3_5_moe_text": _Family("moe_intermediate_size", None),
}
_LARGEST_FLOAT32 = 3.4e38


@dataclass(frozen=True)
class Config:
    is_gpt_oss: bool
    experts: int
    hidden: int
    intermediate: int
    attributes: Attributes


def _refuse(values: dict[str, Any], key: str, expected: str) -> QuantizeError:
    found = json.dumps(values[key]) if key in values else "missing"
    return QuantizeError(f"{key} is {found}; expected {expected}")


def _count(values: dict[str, Any], *spellings: str) -> int:
    key = next((key for key in spellings if key in values), spellings[0])
    value = values.get(key)
    if type(value) is not int or value < 1:
        raise _refuse(values, key, "a positive integer")
    return value


def _number(values: dict[str, Any], key: str, default: float) -> float:
    value = values.get(key, default)
    if type(value) not in (int, float) or not 0 <= value < _LARGEST_FLOAT32:
        raise _refuse(values, key, "a number of 0 or more")
    return float(value)


def _check_not_quantized(values: dict[str, Any], is_gpt_oss: bool) -> None:
    settings = values.get("quantization_config")
    method = settings.get("quant_method") if isinstance(settings, dict) else settings
    if settings and not (is_gpt_oss and method == "mxfp4"):
        raise QuantizeError(
            f"the checkpoint is quantized with {method or 'an unnamed method'}; "
            "expected float weights, or gpt-oss in mxfp4"
        )


def _activation(values: dict[str, Any], is_gpt_oss: bool) -> Attributes:
    attributes: Attributes = {"activation_type": "swiglu", "swiglu_fusion": 1}
    if is_gpt_oss:
        attributes["activation_alpha"] = _number(values, "swiglu_alpha", 1.702)
        attributes["activation_beta"] = 1.0
        attributes["swiglu_limit"] = _number(values, "swiglu_limit", 7.0)
    elif values.get("hidden_act", "silu") not in ("silu", "swish"):
        raise _refuse(values, "hidden_act", '"silu"')
    return attributes


def _routing(values: dict[str, Any], family: _Family, experts: int) -> Attributes:
    k = _count(values, "num_experts_per_tok", "experts_per_token")
    if k > experts:
        raise QuantizeError(f"each token is to use {k} experts; expected at most {experts}")
    normalize = family.norm_topk_prob is None or values.get("norm_topk_prob", family.norm_topk_prob)
    if normalize not in (True, False):
        raise _refuse(values, "norm_topk_prob", "true or false")
    return {"k": k, "normalize_routing_weights": int(normalize)}


def read_config(path: Path) -> Config:
    values = read_json(path)
    with about(path):
        family = _FAMILIES.get(str(values.get("model_type")))
        if family is None:
            raise _refuse(values, "model_type", one_of(_FAMILIES))
        is_gpt_oss = values["model_type"] == "gpt_oss"
        _check_not_quantized(values, is_gpt_oss)
        if isinstance(values.get("text_config"), dict):
            values = values["text_config"]
            _check_not_quantized(values, is_gpt_oss)
        experts = _count(values, "num_local_experts", "num_experts")
        return Config(
            is_gpt_oss,
            experts,
            _count(values, "hidden_size"),
            _count(values, family.intermediate_key),
            _activation(values, is_gpt_oss) | _routing(values, family, experts),
        )
