"""The model families, by their model_type in config.json.

Other families use the same tensor names with other mathematics, so names alone are never trusted.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from .fields import Fields

FULL, WINDOWED = "full_attention", "sliding_attention"
DELTA_RULE, CONVOLUTION = "linear_attention", "conv"


@dataclass(frozen=True)
class Family:
    """What differs from Llama: RMS norms before rotary attention and before a SwiGLU block."""

    fields: Mapping[str, object] = field(default_factory=dict)
    """The optional fields of config.json that it has, with the defaults of transformers.

    They give the multipliers, biases, windows and shared experts. Without norm_topk_prob, the
    routing weights add up to 1. With swiglu_limit, the activation is gpt-oss's. With kv_lora_rank,
    keys and values come from a narrow vector.
    """
    fixed: Mapping[str, tuple[object, ...]] = field(default_factory=dict)
    """Fields that may only have these values."""
    names: Mapping[str, str] = field(default_factory=dict)
    """Its words for Llama's in the names of tensors."""

    norm: Literal["rms", "rms_from_one", "layer"] = "rms"
    """The second stores each gain less 1."""
    sandwich: bool = False
    """As in Gemma: results and values have norms too, and the experts stand beside an MLP."""
    activation: Literal["swiglu", "geglu"] = "swiglu"

    other_layers: str = WINDOWED
    """What layer_types may name beside full attention."""
    is_full: Callable[[int, Fields], bool] | None = None
    """By a layer's number, where layer_types is absent. Without it, all layers are alike."""
    head_norms: bool = False
    """Each head's query and key is normalized."""
    output_bias: bool = True
    """attention_bias holds for the output's matrix too."""
    gated_attention: bool = False
    """Each head's query is followed by a gate for its result."""
    sinks: bool = False
    longrope: bool = False

    experts: tuple[tuple[str, ...], ...] = ()
    """Each spelling of their tensors below a layer: gate and up, in one or two, then down."""
    expert_size: str = "intermediate_size"
    transposed_experts: bool = False
    """They are [columns, rows], gate and up alternate, and they and the router have biases."""
    routers: tuple[str, ...] = ("mlp.gate",)
    routing: Literal["softmax", "sigmoid", "sparse_mixer"] = "softmax"
    choice_bias: str | None = None
    """The tensor that is added to the scores to choose experts, but not to weigh them."""
    routing_epsilon: float = 0
    """It is added to the sum that normalizes the routing weights."""
    is_whole: bool = True
    """Otherwise only its experts are known."""


def _each_expert(block: str, *projections: str) -> tuple[str, ...]:
    return tuple(f"{block}experts.{{}}.{projection}.weight" for projection in projections)


def _all_experts(block: str) -> tuple[str, ...]:
    return f"{block}experts.gate_up_proj", f"{block}experts.down_proj"


def _both_spellings(block: str) -> tuple[tuple[str, ...], ...]:
    return _each_expert(block, "gate_proj", "up_proj", "down_proj"), _all_experts(block)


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
_MIXTRAL = Family(
    fields={
        "rms_norm_eps": 1e-5,
        "rope_theta": 1e6,
        "max_position_embeddings": 131_072,
        "sliding_window": None,
    },
    experts=(_each_expert("block_sparse_moe.", "w1", "w3", "w2"), _all_experts("mlp.")),
    routers=("block_sparse_moe.gate", "mlp.gate", "mlp.router"),
)
_FINE_EXPERTS = Family(experts=_both_spellings("mlp."), expert_size="moe_intermediate_size")

_QWEN = _LLAMA | {"max_position_embeddings": 32_768}
_QWEN_WINDOW = {"use_sliding_window": False, "sliding_window": 4096, "max_window_layers": 28}
_QWEN_EXPERTS = {"norm_topk_prob": False, "decoder_sparse_step": 1, "mlp_only_layers": []}
_QWEN3_5 = Family(
    fields={
        **_QWEN,
        "head_dim": 256,
        "partial_rotary_factor": 0.25,
        "mrope_section": None,
        "full_attention_interval": 4,
        "linear_conv_kernel_dim": 4,
        "linear_key_head_dim": 128,
        "linear_value_head_dim": 128,
        "linear_num_key_heads": 16,
        "linear_num_value_heads": 32,
    },
    fixed={"attn_output_gate": (True,), "output_gate_type": ("swish", "silu")},
    norm="rms_from_one",
    other_layers=DELTA_RULE,
    is_full=lambda number, fields: (number + 1) % fields.count("full_attention_interval") == 0,
    head_norms=True,
    gated_attention=True,
)
_QWEN3_5_MOE = replace(
    _QWEN3_5,
    fields={**_QWEN3_5.fields, "shared_expert_intermediate_size": 512},
    experts=_FINE_EXPERTS.experts,
    expert_size=_FINE_EXPERTS.expert_size,
)

_GEMMA4 = Family(
    fields={
        **_LLAMA,
        "max_position_embeddings": 131_072,
        "rope_parameters": {
            WINDOWED: {"rope_theta": 1e4},
            FULL: {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e6},
        },
        "tie_word_embeddings": True,
        "head_dim": 256,
        "global_head_dim": 512,
        "sliding_window": 512,
        "attention_k_eq_v": False,
        "num_kv_shared_layers": 0,
        "use_double_wide_mlp": False,
        "enable_moe_block": False,
        "final_logit_softcapping": 0,
        "hidden_size_per_layer_input": 256,
    },
    fixed={
        "hidden_activation": ("gelu_pytorch_tanh",),
        "hidden_size_per_layer_input": (0,),
        "use_bidirectional_attention": ("vision",),
    },
    sandwich=True,
    activation="geglu",
    is_full=lambda number, _: number % 6 == 5,
    head_norms=True,
    experts=_both_spellings(""),
    expert_size="moe_intermediate_size",
    routers=("router.proj",),
)

_DEEPSEEK = replace(
    _FINE_EXPERTS,
    fields={**_LLAMA, "norm_topk_prob": True, "n_shared_experts": 1, "num_nextn_predict_layers": 1},
    fixed={"scoring_func": ("sigmoid",), "topk_method": ("noaux_tc",), "moe_layer_freq": (1,)},
    routing="sigmoid",
    choice_bias="mlp.gate.e_score_correction_bias",
)

FAMILIES = {
    "deepseek_v3": replace(
        _DEEPSEEK,
        fields={
            **_DEEPSEEK.fields,
            "max_position_embeddings": 4096,
            "first_k_dense_replace": 3,
            "routed_scaling_factor": 2.5,
            "n_group": 8,
            "topk_group": 4,
            "q_lora_rank": 1536,
            "kv_lora_rank": 512,
            "qk_rope_head_dim": 64,
            "qk_nope_head_dim": 128,
            "v_head_dim": 128,
            "rope_interleave": True,
        },
    ),
    "gemma4": _GEMMA4,
    "gemma4_text": _GEMMA4,
    "glm4_moe": replace(
        _DEEPSEEK,
        fields={
            **_DEEPSEEK.fields,
            "rms_norm_eps": 1e-5,
            "max_position_embeddings": 131_072,
            "partial_rotary_factor": 0.5,
            "use_qk_norm": False,
            "first_k_dense_replace": 1,
            "routed_scaling_factor": 1,
            "n_group": 1,
            "topk_group": 1,
        },
        output_bias=False,
    ),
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
            "swiglu_alpha": 1.702,
            "swiglu_limit": 7,
        },
        is_full=lambda number, _: number % 2 == 1,
        sinks=True,
        experts=(_all_experts("mlp."),),
        routers=("mlp.router",),
        transposed_experts=True,
    ),
    "granitemoe": Family(
        fields=_LLAMA | dict.fromkeys(_MULTIPLIERS, 1),
        experts=(
            ("block_sparse_moe.input_linear.weight", "block_sparse_moe.output_linear.weight"),
            *_both_spellings("block_sparse_moe."),
        ),
        routers=("block_sparse_moe.router.layer", "block_sparse_moe.router"),
    ),
    "lfm2_moe": Family(
        fields={
            "norm_eps": 1e-5,
            "rope_theta": 1e6,
            "max_position_embeddings": 128_000,
            "tie_word_embeddings": True,
            "tie_embedding": None,
            "conv_L_cache": 3,
            "conv_bias": False,
            "num_dense_layers": 2,
            "use_expert_bias": True,
            "norm_topk_prob": True,
            "routed_scaling_factor": 1,
        },
        names={
            "input_layernorm": "operator_norm",
            "post_attention_layernorm": "ffn_norm",
            "norm": "embedding_norm",
            "o_proj": "out_proj",
            "q_norm": "q_layernorm",
            "k_norm": "k_layernorm",
            "mlp": "feed_forward",
            "gate_proj": "w1",
            "up_proj": "w3",
            "down_proj": "w2",
        },
        other_layers=CONVOLUTION,
        is_full=lambda *_: True,
        head_norms=True,
        experts=(_each_expert("feed_forward.", "w1", "w3", "w2"), _all_experts("feed_forward.")),
        expert_size="moe_intermediate_size",
        routers=("feed_forward.gate",),
        routing="sigmoid",
        choice_bias="feed_forward.expert_bias",
        routing_epsilon=1e-6,
    ),
    "llama": Family(fields=_LLAMA | {"mlp_bias": False}),
    "mixtral": _MIXTRAL,
    "phimoe": replace(
        _MIXTRAL,
        fields={**_MIXTRAL.fields, "attention_bias": False, "lm_head_bias": False},
        # The noise is for training, but it also says how near a rival must be to count.
        fixed={"router_jitter_noise": (0.01,), "num_experts_per_tok": (2,)},
        norm="layer",
        longrope=True,
        routing="sparse_mixer",
    ),
    "qwen2_moe": replace(
        _FINE_EXPERTS,
        fields={
            "rms_norm_eps": 1e-6,
            "rope_theta": 1e4,
            "max_position_embeddings": 32_768,
            "qkv_bias": True,
            "shared_expert_intermediate_size": 5632,
            **_QWEN_WINDOW,
            **_QWEN_EXPERTS,
        },
        is_full=lambda number, fields: (
            number % 2 == 1 or number >= fields.whole("max_window_layers")
        ),
        output_bias=False,
    ),
    "qwen3": Family(
        fields={**_QWEN, **_QWEN_WINDOW, "head_dim": 128},
        is_full=lambda number, fields: number < fields.whole("max_window_layers"),
        head_norms=True,
    ),
    "qwen3_5": _QWEN3_5,
    "qwen3_5_text": _QWEN3_5,
    "qwen3_5_moe": _QWEN3_5_MOE,
    "qwen3_5_moe_text": _QWEN3_5_MOE,
    "qwen3_moe": replace(
        _FINE_EXPERTS, fields={**_QWEN, **_QWEN_WINDOW, **_QWEN_EXPERTS}, head_norms=True
    ),
    "qwen3_next": replace(_FINE_EXPERTS, fields={"norm_topk_prob": True}, is_whole=False),
}
