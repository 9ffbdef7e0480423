"""Ways to decide what a tiny random model says. The engine still draws every token."""

import shutil

import numpy as np
import onnx
from onnx import helper, numpy_helper

from onnx_to_hip._engine import Engine

EVERY_TOKEN = 2**4096 - 1


def fix_logits(export, logits):
    """The export then gives these after any token."""
    model = onnx.load(path := export / "model.onnx", load_external_data=False)
    graph = model.graph
    for kept in (graph.initializer, graph.node):
        for stale in [one for one in kept if one.name.startswith("fixed")]:
            kept.remove(stale)
    for node in graph.node:
        node.output[:] = ["own" if name == "logits" else name for name in node.output]
    for name, value in (("fixed.zero", 0), ("fixed.logits", logits)):
        graph.initializer.append(numpy_helper.from_array(np.float32(value), name))
    graph.node.append(helper.make_node("Mul", ["own", "fixed.zero"], ["zeros"], "fixed.mul"))
    graph.node.append(helper.make_node("Add", ["zeros", "fixed.logits"], ["logits"], "fixed.add"))
    path.write_bytes(model.SerializeToString())


def with_infinite_embedding(export, folder, token):
    """A copy in which that one token overflows. Returns its model.onnx."""
    path = shutil.copytree(export, folder / "overflowing") / "model.onnx"
    model = onnx.load(path, load_external_data=False)
    graph = model.graph
    place, embed = next(
        (i, one)
        for i, one in enumerate(graph.node)
        if "input_ids" in one.input and "Gather" in one.op_type
    )
    embedded, embed.output[0] = embed.output[0], "finite"
    kind = helper.tensor_dtype_to_np_dtype(graph.output[0].type.tensor_type.elem_type)
    terms = np.zeros((token + 4096, 1), kind)
    terms[token] = np.inf
    graph.initializer.append(numpy_helper.from_array(terms, "terms"))
    graph.node.insert(place + 1, helper.make_node("Gather", ["terms", "input_ids"], ["term"]))
    graph.node.insert(place + 2, helper.make_node("Add", ["finite", "term"], [embedded]))
    path.write_bytes(model.SerializeToString())
    return path


class Script:
    """Each sequence is allowed only the next of `tokens`, and only if its grammar allows that."""

    def __init__(self, monkeypatch):
        self.tokens, self.prompts = [], []
        add, allow, step = Engine.add, Engine.allow, Engine.step
        due, grammars = {}, {}

        def noted_add(engine, request):
            sequence = add(engine, request)
            due[engine, sequence] = list(self.tokens)
            self.prompts.append(request.prompt)
            return sequence

        def noted_allow(engine, sequence, mask):
            grammars[engine, sequence] = int.from_bytes(mask, "little")

        def scripted_step(engine):
            for key, tokens in due.items():
                if key[0] is engine:
                    mask = (1 << tokens[0] if tokens else EVERY_TOKEN) & grammars.get(key, -1)
                    allow(*key, mask.to_bytes(mask.bit_length() // 8 + 1, "little"))
            events = step(engine)
            for event in events:
                del due[engine, event.sequence][:1]
                if event.finish:
                    del due[engine, event.sequence]
            return events

        def noted_cancel(engine, sequence, cancel=Engine.cancel):
            due.pop((engine, sequence), None)
            cancel(engine, sequence)

        monkeypatch.setattr(Engine, "add", noted_add)
        monkeypatch.setattr(Engine, "allow", noted_allow)
        monkeypatch.setattr(Engine, "step", scripted_step)
        monkeypatch.setattr(Engine, "cancel", noted_cancel)
