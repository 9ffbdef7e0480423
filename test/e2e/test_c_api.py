"""Builds the C programs of docs/c-api.md against compiled models, and checks what they print."""

import os
import re
import shlex
import subprocess

import numpy as np

import tiny_decoder
from builders import qmoe
from conftest import ROOT
from decoder_driver import open_decoder
from reference import TOLERANCE, worst_row_error
from tiny_export import CONFIG


def build_example(tools, folder, header, model):
    """The manual's program that includes this header."""
    programs = re.findall(
        r"```c\n(#include.*?)```", (ROOT / "docs/c-api.md").read_text(), re.DOTALL
    )
    [source] = [program for program in programs if f"<onnx-to-hip/{header}>" in program]
    (folder / "example.c").write_text(source)
    libraries = tools.bin.parent / "lib"
    compiler = [os.environ.get("CC", "cc"), *shlex.split(os.environ.get("CFLAGS", ""))]
    flags = ["-std=c11", "-Wall", "-Wextra", "-Werror", f"-I{ROOT}/include", "-o", "example"]
    linked = [model, f"-L{libraries}", "-lruntime", f"-Wl,-rpath,{libraries}"]
    subprocess.run([*compiler, *flags, "example.c", *linked], cwd=folder, check=True)
    return folder / "example"


def test_documented_program(tools, tmp_path, rng, backend):
    layer = qmoe(rng, hidden=1024, inter=32)
    model = tools.compile(layer.save(tmp_path, external=True))
    example = build_example(tools, tmp_path, "model.h", model)
    printed = tools.call(example, backend).stdout.splitlines()
    feeds = {
        "input": np.arange(2 * 1024).reshape(2, 1024) % 7 - 3,
        "router_probs": np.arange(2 * 8).reshape(2, 8) % 5,
    }
    expected = layer.expected(feeds)[:, :4]
    assert [line.split()[0] for line in printed] == ["host"] * 2 + ["device"] * 2
    got = np.array([line.split()[1:] for line in printed], float)
    assert worst_row_error(got[:2], expected) <= TOLERANCE
    np.testing.assert_array_equal(got[2:], got[:2])


def greedy_tokens(decoder_driver, model, backend, prompt, count):
    with open_decoder(decoder_driver, model, backend, len(prompt) + count) as decoder:
        tokens = [decoder.step(prompt).argmax()]
        while len(tokens) < count:
            tokens.append(decoder.step(tokens[-1:]).argmax())
    return tokens


def test_documented_engine(tools, decoder_driver, tmp_path, backend):
    model = tools.compile(tiny_decoder.write(tmp_path, CONFIG, filled=True))
    printed = tools.call(build_example(tools, tmp_path, "engine.h", model), backend).stdout
    answers = [greedy_tokens(decoder_driver, model, backend, [97, 9, 32][:n], 8) for n in (2, 3)]
    assert printed == "".join(f"1: {a}\n2: {b}\n" for a, b in zip(*answers, strict=True))


def test_documented_generation(tools, decoder_driver, tmp_path, backend):
    model = tools.compile(tiny_decoder.write(tmp_path, tiny_decoder.TINY, filled=True))
    prompt = [97, 9, 32]
    example = build_example(tools, tmp_path, "decoder.h", model)
    printed = [int(line) for line in tools.call(example, backend, *map(str, prompt)).stdout.split()]
    assert printed == greedy_tokens(decoder_driver, model, backend, prompt, 32)
    assert len(set(printed)) > 1
