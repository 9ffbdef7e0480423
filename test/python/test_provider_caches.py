"""Tensors that stay in the provider's memory, by I/O binding and under onnxruntime-genai."""

from dataclasses import replace
from functools import partial

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto

import genai_runner
import stand_in
import tiny_decoder
from converting import EXPORTS, checkpoint, convert
from graphs import Graph
from peer import OnnxRuntime, float32_copy
from provider import registered, run
from reference import TOLERANCES, worst_row_error

DROP_IN = "AMDGPUExecutionProvider"
HEADS, KV_HEADS, SIZE, WINDOW = 4, 2, 16, 5
DEEP = replace(tiny_decoder.TINY, layers=6)


def run_bound(session, inputs, outputs):
    binding = session.io_binding()
    for name, value in inputs.items():
        binding.bind_ortvalue_input(name, value)
    for name, value in outputs.items():
        binding.bind_ortvalue_output(name, value)
    session.run_with_iobinding(binding)


@pytest.mark.parametrize("target", ["another", "x"])
def test_output_may_be_bound_anywhere(provider, backend, rng, tmp_path, target):
    graph = Graph(rng, "float32")
    graph.case("y", "MatMul", graph.input("x", ["rows", 48]), graph.weight(48, 48))
    session, feeds = provider.session(graph.save(tmp_path)), graph.feeds(rows=30)
    x = provider.tensor(feeds["x"])
    y = x if target == "x" else provider.tensor(np.zeros_like(feeds["x"]))
    assert (x.device_name() == "cpu") == (backend == "cpu")
    run_bound(session, {"x": x}, {"y": y})
    np.testing.assert_array_equal(y.numpy(), run(session, feeds)["y"])


@pytest.fixture
def hollow(tools, tmp_path, monkeypatch):
    """The provider over the stand-in, which logs "launches" and "copies" in tmp_path."""
    env = stand_in.StandIn(tools, tmp_path).env | {"STAND_IN_COPIES": str(tmp_path / "copies")}
    for item in env.items():
        monkeypatch.setenv(*item)
    with registered(stand_in.BACKEND) as provider:
        yield provider


def test_what_onnx_runtime_makes_is_copied_to_the_gpu(hollow, rng, tmp_path):
    """Its own MemcpyFromHost leaves that on the host."""
    graph = Graph(rng, "float32")
    graph.case("y", "Tanh", graph.node("Sin", [graph.input("x", ["rows", 37])]))
    run(hollow.session(graph.save(tmp_path)), graph.feeds(rows=3))
    assert (tmp_path / "copies").read_text().split().count(str(3 * 37 * 4)) == 2


def attention(rng, dtype, total_type="int32", **attributes):
    graph = Graph(rng, dtype)
    angles = rng.uniform(0, 6, (64, SIZE // 2))
    inputs = [
        graph.input("qkv", ["batch", "length", (HEADS + 2 * KV_HEADS) * SIZE]),
        "",
        "",
        *(graph.input(name, ["batch", KV_HEADS, "past", SIZE]) for name in ("keys", "values")),
        graph.input("lasts", ["batch"], "int32"),
        graph.input("total", [], total_type),
        *(graph.constant(wave(angles).astype(dtype)) for wave in (np.cos, np.sin)),
    ]
    if total_type != "int32":
        inputs[6] = graph.node("Cast", [inputs[6]], to=TensorProto.INT32)
    outputs = [graph.output(name) for name in ("y", "new_keys", "new_values")]
    sizes = {"num_heads": HEADS, "kv_num_heads": KV_HEADS, "local_window_size": WINDOW}
    graph.node("GroupQueryAttention", inputs, outputs, do_rotary=1, **sizes, **attributes)
    return graph


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize(
    ("room", "prompts", "chunks"),
    [
        (40, [7], [1, 1, 6, 1]),
        (WINDOW, [3], [1] * 9),
        (WINDOW, [13], [1, 8, 1, 2, 1]),
        (WINDOW + 3, [12, 2, 9], [1] * 9),
    ],
    ids=["whole", "sliding", "sliding by long chunks", "sliding with padding"],
)
def test_past_and_present_share_a_buffer(provider, rng, tmp_path, dtype, room, prompts, chunks):
    graph = attention(rng, dtype, sliding_window_cache=int(room < 40))
    source = graph.save(tmp_path)
    session, peer = provider.session(source), OnnxRuntime(float32_copy(source))
    assert not provider.parts(session)[1]
    # What a buffer held before must not matter.
    stale = np.full((len(prompts), KV_HEADS, room, SIZE), np.nan, dtype)
    caches = {"keys": provider.tensor(stale), "values": provider.tensor(stale)}
    tokens, counts, total = (
        [np.empty((0, 128), dtype)] * len(prompts),
        np.zeros(len(prompts), int),
        0,
    )
    for lengths in (prompts, *([length] * len(prompts) for length in chunks)):
        qkv = graph.feeds(batch=len(prompts), length=max(lengths), past=0)["qkv"]
        counts, total = counts + lengths, total + max(lengths)
        fed = {"qkv": qkv, "lasts": np.int32(counts - 1), "total": np.int32(total)}
        y = provider.tensor(np.zeros((*qkv.shape[:2], HEADS * SIZE), dtype))
        inputs = {name: provider.tensor(value) for name, value in fed.items()} | caches
        run_bound(session, inputs, {"y": y} | {f"new_{name}": one for name, one in caches.items()})
        for row, length in enumerate(lengths):
            tokens[row] = np.concatenate([tokens[row], qkv[row, :length]])
            alone = {"qkv": tokens[row][None], "keys": stale[:1, :, :0], "values": stale[:1, :, :0]}
            alone |= {
                "lasts": np.int32([counts[row] - 1]),
                "total": np.array(counts[row], np.int32),
            }
            expected = peer.run_widened(alone)["y"][0, -length:]
            assert worst_row_error(y.numpy()[row, :length], expected) <= TOLERANCES[dtype]


def test_a_step_in_place_is_one_launch(hollow, rng, tmp_path):
    graph = attention(rng, "float16")
    feeds = graph.feeds(batch=2, length=1, past=40) | {"total": np.int32(9)}
    inputs = {name: hollow.tensor(value) for name, value in feeds.items()}
    outputs = {"new_keys": inputs["keys"], "new_values": inputs["values"]}
    outputs["y"] = hollow.tensor(np.zeros((2, 1, HEADS * SIZE), np.float16))
    run_bound(hollow.session(graph.save(tmp_path)), inputs, outputs)
    assert (tmp_path / "launches").read_text().split() == ["rt_attend_64"]


def decode(provider, source, ids, lengths):
    """The logits of steps of so many tokens. In the middle, the last caches move elsewhere."""
    session, logits = provider.session(source), []
    pasts = [one for one in session.get_inputs() if one.name.startswith("past")]
    presents = [one.name for one in session.get_outputs()[1:]]
    shapes = [(1, one.shape[1], len(ids), one.shape[3]) for one in pasts]
    caches = [provider.tensor(np.zeros(shape, np.float16)) for shape in shapes]
    outputs = {n: provider.tensor(np.zeros((1, n, DEEP.vocabulary), np.float16)) for n in lengths}
    for step, end in enumerate(np.cumsum(lengths)):
        if step == len(lengths) // 2:
            caches[-2:] = [provider.tensor(cache.numpy()) for cache in caches[-2:]]
        fed = {"input_ids": ids[None, end - lengths[step] : end]}
        fed["attention_mask"] = np.ones((1, end), np.int64)
        inputs = {name: provider.tensor(value) for name, value in fed.items()}
        inputs |= {one.name: cache for one, cache in zip(pasts, caches, strict=True)}
        found = outputs[lengths[step]]
        run_bound(session, inputs, {"logits": found} | dict(zip(presents, caches, strict=True)))
        logits.append(found.numpy()[0].copy())
    return np.concatenate(logits)


def test_steps_that_repeat_go_by_graphs(hollow, tmp_path):
    decode(hollow, tiny_decoder.write(tmp_path, DEEP), np.zeros(16, np.int64), [2] + [1] * 14)
    launches = (tmp_path / "launches").read_text().split()
    last_step = launches[-9:]
    assert (last_step[0], last_step.index("graph")) == (launches[0], 8)


def test_steps_by_graphs_give_the_same_bits(provider, rng, tmp_path, monkeypatch):
    source = tiny_decoder.write(tmp_path, DEEP, filled=True)
    ids = rng.integers(DEEP.vocabulary, size=76)  # From 64 on, steps are also planned ahead.
    monkeypatch.setattr(provider, "session", partial(provider.session, batch_invariant="1"))
    steps = decode(provider, source, ids, [60] + [1] * 12 + [2, 1, 1])
    np.testing.assert_array_equal(steps, decode(provider, source, ids, [76]))


@pytest.mark.parametrize("room", [WINDOW, WINDOW + 3])
@pytest.mark.parametrize("form", ["shared", "alternating", "measured", "computed total"])
def test_sliding_cache_is_laid_out_as_onnx_runtime_does(provider, rng, tmp_path, room, form):
    total_type = "int64" if form == "computed total" else "int32"
    graph = attention(rng, "float32", total_type, sliding_window_cache=1)
    if form == "measured":
        for name in ("keys", "new_keys"):
            graph.case(f"{name}_shape", "Shape", name, dtype="int64")
    source = graph.save(tmp_path)
    ours, theirs = provider.session(source), onnxruntime.InferenceSession(source)
    assert provider.parts(ours)[1] == ({"Cast": 1} if form == "computed total" else {})
    empty, total = np.zeros((1, KV_HEADS, room, SIZE), np.float32), 0
    pasts, presents = (
        {name: provider.tensor(empty) for name in ("keys", "values")} for _ in range(2)
    )
    expected = {"new_keys": empty, "new_values": empty}
    for length in [1] * 11 + [4, 1, 9, 1]:
        total += length
        fed = {
            "qkv": graph.feeds(batch=1, length=length, past=0)["qkv"],
            "lasts": np.int32([total - 1]),
            "total": np.array(total, total_type),
        }
        expected = run(theirs, fed | {name: expected[f"new_{name}"] for name in pasts})
        presents = presents if form == "alternating" else pasts
        y = provider.tensor(np.zeros_like(expected["y"]))
        inputs = {name: provider.tensor(value) for name, value in fed.items()} | pasts
        run_bound(ours, inputs, {"y": y} | {f"new_{name}": one for name, one in presents.items()})
        assert worst_row_error(y.numpy(), expected["y"]) <= TOLERANCES["float32"]
        for name, present in presents.items():
            rows = np.s_[:, :, : min(total, WINDOW)]
            np.testing.assert_allclose(
                present.numpy()[rows], expected[f"new_{name}"][rows], atol=1e-5
            )
        pasts, presents = presents, pasts


def test_cache_smaller_than_its_window_is_refused(provider, rng, tmp_path):
    graph = attention(rng, "float32", sliding_window_cache=1)
    feeds = graph.feeds(batch=1, length=9, past=WINDOW - 1)
    inputs = feeds | {"lasts": np.int32([8]), "total": np.int32(9)}
    inputs = {name: provider.tensor(value) for name, value in inputs.items()}
    outputs = {"new_keys": inputs["keys"], "new_values": inputs["values"]}
    outputs["y"] = provider.tensor(np.zeros((1, 9, HEADS * SIZE), np.float32))
    with pytest.raises(Exception, match="the length of a window's cache is 4, expected 5"):
        run_bound(provider.session(graph.save(tmp_path)), inputs, outputs)


PROMPTS = [[5, 9, 33, 70, 8, 11, 40, 3]]


@pytest.mark.parametrize("name", ["onnx_to_hip", DROP_IN])
@pytest.mark.parametrize("export", ["qwen3", "qwen3_5_moe"])
def test_genai_gives_its_own_tokens(backend, export, name):
    expected = genai_runner.generate(EXPORTS / export, PROMPTS, 14, provider=None)
    got = genai_runner.generate(EXPORTS / export, PROMPTS, 14, provider=name, backend=backend)
    assert got == expected


@pytest.fixture(scope="module")
def granite(tmp_path_factory):
    folder = tmp_path_factory.mktemp("granite")
    return convert(checkpoint("granitemoe", folder), folder / "export", "--type", "float32")


@pytest.mark.parametrize("shares", [False, True])
def test_genai_with_a_padded_batch(granite, backend, shares):
    prompts = [*PROMPTS, [17, 4, 90]]
    options = {"past_present_share_buffer": shares}
    expected = genai_runner.generate(granite, prompts, 8, provider=None, **options)
    assert genai_runner.generate(granite, prompts, 8, backend=backend, **options) == expected


def test_cache_of_genai_stays_on_the_gpu_under_the_drop_in_name(tools, granite, tmp_path):
    def copied_bytes(steps):
        log = tmp_path / f"copies-{steps}"
        env = stand_in.StandIn(tools, tmp_path).env | {"STAND_IN_COPIES": str(log)}
        search = {"max_length": 200, "min_length": 200, "past_present_share_buffer": True}
        genai_runner.generate(
            granite,
            [[7] * 100],
            steps,
            provider=DROP_IN,
            backend=stand_in.BACKEND,
            env=env,
            **search,
        )
        return sum(map(int, log.read_text().split()))

    # A step's logits come back, and its token and its mask go there.
    logits, mask = 272 * 4, 200 * 8
    assert (copied_bytes(12) - copied_bytes(2)) / 10 < logits + 2 * mask
