"""What genai_config.json says about an export."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._text_files import read_json, unexpected

CONFIG = "genai_config.json"


@dataclass(frozen=True)
class Export:
    folder: Path
    model: Path
    context_length: int
    end_tokens: frozenset[int]
    providers: object
    """The compiler reads them too, for the order of the weights."""


def _at(config: object, name: str) -> Any:  # noqa: ANN401
    """The value at a dotted name, or None."""
    for key in name.split("."):
        config = config.get(key) if isinstance(config, dict) else None
    return config


def _is_integer_from(least: int, value: object) -> bool:
    return type(value) is int and value >= least


def read_export(folder: Path) -> Export:
    path = folder / CONFIG
    config = read_json(path)

    filename = _at(config, name := "model.decoder.filename")
    if not isinstance(filename, str) or not (folder / filename).is_file():
        raise unexpected(path, name, filename, f"the name of an ONNX file in {folder}")

    context_length = _at(config, name := "model.context_length")
    if not _is_integer_from(1, context_length):
        raise unexpected(path, name, context_length, "a whole number from 1")

    ends = _at(config, name := "model.eos_token_id")
    end_tokens = ends if isinstance(ends, list) else [ends]
    if not all(_is_integer_from(0, token) for token in end_tokens):
        raise unexpected(path, name, ends, "a token's id or a list of them")

    providers = _at(config, "model.decoder.session_options.provider_options")
    return Export(folder, folder / filename, context_length, frozenset(end_tokens), providers)
