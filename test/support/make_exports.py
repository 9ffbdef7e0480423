"""Write exports/, where onnxruntime-genai's builder and mobius have converted from decoders/.

Name one export. This needs `pip install torch transformers onnxruntime-genai onnx-ir mobius-onnx`,
and for Gemma 4 the builder needs transformers 5.10; the tests do not.
"""

import contextlib
import json
import runpy
import shutil
import sys
import tempfile
from pathlib import Path

import torch  # noqa: F401  Its C++ library must be loaded before ONNX Runtime's.

# isort: split
import onnxruntime_genai.models

HERE = Path(__file__).parent
WHOLE = "exclude_embeds=false"
# The checkpoint, the provider and the builder's options. Without a provider, mobius converts.
EXPORTS = {
    "qwen3": ("qwen3", "cpu"),
    "qwen3-fp16-dml": ("qwen3", "dml"),
    "qwen3-graph-qdq": (
        "qwen3",
        "webgpu",
        "enable_webgpu_graph=true",
        "use_qdq=true",
        "shared_embeddings=false",  # Or the builder names a weight that it does not write.
    ),
    "qwen3-mobius": ("qwen3", None),
    "qwen3-fp16-paged": ("qwen3", "cuda", "use_paged_attention=true", "prune_lm_head=true"),
    "qwen3_5_moe": ("qwen3_5_moe", "cpu", WHOLE),
    "qwen3_5_moe-cuda": (
        "qwen3_5_moe",
        "cuda",
        WHOLE,
        "linear_attn_op=gated_delta_net",
        "qmoe_weights_prepacked=0",
    ),
    "gemma4": ("gemma4", "webgpu", WHOLE),
    "lfm2_moe": ("lfm2_moe", "cpu"),
}
KEPT = ("model.onnx", "model.onnx.data", "genai_config.json")


def prepare(source):
    """The builder wants a tokenizer, and Gemma's heads as transformers 5.10 spells them."""
    vocabulary = {"type": "WordLevel", "vocab": {"a": 0, "b": 1}, "unk_token": "a"}
    tokenizer = {"version": "1.0", "added_tokens": [], "model": vocabulary}
    (source / "tokenizer.json").write_text(json.dumps(tokenizer))
    settings = {"tokenizer_class": "PreTrainedTokenizerFast"}
    (source / "tokenizer_config.json").write_text(json.dumps(settings))
    config = json.loads((source / "config.json").read_text())
    text = config.get("text_config", config)
    for layer in text.pop("per_layer_config", {}).values():
        text["global_head_dim"] = layer["head_dim"]
        text["num_global_key_value_heads"] = layer["num_key_value_heads"]
    (source / "config.json").write_text(json.dumps(config))


def run_builder(source, scratch, precision, provider, options):
    builder = Path(onnxruntime_genai.models.__file__).with_name("builder.py")
    sys.path.insert(0, str(builder.parent))
    folders = ["-i", source, "-o", scratch / "out", "-c", scratch / "cache"]
    sys.argv[1:] = [*map(str, folders), "-p", precision, "-e", provider]
    sys.argv += ["--extra_options", "hf_token=false", *options]
    runpy.run_path(str(builder), run_name="__main__")


def run_mobius(source, scratch):
    from mobius.__main__ import main

    sys.argv[1:] = ["build", "--config", source.name, "--dtype", "f16", "out"]
    sys.argv += ["--runtime", "ort-genai"]
    with contextlib.chdir(scratch):  # It writes the path into the model.
        main()


def write(name, scratch):
    checkpoint, provider, *options = EXPORTS[name]
    prepare(source := shutil.copytree(HERE / "decoders" / checkpoint, scratch / "in"))
    if provider:
        run_builder(source, scratch, "fp16" if "fp16" in name else "int4", provider, options)
    else:
        run_mobius(source, scratch)
    (HERE / "exports" / name).mkdir(parents=True, exist_ok=True)
    for file in (scratch / "out").iterdir():
        if file.name in KEPT:
            shutil.copy(file, HERE / "exports" / name)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        write(sys.argv[1], Path(folder))
