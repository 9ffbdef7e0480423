"""Float MoE models for the tests of qmoe-quantize, and ways to call it and to read its output."""

import contextlib
import io
import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import safetensors.numpy
from onnx import helper, numpy_helper

import reference
from dequantize import expert_matrix
from graphs import onnx_type

CHECKPOINTS = Path(__file__).parent / "checkpoints"
WEIGHT_INPUTS = [f"fc{fc}_experts_{role}" for fc in "123" for role in ("weights", "bias")]
GPT_OSS = {
    "activation_type": "swiglu",
    "swiglu_fusion": 1,
    "activation_alpha": 1.702,
    "activation_beta": 1.0,
    "swiglu_limit": 3.0,
}
# The most that a layer's output may differ from the float layer's, by the bits of a weight.
QUANTIZATION_ERROR = {4: 0.2, 8: 0.015}


def relative_error(got, expected):
    expected = expected.astype(np.float64)
    return np.linalg.norm(got.astype(np.float64) - expected) / np.linalg.norm(expected)


def call_main(*arguments):
    """The status, stdout and stderr. It runs in this process, since a new one takes far longer."""
    from onnx_to_hip._quantize.cli import main

    stdout, stderr = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(stdout), contextlib.redirect_stderr(stderr):
        status = main([str(argument) for argument in arguments])
    return status, stdout.getvalue(), stderr.getvalue()


@dataclass
class Result:
    path: Path
    stdout: str
    stderr: str

    def __post_init__(self):
        self.model = onnx.load(self.path)
        initializers = self.model.graph.initializer
        self.tensors = {tensor.name: numpy_helper.to_array(tensor) for tensor in initializers}

    @property
    def operators(self):
        return [node.op_type for node in self.model.graph.node]

    @property
    def node(self):
        return self.model.graph.node[self.operators.index("QMoE")]

    @property
    def attributes(self):
        return {item.name: helper.get_attribute_value(item) for item in self.node.attribute}

    def parts(self, fc):
        """The tensors of one FC, named without their "fc1_"."""
        names = (name.rpartition(f"{fc}_") for name in self.tensors)
        return {
            role: self.tensors[start + middle + role] for start, middle, role in names if middle
        }

    def dequantized(self, fc):
        parts, attributes = self.parts(fc), self.attributes
        experts, n, width = parts["experts_weights"].shape
        k = width * 8 // attributes["expert_weight_bits"]
        slices = ({role: value[one] for role, value in parts.items()} for one in range(experts))
        return np.stack([expert_matrix(one, attributes, n, k) for one in slices])


def quantize(source, folder, *options):
    output = folder / "quantized.onnx"
    status, stdout, stderr = call_main(source, "-o", output, *options)
    assert status == 0, stderr
    return Result(output, stdout, stderr)


def error_line(stderr):
    *notes, line = stderr.splitlines()
    assert all(note.startswith("qmoe-quantize: note: ") for note in notes), stderr
    assert line.startswith("qmoe-quantize: error: "), stderr
    assert "unexpected" not in line
    return line


def refusal(source, folder, *options, output="quantized.onnx"):
    """The message of a run that must fail, and leave nothing behind."""
    before = set(folder.iterdir())
    status, _, stderr = call_main(source, "-o", folder / output, *options)
    assert status == 1
    assert set(folder.iterdir()) == before
    return error_line(stderr)


class FloatMoe:
    """A model of one com.microsoft::MoE node. The weights are [E, N, K]."""

    def __init__(
        self, rng, *, hidden=64, inter=96, dtype="float32", fc3=False, bias=True, **attributes
    ):
        self.rng, self.hidden, self.experts, self.dtype = rng, hidden, 4, dtype
        self.attributes = {"k": 2, "normalize_routing_weights": 1} | attributes
        is_fused = attributes.get("activation_type") == "swiglu" and not fc3
        sides = [(inter * (1 + is_fused), hidden), (hidden, inter), (inter, hidden)][: 2 + fc3]
        self.weights = {}
        for fc, (n, k) in enumerate(sides, 1):
            matrices = rng.normal(0, k**-0.5, (self.experts, n, k))
            self.weights[f"fc{fc}_experts_weights"] = matrices.astype(dtype)
            if bias:
                biases = rng.normal(0, 0.3, (self.experts, n))
                self.weights[f"fc{fc}_experts_bias"] = biases.astype(dtype)

    def feeds(self, tokens=16):
        ranks = self.rng.permuted(np.tile(np.arange(self.experts), (tokens, 1)), axis=1)
        step = 0.04 if self.attributes.get("use_sparse_mixer") else 0.5
        return {
            "input": self.rng.normal(0, 2, (tokens, self.hidden)).astype(self.dtype),
            "router_probs": (ranks * step - 3).astype(self.dtype),
        }

    def expected(self, feeds):
        """The reference's fp8 format is a weight times a global scale, so it takes any floats."""
        ones = {f"fc{fc}_global_scale": np.ones(self.experts) for fc in "123"}
        attributes = self.attributes | {"quant_type": "fp8", "expert_weight_bits": 8}
        return reference.qmoe(self.weights | ones | feeds, attributes)

    def node(self, source="input", result="y", name="/layer/moe"):
        inputs = [role if role in self.weights else "" for role in WEIGHT_INPUTS]
        inputs = [source, "router_probs", *inputs]
        return helper.make_node(
            "MoE", inputs, [result], name, None, "com.microsoft", **self.attributes
        )

    def declare(self, name, width=None):
        shape = ["tokens", width or self.hidden]
        return helper.make_tensor_value_info(name, onnx_type(self.dtype), shape)

    def model(self, *nodes, legacy_shape=False):
        """The nodes, if any, replace the single one."""
        inputs = [self.declare("input"), self.declare("router_probs", self.experts)]
        graph = helper.make_graph(nodes or [self.node()], "moe", inputs, [self.declare("y")])
        for name, value in self.weights.items():
            if legacy_shape and value.ndim == 3:
                value = value.reshape(self.experts, value.shape[2], -1)
            graph.initializer.append(numpy_helper.from_array(value, name))
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def save(model, folder, *, external=False):
    """Writes float.onnx, and with external, all raw tensors to float.data."""
    path = folder / "float.onnx"
    if external:
        onnx.external_data_helper.convert_model_to_external_data(
            model, location="float.data", size_threshold=0, convert_attribute=True
        )
        onnx.external_data_helper.write_external_data_tensors(model, str(folder))
    path.write_bytes(model.SerializeToString())
    return path


def copy_checkpoint(name, folder, origin=CHECKPOINTS, **settings):
    """The settings change config.json, and None removes one."""
    copy = Path(shutil.copytree(origin / name, folder / name))
    config = json.loads((copy / "config.json").read_text()) | settings
    kept = {key: value for key, value in config.items() if value is not None}
    (copy / "config.json").write_text(json.dumps(kept))
    return copy


@contextlib.contextmanager
def edited_tensors(checkpoint):
    path = checkpoint / "model.safetensors"
    tensors = safetensors.numpy.load_file(path)
    yield tensors
    safetensors.numpy.save_file(tensors, path)
