"""What a tool's MODEL argument stands for: an export, or a checkpoint that is to become one."""

import os
from pathlib import Path

from .._checkpoint import config
from .._checkpoint.hub import Checkpoint, find_checkpoint
from .._errors import Error
from .._model_options import ModelOptions
from .._quantize.recipe import Format, Recipe
from .converted import converted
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


class ModelSource:
    """Finding it is quick. Only `export` downloads and converts weights."""

    def __init__(self, options: ModelOptions) -> None:
        self._options = options
        found = find_checkpoint(options.model, options.revision)
        self.folder = found.folder
        """It holds the tokenizer and the chat template."""
        self.checkpoint: Checkpoint | None = None
        if os.path.lexists(self.folder / CONFIG) and not found.hub_name:
            for option in ("bits", "type"):
                if getattr(options, option):
                    raise Error(
                        f"{self.folder} is an export already; --{option} is for checkpoints"
                    )
        elif not os.path.lexists(self.folder / config.CONFIG) or (
            not any(self.folder.glob("*.safetensors*")) and _exports_below(self.folder)
        ):
            raise _refuse_folder(self.folder)
        elif options.weights_layout:
            raise Error(f"{options.model} is a checkpoint; --weights-layout is for exports")
        else:
            config.read_decoder_config(self.folder)
            self.checkpoint = found

    def export(self) -> Export:
        if not self.checkpoint:
            return read_export(self.folder)
        options = self._options
        recipe = Recipe(
            _BEST_FORMATS[options.bits or 4],
            type_name=options.type or "float16",
            context_length="whole",
        )
        return read_export(converted(self.checkpoint, options.revision, recipe))
