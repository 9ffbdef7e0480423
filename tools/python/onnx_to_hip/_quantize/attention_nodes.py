"""The nodes of attention, with the cache's ports as in onnxruntime-genai's exports."""

from functools import cached_property

import numpy as np
from onnx import TensorProto

from .._checkpoint.config import DecoderConfig
from .._checkpoint.mixer_config import LatentConfig
from .._checkpoint.parts import Attention, Heads, LatentAttention, Widening
from .._checkpoint.rotary import Rotary
from .dense_nodes import can_join, linear, linears, normalized
from .graph_builder import BATCH, LENGTH, GraphBuilder

PAST, PRESENT = "past_key_values.%d.{}", "present.%d.{}"
_MASK = "/model/attn_mask_reformat/attn_mask_subgraph"


def _caches(name: str, layer: int) -> list[str]:
    return [name.format(part) % layer for part in ("key", "value")]


class AttentionNodes:
    """Its results are those before the output's matrix."""

    def __init__(self, graph: GraphBuilder, config: DecoderConfig) -> None:
        self._graph = graph
        self.tables: dict[Rotary, list[str]] = {
            rotary: [f"{wave}_cache" + (f"_{index}" if index else "") for wave in ("cos", "sin")]
            for index, rotary in enumerate(config.rotaries)
        }

    @cached_property
    def _lengths(self) -> list[str]:
        """seqlens_k and total_sequence_length."""
        graph, one = self._graph, self._graph.integers([1])
        counts = graph.node(f"{_MASK}/ReduceSum", ["attention_mask", one], keepdims=0)
        last = graph.node(f"{_MASK}/Sub", [counts, one])
        shape = graph.node(f"{_MASK}/Shape", ["attention_mask"])
        total = graph.node(f"{_MASK}/Gather", [shape, graph.integers(1)], axis=0)
        return [
            graph.node(f"{_MASK}/{source}/Cast", [value], to=TensorProto.INT32)
            for source, value in (("Sub", last), ("Gather", total))
        ]

    @cached_property
    def _mask(self) -> str:
        """[batch, 1, length, total length], false at padding."""
        graph, one = self._graph, self._graph.integers([1])
        sizes = [
            graph.node(f"{_MASK}/{name}_{axis}/Shape", [name], start=axis, end=axis + 1)
            for name, axis in (("input_ids", 0), ("input_ids", 1), ("attention_mask", 1))
        ]
        mask = graph.node(f"{_MASK}/Cast", ["attention_mask"], to=TensorProto.BOOL)
        mask = graph.node(f"{_MASK}/queries/Unsqueeze", [mask, one])
        mask = graph.node(f"{_MASK}/Expand", [mask, graph.node(f"{_MASK}/Concat", sizes, axis=0)])
        return graph.node(f"{_MASK}/heads/Unsqueeze", [mask, one])

    @cached_property
    def _positions(self) -> str:
        return self._graph.input("position_ids", np.dtype(np.int64), BATCH, LENGTH)

    def _declare_cache(self, layer: int, heads: int, *sizes: int) -> tuple[list[str], list[str]]:
        graph, past, present = self._graph, _caches(PAST, layer), _caches(PRESENT, layer)
        for before, after, size in zip(past, present, sizes, strict=True):
            graph.input(before, graph.dtype, BATCH, heads, "past_sequence_length", size)
            graph.output(after, graph.dtype, BATCH, heads, "total_sequence_length", size)
        return past, present

    def _normalized_heads(self, at: str, x: str, heads: Heads, size: int) -> str:
        if not heads.norm:
            return x
        graph, width = self._graph, heads.linear.weight.shape[0]
        y = normalized(graph, at, heads.norm, graph.reshape(at, x, 0, 0, width // size, size))
        return graph.reshape(f"{at}/joined", y, 0, 0, width)

    def _inputs(self, at: str, attention: Attention, x: str) -> tuple[list[str], str]:
        """The query, the key and the value, and then any gate."""
        graph, config, heads = self._graph, attention.config, attention.inputs
        parts = [one.linear for one in heads] + ([attention.gate] if attention.gate else [])
        if not config.head_norms and can_join(graph, *parts):
            return [linear(graph, f"{at}/qkv_proj", x, *parts), "", ""], ""
        results = linears(graph, f"{at}/qkv_proj", x, *parts)
        inputs = [
            self._normalized_heads(f"{at}/{letter}_norm", result, one, config.size)
            for letter, result, one in zip("qkv", results, heads, strict=False)
        ]
        if config.lender is not None:  # No token is added to the cache.
            bounds = [0, 0], [0, config.kv_heads * config.size], [1, 2]
            inputs += 2 * [graph.node(f"{at}/Slice", [results[0], *map(graph.integers, bounds)])]
        return inputs, results[-1] if attention.gate else ""

    def attention(self, at: str, layer: int, attention: Attention, x: str) -> str:
        graph, config = self._graph, attention.config
        inputs, gate = self._inputs(at, attention, x)
        if config.lender is None:
            past, present = self._declare_cache(layer, config.kv_heads, config.size, config.size)
        else:
            past, present = _caches(PRESENT, config.lender), _caches(f"{at}/{PRESENT}", layer)
        inputs += [*past, *self._lengths, *self.tables[config.rotary]]
        if attention.sinks:
            inputs += ["", "", graph.floats(f"{at}/sinks", attention.sinks)]
        y = graph.node(
            f"{at}/GroupQueryAttention",
            inputs,
            *present,
            num_heads=config.heads,
            kv_num_heads=config.kv_heads,
            scale=float(config.scale),
            local_window_size=config.window or -1,
            do_rotary=1,
        )
        return graph.node(f"{at}/Mul", [y, graph.node(f"{at}/Sigmoid", [gate])]) if gate else y

    def _widened(self, at: str, widening: Widening | None, x: str) -> str:
        if not widening:
            return x
        x = normalized(self._graph, f"{at}_a_layernorm", widening.norm, x)
        return linear(self._graph, f"{at}_b_proj", x, widening.linear)

    def _turned(self, at: str, config: LatentConfig, heads: int, x: str) -> str:
        return self._graph.node(
            f"{at}/RotaryEmbedding",
            [x, *self.tables[config.rotary], self._positions],
            num_heads=heads,
            rotary_embedding_dim=config.turned_size,
            interleaved=int(config.interleaved),
        )

    def latent_attention(self, at: str, layer: int, attention: LatentAttention, x: str) -> str:
        graph, config, heads = self._graph, attention.config, attention.config.heads
        parts = attention.query, attention.latent, attention.turned_key
        query, latent, turned = linears(graph, f"{at}/qkv_a_proj", x, *parts)
        query = self._widened(f"{at}/q", attention.query_widening, query)
        query = self._turned(f"{at}/q", config, heads, query)
        wide = self._widened(f"{at}/kv", attention.widening, latent)
        widths = heads * config.plain_size, heads * config.value_size
        plain, value = graph.split(f"{at}/kv", wide, widths)

        turned = self._turned(f"{at}/k", config, 1, turned)
        turned = graph.reshape(f"{at}/k/turned", turned, 0, 0, 1, config.turned_size)
        turned = graph.node(f"{at}/k/Expand", [turned, graph.integers([1, 1, heads, 1])])
        plain = graph.reshape(f"{at}/k/plain", plain, 0, 0, heads, config.plain_size)
        key = graph.node(f"{at}/k/Concat", [turned, plain], axis=-1)
        key = graph.reshape(f"{at}/k", key, 0, 0, heads * config.size)
        past, present = self._declare_cache(layer, heads, config.size, config.value_size)
        graph.notes.append("onnxruntime-genai will not run it: its keys are wider than its values")
        return graph.node(
            f"{at}/Attention",
            [query, key, value, self._mask, *past],
            *present,
            q_num_heads=heads,
            kv_num_heads=heads,
            scale=config.scale,
            is_causal=1,
        )
