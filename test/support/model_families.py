"""The families that are tested whole against transformers, and so the README's table of models."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tested:
    model_types: tuple[str, ...]
    such_as: str
    tiny: tuple[str, ...]
    """Its checkpoints in decoders/."""
    trained: str = ""
    """The model that test_trained_models.py has."""
    exports: tuple[str, ...] = ()
    """Those in exports/, by onnxruntime-genai's builder."""
    refused_by: str = ""
    """What does not run our conversion."""


RUNTIME, GENAI = "ONNX Runtime", "onnxruntime-genai"
FAMILIES = [
    Tested(
        ("qwen3_5_moe", "qwen3_5_moe_text"),
        "Qwen3.5 and 3.6 35B-A3B",
        ("qwen3_5_moe",),
        exports=("qwen3_5_moe", "qwen3_5_moe-cuda"),
    ),
    Tested(("qwen3_5", "qwen3_5_text"), "Qwen3.5-9B", ("qwen3_5_text",)),
    Tested(("qwen3_moe",), "Qwen3-30B-A3B", ("qwen3_moe", "qwen3_moe-fused")),
    Tested(("qwen3",), "Qwen3-8B", ("qwen3",), exports=("qwen3",)),
    Tested(("qwen2_moe",), "Qwen1.5-MoE-A2.7B", ("qwen2_moe",)),
    Tested(("gemma4",), "Gemma 4 26B-A4B", ("gemma4",), exports=("gemma4",), refused_by=RUNTIME),
    Tested(("gemma4_text",), "Gemma 4's text decoders", ("gemma4_text",)),
    Tested(("gpt_oss",), "gpt-oss-20b and 120b", ("gpt_oss-mxfp4", "gpt_oss")),
    Tested(("lfm2_moe",), "LFM2-8B-A1B", ("lfm2_moe",), exports=("lfm2_moe",)),
    Tested(("phimoe",), "Phi-3.5-MoE", ("phimoe",), refused_by=RUNTIME),
    Tested(("glm4_moe",), "GLM-4.5-Air", ("glm4_moe",)),
    Tested(("deepseek_v3",), "DeepSeek-V3", ("deepseek_v3", "deepseek_v3-fused"), refused_by=GENAI),
    Tested(("mixtral",), "Mixtral-8x7B", ("mixtral",)),
    Tested(
        ("granitemoe",),
        "Granite 3.1 MoE",
        ("granitemoe", "granitemoe-fused"),
        "Granite 3.1 1B-A400M",
    ),
    Tested(("llama",), "SmolLM2, Llama 2 and 3", ("llama", "llama-tied"), "SmolLM2-135M"),
]
TINY = {name: family for family in FAMILIES for name in family.tiny}
