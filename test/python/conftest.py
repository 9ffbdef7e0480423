import zlib
from pathlib import Path

import numpy as np
import pytest

from decoder_driver import build_driver
from echo_model import Echo
from toolchain import Toolchain

ROOT = Path(__file__).resolve().parents[2]


def pytest_addoption(parser):
    parser.addoption("--bin", type=Path, default=ROOT / "build/bin", help="the built tools' folder")
    parser.addoption(
        "--backend",
        action="append",
        help="back ends to test, repeated or separated by commas (default: cpu)",
    )
    parser.addoption("--seed", type=int, default=0, help="of the random layers (default: 0)")
    parser.addoption("--draws", type=int, default=60, help="how many of them (default: 60)")
    parser.addoption("--decoder", type=Path, help="a small model.onnx for the greedy test")
    parser.addoption(
        "--prepacked", action="store_true", help="its QMoE weights are in CUDA's order"
    )


def pytest_generate_tests(metafunc):
    if "backend" in metafunc.fixturenames:
        given = metafunc.config.getoption("--backend") or ["cpu"]
        metafunc.parametrize("backend", ",".join(given).split(","))
    if "draw" in metafunc.fixturenames:
        metafunc.parametrize("draw", range(metafunc.config.getoption("--draws")))


@pytest.fixture(scope="session")
def tools(pytestconfig):
    return Toolchain(pytestconfig.getoption("--bin").resolve())


@pytest.fixture(scope="session")
def amd_build(tools):
    """The build's folder, for tests that need the amd back end but no GPU."""
    if not (tools.bin / "../lib/libruntime-amd.so").exists():
        pytest.skip("the amd back end is not built")
    return tools.bin.parent


@pytest.fixture(scope="session")
def decoder_driver(tools, tmp_path_factory):
    return build_driver(tools, tmp_path_factory.mktemp("driver"), ROOT / "include")


@pytest.fixture
def echo(tools, tmp_path):
    return Echo(tools, tmp_path)


@pytest.fixture
def rng(request):
    """Each test has its own fixed stream."""
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))
