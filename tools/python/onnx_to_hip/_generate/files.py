"""Reading text files, with errors that name them."""

import io
import json
import os
from pathlib import Path
from typing import Any

from .._errors import Error

STANDARD_INPUT = "-"
_LARGEST_TEXT = 16 << 20


def _decoded(content: bytes, name: object) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read()
    except UnicodeDecodeError as failure:
        found = f"byte 0x{failure.object[failure.start]:02X} at offset {failure.start}"
        raise Error(f"{name}: found {found}, expected UTF-8") from None


def read_text(path: Path) -> str:
    try:
        return _decoded(path.read_bytes(), path)
    except OSError as failure:
        raise Error(f"cannot read {path}: {failure.strerror}") from None


def read_users_text(name: str) -> str:
    """Without the line breaks at its end, which editors add unasked."""
    is_piped = name == STANDARD_INPUT
    label = "standard input" if is_piped else name
    try:
        with open(0 if is_piped else name, "rb", closefd=not is_piped) as file:
            content = file.read(_LARGEST_TEXT + 1)
    except OSError as failure:
        raise Error(f"cannot read {label}: {failure.strerror}") from None
    if len(content) > _LARGEST_TEXT:
        raise Error(f"{label} has over {_LARGEST_TEXT >> 20} MiB, expected at most that")
    text = _decoded(content, label).rstrip("\n")
    if "\0" in text:
        raise Error(f"{label} has null characters, as UTF-16 does, expected UTF-8 text")
    if not text:
        raise Error(f"{label} is empty, expected some text")
    return text


def read_json_object(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(read_text(path))
    except ValueError as failure:
        raise Error(f"{path}: not valid JSON: {failure}") from None
    if not isinstance(content, dict):
        raise unexpected(path, "the content", content, "an object")
    return content


def read_json_if_present(path: Path) -> dict[str, Any]:
    """A broken link is a file that should be there."""
    return read_json_object(path) if os.path.lexists(path) else {}


def unexpected(path: Path, name: str, value: object, expected: str) -> Error:
    """The error for a JSON value, which is None if it is missing."""
    found = "missing" if value is None else json.dumps(value, ensure_ascii=False)
    shortened = found if len(found) <= 60 else f"{found[:57]}..."
    return Error(f"{path}: {name} is {shortened}, expected {expected}")
