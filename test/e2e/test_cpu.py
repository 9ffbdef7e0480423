"""What is particular to the CPU back end. test_layers.py checks its kernels for accuracy."""

import platform
from pathlib import Path

import numpy as np
import pytest

from builders import matmul_nbits, qmoe
from reference import TOLERANCE, worst_row_error
from toolchain import WITHOUT_AVX2, WITHOUT_AVX512

# Rounding 32 normal values to int8 is off by about 0.5%, and an expert does so twice.
INT8_TOLERANCE = 2e-2


@pytest.mark.parametrize("kernels", [{}, WITHOUT_AVX2], ids=["best", "portable"])
def test_bits_do_not_depend_on_threads(tools, tmp_path, rng, kernels):
    layer = qmoe(rng, hidden=1056, inter=544, experts=4, zp=("packed", "float16"))
    model = tools.compile(layer.save(tmp_path))
    for tokens in (1, 6, 250):
        feeds = layer.feeds(rng, tokens)
        first, *others = (
            tools.run(model, feeds, "cpu", env=kernels | {"ONNX_TO_HIP_THREADS": threads}).y
            for threads in ("1", "2", "7")
        )
        assert worst_row_error(first, layer.expected(feeds)) <= TOLERANCE
        for other in others:
            np.testing.assert_array_equal(first.view(np.uint16), other.view(np.uint16))


def device_name(tools, env):
    return tools.call(tools.bin / "../test/runtime/model/cpu-name", env=env).stdout.strip()


def test_avx2_can_be_hidden(tools):
    name = device_name(tools, WITHOUT_AVX2 | {"ONNX_TO_HIP_THREADS": "3"})
    assert name.endswith(", 3 threads, portable kernels")


def test_avx2_is_taken_where_present(tools):
    flags = set(Path("/proc/cpuinfo").read_text().split())
    if not {"avx2", "fma", "f16c"} <= flags:
        pytest.skip(
            f"this {platform.machine()} processor has no AVX2, so those kernels are untested"
        )
    assert device_name(tools, WITHOUT_AVX512).endswith("AVX2 kernels")
    best = device_name(tools, {"GLIBC_TUNABLES": ""})
    wide = "AVX-512 VNNI" if "avx512_vnni" in flags else "AVX-512"
    assert best.endswith(f"{wide if 'avx512bw' in flags else 'AVX2'} kernels")


def test_avx512_gives_the_bits_of_avx2(tools, tmp_path, rng):
    if "AVX-512" not in device_name(tools, {}):
        pytest.skip("this processor has no AVX-512, so those kernels are untested")
    layer = matmul_nbits(rng, n=40, k=300)
    model = tools.compile(layer.save(tmp_path))
    for tokens in (*range(1, 14), 100):
        feeds = layer.feeds(rng, tokens)
        # This mode sums in one order for any count of rows.
        wide, narrow = (
            tools.run(model, feeds, "cpu", "--batch-invariant", env=env).y
            for env in ({}, WITHOUT_AVX512)
        )
        assert worst_row_error(wide, layer.expected(feeds)) <= TOLERANCE
        np.testing.assert_array_equal(wide.view(np.uint16), narrow.view(np.uint16))


@pytest.mark.parametrize("bits", [2, 4])
@pytest.mark.parametrize("outlier", [1000, 33000])
@pytest.mark.parametrize(
    ("dtype", "size"), [("float16", 1), ("bfloat16", 1e-18), ("bfloat16", 1e18)]
)
def test_small_inputs_count_beside_an_unused_outlier(
    tools, tmp_path, rng, bits, dtype, size, outlier
):
    """For one token, VNNI gives neighboring inputs one scale, unless that would round any."""
    layer = matmul_nbits(rng, n=40, k=512, bits=bits, dtype=dtype, bias=False)
    first_codes = layer.constants["B"][..., ::4]
    first_codes[:] = first_codes >> bits << bits | 1 << bits - 1
    model = tools.compile(layer.save(tmp_path))
    for tokens in (1, 2):
        inputs = rng.normal(0, size, (tokens, 512))
        inputs[:, :: 32 // bits] = outlier * size
        feeds = {"A": inputs.astype(dtype)}
        found = tools.run(model, feeds, "cpu").y
        assert worst_row_error(found, layer.expected(feeds)) <= layer.tolerance


@pytest.fixture(params=[{}, WITHOUT_AVX512], ids=["best", "avx2"])
def int8_kernels(request, tools):
    if not device_name(tools, request.param).endswith(("VNNI kernels", "AVX2 kernels")):
        pytest.skip("these kernels have no int8 dot products")
    return request.param


def test_int8_activations(tools, tmp_path, rng, int8_kernels):
    layer = qmoe(rng, hidden=288, inter=160, experts=4, zp=("packed", "float16"))
    model = tools.compile(layer.save(tmp_path))
    for tokens in (1, 40):
        feeds = layer.feeds(rng, tokens)
        rounded = tools.run(model, feeds, "cpu", "--int8-activations", env=int8_kernels).y
        assert TOLERANCE < worst_row_error(rounded, layer.expected(feeds)) <= INT8_TOLERANCE


def test_int8_activations_can_be_batch_invariant(tools, tmp_path, rng, int8_kernels):
    layer = qmoe(rng, hidden=288, inter=160, experts=4)
    model, feeds = tools.compile(layer.save(tmp_path)), layer.feeds(rng, 40)
    flags = ("cpu", "--int8-activations", "--batch-invariant")
    together = tools.run(model, feeds, *flags, env=int8_kernels).y
    first = {name: tensor[:1] for name, tensor in feeds.items()}
    alone = tools.run(model, first, *flags, env=int8_kernels).y
    np.testing.assert_array_equal(alone.view(np.uint16), together[:1].view(np.uint16))


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("tokens", [1, 2, 20])
def test_accuracy_level_4_rounds_only_16_bit_inputs(
    tools, tmp_path, rng, int8_kernels, dtype, tokens
):
    layer = matmul_nbits(rng, n=1000, k=320, dtype=dtype)
    feeds, outputs = layer.feeds(rng, tokens), {}
    for level in (0, 3, 4):
        layer.attributes["accuracy_level"] = level
        (tmp_path / str(level)).mkdir()
        model = tools.compile(layer.save(tmp_path / str(level)))
        outputs[level] = tools.run(model, feeds, "cpu", env=int8_kernels).y
    assert worst_row_error(outputs[4], layer.expected(feeds)) <= layer.tolerance
    np.testing.assert_array_equal(outputs[3], outputs[0])
    assert np.array_equal(outputs[4], outputs[0]) == (dtype == "float32")
