"""Names, text files and the command line."""

import os

import pytest

from graphs import Graph
from rewrites import make_widths_symbolic


def test_names_stay_text(work, layer, rng):
    name = 'a "b" $(c) \\ é'
    model = layer.model()
    model.graph.node[0].name = model.graph.node[0].input[0] = model.graph.input[0].name = name
    make_widths_symbolic(model.graph)
    work.save(model)
    work.output = work.folder / f"{name}.so"
    work.compile()
    feeds = layer.feeds(rng, 3)
    expected = layer.expected(feeds)
    feeds[name] = feeds.pop("input")
    work.check(feeds, {"y": expected})

    message = work.failed_run(feeds | {name: feeds[name][:, 1:]})
    assert f"{name}: the last dimension of input ({name}) is 31, expected 32" in message


@pytest.mark.parametrize("name", ["@model.onnx", "-x", "50% a=\n'b'", "\udcff\udcfe", "n" * 250])
def test_any_name_for_a_file_or_a_tensor(work, rng, name):
    graph = Graph(rng, "float32")
    encoded = os.fsencode(name)
    # Protobuf's Python would refuse invalid UTF-8.
    stand_in = "?" * len(encoded)
    graph.case(stand_in, "Sigmoid", graph.input("x", [2]))
    graph.case("y", "Mystery", stand_in)
    plain = graph.save(work.folder).read_bytes()
    (work.folder / name).mkdir()
    source, output = f"{name}/{name}", f"{name}/{name}.so"
    (work.folder / source).write_bytes(plain.replace(stand_in.encode(), encoded))
    arguments = ["--output", name, "-o", output, "--", source]
    assert not work.tools.call("onnx-to-hip", *arguments, cwd=work.folder).stderr
    assert encoded + b"\0" in (work.folder / output).read_bytes()


def test_control_characters_in_a_name(work, rng):
    graph = Graph(rng, "float32")
    graph.case("y\0\n\x1b", "Sigmoid", graph.input("x", [2]))
    graph.save(work.folder)
    assert r"the name 'y\x00\x0A\x1B' has a NUL character" in work.refusal()


def test_mlir_as_windows_saves_it(work, layer, rng):
    layer.save(work.folder)
    work.compile("--emit=onnx")
    text = "\ufeff// A comment (\n" + work.output.read_text()
    work.source = work.folder / "MODEL.MLIR"
    work.source.write_text(text, encoding="utf-8", newline="\r\n")
    work.compile()
    work.check_layer(layer, rng)
    work.source.write_text(text, encoding="utf-16")
    assert "another encoding from byte 0 on; expected UTF-8" in work.refusal()


def test_empty_mlir(work):
    work.source = work.folder / "model.mlir"
    work.source.write_text("\ufeff\r\n", encoding="utf-8")
    assert "the file is empty" in work.refusal("--emit=onnx")


def test_command_line(tools):
    assert tools.call("onnx-to-hip", "--version").stdout.startswith("onnx-to-hip ")
    usage = tools.call("onnx-to-hip", "--help").stdout
    assert "--weights-layout" in usage
    assert "expected one model" in tools.call("onnx-to-hip", "a", "b", "-o-", status=1).stderr
    assert "--debug" in tools.call("onnx-to-hip", "--debug", status=1).stderr
    assert "-o" in tools.call("onnx-to-hip", "model.onnx", status=1).stderr
    assert "wasm" in tools.call("onnx-to-hip", "m.onnx", "-o", "-", "--emit=wasm", status=1).stderr
