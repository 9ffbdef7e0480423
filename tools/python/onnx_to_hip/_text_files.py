"""Reading text files, with errors that name them."""

import io
import json
import os
import stat
from pathlib import Path
from typing import Any

from ._errors import Error
from ._messages import InputError, about

STANDARD_INPUT = "-"
_LARGEST_TEXT = 16 << 20


def regular_file_size(path: Path) -> int:
    """Checked before opening, because a pipe would block."""
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise InputError("it is not a regular file")
    return status.st_size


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


def parse_json(content: bytes) -> dict[str, Any]:
    try:
        value = json.loads(content)  # Given bytes, it allows a byte-order mark.
    except (ValueError, RecursionError) as error:
        raise InputError(f"its JSON is not valid: {error}") from None
    if not isinstance(value, dict):
        raise InputError(f"its JSON is a {type(value).__name__}; expected an object")
    return value


def read_json(path: Path) -> dict[str, Any]:
    with about(path):
        regular_file_size(path)
        return parse_json(path.read_bytes())


def read_json_if_present(path: Path) -> dict[str, Any]:
    """A broken link is a file that should be there."""
    return read_json(path) if os.path.lexists(path) else {}


def unexpected(path: Path, name: str, value: object, expected: str) -> Error:
    """The error for a JSON value, which is None if it is missing."""
    found = "missing" if value is None else json.dumps(value, ensure_ascii=False)
    shortened = found if len(found) <= 60 else f"{found[:57]}..."
    return Error(f"{path}: {name} is {shortened}, expected {expected}")
