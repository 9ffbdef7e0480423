"""hip-generate and hip-eval on every family, as checkpoints and as onnxruntime-genai's exports."""

import shutil

import numpy as np
import pytest
from test_generate import CHAT, KNOWN
from test_generate_checkpoints import float_text

from converting import (
    EXPORTS,
    FLOAT16_DECODER,
    QUANTIZED,
    add_tokenizer,
    checkpoint,
    saved_run,
    stepped_logits,
)
from generate_runner import generate, original_export
from model_families import FAMILIES
from onnx_to_hip import compile
from onnx_to_hip._context import Context
from onnx_to_hip._evaluate.predictors import compiled_predictor, prompt_feeds
from onnx_to_hip._generate.export import read_export
from onnx_to_hip._generate.tokenizer import Tokenizer
from peer import OnnxRuntime, float32_copy
from reference import worst_row_error

__all__ = ["generate", "original_export"]


@pytest.mark.parametrize("name", [family.tiny[0] for family in FAMILIES])
def test_checkpoint(generate, tmp_path, name):
    generate.export = checkpoint(name, tmp_path)
    assert generate("--type", "float32").text == float_text(generate.export)


def test_quantized_checkpoint(generate, tmp_path):
    generate.export = checkpoint("awq", tmp_path, QUANTIZED)
    result = generate("--type", "float32", "--bits", "8")
    assert result.text == float_text(generate.export)
    assert "--bits changes nothing" in result.messages


def test_paged_export(generate, tmp_path, backend):
    generate.export = add_tokenizer(
        shutil.copytree(EXPORTS / "qwen3-fp16-paged", tmp_path / "paged")
    )
    ids, expected = saved_run("qwen3")
    assert (
        worst_row_error(stepped_logits(generate.export, ids, 20, backend), expected[-21:])
        < FLOAT16_DECODER
    )
    found = compiled_predictor(
        read_export(generate.export), None, Context(backend, None, False)
    ).logits(ids)
    assert worst_row_error(found, expected) < FLOAT16_DECODER
    assert generate("--max-tokens", "6").text == float_text(checkpoint("qwen3", tmp_path), 6)


@pytest.mark.parametrize(
    ("name", "family"),
    [pytest.param(name, family, id=name) for family in FAMILIES for name in family.exports],
)
def test_export(generate, tmp_path, name, family):
    generate.export = shutil.copytree(EXPORTS / name, tmp_path / "export")
    add_tokenizer(generate.export)
    path, (ids, expected) = generate.export / "model.onnx", saved_run(family.tiny[0])
    with compile(path, backend="cpu") as model:

        def logits(tokens):
            return model.run(prompt_feeds(model, tokens), "logits")["logits"][0].astype(np.float32)

        if not family.refused_by:  # The builder's arithmetic is not always that of transformers.
            peer = OnnxRuntime(float32_copy(path))
            expected = peer.run_widened(prompt_feeds(model, ids))["logits"][0]
        assert worst_row_error(logits(ids), expected) < FLOAT16_DECODER
        tokens = []
        while len(tokens) < 6 and (token := int(logits(CHAT + tokens)[-1, :KNOWN].argmax())) != 1:
            tokens.append(token)
    assert generate("--max-tokens", "6").text == Tokenizer(generate.export).decode(tokens) + "\n"
