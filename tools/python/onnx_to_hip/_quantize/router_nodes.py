"""The nodes that choose and weigh experts, as far as QMoE does not."""

import numpy as np

from .._checkpoint.experts_config import Routing
from .._checkpoint.parts import Linear, Moe
from .._checkpoint.tensors import Tensor
from .dense_nodes import with_bias
from .graph_builder import GraphBuilder


def _logits(graph: GraphBuilder, at: str, router: Linear, x: str) -> str:
    stored, experts = router.weight, router.weight.shape[0]
    shape = stored.shape[::-1]
    transposed = Tensor(stored.label, shape, lambda start, end: stored.read().T[start:end])
    logits = graph.node(f"{at}/MatMul", [x, graph.floats(f"{at}/weight", transposed)])
    return graph.reshape(at, with_bias(graph, at, logits, router), -1, experts)


def _top(graph: GraphBuilder, at: str, x: str, count: int) -> tuple[str, str]:
    """The values and their indices."""
    indices = f"{at}/TopK/output_1"
    return graph.node(f"{at}/TopK", [x, graph.integers([count])], indices, axis=-1), indices


def _within_groups(graph: GraphBuilder, at: str, ranks: str, experts: int, routing: Routing) -> str:
    groups, size = routing.groups, experts // routing.groups
    best, _ = _top(graph, f"{at}/members", graph.reshape(at, ranks, 0, groups, size), 2)
    sums = graph.node(f"{at}/ReduceSum", [best, graph.integers([-1])], keepdims=0)
    _, kept = _top(graph, at, sums, routing.kept_groups)
    off_and_on = graph.constant(np.array([0, 1], np.float32))
    marks = graph.node(f"{at}/OneHot", [kept, graph.integers(groups), off_and_on], axis=-1)
    marks = graph.node(f"{at}/ReduceMax", [marks, graph.integers([1])], keepdims=0)
    marks = graph.reshape(f"{at}/marks", marks, 0, groups, 1)
    marks = graph.node(f"{at}/Expand", [marks, graph.integers([1, 1, size])])
    marks = graph.reshape(f"{at}/members", marks, 0, experts)
    is_kept = graph.node(f"{at}/Greater", [marks, graph.constant(np.array(0, np.float32))])
    never = graph.constant(np.array(-np.inf, graph.dtype))
    return graph.node(f"{at}/Where", [is_kept, ranks, never])


def route(graph: GraphBuilder, at: str, moe: Moe, x: str) -> tuple[str, str]:
    """QMoE's router_probs, and its router_weights if it needs them."""
    logits, experts = _logits(graph, at, moe.router, x), moe.router.weight.shape[0]
    if not moe.routing.is_sigmoid:
        if any(map(moe.attributes.get, ("normalize_routing_weights", "use_sparse_mixer"))):
            return logits, ""
        # ONNX Runtime's CPU QMoE normalizes whatever it is told, unless it is given weights.
        return logits, graph.node(f"{at}/Softmax", [logits])
    ranks = scores = graph.node(f"{at}/Sigmoid", [logits])
    if moe.choice_bias:
        bias = graph.floats(f"{at}/choice_bias", moe.choice_bias)
        ranks = graph.node(f"{at}/choice/Add", [scores, bias])
    if moe.routing.groups > 1:
        ranks = _within_groups(graph, f"{at}/groups", ranks, experts, moe.routing)
    return ranks, scores


def epsilon_share(graph: GraphBuilder, at: str, moe: Moe, ranks: str, scores: str, x: str) -> str:
    """What turns QMoE's division by the scores' sum into one by that sum and an epsilon."""
    last = graph.integers([-1])
    _, chosen = _top(graph, at, ranks, int(moe.attributes["k"]))
    scores = graph.node(f"{at}/GatherElements", [scores, chosen], axis=1)
    total = graph.node(f"{at}/ReduceSum", [scores, last], keepdims=1)
    padded = graph.node(f"{at}/Add", [total, graph.number(moe.routing.epsilon, "the epsilon")])
    share = graph.node(f"{at}/Div", [total, padded])
    rows = graph.node(f"{at}/Slice", [graph.node(f"{at}/Shape", [x]), graph.integers([0]), last])
    shape = graph.node(f"{at}/Concat", [rows, graph.integers([1])], axis=0)
    return graph.node(f"{at}/Reshape", [share, shape])
