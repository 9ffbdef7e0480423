"""Finds tensors in a checkpoint's .safetensors files, without reading their data.

The safetensors library gives no offsets, and only maps files, which FileRange avoids.
"""

import functools
import math
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .._messages import InputError, about, one_of
from .._text_files import parse_json, read_json, regular_file_size
from .._types import Array, DType, named_type
from .tensors import (
    FileRange,
    Stack,
    Tensor,
    stack_in_file,
    tensor_in_file,
)

FLOAT_CODES, FP8_CODE = ("F16", "BF16", "F32"), "F8_E4M3"
_TYPE_NAMES = {
    "F16": "float16",
    "BF16": "bfloat16",
    "F32": "float32",
    "U8": "uint8",
    "I32": "int32",
    FP8_CODE: "float8_e4m3fn",
    "F8_E8M0": "float8_e8m0fnu",
}
SINGLE_FILE, INDEX_FILE = "model.safetensors", "model.safetensors.index.json"
_LENGTH_BYTES = 8
_LARGEST_HEADER = 100_000_000  # The format's own limit.


@dataclass
class _Header:
    entries: dict[str, Any]
    data: FileRange

    def locate(
        self, name: str, shape: tuple[int, ...], codes: Collection[str]
    ) -> tuple[DType, FileRange]:
        match self.entries[name]:
            case {"dtype": str(code), "shape": found, "data_offsets": [int(begin), int(end)]}:
                if code not in codes:
                    raise InputError(f"its type is {code}; expected {one_of(codes)}")
            case _:
                raise InputError("its entry in the header is malformed")
        if found != list(shape):
            raise InputError(f"its shape is {found}; expected {list(shape)} by config.json")
        dtype = named_type(_TYPE_NAMES[code])
        length = math.prod(shape) * dtype.itemsize
        if begin < 0 or end - begin != length:
            raise InputError(f"its offsets are {begin} and {end}; expected {length} bytes")
        if end > self.data.length:
            raise InputError(f"the file is cut short by at least {end - self.data.length} bytes")
        return dtype, FileRange(self.data.path, self.data.offset + begin, length)


def _read_header(path: Path) -> _Header:
    with about(path):
        size = regular_file_size(path)
        with path.open("rb") as file:
            start = file.read(_LENGTH_BYTES)
            if start == b"version ":
                raise InputError("it is a Git LFS pointer; expected the file itself")
            length = int.from_bytes(start, "little")
            if length > min(size - _LENGTH_BYTES, _LARGEST_HEADER):
                raise InputError(
                    f"its header claims {length} bytes of {size}; expected a safetensors file"
                )
            entries = parse_json(file.read(length))
    entries.pop("__metadata__", None)
    offset = _LENGTH_BYTES + length
    return _Header(entries, FileRange(path, offset, size - offset))


def read_index(path: Path) -> dict[str, Path]:
    shards = read_json(path).get("weight_map")
    with about(path):
        if not isinstance(shards, dict):
            raise InputError("expected a weight_map from tensors to files; found none")
        for name, file in shards.items():
            is_name = isinstance(file, str) and file.isprintable()
            if not is_name or Path(file).is_absolute() or ".." in Path(file).parts:
                raise InputError(
                    f"tensor '{name}' is in {file!r}; expected a file in the checkpoint's folder"
                )
    return {name: path.parent / file for name, file in shards.items()}


class SafetensorsFiles:
    """With an index, only the shards that are asked for need to exist."""

    def __init__(self, source: Path) -> None:
        self._source = source
        self._header = functools.cache(_read_header)
        folder = source if source.is_dir() else source.parent
        index, shards = folder / INDEX_FILE, sorted(folder.glob("*.safetensors"))
        if not source.is_dir():
            self.locations = self._list([source])
        elif (folder / SINGLE_FILE).exists():
            self.locations = self._list([folder / SINGLE_FILE])
        elif index.exists():
            self.locations = read_index(index)
        elif shards:
            self.locations = self._list(shards)
        else:
            raise InputError(f"{source}: expected .safetensors files in it; found none")
        self.files = {index, *shards, *self.locations.values()}
        self.unread = set(self.locations)

    def _list(self, files: list[Path]) -> dict[str, Path]:
        locations: dict[str, Path] = {}
        for file in files:
            for name in self._header(file).entries:
                if locations.setdefault(name, file) != file:
                    raise InputError(
                        f"{file}: tensor '{name}' is also in {locations[name].name}; "
                        "name one of the files as the source"
                    )
        return locations

    def _locate(
        self, name: str, shape: tuple[int, ...], codes: Collection[str]
    ) -> tuple[str, DType, FileRange]:
        path = self.locations.get(name)
        if path is None or name not in self._header(path).entries:
            raise InputError(f"{path or self._source}: tensor '{name}' is missing")
        label = f"{path}: tensor '{name}'"
        self.unread.discard(name)
        with about(label):
            return label, *self._header(path).locate(name, shape, codes)

    def entry(self, name: str) -> dict[str, Any]:
        """What its header says of a tensor, unchecked."""
        entry = (
            self._header(self.locations[name]).entries.get(name) if name in self.locations else {}
        )
        return entry if isinstance(entry, dict) else {}

    def has_matrix(self, name: str) -> bool:
        """By the name of its floats, though it may have codes in their place."""
        codes = (f"{name.removesuffix('.weight')}.{one}" for one in ("qweight", "weight_packed"))
        return any(one in self.locations for one in (name, *codes))

    def first_of(self, names: Sequence[str]) -> str:
        """The spelling of a matrix that the checkpoint has, or else the usual one."""
        return next(filter(self.has_matrix, names), names[0])

    def refuse_unread(self, names: Iterable[str]) -> None:
        """A tensor that is left over would have changed the result."""
        if name := min(names, default=None):
            raise InputError(
                f"{self.locations[name]}: tensor '{name}' is not supported; "
                "expected only those of the model that config.json describes"
            )

    def tensor(self, name: str, *shape: int, types: Collection[str] = FLOAT_CODES) -> Tensor:
        label, dtype, data = self._locate(name, shape, types)
        return tensor_in_file(label, shape, dtype, data)

    def stacked(
        self, name: str, shape: tuple[int, ...], types: Collection[str] = FLOAT_CODES
    ) -> Stack:
        """One tensor of this shape that holds all experts."""
        label, dtype, data = self._locate(name, shape, types)
        return stack_in_file(label, shape, dtype, data)

    def separate(self, name_of: Callable[[int], str], shape: tuple[int, ...]) -> Stack:
        """One tensor for each expert, which together have this shape."""
        found = [self._locate(name_of(one), shape[1:], FLOAT_CODES) for one in range(shape[0])]
        labels, dtypes, ranges = zip(*found, strict=True)

        def read(expert: int) -> Array:
            data = ranges[expert]
            return np.frombuffer(data.read(0, data.length), dtypes[expert]).reshape(shape[1:])

        size = sum(data.length for data in ranges)
        return Stack(shape, dtypes[0], read, labels.__getitem__, size)
