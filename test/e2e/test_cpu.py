"""What is particular to the CPU back end. test_layers.py checks its kernels for accuracy."""

import platform
from pathlib import Path

import numpy as np
import pytest

from builders import matmul_nbits, qmoe
from reference import TOLERANCE, worst_row_error
from toolchain import WITHOUT_AVX2

WITHOUT_AVX512 = {"GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX512F"}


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
    assert best.endswith("AVX-512 kernels" if "avx512f" in flags else "AVX2 kernels")


def test_avx512_gives_the_bits_of_avx2(tools, tmp_path, rng):
    if "AVX-512" not in device_name(tools, {}):
        pytest.skip("this processor has no AVX-512, so those kernels are untested")
    layer = matmul_nbits(rng, n=40, k=300)
    model = tools.compile(layer.save(tmp_path))
    for tokens in (*range(1, 14), 100):
        feeds = layer.feeds(rng, tokens)
        # This mode takes the kernel for many rows with few too.
        wide, narrow = (
            tools.run(model, feeds, "cpu", "--batch-invariant", env=env).y
            for env in ({}, WITHOUT_AVX512)
        )
        assert worst_row_error(wide, layer.expected(feeds)) <= TOLERANCE
        np.testing.assert_array_equal(wide.view(np.uint16), narrow.view(np.uint16))
