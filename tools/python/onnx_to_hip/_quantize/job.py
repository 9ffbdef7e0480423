"""One run of the tool, from the source to the written files."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from .._checkpoint.hub import find_checkpoint, is_hub_name
from .._messages import InputError, about, note, printable, size_text
from .._types import named_type
from .checkpoint_source import CheckpointSource
from .conversion import Source, convert, report
from .export_folder import Conversion
from .onnx_source import OnnxSource
from .output import Output
from .recipe import Format, Recipe

_FOR_WHOLE_MODELS = ("dense_bits", "context_length", "requantize")
_FOR_CHECKPOINTS = ("type", "layer", "revision", *_FOR_WHOLE_MODELS)


@dataclass(frozen=True)
class Request:
    source: str
    output: Path
    bits: int
    block_size: int | None
    zero_points: Literal["none", "packed", "float16"]
    revision: str | None
    type: str | None
    layer: int | None
    dense_bits: int | None
    context_length: int | None
    requantize: bool | None
    for_onnxruntime: bool

    @property
    def form(self) -> Format:
        return Format(self.bits, self.block_size, self.zero_points)

    def refuse(self, options: tuple[str, ...], reason: str) -> None:
        for option in options:
            if getattr(self, option) is not None:
                raise InputError(f"{self.source}: --{option.replace('_', '-')} is for {reason}")


def _convert_whole(request: Request) -> None:
    if request.output == Path("-"):
        raise InputError("-o is standard output; expected a folder or a file's name")
    checkpoint = find_checkpoint(request.source, request.revision)
    if not checkpoint.folder.is_dir():
        raise InputError(f"{request.source}: expected its folder, or -o OUT.onnx for one layer")
    checkpoint.fetch_decoder()
    recipe = Recipe(
        request.form,
        request.dense_bits or 8,
        request.type or "float16",
        request.context_length or "economical",
        keeps_codes=not request.requantize,
    )
    conversion = Conversion(checkpoint.folder, recipe)
    for text in conversion.notes():
        note(printable(text))
    report(conversion.formats)
    size = conversion.write(request.output)
    for kind, error in conversion.errors():
        report(f"  error of the {kind} {error:.2%}")
    report(f"wrote {request.output}, {size_text(size)}")


def _convert_layers(request: Request, is_checkpoint: bool) -> None:
    source: Source
    if is_checkpoint:
        request.refuse(_FOR_WHOLE_MODELS, "a whole model, which goes to a folder")
        checkpoint = find_checkpoint(request.source, request.revision)
        source = CheckpointSource(checkpoint, request.layer, named_type(request.type or "float16"))
    else:
        reason = "checkpoints; in an ONNX model, every MoE node is quantized and keeps its type"
        request.refuse(_FOR_CHECKPOINTS, reason)
        source = OnnxSource(Path(request.source))
    # NaN among the weights is reported by name, and needs no warning from NumPy before that.
    with ExitStack() as cleanup, np.errstate(invalid="ignore"):
        output = Output(request.output, source.files, cleanup)
        convert(source, request.form, output, for_onnxruntime=request.for_onnxruntime)


def run(request: Request) -> None:
    path, is_checkpoint = Path(request.source), is_hub_name(request.source)
    if not is_checkpoint:
        with about(path):
            path.stat()
        is_checkpoint = path.is_dir() or path.suffix == ".safetensors"
    wants_layer = request.layer is not None or request.output.suffix.lower() == ".onnx"
    if is_checkpoint and not wants_layer:
        _convert_whole(request)
    else:
        _convert_layers(request, is_checkpoint)
