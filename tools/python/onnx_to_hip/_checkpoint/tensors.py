"""Tensors that stay in their files, and are read a slice at a time."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from .._messages import InputError, about
from .._types import Array, DType

_BAND_ELEMENTS = 1 << 24
RowReader = Callable[[int, int], Array]
"""Takes the first row and the one after the last."""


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
                raise InputError("the file shrank while it was being read")
        return data


@dataclass(frozen=True, eq=False)
class Codes:
    """A matrix as a quantized checkpoint has it. Each weight is (code - zero point) * scale."""

    bits: int
    block: int
    """How many columns share a scale."""
    read_rows: RowReader
    """One element for each weight."""
    read_scales: Callable[[], Array]
    read_zero_points: Callable[[], Array] | None = None
    """Both are [rows, blocks]."""
    read_order: Callable[[], Array | None] = lambda: None
    """The columns block after block, unless they stand so."""
    fp8_rows: int | None = None
    """If the codes are FP8, how many rows share a scale."""

    @property
    def kind(self) -> tuple[int, bool]:
        return self.bits, bool(self.fp8_rows)

    def take(self, rows: Array) -> "Codes":
        scales, zero_points = self.read_scales, self.read_zero_points
        return replace(
            self,
            read_rows=_taking(self.read_rows, rows),
            read_scales=lambda: scales()[rows],
            read_zero_points=(lambda: zero_points()[rows]) if zero_points else None,
        )


@dataclass(frozen=True)
class Tensor:
    """A dense matrix or a vector."""

    label: str
    shape: tuple[int, ...]
    read_rows: RowReader
    gain: float = 1
    codes: Codes | None = None
    """What the rows are decoded from."""

    def read(self, start: int = 0, end: int | None = None) -> Array:
        """As float32, times the gain."""
        end = self.shape[0] if end is None else min(end, self.shape[0])
        values: Array = np.multiply(self.read_rows(start, end), self.gain, dtype=np.float32)
        return values

    def band_starts(self) -> range:
        """Its step is a count of rows that takes little memory."""
        return range(0, self.shape[0], max(1, _BAND_ELEMENTS // math.prod(self.shape[1:])))

    def bands(self) -> Iterator[Array]:
        starts = self.band_starts()
        return (self.read(start, start + starts.step) for start in starts)

    def times(self, gain: float) -> "Tensor":
        return replace(self, gain=self.gain * gain)

    def changed(self, change: Callable[[Array], Array]) -> "Tensor":
        """For a small tensor. The change gets all of it, and keeps its shape."""
        return Tensor(self.label, self.shape, lambda start, end: change(self.read())[start:end])

    def take(self, rows: Array) -> "Tensor":
        """These rows, in this order."""
        shape, codes = (len(rows), *self.shape[1:]), self.codes and self.codes.take(rows)
        return replace(self, shape=shape, read_rows=_taking(self.read_rows, rows), codes=codes)


def _taking(read_rows: RowReader, rows: Array) -> RowReader:
    def read(start: int, end: int) -> Array:
        wanted = rows[start:end]
        first = int(wanted.min())
        taken: Array = read_rows(first, int(wanted.max()) + 1)[wanted - first]
        return taken

    return read


def tensor_in_memory(label: str, values: Array) -> Tensor:
    return Tensor(label, values.shape, lambda start, end: values[start:end])


def tensor_in_file(label: str, shape: tuple[int, ...], dtype: DType, data: FileRange) -> Tensor:
    size = math.prod(shape[1:]) * dtype.itemsize

    def read_rows(start: int, end: int) -> Array:
        stored = data.read(start * size, (end - start) * size)
        return np.frombuffer(stored, dtype).reshape(-1, *shape[1:])

    return Tensor(label, shape, read_rows)


@dataclass(frozen=True, eq=False)
class Stack:
    """One array for each expert: a matrix, or a bias. The shape starts with the experts."""

    shape: tuple[int, ...]
    dtype: DType
    read: Callable[[int], Array]
    describe: Callable[[int], str]
    """Where an expert's array comes from, for messages."""
    stored_bytes: int
    matrices: Sequence[Tensor] = ()
    """The same arrays, in a quantized checkpoint."""


def stack_of(matrices: Sequence[Tensor]) -> Stack:
    shape, labels = (len(matrices), *matrices[0].shape), [matrix.label for matrix in matrices]
    floats = np.dtype(np.float32)
    return Stack(shape, floats, lambda one: matrices[one].read(), labels.__getitem__, 0, matrices)


def stack_in_file(label: str, shape: Sequence[int], dtype: DType, data: FileRange) -> Stack:
    size = math.prod(shape[1:]) * dtype.itemsize

    def read(expert: int) -> Array:
        return np.frombuffer(data.read(expert * size, size), dtype).reshape(shape[1:])

    return Stack(tuple(shape), dtype, read, _describe_slice(label), data.length)


def stack_in_memory(label: str, values: Array) -> Stack:
    return Stack(
        values.shape, values.dtype, values.__getitem__, _describe_slice(label), values.nbytes
    )


def scaled_stack(stack: Stack, gain: Callable[[int], float]) -> Stack:
    """Each expert has a gain of its own."""
    if stack.matrices:
        return stack_of([matrix.times(gain(one)) for one, matrix in enumerate(stack.matrices)])
    return replace(stack, read=lambda one: np.multiply(stack.read(one), gain(one), dtype="f"))


def halves(stack: Stack) -> tuple[Stack, Stack]:
    """Of each expert's rows."""
    experts, rows, columns = stack.shape
    if stack.matrices:
        first, second = (
            stack_of([matrix.take(half) for matrix in stack.matrices])
            for half in np.split(np.arange(rows), 2)
        )
        return first, second
    half = replace(stack, shape=(experts, rows // 2, columns), stored_bytes=stack.stored_bytes // 2)
    return (
        replace(half, read=lambda one: stack.read(one)[: rows // 2]),
        replace(half, read=lambda one: stack.read(one)[rows // 2 :]),
    )


def _describe_slice(label: str) -> Callable[[int], str]:
    return lambda expert: f"{label}, expert {expert}"
