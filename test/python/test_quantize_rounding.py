"""How well qmoe-quantize picks scales and codes, for ordinary weights and for extreme ones."""

import numpy as np
import pytest

from onnx_to_hip._quantize.recipe import Format
from onnx_to_hip._quantize.rounding import quantize_matrix
from quantizing import FloatMoe, quantize, relative_error, save

ZERO_POINTS = ["none", "packed", "float16"]


def quantized_fc1(tmp_path, moe, bits, zero_points, block=0):
    options = ["--bits", bits, "--zero-points", zero_points, *["--block-size", block] * bool(block)]
    return quantize(save(moe.model(), tmp_path), tmp_path, *options)


@pytest.mark.parametrize(
    ("bits", "block", "limits"),
    # Rounding to the nearest of a grid from -max to max gives 0.14, 0.097 and 0.0079.
    [
        (4, 0, (0.109, 0.109, 0.108)),
        (4, 32, (0.083, 0.078, 0.075)),
        (8, 0, (0.0079, 0.0075, 0.0075)),
    ],
)
def test_error_on_normal_weights(tmp_path, rng, bits, block, limits):
    moe = FloatMoe(rng, hidden=1024, inter=80, dtype="float16")
    for zero_points, limit in zip(ZERO_POINTS, limits, strict=True):
        result = quantized_fc1(tmp_path, moe, bits, zero_points, block)
        assert relative_error(result.dequantized("fc1"), moe.weights["fc1_experts_weights"]) < limit
        assert len(np.unique(result.parts("fc1")["experts_weights"])) == 256


@pytest.mark.parametrize("zero_points", ZERO_POINTS)
def test_columns_with_large_inputs_get_less_error(rng, zero_points):
    weights, inputs = rng.normal(size=(100, 256)), rng.normal(size=(64, 256))
    inputs[:, ::32] *= 10

    def product_error(seen):
        made = quantize_matrix(weights, Format(8, 32, zero_points), np.dtype("float32"), seen)
        levels = made.codes.reshape(100, -1, 32) - made.zero_points[..., None].astype(float)
        decoded = (levels * made.scales[..., None]).reshape(weights.shape)
        assert relative_error(decoded, weights) == pytest.approx(
            (made.squared_error / made.squared_norm) ** 0.5, rel=1e-3
        )
        return relative_error(inputs @ decoded.T, inputs @ weights.T)

    assert product_error(inputs) < 0.8 * product_error(None)
    for useless in (0 * inputs, np.inf * inputs, np.nan * inputs):
        assert product_error(useless) == product_error(None)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_codes_are_nearest_for_the_stored_scales(tmp_path, rng, dtype):
    moe = FloatMoe(rng, dtype=dtype)
    parts = quantized_fc1(tmp_path, moe, 8, "float16").parts("fc1")
    scales, zero_points = (
        parts[role][..., None].astype(float) for role in ("scales", "zero_points")
    )
    places = (moe.weights["fc1_experts_weights"].astype(float) / scales + zero_points).clip(0, 255)
    assert np.abs(parts["experts_weights"] - places).max() < 0.5001


@pytest.mark.parametrize("zero_points", ZERO_POINTS)
@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize(
    ("dtype", "tiny", "huge"),
    [("float16", 2.0**-24, 65504), ("bfloat16", 2.0**-120, 3.38e38), ("float32", 1e-36, 3.4e38)],
)
def test_extreme_rows(tmp_path, rng, dtype, tiny, huge, bits, zero_points):
    moe = FloatMoe(rng, dtype=dtype)
    rows = moe.weights["fc1_experts_weights"][0]
    rows[0], rows[1], rows[2] = 0, 0.37, -5
    rows[3], rows[4] = rng.integers(-7, 8, 64) * tiny, rng.integers(-300, 300, 64) * tiny
    rows[5], rows[6] = np.linspace(-huge, huge, 64), huge
    moe.weights["fc1_experts_weights"][1] = 0
    got = quantized_fc1(tmp_path, moe, bits, zero_points).dequantized("fc1")

    assert not got[0, 0].any()
    assert not got[1].any()
    assert np.abs(got).max() <= huge * 1.003
    for row in (1, 2, 6):
        assert relative_error(got[0, row], rows[row]) < 0.01
    for row in (3, 4, 5):
        assert relative_error(got[0, row], rows[row]) < {4: 0.1, 8: 0.01}[bits]
