"""The small operators around QMoE must match ONNX Runtime on a float32 copy of their graph."""

from itertools import product

import numpy as np
import pytest
from ml_dtypes import float8_e4m3fn, int4, uint4

from dequantize import ceil_div
from graphs import Graph, assert_close, check_graph, onnx_type
from toolchain import ToolError

FLOATS = ["float16", "bfloat16", "float32"]
INTEGERS = ["int32", "int64"]
TOKENS = ["batch", "sequence"]


def token_feeds(graph):
    """For one token, several, and none."""
    return [graph.feeds(batch=b, sequence=s) for b, s in ((1, 1), (3, 5), (2, 0))]


@pytest.mark.parametrize(
    ("dtype", "width"), [("float16", 2880), ("float16", 37), ("bfloat16", 64), ("float32", 70)]
)
def test_norms(tools, tmp_path, rng, backend, dtype, width):
    graph = Graph(rng, dtype)
    x, skip = (graph.input(name, [*TOKENS, width]) for name in ("x", "skip"))
    shared = graph.input("shared", [1, "sequence", width])
    gain, shift, bias = (graph.weight(width, mean=1) for _ in range(3))
    graph.case("rms", "SimplifiedLayerNormalization", x, gain, epsilon=1e-6, axis=-1, stash_type=1)
    graph.case("large_epsilon", "SimplifiedLayerNormalization", x, gain, epsilon=0.5)
    for name, op, inputs in (
        ("skip_rms", "SkipSimplifiedLayerNormalization", [x, skip, gain]),
        ("skip_rms_bias", "SkipSimplifiedLayerNormalization", [x, skip, gain, bias]),
        ("shared_skip", "SkipSimplifiedLayerNormalization", [x, shared, gain]),
        ("centered", "SkipLayerNormalization", [x, skip, gain, shift]),
        ("centered_bias", "SkipLayerNormalization", [x, skip, gain, "", bias]),
    ):
        outputs = [graph.output(name), "", "", graph.output(f"{name}_sum")]
        graph.node(op, inputs, outputs, epsilon=0.1)
    graph.case("without_sum", "SkipLayerNormalization", x, skip, gain, shift, bias)
    # The squares of these are beyond float16.
    large = graph.feeds(batch=1, sequence=2)
    large["x"] = (large["x"] * 1000).astype(dtype)
    check_graph(tools, tmp_path, graph, backend, *token_feeds(graph), large)


def test_mixed_types_in_a_skip_norm_are_named(tools, tmp_path, rng):
    graph = Graph(rng, "float16")
    x, skip = graph.input("x", [*TOKENS, 8]), graph.input("skip", [*TOKENS, 8], "float32")
    graph.case("y", "SkipSimplifiedLayerNormalization", x, skip, graph.weight(8))
    with pytest.raises(ToolError, match="exited with 1") as refusal:
        tools.compile(graph.save(tmp_path))
    message = str(refusal.value).replace(str(tmp_path), "")
    for word in (graph.proto.node[0].name, "float16", "float32"):
        assert word in message


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS)
def test_elementwise(tools, tmp_path, rng, backend, dtype):
    graph = Graph(rng, dtype)
    x = graph.input("x", [*TOKENS, 19])
    others = {
        "same": graph.input("same", [*TOKENS, 19]),
        "column": graph.input("column", [*TOKENS, 1]),
        "middle": graph.input("middle", ["batch", 1, 19]),
        "higher": graph.input("higher", [2, 1, 1, 1]),
        "row": graph.weight(19, size=3),
        "scalar": graph.weight(size=0.1, mean=3),
    }
    for op in ("Add", "Sub", "Mul"):
        for name, other in others.items():
            graph.case(f"{op}_{name}", op, x, other)
        graph.case(f"{op}_both_grow", op, "column", "middle")
    if dtype in FLOATS:
        graph.case("sigmoid", "Sigmoid", x)
        extremes = np.array([-60000, -100, -12, 0, 12, 100, 60000]).astype(dtype)
        graph.case("sigmoid_extremes", "Sigmoid", graph.constant(extremes))
        graph.case("gated", "GatedAdd", x, "same", "column")
    check_graph(tools, tmp_path, graph, backend, *token_feeds(graph))


def test_dynamic_sizes_broadcast_or_are_refused(tools, tmp_path, rng, backend):
    graph = Graph(rng, "float32")
    graph.case("y", "Sub", graph.input("a", ["m", 6]), graph.input("b", ["n", 6]))
    runs = [graph.feeds(m=m, n=n) for m, n in ((4, 4), (1, 4), (4, 1), (1, 0))]
    check_graph(tools, tmp_path, graph, backend, *runs)
    with pytest.raises(ToolError, match=f"exited with 1.*{graph.proto.node[0].name}"):
        tools.run(tmp_path / "model.so", graph.feeds(m=4, n=3), backend)


def test_casts(tools, tmp_path, rng, backend):
    graph = Graph(rng, "float32")
    for source in FLOATS + INTEGERS:
        graph.input(source, ["rows", 9], source)
        for to in FLOATS + INTEGERS:
            graph.case(f"{source}_to_{to}", "Cast", source, dtype=to, to=onnx_type(to))
    several = {name: (x * 50).astype(x.dtype) for name, x in graph.feeds(rows=7).items()}
    check_graph(tools, tmp_path, graph, backend, several, graph.feeds(rows=0))


def test_integers_keep_every_bit(tools, tmp_path, rng, backend):
    graph = Graph(rng, "int64")
    x = graph.input("x", [3])
    graph.case("difference", "Sub", x, graph.constant(1))
    graph.case("sum", "ReduceSum", x, keepdims=0)
    check_graph(tools, tmp_path, graph, backend, {x: np.array([2**52 + 1, -(2**40), 2**24 + 1])})


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS)
def test_along_axes(tools, tmp_path, rng, backend, dtype):
    graph = Graph(rng, dtype)
    x = graph.input("x", [*TOKENS, 300])
    for axes in ([0], [1], [-1], [1, 2]):
        for keepdims in (0, 1):
            name = f"sum_{axes}_{keepdims}"
            graph.case(name, "ReduceSum", x, graph.constant(axes), keepdims=keepdims)
    graph.case("sum_of_all", "ReduceSum", x)
    if dtype in FLOATS:
        graph.case("softmax", "Softmax", x)
        for axis in (0, 1):
            graph.case(f"softmax_{axis}", "Softmax", x, axis=axis)
        graph.case("softmax_large", "Softmax", graph.weight(4, 7, size=2, mean=200))
    check_graph(tools, tmp_path, graph, backend, *token_feeds(graph))


def test_shapes(tools, tmp_path, rng, backend):
    graph = Graph(rng, "float16")
    x = graph.input("x", [*TOKENS, 12])
    shape = graph.case("shape", "Shape", x, dtype="int64")
    graph.case("shape_part", "Shape", x, dtype="int64", start=1, end=-1)
    length = graph.case("length", "Gather", shape, graph.constant(1), dtype="int64")
    graph.case("picked", "Gather", shape, graph.constant([-1, 0]), dtype="int64")
    last = graph.node("Sub", [length, graph.constant(1)])
    graph.case("last", "Cast", last, dtype="int32", to=onnx_type("int32"))
    graph.case("on_device", "Add", graph.input("counts", ["batch"], "int64"), length, dtype="int64")
    flat = graph.case("flat", "Reshape", x, graph.constant([-1, 12]))
    graph.case("split", "Reshape", x, graph.constant([0, 0, 3, 4]))
    graph.case("vector", "Reshape", graph.node("Sigmoid", [x]), graph.constant([-1]))
    graph.case("restored", "Reshape", graph.node("Sigmoid", [flat]), shape, allowzero=1)
    check_graph(tools, tmp_path, graph, backend, *token_feeds(graph))


@pytest.mark.parametrize("dtype", FLOATS)
def test_matmul(tools, tmp_path, rng, backend, dtype):
    graph = Graph(rng, dtype)
    x = graph.input("x", [*TOKENS, 130])
    for n in (1, 16, 67):
        graph.case(f"columns_{n}", "MatMul", x, graph.weight(130, n, size=0.1))
    graph.case("batched", "MatMul", x, graph.input("right", ["batch", 130, 9]))
    graph.case("matrices", "MatMul", graph.input("left", ["sequence", 7]), graph.weight(7, 33))
    check_graph(tools, tmp_path, graph, backend, *token_feeds(graph))


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_broadcasts_and_transposed_products(tools, tmp_path, rng, backend, dtype):
    graph = Graph(rng, dtype)
    x, table = graph.input("x", [*TOKENS, 40]), graph.weight(33, 40, size=0.1)
    graph.case("one_for_all", "MatMul", x, graph.weight(1, 40, 9))
    graph.case("both_grow", "MatMul", x, graph.weight(2, 1, 40, 9))
    graph.case("vector", "MatMul", graph.weight(40), graph.input("right", ["batch", 40, 9]))
    graph.case("scores", "MatMul", x, graph.node("Transpose", [x], perm=[0, 2, 1]))
    graph.case("tied", "MatMul", x, graph.node("Transpose", [table]))
    rows = graph.node("Reshape", [x, graph.constant([-1, 40])])
    graph.case("tied_gemm", "Gemm", rows, table, transB=1)
    graph.case("gemm", "Gemm", rows, table, graph.weight(33), transB=1, alpha=0.5, beta=2.0)
    heads = graph.node("Reshape", [x, graph.constant([0, 0, 5, 8])])
    for name, gain, shift, axis in (
        ("by_head", (5, 8), (5, 1), -1),
        ("by_element", (8,), (5, 8), -2),
        ("scalar", (1,), (1,), -1),
    ):
        inputs = (heads, graph.weight(*gain, mean=1), graph.weight(*shift))
        graph.case(name, "LayerNormalization", *inputs, axis=axis)
    runs = [graph.feeds(batch=b, sequence=s) for b, s in ((1, 1), (3, 5))]
    check_graph(tools, tmp_path, graph, backend, *runs)


@pytest.mark.parametrize("dtype", ["float16", "int64"])
def test_copies_of_dynamic_sizes(tools, tmp_path, rng, backend, dtype):
    """Whether a cut moves anything is decided for each run."""
    graph = Graph(rng, dtype)
    x, far = graph.input("x", [*TOKENS, 27]), np.iinfo(np.int64)
    length = graph.node("Shape", [x], start=1, end=2)
    for name, *lists in (
        ("last_token", [-1], [far.max], [1]),
        ("none", [0, 0], [0, 8], [1, 2]),
        ("backwards", [-1, 20], [far.min, 2], [1, -1], [-1, -3]),
        ("beyond", [-9, 1], [9, far.max], [1, 0], [2, 1]),
    ):
        graph.case(name, "Slice", x, *map(graph.constant, lists))
    graph.case("computed", "Slice", x, length, graph.constant([25]), graph.constant([2]))
    parts = [graph.output(f"part{index}") for index in range(3)]
    graph.node("Split", [graph.node("Neg", [x]), graph.constant([16, 3, 8])], parts, axis=-1)
    graph.case("joined", "Concat", *reversed(parts), axis=2)
    graph.case("longer", "Concat", x, "last_token", axis=1)
    graph.case("repeated", "Expand", "last_token", graph.node("Shape", [x]))
    graph.case("running", "CumSum", x, graph.constant(1), reverse=1)
    runs = [graph.feeds(batch=b, sequence=s) for b, s in ((1, 1), (1, 4), (3, 1), (3, 5))]
    check_graph(tools, tmp_path, graph, backend, *runs)


def test_a_narrow_constant_is_widened(tools, tmp_path, rng, backend):
    graph = Graph(rng, "float32")
    bias = graph.constant(rng.normal(size=8).astype("float16"))
    graph.case("y", "Add", graph.input("x", [*TOKENS, 8]), bias)
    check_graph(tools, tmp_path, graph, backend, graph.feeds(batch=2, sequence=3))


@pytest.mark.parametrize("dtype", ["float16", "float32", "int64"])
def test_gather(tools, tmp_path, rng, backend, dtype):
    graph = Graph(rng, dtype)
    table = graph.weight(4, 5, 7, size=9)
    for index_type in INTEGERS:
        ids = graph.input(index_type, TOKENS, index_type)
        for axis in (0, 1, -1):
            graph.case(f"{index_type}_axis_{axis}", "Gather", table, ids, axis=axis)
    graph.case("embedding", "Gather", graph.weight(4, 200, size=9), ids)
    graph.case("scalar", "Gather", graph.input("x", [*TOKENS, 6]), graph.constant(-1), axis=2)
    check_graph(tools, tmp_path, graph, backend, *token_feeds(graph))


@pytest.mark.parametrize("index", [4, -5, 2**32])
def test_gather_refuses_an_index_out_of_range(tools, tmp_path, rng, backend, index):
    graph = Graph(rng, "float16")
    graph.case("y", "Gather", graph.weight(4, 8), graph.input("ids", [2], "int64"))
    model = tools.compile(graph.save(tmp_path))
    with pytest.raises(ToolError, match=r"exited with 1.*(index|indices)"):
        tools.run(model, {"ids": np.array([0, index])}, backend)


def random_codes(rng, kind, bits, rows, count):
    if kind == np.uint8:
        return rng.integers(0, 256, (rows, ceil_div(count * bits, 8)), np.uint8)
    return (rng.integers(0, 16, (rows, count), np.int8) - 8 * (kind == int4)).astype(kind)


@pytest.mark.parametrize("dtype", FLOATS)
def test_gather_block_quantized(tools, tmp_path, rng, backend, dtype):
    graph = Graph(rng, dtype)
    ids = graph.input("ids", TOKENS, "int32" if dtype == "float32" else "int64")
    for kind, bits in ((np.uint8, 4), (np.uint8, 8), (np.uint8, 2), (int4, 4), (uint4, 4)):
        # An odd count of blocks leaves part of a byte of zero points over.
        for width, block in ((128, 32), (48, 16), (80, 32)):
            blocks = ceil_div(width, block)
            table = graph.constant(random_codes(rng, kind, bits, 5, width))
            inputs = [table, ids, graph.weight(5, blocks, size=0.1)]
            zero_points = graph.constant(random_codes(rng, kind, bits, 5, blocks))
            name = f"{kind.__name__}_{bits}_bits_{width}"
            given = {"bits": bits, "block_size": block, "gather_axis": 0, "quantize_axis": 1}
            graph.case(name, "GatherBlockQuantized", *inputs, **given)
            graph.case(f"{name}_zero_points", "GatherBlockQuantized", *inputs, zero_points, **given)
    check_graph(tools, tmp_path, graph, backend, *token_feeds(graph))


def test_gather_block_quantized_along_any_axis(tools, tmp_path, rng, backend):
    graph, shape = Graph(rng, "float16"), (20, 35, 32)
    ids = graph.input("ids", TOKENS, "int64")
    for kind, bits in ((int4, 4), (uint4, 4), (np.uint8, 8)):
        for along, gathered in ((0, 0), (0, 2), (1, 0), (1, 1), (-1, 1), (2, -1), (2, 0)):
            if kind == np.uint8 and (gathered or along != 2):
                continue  # ONNX Runtime refuses these.
            blocks = list(shape)
            blocks[along] = ceil_div(shape[along], 16)
            table, zero_points = (
                graph.constant(random_codes(rng, kind, bits, a * b, c).reshape(a, b, -1))
                for a, b, c in (shape, blocks)
            )
            inputs = [table, ids, graph.weight(*blocks, size=0.1), zero_points]
            given = {"block_size": 16, "gather_axis": gathered, "quantize_axis": along}
            name = f"{kind.__name__}_{bits}_bits_{along}_{gathered}"
            graph.case(name, "GatherBlockQuantized", *inputs, bits=bits, **given)
    check_graph(tools, tmp_path, graph, backend, graph.feeds(batch=2, sequence=3))


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_dequantized_products_take_the_quantized_kernels(tools, tmp_path, rng, backend, dtype):
    graph, n, k = Graph(rng, dtype), 24, 96
    x = graph.input("x", ["rows", k])
    kinds = ((int4, 4), (uint4, 4), (np.int8, 8), (np.uint8, 8))
    for (kind, bits), block, is_transposed, has_zero_points in product(
        kinds, (0, 16, 32), (False, True), (False, True)
    ):
        shape, blocks = [k, n], [k // block, n] if block else [n]
        if is_transposed:
            shape, blocks = shape[::-1], blocks[::-1]
        codes, zero_points = (
            graph.constant(rng.integers(0, 2**bits, sizes).astype(kind))
            for sizes in (shape, blocks)
        )
        inputs = [codes, graph.weight(*blocks, size=2.0**-bits), *[zero_points] * has_zero_points]
        axis = int(is_transposed == bool(block))
        weights = graph.node("DequantizeLinear", inputs, axis=axis, block_size=block)
        if is_transposed:
            weights = graph.node("Transpose", [weights])
        name = f"{kind.__name__}_{block}_{is_transposed}_{has_zero_points}"
        graph.case(name, "MatMul", x, weights)
    check_graph(tools, tmp_path, graph, backend, graph.feeds(rows=5))
    summary = tools.call("onnx-to-hip", tmp_path / "model.onnx", "--inspect", "--json").stdout
    assert all(node.name in summary for node in graph.proto.node if node.op_type == "MatMul")


@pytest.mark.parametrize("dtype", FLOATS)
def test_fp8_product(tools, tmp_path, rng, backend, dtype):
    """ONNX Runtime has this one only for CUDA, so the formula is its schema's."""
    graph, expected = Graph(rng, dtype), {}
    x = graph.input("x", [*TOKENS, 256])
    feeds = graph.feeds(batch=2, sequence=3)
    for n, block in ((40, 128), (7, 32)):
        codes = rng.normal(0, 50, (n, 256)).astype(float8_e4m3fn)
        scales = rng.uniform(0.001, 0.002, (n, 256 // block)).astype("float32")
        bias = rng.normal(size=n).astype(dtype)
        inputs = (x, graph.constant(codes), graph.constant(scales), "", graph.constant(bias))
        name = graph.case(f"by_{block}", "MatMulBlockQuantizedFp8Weight", *inputs, block_size=block)
        weights = codes.astype(float) * scales.repeat(block, axis=1)
        expected[name] = feeds[x].astype(float) @ weights.T + bias.astype(float)
    model = tools.compile(graph.save(tmp_path))
    for name, got in tools.outputs(model, feeds, expected, backend).items():
        assert_close(got, expected[name], dtype, name)


def test_sum_is_rounded_once(tools, tmp_path, rng, backend):
    graph = Graph(rng, "float16")
    graph.case("y", "ReduceSum", graph.input("x", [2, "n", 2]), graph.constant([0, 2]))
    x = np.array([[[60000, -60000], [2048, -2048]], [[60000, -59008], [1, 1]]], np.float16)
    y = tools.run(tools.compile(graph.save(tmp_path)), {"x": x}, backend).y
    assert y.ravel().tolist() == x.astype(float).sum(axis=(0, 2)).tolist()


def test_initializers_without_elements(tools, tmp_path, rng, backend):
    graph = Graph(rng, "float32")
    x, none = graph.input("x", [1, 4]), graph.weight(0, 4)
    graph.case("sum", "Add", x, none)
    graph.case("same", "Identity", none)
    graph.case("product", "MatMul", graph.weight(3, 0), none)
    graph.case("rows", "Gather", x, graph.constant(np.zeros((2, 0), np.int64)))
    graph.case("total", "ReduceSum", none, graph.constant([0]))
    model = tools.compile(graph.save(tmp_path))
    found = tools.outputs(model, graph.feeds(), graph.output_types, backend)
    shapes = {"sum": (0, 4), "same": (0, 4), "product": (3, 4), "rows": (2, 0, 4), "total": (1, 4)}
    assert {name: y.shape for name, y in found.items()} == shapes
    assert not any(y.any() for y in found.values())


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_chain_is_one_call_with_the_same_bits(tools, tmp_path, rng, backend, dtype):
    graph = Graph(rng, dtype)
    x, column = graph.input("x", [*TOKENS, 19]), graph.input("column", [*TOKENS, 1])
    graph.node("Sigmoid", [column], ["gate"])
    graph.node("Mul", [x, "gate"], ["product"])
    graph.node("Sub", [graph.weight(19), "product"], ["difference"])
    other = "float16" if dtype == "float32" else "float32"
    graph.case("y", "Cast", "difference", dtype=other, to=onnx_type(other))
    feeds = graph.feeds(batch=3, sequence=5)
    results = []
    for calls in (1, 4):
        source = graph.save(tmp_path)
        assert (
            tools.call("onnx-to-hip", source, "--emit=hip", "-o", "-").stdout.count("hip.map")
            == calls
        )
        results.append(tools.outputs(tools.compile(source), feeds, ["y"], backend)["y"])
        for name in ("gate", "product", "difference"):
            graph.output(name)
    assert np.array_equal(*results)


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS)
def test_div(tools, tmp_path, rng, backend, dtype):
    graph = Graph(rng, dtype)
    graph.case("y", "Div", graph.input("a", ["rows", 1]), graph.input("b", [4]))
    a, b = np.array([[6], [-7], [0]]).astype(dtype), np.array([3, -2, -1, 8]).astype(dtype)
    check_graph(tools, tmp_path, graph, backend, {"a": a, "b": b})
    if dtype in INTEGERS:
        model, lowest = tmp_path / "model.so", np.full((1, 1), np.iinfo(dtype).min, dtype)
        assert tools.outputs(model, {"a": lowest, "b": b}, ["y"], backend)["y"][0, 2] == lowest
        with pytest.raises(ToolError, match=r"/graph/Div_0.*division by 0"):
            tools.run(model, {"a": a, "b": b + 1}, backend)


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS)
def test_transpose(tools, tmp_path, rng, backend, dtype):
    graph = Graph(rng, dtype)
    x = graph.input("x", [*TOKENS, 3, 19])
    for perm in ([0, 2, 1, 3], [2, 0, 3, 1], [0, 1, 2, 3]):
        graph.case(f"by_{''.join(map(str, perm))}", "Transpose", x, perm=perm)
    graph.case("reversed", "Transpose", x)
    graph.case("weight", "Transpose", graph.weight(2, 3, 2, 1, 2, 3, 2, 5, size=9))
    graph.case("vector", "Transpose", graph.weight(3, size=9))
    check_graph(tools, tmp_path, graph, backend, *token_feeds(graph))


@pytest.mark.parametrize("perm", [[0, 0], [0, 2], [-1, 0], [0], [0, 1, 2]])
def test_transpose_names_a_bad_perm(tools, tmp_path, rng, perm):
    graph = Graph(rng, "float32")
    graph.case("y", "Transpose", graph.input("x", ["rows", 3]), perm=perm)
    with pytest.raises(ToolError, match=r"perm is \[.*expected each axis of data"):
        tools.compile(graph.save(tmp_path))
