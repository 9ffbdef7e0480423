"""Write a decoder of a real model's shape with random weights, as qmoe-quantize would convert it.

The folder gets model.onnx, sparse data files, and weights.json, from which fill_weights.py writes
the weights. It needs the onnx_to_hip package, which a build has in lib/python.
"""

import argparse
import json
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx
from onnx import TensorProto, helper

from fill_weights import Entry, Manifest, Values, fill
from onnx_to_hip._checkpoint.config import DecoderConfig, decoder_config
from onnx_to_hip._checkpoint.decoder import arrange
from onnx_to_hip._checkpoint.safetensors_files import SafetensorsFiles
from onnx_to_hip._checkpoint.tensors import FileRange
from onnx_to_hip._quantize.decoder_graph import DecoderGraph
from onnx_to_hip._quantize.genai_config import genai_config
from onnx_to_hip._quantize.recipe import Format, Recipe
from onnx_to_hip._quantize.weights import Weights, tensor_bytes
from onnx_to_hip._types import ACTIVATION_TYPES, DType, named_type

MANIFEST = "weights.json"
MODELS: dict[str, dict[str, Any]] = {
    "gpt-oss-20b": {
        "model_type": "gpt_oss",
        "vocab_size": 201088,
        "hidden_size": 2880,
        "intermediate_size": 2880,
        "num_hidden_layers": 24,
        "num_attention_heads": 64,
        "num_key_value_heads": 8,
        "head_dim": 64,
        "num_local_experts": 32,
        "num_experts_per_tok": 4,
    },
    "qwen3-30b-a3b": {
        "model_type": "qwen3_moe",
        "vocab_size": 151936,
        "hidden_size": 2048,
        "moe_intermediate_size": 768,
        "num_hidden_layers": 48,
        "num_attention_heads": 32,
        "num_key_value_heads": 4,
        "head_dim": 128,
        "num_experts": 128,
        "num_experts_per_tok": 8,
        "norm_topk_prob": True,
        "max_position_embeddings": 40960,
    },
    "qwen3.5-35b-a3b": {
        "model_type": "qwen3_5_moe_text",
        "vocab_size": 248320,
        "hidden_size": 2048,
        "moe_intermediate_size": 512,
        "num_hidden_layers": 40,
        "num_attention_heads": 16,
        "num_key_value_heads": 2,
        "num_experts": 256,
        "num_experts_per_tok": 8,
        "max_position_embeddings": 262144,
    },
}
MODELS["gpt-oss-120b"] = MODELS["gpt-oss-20b"] | {"num_hidden_layers": 36, "num_local_experts": 128}
_BIAS_SIZE = 0.02  # Biases are the same for every token, so larger ones would skew the routing.
# How much larger a matrix's results are than its inputs, if not 1. Attention averages tokens, and
# at full strength would make them alike within a few layers.
_GAINS = {"o_proj": 0.4, "fc2": 0.7, "lm_head": 2}
_DEPTH = 24  # With more layers, attention must be weaker still.


@dataclass(frozen=True)
class Files:
    most_bytes: int = 2 << 30
    """A tensor that would take a data file past this starts the next one."""
    hole_bytes: int = 0
    """Unused bytes at the start of each."""


class _AnyTensors(SafetensorsFiles):
    """A checkpoint that has whatever is asked of it, and is never read."""

    def __init__(self) -> None:
        self.locations, self.unread = {}, set()

    def _locate(
        self, name: str, shape: tuple[int, ...], codes: Collection[str]
    ) -> tuple[str, DType, FileRange]:
        return name, named_type("float16"), FileRange(Path(name), 0, 0)


def _scale(name: str, weights: Weights, bits: int) -> float:
    code_size = 0.3 * (
        1 << bits
    )  # The RMS of a code less the middle one, times a scale of about 1.
    if name.endswith("embed_tokens"):
        return 1 / code_size
    codes = weights.tensors.get("codes") or weights.tensors["experts_weights"]
    columns = math.prod(codes.dims[1 if "codes" in weights.tensors else 2 :]) * 8 // bits
    return _GAINS.get(name.rpartition(".")[2], 1) / (code_size * math.sqrt(columns))


def _values(name: str, weights: Weights, role: str, recipe: Recipe, layers: int) -> Values:
    tensor = weights.tensors[role]
    dtype = helper.tensor_dtype_to_np_dtype(tensor.data_type).name
    if dtype == "uint8":
        return Values("middles" if role == "zero_points" else "codes", dtype)
    if role == "scales":
        bits = recipe.dense_bits if "codes" in weights.tensors else recipe.experts.bits
        damping = min(1, _DEPTH / layers) ** 2 if name.endswith("o_proj") else 1
        return Values("scales", dtype, _scale(name, weights, bits) * damping)
    if name.startswith(("cos_cache", "sin_cache")):
        return Values("cosines" if name.startswith("cos") else "sines", dtype)
    if name.endswith("taps"):
        return Values("normal", dtype, tensor.dims[2] ** -0.5)
    if name.endswith("a_log"):  # Heads remember for a few tokens, or for a hundred.
        return Values("normal", dtype, 1, mean=-2.5)
    if tensor.name.endswith("bias"):
        return Values("normal", dtype, _BIAS_SIZE)
    if name.endswith("router.weight"):
        return Values("normal", dtype, tensor.dims[0] ** -0.5)
    return Values("normal", dtype, 1 if name.endswith("sinks") else 0.1, mean=1)


def _place(tensor: TensorProto, sizes: dict[str, int], files: Files) -> tuple[str, int]:
    """As in published exports, there are several files and nothing is aligned."""
    length, file = tensor_bytes(tensor), next(reversed(sizes), "")
    if not file or sizes[file] - files.hole_bytes + length > files.most_bytes:
        file = "model.onnx.data" + (f"_{len(sizes)}" if sizes else "")
        sizes[file] = files.hole_bytes
    offset = sizes[file] | 1
    sizes[file] = offset + length
    tensor.data_location = TensorProto.EXTERNAL
    for key, text in (("location", file), ("offset", offset), ("length", length)):
        tensor.external_data.add(key=key, value=str(text))
    return file, offset


def _graph_of(config: DecoderConfig, recipe: Recipe) -> DecoderGraph:
    return DecoderGraph(arrange(_AnyTensors(), config), recipe)


def _lay_out(graph: DecoderGraph, layers: int, files: Files) -> tuple[onnx.ModelProto, Manifest]:
    manifest = Manifest({}, [])
    for name, weights in graph.weights.items():
        for role, tensor in weights.tensors.items():
            place = _place(tensor, manifest.file_sizes, files)
            values = _values(name, weights, role, graph.recipe, layers)
            manifest.entries.append(Entry(*place, list(tensor.dims), values))
    return graph.model(), manifest


def build(
    config: Mapping[str, Any], recipe: Recipe, files: Files
) -> tuple[onnx.ModelProto, Manifest]:
    """`config` is what a config.json holds."""
    sizes = decoder_config(config)
    return _lay_out(_graph_of(sizes, recipe), len(sizes.layers), files)


def write(folder: Path, model: onnx.ModelProto, manifest: Manifest, *, filled: bool) -> Path:
    """Returns the path of model.onnx."""
    folder.mkdir(parents=True, exist_ok=True)
    manifest.save(folder / MANIFEST)
    manifest.create_files(folder)
    if filled:
        fill(folder / MANIFEST)
    path = folder / "model.onnx"
    path.write_bytes(model.SerializeToString())
    return path


def _write_texts(folder: Path, sizes: DecoderConfig, graph: DecoderGraph) -> None:
    """What hip-serve and onnxruntime-genai need beside it. The tokenizer's words are made up."""
    words = {f"w{token}": token for token in range(sizes.vocabulary)}
    model = {"type": "WordLevel", "vocab": words, "unk_token": "w0"}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "model": model,
        "pre_tokenizer": {"type": "Whitespace"},
    }
    about = genai_config(folder, sizes, graph)
    about["model"]["eos_token_id"] = 0
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "genai_config.json").write_text(json.dumps(about))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help=f"a checkpoint's config.json, or {', '.join(MODELS)}")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--fill", action="store_true", help="write the weights too")
    parser.add_argument("--bits", type=int, choices=(4, 8), default=4, help="in blocks of 32")
    parser.add_argument("--zero-points", choices=("none", "packed"), default="none")
    parser.add_argument("--dense-bits", type=int, choices=(4, 8), default=8)
    parser.add_argument("--type", choices=ACTIVATION_TYPES, default="float16")
    args = parser.parse_args()
    config = MODELS.get(args.model) or json.loads(Path(args.model).read_bytes())
    recipe = Recipe(Format(args.bits, 32, args.zero_points), args.dense_bits, args.type)
    sizes = decoder_config(config)
    graph = _graph_of(sizes, recipe)
    write(args.folder, *_lay_out(graph, len(sizes.layers), Files()), filled=args.fill)
    _write_texts(args.folder, sizes, graph)


if __name__ == "__main__":
    main()
