"""Decoders of gpt-oss's kind with random weights, in int4 and of any size."""

from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

import random_decoder
from onnx_to_hip._quantize.recipe import Format, Recipe


@dataclass(frozen=True)
class Config:
    layers: int = 2
    intermediate: int = 96
    experts: int = 8
    kv_heads: int = 2
    head_size: int = 32
    window: int = 16
    positions: int = 512
    vocabulary: int = 256
    dtype: str = "float16"
    hole_bytes: int = 0


TINY = Config()


def build(config):
    fields = random_decoder.MODELS["gpt-oss-20b"] | {
        "vocab_size": config.vocabulary,
        "hidden_size": 128,
        "intermediate_size": config.intermediate,
        "num_hidden_layers": config.layers,
        "num_attention_heads": 4,
        "num_key_value_heads": config.kv_heads,
        "head_dim": config.head_size,
        "num_local_experts": config.experts,
        "sliding_window": config.window,
        "max_position_embeddings": config.positions,
    }
    files = random_decoder.Files(200_000, config.hole_bytes)
    return random_decoder.build(fields, Recipe(Format(4, 32), 4, config.dtype), files)


def write(folder, config, *, filled=False):
    """Returns the path of model.onnx."""
    return random_decoder.write(folder, *build(config), filled=filled)


def prune_head(path):
    """As onnxruntime-genai's prune_lm_head: only the last column reaches the head."""
    model = onnx.load(path, load_external_data=False)
    graph = model.graph
    place, head = [(i, one) for i, one in enumerate(graph.node) if one.op_type == "MatMulNBits"][-1]
    graph.node.insert(place, helper.make_node("Unsqueeze", ["last", "axes"], ["column"]))
    graph.node.insert(place, helper.make_node("Gather", [head.input[0], "end"], ["last"], axis=1))
    graph.node[place + 2].input[0] = "column"
    for name, value in (("end", -1), ("axes", [1])):
        graph.initializer.append(numpy_helper.from_array(np.array(value), name))
    graph.output[0].type.tensor_type.shape.dim[1].dim_value = 1
    path.write_bytes(model.SerializeToString())
