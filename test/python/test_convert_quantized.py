"""Quantized checkpoints from make_quantized.py. A second rounding would show in their logits."""

import json

import ml_dtypes
import numpy as np
import onnx
import pytest
import safetensors.numpy
from onnx import TensorProto

from converting import (
    EXACT,
    FLOAT16_DECODER,
    QUANTIZED,
    assert_runs_as_saved,
    checkpoint,
    convert,
    onnx_runtime_logits,
    our_logits,
    prompt_feeds,
    saved_run,
    stepped_logits,
)
from onnx_to_hip._checkpoint.decoder import read_decoder
from onnx_to_hip._checkpoint.float_decoder import FloatDecoder
from onnx_to_hip._quantize.rounding import pack
from peer import OnnxRuntime
from quantizing import call_main, edited_tensors, refusal
from reference import TOLERANCES, worst_row_error

each_format = pytest.mark.parametrize("name", sorted(one.name for one in QUANTIZED.iterdir()))
EXPERT = "model.layers.0.mlp.experts.2.up_proj"
QUERY = "model.layers.0.self_attn.q_proj"
# Of logits, when weights or activations are rounded to 8 bits once more.
EIGHT_BITS = 0.05


def quantized(name, folder, **changes):
    settings = json.loads((QUANTIZED / name / "config.json").read_text())["quantization_config"]
    return checkpoint(name, folder, QUANTIZED, quantization_config=settings | changes)


def stored_tensors(source):
    """The library's own loader for NumPy has no FP8."""
    types = {"F8_E4M3": ml_dtypes.float8_e4m3fn, "BF16": ml_dtypes.bfloat16, "F32": np.float32}
    entries = safetensors.deserialize((source / "model.safetensors").read_bytes())
    return {
        name: np.frombuffer(entry["data"], types[entry["dtype"]]).reshape(entry["shape"])
        for name, entry in entries
    }


@each_format
def test_float_reference(name):
    ids, expected = saved_run(name, QUANTIZED)
    logits = FloatDecoder(read_decoder(QUANTIZED / name)).logits(ids)
    assert worst_row_error(logits, expected) < TOLERANCES["float32"]


@each_format
def test_codes_are_carried_over(tmp_path, name):
    status, stdout, notes = call_main(QUANTIZED / name, "-o", tmp_path, *EXACT)
    assert status == 0
    assert stdout.count("as published") >= 2, "the experts and the dense matrices"
    ids, expected = saved_run(name, QUANTIZED)
    assert_runs_as_saved(tmp_path, ids, expected)
    if "provider will not" in notes:
        with pytest.raises(Exception, match=r"Fp8|FC3"):
            onnx_runtime_logits(tmp_path, ids)
    else:  # Beside blocks of 8 bits, ONNX Runtime rounds the experts' activations.
        allowed = EIGHT_BITS if stdout.startswith("experts int8") else TOLERANCES["float32"]
        assert worst_row_error(onnx_runtime_logits(tmp_path, ids), expected) < allowed


@each_format
def test_float16(tmp_path, name):
    ids, expected = saved_run(name, QUANTIZED)
    logits = stepped_logits(convert(QUANTIZED / name, tmp_path), ids, 20)
    assert worst_row_error(logits, expected[-21:]) < FLOAT16_DECODER


def test_symmetric_codes_need_no_zero_points(tmp_path):
    graph = onnx.load(convert(QUANTIZED / "gptq-int8", tmp_path) / "model.onnx").graph
    assert not [one.name for one in graph.initializer if "zero_points" in one.name]


@pytest.mark.parametrize(("module", "node"), [(EXPERT, "moe.fc"), (QUERY, "qkv_proj")])
def test_scales_that_the_type_would_round_stay_float32(tmp_path, module, node):
    source = quantized("compressed-channels", tmp_path)
    with edited_tensors(source) as tensors:
        tensors[f"{module}.weight_scale"][3] = 1.01 * 2.0**-20
    _, _, notes = call_main(source, "-o", export := tmp_path / "export")
    assert "some scales stay float32" in notes
    for tensor in onnx.load(export / "model.onnx").graph.initializer:
        if tensor.name.endswith("scales"):
            assert (tensor.data_type == TensorProto.FLOAT) == (node in tensor.name)
    ids, _ = saved_run("compressed-channels", QUANTIZED)
    expected = FloatDecoder(read_decoder(source)).logits(ids)
    assert worst_row_error(our_logits(export, ids), expected) < FLOAT16_DECODER
    if module == QUERY:
        with pytest.raises(Exception, match="bound to different types"):
            OnnxRuntime(export / "model.onnx")
    else:
        feeds = prompt_feeds(export, ids, np.float16)
        theirs = OnnxRuntime(export / "model.onnx").run(feeds, "logits")[0]
        assert worst_row_error(theirs, expected) < FLOAT16_DECODER


def test_gemmas_gain_for_each_expert_goes_into_the_scales(tmp_path):
    """Its tiny weights are 4-bit codes times a scale for each row, and each row starts with -8."""
    settings = {"quant_method": "compressed-tensors", **scheme(strategy="channel")}
    source = checkpoint("gemma4", tmp_path, quantization_config=settings)
    with edited_tensors(source) as tensors:
        for name in [name for name in tensors if ".experts." in name]:
            at, _, fused = name.rpartition(".")
            parts = fused.split("_")[:-1]
            for expert, both in enumerate(tensors.pop(name).astype(np.float32)):
                for part, rows in zip(parts, np.split(both, len(parts)), strict=True):
                    module, scales = f"{at}.{expert}.{part}_proj", rows[:, :1] / -8
                    codes = (rows / scales + 8).astype(np.uint8)
                    tensors[f"{module}.weight_packed"] = pack(codes, 4).view(np.int32)
                    tensors[f"{module}.weight_scale"] = scales
    status, stdout, _ = call_main(source, "-o", tmp_path / "export", *EXACT)
    assert status == 0
    assert stdout.startswith("experts int4 in blocks of 32, as published; dense matrices int8;")
    assert_runs_as_saved(tmp_path / "export", *saved_run("gemma4"))


def test_fused_fp8_experts(tmp_path):
    source = quantized("compressed-fp8", tmp_path, quant_method="fp8", weight_block_size=[16, 32])
    tensors = {k.replace("_scale", "_scale_inv"): v for k, v in stored_tensors(source).items()}
    at = "model.layers.0.mlp.experts"
    for fused, parts in (("gate_up_proj", ("gate", "up")), ("down_proj", ("down",))):
        for ending in ("", "_scale_inv"):
            names = [[f"{at}.{e}.{part}_proj.weight{ending}" for part in parts] for e in range(4)]
            experts = [np.vstack([tensors.pop(name) for name in own]) for own in names]
            tensors[f"{at}.{fused}{ending}"] = np.stack(experts)
    safetensors.numpy.save_file(tensors, source / "model.safetensors")
    export = convert(source, tmp_path / "export", *EXACT)
    assert_runs_as_saved(export, *saved_run("compressed-fp8", QUANTIZED))


def test_experts_in_act_order_are_requantized_or_refused(tmp_path):
    source, ids = quantized("gptq_v2", tmp_path), saved_run("gptq_v2", QUANTIZED)[0]
    with edited_tensors(source) as tensors:
        tensors[f"{EXPERT}.g_idx"] = np.roll(tensors[f"{EXPERT}.g_idx"], 5)
    message = refusal(source, tmp_path, output="export")
    assert all(words in message for words in (EXPERT, "act-order", "--requantize"))
    export = convert(source, tmp_path / "export", *EXACT, "--requantize", "--bits", 8)
    expected = FloatDecoder(read_decoder(source)).logits(ids)
    errors = np.linalg.norm(our_logits(export, ids) - expected, axis=1)
    assert np.median(errors / np.linalg.norm(expected, axis=1)) < EIGHT_BITS


def test_a_bias_of_zeros_is_no_bias(tmp_path):
    source = quantized("gptq_v2", tmp_path)
    with edited_tensors(source) as tensors:
        tensors[f"{EXPERT}.bias"] = np.zeros(32, np.float16)
    convert(source, tmp_path / "export")
    with edited_tensors(source) as tensors:
        tensors[f"{EXPERT}.bias"][1] = 1
    assert f"{EXPERT}.bias' is not supported" in refusal(source, tmp_path, output="other")


def scheme(**weights):
    return {"config_groups": {"group_0": {"weights": weights}}}


@pytest.mark.parametrize(
    ("name", "changes", "named"),
    [
        ("awq", {"version": "gemv"}, "json: quantization_config.version is"),
        ("awq", {"bits": 3}, "bits is 3"),
        ("gptq", {"bits": 3}, "bits is 3"),
        ("gptq", {"checkpoint_format": "marlin"}, "checkpoint_format is"),
        ("gptq", {"rotation": "hadamard"}, "rotation is"),
        ("gptq", {"quant_method": "awq"}, "qweight': its shape is"),
        ("fp8", {"weight_block_size": None}, "weight_block_size is null"),
        ("fp8", {"weight_block_size": [16, 16]}, "weight_scale_inv': its shape is"),
        ("compressed", {"format": "nvfp4-pack-quantized"}, "format is"),
        ("compressed", {"transform_config": {"config_groups": {"u": {}}}}, "transform_config is"),
        ("compressed", scheme(num_bits=2), "group_0.weights.num_bits is 2"),
        ("compressed-channels", scheme(symmetric=False), "weight_zero_point' is missing"),
        ("compressed-fp8", scheme(type="float", strategy="channel"), "weights.strategy is"),
    ],
)
def test_refuses_settings(tmp_path, name, changes, named):
    assert named in refusal(quantized(name, tmp_path, **changes), tmp_path, output="export")


@pytest.mark.parametrize(
    ("tensor", "value", "named"),
    [
        (f"{QUERY}.g_idx", 99, "expected 16 columns in each group"),
        (f"{QUERY}.scales", np.nan, "its scales: found NaN"),
        (f"{EXPERT}.scales", np.inf, "its scales: found infinity"),
    ],
)
def test_refuses_values(tmp_path, tensor, value, named):
    with edited_tensors(source := quantized("gptq_v2", tmp_path)) as tensors:
        tensors[tensor].flat[3] = value
    assert named in refusal(source, tmp_path, output="export")


def test_refuses_one_expert_in_floats(tmp_path):
    with edited_tensors(source := quantized("gptq_v2", tmp_path)) as tensors:
        for ending in ("qweight", "qzeros", "scales", "g_idx"):
            del tensors[f"{EXPERT}.{ending}"]
        tensors[f"{EXPERT}.weight"] = np.ones((32, 64), np.float16)
    assert f"{EXPERT}.weight': its format differs" in refusal(source, tmp_path, output="export")
