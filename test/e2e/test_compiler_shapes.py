"""Sizes and the integers that the host computes from them."""

import numpy as np
import onnx
import pytest

from builders import DATA_FILE
from graphs import Graph, check_graph, onnx_type


def test_squeeze_with_an_empty_list_of_axes(work, rng):
    graph = Graph(rng, "float32")
    graph.case("y", "Squeeze", graph.input("x", [1, 3, 1]), graph.constant(np.zeros(0, np.int64)))
    check_graph(work.tools, work.folder, graph, "cpu", graph.feeds())


@pytest.mark.parametrize(
    ("op", "a", "b", "dtype"),
    [("Mul", 2**32, 2**32, "int64"), ("Sub", -(2**63), 1, "int64"), ("Add", 2**30, 2**30, "int32")],
)
def test_shape_arithmetic_that_overflows(work, rng, op, a, b, dtype):
    graph = Graph(rng, dtype)
    graph.case("y", op, *(graph.constant(np.array([number], dtype)) for number in (a, b)))
    graph.save(work.folder)
    assert f"{op}: the result for {a} and {b} overflows" in work.refusal()


@pytest.mark.parametrize("bits", [32, 64])
@pytest.mark.parametrize("op", ["Add", "Sub", "Mul"])
def test_dynamic_arithmetic_up_to_its_overflow(work, rng, op, bits):
    dtype, half = f"int{bits}", 2 ** (bits - 1)
    other = {"Add": half - 3, "Sub": 2 - half, "Mul": -half // 2}[op]
    graph = Graph(rng, dtype)
    size = graph.node("Cast", [graph.node("Shape", [graph.input("x", ["n"])])], to=onnx_type(dtype))
    graph.case("y", op, graph.constant(np.array([other], dtype)), size)
    model = work.tools.compile(graph.save(work.folder))
    last = half - 1 if op == "Add" else -half
    assert work.tools.run(model, graph.feeds(n=2), "cpu").y.tolist() == [last]
    assert f"{op}_2: the result overflows {dtype}" in work.failed_run(graph.feeds(n=3))


def test_dynamic_size_cast_to_int32(work, rng):
    graph = Graph(rng, "int32")
    graph.case(
        "y", "Cast", graph.node("Shape", [graph.input("x", ["m", "n"])]), to=onnx_type("int32")
    )
    check_graph(work.tools, work.folder, graph, "cpu", graph.feeds(m=2**31 - 1, n=0))
    assert "Cast_1: the result overflows int32" in work.failed_run(graph.feeds(m=2**31, n=0))


@pytest.mark.parametrize(
    ("shape", "x"),
    [
        # Wrapped around, the product of the first two is 4.
        ([2**62 + 1, "n"], (2, 2)),
        ([2**62 + 1, "n", -1], (2, 2)),
        ([2**62, "n", "n"], (0, 2)),
        ([0, 2**40, -1], (2**40, 0)),
    ],
)
def test_reshape_whose_product_overflows(work, rng, shape, x):
    graph = Graph(rng, "int64")
    n = graph.node("Shape", [graph.input("sizes", ["n"])])
    parts = [n if size == "n" else graph.constant([size]) for size in shape]
    data = graph.input("x", ["a", "b"], "uint8")
    view = graph.node("Reshape", [data, graph.node("Concat", parts, axis=0)])
    graph.case("y", "Shape", view)
    graph.save(work.folder)
    work.compile()
    message = work.failed_run(graph.feeds(n=4, a=x[0], b=x[1]))
    assert "Reshape_2: the product of shape overflows int64" in message


def test_sizes_that_turn_out_negative(work, rng):
    graph = Graph(rng, "float32")
    x = graph.input("x", ["m", "n"])
    negated = graph.node("Sub", [graph.constant(0), graph.node("Shape", [x])])
    graph.case("y", "Reshape", x, negated)
    graph.save(work.folder)
    work.compile()
    message = work.failed_run(graph.feeds(m=2, n=3))
    assert "cannot be negative, but element 0 of shape is -2" in message


def test_shape_in_a_data_file_is_read_when_compiling(work, rng):
    graph = Graph(rng, "float32")
    graph.case("y", "Reshape", graph.input("x", ["n", 6]), graph.constant(np.array([-1, 2])))
    model = onnx.load(graph.save(work.folder))
    onnx.save(model, work.source, save_as_external_data=True, location=DATA_FILE, size_threshold=0)
    work.compile()
    (work.folder / DATA_FILE).write_bytes(b"short")
    feeds = graph.feeds(n=2)
    work.check(feeds, {"y": feeds["x"].reshape(-1, 2)})
    assert "has 5 bytes; cannot read 16 at offset 0" in work.refusal()


def test_long_chain_of_shape_arithmetic(work, rng):
    graph = Graph(rng, "float32")
    x, one = graph.input("x", ["n"]), graph.constant(np.array([1]))
    size = graph.node("Shape", [x])
    for _ in range(200):
        doubled = graph.node("Add", [size, size])
        size = graph.node("Mul", [graph.node("Sub", [doubled, size]), one])
    graph.case("y", "Reshape", x, graph.node("Concat", [one, size], axis=0))
    check_graph(work.tools, work.folder, graph, "cpu", graph.feeds(n=5))
