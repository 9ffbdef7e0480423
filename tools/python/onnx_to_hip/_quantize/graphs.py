"""Reads, writes and walks over ONNX models."""

from collections.abc import Callable, Iterator, MutableSequence
from typing import TypeVar

import onnx
from google.protobuf.message import DecodeError, EncodeError, Message  # type: ignore[import-untyped]

from .._messages import InputError

_Item = TypeVar("_Item")
_Found = TypeVar("_Found", bound=Message)


def parse(data: bytes) -> onnx.ModelProto | None:
    """None if the data is no model."""
    try:
        model: onnx.ModelProto = onnx.ModelProto.FromString(data)
    except DecodeError:
        return None
    return model if model.HasField("graph") else None


def serialize(model: onnx.ModelProto) -> bytes:
    try:
        return bytes(model.SerializeToString())
    except EncodeError:
        raise InputError("the graph is over ONNX's limit of 2 GiB") from None


def find_all(message: Message, kind: type[_Found]) -> Iterator[_Found]:
    """Every message of the kind at any depth, outer ones first."""
    if isinstance(message, kind):
        yield message
    # Not ListFields, which would copy each tensor's bytes.
    for field in message.DESCRIPTOR.fields:
        if field.message_type is None:
            continue
        value = getattr(message, field.name)
        if not isinstance(value, Message):
            for item in value:
                yield from find_all(item, kind)
        elif message.HasField(field.name):
            yield from find_all(value, kind)


def subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.g
        yield from attribute.graphs


def used_names(graph: onnx.GraphProto) -> set[str]:
    """The tensors that the graph or its subgraphs read or return."""
    names = {value.name for value in graph.output}
    for node in graph.node:
        names.update(node.input, *map(used_names, subgraphs(node)))
    return names


def all_names(model: onnx.ModelProto) -> set[str]:
    names = {value.name for value in find_all(model, onnx.ValueInfoProto)}
    names.update(tensor.name for tensor in find_all(model, onnx.TensorProto))
    for node in find_all(model, onnx.NodeProto):
        names.update([node.name], node.input, node.output)
    return names


def remove_if(items: MutableSequence[_Item], unwanted: Callable[[_Item], bool]) -> None:
    for index in reversed(range(len(items))):
        if unwanted(items[index]):
            del items[index]


def opset_version(model: onnx.ModelProto, *domains: str) -> int | None:
    return next((entry.version for entry in model.opset_import if entry.domain in domains), None)
