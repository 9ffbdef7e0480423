"""How the compiler tells prepacked weights from raw ones, where the model does not say."""

import json

import numpy as np
import pytest

import builders
from dequantize import undo_prepacking
from onnx_to_hip._quantize.rounding import pack

BUILDER = "onnxruntime-genai"


def round_like_an_exporter(layer, rng):
    """Codes of bell-shaped weights, in which each block's largest reaches the end of the range."""
    bits, constants = layer.attributes["expert_weight_bits"], layer.constants
    middle = 1 << bits - 1
    for fc in ("fc1", "fc2"):
        scales = constants[f"{fc}_scales"]
        blocks = scales.shape[2] if scales.ndim == 3 else 1
        weights = rng.normal(0, 1, constants[f"{fc}_experts_weights"].size * 8 // bits)
        weights = weights.reshape(*scales.shape[:2], blocks, -1)
        if f"{fc}_zero_points" in constants:
            step = np.ptp(weights, axis=-1, keepdims=True) / (2 * middle - 1)
            zeros = np.round(-weights.min(axis=-1, keepdims=True) / step)
            constants[f"{fc}_zero_points"] = pack(zeros[..., 0].astype(np.uint8), bits)
        else:
            step, zeros = np.abs(weights).max(axis=-1, keepdims=True) / (middle - 1), middle
        codes = np.clip(np.round(weights / step) + zeros, 0, 2 * middle - 1).astype(np.uint8)
        yield fc, codes.reshape(*scales.shape[:2], -1)


def prepacked(codes, bits):
    rows, lanes = codes.reshape(-1, codes.shape[-1]), 16 // bits
    tiles = rows.reshape(-1, lanes, rows.shape[1] // 64, 8 // lanes, lanes, 8)
    stored = tiles.transpose(0, 2, 1, 3, 5, 4).reshape(rows.shape)
    assert np.array_equal(undo_prepacking(pack(stored, bits), bits, *rows.shape), rows)
    return stored


def export(work, rng, order, *, provider=None, producer="", rounded=True, **options):
    layer = builders.qmoe(rng, **{"hidden": 256, "inter": 128, "experts": 4, "block": 0} | options)
    bits = layer.attributes["expert_weight_bits"]
    for fc, codes in round_like_an_exporter(layer, rng) if rounded else ():
        stored = pack(prepacked(codes, bits) if order == "cuda" else codes, bits)
        name = f"{fc}_experts_weights"
        layer.constants[name] = stored.reshape(layer.constants[name].shape)
    layer.weights_layout = order
    model = layer.model()
    model.producer_name = producer
    work.save(model)
    if provider:
        decoder = {"session_options": {"provider_options": [{provider: {}}]}}
        # As Notepad saves it.
        text = json.dumps({"model": {"decoder": decoder}}, indent=2).replace("\n", "\r\n")
        (work.folder / "genai_config.json").write_text(text, "utf-8-sig")
    return layer


QUARK = {"block": 32, "block_size": None, "zp": ("packed", "packed")}
SETTLED = {
    "gpt-oss of 2025": ("cuda", {"provider": "cuda"}),
    "gpt-oss of 2025, int8": ("cuda", {"provider": "CUDA", "bits": 8}),
    "gpt-oss of 2025 without its config": ("cuda", {"producer": BUILDER}),
    "prepacked blocks of 128": ("cuda", {"provider": "cuda", "block": 128}),
    "prepacked zero points": ("cuda", {"provider": "cuda", **QUARK}),
    "default for CUDA": ("cuda", {"provider": "cuda", "block": 32, "legacy_shape": True}),
    "legacy shape by its codes": ("cuda", {"legacy_shape": True}),
    "raw legacy shape by its codes": ("raw", {"legacy_shape": True}),
    "raw rows for CUDA": ("raw", {"provider": "cuda"}),
    "Quark": ("raw", {"provider": "cuda", **QUARK}),
    "Quark by its shapes": ("raw", {"provider": "cuda", "rounded": False, **QUARK}),
    "WebGPU": ("raw", {"provider": "webgpu", "producer": BUILDER, "rounded": False}),
    "WebGPU without its config": ("raw", {"producer": BUILDER, "block": 32}),
    "sizes that cannot be prepacked": ("raw", {"provider": "cuda", "inter": 96, "block": 32}),
}


@pytest.mark.parametrize("name", SETTLED)
def test_evidence_settles_the_order(work, rng, name):
    order, options = SETTLED[name]
    layer = export(work, rng, order, **options)
    assert work.compile().stderr == ""
    work.check_layer(layer, rng)


IN_DOUBT = {
    "neither the model nor its codes": ("cuda", {"provider": "cuda", "block": 32}),
    "the codes look prepacked": ("cuda", {}),
    "nothing else says": ("cuda", {"provider": "webgpu", "producer": BUILDER}),
    "its codes look raw": ("raw", {"provider": "cuda", "legacy_shape": True}),
    "no genai_config.json beside": ("cuda", {"producer": BUILDER, "rounded": False}),
    "prepacks such weights": (
        "cuda",
        {"producer": BUILDER, "block": 32, "inter": 256, "activation_type": "relu"},
    ),
}


@pytest.mark.parametrize("cause", IN_DOUBT)
def test_doubt_is_refused(work, rng, cause):
    order, options = IN_DOUBT[cause]
    layer = export(work, rng, order, **options)
    message = work.refusal()
    assert all(words in message for words in ("/layer/op", cause, "--weights-layout"))
    work.compile(*layer.flags)
    work.check_layer(layer, rng)


def test_config_that_cannot_be_read(work, rng):
    export(work, rng, "raw", provider="cuda", block=32)
    (work.folder / "genai_config.json").write_text('{"model": ')
    assert "genai_config.json is not JSON" in work.refusal()


def test_twos_complement_codes_are_refused(work, rng):
    layer = export(work, rng, "raw", provider="cpu", producer=BUILDER, bits=8, block=32)
    work.compile()
    for fc in ("fc1", "fc2"):
        layer.constants[f"{fc}_experts_weights"] ^= 0x80
    model = layer.model()
    model.producer_name = BUILDER
    work.save(model)
    assert "two's complement" in work.refusal()
