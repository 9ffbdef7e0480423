"""onnx-to-hip reads the ordinary variety of ONNX files, and says what is wrong with bad ones."""

import os

import numpy as np
import onnx
import pytest
from ml_dtypes import int4
from onnx import TensorProto, helper

from graphs import Graph, check_graph
from rewrites import (
    declare,
    make_widths_symbolic,
    use_constant_nodes_after_their_user,
    use_typed_fields,
)


def list_initializers_as_inputs(graph):
    for tensor in graph.initializer:
        graph.input.append(helper.make_tensor_value_info(tensor.name, tensor.data_type, None))


def add_trailing_empty_names(graph):
    graph.node[0].input.extend([""] * 12)
    graph.node[0].output.append("")


def add_false_value_info(graph):
    graph.value_info.extend([declare("fc1_scales"), declare("input", 1)])
    graph.output[0].CopyFrom(declare("y"))


def add_unused_parts(graph):
    graph.input.append(helper.make_tensor_value_info("unused", TensorProto.DOUBLE, [1]))
    graph.initializer.append(TensorProto(name="broken", data_type=99, dims=[-1]))
    graph.node.append(helper.make_node("Mystery", ["undefined"], ["z"]))


def leave_dimensions_unstated(graph):
    for tensor in graph.input:
        for dimension in tensor.type.tensor_type.shape.dim:
            dimension.Clear()


def fix_token_count(graph):
    for tensor in graph.input:
        tensor.type.tensor_type.shape.dim[0].dim_value = 3


@pytest.mark.parametrize(
    "change",
    [
        use_typed_fields,
        use_constant_nodes_after_their_user,
        list_initializers_as_inputs,
        add_trailing_empty_names,
        add_false_value_info,
        add_unused_parts,
        make_widths_symbolic,
        leave_dimensions_unstated,
        fix_token_count,
    ],
)
def test_ordinary_variety(work, layer, rng, change):
    model = layer.model()
    change(model.graph)
    work.save(model)
    assert not work.compile().stderr
    work.check_layer(layer, rng)


def with_attribute(name, value):
    return lambda graph: graph.node[0].attribute.append(helper.make_attribute(name, value))


def with_raw_attribute(**fields):
    return lambda graph: graph.node[0].attribute.add(name="use_sparse_mixer", type="INT", **fields)


def make_weights_sparse(graph):
    graph.sparse_initializer.add(values=graph.initializer.pop(0))


def with_input(index, name):
    return lambda graph: graph.node[0].input.__setitem__(index, name)


def with_weights(**fields):
    return lambda graph: graph.initializer[0].CopyFrom(TensorProto(name="fc1_scales", **fields))


BAD_GRAPHS = {
    "/layer/op: error: QMoE: attribute 'depth' is unknown": with_attribute("depth", 1),
    "attribute 'k' is given twice": with_attribute("k", 1),
    "attribute 'use_sparse_mixer' failed to satisfy": with_attribute("use_sparse_mixer", 1.0),
    "attribute 'quant_type' has kind FLOATS": with_attribute("quant_type", [1.0]),
    "holds a value of another kind; expected only INT": with_raw_attribute(f=1),
    "refers to 'mixer' of a function": with_raw_attribute(ref_attr_name="mixer"),
    "'fc1_scales' is a sparse initializer": make_weights_sparse,
    "uuu...' is 5000; expected at most 4096": lambda g: g.input.append(declare("u" * 5000, 1)),
    "'nothing' is not an input, an initializer or a node's output": with_input(1, "nothing"),
    "a cycle through 'y'": with_input(0, "y"),
    "fc1_scales is missing": with_input(3, ""),
    "has 22 inputs; expected at most 21": lambda g: g.node[0].input.extend(["input"] * 9),
    "has 2 outputs; expected at most 1": lambda g: g.node[0].output.append("z"),
    "'input' is defined more than once": lambda g: g.input.append(declare("input", 1)),
    "the graph has no outputs": lambda g: g.ClearField("output"),
    "input: error: the model declares no tensor type": lambda g: g.input[0].ClearField("type"),
    "QMoE #0: error: operator QMoE is not": lambda g: g.node[0].MergeFrom(
        onnx.NodeProto(name="", domain="")
    ),
    "fc1_scales: error: the element type is 8 STRING": with_weights(data_type=8),
    "a dimension is -1": with_weights(data_type=10, dims=[-1]),
    "overflows": with_weights(data_type=10, dims=[1 << 31, 1 << 31]),
    "the size of 'tensor<0x": with_weights(data_type=10, dims=[0, 1 << 62, 1 << 62]),
    "the rank is 9; expected at most 8": with_weights(data_type=10, dims=[1] * 9),
    "holds the number 256; expected one of 8 bits": with_weights(data_type=2, int32_data=[256]),
    "aaa...' is 5000; expected at most 4096": with_input(1, "a" * 5000),
    "holds 3 bytes; expected 4": with_weights(data_type=10, dims=[2], raw_data=b"abc"),
    "holds 1 elements; expected 2": with_weights(data_type=10, dims=[2], int32_data=[0]),
}


@pytest.mark.parametrize("words", BAD_GRAPHS)
def test_bad_graph(work, layer, words):
    model = layer.model()
    assert model.graph.initializer[0].name == "fc1_scales"
    BAD_GRAPHS[words](model.graph)
    work.save(model)
    assert words in work.refusal()


def test_bad_file(work, layer):
    assert "model.onnx: error: cannot read the file" in work.refusal()
    work.source.write_bytes(b"")
    assert "holds no ONNX graph" in work.refusal()
    work.source.write_bytes(layer.model().SerializeToString()[:1000])
    assert "not an ONNX model, or is cut short" in work.refusal()
    work.source.write_bytes(b"\x08" + b"\x80" * 10 + b"\0")  # A number of over 64 bits.
    assert "not an ONNX model" in work.refusal()
    work.source.write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "a Git LFS pointer" in work.refusal()
    work.source.unlink()
    os.mkfifo(work.source)
    assert "it is a pipe or device; expected a regular file" in work.refusal()


def test_file_cut_short_just_after_its_graph(work, layer):
    model = layer.model()
    whole = model.SerializeToString()
    model.ClearField("opset_import")
    work.source.write_bytes(whole[: model.ByteSize()])
    assert "imports no opset, so it may be cut short" in work.refusal()


def test_typed_fields_of_every_type(work, rng):
    graph, expected = Graph(rng, "float32"), {}
    for dtype in ("float32", "float16", "bfloat16", "uint8", "int32", "int64"):
        values = np.array([[0, 1, 255 if dtype == "uint8" else -96]]).astype(dtype)
        expected[dtype] = values.astype(np.float64)
        graph.case(dtype, "Identity", graph.constant(values), dtype=dtype)
    codes = graph.constant((np.arange(16)[None] - 8).astype(int4))
    others = [graph.constant([0]), graph.constant(np.ones((1, 1), np.float32))]
    graph.case("int4", "GatherBlockQuantized", codes, *others, block_size=16)
    expected["int4"] = np.arange(16.0)[None] - 8
    use_typed_fields(graph.proto)
    graph.save(work.folder)
    work.compile()
    work.check({}, expected)


def test_old_opset_with_another_meaning(work, rng):
    graph = Graph(rng, "float32")
    graph.case("y", "Softmax", graph.input("x", [2, 3, 4]))
    model = onnx.load(graph.save(work.folder))
    model.opset_import[0].version = 12
    work.save(model)
    assert "operator Softmax before opset 13 is not supported" in work.refusal()


def test_output_that_is_not_computed(work, rng):
    graph = Graph(rng, "float32")
    inputs = [graph.input("x", [2, 4]), graph.weight(4)]
    graph.node("SimplifiedLayerNormalization", inputs, [graph.output("y"), "scale"])
    graph.save(work.folder)
    work.compile()
    assert "Normalization: the output inv_std_var is used" in work.refusal("--output=scale")


def test_constant_attributes(work, rng):
    graph = Graph(rng, "float32")
    for name, value in {"int": -7, "ints": [1, 2**40], "float": 0.5, "floats": [1.5, -2.0]}.items():
        dtype = "int64" if name.startswith("int") else None
        graph.case(name, "Constant", dtype=dtype, **{f"value_{name}": value})
    graph.case("y", "Mul", graph.input("x", [2]), "floats")
    check_graph(work.tools, work.folder, graph, "cpu", graph.feeds())
    graph.case("text", "Constant", value_string="a")
    graph.save(work.folder)
    assert "Constant: attribute 'value_string' is not supported" in work.refusal()


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("value_float", 1, "INT; expected FLOAT"),
        ("value_ints", [1.0], "FLOATS; expected INTS"),
        ("value", 1.0, "FLOAT; expected TENSOR"),
    ],
)
def test_constant_attribute_of_another_kind(work, rng, name, value, words):
    graph = Graph(rng, "float32")
    graph.case("y", "Constant", **{name: value})
    graph.save(work.folder)
    assert f"Constant: attribute '{name}' has kind {words}" in work.refusal()


@pytest.mark.parametrize(("data", "gain"), [("float16", "float32"), ("float32", "float16")])
def test_rms_norm_has_its_gains_type(work, rng, data, gain):
    graph = Graph(rng, gain)
    x = graph.input("x", ["n", 2, 8], data)
    graph.case("y", "SimplifiedLayerNormalization", x, graph.weight(2, 8), axis=1)
    check_graph(work.tools, work.folder, graph, "cpu", graph.feeds(n=3))
