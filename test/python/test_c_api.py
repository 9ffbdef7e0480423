"""Builds the C program of docs/c-api.md against a compiled model, and checks what it prints."""

import os
import re
import shlex
import subprocess

import numpy as np

from builders import qmoe
from conftest import ROOT
from reference import TOLERANCE, worst_row_error


def test_documented_program(tools, tmp_path, rng, backend):
    manual = (ROOT / "docs/c-api.md").read_text()
    (tmp_path / "example.c").write_text(re.search(r"```c\n(#include.*?)```", manual, re.DOTALL)[1])
    layer = qmoe(rng)
    model = tools.compile(layer.save(tmp_path, external=True))
    libraries = tools.bin.parent / "lib"
    compiler = [os.environ.get("CC", "cc"), *shlex.split(os.environ.get("CFLAGS", ""))]
    flags = ["-std=c11", "-Wall", "-Wextra", "-Werror", f"-I{ROOT}/include", "-o", "example"]
    linked = [model, f"-L{libraries}", "-lruntime", f"-Wl,-rpath,{libraries}"]
    subprocess.run([*compiler, *flags, "example.c", *linked], cwd=tmp_path, check=True)

    printed = tools.call(tmp_path / "example", backend).stdout.splitlines()
    feeds = {
        "input": np.arange(2 * 128).reshape(2, 128) % 7 - 3,
        "router_probs": np.arange(2 * 8).reshape(2, 8) % 5,
    }
    expected = layer.expected(feeds)[:, :4]
    assert [line.split()[0] for line in printed] == ["host"] * 2 + ["device"] * 2
    got = np.array([line.split()[1:] for line in printed], float)
    assert worst_row_error(got[:2], expected) <= TOLERANCE
    np.testing.assert_array_equal(got[2:], got[:2])
