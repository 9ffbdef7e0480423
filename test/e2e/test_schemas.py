"""Our operators beside the installed ONNX and ONNX Runtime: their attributes and their opsets."""

import re

import onnx
import onnxruntime
from onnx import helper
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

import builders
import tiny_decoder
from graphs import Graph, claimed_operators

ZERO = helper.make_tensor("zero", onnx.TensorProto.FLOAT, [1], [0])


def newest_schemas():
    by_age = sorted(get_all_operator_schema(), key=lambda one: one.since_version)
    return {(one.domain, one.name): one for one in by_age if one.domain in ("", "com.microsoft")}


def test_every_attribute_and_input_is_known(work):
    newest = newest_schemas()
    operators = claimed_operators(work.tools, work.folder, newest) - {("", "Constant")}
    assert {("", "Add"), ("", "Max"), ("com.microsoft", "RotaryEmbedding")} < operators
    for operator in sorted(operators):
        check_schema(work, newest[operator])


def check_schema(work, schema):
    examples = {"INT": 0, "INTS": [0], "FLOAT": 0.0, "STRING": "x", "TENSOR": ZERO}
    attributes = {name: examples[one.type.name] for name, one in schema.attributes.items()}
    inputs = ["x"] * len(schema.inputs)
    node = helper.make_node(schema.name, inputs, ["y"], "node", None, schema.domain, **attributes)
    ports = ([helper.make_tensor_value_info(name, 1, [2, 2])] for name in "xy")
    opsets = [helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)]
    work.save(helper.make_model(helper.make_graph([node], "graph", *ports), opset_imports=opsets))
    # Most of these nodes are refused, for their values.
    message = work.tools.call("onnx-to-hip", work.source, "--inspect", status=None).stderr
    assert not re.search("is unknown|has kind|the node has|is not supported \\(", message)


def saved_by_onnx_runtime(source):
    """It writes out every attribute's default."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.optimized_model_filepath = str(source.with_name("saved.onnx"))
    options.add_session_config_entry(
        "session.optimized_model_external_initializers_file_name", "saved.data"
    )
    onnxruntime.InferenceSession(source, options)
    return source.with_name("saved.onnx")


def test_layer_that_onnx_runtime_has_saved(work, rng):
    layer = builders.qmoe(rng, dtype="float32")
    work.source = saved_by_onnx_runtime(layer.save(work.folder))
    assert "accuracy_level" in {one.name for one in onnx.load(work.source).graph.node[0].attribute}
    work.compile()
    work.check_layer(layer, rng)


def test_decoder_that_onnx_runtime_has_saved(work):
    config = tiny_decoder.Config(layers=1, dtype="float32")
    saved = saved_by_onnx_runtime(tiny_decoder.write(work.folder, config, filled=True))
    assert work.tools.call("onnx-to-hip", saved, "--inspect").stdout.endswith("compiles.\n")


def with_opsets(work, rng, *opsets):
    graph = Graph(rng, "float32")
    graph.case("y", "Softmax", graph.input("x", [2, 3, 4]))
    model = onnx.load(graph.save(work.folder))
    del model.opset_import[:]
    model.opset_import.extend(helper.make_opsetid(*one) for one in opsets)
    work.save(model)


def test_opsets(work, rng):
    with_opsets(work, rng, ("", 29), ("ai.onnx", 29), ("ai.onnx.ml", 99))
    work.compile()
    for opsets, words in (
        ([("", 30)], "opset 30 of ai.onnx; expected 1 to 29"),
        ([("", 21), ("com.microsoft", 2)], "opset 2 of com.microsoft"),
        ([("", 21), ("ai.onnx", 13)], "both opset 21 and opset 13"),
        ([("", 13), ("", 21)], "both opset 13 and opset 21"),
    ):
        with_opsets(work, rng, *opsets)
        assert words in work.refusal()
