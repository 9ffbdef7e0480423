"""Write the tiny quantized checkpoints in quantized/, each packed by its format's own library.

Beside each is what transformers computes from the weights that the codes stand for. Name recipes
to write only those. This needs `pip install torch transformers autoawq gptqmodel
compressed-tensors`; the tests do not.
"""

import json
import re
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import safetensors.torch
import torch
import transformers
from awq.modules.linear.gemm import WQLinear_GEMM
from compressed_tensors.compressors import BaseCompressor
from compressed_tensors.quantization import QuantizationConfig
from compressed_tensors.quantization.utils import calculate_qparams
from gptqmodel.nn_modules.qlinear.torch import TorchLinear
from gptqmodel.utils.model import convert_gptq_v2_to_v1_format_module
from transformers.integrations.finegrained_fp8 import Fp8Dequantize, Fp8Quantize

import make_decoders
from make_checkpoints import Recipe
from make_decoders import EXPERTS, LATENT, QWEN, QWEN3_5, UNGROUPED

FOLDER = Path(__file__).parent / "quantized"
# Routers and the matrices of a few rows stay floats, as their publishers leave them.
QUANTIZED = re.compile(r"layers\.\d+\.(?!.*(router|in_proj_[ab]\.)).*(proj\w*|w\d)\.weight$")


def drawn(weight, settings, *, shuffled=False):
    """A layer of about that size that codes hold exactly, and its scales, zeros and groups."""
    (rows, columns), top = weight.shape, 2 ** settings["bits"]
    size = columns if settings["group_size"] == -1 else settings["group_size"]
    groups = torch.arange(columns, dtype=torch.int32) // size
    if shuffled:  # Matrices with the same input have the same order.
        groups = groups[torch.randperm(columns, generator=torch.Generator().manual_seed(columns))]
    scales = ((0.5 + torch.rand(rows, columns // size)) * 6 * weight.std() / top).half().float()
    zeros = torch.full_like(scales, top // 2)
    if not settings.get("sym"):
        zeros += torch.randint_like(zeros, -top // 4, top // 4)
        zeros[0, 0], zeros[1, 0] = 0, top - 1
    codes = (zeros[:, groups] + torch.randn(rows, columns) * top / 6).round().clamp(0, top - 1)
    layer = torch.nn.Linear(columns, rows, bias=False)
    layer.weight.copy_((codes - zeros[:, groups]) * scales[:, groups])
    return layer, scales, zeros, groups


def awq(name, weight, settings):
    layer, scales, zeros, _ = drawn(weight, settings)
    packed = WQLinear_GEMM.from_linear(layer, 4, settings["group_size"], False, scales.T, zeros.T)
    return packed.state_dict(), layer.weight


def gptq(name, weight, settings):
    shuffled = settings["desc_act"] and ".experts." not in name
    layer, scales, zeros, groups = drawn(weight, settings, shuffled=shuffled)
    options = {key: settings[key] for key in ("bits", "group_size", "sym", "desc_act")}
    packed = TorchLinear(**options, in_features=weight.shape[1], out_features=weight.shape[0])
    packed.pack_original(layer, scales, zeros, groups)
    if settings["checkpoint_format"] == "gptq":
        convert_gptq_v2_to_v1_format_module(
            packed, SimpleNamespace(pack_dtype=torch.int32, **options)
        )
    return packed.state_dict(), layer.weight


def compressed(name, weight, settings):
    scheme = QuantizationConfig.model_validate(settings).config_groups["group_0"]
    rows, columns = weight.shape
    height, width = scheme.weights.block_structure or (1, scheme.weights.group_size or columns)
    weight = weight + 0.3 * weight.std() * torch.randn_like(weight)
    blocks = weight.reshape(rows // height, height, columns // width, width)
    scales, zeros = calculate_qparams(blocks.amin((1, 3)), blocks.amax((1, 3)), scheme.weights)
    compressor = BaseCompressor.get_value_from_registry(settings["format"])
    parts = {"weight": weight, "weight_scale": scales.bfloat16(), "weight_zero_point": zeros}
    packed = compressor.compress(parts, scheme)
    widened = packed | {"weight_scale": packed["weight_scale"].float()}
    return packed, compressor.decompress(widened, scheme)["weight"]


def fp8(name, weight, settings):
    """The library takes only whole blocks, and published models also have part of one."""
    rows, columns = weight.shape
    height, width = settings["weight_block_size"]
    padded = torch.nn.functional.pad(weight, (0, -columns % width, 0, -rows % height))
    padded = padded * (1 + 0.3 * torch.randn_like(padded))
    owner = SimpleNamespace(quantization_config=transformers.FineGrainedFP8Config(**settings))
    codes, scales = Fp8Quantize(owner)._quantize_one(name, padded).values()
    values = Fp8Dequantize(owner)._dequantize_one(codes, scales, torch.float32)
    return {"weight": codes[:rows, :columns], "weight_scale_inv": scales}, values[:rows, :columns]


PACKERS = {"awq": awq, "gptq": gptq, "compressed-tensors": compressed, "fp8": fp8}


@dataclass
class Quantized:
    model: Recipe
    settings: dict


def gptq_settings(version, **settings):
    return {"quant_method": "gptq", "checkpoint_format": version, **settings}


def compressed_settings(form, **weights):
    scheme = {"targets": ["Linear"], "weights": weights}
    settings = {"quant_method": "compressed-tensors", "format": form, "ignore": ["lm_head"]}
    config = QuantizationConfig.model_validate(settings | {"config_groups": {"group_0": scheme}})
    return config.model_dump(mode="json") | {"quantization_status": "compressed"}


ONE_LAYER = {"num_hidden_layers": 1, "tie_word_embeddings": True}
WIDE_SHARED = {"shared_expert_intermediate_size": 64}
SMALL = Recipe("qwen3_moe", QWEN | ONE_LAYER | {"hidden_size": 64})
QUANTIZED_RECIPES = {
    "awq": Quantized(
        Recipe("qwen3_5_moe", QWEN3_5 | QWEN | WIDE_SHARED),
        {"quant_method": "awq", "bits": 4, "group_size": 16, "version": "gemm", "zero_point": True},
    ),
    "gptq": Quantized(
        Recipe("qwen2_moe", QWEN | ONE_LAYER | WIDE_SHARED),
        gptq_settings("gptq", bits=4, group_size=16, sym=False, desc_act=True),
    ),
    "gptq-int8": Quantized(
        SMALL, gptq_settings("gptq", bits=8, group_size=-1, sym=True, desc_act=False)
    ),
    "gptq_v2": Quantized(
        SMALL, gptq_settings("gptq_v2", bits=8, group_size=16, sym=False, desc_act=False)
    ),
    "compressed": Quantized(
        Recipe("phimoe", EXPERTS | ONE_LAYER),
        compressed_settings("pack-quantized", num_bits=4, group_size=16, symmetric=False),
    ),
    "compressed-channels": Quantized(
        SMALL, compressed_settings("pack-quantized", num_bits=4, strategy="channel")
    ),
    "compressed-fp8": Quantized(
        SMALL,
        compressed_settings(
            "float-quantized", type="float", num_bits=8, strategy="block", block_structure=[16, 32]
        ),
    ),
    "fp8": Quantized(
        Recipe("deepseek_v3", UNGROUPED | LATENT | {"moe_intermediate_size": 48}),
        {"quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [32, 32]},
    ),
}


def write(folder, recipe):
    shutil.rmtree(folder, ignore_errors=True)
    model = make_decoders.build_model(recipe.model)
    model.save_pretrained(folder)
    floats = safetensors.torch.load_file(folder / "model.safetensors")
    stored, pack = dict(floats), PACKERS[recipe.settings["quant_method"]]
    for name in sorted(filter(QUANTIZED.search, floats)):
        parts, floats[name] = pack(name, stored.pop(name).float(), recipe.settings)
        stored |= {name.removesuffix("weight") + role: one for role, one in parts.items()}

    def save(tensors, where):
        copies = {name: one.detach().contiguous().clone() for name, one in tensors.items()}
        safetensors.torch.save_file(copies, Path(where, "model.safetensors"), {"format": "pt"})

    with tempfile.TemporaryDirectory() as decoded:
        shutil.copy(folder / "config.json", decoded)
        save(floats, decoded)
        model = type(model).from_pretrained(decoded, dtype=torch.float32)
        np.savez(folder / "run.npz", **make_decoders.clear_run(model))
    save(stored, folder)
    config = json.loads((folder / "config.json").read_text())
    config["quantization_config"] = recipe.settings
    (folder / "config.json").write_text(json.dumps(config, indent=2) + "\n")


if __name__ == "__main__":
    with torch.no_grad():
        for each in sys.argv[1:] or QUANTIZED_RECIPES:
            write(FOLDER / each, QUANTIZED_RECIPES[each])
