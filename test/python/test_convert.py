"""Whole checkpoints from make_decoders.py, converted and compared with what transformers gave.

Their weights lie on a grid that 4 bits hold, so only floats' own error remains.
"""

import json

import numpy as np
import onnx
import pytest
import safetensors.numpy
from onnx import numpy_helper

from converting import (
    DECODERS,
    EXACT,
    FLOAT16_DECODER,
    assert_runs_as_saved,
    checkpoint,
    convert,
    genai_config,
    genai_tokens,
    onnx_runtime_logits,
    our_logits,
    saved_run,
    stepped_logits,
)
from model_families import GENAI, RUNTIME, TINY
from onnx_to_hip import compile
from onnx_to_hip._checkpoint.config import read_decoder_config
from onnx_to_hip._checkpoint.decoder import read_decoder
from onnx_to_hip._checkpoint.families import FAMILIES
from onnx_to_hip._checkpoint.float_decoder import FloatDecoder
from quantizing import call_main, edited_tensors, refusal
from reference import TOLERANCES, worst_row_error
from tiny_export import write_json

each_model = pytest.mark.parametrize("name", TINY)
ON_SIMULATORS = (
    "deepseek_v3",
    "gemma4",
    "gemma4_text",
    "gpt_oss",
    "gpt_oss-mxfp4",
    "granitemoe",
    "lfm2_moe",
    "llama",
    "mixtral",
    "phimoe",
    "qwen3_5_moe",
    "qwen3_moe-fused",
)


def assert_matches(source, name, folder, *options):
    assert_runs_as_saved(convert(source, folder / "export", *EXACT, *options), *saved_run(name))


def test_the_list_of_families_is_whole():
    assert sorted(TINY) == sorted(folder.name for folder in DECODERS.iterdir())
    tested = {name for family in TINY.values() for name in family.model_types}
    assert tested == {name for name, family in FAMILIES.items() if family.is_whole}
    for name, family in TINY.items():
        assert read_decoder_config(DECODERS / name).model_type in family.model_types
        assert all(FAMILIES[one] is FAMILIES[family.model_types[0]] for one in family.model_types)


@each_model
def test_float_reference(name):
    ids, expected = saved_run(name)
    logits = FloatDecoder(read_decoder(DECODERS / name)).logits(ids)
    assert logits.dtype == np.float32
    assert worst_row_error(logits, expected) < TOLERANCES["float32"]


@each_model
@pytest.mark.parametrize(
    "options",
    [[], ["--bits", 8], ["--block-size", 16, "--zero-points", "packed", "--dense-bits", 4]],
    ids=["default", "int8", "int4"],
)
def test_float32(tmp_path, name, options):
    assert_matches(DECODERS / name, name, tmp_path, *options)


@each_model
def test_prompt_and_steps_in_float16(tmp_path, backend, name):
    is_simulated = backend.startswith("sim")  # And so slow.
    if is_simulated and name not in ON_SIMULATORS:
        pytest.skip("other models have its kernels")
    export, steps = (
        convert(DECODERS / name, tmp_path, "--block-size", 32),
        4 if is_simulated else 20,
    )
    ids, expected = saved_run(name)
    logits = stepped_logits(export, ids, steps, backend)
    assert worst_row_error(logits, expected[-steps - 1 :]) < FLOAT16_DECODER


@each_model
def test_onnx_runtime_and_genai(tmp_path, name):
    # The CPU provider has no MXFP4, and there we are compared on the requantized weights.
    options = *EXACT, "--requantize", "--block-size", 16
    status, _, notes = call_main(DECODERS / name, "-o", tmp_path, *options)
    refused_by, (ids, _) = TINY[name].refused_by, saved_run(name)
    assert status == 0
    assert [one for one in (RUNTIME, GENAI) if one in notes] == [refused_by] * bool(refused_by)
    if refused_by == RUNTIME:
        with pytest.raises(Exception, match=r"geglu|FC3"):
            onnx_runtime_logits(tmp_path, ids)
        return
    theirs = onnx_runtime_logits(tmp_path, ids)
    assert worst_row_error(our_logits(tmp_path, ids), theirs) < TOLERANCES["float32"]
    if refused_by == GENAI:
        with pytest.raises(RuntimeError, match="invalid dimensions"):
            genai_tokens(tmp_path, ids, 8)
        return
    tokens = genai_tokens(tmp_path, ids, 8)
    assert tokens
    assert our_logits(tmp_path, ids + tokens)[len(ids) - 1 : -1].argmax(axis=1).tolist() == tokens


@pytest.mark.parametrize("options", [[], ["--bits", 8, "--block-size", 64]])
def test_mxfp4_is_carried_over_bit_for_bit(tmp_path, options):
    source = DECODERS / "gpt_oss-mxfp4"
    published = safetensors.numpy.load_file(source / "model.safetensors")
    graph = onnx.load(convert(source, tmp_path, *options) / "model.onnx").graph
    written = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}

    def codes(packed):
        return np.stack([packed & 15, packed >> 4], axis=-1).reshape(*packed.shape[:2], -1)

    for fc, projection in (("fc1", "gate_up_proj"), ("fc2", "down_proj")):
        ours, theirs = f"model.layers.1.moe.{fc}", f"model.layers.1.mlp.experts.{projection}"
        transposed = codes(written[f"{ours}.experts_weights"]).swapaxes(1, 2)
        np.testing.assert_array_equal(transposed, codes(published[f"{theirs}_blocks"]))
        assert written[f"{ours}.scales"].tobytes() == published[f"{theirs}_scales"].tobytes()
        assert (written[f"{ours}.global_scale"] == 1).all()


def test_formats(tools, tmp_path):
    status, stdout, _ = call_main(DECODERS / "granitemoe", "-o", tmp_path)
    assert status == 0
    assert stdout.startswith("experts int4 with one scale a row; dense matrices int8;")
    graph = onnx.load(tmp_path / "model.onnx").graph
    for node in graph.node:
        given = {item.name: item.i for item in node.attribute}
        assert given.get("bits", 8) == 8
        assert node.op_type != "QMoE" or "block_size" not in given
    types = {one.name: onnx.TensorProto.DataType.Name(one.data_type) for one in graph.initializer}
    assert {types[name] for name in types if "router" in name or "norm" in name} == {"FLOAT16"}
    assert not [name for name in types if "embed_tokens" in name], "it is tied to the head"
    assert "slow" not in tools.call("onnx-to-hip", tmp_path / "model.onnx", "--inspect").stdout


def test_config_as_transformers_4_writes_it(tmp_path):
    rope = {"type": "linear", "factor": 3}
    old = {"rope_parameters": None, "rope_theta": 100, "rope_scaling": rope, "pretraining_tp": 2}
    harmless = {
        "rope_interleaved": False,
        "attn_pdrop": 0.1,
        "logit_scale": 1,
        "auto_map": {"a": 1},
    }
    source = checkpoint("llama-tied", tmp_path, **old, **harmless)
    with edited_tensors(source) as tensors:
        tensors["lm_head.weight"] = tensors["model.embed_tokens.weight"]
        tensors["model.layers.0.self_attn.rotary_emb.inv_freq"] = np.ones(8, np.float32)
    for file in source.glob("*.json"):
        file.write_text(file.read_text("utf-8"), "utf-8-sig", newline="\r\n")
    assert_matches(source, "llama-tied", tmp_path)


def test_absent_fields_have_the_familys_defaults(tmp_path):
    absent = ("rope_parameters", "layer_types", "attention_bias", "max_position_embeddings")
    source = checkpoint("gpt_oss-mxfp4", tmp_path, **dict.fromkeys(absent))
    assert_matches(source, "gpt_oss-mxfp4", tmp_path)


def test_fields_that_only_repeat_what_the_family_does(tmp_path):
    source = checkpoint("qwen3_moe", tmp_path, use_qk_norm=True, activation_function="silu")
    assert_matches(source, "qwen3_moe", tmp_path)


def test_a_head_of_its_own_is_not_tied(tmp_path):
    assert_matches(checkpoint("llama", tmp_path, tie_word_embeddings=True), "llama", tmp_path)


@pytest.mark.parametrize(
    ("name", "field", "value", "named"),
    [
        ("llama", "model_type", "qwen3_next", "expected deepseek_v3, gemma4, gemma4_text, glm4"),
        ("llama", "hidden_act", "gelu", ""),
        ("llama", "partial_rotary_factor", 0.5, ""),
        ("llama", "rope_interleaved", True, ""),
        ("llama", "attn_logit_softcapping", 50.0, ""),
        ("llama", "clip_qkv", 8, ""),
        ("llama", "sliding_window", 8, ""),
        ("llama", "residual_multiplier", 0.5, ""),
        ("llama", "logit_scale", 0, ""),
        ("llama", "is_causal", False, ""),
        ("llama", "layer_types", ["full_attention", "sliding_attention"], ""),
        ("llama", "num_key_value_heads", 3, ""),
        ("llama", "num_hidden_layers", 10**12, ""),
        ("llama", "num_hidden_layers", 1, "tensor 'model.layers.1.input_layernorm.weight' is not"),
        ("llama", "mlp_bias", False, "tensor 'model.layers.0.mlp.down_proj.bias' is not"),
        ("llama", "rope_scaling", {"rope_type": "longrope"}, "rope_scaling.rope_type is"),
        ("llama", "rope_scaling", {"type": "linear"}, "rope_scaling.factor is missing"),
        ("llama", "rope_scaling", {"mrope_section": [4, 4]}, "rope_scaling.mrope_section is"),
        ("llama", "quantization_config", {"quant_method": "hqq"}, "quantized with hqq"),
        ("llama-tied", "tie_word_embeddings", False, "tensor 'lm_head.weight' is missing"),
        ("granitemoe", "shared_intermediate_size", 64, ""),
        ("granitemoe", "logits_scaling", 0, ""),
        ("mixtral", "attention_bias", True, ""),
        ("mixtral", "norm_topk_prob", False, ""),
        ("mixtral", "num_experts", 5, ""),
        ("qwen3_moe", "scoring_func", "sigmoid", ""),
        ("qwen3_moe", "use_qk_norm", False, ""),
        ("llama", "use_qk_norm", True, ""),
        ("qwen3_moe", "n_group", 2, ""),
        ("qwen3_moe", "routed_scaling_factor", 2.5, ""),
        ("qwen3_moe", "mlp_only_layers", "1", ""),
        ("gpt_oss", "layer_types", ["full_attention", "linear_attention"], ""),
        ("qwen3", "layer_types", ["full_attention", "conv"], ""),
        ("qwen3", "max_window_layers", -1, ""),
        ("qwen3_5_text", "attn_output_gate", False, ""),
        ("qwen3_5_text", "output_gate_type", "sigmoid", ""),
        ("qwen3_5_text", "partial_rotary_factor", 0.75, ""),
        ("qwen3_5_text", "linear_num_key_heads", 3, ""),
        ("qwen3_5_text", "layer_types", ["linear_attention", "linear_attention"], ""),
        ("qwen3_5_moe", "text_config", [], ""),
        ("gemma4_text", "hidden_size_per_layer_input", 256, ""),
        ("gemma4_text", "hidden_size_per_layer_input", None, "per_layer_input is missing"),
        ("gemma4_text", "use_bidirectional_attention", "all", ""),
        ("gemma4_text", "hidden_activation", "gelu", ""),
        ("gemma4_text", "num_kv_shared_layers", 3, ""),
        ("gemma4_text", "attn_logit_softcapping", 50.0, ""),
        ("gemma4_text", "per_layer_config", {"1": {"sliding_window": 4}}, ".1.sliding_window is"),
        ("lfm2_moe", "conv_L_cache", 1, ""),
        ("lfm2_moe", "use_expert_bias", False, "feed_forward.expert_bias' is not supported"),
        ("phimoe", "router_jitter_noise", 0.1, ""),
        ("phimoe", "num_experts_per_tok", 3, ""),
        ("phimoe", "rope_scaling", {"type": "longrope"}, "rope_scaling.short_factor is missing"),
        ("glm4_moe", "scoring_func", "softmax", ""),
        ("deepseek_v3", "topk_method", "greedy", ""),
        ("deepseek_v3", "moe_layer_freq", 2, ""),
        ("deepseek_v3", "n_group", 5, ""),
        ("deepseek_v3", "topk_group", 5, ""),
        ("deepseek_v3", "num_key_value_heads", 2, ""),
        ("deepseek_v3", "index_topk", 2048, ""),
    ],
)
def test_refuses_by_name(tmp_path, name, field, value, named):
    message = refusal(checkpoint(name, tmp_path, **{field: value}), tmp_path, output="export")
    assert (named or f"config.json: {field} is {json.dumps(value)}; expected ") in message


@pytest.mark.parametrize(
    ("tensor", "value", "message"),
    [
        ("model.norm.weight", np.nan, "found NaN"),
        ("model.layers.1.self_attn.k_proj.weight", np.inf, "found infinity"),
        ("model.layers.1.mlp.router.bias", 1e5, "expected at most 65504 for float16"),
        ("model.layers.1.mlp.experts.down_proj_scales", 255, "found NaN"),
    ],
)
def test_refuses_values(tmp_path, tensor, value, message):
    source = checkpoint("gpt_oss-mxfp4", tmp_path)
    with edited_tensors(source) as tensors:
        tensors[tensor].flat[3] = value
    line = refusal(source, tmp_path, output="export")
    assert f"tensor '{tensor}'" in line
    assert message in line


def test_context_length(tmp_path):
    def length(name, *options):
        export = convert(DECODERS / name, tmp_path / "export", *options)
        tensors = onnx.load(export / "model.onnx", load_external_data=False).graph.initializer
        [rows] = {one.dims[0] for one in tensors if one.name in ("cos_cache", "sin_cache")}
        assert genai_config(export)["model"]["context_length"] == rows
        return rows

    assert length("llama") == 256
    assert length("gpt_oss-mxfp4") == 32768
    assert length("gpt_oss-mxfp4", "--context-length", 2**17) == 2**17
    message = refusal(DECODERS / "llama", tmp_path, "--context-length", 257, output="other")
    assert "expected at most 256" in message


def test_settings_and_tokenizer_come_along(tmp_path):
    source = checkpoint("llama", tmp_path)
    settings = {"eos_token_id": [1, 7], "do_sample": True, "top_p": 0.9, "min_p": 0.1}
    write_json(source / "generation_config.json", settings)
    export = convert(source, tmp_path / "export")
    config = genai_config(export)
    assert config["model"]["eos_token_id"] == [1, 7]
    assert config["search"].items() >= {"do_sample": True, "top_p": 0.9, "top_k": 0}.items()
    for name in ("tokenizer.json", "chat_template.jinja", "generation_config.json"):
        assert (export / name).read_bytes() == (source / name).read_bytes()
    assert genai_tokens(export, [5, 6], 4)


def test_options_in_the_wrong_place(tmp_path):
    message = refusal(DECODERS / "mixtral", tmp_path, "--dense-bits", 4)
    assert "--dense-bits is for a whole model" in message
    message = refusal(DECODERS / "mixtral", tmp_path, "--revision", "v1", output="export")
    assert "--revision is for a model on the hub" in message


def test_one_layer_of_granite(tmp_path):
    convert(DECODERS / "granitemoe", tmp_path / "layer.onnx", "--layer", 1)
    with compile(tmp_path / "layer.onnx", backend="cpu") as model:
        assert [tensor.shape for tensor in model.inputs] == [(None, 32), (None, 4)]
