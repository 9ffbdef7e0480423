"""qmoe-quantize on the checkpoints of make_checkpoints.py, against the float layers saved there."""

import json

import numpy as np
import pytest

from peer import OnnxRuntime
from quantizing import (
    CHECKPOINTS,
    QUANTIZATION_ERROR,
    copy_checkpoint,
    edited_tensors,
    quantize,
    refusal,
    relative_error,
)
from reference import TOLERANCES, worst_row_error

NAMES = sorted(folder.name for folder in CHECKPOINTS.iterdir())
NOT_NORMALIZED = ("qwen2", "qwen3-fused")
WITH_SHARED_EXPERT = ("qwen2", "qwen3-next", "qwen3.5")
MIXTRAL_EXPERTS = "model.layers.0.block_sparse_moe.experts"


def saved_layer(name, dtype="float16"):
    with np.load(CHECKPOINTS / name / "layer.npz") as saved:
        return {key: saved[key].astype(dtype) for key in ("input", "router_probs")}, saved["y"]


@pytest.mark.parametrize(
    "options", [[8], [4, "--block-size", 16, "--zero-points", "packed"]], ids=["int8", "int4"]
)
@pytest.mark.parametrize("name", NAMES)
def test_matches_transformers(tools, tmp_path, backend, name, options):
    layer = ["--layer", 1] if name == "mixtral" else []
    result = quantize(CHECKPOINTS / name, tmp_path, *layer, "--bits", *options)
    feeds, expected = saved_layer(name)
    y = tools.run(tools.compile(result.path), feeds, backend).y
    assert relative_error(y, expected) < QUANTIZATION_ERROR[options[0]]
    assert worst_row_error(y, OnnxRuntime(result.path).run(feeds)) < TOLERANCES["float16"]
    assert result.operators == ["Softmax"] * (name in NOT_NORMALIZED) + ["QMoE"]
    assert "the router of" in result.stderr
    assert ("the shared expert of" in result.stderr) == (name in WITH_SHARED_EXPERT)
    assert ("the first with experts" in result.stderr) == (not layer)


@pytest.mark.parametrize("mistake", ["swapped", "routing", "limit", "alpha"])
def test_the_comparison_sees_mistakes(tmp_path, mistake):
    name, settings = {
        "swapped": ("mixtral-fused", {}),
        "routing": ("qwen2", {"norm_topk_prob": True}),
        "limit": ("gpt-oss", {"swiglu_limit": None}),
        "alpha": ("gpt-oss", {"swiglu_alpha": 1}),
    }[mistake]
    checkpoint = copy_checkpoint(name, tmp_path, **settings)
    if mistake == "swapped":
        with edited_tensors(checkpoint) as tensors:
            key = "model.layers.0.mlp.experts.gate_up_proj"
            tensors[key] = np.roll(tensors[key], 24, axis=1)
    feeds, expected = saved_layer(name)
    y = OnnxRuntime(quantize(checkpoint, tmp_path, "--bits", 8).path).run(feeds)
    assert relative_error(y, expected) > 5 * QUANTIZATION_ERROR[8]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_type(tools, tmp_path, dtype):
    result = quantize(CHECKPOINTS / "gpt-oss", tmp_path, "--type", dtype)
    parts, graph = result.parts("fc1"), result.model.graph
    assert parts["scales"].dtype == parts["experts_bias"].dtype == dtype
    assert [value.name for value in (*graph.input, *graph.output)] == ["input", "router_probs", "y"]
    tools.compile(result.path)


def test_first_layer_by_default(tmp_path):
    assert "taking layer 1," in quantize(CHECKPOINTS / "qwen2", tmp_path).stderr
    first = quantize(CHECKPOINTS / "mixtral", tmp_path, "--layer", 0).model
    assert quantize(CHECKPOINTS / "mixtral", tmp_path).model == first


@pytest.mark.parametrize("form", ["no-index", "hub-cache", "windows-json", "absent-shard"])
def test_forms_of_a_folder(tmp_path, form):
    expected = quantize(CHECKPOINTS / "qwen3-sharded", tmp_path).model
    checkpoint = copy_checkpoint("qwen3-sharded", tmp_path / "modèles 模型")
    index = checkpoint / "model.safetensors.index.json"
    if form == "no-index":
        index.unlink()
    elif form == "hub-cache":
        for number, file in enumerate(list(checkpoint.iterdir())):
            file.rename(tmp_path / f"blob{number}")
            file.symlink_to(f"../../blob{number}")
    elif form == "windows-json":
        for file in checkpoint.glob("*.json"):
            text = json.dumps(json.loads(file.read_text()), indent=2)
            file.write_text(text, encoding="utf-8-sig", newline="\r\n")
    else:
        contents = json.loads(index.read_text())
        contents["weight_map"]["lm_head.weight"] = "not-downloaded.safetensors"
        index.write_text(json.dumps(contents))
    assert quantize(checkpoint, tmp_path).model == expected


def test_one_linked_file(tmp_path):
    checkpoint = copy_checkpoint("gpt-oss", tmp_path)
    expected = quantize(checkpoint, tmp_path).model
    (checkpoint / "weights.safetensors").symlink_to(
        (checkpoint / "model.safetensors").rename(tmp_path / "blob")
    )
    assert quantize(checkpoint / "weights.safetensors", tmp_path).model == expected


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"model_type": "phimoe"},
            'config.json: model_type is "phimoe"; expected gpt_oss, granitemoe, mixtral',
        ),
        ({"hidden_act": "gelu"}, 'hidden_act is "gelu"; expected "silu"'),
        ({"hidden_size": None}, "hidden_size is missing; expected a positive integer"),
        ({"num_experts_per_tok": "2"}, 'num_experts_per_tok is "2"; expected a positive integer'),
        ({"num_experts_per_tok": 5}, "to use 5 experts; expected at most 4"),
        ({"intermediate_size": 32}, "w1.weight': its shape is [24, 32]; expected [32, 32]"),
        ({"num_local_experts": 5}, f"tensor '{MIXTRAL_EXPERTS}.4.w1.weight' is missing"),
        ({"num_local_experts": 3}, f"tensor '{MIXTRAL_EXPERTS}.3.w1.weight' is not supported"),
        *(
            ({"quantization_config": {"quant_method": method}}, f"is quantized with {method};")
            for method in ("fp8", "awq", "gptq", "mxfp4")
        ),
    ],
)
def test_refuses_config(tmp_path, settings, message):
    assert message in refusal(copy_checkpoint("mixtral", tmp_path, **settings), tmp_path)


@pytest.mark.parametrize(
    ("ending", "value", "message"),
    [
        ("weight_scale_inv", np.float32(1), "quantized with FP8"),
        ("qweight", np.int32(1), "quantized with AWQ or GPTQ"),
        ("bias", np.float32(1), "is not supported"),
        ("weight", np.int8(1), "its type is I8; expected F16, BF16 or F32"),
        ("weight", np.float32("nan"), "found NaN"),
        ("weight", np.float16("-inf"), "found infinity"),
        ("weight", np.float32(7e4), "70000; expected at most 65504 for float16"),
    ],
)
def test_refuses_tensor(tmp_path, ending, value, message):
    checkpoint, name = copy_checkpoint("mixtral", tmp_path), f"{MIXTRAL_EXPERTS}.2.w3.{ending}"
    with edited_tensors(checkpoint) as tensors:
        tensors[name] = np.full((24, 32), value)
    line = refusal(checkpoint, tmp_path)
    assert f"model.safetensors: tensor '{name}'" in line
    assert message in line


def test_refuses_nan_among_mxfp4_scales(tmp_path):
    checkpoint = copy_checkpoint("gpt-oss-mxfp4", tmp_path)
    with edited_tensors(checkpoint) as tensors:
        tensors["model.layers.0.mlp.experts.down_proj_scales"][3, 5, 0] = 255
    assert "down_proj_scales', expert 3: found NaN" in refusal(checkpoint, tmp_path)


def test_weights_below_the_range_of_float16_show_in_the_error(tmp_path):
    checkpoint = copy_checkpoint("mixtral", tmp_path)
    with edited_tensors(checkpoint) as tensors:
        tensors[f"{MIXTRAL_EXPERTS}.1.w2.weight"] = np.full((32, 24), 1e-12, np.float32)
    assert "(worst: expert 1, 100.00%)" in quantize(checkpoint, tmp_path).stdout
    assert "100.00%" not in quantize(checkpoint, tmp_path, "--type", "float32").stdout


SHARD, INDEX = "model-00001-of-00003.safetensors", "model.safetensors.index.json"


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("config.json", None, "config.json: No such file"),
        ("config.json", lambda data: data[:-5], "config.json: its JSON is not valid"),
        ("config.json", lambda _: b"[]", "its JSON is a list; expected an object"),
        (SHARD, None, f"{SHARD}: No such file"),
        (SHARD, lambda data: data[:-5], "the file is cut short by at least 5 bytes"),
        (SHARD, lambda _: b"", "expected a safetensors file"),
        (SHARD, lambda _: b"version https://", "it is a Git LFS pointer"),
        (SHARD, lambda data: data.replace(b"data_offsets", b"data_off_set"), "is malformed"),
        (SHARD, lambda data: data.replace(b"[0,", b"[2,"), "expected 1536 bytes"),
        (INDEX, lambda _: b"{}", "expected a weight_map"),
        (INDEX, lambda data: data.replace(b'"model-', b'"../model-'), "in the checkpoint's folder"),
        (INDEX, lambda data: data.replace(b"experts", b"dense"), "experts.*; found none"),
    ],
)
def test_refuses_damaged_file(tmp_path, file, change, message):
    path = copy_checkpoint("qwen3-sharded", tmp_path) / file
    if change:
        path.write_bytes(change(path.read_bytes()))
    else:
        path.unlink()
    assert message in refusal(path.parent, tmp_path)


def test_refuses_other_requests(tmp_path):
    dense = refusal(CHECKPOINTS / "qwen2", tmp_path, "--layer", 0)
    assert "layer 0 has no experts; expected --layer 1" in dense
    assert "expected .safetensors files in it" in refusal(tmp_path, tmp_path)
    checkpoint = copy_checkpoint("qwen3-sharded", tmp_path)
    for name in ("config.json", SHARD):
        assert "source's own files" in refusal(checkpoint, checkpoint, "--layer", 0, output=name)
    (checkpoint / INDEX).unlink()
    (checkpoint / "second.safetensors").symlink_to(SHARD)
    assert f"is also in {SHARD}" in refusal(checkpoint, tmp_path)
