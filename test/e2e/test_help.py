"""Every tool says what it is, and how to call it."""

import re

import pytest

from conftest import ROOT

# Some options that each help must list.
OPTIONS = {
    "onnx-to-hip": "-o --inspect --emit --input --output --weights-layout --bind-data --symbol",
    "hip-opt": "-o --convert-onnx-to-hip --hip-plan-memory --convert-hip-to-llvm",
    "hip-run": "--input --output --backend --device --batch-invariant --repeat --trace --doctor",
    "hip-bench": "--backend --device --models --tokens --weights --decoder --repeat --csv --tune",
}
each_tool = pytest.mark.parametrize("tool", OPTIONS)


@each_tool
def test_version(tools, tool):
    version = re.search(r"project\(\S+ VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
    done = tools.call(tool, "--version")
    assert re.fullmatch(rf"{tool} {re.escape(version)}( \(LLVM [\d.]+\))?\n", done.stdout)
    assert not done.stderr


@each_tool
@pytest.mark.parametrize("flag", ["--help", "-h"])
def test_help(tools, tool, flag):
    done = tools.call(tool, flag)
    assert re.search(rf"^usage: {tool} ", done.stdout, re.IGNORECASE | re.MULTILINE)
    assert {*OPTIONS[tool].split(), "--version"} <= set(re.findall(r"-[\w-]+", done.stdout))
    assert done.stdout.count("\n") < 150
    assert not done.stderr


@each_tool
def test_unknown_option_is_named(tools, tool):
    assert "--frobnicate" in tools.call(tool, "--frobnicate", status=1).stderr
