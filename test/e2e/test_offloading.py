"""Models that are larger than their GPU, or than any memory."""

import ctypes
import math
import re
from dataclasses import replace

import numpy as np
import onnx
import pytest

import onnx_to_hip
import tiny_decoder
import tiny_export
from builders import DATA_FILE, matmul_nbits, qmoe
from decoder_driver import open_decoder
from onnx_to_hip._c_api import runtime
from reference import TOLERANCE, worst_row_error
from splitting import LAYERS, experts_placed, small, weight_bytes
from stand_in import BACKEND, StandIn
from toolchain import ToolError

INVARIANT, NO_GRAPHS = "--batch-invariant", "hipGraphInstantiateWithFlags"


@pytest.fixture
def gpu(backend):
    if backend == "cpu":
        pytest.skip("the CPU has no memory but the host's")
    return backend


def run_within(tools, model, feeds, gpu, budget, *flags):
    """Some experts must be on either side."""
    done = tools.run(model, feeds, gpu, "--memory-budget", f"{int(budget)}B", *flags)
    [(on_device, on_host)] = experts_placed(done.stderr)
    assert on_device
    assert on_host
    return done.y


def first_tokens(feeds, count):
    return {name: value[:count] for name, value in feeds.items()}


@pytest.mark.parametrize("name", LAYERS)
def test_the_cpu_computes_the_rest_or_it_streams(tools, gpu, rng, tmp_path, name):
    layer = LAYERS[name](rng)
    model, feeds = tools.compile(layer.save(tmp_path, external=True)), layer.feeds(rng, 7)
    expected, budget = layer.expected(feeds), 0.9 * weight_bytes(layer)
    for count, flags in ((1, []), (7, []), (7, [INVARIANT])):
        found = run_within(tools, model, first_tokens(feeds, count), gpu, budget, *flags)
        assert worst_row_error(found, expected[:count]) <= layer.tolerance


def test_a_long_prompt_streams(tools, gpu, rng, tmp_path):
    """The GPU then computes all, so it does not matter how many experts it keeps."""
    layer = qmoe(rng, hidden=768, inter=512, experts=8, k=8, zp=("packed", "packed"))
    model, feeds = tools.compile(layer.save(tmp_path)), layer.feeds(rng, 8)
    more, fewer = (
        run_within(tools, model, feeds, gpu, share * weight_bytes(layer)) for share in (1.1, 0.7)
    )
    assert worst_row_error(more, layer.expected(feeds)) <= TOLERANCE
    np.testing.assert_array_equal(more, fewer)


def test_batch_invariant_bits(tools, gpu, rng, tmp_path):
    layer = small(rng)
    model, feeds = tools.compile(layer.save(tmp_path)), layer.feeds(rng, 6)
    alone, among = (
        run_within(tools, model, first_tokens(feeds, count), gpu, weight_bytes(layer), INVARIANT)
        for count in (1, 6)
    )
    np.testing.assert_array_equal(alone, among[:1])


@pytest.mark.parametrize("flags", [[], [INVARIANT]])
def test_rows_past_float16_and_a_token_of_nans(tools, gpu, rng, tmp_path, flags):
    """An expert's row overflows, and only its routing weight brings it back."""
    layer = small(rng, router_weights=True, normalize_routing_weights=0, swiglu_limit=None)
    feeds = layer.feeds(rng, 4)
    feeds["input"] *= 400
    feeds["router_weights"] /= 1024
    expected = layer.expected(feeds)
    assert np.abs(expected).max() * 1024 > 2**17
    feeds["input"][0] = np.nan
    model = tools.compile(layer.save(tmp_path))
    found = run_within(tools, model, feeds, gpu, weight_bytes(layer), *flags)
    assert np.isnan(found[0]).all()
    assert worst_row_error(found[1:], expected[1:]) <= TOLERANCE


def within_a_share(tools, folder, config, share, **options):
    """A compiled decoder, and a budget of that share of its weights."""
    model = tools.compile(tiny_decoder.write(folder, config, **options))
    return model, f"{int(share * sum(file.stat().st_size for file in folder.glob('*.data*')))}B"


@pytest.mark.parametrize("pinning", ["", "SIM_REFUSES_PINNING"], ids=["pinned", "unpinned"])
def test_a_decoder(tools, decoder_driver, gpu, rng, tmp_path, monkeypatch, pinning):
    """Its layers lie on the host, on the GPU and on both."""
    config = replace(tiny_decoder.TINY, layers=3, experts=64, dtype="float32")
    model, budget = within_a_share(tools, tmp_path, config, 0.75, filled=True)
    ids = rng.integers(0, config.vocabulary, 12)
    # Graphs are replayed from the fourth single token on, until a longer step departs from them.
    steps = np.split(ids, [3, 4, 5, 6, 7, 8, 9, 11])

    def logits():
        with open_decoder(decoder_driver, model, gpu, len(ids)) as decoder:
            return np.concatenate([decoder.step(step) for step in steps])

    unrestricted = logits()
    monkeypatch.setenv("ONNX_TO_HIP_MEMORY_BUDGET", budget)
    if pinning:
        monkeypatch.setenv(pinning, "1")
    assert worst_row_error(logits(), unrestricted) < 1e-4


def test_a_token_that_chooses_nothing_on_the_host(tools, gpu, rng, tmp_path):
    """The CPU's sum of the run before must not count."""
    layer = small(rng, k=1)
    source, feeds = layer.save(tmp_path), layer.feeds(rng, 1)
    with pytest.warns(RuntimeWarning, match="in host memory"):
        model = onnx_to_hip.compile(source, backend=gpu, memory_budget=weight_bytes(layer))
    for expert in [11, 0] * 3:
        feeds["router_probs"] = np.eye(12, dtype=np.float16)[[expert]]
        assert worst_row_error(model.run(feeds)["y"], layer.expected(feeds)) <= TOLERANCE


def test_two_layers_on_the_same_weights(tools, gpu, rng, tmp_path):
    layer = small(rng)
    graph = (source := layer.model()).graph
    graph.node.append(graph.node[0])
    graph.node[0].output[0] = graph.node[1].input[0] = graph.node[1].name = "between"
    onnx.save(source, tmp_path / "model.onnx")
    model, feeds = tools.compile(tmp_path / "model.onnx"), layer.feeds(rng, 2)
    between = layer.expected(feeds).astype(np.float16)
    found = run_within(tools, model, feeds, gpu, weight_bytes(layer))
    assert worst_row_error(found, layer.expected(feeds | {"input": between})) <= TOLERANCE


@pytest.mark.parametrize("share", [0.9, 1.4])
def test_more_tokens_than_a_step_has_room_for(tools, gpu, rng, tmp_path, share):
    """Layers that lie wholly on the device must take them in small chunks too."""
    layers = [small(rng) for _ in range(2)]
    first, second = (layer.model() for layer in layers)
    graph = onnx.compose.add_prefix_graph(second.graph, "other_", rename_inputs=False)
    first.graph.node.extend(graph.node)
    first.graph.initializer.extend(graph.initializer)
    first.graph.output.extend(graph.output)
    onnx.save(first, tmp_path / "model.onnx")
    budget = int(share * sum(map(weight_bytes, layers)))
    feeds = layers[0].feeds(rng, 80)
    model = tools.compile(tmp_path / "model.onnx")
    found = tools.run(model, feeds, gpu, f"--memory-budget={budget}B")
    assert worst_row_error(found.y, layers[0].expected(feeds)) <= TOLERANCE


@pytest.mark.parametrize("reason", ["fed", "returned"])
def test_a_layer_stays_whole_if_a_tensor_has_to(tools, gpu, rng, tmp_path, reason):
    layer = small(rng, fed=["fc1_experts_bias"] if reason == "fed" else [])
    source = layer.model()
    if reason == "returned":
        source.graph.output.append(
            onnx.helper.make_tensor_value_info("fc2_experts_bias", 10, [12, 128])
        )
    onnx.save(source, tmp_path / "model.onnx")
    model, budget = tools.compile(tmp_path / "model.onnx"), weight_bytes(layer) // 2
    with pytest.raises(ToolError, match="for its weights, but"):
        run_within(tools, model, layer.feeds(rng, 2), gpu, budget)


def test_a_changed_expert_on_the_host_is_refused(tools, gpu, rng, tmp_path):
    layer = small(rng)
    model, data = tools.compile(layer.save(tmp_path, external=True)), tmp_path / DATA_FILE
    data.write_bytes(data.read_bytes()[:-1] + b"\x7f")
    with pytest.raises(ToolError, match="has other contents"):
        run_within(tools, model, layer.feeds(rng, 1), gpu, weight_bytes(layer))


def test_it_is_automatic_and_is_not_one_graph(tools, rng, tmp_path):
    layer, stand_in = small(rng), StandIn(tools, tmp_path)
    model, feeds = tools.compile(layer.save(tmp_path)), layer.feeds(rng, 1)
    for free, fits in ((2 * weight_bytes(layer), True), (weight_bytes(layer), False)):
        env = stand_in.env | {"STAND_IN_FREE": str(free)}
        done = tools.run(model, feeds, BACKEND, repeat=2, env=env)
        assert ("in host memory" in done.stderr) != fits
        assert (stand_in.take_launches()[-1] == "graph") == fits


def launches_of_a_step(tools, folder, config, share, failing):
    model, budget = within_a_share(tools, folder, config, share, filled=False)
    options = ["--decoder", model, "--prefill=1", "--context=1", f"--memory-budget={budget}"]
    stand_in = StandIn(tools, folder)
    env = stand_in.env | {"STAND_IN_FAILS": failing}
    done = tools.call("hip-bench", "--backend", BACKEND, "--repeat=1", *options, env=env)
    return " ".join(stand_in.take_launches()).split("rt_draw")[-2], done.stderr


@pytest.mark.parametrize("failing", ["", NO_GRAPHS])
def test_launches_between_waits_go_by_graphs_unless_those_fail(tools, tmp_path, failing):
    config = replace(tiny_decoder.TINY, experts=64)
    step, _ = launches_of_a_step(tools, tmp_path, config, 0.75, failing)
    assert ("graph" in step, "rt_attend" in step) == (not failing, bool(failing))


@pytest.mark.parametrize("share", [0.5, 0.9])
def test_small_experts_go_to_the_host_in_whole_layers(tools, tmp_path, share):
    config = replace(tiny_decoder.TINY, layers=12, experts=64)
    step, messages = launches_of_a_step(tools, tmp_path, config, share, NO_GRAPHS)
    [(_, on_host)] = experts_placed(messages)
    assert 2 <= step.count("rt_route") == math.ceil(on_host / config.experts) < config.layers


def test_it_refuses_a_capture_and_then_runs_again(tools, rng, tmp_path, monkeypatch):
    layer = small(rng)
    for item in StandIn(tools, tmp_path).env.items():
        monkeypatch.setenv(*item)
    with pytest.warns(RuntimeWarning, match="in host memory"):
        model = onnx_to_hip.compile(
            layer.save(tmp_path), backend=BACKEND, memory_budget=weight_bytes(layer)
        )
    feeds = layer.feeds(rng, 1)
    found = model.run(feeds)["y"]
    args, context = model._idle_args.struct, model._context
    for tensor in (args.inputs[0], args.inputs[1], args.outputs[0]):
        tensor.memory = 1  # RT_MEMORY_DEVICE, which under the stand-in is the host's.
    args.outputs[0].data = found.ctypes.data
    runtime.rt_context_set_stream(context.handle, ctypes.c_void_p(1))
    monkeypatch.setenv("STAND_IN_CAPTURING", "1")
    assert runtime.rt_model_run(model._handle, args)
    assert "so it cannot be captured in a graph" in str(context.failure())
    monkeypatch.delenv("STAND_IN_CAPTURING")
    assert not runtime.rt_model_run(model._handle, args)


@pytest.mark.parametrize(
    ("make", "what"),
    [
        (small, "for its experts, but beside all else"),
        (matmul_nbits, "for its weights, but"),
    ],
)
def test_a_refusal_has_the_bytes_needed_and_free(tools, rng, tmp_path, make, what):
    layer = make(rng)
    model, feeds = tools.compile(layer.save(tmp_path)), layer.feeds(rng, 1)
    with pytest.raises(ToolError) as refusal:
        tools.run(model, feeds, "cpu", "--memory-budget", "4k")
    found = re.search(
        rf"needs (\d+) bytes \(.*\) {what} (\d+) .* within the memory budget", str(refusal.value)
    )
    assert int(found[1]) == weight_bytes(layer)
    left = 4096 - sum(value.nbytes for value in feeds.values())
    assert int(found[2]) == (left if make is matmul_nbits else 0)


@pytest.mark.parametrize(
    ("text", "size"),
    [("2k", 2048), ("2 kB", 2000), ("1.5KiB", 1536), (".001mb", 1000), ("700B", 700)]
    + [
        (text, None)
        for text in ("16", "0G", "-1G", "1,5G", "G", "1Gigs", "1e3M", "9" * 30 + "T", "")
    ],
)
def test_sizes(tools, rng, tmp_path, text, size):
    layer = matmul_nbits(rng)
    message = rf"but {size} \(" if size else "expected a size with its unit"
    with pytest.raises(ToolError, match=message):
        tools.run(
            tools.compile(layer.save(tmp_path)), layer.feeds(rng, 0), "cpu", "--memory-budget", text
        )


def test_python_says_what_it_placed(gpu, rng, tmp_path):
    layer = small(rng)
    feeds, source = layer.feeds(rng, 2), layer.save(tmp_path)
    with pytest.warns(RuntimeWarning, match="in host memory"):
        model = onnx_to_hip.compile(source, backend=gpu, memory_budget=weight_bytes(layer))
    assert "of the 12 experts" in model.placement
    assert worst_row_error(model.run(feeds)["y"], layer.expected(feeds)) <= TOLERANCE
    assert onnx_to_hip.compile(source, backend=gpu, memory_budget="1G").placement == ""


@pytest.mark.parametrize("budget", [0, -1, 1.5, "16", "1G\0", 2**64])
def test_python_refuses_what_is_no_budget(budget):
    with pytest.raises(onnx_to_hip.Error, match="expected a count of bytes or a size"):
        onnx_to_hip.load("absent.so", memory_budget=budget)


def test_an_engine_lives_within_the_budget(tools, gpu, tmp_path, monkeypatch):
    monkeypatch.setattr(tiny_export, "CONFIG", replace(tiny_export.CONFIG, experts=64))
    export = tiny_export.write_export(tmp_path / "export")
    budget = sum(file.stat().st_size for file in export.glob("*.data*")) * 3 // 4
    arguments = [export, "--raw", "--prompt=Hi", "--max-tokens=4", "--backend", gpu]
    whole, split = (
        tools.call("hip-generate", *arguments, *flags, env={"XDG_CACHE_HOME": str(tmp_path)})
        for flags in ([], ["--memory-budget", f"{budget}B"])
    )
    assert [bool(experts_placed(done.stderr)) for done in (whole, split)] == [False, True]
    assert split.stdout == whole.stdout
