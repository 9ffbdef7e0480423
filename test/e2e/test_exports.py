"""What exporters write for today's decoders, as plain runs and through the rt_decoder API."""

import json
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import builders
from decoder_driver import open_decoder
from graphs import Graph, onnx_type
from peer_decoder import PeerDecoder
from reference import TOLERANCES, worst_row_error

EXPORTS = Path(__file__).parents[1] / "support/exports"
# ONNX Runtime's CPU provider has no geglu. test_generate_families.py compares with transformers.
NAMES = sorted({path.name for path in EXPORTS.iterdir()} - {"gemma4"})
# A dozen roundings to float16 in a row.
DECODER_TOLERANCES = TOLERANCES | {"float16": 1e-2}
TOKENS = ["batch", "length"]


class Export:
    def __init__(self, tools, source, folder):
        self.tools, self.compiled = tools, folder / "model.so"
        tools.call("onnx-to-hip", source, "-o", self.compiled)
        summary = json.loads(tools.call("onnx-to-hip", source, "--inspect", "--json").stdout)
        assert summary["cannot_generate"] is None
        self.types = {one["name"]: one["type"] for one in summary["inputs"]}
        pasts = {
            one["name"]: np.zeros([1, *(int(n) if n.isdigit() else 0 for n in one["shape"][1:])])
            for one in summary["inputs"]
            if one["name"].startswith("past")
        }
        self.tolerance = max(DECODER_TOLERANCES[self.types[name]] for name in pasts)
        empty = {name: past.astype("float32") for name, past in pasts.items()}
        self.peer = PeerDecoder(source, empty_past=empty)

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
    return Counter(re.findall(r"\bhip\.(\w+)", text))


@pytest.mark.parametrize("name", NAMES)
def test_export(tools, decoder_driver, tmp_path, rng, backend, name):
    export = Export(tools, EXPORTS / name / "model.onnx", tmp_path)
    export.check_plain_runs(rng, backend)
    export.check_decoder(decoder_driver, rng, backend)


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


class DeepSeek(Graph):
    """One layer, with the mask and the router spelled out as mobius does."""

    HIDDEN, VOCABULARY, GROUPS, EXPERTS = 32, 40, 4, 12

    def __init__(self, rng):
        super().__init__(rng, "float32", opset=24)
        ids = self.input("input_ids", TOKENS, "int64")
        self.proto.output.append(self._declare("logits", None, [*TOKENS, self.VOCABULARY]))
        x = self.node("Gather", [self.weight(self.VOCABULARY, self.HIDDEN), ids])
        x = self.node("Add", [x, self.attention(x, self.mask(ids))])
        x = self.node("Add", [x, self.experts(x)])
        self.node("Identity", [self.project(x, self.VOCABULARY)], ["logits"])

    def project(self, x, width):
        return self.node("MatMul", [x, self.weight(self.HIDDEN, width, size=0.2)])

    def given(self, op, x, *constants, **attributes):
        return self.node(op, [x, *map(self.constant, constants)], **attributes)

    def mask(self, ids):
        mask = self.input("attention_mask", ["batch", "total"], "int64")
        length, total = (self.node("Shape", [one], start=1) for one in (ids, mask))
        keys = self.given("CumSum", mask, 1)
        first = self.node("Sub", [total, length])
        queries = self.node("Slice", [keys, first, total, self.constant([1])])
        ranks = [self.given("Unsqueeze", queries, [2]), self.given("Unsqueeze", keys, [1])]
        exists = self.node("Cast", [self.given("Unsqueeze", mask, [1])], to=onnx_type(bool))
        seen = self.node("And", [exists, self.node("GreaterOrEqual", ranks)])
        bias = self.given("Where", seen, np.float32(0), np.float32(-65504))
        return self.given("Unsqueeze", bias, [1])

    def attention(self, x, bias):
        sizes = {"key": 24, "value": 16}
        past = [self.input(f"past.{name}", ["batch", 2, "past", n]) for name, n in sizes.items()]
        outputs = ["attended", *(self.output(f"present.{name}") for name in sizes)]
        inputs = [*(self.project(x, width) for width in (48, 48, 32)), bias, *past]
        return self.node("Attention", inputs, outputs, q_num_heads=2, kv_num_heads=2)

    def best_groups(self, scores):
        by_group = self.given("Reshape", scores, [0, self.GROUPS, -1])
        self.node("TopK", [by_group, self.constant([2])], ["best", "unused"])
        sums = self.given("ReduceSum", "best", [-1], keepdims=0)
        self.node("TopK", [sums, self.constant([2])], ["also_unused", "groups"])
        flags = self.given("OneHot", "groups", self.GROUPS, np.float32([0, 1]))
        flags = self.given("ReduceMax", flags, [1], keepdims=0)
        flags = self.given("Reshape", flags, [0, self.GROUPS, 1])
        flags = self.given("Expand", flags, [1, 1, self.EXPERTS // self.GROUPS])
        kept = self.given("Greater", self.given("Reshape", flags, [0, self.EXPERTS]), np.float32(0))
        return self.node("Where", [kept, scores, self.constant(np.float32("-inf"))])

    def experts(self, x):
        logits = self.given("Reshape", self.project(x, self.EXPERTS), [-1, self.EXPERTS])
        weights = self.node("Sigmoid", [logits])
        scores = self.node("Add", [weights, self.weight(self.EXPERTS, size=0.1)])
        sizes = {"hidden": self.HIDDEN, "inter": 32, "experts": self.EXPERTS, "k": 3}
        layer = builders.qmoe(self.rng, dtype="float32", **sizes)
        names = layer.model().graph.node[0].input[2:]
        inputs = [x, self.best_groups(scores)]
        inputs += [self.constant(layer.constants[name]) if name else "" for name in names]
        inputs += [""] * (14 - len(inputs))
        return self.node("QMoE", [*inputs, weights], **layer.attributes)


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
