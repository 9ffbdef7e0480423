"""Tensors that stay in their files, and are read a slice at a time."""

import math
import stat
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

from .._types import Array, DType
from .messages import QuantizeError, about

FLOAT_TYPES: dict[str, DType] = {
    "float16": np.dtype(np.float16),
    "bfloat16": np.dtype(ml_dtypes.bfloat16),
    "float32": np.dtype(np.float32),
}


def float_limits(dtype: DType) -> "np.finfo[Any]":
    """Unlike NumPy's finfo, this knows bfloat16 and the smaller types."""
    return ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]


def regular_file_size(path: Path) -> int:
    """Checked before opening, because a pipe would block."""
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise QuantizeError("it is not a regular file")
    return status.st_size


@dataclass(frozen=True)
class FileRange:
    path: Path
    offset: int
    length: int

    def read(self, start: int, count: int) -> bytes:
        # Not mapped: mapped pages count as the process's memory, and I/O errors become signals.
        with about(self.path), self.path.open("rb") as file:
            file.seek(self.offset + start)
            data = file.read(count)
            if len(data) != count:
                raise QuantizeError("the file shrank while it was being read")
        return data


@dataclass(frozen=True, eq=False)
class Stack:
    """One array for each expert: a matrix, or a bias. The shape starts with the experts."""

    shape: tuple[int, ...]
    dtype: DType
    read: Callable[[int], Array]
    describe: Callable[[int], str]
    """Where an expert's array comes from, for messages."""
    stored_bytes: int


def stack_in_file(label: str, shape: Sequence[int], dtype: DType, data: FileRange) -> Stack:
    size = math.prod(shape[1:]) * dtype.itemsize

    def read(expert: int) -> Array:
        return np.frombuffer(data.read(expert * size, size), dtype).reshape(shape[1:])

    return Stack(tuple(shape), dtype, read, _describe_slice(label), data.length)


def stack_in_memory(label: str, values: Array) -> Stack:
    return Stack(
        values.shape, values.dtype, values.__getitem__, _describe_slice(label), values.nbytes
    )


def _describe_slice(label: str) -> Callable[[int], str]:
    return lambda expert: f"{label}, expert {expert}"
