"""The nodes of mixers whose state has a fixed size, with ports as in onnxruntime-genai's exports.

Their results are those before the output's matrix.
"""

import numpy as np

from .._checkpoint.parts import Convolution, DeltaRule, GatedConvolution
from .._types import DType
from .dense_nodes import linear, linears
from .graph_builder import BATCH, GraphBuilder

PAST_STATE, PRESENT_STATE = "past.%d.{}", "present.%d.{}"
_FLOAT = np.dtype(np.float32)


def _state(
    graph: GraphBuilder, layer: int, kind: str, dtype: DType, *shape: int
) -> tuple[str, str]:
    return (
        graph.input(PAST_STATE.format(kind) % layer, dtype, BATCH, *shape),
        graph.output(PRESENT_STATE.format(kind) % layer, dtype, BATCH, *shape),
    )


def _convolved(
    graph: GraphBuilder, at: str, layer: int, convolution: Convolution, x: str, activation: str
) -> str:
    at, (channels, _, taps) = f"{at}/conv", convolution.taps.shape
    past, present = _state(graph, layer, "conv", graph.dtype, channels, taps - 1)
    inputs = [
        graph.node(f"{at}/input/Transpose", [x], perm=[0, 2, 1]),
        graph.floats(f"{at}/taps", convolution.taps),
        graph.floats(f"{at}/bias", convolution.bias) if convolution.bias else "",
        past,
    ]
    y = graph.node(f"{at}/CausalConvWithState", inputs, present, ndim=1, activation=activation)
    return graph.node(f"{at}/Transpose", [y], perm=[0, 2, 1])


def delta_rule(graph: GraphBuilder, at: str, layer: int, rule: DeltaRule, x: str) -> str:
    config, parts = rule.config, (rule.inputs, rule.gate, rule.decay, rule.rate)
    inputs, gate, decay, rate = linears(graph, f"{at}/in_proj", x, *parts)
    inputs = _convolved(graph, at, layer, rule.convolution, inputs, "silu")
    keys, values = (config.key_heads, config.key_size), (config.value_heads, config.value_size)
    heads = [
        graph.reshape(f"{at}/{letter}", part, 0, 0, *(values if letter == "v" else keys))
        for letter, part in zip("qkv", graph.split(at, inputs, config.widths), strict=True)
    ]
    past, present = _state(graph, layer, "recurrent", _FLOAT, *values, config.key_size)
    constants = [
        graph.floats(f"{at}/a_log", rule.log_decay_scale, dtype=_FLOAT),
        graph.floats(f"{at}/dt_bias", rule.decay_bias, dtype=_FLOAT),
    ]
    y = graph.node(
        f"{at}/GatedDeltaNet",
        [*heads, "", decay, rate, past, *constants],
        present,
        qk_l2_norm=1,
        gate_activation="softplus",
        beta_activation="sigmoid",
    )
    y = graph.reshape(at, y, 0, 0, config.widths[2])
    gain = graph.floats(f"{at}/norm/weight", rule.norm.gain)
    return graph.node(f"{at}/GatedRMSNorm", [y, gain, gate], epsilon=rule.norm.epsilon)


def gated_convolution(
    graph: GraphBuilder, at: str, layer: int, mixer: GatedConvolution, x: str
) -> str:
    inputs = linear(graph, f"{at}/in_proj", x, mixer.inputs)
    before, after, values = graph.split(at, inputs, 3 * [mixer.convolution.taps.shape[0]])
    gated = graph.node(f"{at}/input/Mul", [before, values])
    y = _convolved(graph, at, layer, mixer.convolution, gated, "none")
    return graph.node(f"{at}/Mul", [after, y])
