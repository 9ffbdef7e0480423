"""PagedAttention must give each sequence what ONNX Runtime's GroupQueryAttention gives it alone."""

import numpy as np
import pytest

from graphs import Graph, assert_close
from peer import OnnxRuntime, float32_copy
from toolchain import ToolError

HEADS, KV_HEADS, SIZE, PAGES = 4, 2, 32, 24
# Each sequence's past and new tokens.
SEQUENCES = [(0, 19), (40, 1), (7, 0), (15, 18), (0, 1)]
FORMS = {
    "float16": ("float16", 16, {"local_window_size": 9}),
    "float32": ("float32", 5, {"softcap": 2.0, "rotary_interleaved": 1}),
    "bfloat16": ("bfloat16", 256, {"scale": 0.3}),
}


def attention(op, dtype, attributes, inputs, outputs):
    """Both operators have their tables and their sinks at these places."""
    graph = Graph(np.random.default_rng(0), dtype)
    names = [graph.input(*one) if one else "" for one in inputs]
    names += [graph.weight(64, SIZE // 2, size=0.7) for _ in range(2)]
    names += [""] * (11 - len(names)) + [graph.weight(HEADS)]
    sizes = {"num_heads": HEADS, "kv_num_heads": KV_HEADS, "do_rotary": 1}
    graph.node(op, names, list(map(graph.output, outputs)), **sizes | attributes)
    return graph


def paged(dtype, page, attributes):
    inputs = [("query", ["tokens", (HEADS + 2 * KV_HEADS) * SIZE]), None, None]
    inputs += [(name, ["pages", page, KV_HEADS, SIZE]) for name in ("keys", "values")]
    inputs += [
        ("starts", ["ends"], "int32"),
        ("pasts", ["batch"], "int32"),
        ("table", ["batch", "width"], "int32"),
    ]
    return attention("PagedAttention", dtype, attributes, inputs, ["y", "new_keys", "new_values"])


def grouped(dtype, attributes):
    inputs = [("query", [1, "length", (HEADS + 2 * KV_HEADS) * SIZE]), None, None]
    inputs += [(name, [1, KV_HEADS, "past", SIZE]) for name in ("keys", "values")]
    inputs += [("last", [1], "int32"), ("total", [], "int32")]
    return attention(
        "GroupQueryAttention", dtype, attributes, inputs, ["y", "new_keys", "new_values"]
    )


def packed_feeds(graph, rng, page):
    pasts, counts = np.array(SEQUENCES, np.int32).T
    feeds = graph.feeds(tokens=counts.sum(), pages=PAGES, ends=1, batch=1, width=1)
    unused, table = iter(rng.permutation(PAGES)), np.full((len(SEQUENCES), 10), -1, np.int32)
    for row, length in zip(table, pasts + counts, strict=True):
        row[: -(-length // page)] = [next(unused) for _ in range(0, length, page)]
    return feeds | {
        "starts": np.cumsum([0, *counts], dtype=np.int32),
        "pasts": pasts,
        "table": table,
    }


@pytest.mark.parametrize("form", FORMS)
def test_outputs_and_caches(tools, tmp_path, rng, backend, form):
    dtype, page, attributes = FORMS[form]
    peer = OnnxRuntime(float32_copy(grouped(dtype, attributes).save(tmp_path)))
    graph = paged(dtype, page, attributes)
    feeds = packed_feeds(graph, rng, page)
    expected = {f"new_{name}": feeds[name].astype(np.float32) for name in ("keys", "values")}
    rows = []
    for (past, count), start, pages in zip(
        SEQUENCES, feeds["starts"], feeds["table"], strict=False
    ):
        if not count:
            continue
        positions = np.arange(past + count)
        places = pages[positions // page], positions % page
        alone = {
            name: feeds[name][places][None, :past].swapaxes(1, 2) for name in ("keys", "values")
        }
        alone |= {"last": np.int32([past + count - 1]), "total": np.array(past + count, np.int32)}
        theirs = peer.run_widened(alone | {"query": feeds["query"][None, start : start + count]})
        rows.append(theirs["y"][0])
        for name, cache in expected.items():
            cache[places] = theirs[name][0].swapaxes(0, 1)
    expected["y"] = np.concatenate(rows)
    model = tools.compile(graph.save(tmp_path))
    for name, got in tools.outputs(model, feeds, expected, backend).items():
        assert_close(got, expected[name], dtype, name)


def test_lists_that_lead_outside_are_errors(tools, tmp_path, rng, backend):
    graph = paged("float16", 16, {})
    model, feeds = tools.compile(graph.save(tmp_path)), packed_feeds(graph, rng, 16)
    for name, place, value, words in (
        ("table", (1, 2), PAGES, f"block_table holds {PAGES}"),
        ("table", (1, 0), -1, "block_table holds -1"),
        ("pasts", 1, 160, "160|161"),
        ("pasts", 1, -1, "-1"),
        ("starts", 2, 5, "holds 5 for sequence 2"),
        ("starts", 5, 99, "holds 99"),
    ):
        (spoiled := feeds[name].copy())[place] = value
        with pytest.raises(ToolError, match=f"PagedAttention.*({words})"):
            tools.outputs(model, feeds | {name: spoiled}, ["y"], backend)


@pytest.mark.parametrize(
    "change",
    [{"kv_cache_layout": "LATENT"}, {"k_quant_type": "PER_TENSOR"}, {"rotary_offset": 8}],
    ids=str,
)
def test_refusals(work, change):
    paged("float16", 16, change).save(work.folder)
    assert f"{next(iter(change))} is " in work.refusal()
