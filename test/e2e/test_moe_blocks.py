"""The MoE blocks of Qwen3.5 and Phi-3.5, cut out of graphs that hold unsupported operators."""

import re
import shlex

import pytest

import builders
from graphs import Graph, assert_close
from peer import OnnxRuntime, float32_copy
from toolchain import ToolError

HIDDEN, EXPERTS = 64, 8
SHAPE = ["batch_size", "sequence_length", HIDDEN]
# A shell would split this name, or expand it, unless the report quotes it.
NORMED = "/layers.0/it's normed [$0]"


def add_layer(graph, layer, *activations):
    """Adds the one node of a builders.Layer."""
    node = layer.model().graph.node[0]
    names = node.input[len(activations) :]
    weights = [graph.constant(layer.constants[name]) if name else "" for name in names]
    return graph.node(layer.op, [*activations, *weights], **layer.attributes)


def add_router(graph, normed, size):
    logits = graph.node("MatMul", [normed, graph.weight(HIDDEN, EXPERTS, size=size)])
    flat = graph.node("Reshape", [logits, graph.constant([-1, EXPERTS])])
    return graph.describe(flat, ["batch_size * sequence_length", EXPERTS])


def start_graph(rng, dtype):
    """Returns it with a residual, and what stands for its attention's output."""
    graph = Graph(rng, dtype)
    x = attended = graph.input("x", SHAPE)
    for op in ("Erf", "Softsign", "Erf", "Erf"):
        attended = graph.node(op, [attended])
    return graph, x, graph.describe(attended, SHAPE)


def qwen_graph(rng, dtype):
    graph, x, attended = start_graph(rng, dtype)
    inputs = [x, attended, graph.weight(HIDDEN, size=0.1, mean=1)]
    outputs = [graph.describe(NORMED, SHAPE), "", "", "residual"]
    graph.node("SkipSimplifiedLayerNormalization", inputs, outputs, epsilon=1e-6)
    # In float16 every expert takes part, so that rounding cannot change the choice.
    k = 3 if dtype == "float32" else EXPERTS
    swiglu = {"activation_alpha": 1.0, "activation_beta": 0.0, "swiglu_limit": None}
    experts = builders.qmoe(rng, hidden=HIDDEN, inter=32, dtype=dtype, k=k, **swiglu)
    routed = add_layer(graph, experts, NORMED, add_router(graph, NORMED, 0.1))

    def project(value, k, n):
        return add_layer(
            graph, builders.matmul_nbits(rng, k=k, n=n, bias=False, dtype=dtype), value
        )

    gate, up = project(NORMED, HIDDEN, 96), project(NORMED, HIDDEN, 96)
    silu = graph.node("Mul", [gate, graph.node("Sigmoid", [gate])])
    shared = project(graph.node("Mul", [silu, up]), 96, HIDDEN)
    share = graph.node(
        "Sigmoid", [graph.node("MatMul", [NORMED, graph.weight(HIDDEN, 1, size=0.1)])]
    )
    block = graph.node("GatedAdd", [routed, shared, share])
    graph.case("y", "Sin", graph.node("Add", [block, "residual"]))
    return graph, attended, block, experts


def peer_values(source, feeds, *names):
    model = float32_copy(source)
    del model.graph.output[:]
    for name in names:
        model.graph.output.add(name=name)
    return OnnxRuntime(model).run_widened(feeds)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_qwen_block(tools, tmp_path, rng, backend, dtype):
    graph, attended, block, _ = qwen_graph(rng, dtype)
    source = graph.save(tmp_path)
    model = tools.compile(source, "--input", "x", "--input", attended, "--output", block)
    for batch, length in ((1, 1), (2, 9)):
        feeds = graph.feeds(batch_size=batch, sequence_length=length)
        theirs = peer_values(source, feeds, attended, block)
        feeds[attended] = theirs[attended].astype(dtype)
        got = tools.outputs(model, feeds, [block], backend)
        assert_close(got[block], theirs[block], dtype, block)


def test_phi_block(tools, tmp_path, rng, backend):
    """ONNX Runtime lacks this QMoE, so the reference takes over from its router."""
    graph, x, attended = start_graph(rng, "float32")
    inputs = [x, attended, graph.weight(HIDDEN, size=0.1, mean=1), graph.weight(HIDDEN, size=0.1)]
    normed = graph.node("SkipLayerNormalization", inputs, epsilon=1e-5)
    logits = graph.node("Softmax", [add_router(graph, normed, 0.01)], axis=-1)
    feeds = graph.feeds(batch_size=2, sequence_length=9)
    theirs = peer_values(graph.save(tmp_path), feeds, attended, normed, logits)

    mixer = {"activation_type": "silu", "use_sparse_mixer": 1, "normalize_routing_weights": 0}
    experts = builders.qmoe(rng, hidden=HIDDEN, inter=32, fc3=True, dtype="float32", **mixer)
    block = add_layer(graph, experts, normed, logits)
    graph.case("y", "Sin", block)
    model = tools.compile(graph.save(tmp_path), "--input", attended, "--output", block)
    got = tools.outputs(model, feeds | {attended: theirs[attended]}, [block], backend)
    expected = experts.expected({"input": theirs[normed], "router_probs": theirs[logits]})
    assert_close(got[block], expected, "float32", block)


def test_reported_cut_can_be_pasted(tools, tmp_path, rng, backend):
    graph, _, _, experts = qwen_graph(rng, "float16")
    source = graph.save(tmp_path)
    with pytest.raises(ToolError, match="exited with 1") as refusal:
        tools.compile(source)
    report = str(refusal.value)
    for op, count in (("Erf", 3), ("Softsign", 1), ("Sin", 1)):
        first = next(node.name for node in graph.proto.node if node.op_type == op)
        (line,) = (line for line in report.splitlines() if first in line)
        assert count == 1 or re.search(rf"\b{count}\b", line), line

    line = re.search(r"--input\b.*--output\b.*", report.strip().splitlines()[-1])[0]
    model = tools.compile(source, *shlex.split(line))
    node = next(node for node in graph.proto.node if node.op_type == "QMoE")
    feeds = experts.feeds(rng, 2, 3)
    named = dict(zip(node.input[:2], feeds.values(), strict=True))
    (got,) = tools.outputs(model, named, node.output, backend).values()
    assert_close(got, experts.expected(feeds), "float16", line)
