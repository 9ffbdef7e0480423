"""Writes seeds/. Run it with PYTHONPATH=test/support:tools/bench:build/lib/python."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from ml_dtypes import int4
from onnx import helper
from onnx.external_data_helper import set_external_data

import builders
import tiny_decoder
from graphs import Graph
from tiny_deepseek import DeepSeek

LARGEST_EMBEDDED = 128
EXPORTS = Path(__file__).parents[2] / "support/exports"


def shapes(graph):
    x = graph.input("x", ["n", 2, 6])
    size = graph.node("Gather", [graph.node("Shape", [x]), graph.constant(0)])
    size = graph.node("Unsqueeze", [graph.node("Mul", [size, graph.constant(2)]), "axes"])
    graph.node("Constant", [], ["axes"], value_ints=[0])
    flat = graph.node("Reshape", [x, graph.node("Concat", [size, graph.constant([-1])], axis=0)])
    total = graph.node("ReduceSum", [graph.node("Softmax", [flat]), "axes"])
    graph.case("y", "Cast", graph.node("Squeeze", [total, "axes"]), to=1)


def arithmetic(graph):
    x = graph.input("x", ["n", 4])
    normal = graph.node("LayerNormalization", [x, graph.weight(4), graph.weight(4)])
    normal = graph.node("SkipLayerNormalization", [normal, x, graph.weight(4)])
    gate = graph.node("Sigmoid", [graph.node("MatMul", [normal, graph.weight(4, 1)])])
    graph.case("y", "GatedAdd", x, normal, gate)


def embedding(graph):
    codes = graph.constant(np.ones((3, 32), int4))
    inputs = [codes, graph.input("ids", ["n"], "int64"), graph.weight(3, 2)]
    graph.case("y", "GatherBlockQuantized", *inputs, block_size=16, gather_axis=0, quantize_axis=1)


def models():
    rng = np.random.default_rng(0)
    for name, options in {
        "int4": {"zp": ("packed", "float16"), "router_weights": True},
        "cuda": {"fc3": True, "legacy_shape": True, "weights_prepacked": 1, "batched": True},
        "fp4": {"quant_type": "wfp4afp8"},
        "fp8": {"quant_type": "fp8"},
    }.items():
        yield f"qmoe-{name}", builders.qmoe(rng, hidden=64, inter=128, experts=2, **options).model()
    layer = builders.matmul_nbits(rng, n=2, k=24, block=16, zp="packed", g_idx="plain")
    yield "matmul-nbits", layer.model()
    for fill in (shapes, arithmetic, embedding):
        graph = Graph(rng, "float16")
        fill(graph)
        yield fill.__name__, helper.make_model(graph.proto)
    yield "decoder", tiny_decoder.build(replace(tiny_decoder.TINY, layers=1))[0]
    yield "deepseek", helper.make_model(DeepSeek(rng).proto)
    for name in ("lfm2_moe", "qwen3-graph-qdq", "qwen3_5_moe", "qwen3_5_moe-cuda"):
        yield name, onnx.load(EXPORTS / name / "model.onnx")


def main():
    folder = Path(__file__).with_name("seeds")
    folder.mkdir(exist_ok=True)
    for name, model in models():
        del model.graph.value_info[:]
        # The target never opens a data file for a weight, so none is needed.
        for tensor in model.graph.initializer:
            if len(tensor.raw_data) > LARGEST_EMBEDDED:
                set_external_data(tensor, "weights.data")
                tensor.ClearField("raw_data")
        (folder / f"{name}.onnx").write_bytes(model.SerializeToString())


if __name__ == "__main__":
    main()
