"""The weights, inputs and attributes of a QMoE node."""

from collections.abc import Iterator, Sequence

import numpy as np

from .._checkpoint import mxfp4
from .._checkpoint.layer import Attributes, Fc, Layer
from .._messages import InputError, about
from .._types import Array, DType, named_type
from .recipe import Format
from .rounding import pack, quantize_matrix
from .weights import BYTE, Inputs, Piece, Weights, declared, narrowed

MICROSOFT_DOMAIN = "com.microsoft"

_ROUTER_WEIGHTS = (0, "router_weights")
# After the input and the router's logits: an FC's index, and a role.
_INPUTS = [
    *((fc, role) for fc in range(3) for role in ("experts_weights", "scales", "experts_bias")),
    *((fc, "zero_points") for fc in range(3)),
    _ROUTER_WEIGHTS,
    *((fc, "global_scale") for fc in range(2)),
]
MXFP4_ATTRIBUTES: Attributes = {
    "quant_type": "fp4",
    "expert_weight_bits": 4,
    "block_size": mxfp4.BLOCK,
}


def integer_attributes(form: Format) -> Attributes:
    blocks = {"block_size": form.block_size} if form.block_size else {}
    return {"expert_weight_bits": form.bits, "weights_prepacked": 0, **blocks}


def weight_inputs(fcs: Sequence[Weights], router_weights: str) -> list[str]:
    names = {(i, role): one.name for i, fc in enumerate(fcs) for role, one in fc.tensors.items()}
    names[_ROUTER_WEIGHTS] = router_weights
    inputs = [names.get(key, "") for key in _INPUTS]
    while not inputs[-1]:
        inputs.pop()
    return inputs


def check_sizes(layer: Layer, form: Format) -> None:
    for name, size in (("hidden", layer.hidden), ("intermediate", layer.intermediate)):
        if size % form.codes_per_byte:
            raise InputError(
                f"{layer.name}: the {name} size is {size}; expected an even one for 4 bits, "
                "so use --bits 8"
            )


def joined(fc: Fc, parts: list[Array]) -> Array:
    if not fc.interleave_halves:
        return np.concatenate(parts)
    halves = parts if len(parts) == 2 else np.split(parts[0], 2)
    return np.stack(halves, axis=1).reshape(-1, *parts[0].shape[1:])


def _bias(fc: Fc, expert: int, dtype: DType) -> dict[str, Array]:
    if not fc.has_bias:
        return {}
    parts = [
        narrowed(bias.read(expert).astype(np.float32), dtype, bias.describe(expert))
        if bias
        else np.zeros(fc.weights[0].shape[1], dtype)
        for bias in fc.biases
    ]
    return {"experts_bias": joined(fc, parts)}


def _quantize_expert(fc: Fc, expert: int, form: Format, dtype: DType, inputs: Inputs) -> Piece:
    made = []
    for stack in fc.weights:
        matrix = stack.read(expert)
        with about(stack.describe(expert)):
            made.append(quantize_matrix(matrix, form, dtype, inputs.get(stack.describe(expert))))
        del matrix
    parts = {
        "experts_weights": joined(fc, [one.codes for one in made]),
        "scales": joined(fc, [one.scales for one in made]),
    }
    if form.zero_points != "none":
        points = joined(fc, [one.zero_points for one in made])
        if form.zero_points == "packed":
            points = pack((points if form.block_size else points[:, 0]).astype(BYTE), form.bits)
        parts["zero_points"] = points
    errors = sum(one.squared_error for one in made), sum(one.squared_norm for one in made)
    return Piece(parts | _bias(fc, expert, dtype), *errors)


def integer_weights(fc: Fc, form: Format, dtype: DType) -> Weights:
    """Each piece is one expert."""
    experts, rows, columns = fc.shape
    scales = [experts, rows, *([-(-columns // form.block_size)] if form.block_size else [])]
    tensors = {
        "experts_weights": declared(BYTE, experts, rows, columns // form.codes_per_byte),
        "scales": declared(dtype, *scales),
    }
    if form.zero_points == "packed":
        tensors["zero_points"] = declared(BYTE, *scales[:-1], -(-scales[-1] // form.codes_per_byte))
    elif form.zero_points == "float16":
        tensors["zero_points"] = declared(np.dtype(np.float16), *scales)
    if fc.has_bias:
        tensors["experts_bias"] = declared(dtype, experts, rows)
    return Weights(
        tensors,
        lambda inputs: (_quantize_expert(fc, one, form, dtype, inputs) for one in range(experts)),
    )


def mxfp4_weights(fc: Fc, dtype: DType) -> Weights:
    """The checkpoint's own codes and scales. QMoE wants FP4 codes transposed."""
    assert fc.mxfp4
    (blocks, scales), (experts, rows, columns) = fc.mxfp4, fc.shape

    def pieces(_: Inputs) -> Iterator[Piece]:
        for expert in range(experts):
            pairs, exponents = blocks.read(expert).reshape(rows, -1), scales.read(expert)
            if (exponents == mxfp4.NAN_SCALE).any():
                raise InputError(f"{scales.describe(expert)}: found NaN; expected numbers")
            codes = np.stack([pack((pairs & 15).T, 4), pack((pairs >> 4).T, 4)], axis=1)
            parts = {"experts_weights": codes, "scales": exponents, "global_scale": np.ones(1, "f")}
            yield Piece(parts | _bias(fc, expert, dtype))

    tensors = {
        "experts_weights": declared(BYTE, experts, columns, rows // 2),
        "scales": declared(named_type("float8_e8m0fnu"), *scales.shape),
        "global_scale": declared(np.dtype(np.float32), experts),
        "experts_bias": declared(dtype, experts, rows),
    }
    return Weights(tensors, pieces)
