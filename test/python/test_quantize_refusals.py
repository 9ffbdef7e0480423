"""Each way in which qmoe-quantize refuses a command line or an ONNX model."""

import numpy as np
import pytest
from onnx import helper

from quantizing import GPT_OSS, FloatMoe, call_main, error_line, refusal, save


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--bits", "3"], "--bits: invalid choice"),
        (["--block-size", "48"], "found '48', expected a power of two from 16"),
        (["--block-size", "0"], "found '0', expected a power of two from 16"),
        (["--zero-points", "yes"], "--zero-points: invalid choice"),
        (["--block", "32"], "unrecognized arguments"),
        (["--layer", "0"], "--layer is for checkpoints"),
        (["--type", "float16"], "--type is for checkpoints"),
    ],
)
def test_options(tmp_path, rng, options, message):
    assert message in refusal(save(FloatMoe(rng).model(), tmp_path), tmp_path, *options)


def test_missing_arguments():
    status, _, stderr = call_main()
    assert status == 1
    assert "required: SOURCE, -o" in error_line(stderr)


@pytest.mark.parametrize(
    ("contents", "message"),
    [(None, "No such file"), (b"", "expected an ONNX model"), (b"text", "expected an ONNX model")],
)
def test_not_a_model(tmp_path, contents, message):
    path = tmp_path / "two\nlines.onnx"
    if contents is not None:
        path.write_bytes(contents)
    line = refusal(path, tmp_path)
    assert "two\\nlines.onnx: " in line
    assert message in line


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 5}, "k is 5; expected 1 to 4"),
        ({"k": 2.0}, "'k' is of type FLOAT; expected a plain INT"),
        ({"k": 3, "use_sparse_mixer": 1}, "k is 3; expected 2 with use_sparse_mixer"),
        ({"activation_type": "geglu"}, "activation_type is 'geglu'; expected relu, gelu"),
        ({"tensor_shards": 2}, "attribute 'tensor_shards' is not supported"),
        ({"swiglu_limit_after_activation": 1}, "swiglu_limit_after_activation is 1; expected 0"),
        (GPT_OSS | {"fc3": True}, "swiglu_fusion is 1; expected 0 with fc3_experts_weights"),
        (GPT_OSS | {"swiglu_limit": -1.0}, "swiglu_limit is -1.0; expected 0 or more"),
        (GPT_OSS | {"activation_beta": np.inf}, "activation_beta is inf; expected a finite"),
        ({"hidden": 33}, "the hidden size is 33; expected an even one for 4 bits"),
        ({"dtype": "float64"}, "its type is double; expected float16, bfloat16 or float32"),
    ],
)
def test_node(tmp_path, rng, options, message):
    line = refusal(save(FloatMoe(rng, **options).model(), tmp_path), tmp_path)
    assert "node '/layer/moe': " in line
    assert message in line


@pytest.mark.parametrize(
    ("role", "value", "message"),
    [
        ("fc1_experts_weights", np.ones((4, 90, 64)), "shape [4, 90, 64]; expected [4, 96, 64]"),
        ("fc1_experts_weights", np.ones((96, 64)), "shape [96, 64]; expected 3 axes"),
        ("fc2_experts_weights", np.ones((4, 0, 96)), "expected sizes of 1 or more"),
        ("fc2_experts_bias", np.ones((3, 64)), "shape [3, 64]; expected [4, 64]"),
        ("fc2_experts_weights", np.full((4, 64, 96), np.nan), "expert 0: found NaN"),
        ("fc2_experts_bias", np.full((4, 64), np.inf), "expert 0: found infinity"),
    ],
)
def test_weights(tmp_path, rng, role, value, message):
    moe = FloatMoe(rng)
    moe.weights[role] = value.astype(np.float32)
    line = refusal(save(moe.model(), tmp_path), tmp_path)
    assert f"'{role}'" in line
    assert message in line


def set_fc2(model, name):
    model.graph.node[0].input[4] = name


def compute_fc2(model):
    set_fc2(model, "turned")
    model.graph.node.insert(0, helper.make_node("Transpose", ["fc2_experts_weights"], ["turned"]))


def hide_the_width(model):
    for value in (model.graph.input[0], model.graph.output[0]):
        value.type.tensor_type.shape.dim[1].dim_param = "hidden"


def move_into_function(model):
    model.functions.add(name="Block", domain="local", node=model.graph.node)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda model: set_fc2(model, ""), "input fc2_experts_weights is missing"),
        (
            lambda model: set_fc2(model, "input"),
            "tensor 'input' is a graph input; expected an init",
        ),
        (lambda model: set_fc2(model, "absent"), "tensor 'absent' is not defined"),
        (compute_fc2, "tensor 'turned' is computed by Transpose"),
        (hide_the_width, "the hidden size could be 64 or 96"),
        (move_into_function, "function 'Block' holds a MoE node"),
        (lambda model: model.graph.node[0].ClearField("domain"), "MoE node; found none"),
        (lambda model: setattr(model.graph.node[0], "op_type", "QMoE"), "quantized already"),
        (lambda model: setattr(model.graph.initializer[0], "raw_data", b"abc"), "does not fit"),
        (lambda model: setattr(model.graph.initializer[1], "data_type", 10), "does not fit"),
    ],
)
def test_graph(tmp_path, rng, change, message):
    model = FloatMoe(rng, bias=False).model()
    change(model)
    line = refusal(save(model, tmp_path), tmp_path)
    assert "float.onnx: " in line
    assert message in line


def test_mixed_types(tmp_path, rng):
    moe = FloatMoe(rng)
    moe.weights["fc1_experts_bias"] = np.zeros((4, 96), np.float16)
    assert "has type float16; expected float32" in refusal(save(moe.model(), tmp_path), tmp_path)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("location", "../outside.data", "is outside the model's folder"),
        ("location", "{outside}", "is outside the model's folder"),
        ("location", "link.data", "is outside the model's folder"),
        ("location", "absent.data", "data file 'absent.data': No such file"),
        ("location", ".", "is not a regular file"),
        ("location", "", "location is missing or malformed"),
        ("offset", "-1", "its external offset is '-1'"),
        ("offset", "9999999", "expected at least 10098303"),
        ("length", "12", "its external length is 12; expected 98304"),
    ],
)
def test_external_data(tmp_path, rng, key, value, message):
    folder, outside, model = tmp_path / "model", tmp_path / "outside.data", FloatMoe(rng).model()
    folder.mkdir()
    save(model, folder, external=True)
    outside.hardlink_to(folder / "float.data")
    (folder / "link.data").symlink_to(outside)
    entry = next(one for one in model.graph.initializer[0].external_data if one.key == key)
    entry.value = value.format(outside=outside)
    line = refusal(save(model, folder), tmp_path)
    assert "tensor 'fc1_experts_weights': " in line
    assert message in line
