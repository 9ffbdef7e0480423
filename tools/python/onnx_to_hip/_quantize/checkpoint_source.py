"""One MoE layer of a Hugging Face checkpoint, as a model of its own."""

import re
from pathlib import Path

from onnx import helper

from .._checkpoint.config import CONFIG, read_experts_config
from .._checkpoint.experts import read_experts, refuse_quantized
from .._checkpoint.hub import Checkpoint
from .._checkpoint.layer import Layer
from .._checkpoint.safetensors_files import INDEX_FILE, SafetensorsFiles
from .._messages import InputError, one_of
from .._types import DType
from .conversion import NEW_OPSET, Site
from .decoder_graph import PRODUCER
from .output import Output
from .qmoe import MICROSOFT_DOMAIN

_EXPERTS_NAME = re.compile(
    r"(?P<block>(?P<layer>(model\.)?(language_model\.)?layers\.(?P<number>\d{1,9})\.)"
    r"(mlp|block_sparse_moe))\.(experts|input_linear|output_linear)\."
)
_IR_VERSION = 10


def _choose_layer(files: SafetensorsFiles, source: Path, wanted: int | None) -> re.Match[str]:
    matches = filter(None, map(_EXPERTS_NAME.match, files.locations))
    layers = {int(match["number"]): match for match in matches}
    if not layers:
        raise InputError(
            f"{source}: expected tensors such as model.layers.0.mlp.experts.*; found none"
        )
    number = min(layers) if wanted is None else wanted
    if number not in layers:
        is_range = len(layers) > 2 and max(layers) - min(layers) < len(layers)
        expected = f"{min(layers)} to {max(layers)}" if is_range else one_of(sorted(layers))
        raise InputError(f"{source}: layer {number} has no experts; expected --layer {expected}")
    return layers[number]


class CheckpointSource:
    def __init__(self, checkpoint: Checkpoint, wanted_layer: int | None, dtype: DType) -> None:
        source = checkpoint.folder
        folder = source if source.is_dir() else source.parent
        checkpoint.fetch_texts()
        if checkpoint.hub_name and not (folder / INDEX_FILE).exists():
            read_experts_config(folder)
            checkpoint.fetch_weights()
        files, config = SafetensorsFiles(source), read_experts_config(folder)
        chosen = _choose_layer(files, source, wanted_layer)
        number, block = int(chosen["number"]), chosen["block"]
        checkpoint.fetch_weights(block)
        refuse_quantized(files, f"{block}.experts.")
        fcs = read_experts(files, config, chosen["layer"])
        files.refuse_unread(
            name for name in files.unread if name.startswith(block) and _EXPERTS_NAME.match(name)
        )
        self.files = {folder / CONFIG, *files.files}

        self.notes = [f"the router of {block} is left out; give its logits as router_probs"]
        if wanted_layer is None:
            self.notes.insert(0, f"taking layer {number}, the first with experts; see --layer")
        if any(name.startswith(f"{block}.shared_expert") for name in files.locations):
            self.notes.append(f"the shared expert of {block} is left out; add its result to y")

        kind = helper.np_dtype_to_tensor_dtype(dtype)
        widths = {"input": config.hidden, "router_probs": config.count, "y": config.hidden}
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
            producer_name=PRODUCER,
        )
        layer = Layer(f"layer {number}", dtype, fcs, config.attributes)
        self.sites = [Site(self.model.graph, self.model.graph.node[0], layer, "")]

    def finish(self, output: Output) -> None:
        """There are no other tensors."""
