"""ONNX's own node tests, for every operator that the compiler claims.

A case is left out only for an element type, or for an operator that is not claimed. Those of one
opset share a model, since compiling costs more than running.
"""

import warnings
from collections import defaultdict

import numpy as np
import onnx
import pytest
from onnx import TensorProto as Type
from onnx import compose, helper, numpy_helper
from onnx.backend.test.case.node import collect_testcases

from graphs import claimed_operators

TYPES = {Type.FLOAT, Type.FLOAT16, Type.BFLOAT16, Type.INT32, Type.INT64, Type.BOOL}
CODES = {Type.UINT8, Type.INT8, Type.UINT4, Type.INT4, Type.FLOAT8E4M3FN}
# Inputs that decide a shape, by their schemas' names. They become constants.
SIZES = {"shape", "axes", "axis", "K", "starts", "ends", "steps", "split", "depth"}
# That of ONNX's own runner, whose other tolerances come with each case.
BFLOAT16_TOLERANCE = 2**-6
# These spell LogSoftmax out as log(1 + tiny), which rounds to 0, yet expect that operator's result.
UNREACHABLE = "test_logsoftmax_small_log_probability"


def has_our_types(graph):
    types = {value.type.tensor_type.elem_type for value in (*graph.input, *graph.output)}
    for node in graph.node:
        types |= {item.i for item in node.attribute if item.name == "to"}
    # CumSum's options are tested only in float64, with small whole numbers.
    more = {"DequantizeLinear": CODES, "CumSum": {Type.DOUBLE}}.get(graph.node[0].op_type, set())
    return types <= TYPES | more


def needed_when_compiling(model):
    names = set()
    for node in model.graph.node:
        formal = onnx.defs.get_schema(node.op_type, model.opset_import[0].version).inputs
        for name, parameter in zip(node.input, formal, strict=False):
            is_size = parameter.name in SIZES and node.op_type != "Attention"  # Its K is keys.
            if is_size or node.op_type == "ConstantOfShape":
                names.add(name)
    constant_types = CODES - {Type.UINT8, Type.FLOAT8E4M3FN}
    return names | {
        one.name for one in model.graph.input if one.type.tensor_type.elem_type in constant_types
    }


def as_array(value):
    array = numpy_helper.to_array(value) if isinstance(value, Type) else np.asarray(value)
    return array.astype(np.float32) if array.dtype == np.float64 else array


class Batch:
    """Cases side by side in one graph."""

    def __init__(self):
        self.graph = helper.make_graph([], "cases", [], [])
        self.feeds, self.expected = {}, {}

    def add(self, case):
        [(inputs, outputs)], prefix = case.data_sets, f"{case.name}/"
        frozen = {prefix + name for name in needed_when_compiling(case.model)}
        graph = compose.add_prefix_graph(case.model.graph, prefix)
        for index, node in enumerate(graph.node):
            node.name = f"{prefix}{index}"
        self.graph.node.extend(graph.node)
        self.graph.initializer.extend(graph.initializer)
        for port, array in zip(graph.input, map(as_array, inputs), strict=True):
            if port.name in frozen:
                self.graph.initializer.append(numpy_helper.from_array(array, port.name))
            else:
                element = helper.np_dtype_to_tensor_dtype(array.dtype)
                self.graph.input.append(
                    helper.make_tensor_value_info(port.name, element, array.shape)
                )
                self.feeds[port.name] = array
        for port, array in zip(graph.output, map(as_array, outputs), strict=True):
            self.graph.output.add(name=port.name)
            self.expected[port.name] = (array, case)

    def compile(self, tools, source, opset):
        model = helper.make_model(self.graph, opset_imports=[helper.make_opsetid("", opset)])
        source.write_bytes(model.SerializeToString())
        self.compiled = tools.compile(source)

    def failures(self, tools, backend):
        for name, got in tools.outputs(self.compiled, self.feeds, self.expected, backend).items():
            expected, case = self.expected[name]
            tolerance = case.rtol
            if expected.dtype.name == "bfloat16":
                expected, tolerance = expected.astype(np.float32), BFLOAT16_TOLERANCE
            if (got.dtype, got.shape) != (expected.dtype, expected.shape):
                yield f"{name} is {got.dtype} {got.shape}"
            elif expected.dtype.kind != "f":
                yield from [name] * (not np.array_equal(got, expected))
            elif not np.allclose(got, expected, tolerance, case.atol, equal_nan=True):
                yield name


def operators_of(case):
    return {(node.domain, node.op_type) for node in case.model.graph.node}


@pytest.fixture(scope="module")
def cases(tools, tmp_path_factory):
    with warnings.catch_warnings(action="ignore"):
        every = collect_testcases()
    standard = {("", schema.name) for schema in onnx.defs.get_all_schemas() if not schema.domain}
    claimed = claimed_operators(tools, tmp_path_factory.mktemp("claimed"), standard)
    ours = [one for one in every if operators_of(one) <= claimed and UNREACHABLE not in one.name]
    kept = [one for one in ours if has_our_types(one.model.graph)]
    assert set().union(*map(operators_of, kept)) == claimed
    print(f"{len(claimed)} operators, {len(kept)} cases, {len(ours) - len(kept)} of other types")
    return kept


@pytest.fixture(scope="module")
def batches(tools, tmp_path_factory, cases):
    by_opset, folder = defaultdict(Batch), tmp_path_factory.mktemp("cases")
    for case in cases:
        by_opset[case.model.opset_import[0].version].add(case)
    for opset, batch in by_opset.items():
        batch.compile(tools, folder / f"opset{opset}.onnx", opset)
    return by_opset.values()


def test_node_tests(tools, batches, backend):
    assert [failure for batch in batches for failure in batch.failures(tools, backend)] == []
