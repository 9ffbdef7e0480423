"""A decoder in ONNX Runtime, and token ids on which it meets no near-tie.

Where two experts or two tokens are within rounding of each other, float16 may rightly take the
other one. Tests stay clear of that by ONNX Runtime's values alone, never by our own.
"""

import json
import re
from dataclasses import dataclass

import numpy as np
from onnx import helper

from peer import OnnxRuntime, float32_copy

# In standard deviations of the logits. float16 moves a difference of two by about 0.0015.
NEAR_TIE = 0.008


def _near_ties(logits, k):
    """For each row, whether its k-th and next largest logits are close."""
    if k >= logits.shape[-1]:
        return np.zeros(len(logits), bool)
    falling = -np.sort(-logits)
    return falling[:, k - 1] - falling[:, k] < NEAR_TIE * logits[np.isfinite(logits)].std()


def summary_of(tools, source):
    return json.loads(tools.call("onnx-to-hip", source, "--inspect", "--json").stdout)


def empty_past(summary):
    """Of one sequence. The compiler's summary has the head sizes that exports leave symbolic."""
    pasts = {one["name"]: one["shape"] for one in summary["inputs"] if "past" in one["name"]}
    return {
        name: np.zeros([1, *(int(size) if size.isdigit() else 0 for size in shape[1:])], np.float32)
        for name, shape in pasts.items()
    }


@dataclass
class Pass:
    """One run on one sequence."""

    feeds: dict
    outputs: dict
    near_ties: np.ndarray
    """For each token, whether any router has one."""

    @property
    def logits(self):
        return self.outputs["logits"][0]


class PeerDecoder:
    def __init__(self, source, *, prepacked=False, empty_past=None):
        """Without `empty_past`, each attention must follow a packed MatMulNBits."""
        model = float32_copy(source, prepacked=prepacked)
        graph = model.graph
        self.vocabulary = graph.output[0].type.tensor_type.shape.dim[-1].dim_value
        self._routers, self._empty_past, self.window = {}, dict(empty_past or {}), 0
        ranks = {one.name: len(one.type.tensor_type.shape.dim) for one in graph.input}
        self._position_rank = ranks.get("position_ids")
        widths = {}
        for node in graph.node:
            given = {item.name: helper.get_attribute_value(item) for item in node.attribute}
            if node.op_type == "QMoE":
                self._routers[node.input[1]] = given["k"]
                graph.output.add(name=node.input[1])
            elif node.op_type == "GroupQueryAttention" and not empty_past:
                self.window = max(self.window, given.get("local_window_size", 0))
                # The past's head size is symbolic, so it comes from the projection's width.
                size = widths[node.input[0]] // (given["num_heads"] + 2 * given["kv_num_heads"])
                empty = np.zeros((1, given["kv_num_heads"], 0, size), np.float32)
                self._empty_past |= dict.fromkeys(node.input[3:5], empty)
            elif node.input:
                widths[node.output[0]] = given.get("N", widths.get(node.input[0]))
        self._session = OnnxRuntime(model)

    def run(self, ids, before=None):
        past, total = self._empty_past, len(ids)
        if before:
            past = {name: before.outputs[re.sub(r"^\w+", "present", name)] for name in past}
            total += before.feeds["attention_mask"].size
        feeds = {"input_ids": np.array([ids]), "attention_mask": np.ones((1, total), np.int64)}
        if self._position_rank:
            shape = (3, 1, 1)[-self._position_rank :]
            feeds["position_ids"] = np.tile(np.arange(total - len(ids), total), shape)
        outputs = self._session.run_widened(feeds | past)
        ties = [_near_ties(outputs.pop(name), k) for name, k in self._routers.items()]
        return Pass(feeds | past, outputs, np.any([np.zeros(len(ids)), *ties], axis=0))

    def clear_ids(self, rng, count, start=()):
        """Random ids after `start`. A token only affects later ones, so each is redrawn alone."""
        ids = [*start, *rng.integers(self.vocabulary, size=count).tolist()]
        while (ties := self.run(ids).near_ties[len(start) :]).any():
            ids[len(start) + ties.argmax()] = int(rng.integers(self.vocabulary))
        return ids

    def greedy(self, prompt, count):
        """Yields each token, and whether a near-tie led to it."""
        last = self.run(prompt)
        for _ in range(count):
            token = int(last.logits[-1].argmax())
            yield token, bool(last.near_ties.any() or _near_ties(last.logits[-1:], 1)[0])
            last = self.run([token], last)

    def clear_generation(self, rng, prompt_length, count):
        """A prompt and the greedy tokens after it."""
        start = self.clear_ids(rng, prompt_length - 4)
        for _ in range(2000):
            prompt, tokens = [*start, *rng.integers(self.vocabulary, size=4).tolist()], []
            for token, near_tie in self.greedy(prompt, count):
                if near_tie:
                    break
                tokens.append(token)
            else:
                return prompt, tokens
        raise AssertionError("every prompt meets a near-tie")
