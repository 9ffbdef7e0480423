"""Graphs of several nodes, and the parts that --input and --output cut from them."""

import shlex
import subprocess

import numpy as np
import onnx
import pytest
from onnx import helper

import builders
from graphs import Graph, check_graph
from rewrites import declare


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
    block.graph.node[3].MergeFrom(onnx.NodeProto(name="router", op_type="Einsum", domain=""))
    block.graph.value_info.extend([declare("h1", "tokens", 32), declare("logits", "tokens", 4)])
    work.save(block.model)
    message = work.refusal()
    assert (
        "moe2: error: operator com.microsoft::Mystery is not supported (the first of 2" in message
    )
    assert "router: error: operator Einsum is not supported (1 node)" in message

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


def test_suggested_cut_keeps_the_stated_layout(work, rng):
    layer = builders.qmoe(rng, hidden=64, inter=128, experts=2, legacy_shape=True)
    work.save(after_an_unsupported_node(layer, "h"))
    assert "--weights-layout" in work.refusal(*shlex.split(work.refusal().splitlines()[-1]))
    work.compile(*shlex.split(work.refusal("--weights-layout=cuda").splitlines()[-1]))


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


def test_unused_input_stays_unless_the_graph_is_cut(work, rng):
    graph = Graph(rng, "float32")
    graph.input("unused", [2])
    graph.case("y", "Sigmoid", graph.input("x", [2]))
    check_graph(work.tools, work.folder, graph, "cpu", graph.feeds())
    work.compile("--output=y", "--emit=onnx")
    assert "unused" not in work.output.read_text()
