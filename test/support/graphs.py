"""Small ONNX graphs of any operators, and their comparison with ONNX Runtime."""

import re

import numpy as np
from onnx import ValueInfoProto, helper, numpy_helper

from peer import OnnxRuntime, float32_copy
from reference import TOLERANCES, worst_row_error

CONTRIB = (
    "CausalConvWithState",
    "GatedAdd",
    "GatedDeltaNet",
    "GatedRMSNorm",
    "GatherBlockQuantized",
    "GroupQueryAttention",
    "LinearAttention",
    "LinearAttentionGate",
    "MatMulBlockQuantizedFp8Weight",
    "MatMulNBits",
    "MRotaryEmbedding",
    "PagedAttention",
    "QMoE",
    "RotaryEmbedding",
    "SkipLayerNormalization",
    "SkipSimplifiedLayerNormalization",
)


def onnx_type(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def claimed_operators(tools, folder, operators):
    """Those pairs of a domain and a name that the compiler does not call unsupported."""
    nodes = [
        helper.make_node(name, [], [f"{domain}.{name}"], domain=domain)
        for domain, name in operators
    ]
    outputs = [ValueInfoProto(name=node.output[0]) for node in nodes]
    opsets = [helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(helper.make_graph(nodes, "all", [], outputs), opset_imports=opsets)
    (source := folder / "all.onnx").write_bytes(model.SerializeToString())
    errors = tools.call("onnx-to-hip", source, "-o", folder / "all.so", status=1).stderr
    return set(operators) - set(re.findall(r"operator (?:(\S+)::)?(\w+) is not supported", errors))


class Graph:
    """Compiling costs more than running, so a graph often holds many cases, one to an output."""

    def __init__(self, rng, dtype, opset=21):
        self.rng, self.dtype, self.opset = rng, dtype, opset
        self.proto = helper.make_graph([], "graph", [], [])
        self.inputs = {}
        self.output_types = {}

    def _declare(self, name, dtype, shape):
        return helper.make_tensor_value_info(name, onnx_type(dtype or self.dtype), shape)

    def input(self, name, shape, dtype=None):
        self.inputs[name] = (shape, dtype or self.dtype)
        self.proto.input.append(self._declare(name, dtype, shape))
        return name

    def describe(self, name, shape):
        self.proto.value_info.append(self._declare(name, None, shape))
        return name

    def constant(self, values):
        name = f"constant{len(self.proto.initializer)}"
        self.proto.initializer.append(numpy_helper.from_array(np.asarray(values), name))
        return name

    def weight(self, *shape, size=1.0, mean=0.0):
        return self.constant(np.asarray(self.rng.normal(mean, size, shape)).astype(self.dtype))

    def node(self, op, inputs, outputs=None, **attributes):
        """Returns the first output's name."""
        name = f"/graph/{op}_{len(self.proto.node)}"
        outputs = outputs or [f"{name}/output_0"]
        domain = "com.microsoft" if op in CONTRIB else ""
        self.proto.node.append(
            helper.make_node(op, inputs, outputs, name, None, domain, **attributes)
        )
        return outputs[0]

    def output(self, name, dtype=None):
        self.output_types[name] = dtype or self.dtype
        self.proto.output.append(self._declare(name, dtype, None))
        return name

    def case(self, name, op, *inputs, dtype=None, **attributes):
        return self.node(op, inputs, [self.output(name, dtype)], **attributes)

    def save(self, folder):
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        model = helper.make_model(self.proto, opset_imports=opsets, ir_version=10)
        path = folder / "model.onnx"
        path.write_bytes(model.SerializeToString())
        return path

    def feeds(self, **sizes):
        """Random inputs for these symbolic sizes. Integers are from -4 to 3."""
        feeds = {}
        for name, (shape, dtype) in self.inputs.items():
            known = [sizes.get(size, size) for size in shape]
            is_integer = dtype.startswith("int")
            values = self.rng.integers(-4, 4, known) if is_integer else self.rng.normal(0, 1, known)
            feeds[name] = np.asarray(values).astype(dtype)
        return feeds


def assert_close(got, expected, dtype, name):
    """Integers must be equal. hip-run writes bfloat16 as float32."""
    assert got.dtype == ("float32" if dtype == "bfloat16" else dtype), name
    assert got.shape == expected.shape, name
    if dtype in TOLERANCES:
        error = worst_row_error(np.atleast_1d(got), np.atleast_1d(expected))
        assert error <= TOLERANCES[dtype], f"{name} {got.shape} is off by {error:.1e}"
    else:
        np.testing.assert_array_equal(got, expected, name)


def check_graph(tools, folder, graph, backend, *runs):
    source = graph.save(folder)
    model, peer = tools.compile(source), OnnxRuntime(float32_copy(source))
    for feeds in runs:
        expected = peer.run_widened(feeds)
        for name, got in tools.outputs(model, feeds, expected, backend).items():
            assert_close(got, expected[name], graph.output_types[name], name)
