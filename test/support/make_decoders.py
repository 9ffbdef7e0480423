"""Write what transformers makes of whole models, for the tests of converting them.

decoders/ gets tiny random checkpoints with their logits, and trained/ the tokens and predictions
of real models. Name recipes or models to write only those. This needs
`pip install torch transformers`; the tests do not.
"""

import json
import shutil
import sys
from datetime import datetime
from pathlib import Path
from unittest import mock

import numpy as np
import torch
import transformers

from make_checkpoints import FUSED, Recipe, replace_with_mxfp4

HERE = Path(__file__).parent
TOKENS = 24
TINY = {
    "vocab_size": 272,
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "max_position_embeddings": 256,
    "rms_norm_eps": 0.01,  # Large enough to show.
    "bos_token_id": 0,
    "eos_token_id": 1,
}
EXPERTS = {"num_local_experts": 4, "num_experts_per_tok": 2, "intermediate_size": 32}
GRANITE = EXPERTS | {
    "embedding_multiplier": 3.0,
    "attention_multiplier": 0.17,
    "residual_multiplier": 0.7,
    "logits_scaling": 0.6,
}
QWEN = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
GPT_OSS = EXPERTS | {"sliding_window": 7, "swiglu_limit": 1.5}
TIED = {"tie_word_embeddings": True}


def rope(kind, **parameters):
    return {"rope_parameters": {"rope_type": kind, "rope_theta": 100.0, **parameters}}


STRETCHED = {"factor": 4.0, "original_max_position_embeddings": 64}
QWEN_WINDOW = {"use_sliding_window": True, "sliding_window": 5, "max_window_layers": 1}
QWEN3_5 = {
    "head_dim": 32,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "layer_types": ["linear_attention", "full_attention"],
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 32,
    "linear_value_head_dim": 16,
} | rope("default", partial_rotary_factor=0.5, mrope_section=[3, 3, 2], mrope_interleaved=True)
SHARED = {"shared_expert_intermediate_size": 48}
GEMMA = {
    "num_attention_heads": 2,
    "intermediate_size": 32,
    "layer_types": ["sliding_attention", "full_attention"],
    "sliding_window": 7,
    "global_head_dim": 32,
    "hidden_size_per_layer_input": 0,
    "final_logit_softcapping": 4.0,
}
GEMMA_BORROWING = {
    "num_hidden_layers": 4,
    "layer_types": 2 * GEMMA["layer_types"],
    "num_kv_shared_layers": 2,
    "use_double_wide_mlp": True,
}
GEMMA_EXPERTS = {
    "enable_moe_block": True,
    "num_experts": 4,
    "top_k_experts": 2,
    "moe_intermediate_size": 32,
    "attention_k_eq_v": True,
    "num_global_key_value_heads": 1,
}
LONGROPE = rope(
    "longrope",
    short_factor=[1 + pair / 4 for pair in range(8)],
    long_factor=[2.0 + pair for pair in range(8)],
    short_mscale=1.1,
    long_mscale=1.3,
    original_max_position_embeddings=64,
)
GROUPED = {
    "n_routed_experts": 12,
    "num_experts_per_tok": 3,
    "moe_intermediate_size": 16,
    "first_k_dense_replace": 1,
    "routed_scaling_factor": 1.7,
    "n_group": 4,
    "topk_group": 2,
}
LATENT = {
    "num_key_value_heads": 4,
    "q_lora_rank": 48,
    "kv_lora_rank": 32,
    "qk_rope_head_dim": 16,
    "qk_nope_head_dim": 32,
    "v_head_dim": 16,
}
UNGROUPED = GROUPED | {"n_routed_experts": 4, "n_group": 1, "topk_group": 1}
# The least of what sees, in the families that are published with it.
EYE = {"hidden_size": 8, "intermediate_size": 8, "patch_size": 2}
VISION = {
    "qwen3_5_moe": EYE
    | {"depth": 1, "num_heads": 1, "out_hidden_size": 32, "num_position_embeddings": 4},
    "gemma4": EYE
    | dict.fromkeys(("num_hidden_layers", "num_attention_heads", "num_key_value_heads"), 1)
    | {"head_dim": 8, "position_embedding_size": 4},
}
RECIPES = {
    "granitemoe": Recipe("granitemoe", GRANITE | TIED),
    "granitemoe-fused": Recipe("granitemoe", GRANITE | {"attention_bias": True}, FUSED),
    "llama": Recipe(
        "llama",
        {"attention_bias": True, "mlp_bias": True, "intermediate_size": 40}
        | rope("llama3", low_freq_factor=1.0, high_freq_factor=4.0, **STRETCHED),
    ),
    "llama-tied": Recipe("llama", TIED | rope("linear", factor=3.0)),
    "mixtral": Recipe("mixtral", EXPERTS | {"sliding_window": 9} | rope("dynamic", factor=2.0)),
    "qwen3_moe": Recipe(
        "qwen3_moe",
        QWEN | {"norm_topk_prob": True, "mlp_only_layers": [1]} | rope("yarn", **STRETCHED),
        {"max_shard_size": "40KB"},
    ),
    "qwen3_moe-fused": Recipe(
        "qwen3_moe",
        QWEN
        | {"decoder_sparse_step": 2, "use_sliding_window": True, "sliding_window": 5}
        | rope("yarn", mscale=2.0, mscale_all_dim=0.5, beta_fast=4.0, **STRETCHED),
        FUSED,
    ),
    "gpt_oss": Recipe("gpt_oss", GPT_OSS | rope("yarn", truncate=False, **STRETCHED)),
    "gpt_oss-mxfp4": Recipe(
        "gpt_oss", GPT_OSS | {"intermediate_size": 64, "max_position_embeddings": 2**17}, mxfp4=True
    ),
    "qwen3": Recipe("qwen3", QWEN_WINDOW | TIED),
    "qwen3_5_moe": Recipe("qwen3_5_moe", QWEN3_5 | QWEN | SHARED, FUSED),
    "qwen3_5_text": Recipe("qwen3_5_text", QWEN3_5 | TIED | {"attention_bias": True}),
    "gemma4": Recipe("gemma4", GEMMA | GEMMA_EXPERTS),
    "gemma4_text": Recipe("gemma4_text", GEMMA | GEMMA_BORROWING),
    "lfm2_moe": Recipe(
        "lfm2_moe",
        QWEN
        | {"num_hidden_layers": 3, "layer_types": ["conv", "full_attention", "conv"]}
        | {"num_dense_layers": 1, "conv_bias": True, "routed_scaling_factor": 1.3}
        | {"norm_eps": 0.01, "rms_norm_eps": None},
    ),
    "qwen2_moe": Recipe("qwen2_moe", QWEN | SHARED | QWEN_WINDOW),
    "phimoe": Recipe("phimoe", EXPERTS | LONGROPE | {"attention_bias": True, "lm_head_bias": True}),
    "glm4_moe": Recipe(
        "glm4_moe",
        UNGROUPED
        | {"head_dim": 32, "use_qk_norm": True, "attention_bias": True, "n_shared_experts": 2},
    ),
    "deepseek_v3": Recipe(
        "deepseek_v3",
        GROUPED | LATENT | rope("yarn", mscale=1.0, mscale_all_dim=0.7, **STRETCHED),
    ),
    "deepseek_v3-fused": Recipe(
        "deepseek_v3",
        UNGROUPED
        | LATENT
        | {"q_lora_rank": None, "rope_interleave": False}
        | {"attention_bias": True, "norm_topk_prob": False},
        FUSED,
    ),
}
TRAINED = ("ibm-granite/granite-3.1-1b-a400m-instruct", "HuggingFaceTB/SmolLM2-135M-Instruct")
CHATS = [
    (None, "Why is the sky blue?"),
    ("Answer in verse.", "What is a GPU?"),
    (None, "  1234.5 + 67 = ?\n\n\tdon't  naïve 模型 😀 {{ x }} "),
]


def on_a_grid(shape):
    """Rows that 4 and 8 bits hold exactly, since each block has both ends of the codes' range."""
    codes = (2.5 * torch.randn(shape)).round().clamp(-7, 7)
    codes[..., 0::16], codes[..., 5::16] = -8, 7
    row = (*shape[:-1], 1)
    return codes * (2 * torch.randint(2, row) - 1) / 2 ** torch.randint(4, 7, row)


def draw_weights(model):
    family = model.config.model_type
    for name, value in model.state_dict().items():
        if name.endswith("bias"):
            value.normal_(0, 0.2)
        elif name.endswith("A_log"):
            value.normal_(-1.5, 1)
        elif "conv" in name and value.ndim == 3:
            value.normal_(0, 0.5)
        elif family.startswith("gemma") and any(
            one in name for one in ("q_norm", "k_norm", "post_")
        ):
            value.normal_(0.5, 0.15)  # Nothing else keeps its attention and its results mild.
        elif value.ndim == 1:
            is_less_one = family.startswith("qwen3_5") and "linear_attn" not in name
            value.normal_(0 if is_less_one else 1, 0.3)
        elif family == "gpt_oss" and name.endswith("_proj"):
            value.copy_(on_a_grid(value.mT.shape).mT)
        else:
            value.copy_(on_a_grid(value.shape))


def shares(router, x, *rest):
    """By token and expert."""
    logits, weights, experts = router.forward(x, *rest)
    return torch.zeros_like(logits).scatter(1, experts, weights)


def is_clear(router, x, *rest):
    """Whether noise a few times that of float16 leaves each token with its experts."""
    plain = shares(router, x, *rest)
    for _ in range(32):
        noisy = shares(router, x * (1 + 0.005 * torch.randn_like(x)), *rest)
        if ((noisy == 0) != (plain == 0)).any() or (noisy - plain).abs().max() > 0.1:
            return False
    return True


def clear_run(model):
    """Ids on which no router meets a near-tie, and their logits."""
    routed = []
    for module in model.modules():
        if "Router" in type(module).__name__:
            module.register_forward_hook(lambda router, given, _: routed.append((router, *given)))
    while True:
        routed.clear()
        ids = torch.randint(2, 256, (1, TOKENS))
        logits = model(ids, use_cache=False).logits[0]
        # The sparse mixer weighs an expert below 1 only if it has a close rival.
        shows_routing = not routed or any(shares(*one).frac().any() for one in routed)
        if shows_routing and all(is_clear(*one) for one in routed):
            return {"ids": ids[0].numpy(), "logits": logits.numpy()}


def build_model(recipe):
    torch.manual_seed(0)
    settings, kind = TINY | recipe.config, transformers.AutoModelForCausalLM
    if recipe.model_type in VISION:
        settings = {"text_config": settings, "vision_config": VISION[recipe.model_type]}
        kind = transformers.AutoModelForImageTextToText
    config = transformers.AutoConfig.for_model(recipe.model_type, **settings)
    model = kind.from_config(config, dtype=torch.bfloat16).eval()
    draw_weights(model)
    return model


def widened(model):
    """Gemma's gain on the embedding would stay rounded to bfloat16."""
    for module in model.float().modules():
        if hasattr(module, "scalar_embed_scale"):
            module.embed_scale.fill_(module.scalar_embed_scale)
    return model


def write_tiny(folder, recipe):
    shutil.rmtree(folder, ignore_errors=True)
    model = build_model(recipe)
    weights = model.state_dict()
    if recipe.mxfp4:
        replace_with_mxfp4(weights)
        model.config.quantization_config = {"quant_method": "mxfp4"}
    model.save_pretrained(folder, state_dict=weights, **recipe.saving)
    np.savez(folder / "run.npz", **clear_run(widened(model)))


def write_trained(name):
    # In version 5, AutoTokenizer drops the rule for digits that SmolLM2's tokenizer.json has.
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(name)
    chats = []
    with mock.patch("transformers.utils.chat_template_utils.datetime") as clock:
        clock.now.return_value = datetime(2025, 1, 2)
        for system, prompt in CHATS:
            messages = [{"role": "system", "content": system}] * bool(system)
            messages.append({"role": "user", "content": prompt})
            ids = tokenizer.apply_chat_template(messages, add_generation_prompt=True).input_ids
            chats.append({"system": system, "prompt": prompt, "ids": ids})
    stem = f"{HERE}/trained/{name.partition('/')[2]}"
    Path(f"{stem}.json").write_text("[\n" + ",\n".join(map(json.dumps, chats)) + "\n]\n")

    ids = tokenizer((HERE / "trained/prose.txt").read_text()).input_ids[:256]
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    logits, best = model(torch.tensor([ids])).logits[0].topk(4)
    np.savez(f"{stem}.npz", ids=ids, best=best.int().numpy(), logits=logits.numpy())


def main():
    with torch.no_grad():
        for name in sys.argv[1:] or (*RECIPES, *TRAINED):
            if name in RECIPES:
                write_tiny(HERE / "decoders" / name, RECIPES[name])
            else:
                write_trained(name)


if __name__ == "__main__":
    main()
