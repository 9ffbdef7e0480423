"""Write what transformers makes of whole models, for the tests of converting them.

decoders/ gets tiny random checkpoints with their logits, and trained/ the tokens and predictions
of real models. This needs `pip install torch transformers`; the tests do not.
"""

import json
import shutil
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
    for name, value in model.named_parameters():
        if "norm" in name or "sinks" in name:
            value.normal_(1, 0.3)
        elif name.endswith("bias"):
            value.normal_(0, 0.2)
        elif model.config.model_type == "gpt_oss" and name.endswith("_proj"):
            value.copy_(on_a_grid(value.mT.shape).mT)
        else:
            value.copy_(on_a_grid(value.shape))


def clear_run(model):
    """Ids on which no router meets a near-tie, and their logits."""
    routed = []
    for module in model.modules():
        if "Router" in type(module).__name__:
            module.register_forward_hook(lambda _module, _inputs, out: routed.append(out[0]))
    while True:
        routed.clear()
        ids = torch.randint(2, 256, (1, TOKENS))
        logits = model(ids).logits[0]
        if all((-r.sort(descending=True)[0].diff()[:, 1] > 0.03 * r.std()).all() for r in routed):
            return {"ids": ids[0].numpy(), "logits": logits.numpy()}


def write_tiny(folder, recipe):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(recipe.model_type, **TINY | recipe.config)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
    draw_weights(model)
    weights = model.state_dict()
    if recipe.mxfp4:
        replace_with_mxfp4(weights)
        model.config.quantization_config = {"quant_method": "mxfp4"}
    model.save_pretrained(folder, state_dict=weights, **recipe.saving)
    np.savez(folder / "run.npz", **clear_run(model.float()))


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
    shutil.rmtree(HERE / "decoders", ignore_errors=True)
    with torch.no_grad():
        for name, recipe in RECIPES.items():
            write_tiny(HERE / "decoders" / name, recipe)
        for name in TRAINED:
            write_trained(name)


if __name__ == "__main__":
    main()
