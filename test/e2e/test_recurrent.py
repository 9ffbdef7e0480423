"""Convolutions, linear attention and what stands around them must match ONNX Runtime."""

from itertools import product

import numpy as np
import pytest

from graphs import Graph, check_graph, onnx_type

TOKENS = ["batch", "length"]
RULES = ("linear", "gated", "delta", "gated_delta")
each_type = pytest.mark.parametrize("dtype", ["float16", "float32"])


def step_and_prompt(graph):
    """The prompt is longer than a chunk of the GPU kernels."""
    return [graph.feeds(batch=2, length=1), graph.feeds(batch=1, length=70)]


def with_state(graph, name, op, inputs, **attributes):
    """A float32 state is only as exact as the other tensors, so it is cast to their type."""
    graph.node(op, inputs, [graph.output(name), f"{name}_present"], **attributes)
    graph.case(f"{name}_state", "Cast", f"{name}_present", to=onnx_type(graph.dtype))


def unit_heads(graph, name, heads, size):
    """The delta rules diverge unless keys are normalized."""
    x = graph.input(name, [*TOKENS, heads * size])
    x = graph.node("Reshape", [x, graph.constant([0, 0, heads, size])])
    x = graph.node("LpNormalization", [x])
    return graph.node("Reshape", [x, graph.constant([0, 0, heads * size])])


def sigmoid(graph, name, *row):
    return graph.node("Sigmoid", [graph.input(name, [*TOKENS, *row])])


def log_decay(graph, name, *row):
    return graph.node("Mul", [sigmoid(graph, name, *row), graph.weight(size=0, mean=-0.5)])


def per_head(graph, heads, mean=0.0):
    return graph.constant(graph.rng.normal(mean, 0.1, heads).astype("float32"))


@each_type
def test_convolution(tools, tmp_path, rng, backend, dtype):
    graph, channels = Graph(rng, dtype), 24
    last = graph.input("x", [*TOKENS, channels])
    first = graph.node("Transpose", [last], perm=[0, 2, 1])
    for (taps, dilation), is_last in product(((4, 1), (3, 2), (1, 1)), (0, 1)):
        name, kept = f"{taps}_taps_{is_last}", (taps - 1) * dilation
        shape = ["batch", kept, channels] if is_last else ["batch", channels, kept]
        inputs = [last if is_last else first, graph.weight(channels, 1, taps)]
        if taps > 1:
            inputs += [graph.weight(channels), graph.input(f"{name}_past", shape)]
        given = {"activation": "silu" if taps == 4 else "none", "dilation": dilation}
        with_state(graph, name, "CausalConvWithState", inputs, channels_last=is_last, **given)
    outputs = ["between", graph.output("between_state")]
    graph.node("CausalConvWithState", [first, graph.weight(channels, 1, 4)], outputs)
    graph.case("between_transposes", "Transpose", "between", perm=[0, 2, 1])
    short = graph.feeds(batch=3, length=2)
    check_graph(tools, tmp_path, graph, backend, short, *step_and_prompt(graph))


@each_type
def test_linear_attention(tools, tmp_path, rng, backend, dtype):
    graph, size = Graph(rng, dtype), 16
    two, four = (unit_heads(graph, f"unit{heads}", heads, size) for heads in (2, 4))
    key, value = unit_heads(graph, "key", 2, size), graph.input("value", [*TOKENS, 48])
    past = graph.input("past", ["batch", 2, size, 24])
    decay, beta = log_decay(graph, "decay", 2), sigmoid(graph, "beta", 2)

    def case(name, *inputs, heads=(2, 2), **attributes):
        attributes |= {"q_num_heads": heads[0], "kv_num_heads": heads[1]}
        with_state(graph, name, "LinearAttention", inputs, **attributes)

    for rule in RULES:
        case(rule, two, key, value, past, decay, beta, update_rule=rule)
    case("more_queries", four, key, value, past, decay, beta, heads=(4, 2), scale=0.3)
    by_key, shared = log_decay(graph, "by", 2 * size), sigmoid(graph, "shared", 1)
    case("by_key", graph.input("plain", [*TOKENS, 2 * size]), key, value, "", by_key, shared)

    a, b = (graph.input(name, [*TOKENS, 4]) for name in "ab")
    gates = [graph.output("gate_decay"), graph.output("gate_beta")]
    graph.node("LinearAttentionGate", [a, per_head(graph, 4), per_head(graph, 4, -0.5), b], gates)
    scaled = graph.node("Mul", [two, graph.weight(size=0, mean=0.25)])
    for rule in RULES:
        case(f"qwen_{rule}", scaled, key, value, "", *gates, heads=(2, 4), update_rule=rule)
    zeros = graph.feeds(batch=1, length=3)
    zeros["unit2"][:, 0] = zeros["key"][:, 1] = 0
    check_graph(tools, tmp_path, graph, backend, zeros, *step_and_prompt(graph))


@each_type
def test_gated_delta_net(tools, tmp_path, rng, backend, dtype):
    graph = Graph(rng, dtype)
    query, key = (graph.input(name, [*TOKENS, 2, 32]) for name in "qk")
    value, past = graph.input("v", [*TOKENS, 4, 16]), ["batch", 4, 16, 32]
    past = graph.input("past", past, "float32")
    decay, beta = log_decay(graph, "decay", 4), sigmoid(graph, "beta", 4)

    def case(name, *inputs, **attributes):
        with_state(graph, name, "GatedDeltaNet", inputs, **attributes)

    for rule in RULES:
        gates = [decay * rule.startswith("gated"), beta * rule.endswith("delta")]
        case(rule, query, key, value, "", *gates, past, update_rule=rule, qk_l2_norm=1)
    unit = graph.node("LpNormalization", [key])
    case("by_key", query, unit, value, "", log_decay(graph, "by", 4, 32), beta, scale=0.3)
    fused = {"gate_activation": "softplus", "beta_activation": "sigmoid", "qk_l2_norm": 1}
    rest = [past, per_head(graph, 4, -1), per_head(graph, 4)]
    packed = graph.input("qkv", [*TOKENS, 192])
    case("packed", packed, "", "", "", "decay", "beta", *rest, **fused)
    rows = [
        graph.node("Reshape", [name, graph.constant([-1, *row])])
        for name, *row in (("q", 2, 32), ("k", 2, 32), ("v", 4, 16), ("decay", 4), ("beta", 4))
    ]
    case("flat", *rows[:3], "", *rows[3:], *rest, **fused)
    # Only heads this small show the norm's epsilon.
    small = graph.feeds(batch=1, length=4)
    for name in "qk":
        small[name] *= np.array([0, 1e-7, 1e-4, 1], dtype)[:, None, None]
    check_graph(tools, tmp_path, graph, backend, small, *step_and_prompt(graph))


@each_type
def test_gated_norm(tools, tmp_path, rng, backend, dtype):
    graph = Graph(rng, dtype)
    x, gate = (graph.input(name, [*TOKENS, 384]) for name in ("x", "gate"))
    for activation, width in (("silu", 128), ("swish", 3), ("sigmoid", 384)):
        inputs = (x, graph.weight(width, mean=1), gate)
        graph.case(activation, "GatedRMSNorm", *inputs, activation=activation, epsilon=0.1)
    check_graph(tools, tmp_path, graph, backend, *step_and_prompt(graph))


@each_type
def test_rotary_embeddings(tools, tmp_path, rng, backend, dtype):
    graph = Graph(rng, dtype)
    flat = graph.input("flat", [*TOKENS, 96])
    by_head = graph.input("by_head", ["batch", 3, "length", 32])
    positions = {
        name: graph.node("Mul", [graph.input(name, shape, "int64"), name])
        for name, shape in (("each", TOKENS), ("first", [1]), ("streams", [3, *TOKENS]))
    }
    for x, width, interleaved in product((flat, by_head), (32, 24), (0, 1)):
        angles = np.outer(np.arange(90), rng.uniform(0, 1, width // 2))
        tables = [graph.constant(wave(angles).astype(dtype)) for wave in (np.cos, np.sin)]
        name, given = f"{x}_{width}_{interleaved}", {"interleaved": interleaved}
        if width < 32:
            given |= {"rotary_embedding_dim": width, "num_heads": 3}
        for kind in ("each", "first"):
            graph.case(f"{name}_{kind}", "RotaryEmbedding", x, positions[kind], *tables, **given)
        for layout in (0, 1):
            given |= {
                "mrope_section": [width // 2 - 7, 4, 3],
                "mrope_layout": layout,
                "num_heads": 3,
            }
            inputs = (x, positions["streams"], *tables)
            graph.case(f"{name}_layout{layout}", "MRotaryEmbedding", *inputs, **given)
    runs = [graph.feeds(batch=b, length=s) for b, s in ((1, 1), (2, 5))]
    check_graph(tools, tmp_path, graph, backend, *runs)
