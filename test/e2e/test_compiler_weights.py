"""Where weights come from: initializers, inputs, data files and printed MLIR."""

import os
from functools import partial

import numpy as np
import onnx
import pytest
from onnx import helper

import builders
from builders import DATA_FILE
from rewrites import use_constant_nodes_after_their_user, use_typed_fields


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
    assert f"constant 'g_idx': element 79 is {index}" in work.failed_run(layer.feeds(rng, 1))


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
