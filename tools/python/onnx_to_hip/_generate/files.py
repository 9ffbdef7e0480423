"""Reading an export's text files, with errors that name them."""

import json
from pathlib import Path
from typing import Any

from .._errors import Error


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as failure:
        raise Error(f"cannot read {path}: {failure.strerror}") from None
    except UnicodeDecodeError as failure:
        found = f"byte 0x{failure.object[failure.start]:02X} at offset {failure.start}"
        raise Error(f"{path}: found {found}, expected UTF-8") from None


def read_json_object(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(read_text(path))
    except ValueError as failure:
        raise Error(f"{path}: not valid JSON: {failure}") from None
    if not isinstance(content, dict):
        raise unexpected(path, "the content", content, "an object")
    return content


def unexpected(path: Path, name: str, value: object, expected: str) -> Error:
    """The error for a JSON value, which is None if it is missing."""
    found = "missing" if value is None else json.dumps(value, ensure_ascii=False)
    shortened = found if len(found) <= 60 else f"{found[:57]}..."
    return Error(f"{path}: {name} is {shortened}, expected {expected}")
