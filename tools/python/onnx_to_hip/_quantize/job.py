"""One run of the tool, from the source to the written files."""

from contextlib import ExitStack
from pathlib import Path

import numpy as np

from .checkpoint_source import CheckpointSource
from .conversion import Source, convert
from .layer import Format
from .messages import QuantizeError, about
from .onnx_source import OnnxSource
from .output import Output
from .tensors import FLOAT_TYPES


def _open_source(path: Path, layer: int | None, type_name: str | None) -> Source:
    with about(path):
        path.stat()
    if path.is_dir() or path.suffix == ".safetensors":
        return CheckpointSource(path, layer, FLOAT_TYPES[type_name or "float16"])
    if layer is not None or type_name is not None:
        raise QuantizeError(
            f"{path}: {'--type' if type_name else '--layer'} is for checkpoints; "
            "in an ONNX model, every MoE node is quantized and keeps its type"
        )
    return OnnxSource(path)


def run(path: Path, target: Path, form: Format, layer: int | None, type_name: str | None) -> None:
    # NaN among the weights is reported by name, and needs no warning from NumPy before that.
    with ExitStack() as cleanup, np.errstate(invalid="ignore"):
        source = _open_source(path, layer, type_name)
        convert(source, form, Output(target, source.files, cleanup))
