"""What published checkpoints have that transformers' own tiny ones lack."""

import json

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from converting import DECODERS, EXACT, checkpoint, convert, genai_config, saved_run
from onnx_to_hip._checkpoint.decoder import read_decoder
from onnx_to_hip._checkpoint.float_decoder import FloatDecoder
from quantizing import call_main, edited_tensors, refusal
from reference import TOLERANCES, worst_row_error
from tiny_export import write_json


def config_of(name):
    return json.loads((DECODERS / name / "config.json").read_text())


def in_text_config(name, **changes):
    text = config_of(name)["text_config"] | changes
    return {"text_config": {key: value for key, value in text.items() if value is not None}}


def old_rope(name):
    """As transformers 4 writes it."""
    scaling = config_of(name)["rope_parameters"]
    scaling["type"] = scaling.pop("rope_type")
    outer = {key: scaling.pop(key, None) for key in ("rope_theta", "partial_rotary_factor")}
    return outer | {"rope_parameters": None, "rope_scaling": scaling if len(scaling) > 1 else None}


DRAFTING = {"num_mtp_layers": None, "num_nextn_predict_layers": 1}
# Changes to config.json, and tensors that are to be left out.
PUBLISHED = {
    "qwen3": (old_rope("qwen3") | {"layer_types": None}, []),
    "qwen3_5_moe": (
        in_text_config(
            "qwen3_5_moe",
            layer_types=None,
            full_attention_interval=2,
            attn_output_gate=True,
            output_gate_type="swish",
            mamba_ssm_dtype="float32",
            mlp_only_layers=[],
            mtp_num_hidden_layers=1,
            mtp_use_dedicated_embeddings=False,
            partial_rotary_factor=None,
        ),
        ["mtp.fc.weight", "mtp.layers.0.mlp.experts.0.up_proj.weight"],
    ),
    "gemma4": (
        in_text_config(
            "gemma4",
            per_layer_config=None,
            global_head_dim=32,
            num_global_key_value_heads=1,
            use_bidirectional_attention="vision",
        ),
        [
            "model.audio_tower.output_proj.weight",
            "model.embed_audio.embedding_projection.weight",
        ],
    ),
    "gemma4_text": (
        {"per_layer_config": None, "global_head_dim": 32, "num_global_key_value_heads": 1},
        ["model.layers.3.self_attn.k_proj.weight"],
    ),
    "lfm2_moe": (old_rope("lfm2_moe") | {"tie_word_embeddings": None, "tie_embedding": True}, []),
    "qwen2_moe": (old_rope("qwen2_moe") | {"layer_types": None, "qkv_bias": None}, []),
    "phimoe": (
        old_rope("phimoe")
        | {"sliding_window": 131072, "input_jitter_noise": 0.01, "expert_dropout": 0.0},
        [],
    ),
    "glm4_moe": (old_rope("glm4_moe") | DRAFTING, ["model.layers.2.eh_proj.weight"]),
    "deepseek_v3": (
        old_rope("deepseek_v3")
        | DRAFTING
        | {"scoring_func": "sigmoid", "topk_method": "noaux_tc", "moe_layer_freq": 1, "ep_size": 1}
        | {"aux_loss_alpha": 0.001, "seq_aux": True, "head_dim": None, "qk_head_dim": None},
        ["model.layers.2.shared_head.head.weight"],
    ),
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_spellings_and_parts_that_are_left_out(tmp_path, name):
    (settings, extra), (ids, expected) = PUBLISHED[name], saved_run(name)
    source = checkpoint(name, tmp_path, **settings)
    with edited_tensors(source) as tensors:
        tensors |= dict.fromkeys(extra, np.ones(4, np.float32))
    logits = FloatDecoder(read_decoder(source)).logits(ids)
    assert worst_row_error(logits, expected) < TOLERANCES["float32"]


def test_a_layer_past_those_that_draft_is_refused(tmp_path):
    source = checkpoint("glm4_moe", tmp_path)
    with edited_tensors(source) as tensors:
        tensors["model.layers.3.input_layernorm.weight"] = np.ones(32, np.float32)
    assert "layers.3.input_layernorm.weight' is not" in refusal(source, tmp_path, output="export")


def test_a_refusal_names_the_text_config(tmp_path):
    source = checkpoint("gemma4", tmp_path, **in_text_config("gemma4", hidden_activation="relu"))
    assert "text_config.hidden_activation is" in refusal(source, tmp_path, output="export")


def test_a_large_choice_bias_survives_float16(tmp_path):
    def converted_bias(source):
        graph = onnx.load(convert(source, tmp_path / "export") / "model.onnx").graph
        [bias] = (one for one in graph.initializer if one.name.endswith("choice_bias"))
        return numpy_helper.to_array(bias)

    source, name = (
        checkpoint("glm4_moe", tmp_path),
        "model.layers.1.mlp.gate.e_score_correction_bias",
    )
    before = converted_bias(source)
    with edited_tensors(source) as tensors:
        tensors[name] = tensors[name].astype(np.float32) + 32
    np.testing.assert_allclose(converted_bias(source), before, atol=2e-4)


@pytest.mark.parametrize(("options", "kind"), [([], "short"), (["--context-length", 65], "long")])
def test_longrope(tmp_path, options, kind):
    _, _, notes = call_main(DECODERS / "phimoe", "-o", tmp_path, *EXACT, *options)
    assert ("the context is 64 tokens" in notes) == (kind == "short")
    length = genai_config(tmp_path)["model"]["context_length"]
    assert length == (65 if options else 64)
    given, graph = config_of("phimoe")["rope_parameters"], onnx.load(tmp_path / "model.onnx").graph
    frequencies = given["rope_theta"] ** -(np.arange(8) / 8) / given[f"{kind}_factor"]
    expected = np.sin(np.outer(range(length), frequencies)) * given[f"{kind}_mscale"]
    [sines] = (numpy_helper.to_array(one) for one in graph.initializer if one.name == "sin_cache")
    np.testing.assert_allclose(sines, expected, atol=1e-6)


def test_end_tokens_without_a_generation_config(tmp_path):
    source = checkpoint("qwen3_5_moe", tmp_path, **in_text_config("qwen3_5_moe", eos_token_id=9))
    write_json(source / "generation_config.json", {})
    assert genai_config(convert(source, tmp_path / "export"))["model"]["eos_token_id"] == [9, 1]
