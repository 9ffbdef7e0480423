import zlib
from pathlib import Path

import numpy as np
import pytest

from toolchain import Toolchain

ROOT = Path(__file__).resolve().parents[2]


def pytest_addoption(parser):
    parser.addoption("--bin", type=Path, default=ROOT / "build/bin", help="the built tools' folder")
    parser.addoption(
        "--backend",
        action="append",
        help="back ends to test, repeated or separated by commas (default: cpu)",
    )


def pytest_generate_tests(metafunc):
    if "backend" in metafunc.fixturenames:
        given = metafunc.config.getoption("--backend") or ["cpu"]
        metafunc.parametrize("backend", ",".join(given).split(","))


@pytest.fixture(scope="session")
def tools(pytestconfig):
    return Toolchain(pytestconfig.getoption("--bin").resolve())


@pytest.fixture
def rng(request):
    """Each test has its own fixed stream."""
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))
