"""Layers go through onnx-to-hip and hip-run, and must match the float64 reference."""

from functools import partial

import numpy as np
import pytest

from builders import DATA_FILE, matmul_nbits, qmoe
from reference import TOLERANCE, worst_row_error
from toolchain import WITHOUT_AVX2, save_inputs

PACKED, FLOAT16 = "packed", "float16"
SWIGLU_DEFAULTS = dict.fromkeys(["activation_alpha", "activation_beta", "swiglu_limit"])

LAYERS = {
    "symmetric": partial(qmoe, k=4),
    "packed_even_blocks": partial(qmoe, zp=(PACKED, PACKED)),
    "packed_odd_blocks": partial(qmoe, hidden=160, inter=96, zp=(PACKED, PACKED)),
    "packed_then_float16": partial(qmoe, hidden=352, zp=(PACKED, FLOAT16)),
    "float16_then_packed": partial(qmoe, inter=96, zp=(FLOAT16, PACKED)),
    "fc2_zero_points_only": partial(qmoe, zp=(None, PACKED)),
    "per_row": partial(qmoe, block=0),
    "per_row_zero_points": partial(qmoe, hidden=550, inter=38, block=0, zp=(PACKED, FLOAT16)),
    "block_size_left_out": partial(qmoe, block=64, block_size=None, zp=(PACKED, PACKED)),
    "block_16": partial(qmoe, hidden=304, block=16, zp=(FLOAT16, PACKED)),
    "short_last_block": partial(qmoe, hidden=320, block=128, zp=(PACKED, FLOAT16)),
    "partial_k_tile": partial(qmoe, inter=544, experts=4),
    "sizes_not_multiples_of_16": partial(qmoe, hidden=70, inter=38, zp=(PACKED, PACKED)),
    "swiglu_halves": partial(qmoe, inter=100, swiglu_fusion=2, zp=(PACKED, None)),
    "fusion_left_out": partial(qmoe, swiglu_fusion=None),
    "defaults_without_bias": partial(qmoe, bias=False, **SWIGLU_DEFAULTS),
    "not_normalized": partial(qmoe, normalize_routing_weights=0),
    "many_experts": partial(qmoe, hidden=64, inter=64, experts=256, k=8),
    "one_expert": partial(qmoe, experts=1, k=1),
    "matmul": partial(matmul_nbits, bias=False),
    "matmul_packed": partial(matmul_nbits, k=1184, zp=PACKED),
    "matmul_float16": partial(matmul_nbits, k=1184, zp=FLOAT16),
    "matmul_odd_sizes": partial(matmul_nbits, n=37, k=49, block=16, zp=PACKED),
    "matmul_block_512": partial(matmul_nbits, n=40, k=4700, block=512, zp=PACKED),
}
# Each side of every change of kernel, and more than one tile.
TOKENS = (0, 1, 2, 3, 4, 5, 7, 16, 17, 70, 300)


def check(tools, model, layer, feeds, backend, **options):
    got = tools.run(model, feeds, backend, **options).y
    assert got.dtype == np.float16
    assert worst_row_error(got, layer.expected(feeds)) <= TOLERANCE


@pytest.mark.parametrize("name", LAYERS)
def test_matches_reference(tools, tmp_path, rng, backend, name):
    layer = LAYERS[name](rng)
    model = tools.compile(layer.save(tmp_path))
    for tokens in TOKENS:
        feeds = layer.feeds(rng, tokens)
        check(tools, model, layer, feeds, backend)
        if backend == "cpu":
            check(tools, model, layer, feeds, backend, env=WITHOUT_AVX2)


def test_batched_input(tools, tmp_path, rng, backend):
    layer = qmoe(rng, batched=True)
    model = tools.compile(layer.save(tmp_path))
    for leading in ((1, 1), (3, 7), (2, 0)):
        check(tools, model, layer, layer.feeds(rng, *leading), backend)


@pytest.mark.parametrize("tokens", [2, 300])
@pytest.mark.parametrize(
    "logits",
    [
        pytest.param([0, 0, 0, 0, 0, 0, 0, 0], id="all_tied"),
        pytest.param([-1, -0.0, -0.0, 0, 0, -1, -1, -1], id="signed_zeros_tie"),
        pytest.param([np.nan, -5, np.nan, -4, -np.nan, -6, -7, np.nan], id="nan_ranks_last"),
        pytest.param([-np.inf] * 7 + [1], id="masked"),
        pytest.param([60000, 0, 0, 0, 0, 0, 0, 60000], id="huge"),
    ],
)
def test_routing(tools, tmp_path, rng, backend, logits, tokens):
    layer = qmoe(rng)
    feeds = layer.feeds(rng, tokens)
    feeds["router_probs"][:] = logits
    check(tools, tools.compile(layer.save(tmp_path)), layer, feeds, backend)


@pytest.mark.parametrize("tokens", [2, 257])
@pytest.mark.parametrize("tensor", ["input", "router_probs"])
def test_nan_stays_in_its_row(tools, tmp_path, rng, backend, tensor, tokens):
    layer = qmoe(rng)
    feeds = layer.feeds(rng, tokens)
    expected = layer.expected(feeds)
    feeds[tensor][1] = np.nan
    got = tools.run(tools.compile(layer.save(tmp_path)), feeds, backend).y
    assert np.isnan(got[1]).all()
    assert worst_row_error(np.delete(got, 1, 0), np.delete(expected, 1, 0)) <= TOLERANCE


@pytest.mark.parametrize("tokens", [1, 70])
def test_expert_output_may_pass_float16(tools, tmp_path, rng, backend, tokens):
    """Expert 0 gives about 100,000, which fits only once it is weighted by one half."""
    layer = qmoe(rng, hidden=32, inter=32, experts=2)
    layer.constants["fc1_experts_weights"][:] = 0x88
    layer.constants["fc1_experts_bias"][:] = 7
    layer.constants["fc2_experts_weights"][:] = [[[0xFF]], [[0x88]]]
    layer.constants["fc2_scales"][:] = 8
    feeds = layer.feeds(rng, tokens)
    feeds["router_probs"][:] = 0
    check(tools, tools.compile(layer.save(tmp_path)), layer, feeds, backend)


def test_external_weights_move_with_the_model(tools, tmp_path, rng, backend):
    layer = qmoe(rng, zp=(PACKED, FLOAT16))
    (tmp_path / "old").mkdir()
    tools.compile(layer.save(tmp_path / "old", external=True))
    moved = (tmp_path / "old").rename(tmp_path / "new place")
    check(tools, moved / "model.so", layer, layer.feeds(rng, 5), backend)


def test_missing_weights_are_named(tools, tmp_path, rng):
    layer = qmoe(rng)
    model = tools.compile(layer.save(tmp_path, external=True))
    (tmp_path / DATA_FILE).unlink()
    done = tools.call("hip-run", model, *save_inputs(tmp_path, layer.feeds(rng, 1)), status=1)
    assert f"{DATA_FILE}: No such file" in done.stderr


def test_inputs_must_agree_on_tokens(tools, tmp_path, rng):
    layer = qmoe(rng)
    feeds = layer.feeds(rng, 5)
    feeds["router_probs"] = feeds["router_probs"][1:]
    model = tools.compile(layer.save(tmp_path))
    done = tools.call("hip-run", model, *save_inputs(tmp_path, feeds), status=1)
    assert "router_probs" in done.stderr
    assert "is 4, expected 5" in done.stderr
