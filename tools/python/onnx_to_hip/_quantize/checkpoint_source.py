"""One MoE layer of a Hugging Face checkpoint, as a model of its own."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
from onnx import helper

from .._types import DType
from . import mxfp4
from .checkpoint_config import Config, read_config
from .conversion import MICROSOFT_DOMAIN, NEW_OPSET, Site
from .layer import Fc, Layer
from .messages import PROGRAM, QuantizeError, one_of
from .output import Output
from .safetensors_files import SafetensorsFiles
from .tensors import Stack

_EXPERTS_NAME = re.compile(
    r"((?:model\.)?(?:language_model\.)?layers\.(\d{1,9})\.(?:mlp|block_sparse_moe))\.experts\."
)
_QUANTIZED_ENDINGS = {
    "scale_inv": "FP8",
    "weight_scale": "FP8 or compressed-tensors",
    "qweight": "AWQ or GPTQ",
}
_IR_VERSION = 10


def _choose_block(files: SafetensorsFiles, source: Path, wanted: int | None) -> tuple[int, str]:
    """A layer's number, and the name of its MoE block."""
    matches = filter(None, map(_EXPERTS_NAME.match, files.locations))
    blocks = {int(match[2]): match[1] for match in matches}
    if not blocks:
        raise QuantizeError(
            f"{source}: expected tensors such as model.layers.0.mlp.experts.*; found none"
        )
    number = min(blocks) if wanted is None else wanted
    if number not in blocks:
        is_range = len(blocks) > 2 and max(blocks) - min(blocks) < len(blocks)
        expected = f"{min(blocks)} to {max(blocks)}" if is_range else one_of(sorted(blocks))
        raise QuantizeError(f"{source}: layer {number} has no experts; expected --layer {expected}")
    return number, blocks[number]


class _Experts:
    """Reads the tensors below a block's "experts", in whichever form they have."""

    def __init__(self, files: SafetensorsFiles, config: Config, block: str) -> None:
        self._files, self._config, self._prefix = files, config, f"{block}.experts."
        self._unread = {name for name in files.locations if name.startswith(self._prefix)}

    def _has(self, ending: str) -> bool:
        return self._prefix + ending in self._files.locations

    def _take(self, ending: str) -> str:
        self._unread.discard(self._prefix + ending)
        return self._prefix + ending

    def _stacked(self, ending: str, *shape: int, of_bytes: bool = False) -> Stack:
        full_shape = (self._config.experts, *shape)
        return self._files.stacked(self._take(ending), full_shape, of_bytes=of_bytes)

    def _separate(self, projection: str, *shape: int) -> Stack:
        return self._files.separate(
            lambda expert: self._take(f"{expert}.{projection}.weight"),
            (self._config.experts, *shape),
        )

    def _gpt_oss_fc(self, projection: str, rows: int, columns: int) -> Fc:
        if self._has(f"{projection}_blocks"):
            count = -(-columns // mxfp4.BLOCK)
            blocks = self._stacked(
                f"{projection}_blocks", rows, count, mxfp4.BLOCK // 2, of_bytes=True
            )
            scales = self._stacked(f"{projection}_scales", rows, count, of_bytes=True)
            if columns % mxfp4.BLOCK:
                raise QuantizeError(
                    f"{self._prefix}{projection} has {columns} columns by config.json; "
                    f"expected a multiple of {mxfp4.BLOCK} for mxfp4"
                )
            weights = mxfp4.decoded(blocks, scales)
        else:
            stored = self._stacked(projection, columns, rows)
            weights = replace(
                stored,
                shape=(self._config.experts, rows, columns),
                read=lambda expert: np.transpose(stored.read(expert)),
            )
        return Fc((weights,), (self._stacked(f"{projection}_bias", rows),))

    def _read_fcs(self) -> tuple[Fc, Fc]:
        hidden, inter = self._config.hidden, self._config.intermediate
        if self._config.is_gpt_oss:
            fc1 = self._gpt_oss_fc("gate_up_proj", 2 * inter, hidden)
            return fc1, self._gpt_oss_fc("down_proj", hidden, inter)
        if self._has("gate_up_proj"):
            gate_and_up: tuple[Stack, ...] = (self._stacked("gate_up_proj", 2 * inter, hidden),)
            down = self._stacked("down_proj", hidden, inter)
        else:
            is_numbered = self._prefix.endswith(".block_sparse_moe.experts.")
            names = ("w1", "w3", "w2") if is_numbered else ("gate_proj", "up_proj", "down_proj")
            gate_and_up = tuple(self._separate(name, inter, hidden) for name in names[:2])
            down = self._separate(names[2], hidden, inter)
        return Fc(gate_and_up, interleave_halves=True), Fc((down,))

    def fcs(self) -> tuple[Fc, Fc]:
        """A tensor that is left over would have changed the result, so it is refused."""
        for name in sorted(self._unread):
            for ending, method in _QUANTIZED_ENDINGS.items():
                if name.endswith(ending):
                    raise QuantizeError(
                        f"{self._files.locations[name]}: tensor '{name}' shows that the experts "
                        f"are quantized with {method}; expected float weights"
                    )
        fcs = self._read_fcs()
        if self._unread:
            name = min(self._unread)
            raise QuantizeError(
                f"{self._files.locations[name]}: tensor '{name}' is not supported; "
                f"expected only the weights of {self._config.experts} experts, by config.json"
            )
        return fcs


class CheckpointSource:
    def __init__(self, source: Path, wanted_layer: int | None, dtype: DType) -> None:
        files = SafetensorsFiles(source)
        config_path = (source if source.is_dir() else source.parent) / "config.json"
        config = read_config(config_path)
        number, block = _choose_block(files, source, wanted_layer)
        fcs = _Experts(files, config, block).fcs()
        self.files = {config_path, *files.files}

        self.notes = [f"the router of {block} is left out; give its logits as router_probs"]
        if wanted_layer is None:
            self.notes.insert(0, f"taking layer {number}, the first with experts; see --layer")
        if any(name.startswith(f"{block}.shared_expert") for name in files.locations):
            self.notes.append(f"the shared expert of {block} is left out; add its result to y")

        kind = helper.np_dtype_to_tensor_dtype(dtype)
        widths = {"input": config.hidden, "router_probs": config.experts, "y": config.hidden}
        *inputs, result = (
            helper.make_tensor_value_info(name, kind, ["tokens", width])
            for name, width in widths.items()
        )
        node = helper.make_node(
            "MoE", ["input", "router_probs"], ["y"], block, None, MICROSOFT_DOMAIN
        )
        self.model = helper.make_model(
            helper.make_graph([node], block, inputs, [result]),
            opset_imports=[helper.make_opsetid("", NEW_OPSET)],
            ir_version=_IR_VERSION,
            producer_name=PROGRAM,
        )
        layer = Layer(f"layer {number}", dtype, fcs, config.attributes)
        self.sites = [Site(self.model.graph, self.model.graph.node[0], layer, "")]

    def finish(self, output: Output) -> None:
        """There are no other tensors."""
