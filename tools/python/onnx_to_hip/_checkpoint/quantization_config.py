"""What config.json says of weights that are quantized already.

Bits and blocks may differ from one matrix to the next, so the tensors' shapes have the last word.
"""

from collections.abc import Callable
from dataclasses import dataclass

from .._messages import InputError, one_of
from .family_fields import FamilyFields
from .fields import Fields


@dataclass(frozen=True)
class Quantization:
    method: str
    groups: tuple[int, ...] = ()
    """How many columns may share a scale of integers."""
    tile: tuple[int, int] | None = None
    """The rows and the columns that share a scale of FP8."""
    lowered_zero_points: bool = False
    """GPTQ's first format stores each less 1."""
    needs_zero_points: bool = False


def _group(given: Fields, default: int) -> tuple[int, ...]:
    return () if given.get("group_size", default) == -1 else (given.count("group_size", default),)


def _tile(given: Fields, key: str) -> tuple[int, int]:
    match given.get(key):
        case [int(rows), int(columns)] if rows > 0 and columns > 0:
            return rows, columns
    raise given.refuse(key, "the rows and the columns of a block")


def _awq(given: Fields) -> Quantization:
    given.require("bits", 4)
    for key in ("version", "format"):
        given.require(key, "gemm", "GEMM")
    given.require("zero_point", True)
    if "llm" in str(given.get("backend")):  # It packs its codes in another way.
        raise given.refuse("backend", '"autoawq"')
    return Quantization("awq", _group(given, 128))


def _gptq(given: Fields) -> Quantization:
    given.require("bits", 4, 8)
    given.require(key := given.spelling("checkpoint_format", "format"), "gptq", "gptq_v2")
    given.require("is_marlin_format", False)
    given.require("pack_dtype", "int32")
    for unknown in ("rotation", "adapter"):
        given.require(unknown, None)
    return Quantization("gptq", _group(given, 128), None, given.get(key, "gptq") == "gptq")


def _fp8(given: Fields) -> Quantization:
    given.require("fmt", "e4m3")
    return Quantization("fp8", tile=_tile(given, "weight_block_size"))


def _compressed_tensors(given: Fields) -> Quantization:
    formats = ("pack-quantized", "float-quantized", "naive-quantized")
    given.require("format", *formats, "mixed-precision")
    given.require("transform_config", {})
    given.inner("sparsity_config", {}).require("format", "dense")
    schemes, groups, tiles = given.inner("config_groups"), list[int](), set()
    is_symmetric = []
    for scheme in map(schemes.inner, schemes.values):
        scheme.require("format", *formats)
        weights = scheme.inner("weights")
        weights.require("type", "int", "float")
        if weights.get("type") == "float":
            weights.require("num_bits", 8)
            weights.require("strategy", "block")
            weights.require("symmetric", True)
            tiles.add(_tile(weights, "block_structure"))
        else:
            (scheme if scheme.get("format") else given).require("format", "pack-quantized")
            weights.require("num_bits", 4, 8)
            weights.require("strategy", "group", "channel")
            groups += _group(weights, -1)
            is_symmetric.append(weights.flag("symmetric", True))
    if len(tiles) > 1:
        raise given.refuse("config_groups", "one block_structure")
    tile, needs = min(tiles, default=None), not any(is_symmetric)
    return Quantization("compressed-tensors", tuple(groups), tile, needs_zero_points=needs)


_METHODS: dict[str, Callable[[Fields], Quantization]] = {
    "awq": _awq,
    "gptq": _gptq,
    "compressed-tensors": _compressed_tensors,
    "fp8": _fp8,
}


def read_quantization(fields: FamilyFields, *, for_one_layer: bool = False) -> Quantization | None:
    if not (settings := fields.get("quantization_config")):
        return None
    method = settings.get("quant_method") if isinstance(settings, dict) else settings
    methods, expected = _METHODS, f"or {one_of(_METHODS)}"
    if fields.family.transposed_experts:
        methods, expected = {"mxfp4": lambda _: Quantization("mxfp4")}, "or mxfp4"
    elif for_one_layer:
        methods, expected = {}, f"or -o FOLDER for a whole model in {one_of(_METHODS)}"
    if str(method) not in methods:
        raise InputError(
            f"by quantization_config, it is quantized with {method or 'an unnamed method'}; "
            f"expected float weights, {expected}"
        )
    return methods[str(method)](fields.inner("quantization_config"))
