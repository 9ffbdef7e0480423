"""One layer's experts, in whichever spelling the checkpoint has them."""

from dataclasses import replace

import numpy as np

from .._messages import InputError
from . import mxfp4
from .experts_config import ExpertsConfig
from .layer import Fc
from .quantization_config import Quantization
from .quantized_matrices import read_fused_experts, read_matrix
from .safetensors_files import SafetensorsFiles
from .tensors import Stack, halves, stack_of

_QUANTIZED_ENDINGS = {
    "scale_inv": "FP8",
    "weight_scale": "FP8 or compressed-tensors",
    "qweight": "AWQ or GPTQ",
}


def refuse_quantized(files: SafetensorsFiles, prefix: str) -> None:
    for name in sorted(name for name in files.unread if name.startswith(prefix)):
        for ending, method in _QUANTIZED_ENDINGS.items():
            if name.endswith(ending):
                raise InputError(
                    f"{files.locations[name]}: tensor '{name}' shows that the weights "
                    f"are quantized with {method}; expected float weights, or a quantization_config"
                )


def _transposed_fc(files: SafetensorsFiles, name: str, shape: tuple[int, int, int]) -> Fc:
    experts, rows, columns = shape
    biases = (files.stacked(f"{name}_bias", (experts, rows)),)
    if f"{name}_blocks" not in files.locations:
        stored = files.stacked(name, (experts, columns, rows))
        weights = replace(stored, shape=shape, read=lambda one: np.transpose(stored.read(one)))
        return Fc((weights,), biases)
    if columns % mxfp4.BLOCK:
        raise InputError(
            f"{name} has {columns} columns by config.json; "
            f"expected a multiple of {mxfp4.BLOCK} for mxfp4"
        )
    by_block = (experts, rows, columns // mxfp4.BLOCK)
    blocks = files.stacked(f"{name}_blocks", (*by_block, mxfp4.BLOCK // 2), ["U8"])
    scales = files.stacked(f"{name}_scales", by_block, ["U8"])
    return Fc((mxfp4.decoded(blocks, scales),), biases, mxfp4=(blocks, scales))


def _separate(
    files: SafetensorsFiles, given: Quantization | None, name: str, shape: tuple[int, int, int]
) -> Stack:
    if given:
        read = (read_matrix(files, given, name.format(one), *shape[1:]) for one in range(shape[0]))
        return stack_of(list(read))
    return files.separate(name.format, shape)


def read_experts(
    files: SafetensorsFiles, config: ExpertsConfig, layer: str, given: Quantization | None = None
) -> tuple[Fc, Fc]:
    """`layer` is like "model.layers.0."."""
    spellings = {layer + names[0].format(0): names for names in config.family.experts}
    names = [layer + name for name in spellings[files.first_of(list(spellings))]]
    experts, hidden, inter = config.count, config.hidden, config.intermediate
    fused, down = (experts, 2 * inter, hidden), (experts, hidden, inter)
    if config.family.transposed_experts:
        return _transposed_fc(files, names[0], fused), _transposed_fc(files, names[1], down)
    read, shapes = read_fused_experts, [fused, down]
    if len(names) == 3:
        read, shapes = _separate, [(experts, inter, hidden), (experts, inter, hidden), down]
    stacks = [read(files, given, *named) for named in zip(names, shapes, strict=True)]
    if len(stacks) == 2 and stacks[0].matrices:  # A square of FP8 must not span gate and up.
        stacks[:1] = halves(stacks[0])
    return Fc(tuple(stacks[:-1]), interleave_halves=True), Fc((stacks[-1],))
