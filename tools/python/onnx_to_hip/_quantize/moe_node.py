"""Reads a float com.microsoft::MoE node as a Layer."""

import math
from collections.abc import Callable

import onnx
from onnx import AttributeProto, helper

from .._checkpoint.layer import Attributes, Fc, Layer
from .._checkpoint.tensors import Stack
from .._messages import InputError, one_of

FindConstant = Callable[[str, tuple[int, ...] | None], Stack]
"""Takes a tensor's name, and optionally another shape of the same size to read it with."""

_WEIGHT_INPUTS = [f"fc{fc}_experts_{role}" for fc in "123" for role in ("weights", "bias")]
_CHOICES: dict[str, tuple[int | str, ...]] = {
    "activation_type": ("relu", "gelu", "silu", "identity", "swiglu"),
    "swiglu_fusion": (0, 1, 2),
    "normalize_routing_weights": (0, 1),
    "use_sparse_mixer": (0, 1),
    "swiglu_limit_after_activation": (0,),
}
_SWIGLU_NUMBERS = ("activation_alpha", "activation_beta", "swiglu_limit")
_ATTRIBUTE_TYPES = {
    **dict.fromkeys(("k", *_CHOICES), AttributeProto.INT),
    **dict.fromkeys(_SWIGLU_NUMBERS, AttributeProto.FLOAT),
    "activation_type": AttributeProto.STRING,
}


def _read_attributes(node: onnx.NodeProto) -> Attributes:
    attributes: Attributes = {}
    for attribute in node.attribute:
        name, kind = attribute.name, _ATTRIBUTE_TYPES.get(attribute.name)
        if kind is None:
            raise InputError(f"attribute '{name}' is not supported")
        if name in attributes:
            raise InputError(f"attribute '{name}' is given twice")
        if attribute.type != kind or attribute.ref_attr_name:
            found, expected = map(AttributeProto.AttributeType.Name, (attribute.type, kind))
            raise InputError(f"attribute '{name}' is of type {found}; expected a plain {expected}")
        value = helper.get_attribute_value(attribute)
        value = value.decode(errors="replace") if isinstance(value, bytes) else value
        if name in _CHOICES and value not in _CHOICES[name]:
            raise InputError(f"{name} is {value!r}; expected {one_of(_CHOICES[name])}")
        attributes[name] = value
    attributes.pop("swiglu_limit_after_activation", None)
    return {"k": 1, "activation_type": "relu", **attributes}


def _check_numbers(attributes: Attributes, experts: int) -> None:
    k = int(attributes["k"])
    if not 1 <= k <= experts:
        raise InputError(f"k is {k}; expected 1 to {experts}, the number of experts")
    if attributes.get("use_sparse_mixer") and k != 2:
        raise InputError(f"k is {k}; expected 2 with use_sparse_mixer")
    for name in ("activation_alpha", "activation_beta"):
        if not math.isfinite(float(attributes.get(name, 0))):
            raise InputError(f"{name} is {attributes[name]}; expected a finite number")
    if not float(attributes.get("swiglu_limit", 0)) >= 0:
        raise InputError(f"swiglu_limit is {attributes['swiglu_limit']}; expected 0 or more")


def _weight_names(node: onnx.NodeProto) -> dict[str, str]:
    """The tensors of the inputs that are present, by the schema's names."""
    if len(node.input) > 2 + len(_WEIGHT_INPUTS) or len(node.output) != 1:
        raise InputError(
            f"it has {len(node.input)} inputs and {len(node.output)} outputs; "
            f"expected at most {2 + len(_WEIGHT_INPUTS)} and 1"
        )
    roles = ("input", "router_probs", *_WEIGHT_INPUTS)
    names = {role: name for role, name in zip(roles, node.input, strict=False) if name}
    required = ["input", "router_probs", "fc1_experts_weights", "fc2_experts_weights"]
    required += ["fc3_experts_weights"] if "fc3_experts_bias" in names else []
    for role in required:
        if role not in names:
            raise InputError(f"input {role} is missing")
    return {role: name for role, name in names.items() if role in _WEIGHT_INPUTS}


def _hidden_size(
    stacks: dict[str, Stack], is_fused: bool, input_width: Callable[[], int | None]
) -> int:
    """FC2 is declared [E, H, I], or in older models [E, I, H] with the very same bytes."""
    _, first, second = stacks["fc2_experts_weights"].shape
    if first == second:
        return first
    if is_fused:  # FC1 is [E, 2I, H], or in those models [E, H, 2I].
        return first if stacks["fc1_experts_weights"].shape[2] != 2 * first else second
    if bias := stacks.get("fc2_experts_bias"):
        return second if bias.shape[1] == second else first
    if bias := stacks.get("fc1_experts_bias") or stacks.get("fc3_experts_bias"):
        return second if bias.shape[1] == first else first
    width = input_width()
    if width is None:
        raise InputError(
            f"the hidden size could be {first} or {second}; expected a declared or inferable "
            "last dimension of its input or output"
        )
    if width not in (first, second):
        raise InputError(
            f"its input has {width} columns; expected {first} or {second} by fc2_experts_weights"
        )
    return width


def _read_fcs(
    names: dict[str, str],
    find_constant: FindConstant,
    is_fused: bool,
    input_width: Callable[[], int | None],
) -> list[tuple[Stack, Stack | None]]:
    """The weights, as [E, N, K], and the bias of each FC."""
    stacks = {role: find_constant(name, None) for role, name in names.items()}
    dtype = stacks["fc1_experts_weights"].dtype

    def mismatch(role: str, found: str, expected: object) -> InputError:
        return InputError(f"{role} '{names[role]}' has {found}; expected {expected}")

    for role, stack in stacks.items():
        rank = 2 if role.endswith("bias") else 3
        if len(stack.shape) != rank:
            raise mismatch(role, f"shape {list(stack.shape)}", f"{rank} axes")
        if stack.dtype != dtype:
            raise mismatch(role, f"type {stack.dtype}", f"{dtype}, like fc1_experts_weights")

    experts, first, second = stacks["fc2_experts_weights"].shape
    hidden = _hidden_size(stacks, is_fused, input_width)
    inter = first * second // hidden
    # With H = I, only a fused FC1 shows the older form.
    is_legacy = hidden != first or (
        is_fused and hidden == inter == stacks["fc1_experts_weights"].shape[1]
    )
    sides = {
        "fc1": (inter * (1 + is_fused), hidden),
        "fc2": (hidden, inter),
        "fc3": (inter, hidden),
    }
    fcs = []
    for fc, (rows, columns) in sides.items():
        weights, bias = f"{fc}_experts_weights", f"{fc}_experts_bias"
        declared = (experts, columns, rows) if is_legacy else (experts, rows, columns)
        for role, shape in ((weights, declared), (bias, (experts, rows))):
            if role in stacks and stacks[role].shape != shape:
                raise mismatch(role, f"shape {list(stacks[role].shape)}", list(shape))
        if weights in names:
            fcs.append((find_constant(names[weights], (experts, rows, columns)), stacks.get(bias)))
    return fcs


def read_layer(
    name: str,
    node: onnx.NodeProto,
    find_constant: FindConstant,
    input_width: Callable[[], int | None],
) -> Layer:
    """Gate and up end up interleaved wherever that means the same, since all runtimes take it."""
    attributes, names = _read_attributes(node), _weight_names(node)
    activation, fusion = attributes["activation_type"], attributes.pop("swiglu_fusion", 0)
    has_fc3 = "fc3_experts_weights" in names
    if activation != "swiglu":
        attributes = {key: value for key, value in attributes.items() if key not in _SWIGLU_NUMBERS}
    elif has_fc3 and fusion:
        raise InputError(f"swiglu_fusion is {fusion}; expected 0 with fc3_experts_weights")

    is_fused = activation == "swiglu" and not has_fc3
    parts = _read_fcs(names, find_constant, is_fused, input_width)
    fcs = [Fc((weights,), (bias,)) for weights, bias in parts]
    if is_fused and fusion == 2:
        fcs[0] = Fc(fcs[0].weights, fcs[0].biases, interleave_halves=True)
    # silu(gate) * up is swiglu with its default attributes.
    is_swiglu = activation == "swiglu" or (has_fc3 and activation == "silu")
    if is_swiglu:
        attributes |= {"activation_type": "swiglu", "swiglu_fusion": 1}
    if is_swiglu and has_fc3:
        gate, down, up = fcs
        fcs = [Fc(gate.weights + up.weights, gate.biases + up.biases, interleave_halves=True), down]

    layer = Layer(name, fcs[0].weights[0].dtype, tuple(fcs), attributes)
    _check_numbers(attributes, layer.experts)
    return layer
