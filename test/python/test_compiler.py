"""The onnx-to-hip command: reading ONNX files, cutting graphs, data files and the output."""

import os
import shlex
import subprocess
from functools import partial

import numpy as np
import onnx
import pytest
from ml_dtypes import int4
from onnx import TensorProto, helper, numpy_helper

import builders
from builders import DATA_FILE
from graphs import Graph, check_graph
from toolchain import save_inputs
from workspace import Workspace


@pytest.fixture
def layer(rng):
    return builders.qmoe(rng, hidden=32, inter=64, experts=4, zp=("packed", "float16"))


@pytest.fixture
def work(tools, tmp_path):
    (tmp_path / "model").mkdir()
    return Workspace(tools, tmp_path / "model")


def declare(name, *shape):
    return helper.make_tensor_value_info(name, TensorProto.FLOAT16, shape)


def take_initializers(graph):
    tensors = [TensorProto.FromString(tensor.SerializeToString()) for tensor in graph.initializer]
    del graph.initializer[:]
    return tensors


def use_typed_fields(graph):
    for tensor in take_initializers(graph):
        values = numpy_helper.to_array(tensor)
        graph.initializer.append(
            helper.make_tensor(tensor.name, tensor.data_type, values.shape, values)
        )
    assert any(tensor.int32_data for tensor in graph.initializer)


def use_constant_nodes_after_their_user(graph):
    for tensor in take_initializers(graph):
        graph.node.append(helper.make_node("Constant", [], [tensor.name], value=tensor))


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
    graph.input.append(helper.make_tensor_value_info("unused", TensorProto.BOOL, [1]))
    graph.initializer.append(TensorProto(name="broken", data_type=99, dims=[-1]))
    graph.node.append(helper.make_node("Mystery", ["undefined"], ["z"]))


def make_widths_symbolic(graph):
    for tensor in graph.input:
        tensor.type.tensor_type.shape.dim[-1].dim_param = "width"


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


def with_input(index, name):
    return lambda graph: graph.node[0].input.__setitem__(index, name)


def with_weights(**fields):
    return lambda graph: graph.initializer[0].CopyFrom(TensorProto(name="fc1_scales", **fields))


BAD_GRAPHS = {
    "/layer/op: error: QMoE: attribute 'depth' is unknown": with_attribute("depth", 1),
    "attribute 'k' is given twice": with_attribute("k", 1),
    "attribute 'use_sparse_mixer' failed to satisfy": with_attribute("use_sparse_mixer", 1.0),
    "attribute 'quant_type' has kind INTS": with_attribute("quant_type", [1]),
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
    assert "cut short: onnx.ModelProto.graph at byte 2 has 994 bytes; expected" in work.refusal()
    work.source.write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "a Git LFS pointer" in work.refusal()
    work.source.unlink()
    os.mkfifo(work.source)
    assert "it is a pipe or device; expected a regular file" in work.refusal()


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


def test_unused_input_stays_unless_the_graph_is_cut(work, rng):
    graph = Graph(rng, "float32")
    graph.input("unused", [2])
    graph.case("y", "Sigmoid", graph.input("x", [2]))
    check_graph(work.tools, work.folder, graph, "cpu", graph.feeds())
    work.compile("--output=y", "--emit=onnx")
    assert "unused" not in work.output.read_text()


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


def test_sizes_that_turn_out_negative(work, rng):
    graph = Graph(rng, "float32")
    x = graph.input("x", ["m", "n"])
    negated = graph.node("Sub", [graph.constant(0), graph.node("Shape", [x])])
    graph.case("y", "Reshape", x, negated)
    graph.save(work.folder)
    work.compile()
    inputs = save_inputs(work.folder, graph.feeds(m=2, n=3))
    failed = work.tools.call("hip-run", work.output, "--backend", "cpu", *inputs, status=1)
    assert "cannot be negative, but element 0 of shape is -2" in failed.stderr


def test_legacy_shape_needs_the_layout_stated(work, rng):
    layer = builders.qmoe(rng, hidden=64, inter=128, experts=2, legacy_shape=True)
    layer.save(work.folder, external=True)
    message = work.refusal()
    assert "/layer/op" in message
    assert "--weights-layout" in message
    for layer.weights_layout in ("raw", "cuda"):
        work.compile(*layer.flags)
        work.check_layer(layer, rng)


def small_qmoe(**options):
    return partial(builders.qmoe, hidden=64, inter=128, experts=3, **options)


LAYERS = {
    "int4": small_qmoe(zp=("packed", "float16")),
    "mxfp4": small_qmoe(quant_type="wfp4afp8"),
    "nvfp4_along_k": small_qmoe(quant_type="nvfp4", weights_prepacked=1),
    "fp8": small_qmoe(quant_type="fp8", block=0),
    "cuda": small_qmoe(bits=8, fc3=True, legacy_shape=True, weights_layout="cuda"),
    "sm90": partial(builders.matmul_nbits, n=7, k=192, block=128, weight_prepacked=2),
    "g_idx": partial(builders.matmul_nbits, n=7, k=80, g_idx="padded"),
}
REARRANGED = ["mxfp4", "cuda", "sm90"]


@pytest.mark.parametrize("change", [use_typed_fields, use_constant_nodes_after_their_user])
@pytest.mark.parametrize("name", ["nvfp4_along_k", "fp8", "cuda", "g_idx"])
def test_other_ways_to_store_a_format(work, rng, name, change):
    layer = LAYERS[name](rng)
    model = layer.model()
    change(model.graph)
    work.save(model)
    work.compile(*layer.flags)
    work.check_layer(layer, rng)


@pytest.mark.parametrize("name", LAYERS)
def test_weights_as_inputs(work, rng, name):
    layer = LAYERS[name](rng)
    layer.fed = list(layer.constants)
    if name in REARRANGED:
        layer.save(work.folder)
        weights = [tensor for tensor in layer.fed if tensor == "B" or tensor.endswith("weights")]
        found = f"/layer/op: error: {layer.op}: {weights[0]} ({weights[0]}) is not a constant"
        assert found in work.refusal(*layer.flags)
        layer.fed = [tensor for tensor in layer.fed if tensor not in weights]
    layer.save(work.folder)
    work.compile(*layer.flags)
    work.check_layer(layer, rng)


def test_weight_input_with_a_symbolic_dimension(work, layer):
    layer.fed = ["fc2_experts_weights"]
    model = layer.model()
    model.graph.input[-1].type.tensor_type.shape.dim[0].dim_param = "experts"
    work.save(model)
    assert "fc2_experts_weights has shape [?, 32, 32]; expected no symbolic" in work.refusal()


def test_one_initializer_in_several_orders(work, rng):
    layer = builders.matmul_nbits(rng, n=8, k=128)
    model, feeds = layer.model(), layer.feeds(rng, 3)
    node, expected = model.graph.node.pop(), {}
    for index, order in enumerate([1, 0, 2, 1]):
        layer.attributes["weight_prepacked"] = order
        expected[f"y{index}"] = layer.expected(feeds)
        model.graph.node.append(node)
        model.graph.node[-1].output[0] = f"y{index}"
        model.graph.node[-1].attribute.append(helper.make_attribute("weight_prepacked", order))
    work.save(model)
    expected["B"] = layer.constants["B"].astype(np.float64)
    work.compile(*(f"--output={name}" for name in expected))
    work.check(feeds, expected)


@pytest.mark.parametrize("index", [-1, 3])
def test_block_index_out_of_range(work, rng, index):
    layer = LAYERS["g_idx"](rng)
    layer.constants["g_idx"][80:] = index
    layer.save(work.folder)
    work.compile()
    work.check_layer(layer, rng)

    layer.constants["g_idx"][79] = index
    layer.save(work.folder)
    assert f"element 79 of g_idx (g_idx) is {index}; expected 0 to 2" in work.refusal()
    layer.save(work.folder, external=True)
    work.compile()
    inputs = save_inputs(work.folder, layer.feeds(rng, 1))
    failed = work.tools.call("hip-run", work.output, "--backend", "cpu", *inputs, status=1)
    assert f"constant 'g_idx': element 79 is {index}" in failed.stderr


class Block:
    """x -> router -> logits, then x -> moe0 -> h1 -> moe1 -> h2 ..., with the nodes unsorted."""

    def __init__(self, rng, depth):
        self.router = builders.matmul_nbits(rng, n=4, k=32)
        self.moe = builders.qmoe(rng, hidden=32, inter=32, experts=4, k=4, swiglu_fusion=None)
        self.moe.constants["fc2_scales"] /= 4  # Or each layer would amplify rounding errors.
        self.model = self.moe.model()
        self.graph = graph = self.model.graph
        moe, router = graph.node.pop(), self.router.model().graph
        for index in reversed(range(depth)):
            moe.name, moe.output[0] = f"moe{index}", f"h{index + 1}"
            moe.input[:2] = [f"h{index}" if index else "x", "logits"]
            graph.node.append(moe)
        router.node[0].input[0], router.node[0].output[0] = "x", "logits"
        graph.node.extend(router.node)
        graph.initializer.extend(router.initializer)
        del graph.input[1:]
        graph.input[0].name, graph.output[0].name = "x", f"h{depth}"

        self.values = {"x": self.router.feeds(rng, 5)["A"]}
        self.values["logits"] = self.router.expected({"A": self.values["x"]}).astype(np.float16)
        hidden = self.values["x"]
        for index in range(depth):
            feeds = {"input": hidden, "router_probs": self.values["logits"]}
            hidden = self.values[f"h{index + 1}"] = self.moe.expected(feeds).astype(np.float16)

    def pick(self, *names):
        return {name: self.values[name] for name in names}


def test_several_nodes_and_outputs_with_one_warning(work, rng):
    block = Block(rng, 5)
    block.graph.output.extend([declare("h2"), declare("x")])
    work.save(block.model)
    (warning,) = work.compile().stderr.splitlines()
    assert "moe0: warning: QMoE: swiglu_fusion is 0" in warning
    assert "5 nodes" in warning
    work.check(block.pick("x"), block.pick("h5", "h2", "x"))


def test_cut_leaves_out_unsupported_operators(work, rng):
    block = Block(rng, 3)
    block.graph.node[0].op_type = block.graph.node[2].op_type = "Mystery"
    block.graph.node[3].MergeFrom(onnx.NodeProto(name="router", op_type="Gemm", domain=""))
    block.graph.value_info.extend([declare("h1", "tokens", 32), declare("logits", "tokens", 4)])
    work.save(block.model)
    message = work.refusal()
    assert (
        "moe2: error: operator com.microsoft::Mystery is not supported (the first of 2" in message
    )
    assert "router: error: operator Gemm is not supported (1 node)" in message

    work.compile("--input", "h1", "--input", "logits", "--output", "h2")
    work.check(block.pick("h1", "logits"), block.pick("h2"))


def after_an_unsupported_node(layer, name):
    """Nothing declares the type of the tensor between the two."""
    model = layer.model()
    model.graph.node[0].input[0] = name
    model.graph.node.append(helper.make_node("Mystery", ["input"], [name]))
    return model


def test_suggested_cut_is_quoted_and_needs_no_declared_type(work, layer, rng):
    name = "it's $(a) \\ [b]"
    work.save(after_an_unsupported_node(layer, name))
    error, note, line = work.refusal().splitlines()
    assert "operator Mystery is not supported" in error
    assert note.endswith("/layer/op: note: these options compile this QMoE alone:")
    echoed = subprocess.check_output(["sh", "-c", f"printf '%s\\n' {line}"], text=True)
    assert "declares no type for this input" in work.compile(*echoed.splitlines()).stderr
    feeds = layer.feeds(rng, 3)
    expected = {"y": layer.expected(feeds)}
    feeds[name] = feeds.pop("input")
    work.check(feeds, expected)


def test_suggested_cut_tells_what_else_its_qmoe_needs(work, rng):
    layer = builders.qmoe(rng, hidden=64, inter=128, experts=2, legacy_shape=True)
    work.save(after_an_unsupported_node(layer, "h"))
    unsupported, layout, note, _ = work.refusal().splitlines()
    assert "Mystery" in unsupported
    assert "--weights-layout" in layout
    assert "once its error above is dealt with" in note
    work.compile(*shlex.split(work.refusal("--weights-layout=cuda").splitlines()[-1]))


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
    graph.node("LayerNormalization", inputs, [graph.output("y"), "mean"])
    graph.save(work.folder)
    work.compile()
    assert "LayerNormalization: the output Mean is used" in work.refusal("--output=mean")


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


@pytest.mark.parametrize(("data", "gain"), [("float16", "float32"), ("float32", "float16")])
def test_rms_norm_has_its_gains_type(work, rng, data, gain):
    graph = Graph(rng, gain)
    x = graph.input("x", ["n", 2, 8], data)
    graph.case("y", "SimplifiedLayerNormalization", x, graph.weight(2, 8), axis=1)
    check_graph(work.tools, work.folder, graph, "cpu", graph.feeds(n=3))


def test_cut_infers_an_undeclared_input_and_lists_only_its_constants(work, rng):
    block = Block(rng, 2)
    work.save(block.model)
    work.compile("--input", "h1")
    work.check(block.pick("h1", "x"), block.pick("h2"))
    work.compile("--output", "logits", "--emit=onnx")
    assert work.output.read_text().count("onnx.Constant") == len(block.router.constants)


def test_cut_makes_a_weight_an_input(work, layer, rng):
    layer.save(work.folder)
    work.compile("--input", "fc2_scales")
    feeds = layer.feeds(rng, 3) | {"fc2_scales": -layer.constants["fc2_scales"]}
    work.check(feeds, {"y": layer.expected(feeds)})


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--input typo", "--input 'typo' is not in the graph"),
        ("--output typo", "--output 'typo' is not in the graph"),
        ("--output h1 --output h1", "--output 'h1' is given twice"),
        ("--input h2 --output h1", "--input 'h2' is not needed"),
    ],
)
def test_bad_cut(work, rng, flags, words):
    work.save(Block(rng, 2).model)
    assert words in work.refusal(*flags.split())


def test_deep_graph(work, rng):
    work.save(Block(rng, 100).model)
    work.compile("--emit=llvm")
    code = work.output.read_text()
    assert code.count("call i32 @wrap_qmoe") == 100
    assert "i32 3, ptr @program.inputs" in code  # The logits' slot, and two that take turns.


def set_external_entry(work, key, value):
    model = onnx.load(work.source, load_external_data=False)
    for entry in (e for tensor in model.graph.initializer for e in tensor.external_data):
        if entry.key == key:
            entry.value = value
    work.save(model)


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("location", "other.data", "other.data': No such file"),
        ("location", "", "location is missing"),
        ("location", "../outside.data", "outside the model's folder"),
        ("location", "{outside}", "outside the model's folder"),
        ("location", "link.data", "outside the model's folder"),
        ("location", "up/outside.data", "outside the model's folder"),
        ("location", "/dev/zero", "outside the model's folder"),
        ("location", ".", "it is a folder; expected a regular file"),
        ("location", "pipe", "it is a pipe or device; expected a regular file"),
        ("offset", "-1", "offset is '-1'"),
        ("offset", "1000000", "bytes; expected at least 10"),
        ("offset", str(2**63 - 1), f"offset is {2**63 - 1}"),
        ("length", "7", "length is 7; expected"),
    ],
)
def test_bad_external_data(work, layer, tmp_path, key, value, words):
    layer.save(work.folder, external=True)
    outside = tmp_path / "outside.data"
    outside.write_bytes((work.folder / DATA_FILE).read_bytes())
    (work.folder / "link.data").symlink_to(outside)
    (work.folder / "up").symlink_to(tmp_path)
    os.mkfifo(work.folder / "pipe")
    set_external_entry(work, key, value.format(outside=outside))
    assert words in work.refusal()


def test_external_data_with_two_locations(work, layer):
    model = onnx.load(layer.save(work.folder, external=True), load_external_data=False)
    model.graph.initializer[0].external_data.add(key="location", value="other.data")
    work.save(model)
    assert "the external data's location is given twice" in work.refusal()


def test_hugging_face_cache_with_the_output_behind_a_link(work, layer, rng, tmp_path):
    blobs, elsewhere = tmp_path / "blobs", tmp_path / "a" / 'b c="é'
    blobs.mkdir()
    elsewhere.mkdir(parents=True)
    work.source.symlink_to(layer.save(blobs, external=True).rename(blobs / "01"))
    (work.folder / DATA_FILE).symlink_to((blobs / DATA_FILE).rename(blobs / "02"))
    (tmp_path / "out").symlink_to(elsewhere)
    work.output = tmp_path / "out" / "model.so"
    work.compile()
    assert f"../../model/{DATA_FILE}\0".encode() in work.output.read_bytes()
    work.check_layer(layer, rng)


@pytest.mark.parametrize("stage", ["onnx", "hip"])
@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("name", ["int4", "mxfp4", "fp8", "cuda", "g_idx"])
def test_printed_mlir_compiles(work, rng, tmp_path, stage, external, name):
    layer = LAYERS[name](rng)
    source = layer.save(work.folder, external=external)
    work.source = tmp_path / "printed.mlir"
    work.source.write_text(
        work.tools.call("onnx-to-hip", source, f"--emit={stage}", "-o", "-", *layer.flags).stdout
    )
    work.compile()
    work.check_layer(layer, rng)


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

    inputs = save_inputs(work.folder, feeds | {name: feeds[name][:, 1:]})
    failed = work.tools.call("hip-run", work.output, "--backend", "cpu", *inputs, status=1)
    assert f"{name}: the last dimension of input ({name}) is 31, expected 32" in failed.stderr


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
    assert "the text is UTF-16; expected UTF-8" in work.refusal()


def test_command_line(tools):
    assert tools.call("onnx-to-hip", "--version").stdout.startswith("onnx-to-hip ")
    usage = tools.call("onnx-to-hip", "--help").stdout
    assert "--weights-layout" in usage
    assert "2 models are given" in tools.call("onnx-to-hip", "a", "b", "-o-", status=1).stderr
    assert "--debug" in tools.call("onnx-to-hip", "--debug", status=1).stderr
    assert "-o" in tools.call("onnx-to-hip", "model.onnx", status=1).stderr
    assert "wasm" in tools.call("onnx-to-hip", "m.onnx", "-o", "-", "--emit=wasm", status=1).stderr
