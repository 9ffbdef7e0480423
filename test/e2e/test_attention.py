"""GroupQueryAttention must match ONNX Runtime on a float32 copy, in its output and its cache."""

from dataclasses import dataclass, field
from itertools import product

import numpy as np
import pytest

from graphs import Graph, assert_close, check_graph
from peer import OnnxRuntime, float32_copy
from toolchain import ToolError

POSITIONS = 200
PAST, PRESENT = ("past_key", "past_value"), ("present_key", "present_value")


@dataclass
class Form:
    dtype: str = "float16"
    heads: int = 4
    kv_heads: int = 2
    head_size: int = 32
    packed: bool = True
    rotary_width: int = 0
    sinks: bool = False
    has_past: bool = True
    attributes: dict = field(default_factory=dict)


FORMS = {
    "gpt_oss": Form(
        heads=16,
        head_size=64,
        rotary_width=64,
        sinks=True,
        attributes={"local_window_size": 16, "sliding_window_cache": 1, "softcap": 0.0},
    ),
    "separate": Form(packed=False, heads=6, head_size=128, rotary_width=128),
    "without_rotary": Form(heads=3, kv_heads=3, head_size=24, attributes={"scale": 0.4}),
    "partial_rotary": Form(kv_heads=1, head_size=80, rotary_width=32),
    "interleaved": Form(rotary_width=32, attributes={"rotary_interleaved": 1}),
    "smooth_softmax": Form(attributes={"smooth_softmax": 1, "local_window_size": 3}),
    "softcap": Form(sinks=True, attributes={"softcap": 1.5}),
    "window_of_one": Form(rotary_width=32, attributes={"local_window_size": 1}),
    "bfloat16": Form("bfloat16", rotary_width=32, sinks=True, attributes={"local_window_size": 9}),
    "float32": Form(
        "float32",
        packed=False,
        head_size=48,
        rotary_width=16,
        sinks=True,
        attributes={"rotary_interleaved": 1, "local_window_size": 40, "softcap": 4.0},
    ),
    "without_past": Form(has_past=False, rotary_width=32),
    "heads_of_256": Form(heads=2, kv_heads=1, head_size=256, rotary_width=64),
    "heads_of_512": Form(heads=2, kv_heads=1, head_size=512, packed=False),
}

# The past's length, the new tokens, and the tokens that each sequence holds afterwards.
RUNS = {
    "prefill": (0, 70, [70]),
    "first_token": (0, 1, [1]),
    "right_padded": (0, 19, [19, 1, 12]),
    "step": (150, 1, [151]),
    "ragged_step": (33, 1, [5, 34, 18]),
    "continued": (21, 18, [39, 39]),
}


def attention_graph(rng, form):
    graph, tokens = Graph(rng, form.dtype), ["batch", "length"]
    width, kv_width = form.heads * form.head_size, form.kv_heads * form.head_size
    inputs = [graph.input("query", [*tokens, width + 2 * kv_width * form.packed])]
    for name in ("key", "value"):
        inputs.append("" if form.packed else graph.input(name, [*tokens, kv_width]))
    cache = ["batch", form.kv_heads, "past", form.head_size]
    inputs += [graph.input(name, cache) if form.has_past else "" for name in PAST]
    inputs += [graph.input("seqlens_k", ["batch"], "int32"), graph.input("total", [], "int32")]
    angles = np.outer(np.arange(POSITIONS), rng.uniform(0, 1, form.rotary_width // 2))
    for wave in (np.cos, np.sin):
        inputs.append(graph.constant(wave(angles).astype(form.dtype)) if form.rotary_width else "")
    inputs += ["", "", graph.weight(form.heads, mean=2) if form.sinks else ""]
    graph.node(
        "GroupQueryAttention",
        inputs,
        [graph.output(name) for name in ("y", *PRESENT)],
        num_heads=form.heads,
        kv_num_heads=form.kv_heads,
        do_rotary=int(form.rotary_width > 0),
        **form.attributes,
    )
    return graph


def attention_feeds(graph, past, length, totals):
    return graph.feeds(batch=len(totals), length=length, past=past) | {
        "seqlens_k": np.array(totals, np.int32) - 1,
        "total": np.array(past + length, np.int32),
    }


def sequence_alone(feeds, index, seen, total):
    """Without its padding. ONNX Runtime cannot continue a batch by several tokens."""
    alone = {"seqlens_k": np.array([total - 1], np.int32), "total": np.array(total, np.int32)}
    for name in feeds.keys() - alone.keys():
        row = feeds[name][index : index + 1]
        alone[name] = row[:, :, :seen] if name in PAST else row[:, : total - seen]
    return alone


@pytest.mark.parametrize("name", FORMS)
def test_attention(tools, tmp_path, rng, backend, name):
    form = FORMS[name]
    graph = attention_graph(rng, form)
    source = graph.save(tmp_path)
    model, peer = tools.compile(source), OnnxRuntime(float32_copy(source))
    for run, (past, length, totals) in RUNS.items():
        if past and not form.has_past:
            continue
        feeds = attention_feeds(graph, past, length, totals)
        got = tools.outputs(model, feeds, graph.output_types, backend)
        assert all(np.isfinite(values).all() for values in got.values()), run
        for index, total in enumerate(totals):
            seen = max(total - length, 0)
            expected = peer.run_widened(sequence_alone(feeds, index, seen, total))
            assert_close(got["y"][index, : total - seen], expected["y"][0], form.dtype, run)
            for part in PRESENT:
                assert got[part].shape[2] == past + length
                kept = got[part][index, :, :total]
                assert_close(kept, expected[part][0], form.dtype, f"{part} of {run}")


def test_cache_of_fixed_size(tools, tmp_path, rng, backend):
    """What lies behind the tokens seen is never read."""
    form = FORMS["gpt_oss"]
    graph = attention_graph(rng, form)
    source = graph.save(tmp_path)
    model, peer = tools.compile(source), OnnxRuntime(float32_copy(source))
    for length, totals in ((5, [5]), (1, [6]), (1, [31, 40, 2]), (7, [27])):
        feeds = attention_feeds(graph, 40, length, totals)
        feeds["total"] = np.array(max(totals), np.int32)
        for name, (index, total) in product(PAST, enumerate(totals)):
            feeds[name][index, :, total - length :] = np.nan
        got = tools.outputs(model, feeds, graph.output_types, backend)
        for index, total in enumerate(totals):
            expected = peer.run_widened(sequence_alone(feeds, index, total - length, total))
            assert_close(got["y"][index], expected["y"][0], form.dtype, str(totals))
            for part in PRESENT:
                assert got[part].shape[2] == 40
                assert_close(got[part][index, :, :total], expected[part][0], form.dtype, part)


def variants_graph(rng, dtype):
    """Several layers over the same tokens."""
    graph, tokens = Graph(rng, dtype), ["batch", "length"]
    query, key, value = (
        graph.input(n, [*tokens, w]) for n, w in (("q", 128), ("k", 64), ("v", 64))
    )
    past = [graph.input(name, ["batch", 2, "past", 32]) for name in PAST]
    lasts, total = graph.input("seqlens_k", ["batch"], "int32"), graph.input("total", [], "int32")
    angles = np.outer(np.arange(POSITIONS), np.linspace(0.01, 1, 16))
    tables = [graph.constant(wave(angles).astype(dtype)) for wave in (np.cos, np.sin)]
    gains = [graph.constant(np.linspace(0.5, top, 32).astype(dtype)) for top in (1.5, 2)]

    def layer(name, *more, inputs=(query, key, value, *past), lasts=lasts, **attributes):
        outputs = [graph.output(name), f"{name}_key", f"{name}_value"]
        operands = [*inputs, lasts, total, *tables, "", *more]
        given = {"num_heads": 4, "kv_num_heads": 2, "do_rotary": 1}
        graph.node("GroupQueryAttention", operands, outputs, **given, **attributes)
        return outputs[1:]

    def normalized(x, gain):
        heads = graph.node("Reshape", [x, graph.constant([0, 0, -1, 32])])
        heads = graph.node("SimplifiedLayerNormalization", [heads, gain], epsilon=0.25)
        return graph.node("Reshape", [heads, graph.constant([0, 0, -1])])

    by_head = (*map(normalized, (query, key), gains), value, *past)
    graph.output(layer("norms_before", inputs=by_head)[0])
    kept = layer("own_norms", *[""] * 4, *gains, qk_norm_epsilon=0.25)
    layer("bias", graph.input("full", ["batch", 4, "length", "total"]), softcap=3.0)
    layer("shared_bias", graph.input("shared", [1, 1, "length", "total"]), local_window_size=6)
    nothing = graph.input("nothing", ["batch", 0, 64])
    layer("borrowed", inputs=(query, nothing, nothing, *kept))
    for shape in ([-1, 1], [1, -1]):
        layer(f"lasts_{shape}", lasts=graph.node("Reshape", [lasts, graph.constant(shape)]))
    return graph


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_variants(tools, tmp_path, rng, backend, dtype):
    graph, runs = variants_graph(rng, dtype), []
    for batch, past, length in ((2, 0, 19), (2, 70, 1), (1, 9, 5)):
        feeds = graph.feeds(batch=batch, past=past, length=length, total=past + length)
        feeds["seqlens_k"] = np.full(batch, past + length - 1, np.int32)
        feeds["total"] = np.array(past + length, np.int32)
        runs.append(feeds)
    check_graph(tools, tmp_path, graph, backend, *runs)


def test_empty_batch(tools, tmp_path, rng, backend):
    graph = attention_graph(rng, Form())
    model = tools.compile(graph.save(tmp_path))
    got = tools.outputs(model, attention_feeds(graph, 3, 2, []), graph.output_types, backend)
    assert [values.shape for values in got.values()] == [(0, 2, 128), *[(0, 2, 5, 32)] * 2]


def test_wrong_lengths_are_refused(tools, tmp_path, rng, backend):
    graph = attention_graph(rng, FORMS["gpt_oss"])
    model, node = tools.compile(graph.save(tmp_path)), graph.proto.node[0].name
    for past, total, held, word in (
        (16, 41, 41, "past"),  # A window-sized buffer, as ONNX Runtime wants.
        (16, 6, 7, "seqlens_k"),
        (16, 17, 18, "seqlens_k"),
        (16, 17, -3, "seqlens_k"),
        (POSITIONS, POSITIONS + 1, POSITIONS + 1, "(rotary|cos_cache)"),
    ):
        feeds = attention_feeds(graph, past, 1, [held]) | {"total": np.array(total, np.int32)}
        with pytest.raises(ToolError, match=f"exited with 1.*{node}.*{word}"):
            tools.run(model, feeds, backend)


@pytest.mark.parametrize("totals", [[23, 25], [2]], ids=str)
def test_padded_continuation_is_refused(tools, tmp_path, rng, backend, totals):
    """Nothing tells whether the past or the new tokens are the short ones."""
    graph = attention_graph(rng, Form())
    model = tools.compile(graph.save(tmp_path))
    with pytest.raises(ToolError, match=f"seqlens_k holds {totals[0] - 1}, expected 24"):
        tools.run(model, attention_feeds(graph, 21, 4, totals), backend)
