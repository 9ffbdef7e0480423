"""Write a gpt-oss decoder with the nodes, names and quirks of onnxruntime-genai's exports.

The folder gets model.onnx, sparse data files, and weights.json, from which fill_weights.py writes
random weights. The default is gpt-oss-20b, in int4 with blocks of 32.
"""

import argparse
import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from fill_weights import ELEMENT_BYTES, Entry, Manifest, Values, fill

MANIFEST = "weights.json"
BLOCK = 32
CODE_RMS = 4.8  # Of a 4-bit code minus 8, times a scale of about 1.
BIAS_SIZE = 0.02  # Biases are the same for every token, so larger ones would skew the routing.

Shape = Sequence[int | str]
TOKENS = ("batch_size", "sequence_length")
_TYPES = {
    "uint8": TensorProto.UINT8,
    "int32": TensorProto.INT32,
    "int64": TensorProto.INT64,
    "float16": TensorProto.FLOAT16,
    "bfloat16": TensorProto.BFLOAT16,
    "float32": TensorProto.FLOAT,
}
_CONTRIB = (
    "GatherBlockQuantized",
    "GroupQueryAttention",
    "MatMulNBits",
    "QMoE",
    "SkipSimplifiedLayerNormalization",
)


@dataclass(frozen=True)
class Config:
    layers: int = 24
    hidden: int = 2880
    intermediate: int = 2880
    experts: int = 32
    top_k: int = 4
    heads: int = 64
    kv_heads: int = 8
    head_size: int = 64
    window: int = 128
    positions: int = 131072
    vocabulary: int = 201088
    dtype: str = "float16"
    quantized_embedding: bool = False
    file_bytes: int = 2 << 30
    """A tensor that would take a data file past this starts the next one."""
    hole_bytes: int = 0
    """Unused bytes at the start of each data file."""


TINY = Config(
    layers=2,
    hidden=128,
    intermediate=96,
    experts=8,
    heads=4,
    kv_heads=2,
    head_size=32,
    window=16,
    positions=512,
    vocabulary=256,
    file_bytes=200_000,
)


class _Graph:
    """Collects nodes, and gives each weight its place in the data files."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.proto = onnx.GraphProto(name="main_graph")
        self.manifest = Manifest({}, [])
        self._constants: set[str] = set()

    def declare(self, name: str, shape: Shape, dtype: str = "") -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, _TYPES[dtype or self.config.dtype], shape)

    def value(self, name: str, shape: Shape, dtype: str = "") -> str:
        self.proto.value_info.append(self.declare(name, shape, dtype))
        return name

    def node(
        self, op: str, name: str, inputs: list[str], outputs: list[str], **attributes: object
    ) -> str:
        given: dict[str, Any] = {"domain": "com.microsoft" if op in _CONTRIB else "", **attributes}
        self.proto.node.append(helper.make_node(op, inputs, outputs, name, **given))
        return outputs[0]

    def apply(
        self, name: str, inputs: list[str], shape: Shape, dtype: str = "", /, **attributes: object
    ) -> str:
        """A node with one output, whose name ends in its operator."""
        output = self.value(f"{name}/output_0", shape, dtype)
        return self.node(name.rpartition("/")[2], name, inputs, [output], **attributes)

    def constant(self, value: int | list[int]) -> str:
        name = f"/model/constants/INT64/{value}"
        if name not in self._constants:
            self._constants.add(name)
            tensor = numpy_helper.from_array(np.array(value, np.int64), name)
            output = self.value(name, [], "int64")  # Exports declare vectors as rank 0 too.
            self.node(
                "Constant", f"/model/constant_nodes/INT64/{value}", [], [output], value=tensor
            )
        return name

    def weight(self, name: str, shape: list[int], values: Values) -> str:
        length = math.prod(shape) * ELEMENT_BYTES[values.dtype]
        sizes, hole = self.manifest.file_sizes, self.config.hole_bytes
        file = next(reversed(sizes), "")
        if not file or sizes[file] - hole + length > self.config.file_bytes:
            file = "model.onnx.data" + (f"_{len(sizes)}" if sizes else "")
            sizes[file] = hole
        offset = sizes[file] | 1  # Exports align nothing.
        sizes[file] = offset + length
        self.manifest.entries.append(Entry(file, offset, shape, values))

        tensor = self.proto.initializer.add(name=name, data_type=_TYPES[values.dtype], dims=shape)
        tensor.data_location = TensorProto.EXTERNAL
        for key, text in (("location", file), ("offset", offset), ("length", length)):
            tensor.external_data.add(key=key, value=str(text))
        return self.value(name, shape, values.dtype)

    def normal(self, name: str, shape: list[int], size: float, mean: float = 0) -> str:
        return self.weight(name, shape, Values("normal", self.config.dtype, size, mean))

    def codes(self, name: str, shape: list[int]) -> str:
        return self.weight(name, shape, Values("codes", "uint8"))

    def scales(self, name: str, rows: list[int], k: int, gain: float) -> str:
        """For weights whose results are `gain` times as large as their inputs."""
        values = Values("scales", self.config.dtype, gain / (CODE_RMS * math.sqrt(k)))
        return self.weight(name, [*rows, k // BLOCK], values)


def _weight_name(path: str) -> str:
    return path.lstrip("/").replace("/", ".")


def _lengths(graph: _Graph) -> list[str]:
    """Attention's seqlens_k and total_sequence_length."""
    at, mask, batch = "/model/attn_mask_reformat/attn_mask_subgraph", "attention_mask", TOKENS[:1]
    ones = graph.constant([1])
    counts = graph.apply(f"{at}/ReduceSum", [mask, ones], batch, "int64", keepdims=0)
    last = graph.apply(f"{at}/Sub", [counts, ones], batch, "int64")
    last = graph.apply(f"{at}/Sub/Cast", [last], batch, "int32", to=TensorProto.INT32)
    shape = graph.apply(f"{at}/Shape", [mask], [2], "int64")
    total = graph.apply(f"{at}/Gather", [shape, graph.constant(1)], [], "int64", axis=0)
    return [last, graph.apply(f"{at}/Gather/Cast", [total], [], "int32", to=TensorProto.INT32)]


def _embedding(graph: _Graph) -> str:
    rows, width = graph.config.vocabulary, graph.config.hidden
    at, name = "/model/embed_tokens/Gather", "model.embed_tokens.weight"
    if not graph.config.quantized_embedding:
        table = graph.normal(name, [rows, width], 1)
        return graph.apply(at, [table, "input_ids"], [*TOKENS, width])
    table = graph.codes(f"{name}_Q4", [rows, width // 2])
    scales = graph.scales(f"{name}_scales", [rows], width, math.sqrt(width))
    return graph.apply(
        f"{at}BlockQuantized",
        [table, "input_ids", scales],
        [*TOKENS, width],
        bits=4,
        block_size=BLOCK,
        gather_axis=0,
        quantize_axis=1,
    )


def _norm(graph: _Graph, at: str, residual: str, skip: str, last: bool = False) -> tuple[str, str]:
    """Returns the normalized sum and the sum."""
    shape: Shape = [*TOKENS, graph.config.hidden]
    gain = graph.normal(f"{_weight_name(at)}.weight", [graph.config.hidden], 0.1, mean=1)
    outputs = [graph.value(f"{at}/output_0", shape)]
    if not skip:
        op, name = "SimplifiedLayerNormalization", f"{at}/LayerNorm"
        graph.node(op, name, [residual, gain], outputs, epsilon=1e-5, axis=-1, stash_type=1)
        return outputs[0], residual
    if not last:
        outputs += ["", "", graph.value(f"{at}/output_3", shape)]
    op = "SkipSimplifiedLayerNormalization"
    graph.node(op, f"{at}/SkipLayerNorm", [residual, skip, gain], outputs, epsilon=1e-5)
    return outputs[0], outputs[-1]


def _matmul(graph: _Graph, at: str, x: str, k: int, n: int, gain: float, output: str) -> str:
    name = f"{_weight_name(at)}.MatMul.weight"
    codes = graph.codes(f"{name}_Q4", [n, k // BLOCK, BLOCK // 2])
    inputs = [x, codes, graph.scales(f"{name}_scales", [n], k, gain)]
    attributes = {"K": k, "N": n, "accuracy_level": 4, "bits": 4, "block_size": BLOCK}
    return graph.node("MatMulNBits", f"{at}/MatMul_Q4", inputs, [output], **attributes)


def _linear(graph: _Graph, at: str, x: str, k: int, n: int, gain: float = 1) -> str:
    product = _matmul(graph, at, x, k, n, gain, graph.value(f"{at}/MatMul/output_0", [*TOKENS, n]))
    bias = graph.normal(f"{_weight_name(at)}.Add.bias", [n], BIAS_SIZE)
    return graph.apply(f"{at}/Add", [product, bias], [*TOKENS, n])


def _attention(graph: _Graph, layer: int, x: str, shared_inputs: list[str]) -> str:
    config, at = graph.config, f"/model/layers.{layer}/attn"
    width, kv_width = config.heads * config.head_size, config.kv_heads * config.head_size
    packed = _linear(graph, f"{at}/qkv_proj", x, config.hidden, width + 2 * kv_width)
    sinks = graph.normal(f"{_weight_name(at)}.sinks", [config.heads], 1, mean=1)
    past, present = (
        [f"{name}.{layer}.{part}" for part in ("key", "value")]
        for name in ("past_key_values", "present")
    )
    attended = graph.node(
        "GroupQueryAttention",
        f"{at}/GroupQueryAttention",
        [packed, "", "", *past, *shared_inputs, "", "", sinks],
        [graph.value(f"{at}/GroupQueryAttention/output_0", [*TOKENS, width]), *present],
        num_heads=config.heads,
        kv_num_heads=config.kv_heads,
        scale=config.head_size**-0.5,
        local_window_size=-1 if layer % 2 else config.window,
        softcap=0.0,
        do_rotary=1,
        rotary_interleaved=0,
        **({} if layer % 2 else {"sliding_window_cache": 1}),
    )
    # Attention averages tokens. At full strength it would make them alike within a few layers.
    return _linear(graph, f"{at}/o_proj", attended, width, config.hidden, gain=0.4)


def _experts(graph: _Graph, layer: int, x: str) -> str:
    config, at = graph.config, f"/model/layers.{layer}/moe"
    experts = config.experts
    logits = _linear(graph, f"{at}/router", x, config.hidden, experts)
    flat: Shape = [" * ".join(TOKENS), experts]
    inputs = [x, graph.apply(f"{at}/router/Reshape", [logits, graph.constant([-1, experts])], flat)]
    for part, n, k, gain in (
        ("gate_up_proj", 2 * config.intermediate, config.hidden, 1),
        ("down_proj", config.hidden, config.intermediate, 0.7),
    ):
        name = f"{_weight_name(at)}.experts.{part}"
        inputs += [
            graph.codes(f"{name}.qweight", [experts, n, k // 2]),
            graph.scales(f"{name}.scales", [experts, n], k, gain),
            graph.normal(f"{name}.bias", [experts, n], BIAS_SIZE),
        ]
    return graph.apply(
        f"{at}/QMoE",
        [*inputs, *[""] * 6],
        [*TOKENS, config.hidden],
        activation_alpha=1.702,
        activation_beta=1.0,
        activation_type="swiglu",
        expert_weight_bits=4,
        k=config.top_k,
        normalize_routing_weights=1,
        swiglu_fusion=1,
        use_sparse_mixer=0,
        swiglu_limit=7.0,
        block_size=BLOCK,
    )


def _signature(graph: _Graph) -> None:
    config, inputs, outputs = graph.config, graph.proto.input, graph.proto.output
    inputs.append(graph.declare("input_ids", TOKENS, "int64"))
    inputs.append(graph.declare("attention_mask", [TOKENS[0], "total_sequence_length"], "int64"))
    outputs.append(graph.declare("logits", [*TOKENS, config.vocabulary]))
    for side, name, length in ((inputs, "past_key_values", "past"), (outputs, "present", "total")):
        shape: Shape = [TOKENS[0], config.kv_heads, f"{length}_sequence_length", "kv_cache_dim"]
        for part in ("key", "value"):
            side.extend(graph.declare(f"{name}.{i}.{part}", shape) for i in range(config.layers))


def build(config: Config) -> tuple[onnx.ModelProto, Manifest]:
    if any(
        k % BLOCK for k in (config.hidden, config.intermediate, config.heads * config.head_size)
    ):
        raise ValueError(f"hidden, intermediate and heads * head_size must divide by {BLOCK}")
    graph = _Graph(config)
    _signature(graph)
    cache = [config.positions, config.head_size // 2]
    shared_inputs = [
        *_lengths(graph),
        graph.weight("cos_cache", cache, Values("cosines", config.dtype)),
        graph.weight("sin_cache", cache, Values("sines", config.dtype)),
    ]
    residual, skip = _embedding(graph), ""
    for layer in range(config.layers):
        at = f"/model/layers.{layer}"
        x, residual = _norm(graph, f"{at}/input_layernorm", residual, skip)
        skip = _attention(graph, layer, x, shared_inputs)
        x, residual = _norm(graph, f"{at}/post_attention_layernorm", residual, skip)
        skip = _experts(graph, layer, x)
    at = f"/model/layers.{config.layers}/final_norm_layernorm"
    x, _ = _norm(graph, at, residual, skip, last=True)
    _matmul(graph, "/lm_head", x, config.hidden, config.vocabulary, 2, "logits")
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph.proto, opset_imports=opsets, ir_version=10), graph.manifest


def write(folder: Path, config: Config, *, filled: bool = False) -> Path:
    """Returns the path of model.onnx."""
    model, manifest = build(config)
    folder.mkdir(parents=True, exist_ok=True)
    manifest.save(folder / MANIFEST)
    manifest.create_files(folder)
    if filled:
        fill(folder / MANIFEST)
    path = folder / "model.onnx"
    path.write_bytes(model.SerializeToString())
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--fill", action="store_true", help="write the weights too")
    parser.add_argument("--tiny", action="store_true", help="start from the tests' sizes")
    parser.add_argument("--dtype", choices=["float16", "bfloat16", "float32"])
    parser.add_argument("--quantized-embedding", action="store_true", help="GatherBlockQuantized")
    for field in fields(Config):
        if field.type is int:
            flag = "--" + field.name.replace("_", "-")
            parser.add_argument(flag, type=int, metavar="N", help=f"default: {field.default}")
    args = parser.parse_args()
    given = {field.name: getattr(args, field.name) for field in fields(Config)}
    changes = {name: value for name, value in given.items() if value is not None}
    write(args.folder, replace(TINY if args.tiny else Config(), **changes), filled=args.fill)


if __name__ == "__main__":
    main()
