"""A tiny decoder with DeepSeek-V3's mask and router, as mobius spells them out."""

import numpy as np

import builders
from graphs import Graph, onnx_type

TOKENS = ["batch", "length"]


class DeepSeek(Graph):
    HIDDEN, VOCABULARY, GROUPS, EXPERTS = 32, 40, 4, 12

    def __init__(self, rng, hiding=-65504):
        super().__init__(rng, "float32", opset=24)
        ids = self.input("input_ids", TOKENS, "int64")
        self.proto.output.append(self._declare("logits", None, [*TOKENS, self.VOCABULARY]))
        x = self.node("Gather", [self.weight(self.VOCABULARY, self.HIDDEN), ids])
        x = self.node("Add", [x, self.attention(x, self.mask(ids, hiding))])
        x = self.node("Add", [x, self.experts(x)])
        self.node("Identity", [self.project(x, self.VOCABULARY)], ["logits"])

    def project(self, x, width):
        return self.node("MatMul", [x, self.weight(self.HIDDEN, width, size=0.2)])

    def given(self, op, x, *constants, **attributes):
        return self.node(op, [x, *map(self.constant, constants)], **attributes)

    def mask(self, ids, hiding):
        mask = self.input("attention_mask", ["batch", "total"], "int64")
        length, total = (self.node("Shape", [one], start=1) for one in (ids, mask))
        keys = self.given("CumSum", mask, 1)
        first = self.node("Sub", [total, length])
        queries = self.node("Slice", [keys, first, total, self.constant([1])])
        ranks = [self.given("Unsqueeze", queries, [2]), self.given("Unsqueeze", keys, [1])]
        exists = self.node("Cast", [self.given("Unsqueeze", mask, [1])], to=onnx_type(bool))
        seen = self.node("And", [exists, self.node("GreaterOrEqual", ranks)])
        bias = self.given("Where", seen, np.float32(0), np.float32(hiding))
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
