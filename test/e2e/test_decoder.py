"""A tiny gpt-oss decoder, through hip-run and the rt_decoder API, must match ONNX Runtime."""

from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import onnx
import pytest

import tiny_decoder
from decoder_driver import RT_INVALID_ARGUMENT, DecoderError, open_decoder
from graphs import assert_close
from peer_decoder import PeerDecoder
from reference import TOLERANCES, worst_row_error
from tiny_decoder import TINY
from toolchain import ToolError

CONFIGS = {
    "float16": TINY,
    "float32": replace(TINY, dtype="float32"),
    # Its rounding would often change the choice of experts, so all take part.
    "bfloat16": replace(TINY, dtype="bfloat16", experts=4),
}
each_type = pytest.mark.parametrize("dtype", CONFIGS)
exact_types = pytest.mark.parametrize("dtype", ["float16", "float32"])


@dataclass
class Model:
    compiled: Path
    peer: PeerDecoder
    dtype: str

    def check(self, logits, *sequences):
        """Each row of logits must be ONNX Runtime's after that sequence alone."""
        expected = np.stack([self.peer.run(ids).logits[-1] for ids in sequences])
        error = worst_row_error(logits, expected)
        assert error <= TOLERANCES[self.dtype], f"after {[len(ids) for ids in sequences]} tokens"


@pytest.fixture(scope="module")
def tiny(tools, tmp_path_factory):
    @cache
    def make(dtype):
        source = tiny_decoder.write(tmp_path_factory.mktemp(dtype), CONFIGS[dtype], filled=True)
        return Model(tools.compile(source), PeerDecoder(source), dtype)

    return make


@pytest.fixture
def decode(decoder_driver, backend):
    return partial(open_decoder, decoder_driver, backend=backend)


@each_type
def test_prefill_and_step(tools, tiny, rng, backend, dtype):
    model = tiny(dtype)
    ids = model.peer.clear_ids(rng, TINY.window + 4)
    prefill = model.peer.run(ids[:-1])
    for theirs in (prefill, model.peer.run(ids[-1:], prefill)):
        feeds = {n: x.astype(dtype) if "past" in n else x for n, x in theirs.feeds.items()}
        for name, got in tools.outputs(model.compiled, feeds, theirs.outputs, backend).items():
            assert_close(got, theirs.outputs[name], dtype, name)


def test_right_padded_prefill(tools, tiny, rng, backend):
    model, lengths = tiny("float16"), [7, 20, 1]
    alone = [model.peer.run(model.peer.clear_ids(rng, length)) for length in lengths]
    feeds = {name: x.repeat(3, axis=0).astype("float16") for name, x in alone[0].feeds.items()}
    for name in ("input_ids", "attention_mask"):
        rows = [one.feeds[name][0] for one in alone]
        feeds[name] = np.stack([np.pad(row, (0, max(lengths) - len(row))) for row in rows])
    logits = tools.outputs(model.compiled, feeds, ["logits"], backend)["logits"]
    for row, length, theirs in zip(logits, lengths, alone, strict=True):
        assert_close(row[:length], theirs.logits, "float16", f"{length} tokens")


def check_greedy_tokens(decode, compiled, peer, rng):
    prompt, expected = peer.clear_generation(rng, peer.window + 5, 32)
    with decode(compiled, capacity=len(prompt) + 31) as decoder:
        decoder.step(prompt)
        tokens = list(decoder.best)
        while len(tokens) < 32:
            decoder.step(decoder.best)
            tokens += decoder.best
    assert tokens == expected
    return tokens


@exact_types
def test_greedy_tokens(decode, tiny, rng, dtype):
    tokens = check_greedy_tokens(decode, tiny(dtype).compiled, tiny(dtype).peer, rng)
    assert len(set(tokens)) > 8, "a model that repeats itself tests little"


def test_greedy_tokens_of_a_given_model(tools, pytestconfig, decode, tmp_path, rng):
    source, prepacked = pytestconfig.getoption("--decoder"), pytestconfig.getoption("--prepacked")
    if not source:
        pytest.skip("no --decoder is given")
    flags = ["--weights-layout=cuda"] if prepacked else []
    tools.call("onnx-to-hip", source, "-o", tmp_path / "model.so", *flags)
    peer = PeerDecoder(source, prepacked=prepacked)
    check_greedy_tokens(decode, tmp_path / "model.so", peer, rng)


@each_type
def test_token_by_token_matches_one_prefill(tools, decode, tiny, rng, backend, dtype):
    model = tiny(dtype)
    ids = model.peer.clear_ids(rng, 2 * TINY.window + 7)
    theirs = model.peer.run(ids)
    feeds = {n: x.astype(dtype) if "past" in n else x for n, x in theirs.feeds.items()}
    at_once = tools.outputs(model.compiled, feeds, ["logits"], backend)["logits"][0]
    with decode(model.compiled, capacity=len(ids)) as decoder:
        one_by_one = np.concatenate([decoder.step([token]) for token in ids])
    assert worst_row_error(one_by_one, at_once.astype(np.float32)) <= TOLERANCES[dtype]
    assert worst_row_error(one_by_one, theirs.logits) <= TOLERANCES[dtype]


@exact_types
def test_ragged_batch_equals_its_sequences_alone(decode, tiny, rng, dtype):
    model, lengths = tiny(dtype), np.zeros(3, int)
    steps = [(20, 1, 9), (1, 1, 1), (1, 1, 1), (2, 18, 5), (1, 1, 1), (3, 3, 3), (1, 1, 1)]
    sequences = [model.peer.clear_ids(rng, total) for total in np.sum(steps, axis=0)]
    with decode(model.compiled, capacity=64, batch=3) as decoder:
        for counts in steps:
            lengths += counts
            held = [ids[:length] for ids, length in zip(sequences, lengths, strict=True)]
            logits = decoder.step(*(ids[-n:] for ids, n in zip(held, counts, strict=True)))
            assert decoder.lengths == lengths.tolist()
            model.check(logits, *held)


def test_prompts_longer_than_one_pass(decode, tiny, rng):
    """A pass takes 2048 tokens, so 256 from each of 8 sequences."""
    model, lengths = tiny("float16"), [300, 1, 256, 257, 40, 255, 2, 299]
    ids = model.peer.clear_ids(rng, max(lengths) + 1)
    with decode(model.compiled, capacity=TINY.positions, batch=8) as decoder:
        prompts = [ids[:length] for length in lengths]
        model.check(decoder.step(*prompts), *prompts)
        logits = decoder.step(*([ids[length]] for length in lengths))
        model.check(logits, *(ids[: length + 1] for length in lengths))


def test_rewind(decode, tiny, rng):
    model = tiny("float16")
    changing, steady = model.peer.clear_ids(rng, 40), model.peer.clear_ids(rng, 33)
    with decode(model.compiled, capacity=48, batch=2) as decoder:
        decoder.step(changing, steady[:30])
        # Back by a little, by more than the window, and to the start.
        for held, length in enumerate((38, 19, 0), 30):
            decoder.rewind(0, length)
            assert decoder.lengths == [length, held]
            changing = model.peer.clear_ids(rng, 1, changing[:length])
            model.check(decoder.step(changing[-1:], [steady[held]]), changing, steady[: held + 1])
        for sequence, length in ((0, 2), (0, -1), (2, 0), (-1, 0)):
            with pytest.raises(DecoderError) as refusal:
                decoder.rewind(sequence, length)
            assert (refusal.value.status, decoder.lengths) == (RT_INVALID_ARGUMENT, [1, 33])


def test_errors_leave_the_decoder_working(decode, tiny, rng):
    model = tiny("float16")
    ids = model.peer.clear_ids(rng, 24)
    with decode(model.compiled, capacity=24) as decoder:

        def check_refused(row, words):
            before = decoder.lengths
            with pytest.raises(DecoderError, match=words) as refusal:
                decoder.step(row)
            assert (refusal.value.status, decoder.lengths) == (RT_INVALID_ARGUMENT, before)

        decoder.step(ids[:20])
        check_refused([1] * 5, "capacity")
        check_refused([], "count")
        for held, row in enumerate(([TINY.vocabulary], [3, 2**32], [-TINY.vocabulary - 1]), 20):
            check_refused(row, "token|index")
            model.check(decoder.step([ids[held]]), ids[: held + 1])
        model.check(decoder.step(ids[-1:]), ids)
        check_refused([1], "capacity")
        decoder.rewind(0, 22)
        model.check(decoder.step(ids[22:]), ids)


def masked_feeds(model, ids, mask, past=None):
    feeds = model.peer.run([0]).feeds | (past or {})
    return feeds | {"input_ids": np.array([ids]), "attention_mask": np.array([mask])}


def past_after(tools, model, feeds, backend):
    names = [name for name in model.peer.run([0]).outputs if name.startswith("present")]
    presents = tools.outputs(model.compiled, feeds, names, backend)
    return {name.replace("present", "past_key_values"): x for name, x in presents.items()}


def test_masks_that_a_sum_cannot_stand_for(tools, tiny, backend):
    model, ids = tiny("float16"), [5, 6, 7, 8]
    past = past_after(tools, model, masked_feeds(model, ids, [1] * 4), backend)
    for feeds, column in (
        (masked_feeds(model, ids, [0, 0, 1, 1]), 0),
        (masked_feeds(model, ids, [1, 0, 1, 1]), 1),
        (masked_feeds(model, ids, [1, 1, 2, 0]), 2),
        (masked_feeds(model, [9], [0, 1, 1, 1, 1], past), 0),
        (masked_feeds(model, [9], [1, 1, 0, 1, 1], past), 2),
    ):
        with pytest.raises(ToolError, match=f"attention mask has left padding.* column {column}"):
            tools.outputs(model.compiled, feeds, ["logits"], backend)


def test_steps_after_right_padding(tools, tiny, rng, backend):
    """transformers appends its ones after the padding."""
    model = tiny("float16")
    ids, mask = model.peer.clear_ids(rng, 5), [1, 1, 1, 0, 0, 0]
    feeds = masked_feeds(model, [*ids[:3], 0, 0, 0], mask)
    for count in (4, 5):
        past = past_after(tools, model, feeds, backend)
        mask = [*mask, 1]
        feeds = masked_feeds(model, [ids[count - 1]], mask, past)
        logits = tools.outputs(model.compiled, feeds, ["logits"], backend)["logits"]
        model.check(logits[0], ids[:count])


def test_pruned_head(tools, decode, tiny, tmp_path, rng):
    model, source = tiny("float16"), tiny_decoder.write(tmp_path, TINY, filled=True)
    tiny_decoder.prune_head(source)
    assert tools.call("onnx-to-hip", source, "--inspect").stdout.endswith("The model compiles.\n")
    first, second = model.peer.clear_ids(rng, 10), model.peer.clear_ids(rng, 7)
    with decode(tools.compile(source), capacity=10, batch=2) as decoder:
        model.check(decoder.step(first[:3], second[:3]), first[:3], second[:3])
        model.check(decoder.step(first[3:9], second[3:6]), first[:9], second[:6])
        model.check(decoder.step(first[9:], second[6:]), first, second)


def test_inspect_tells_if_a_decoder_cannot_generate(tools, tmp_path):
    source = tiny_decoder.write(tmp_path, TINY)
    model = onnx.load(source, load_external_data=False)
    del model.graph.output[-1]
    source.write_bytes(model.SerializeToString())
    verdict = tools.call("onnx-to-hip", source, "--inspect").stdout.splitlines()[-1]
    assert "cannot generate: a decoder cannot feed its input 'past_key_values.1." in verdict
