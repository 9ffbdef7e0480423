"""Quantizes a model's layers, and turns the nodes that stand for them into QMoE."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import onnx
from onnx import TensorProto, helper

from .._checkpoint.layer import Fc, Layer
from .._messages import note, printable, progress_bar, size_text, write
from . import qmoe
from .compatibility import check_routing, runtime_notes, runtime_refusal
from .graphs import all_names, opset_version
from .output import Output
from .qmoe import MICROSOFT_DOMAIN
from .recipe import Format
from .weights import Weights, relative_error

NEW_OPSET = 21

# The compiler takes Softmax from this opset on.
_SOFTMAX_OPSET = 13
# Before it, every initializer had to be a graph input too.
_LEAST_IR_VERSION = 4


@dataclass
class Site:
    """A node of which only the first two inputs, the output and the name are to stay."""

    graph: onnx.GraphProto
    node: onnx.NodeProto
    layer: Layer
    prefix: str
    """Of the names of new tensors."""


class Source(Protocol):
    model: onnx.ModelProto
    sites: list[Site]
    files: set[Path]
    notes: list[str]

    def finish(self, output: Output) -> None:
        """Settles the model's own tensors, once no site needs them."""


def report(text: str) -> None:
    write(f"{printable(text)}\n")


class _Converter:
    def __init__(self, model: onnx.ModelProto, form: Format, output: Output) -> None:
        self._model, self._form, self._output = model, form, output
        self._taken_names = all_names(model)
        self._written: dict[Fc, Weights] = {}
        """Layers that share weights share their codes too."""
        self._opset = opset_version(model, "", "ai.onnx")

    def _new_name(self, wanted: str) -> str:
        name, count = wanted, 1
        while name in self._taken_names:
            count += 1
            name = f"{wanted}_{count}"
        self._taken_names.add(name)
        return name

    def new_tensors(self) -> list[TensorProto]:
        return [tensor for fc in self._written.values() for tensor in fc.tensors.values()]

    def adds_routing_weights(self, layer: Layer) -> bool:
        """ONNX Runtime's CPU QMoE normalizes whatever it is told, unless it is given weights."""
        has_softmax = (self._opset or NEW_OPSET) >= _SOFTMAX_OPSET
        return layer.is_plain_softmax and has_softmax and not runtime_refusal(layer, self._form)

    def _add_softmax(self, site: Site) -> str:
        if self._opset is None:
            self._opset = NEW_OPSET
            self._model.opset_import.add(domain="", version=NEW_OPSET)
        nodes, name = site.graph.node, self._new_name(f"{site.prefix}router_weights")
        place = next(index for index, node in enumerate(nodes) if node.output == site.node.output)
        nodes.insert(place, helper.make_node("Softmax", [site.node.input[1]], [name], name))
        return name

    def _write_weights(self, site: Site, title: str) -> list[Weights]:
        layer, pending = site.layer, []
        for index, fc in enumerate(layer.fcs, 1):
            if fc not in self._written:
                self._written[fc] = weights = qmoe.integer_weights(fc, self._form, layer.dtype)
                pending.append(weights)
                for role, tensor in weights.tensors.items():
                    tensor.name = self._new_name(f"{site.prefix}fc{index}_{role}")
        with progress_bar(title, sum(weights.stored_bytes for weights in pending), "B") as advance:
            for weights in pending:
                weights.write(self._output, {}, advance)
        return [self._written[fc] for fc in layer.fcs]

    def convert(self, site: Site, title: str) -> list[Weights]:
        written = self._write_weights(site, title)
        shares = self._add_softmax(site) if self.adds_routing_weights(site.layer) else ""
        attributes = site.layer.attributes | qmoe.integer_attributes(self._form)
        node = site.node
        node.op_type = "QMoE"
        del node.input[2:], node.attribute[:]
        node.input.extend(qmoe.weight_inputs(written, shares))
        node.attribute.extend(helper.make_attribute(*item) for item in sorted(attributes.items()))
        return written


def _report_layer(layer: Layer, written: Sequence[Weights]) -> None:
    stacks = [stack for fc in layer.fcs for stack in (*fc.weights, *fc.biases) if stack]
    before = size_text(sum(stack.stored_bytes for stack in stacks))
    after = size_text(sum(fc.stored_bytes for fc in written))
    report(
        f"{layer.name}: {layer.experts} experts, hidden {layer.hidden}, "
        f"intermediate {layer.intermediate}, {before} -> {after}"
    )
    for index, fc in enumerate(written, 1):
        errors = list(map(relative_error, fc.errors))
        worst = f"worst: expert {errors.index(max(errors))}, {max(errors):.2%}"
        report(f"  fc{index} error {relative_error(*fc.errors):.2%} ({worst})")


def convert(source: Source, form: Format, output: Output, *, for_onnxruntime: bool) -> None:
    model, sites = source.model, source.sites
    converter = _Converter(model, form, output)
    notes = list(source.notes)
    for site in sites:
        qmoe.check_sizes(site.layer, form)
        if for_onnxruntime:
            has_weights = converter.adds_routing_weights(site.layer)
            check_routing(site.layer, form, has_routing_weights=has_weights)
            notes += runtime_notes(site.layer, form)
    for text in dict.fromkeys(notes):
        note(printable(text))

    for number, site in enumerate(sites, 1):
        _report_layer(site.layer, converter.convert(site, f"layer {number} of {len(sites)}"))
    model.ir_version = max(model.ir_version, _LEAST_IR_VERSION)
    if opset_version(model, MICROSOFT_DOMAIN) is None:
        model.opset_import.add(domain=MICROSOFT_DOMAIN, version=1)
    source.finish(output)
    # Every subgraph sees the outermost graph's initializers.
    model.graph.initializer.extend(converter.new_tensors())
    size = output.commit(model)
    report(f"wrote {output.path} and {output.data_path.name}, {size_text(size)}")
