"""The model families, by their model_type in config.json.

Other families use the same tensor names with other mathematics, so names alone are never trusted.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Family:
    """What differs from Llama: RMS norms before rotary attention and before a SwiGLU block."""

    fields: Mapping[str, object] = field(default_factory=dict)
    """The optional fields of config.json that it has, with the defaults of transformers.

    They give the multipliers, biases and windows. Without norm_topk_prob, the routing weights are
    a softmax over the chosen experts. With swiglu_limit, the activation is gpt-oss's.
    """
    experts: tuple[tuple[str, ...], ...] = ()
    """Each spelling of their tensors below a layer: gate and up, in one or two, then down."""
    routers: tuple[str, ...] = ("mlp.gate",)
    expert_size: str = "intermediate_size"
    transposed_experts: bool = False
    """They are [columns, rows], gate and up alternate, and they and the router have biases."""
    head_norms: bool = False
    """Each head's query and key is normalized."""
    sinks: bool = False
    is_whole: bool = True
    """Otherwise only its experts are known."""


def _each_expert(block: str, *projections: str) -> tuple[str, ...]:
    return tuple(f"{block}.experts.{{}}.{projection}.weight" for projection in projections)


def _all_experts(block: str) -> tuple[str, ...]:
    return f"{block}.experts.gate_up_proj", f"{block}.experts.down_proj"


_LLAMA = {
    "rms_norm_eps": 1e-6,
    "rope_theta": 1e4,
    "max_position_embeddings": 2048,
    "attention_bias": False,
}
_MULTIPLIERS = (
    "embedding_multiplier",
    "attention_multiplier",
    "residual_multiplier",
    "logits_scaling",
)
_QWEN = Family(
    fields={"norm_topk_prob": False},
    experts=(_each_expert("mlp", "gate_proj", "up_proj", "down_proj"), _all_experts("mlp")),
    expert_size="moe_intermediate_size",
    is_whole=False,
)

FAMILIES = {
    "gpt_oss": Family(
        fields={
            "rms_norm_eps": 1e-5,
            "rope_theta": 150_000,
            "rope_parameters": {
                "rope_type": "yarn",
                "factor": 32,
                "original_max_position_embeddings": 4096,
                "truncate": False,
            },
            "max_position_embeddings": 131_072,
            "attention_bias": True,
            "sliding_window": 128,
            "layer_types": None,
            "swiglu_alpha": 1.702,
            "swiglu_limit": 7,
        },
        experts=(_all_experts("mlp"),),
        routers=("mlp.router",),
        transposed_experts=True,
        sinks=True,
    ),
    "granitemoe": Family(
        fields=_LLAMA | dict.fromkeys(_MULTIPLIERS, 1),
        experts=(
            ("block_sparse_moe.input_linear.weight", "block_sparse_moe.output_linear.weight"),
            _all_experts("block_sparse_moe"),
        ),
        routers=("block_sparse_moe.router.layer", "block_sparse_moe.router"),
    ),
    "llama": Family(fields=_LLAMA | {"mlp_bias": False}),
    "mixtral": Family(
        fields={
            "rms_norm_eps": 1e-5,
            "rope_theta": 1e6,
            "max_position_embeddings": 131_072,
            "sliding_window": None,
        },
        experts=(_each_expert("block_sparse_moe", "w1", "w3", "w2"), _all_experts("mlp")),
        routers=("block_sparse_moe.gate", "mlp.gate"),
    ),
    "qwen3_moe": replace(
        _QWEN,
        fields={
            **_LLAMA,
            "max_position_embeddings": 32_768,
            "norm_topk_prob": False,
            "use_sliding_window": False,
            "sliding_window": 4096,
            "decoder_sparse_step": 1,
            "mlp_only_layers": None,
        },
        head_norms=True,
        is_whole=True,
    ),
    "qwen2_moe": _QWEN,
    "qwen3_next": replace(_QWEN, fields={"norm_topk_prob": True}),
    "qwen3_5_moe": replace(_QWEN, fields={}),
    "qwen3_5_moe_text": replace(_QWEN, fields={}),
}
