"""What exporters write for today's decoders, as plain runs and through the rt_decoder API."""

import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from decoder_driver import open_decoder
from peer_decoder import PeerDecoder, empty_past, summary_of
from reference import TOLERANCES, worst_row_error
from tiny_deepseek import DeepSeek

EXPORTS = Path(__file__).parents[1] / "support/exports"
# ONNX Runtime's CPU provider has neither geglu nor PagedAttention, so test_generate_families.py
# compares those with transformers.
NAMES = sorted({path.name for path in EXPORTS.iterdir()} - {"gemma4", "qwen3-fp16-paged"})
# A dozen roundings to float16 in a row.
DECODER_TOLERANCES = TOLERANCES | {"float16": 1e-2}


class Export:
    def __init__(self, tools, source, folder):
        self.tools, self.compiled = tools, folder / "model.so"
        tools.call("onnx-to-hip", source, "-o", self.compiled)
        summary = summary_of(tools, source)
        assert summary["cannot_generate"] is None
        self.types = {one["name"]: one["type"] for one in summary["inputs"]}
        past = empty_past(summary)
        self.tolerance = max(DECODER_TOLERANCES[self.types[name]] for name in past)
        self.peer = PeerDecoder(source, empty_past=past)

    def run(self, feeds, names, backend):
        typed = {name: x.astype(self.types[name]) for name, x in feeds.items()}
        return self.tools.outputs(self.compiled, typed, names, backend)

    def check_plain_runs(self, rng, backend):
        ids = self.peer.clear_ids(rng, 10)
        prompt = self.peer.run(ids[:-1])
        for theirs in (prompt, self.peer.run(ids[-1:], prompt)):
            for name, got in self.run(theirs.feeds, theirs.outputs, backend).items():
                assert worst_row_error(got, theirs.outputs[name]) <= self.tolerance, name

    def check_decoder(self, driver, rng, backend):
        """Uneven prompts, steps, an uneven continuation, and a sequence that starts anew."""
        sequences = [self.peer.clear_ids(rng, 18) for _ in range(3)]
        expected = [self.peer.run(ids).logits for ids in sequences]
        with open_decoder(driver, self.compiled, backend, capacity=24, batch=3) as decoder:
            for counts in ((9, 1, 4), (1, 1, 1), (1, 1, 1), (2, 5, 3), (), (3, 1, 1), (1, 1, 1)):
                if not counts:
                    decoder.rewind(0, 0)
                    continue
                rows = zip(sequences, decoder.lengths, counts, strict=True)
                got = decoder.step(*(ids[held : held + count] for ids, held, count in rows))
                last = [one[held - 1] for one, held in zip(expected, decoder.lengths, strict=True)]
                assert worst_row_error(got, np.stack(last)) <= self.tolerance, decoder.lengths


def calls(tools, source):
    text = tools.call("onnx-to-hip", source, "--emit=hip", "-o", "-").stdout
    return Counter(re.findall(r"\bhip\.(\w+)", text.partition("@main.step")[0]))


@pytest.mark.parametrize("name", NAMES)
def test_export(tools, decoder_driver, tmp_path, rng, backend, name):
    export = Export(tools, EXPORTS / name / "model.onnx", tmp_path)
    export.check_plain_runs(rng, backend)
    export.check_decoder(decoder_driver, rng, backend)


@pytest.mark.parametrize("name", ["qwen3-fp16-dml", "qwen3-graph-qdq"])
def test_cache_and_mask_of_fixed_size(tools, tmp_path, rng, backend, name):
    """As onnxruntime-genai feeds them when it captures a graph."""

    def padded(x, axis):
        return np.pad(x, [(0, (16 - x.shape[axis]) * (each == axis)) for each in range(x.ndim)])

    export = Export(tools, EXPORTS / name / "model.onnx", tmp_path)
    prompt = export.peer.run(export.peer.clear_ids(rng, 6))
    for theirs in (prompt, export.peer.run([3], prompt)):
        feeds = {n: padded(x, 2) if "past" in n else x for n, x in theirs.feeds.items()}
        feeds["attention_mask"] = padded(feeds["attention_mask"], 1)
        got = export.run(feeds, ["logits", "present.0.key"], backend)
        assert got["present.0.key"].shape[2] == 16
        assert worst_row_error(got["logits"][0], theirs.logits) <= export.tolerance


@pytest.mark.parametrize(
    ("name", "absent"),
    [
        ("lfm2_moe", {"top_k", "indexed"}),
        ("qwen3-graph-qdq", {"dequantize"}),
        ("qwen3", {"strided"}),
    ],
)
def test_small_operators_join_the_large_ones(tools, name, absent):
    assert not absent & calls(tools, EXPORTS / name / "model.onnx").keys()


def test_spelled_out_mask_and_router(tools, decoder_driver, tmp_path, rng, backend):
    source = DeepSeek(rng).save(tmp_path)
    found = calls(tools, source)
    assert (found["best_groups"], found["top_k"], found["one_hot"], found["strided"]) == (
        1,
        0,
        0,
        0,
    )
    export = Export(tools, source, tmp_path)
    export.check_plain_runs(rng, backend)
    export.check_decoder(decoder_driver, rng, backend)


def test_another_mask_is_taken_as_it_is(tools, tmp_path, rng):
    source = DeepSeek(rng, hiding=-1).save(tmp_path)
    summary = summary_of(tools, source)
    assert "cannot feed its input 'past.key'" in summary["cannot_generate"]
    prompt = PeerDecoder(source, empty_past=empty_past(summary)).run([1, 2, 3])
    got = tools.outputs(tools.compile(source), prompt.feeds, ["logits"], "cpu")
    assert worst_row_error(got["logits"][0], prompt.logits) <= TOLERANCES["float32"]


def test_spelled_out_mask_may_pad_on_either_side(tools, tmp_path, rng, backend):
    export = Export(tools, DeepSeek(rng).save(tmp_path), tmp_path)
    ids = export.peer.clear_ids(rng, 5)
    prompt = export.peer.run(ids[:4])
    feeds = {name: x.repeat(2, axis=0) for name, x in prompt.feeds.items()}
    feeds["input_ids"] = np.array([[0, 0, *ids[:4]], [*ids[:4], 0, 0]])
    feeds["attention_mask"] = mask = np.array([[0, 0, 1, 1, 1, 1], [1, 1, 1, 1, 0, 0]])
    got = export.run(feeds, prompt.outputs, backend)
    real = got["logits"][mask == 1].reshape(2, 4, -1)
    assert worst_row_error(real, np.stack([prompt.logits] * 2)) <= export.tolerance

    feeds = {f"past.{name}": got[f"present.{name}"] for name in ("key", "value")}
    feeds["input_ids"] = np.array([ids[4:]] * 2)
    feeds["attention_mask"] = np.pad(mask, ((0, 0), (0, 1)), constant_values=1)
    expected = np.stack([export.peer.run(ids[4:], prompt).logits] * 2)
    assert (
        worst_row_error(export.run(feeds, ["logits"], backend)["logits"], expected)
        <= export.tolerance
    )
