"""Converts a whole checkpoint into a folder like those of onnxruntime-genai's builder."""

import json
import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from .._checkpoint.decoder import read_decoder
from .._checkpoint.hub import TEXT_FILES, TOKENIZER
from .._folders import STAGING, own_folder, remove_staging
from .._generate.export import CONFIG as GENAI_CONFIG
from .._interrupts import on_stop_signals
from .._messages import InputError, about, progress_bar, size_text
from .._text_files import regular_file_size
from .decoder_graph import PRODUCER, DecoderGraph
from .genai_config import MODEL_FILE, genai_config
from .output import Output
from .probe import probe
from .recipe import Recipe
from .weights import relative_error

# A folder is no export until the last is there.
_FILES = (f"{MODEL_FILE}.data", MODEL_FILE, *TEXT_FILES, GENAI_CONFIG)
_LIST = f".written-by-{PRODUCER}"
"""It names the files that a later run may replace."""


def _listed(folder: Path) -> list[str]:
    lines = (folder / _LIST).read_bytes().split() if (folder / _LIST).exists() else []
    return [name for name in _FILES if name.encode() in lines]


def _check_target(folder: Path, names: Collection[str], needed_bytes: int) -> None:
    for name in names:
        if os.path.lexists(folder / name) and name not in _listed(folder):
            raise InputError(
                f"it has a {name} that {PRODUCER} did not write; choose another output"
            )
    if (free := shutil.disk_usage(folder).free) < needed_bytes:
        raise InputError(f"its disk has {size_text(free)} free; expected {size_text(needed_bytes)}")


def _move_in(folder: Path, names: Collection[str]) -> None:
    """Wherever this is killed, the list covers the files that are ours."""
    (folder / STAGING / _LIST).write_text("".join(f"{name}\n" for name in names))
    for name in reversed(_listed(folder)):
        (folder / name).unlink(missing_ok=True)
    for name in (_LIST, *names):
        (folder / STAGING / name).replace(folder / name)


@contextmanager
def _staged(folder: Path, texts: Collection[str], needed_bytes: int) -> Iterator[Path]:
    """Gives a hidden folder, whose files then replace an earlier export's."""
    names = [name for name in _FILES if name in texts or name.startswith(MODEL_FILE)]
    with ExitStack() as cleanup:
        with about(folder):
            cleanup.enter_context(own_folder(folder))
            remove_staging(folder)
            _check_target(folder, names, needed_bytes)
            cleanup.callback(remove_staging, folder)
            (folder / STAGING).mkdir()
        yield folder / STAGING
        with about(folder), on_stop_signals(lambda *_: None):  # It is too late to stop.
            _move_in(folder, names)


class Conversion:
    """Whatever the checkpoint's headers show to be wrong is refused before anything is written."""

    def __init__(self, checkpoint: Path, recipe: Recipe) -> None:
        decoder = read_decoder(checkpoint)
        self._decoder, self._graph = decoder, DecoderGraph(decoder, recipe)
        settings = genai_config(checkpoint, decoder.config, self._graph)
        self._texts = {GENAI_CONFIG: f"{json.dumps(settings, indent=2)}\n".encode()}
        for path in (checkpoint / name for name in TEXT_FILES):
            if os.path.lexists(path):
                with about(path):
                    regular_file_size(path)
                    self._texts[path.name] = path.read_bytes()

    @property
    def formats(self) -> str:
        kinds = [
            f"{kind} {', and '.join(dict.fromkeys(formats))}"
            for kind, formats in self._graph.formats.items()
            if formats
        ]
        return "; ".join([*kinds, f"activations {self._graph.recipe.type_name}"])

    def notes(self) -> Iterator[str]:
        yield from dict.fromkeys(self._graph.notes)
        if not self._graph.formats["experts"]:
            yield "the model has no experts, so only --dense-bits decides its size"
        if TOKENIZER not in self._texts:
            yield f"the checkpoint has no {TOKENIZER}, which generating text needs"

    def errors(self) -> Iterator[tuple[str, float]]:
        """Once written: the relative L2 error of each kind of weights that we rounded."""
        for kind, role in (("experts", "experts_weights"), ("dense matrices", "codes")):
            if weights := [one for one in self._graph.weights.values() if role in one.tensors]:
                yield kind, relative_error(*(error for one in weights for error in one.errors))

    def write(self, folder: Path) -> int:
        """Returns the bytes of all files."""
        graph = self._graph
        with (
            _staged(folder, self._texts, graph.stored_bytes) as staging,
            ExitStack() as cleanup,
            np.errstate(all="ignore"),  # check_range names the tensor.
        ):
            output = Output(staging / MODEL_FILE, (), cleanup)
            with progress_bar("converting", graph.stored_bytes, "B") as advance:
                for stage, inputs in zip(graph.stages, probe(self._decoder), strict=True):
                    for weights in stage:
                        weights.write(output, inputs, advance)
            size = output.commit(graph.model())
            for name, content in self._texts.items():
                with about(folder / name):
                    size += (staging / name).write_bytes(content)
        return size
