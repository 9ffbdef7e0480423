"""qmoe-quantize on ONNX models: the meaning of the nodes, the formats, and the graph around."""

import re

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from peer import OnnxRuntime
from quantizing import (
    GPT_OSS,
    QUANTIZATION_ERROR,
    FloatMoe,
    quantize,
    refusal,
    relative_error,
    save,
)
from reference import TOLERANCES, worst_row_error

SWIGLU = GPT_OSS | {"swiglu_fusion": 0}
# Whether ONNX Runtime's CPU provider runs the float node, and whether it runs the quantized one.
BOTH, QUANTIZED, NEITHER = (True, True), (False, True), (False, False)
MEANINGS = {
    "relu-by-default": ({}, BOTH),
    "gelu": ({"activation_type": "gelu", "bias": False}, BOTH),
    "silu": ({"activation_type": "silu", "k": 1}, BOTH),
    "identity": ({"activation_type": "identity"}, BOTH),
    "interleaved": (GPT_OSS, BOTH),
    "not-normalized": (GPT_OSS | {"normalize_routing_weights": 0}, BOTH),
    "halves": (GPT_OSS | {"swiglu_fusion": 2}, QUANTIZED),
    "fusion-0": (SWIGLU, QUANTIZED),
    "swiglu-fc3": (SWIGLU | {"fc3": True}, QUANTIZED),
    "silu-fc3": (GPT_OSS | {"activation_type": "silu", "fc3": True}, QUANTIZED),
    "idle-attributes": (GPT_OSS | {"activation_type": "gelu"}, QUANTIZED),
    "float16": (GPT_OSS | {"dtype": "float16", "normalize_routing_weights": 0}, QUANTIZED),
    "bfloat16": (GPT_OSS | {"dtype": "bfloat16", "normalize_routing_weights": 0}, NEITHER),
    "gelu-fc3": ({"activation_type": "gelu", "fc3": True}, NEITHER),
    "sparse-mixer": ({"use_sparse_mixer": 1, "normalize_routing_weights": 0}, NEITHER),
}


def run_ours(tools, result, feeds, backend="cpu"):
    return tools.run(tools.compile(result.path), feeds, backend).y


def assert_near_float(result, feeds, expected):
    assert relative_error(OnnxRuntime(result.path).run(feeds), expected) < QUANTIZATION_ERROR[8]


@pytest.mark.parametrize("name", MEANINGS)
def test_keeps_the_meaning(tools, tmp_path, rng, backend, name):
    options, (peer_runs_float, peer_runs_quantized) = MEANINGS[name]
    moe = FloatMoe(rng, **options)
    source, feeds = save(moe.model(), tmp_path), moe.feeds()
    only_ours = ["--not-for-onnxruntime"] if name == "sparse-mixer" else []
    if only_ours:
        assert "ignores use_sparse_mixer; pass --not-for-onnxruntime" in refusal(source, tmp_path)
    result = quantize(source, tmp_path, "--bits", 8, *only_ours)
    y = run_ours(tools, result, feeds, backend)
    assert relative_error(y, moe.expected(feeds)) < QUANTIZATION_ERROR[8]
    if peer_runs_float:
        assert relative_error(y, OnnxRuntime(source).run(feeds)) < QUANTIZATION_ERROR[8]
    if peer_runs_quantized:
        assert worst_row_error(y, OnnxRuntime(result.path).run(feeds)) < TOLERANCES[moe.dtype]
    assert ("ONNX Runtime's CPU provider" in result.stderr) != (
        peer_runs_quantized or bool(only_ours)
    )


@pytest.mark.parametrize("zero_points", ["none", "packed", "float16"])
@pytest.mark.parametrize(
    ("bits", "block", "hidden", "inter"),
    [(4, 0, 64, 96), (4, 32, 64, 96), (4, 16, 38, 70), (8, 0, 33, 17), (8, 32, 71, 45)],
)
def test_formats(tools, tmp_path, rng, backend, bits, block, hidden, inter, zero_points):
    moe = FloatMoe(rng, hidden=hidden, inter=inter, dtype="float16", **GPT_OSS)
    options = ["--bits", bits, "--zero-points", zero_points, *["--block-size", block] * bool(block)]
    result, feeds = quantize(save(moe.model(), tmp_path), tmp_path, *options), moe.feeds()

    parts = result.parts("fc2")
    assert result.attributes.get("block_size") == (block or None)
    assert parts["scales"].shape == ((4, hidden, -(-inter // block)) if block else (4, hidden))
    found_type = parts["zero_points"].dtype.name if "zero_points" in parts else "none"
    assert found_type == zero_points.replace("packed", "uint8")
    y = run_ours(tools, result, feeds, backend)
    assert relative_error(y, moe.expected(feeds)) < QUANTIZATION_ERROR[bits]
    if zero_points == "float16":
        assert "ONNX Runtime will not load" in result.stderr
        with pytest.raises(Exception, match="float16"):
            OnnxRuntime(result.path)
    else:
        assert not result.stderr
        assert worst_row_error(y, OnnxRuntime(result.path).run(feeds)) < TOLERANCES["float16"]


def test_default_format(tmp_path, rng):
    result = quantize(save(FloatMoe(rng).model(), tmp_path), tmp_path)
    assert result.attributes == {
        "activation_type": b"relu",
        "expert_weight_bits": 4,
        "k": 2,
        "normalize_routing_weights": 1,
        "weights_prepacked": 0,
    }
    shapes = {role: value.shape for role, value in result.parts("fc1").items()}
    assert shapes == {"experts_weights": (4, 96, 32), "scales": (4, 96), "experts_bias": (4, 96)}
    assert (result.operators, result.node.name) == (["QMoE"], "/layer/moe")
    onnx.checker.check_model(result.path)


def test_block_longer_than_a_row(tools, tmp_path, rng):
    moe = FloatMoe(rng)
    options = ["--block-size", 64, "--zero-points", "packed"]
    result, feeds = quantize(save(moe.model(), tmp_path), tmp_path, *options), moe.feeds()
    assert "rows of a single block" in result.stderr
    assert relative_error(run_ours(tools, result, feeds), moe.expected(feeds)) < 0.2


def test_reports_the_true_errors(tmp_path, rng):
    moe = FloatMoe(rng, dtype="float16")
    moe.weights["fc2_experts_weights"][2, :, 0] = 1
    result = quantize(save(moe.model(), tmp_path), tmp_path, "--block-size", 64)
    assert "node '/layer/moe': 4 experts, hidden 64, intermediate 96, 99.6 kB -> " in result.stdout
    for fc in ("fc1", "fc2"):
        exact, got = moe.weights[f"{fc}_experts_weights"], result.dequantized(fc)
        errors = [100 * relative_error(*pair) for pair in zip(got, exact, strict=True)]
        printed = re.search(rf"{fc} error (.+)% \(worst: expert (\d), (.+)%\)", result.stdout)
        expected = [100 * relative_error(got, exact), np.argmax(errors), max(errors)]
        assert list(map(float, printed.groups())) == pytest.approx(expected, abs=0.006)


@pytest.mark.parametrize(
    "options",
    [GPT_OSS, GPT_OSS | {"inter": 64}, GPT_OSS | {"inter": 32}, {}, {"bias": False}],
    ids=["fused", "square", "square-fc1", "by-bias", "by-input"],
)
@pytest.mark.parametrize("legacy_shape", [False, True])
def test_declared_shapes(tmp_path, rng, options, legacy_shape):
    moe = FloatMoe(rng, **options)
    source, feeds = save(moe.model(legacy_shape=legacy_shape), tmp_path), moe.feeds()
    assert_near_float(
        quantize(source, tmp_path, "--bits", 8), feeds, OnnxRuntime(source).run(feeds)
    )


def test_one_bias_of_gate_and_up(tmp_path, rng):
    moe = FloatMoe(rng, activation_type="silu", fc3=True)
    del moe.weights["fc1_experts_bias"], moe.weights["fc2_experts_bias"]
    result, feeds = quantize(save(moe.model(), tmp_path), tmp_path, "--bits", 8), moe.feeds()
    assert_near_float(result, feeds, moe.expected(feeds))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
@pytest.mark.parametrize("storage", ["external", "typed", "nodes", "external-nodes", "inputs"])
def test_storage_makes_no_difference(tmp_path, rng, storage, dtype):
    moe = FloatMoe(rng, hidden=16, inter=8, dtype=dtype)
    expected = quantize(save(moe.model(), tmp_path), tmp_path).model
    model = moe.model()
    graph = model.graph
    for tensor in graph.initializer:
        name, kind, shape = tensor.name, tensor.data_type, tensor.dims
        if storage == "typed":
            tensor.CopyFrom(helper.make_tensor(name, kind, shape, moe.weights[name]))
        elif storage == "inputs":
            graph.input.append(helper.make_tensor_value_info(name, kind, shape))
        elif storage.endswith("nodes"):
            graph.node.insert(0, helper.make_node("Constant", [], [name], value=tensor))
            graph.value_info.append(helper.make_tensor_value_info(name, kind, shape))
    if storage.endswith("nodes"):
        del graph.initializer[:]
    source = save(model, tmp_path, external=storage.startswith("external"))
    assert quantize(source, tmp_path).model == expected


def test_keeps_the_rest_and_shares_weights(tools, tmp_path, rng):
    moe = FloatMoe(rng, bias=False, activation_type="identity", normalize_routing_weights=0)
    taken_name = "first/fc1_scales"
    offsets = rng.normal(0, 1, 64).astype(np.float32)
    model = moe.model(
        helper.make_node("MatMul", ["input", taken_name], ["mixed"]),
        moe.node("mixed", "middle", "first"),
        moe.node("middle", "last", "second"),
        helper.make_node("Constant", [], ["offsets"], value=numpy_helper.from_array(offsets)),
        helper.make_node("Add", ["last", "offsets"], ["y"]),
    )
    mixer = rng.normal(0, 1, (64, 64)).astype(np.float32)
    model.graph.initializer.append(numpy_helper.from_array(mixer, taken_name))
    model.metadata_props.add(key="license", value="none")
    source, feeds = save(model, tmp_path, external=True), moe.feeds()
    middle = moe.expected(feeds | {"input": feeds["input"] @ mixer})
    expected = moe.expected(feeds | {"input": middle}) + offsets
    (tmp_path / "out").mkdir()
    result = quantize(source, tmp_path / "out", "--bits", 8)

    assert len(result.tensors) == 5
    assert np.array_equal(result.tensors[taken_name], mixer)
    assert result.model.metadata_props == model.metadata_props
    assert result.stdout.count("fc1 error") == 2
    assert_near_float(result, feeds, expected)
    assert relative_error(run_ours(tools, result, feeds), expected) < QUANTIZATION_ERROR[8]


def test_keeps_float_weights_that_others_use(tmp_path, rng):
    moe = FloatMoe(rng)
    model = moe.model(moe.node(), helper.make_node("Identity", ["fc2_experts_weights"], ["copy"]))
    result = quantize(save(model, tmp_path, external=True), tmp_path)
    assert "fc1_experts_weights" not in result.tensors
    assert np.array_equal(result.tensors["fc2_experts_weights"], moe.weights["fc2_experts_weights"])


def test_copies_external_tensors_of_packed_types(tmp_path, rng):
    model, values = FloatMoe(rng).model(), np.arange(-3, 4).astype("int4")
    model.graph.initializer.append(numpy_helper.from_array(values, "nibbles"))
    result = quantize(save(model, tmp_path, external=True), tmp_path)
    assert np.array_equal(result.tensors["nibbles"], values)


def test_subgraphs(tmp_path, rng):
    """One branch takes its weights from outside, and the other has its own FC2."""
    moe = FloatMoe(rng, normalize_routing_weights=0)
    branches = {
        name: helper.make_graph([moe.node(result=name, name="")], name, [], [moe.declare(name)])
        for name in ("then_branch", "else_branch")
    }
    branches["else_branch"].node[0].input[4] = "own"
    own = numpy_helper.from_array(-moe.weights["fc2_experts_weights"], "own")
    branches["else_branch"].initializer.append(own)
    model = moe.model(helper.make_node("If", ["choice"], ["y"], **branches))
    model.graph.input.append(helper.make_tensor_value_info("choice", TensorProto.BOOL, []))
    source = save(model, tmp_path, external=True)
    result = quantize(source, tmp_path, "--bits", 8)
    for choice in (True, False):
        feeds = moe.feeds() | {"choice": np.array(choice)}
        assert_near_float(result, feeds, OnnxRuntime(source).run(feeds))
    assert not any(branch.g.initializer for branch in result.model.graph.node[0].attribute)
    assert len(result.tensors) == 9


@pytest.mark.parametrize(("opset", "operators"), [(None, ["Softmax", "QMoE"]), (11, ["QMoE"])])
def test_opsets(tools, tmp_path, rng, opset, operators):
    moe = FloatMoe(rng, normalize_routing_weights=0)
    model, feeds = moe.model(), moe.feeds()
    del model.opset_import[0]
    if opset:
        model.opset_import.add(domain="", version=opset)
        assert "raise the opset" in refusal(save(model, tmp_path), tmp_path)
    only_ours = ["--not-for-onnxruntime"] if opset else []
    result = quantize(save(model, tmp_path), tmp_path, "--bits", 8, *only_ours)
    onnx.checker.check_model(result.path)
    assert result.operators == operators
    y = run_ours(tools, result, feeds)
    assert relative_error(y, moe.expected(feeds)) < QUANTIZATION_ERROR[8]
