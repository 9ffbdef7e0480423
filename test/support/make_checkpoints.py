"""Write the tiny random checkpoints in checkpoints/, which the tests of qmoe-quantize read.

Each holds only its MoE blocks, and beside them in layer.npz what transformers computes for the
last one. This needs `pip install torch transformers`; the tests do not.
"""

import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

FOLDER = Path(__file__).parent / "checkpoints"
TOKENS = 16
SMALL_DECODER = {
    "vocab_size": 8,
    "hidden_size": 32,
    "intermediate_size": 24,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "num_experts_per_tok": 2,
    "pad_token_id": None,
    "bos_token_id": None,
    "eos_token_id": None,
}
# A square FC2, as in the real one, hides a missing transpose from any check of shapes.
GPT_OSS = {"num_local_experts": 4, "intermediate_size": 32, "swiglu_limit": 3.0}
MIXTRAL = {"num_local_experts": 4}
QWEN = {"num_experts": 4, "moe_intermediate_size": 24, "intermediate_size": 8}
SHARED = {"shared_expert_intermediate_size": 8}
FUSED = {"save_original_format": False}


@dataclass
class Recipe:
    model_type: str
    config: dict[str, Any]
    saving: dict[str, Any] = field(default_factory=dict)
    mxfp4: bool = False


RECIPES = {
    "gpt-oss": Recipe("gpt_oss", GPT_OSS),
    "gpt-oss-mxfp4": Recipe("gpt_oss", GPT_OSS | {"hidden_size": 64}, mxfp4=True),
    "mixtral": Recipe("mixtral", MIXTRAL | {"num_hidden_layers": 2}),
    "mixtral-fused": Recipe("mixtral", MIXTRAL, FUSED),
    "qwen2": Recipe(
        "qwen2_moe", QWEN | SHARED | {"num_hidden_layers": 2, "decoder_sparse_step": 2}
    ),
    "qwen3-sharded": Recipe(
        "qwen3_moe", QWEN | {"norm_topk_prob": True}, {"max_shard_size": "12KB"}
    ),
    "qwen3-fused": Recipe("qwen3_moe", QWEN | {"norm_topk_prob": False}, FUSED),
    "qwen3-next": Recipe("qwen3_next", QWEN | SHARED),
    "qwen3.5": Recipe("qwen3_5_moe", QWEN | SHARED, FUSED),
}


def build_model(recipe: Recipe) -> Any:
    settings = SMALL_DECODER | recipe.config
    if recipe.model_type == "qwen3_5_moe":
        vision = {"depth": 1, "hidden_size": 16, "intermediate_size": 8, "num_heads": 2}
        config = transformers.Qwen3_5MoeConfig(text_config=settings, vision_config=vision)
        return transformers.Qwen3_5MoeForConditionalGeneration(config)
    config = transformers.AutoConfig.for_model(recipe.model_type, **settings)
    return transformers.AutoModelForCausalLM.from_config(config)


def replace_with_mxfp4(weights: dict[str, Any]) -> None:
    """Draws codes and exponents, and gives the model what transformers decodes them to."""
    for name in [name for name in weights if name.endswith("_proj")]:
        parameter = weights.pop(name)
        experts, columns, rows = parameter.shape
        blocks = torch.randint(256, (experts, rows, columns // 32, 16), dtype=torch.uint8)
        scales = torch.randint(122, 125, blocks.shape[:-1], dtype=torch.uint8)
        parameter.copy_(convert_moe_packed_tensors(blocks, scales))
        weights |= {f"{name}_blocks": blocks, f"{name}_scales": scales}


def run_last_block(model: Any) -> dict[str, Any]:
    block = model.get_decoder().layers[-1].mlp
    router = block.router if hasattr(block, "router") else block.gate
    x = (2 * torch.randn(TOKENS, router.weight.shape[1])).bfloat16().float()
    logits = []
    router.register_forward_hook(lambda _module, _inputs, outputs: logits.append(outputs[0]))
    if hasattr(block, "shared_expert"):
        block.shared_expert.register_forward_hook(lambda _module, _inputs, output: 0 * output)
    result = block(x[None])
    y = result[0] if isinstance(result, tuple) else result
    return {"input": x.numpy(), "router_probs": logits[0].numpy(), "y": y[0].numpy()}


def write_checkpoint(folder: Path, recipe: Recipe) -> None:
    torch.manual_seed(0)
    model = build_model(recipe).bfloat16().eval()
    weights = {name: value for name, value in model.state_dict().items() if ".mlp." in name}
    for value in weights.values():
        value.normal_(0, 0.15)
    if recipe.mxfp4:
        replace_with_mxfp4(weights)
        model.config.quantization_config = {"quant_method": "mxfp4"}
    model.save_pretrained(folder, state_dict=weights, **recipe.saving)
    (folder / "generation_config.json").unlink()
    np.savez(folder / "layer.npz", **run_last_block(model.float()))


def main() -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    with torch.no_grad():
        for name, recipe in RECIPES.items():
            write_checkpoint(FOLDER / name, recipe)


if __name__ == "__main__":
    main()
