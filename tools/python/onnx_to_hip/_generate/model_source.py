"""What a tool's MODEL argument stands for: an export, or a checkpoint that is to become one."""

import os
from pathlib import Path

from .._checkpoint import config
from .._checkpoint.hub import Checkpoint, find_checkpoint
from .._errors import Error
from .._messages import note
from .._model_options import ModelOptions
from .._quantize.recipe import Format, Recipe
from .converted import Converted
from .export import CONFIG, Export, read_export

# By the experts' bits. docs/quality.md compares them with the other formats.
_BEST_FORMATS = {4: Format(4, 32, "packed"), 8: Format(8, 32)}


def _refuse_folder(folder: Path) -> Error:
    expected = (
        f"expected a hub name such as owner/model, or a folder with a checkpoint's "
        f"{config.CONFIG} or an export's {CONFIG}"
    )
    if not folder.is_dir():
        return Error(f"{folder} {'is a file' if folder.exists() else 'does not exist'}, {expected}")
    # A published repository has one export for each provider, a level or two down.
    below = _exports_below(folder)
    hint = f"; try {' or '.join(below[:4])}" if below else ""
    return Error(f"{folder} has no {CONFIG} and no checkpoint, {expected}{hint}")


def _exports_below(folder: Path) -> list[str]:
    return sorted(str(p.parent) for depth in (1, 2) for p in folder.glob("*/" * depth + CONFIG))


def _is_checkpoint(found: Checkpoint, options: ModelOptions) -> bool:
    folder = found.folder
    if os.path.lexists(folder / CONFIG) and not found.hub_name:
        for option in ("bits", "type"):
            if getattr(options, option):
                raise Error(f"{folder} is an export already; --{option} is for checkpoints")
        return False
    if not os.path.lexists(folder / config.CONFIG) or (
        not any(folder.glob("*.safetensors*")) and _exports_below(folder)
    ):
        raise _refuse_folder(folder)
    if options.weights_layout:
        raise Error(f"{options.model} is a checkpoint; --weights-layout is for exports")
    return True


class ModelSource:
    """Finding it is quick. Only `export` downloads and converts weights."""

    def __init__(self, options: ModelOptions) -> None:
        found = find_checkpoint(options.model, options.revision)
        self.checkpoint = found if _is_checkpoint(found, options) else None
        self.folder = found.folder
        """It holds the tokenizer, the chat template and the settings."""
        self._converted = None
        if not self.checkpoint:
            return
        decoder, bits = config.read_decoder_config(found.folder), options.bits
        if bits and (decoder.quantization or not any(layer.experts for layer in decoder.layers)):
            note(f"{options.model} has no float experts, so --bits changes nothing")
            bits = None
        form, type_name = _BEST_FORMATS[bits or 4], options.type or "float16"
        recipe = Recipe(form, type_name=type_name, context_length="whole")
        self._converted = Converted(found, options.revision, recipe)
        if self._converted.is_of_this_commit():
            self.folder = self._converted.folder
        else:
            found.fetch_texts()

    def export(self) -> Export:
        if not self._converted:
            return read_export(self.folder)
        self._converted.make_current()
        return read_export(self._converted.folder)
