"""Layers that ONNX Runtime's CPU provider would refuse or get wrong."""

from collections.abc import Iterator

from .._checkpoint.layer import Layer
from .._messages import InputError
from .recipe import Format

_PROVIDER = "ONNX Runtime's CPU provider"


def runtime_refusal(layer: Layer, form: Format) -> str | None:
    if form.zero_points == "float16":
        return "ONNX Runtime will not load this file, because it has float16 zero points"
    if layer.dtype.name == "bfloat16":
        return f"{_PROVIDER} will not load this file, because it is in bfloat16"
    if layer.attributes["activation_type"] == "geglu":
        return f"{_PROVIDER} will not load this file, because its experts use geglu"
    if len(layer.fcs) == 3:
        activation = layer.attributes["activation_type"]
        return f"{_PROVIDER} will not run this file, because {activation} needs a separate FC3"
    return None


def check_routing(layer: Layer, form: Format, *, has_routing_weights: bool) -> None:
    """The provider would run such a file without a word, and weigh the experts differently."""
    way_out = "pass --not-for-onnxruntime if only onnx-to-hip is to run the file"
    if runtime_refusal(layer, form):
        return
    if layer.attributes.get("use_sparse_mixer"):
        raise InputError(f"{layer.name}: {_PROVIDER} ignores use_sparse_mixer; {way_out}")
    if layer.is_plain_softmax and not has_routing_weights:
        raise InputError(
            f"{layer.name}: below opset 13, {_PROVIDER} cannot be kept from normalizing the "
            f"routing weights; raise the opset with onnx.version_converter, or {way_out}"
        )


def runtime_notes(layer: Layer, form: Format) -> Iterator[str]:
    if refusal := runtime_refusal(layer, form):
        yield refusal
        return
    block = form.block_size or 0
    if form.zero_points == "packed":
        misreads_single_blocks = block >= min(layer.hidden, layer.intermediate)
    else:
        misreads_single_blocks = layer.hidden <= block < layer.intermediate
    if misreads_single_blocks:
        yield (
            f"{_PROVIDER} refuses or misreads rows of a single block in version 1.30; "
            f"a --block-size below {min(layer.hidden, layer.intermediate)} avoids them"
        )
