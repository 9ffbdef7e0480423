"""Matrices as AWQ, GPTQ, compressed-tensors and block-scaled FP8 store them."""

from collections.abc import Callable
from functools import partial

import numpy as np

from .._messages import InputError
from .._types import Array
from .quantization_config import Quantization
from .safetensors_files import FLOAT_CODES, FP8_CODE, SafetensorsFiles
from .tensors import Codes, RowReader, Stack, Tensor, stack_of

_WORD_BITS = 32
_WORDS = ("I32",)
_FP8_SCALES = (*FLOAT_CODES, "F8_E8M0")
_AWQ_PLACES = [0, 4, 1, 5, 2, 6, 3, 7]
"""Where in a word each of eight neighbours is."""


def _whole(stored: Tensor) -> Array:
    return stored.read_rows(0, stored.shape[0])


def _unpacked(words: Array, bits: int) -> Array:
    """Along the last axis, low bits first."""
    octets = np.ascontiguousarray(words).view(np.uint8)
    if bits == 8:
        return octets
    return np.stack([octets & 15, octets >> 4], axis=-1).reshape(len(octets), -1)


def _unpacked_awq(words: Array) -> Array:
    return _unpacked(words, 4).reshape(len(words), -1, 8)[..., _AWQ_PLACES].reshape(len(words), -1)


def _words(count: int, bits: int) -> int:
    return -(-count * bits // _WORD_BITS)


def _decoded(label: str, shape: tuple[int, int], codes: Codes) -> Tensor:
    def read_rows(start: int, end: int) -> Array:
        blocks = np.arange(shape[1]) // codes.block
        if (order := codes.read_order()) is not None:
            blocks[order] = blocks.copy()
        values = np.ascontiguousarray(codes.read_rows(start, end)).astype(np.float32)
        if codes.read_zero_points:
            values -= codes.read_zero_points()[start:end].take(blocks, axis=1)
        values *= codes.read_scales()[start:end].take(blocks, axis=1)
        return values

    return Tensor(label, shape, read_rows, codes=codes)


def _fp8(
    label: str,
    shape: tuple[int, int],
    tile: tuple[int, int],
    read_rows: RowReader,
    read_tiles: Callable[[], Array],
) -> Tensor:
    def read_scales() -> Array:
        return read_tiles().astype(np.float32).take(np.arange(shape[0]) // tile[0], axis=0)

    return _decoded(label, shape, Codes(8, tile[1], read_rows, read_scales, fp8_rows=tile[0]))


def _tiles(shape: tuple[int, ...], tile: tuple[int, int]) -> tuple[int, int]:
    return -(-shape[-2] // tile[0]), -(-shape[-1] // tile[1])


class _Module:
    """The tensors of one matrix."""

    def __init__(
        self, files: SafetensorsFiles, given: Quantization, name: str, shape: tuple[int, int]
    ) -> None:
        self._files, self._given, self._name = files, given, name
        self._shape = self._rows, self._columns = shape

    def has(self, ending: str) -> bool:
        return f"{self._name}.{ending}" in self._files.locations

    def _stored(self, ending: str, types: tuple[str, ...], *shape: int) -> Tensor:
        return self._files.tensor(f"{self._name}.{ending}", *shape, types=types)

    def _size(self, ending: str, axis: int) -> int:
        """0 if the tensor is amiss, which asking for it then reports."""
        match self._files.entry(f"{self._name}.{ending}").get("shape"):
            case [int(), int()] as shape:
                return int(shape[axis])
        return 0

    def _bits(self, ending: str, axis: int) -> int:
        return 8 if self._size(ending, axis) == _words(self._columns, 8) else 4

    def _blocks(self, ending: str, axis: int) -> tuple[int, int]:
        """Their size and their count."""
        columns, found = self._columns, self._size(ending, axis)
        sizes = [*self._given.groups, columns]
        if found > 0 and columns % found == 0:
            sizes.append(columns // found)
        size = next((size for size in sizes if -(-columns // size) == found), sizes[0])
        return size, -(-columns // size)

    def _order(self, ending: str, block: int) -> Callable[[], Array | None]:
        if not self.has(ending):
            return lambda: None
        stored = self._stored(ending, _WORDS, self._columns)

        def read() -> Array | None:
            blocks, sorted_blocks = _whole(stored), np.arange(self._columns) // block
            if np.array_equal(blocks, sorted_blocks) or (blocks == -1).all():  # -1 is unset.
                return None
            order = np.argsort(blocks, kind="stable")
            if not np.array_equal(blocks[order], sorted_blocks):
                raise InputError(f"{stored.label}: expected {block} columns in each group")
            return order

        return read

    def awq(self) -> Tensor:
        (block, blocks), width = self._blocks("scales", 0), _words(self._rows, 4)
        words = self._stored("qweight", _WORDS, self._columns, width)
        scales = self._stored("scales", FLOAT_CODES, blocks, self._rows)
        zeros = self._stored("qzeros", _WORDS, blocks, width)

        def read_rows(start: int, end: int) -> Array:
            codes = _unpacked_awq(_whole(words)[:, start // 8 : -(-end // 8)])
            return codes.T[start % 8 :][: end - start]

        def read_zero_points() -> Array:
            return _unpacked_awq(_whole(zeros)).T[: self._rows]

        codes = Codes(4, block, read_rows, lambda: scales.read().T, read_zero_points)
        return _decoded(words.label, self._shape, codes)

    def gptq(self) -> Tensor:
        bits, (block, blocks) = self._bits("qweight", 0), self._blocks("scales", 0)
        words = self._stored("qweight", _WORDS, _words(self._columns, bits), self._rows)
        scales = self._stored("scales", FLOAT_CODES, blocks, self._rows)
        zeros = self._stored("qzeros", _WORDS, blocks, _words(self._rows, bits))
        # The ones were taken from whole words, so a zero point of 0 has borrowed from the next.
        ones = (0x11111111 if bits == 4 else 0x01010101) if self._given.lowered_zero_points else 0
        codes = Codes(
            bits,
            block,
            lambda start, end: _unpacked(_whole(words).T[start:end], bits)[:, : self._columns],
            lambda: scales.read().T,
            lambda: _unpacked(_whole(zeros) + np.int32(ones), bits).T[: self._rows],
            self._order("g_idx", block),
        )
        return _decoded(words.label, self._shape, codes)

    def compressed(self) -> Tensor:
        bits, (block, blocks) = self._bits("weight_packed", 1), self._blocks("weight_scale", 1)
        words = self._stored("weight_packed", _WORDS, self._rows, _words(self._columns, bits))
        scales = self._stored("weight_scale", FLOAT_CODES, self._rows, blocks)
        zeros = None
        if self.has("weight_zero_point") or self._given.needs_zero_points:
            zeros = self._stored("weight_zero_point", _WORDS, _words(self._rows, bits), blocks)

        def read_zero_points() -> Array:
            if not zeros:
                return np.full(scales.shape, 1 << (bits - 1), np.uint8)
            return _unpacked(_whole(zeros).T, bits).T[: self._rows]

        codes = Codes(
            bits,
            block,
            lambda start, end: _unpacked(words.read_rows(start, end), bits)[:, : self._columns],
            scales.read,
            read_zero_points,
            self._order("weight_g_idx", block),
        )
        return _decoded(words.label, self._shape, codes)

    def fp8(self, tile: tuple[int, int]) -> Tensor:
        stored = self._stored("weight", (FP8_CODE,), *self._shape)
        ending = "weight_scale_inv" if self._given.method == "fp8" else "weight_scale"
        scales = self._stored(ending, _FP8_SCALES, *_tiles(self._shape, tile))
        return _fp8(stored.label, self._shape, tile, stored.read_rows, scales.read)

    def leave_out_the_rest(self) -> None:
        """Activations stay floats here, and AutoGPTQ gives every matrix a bias, if only zeros."""
        endings = ("weight_shape", "input_scale", "input_zero_point", "activation_scale")
        self._files.unread -= {f"{self._name}.{ending}" for ending in endings}
        name = f"{self._name}.bias"
        if name in self._files.unread and self._files.tensor(name, self._rows).read().any():
            self._files.unread.add(name)


def read_matrix(
    files: SafetensorsFiles, given: Quantization | None, name: str, rows: int, columns: int
) -> Tensor:
    """The name is that of its floats, which a quantized checkpoint may have left as they were."""
    if not given:
        return files.tensor(name, rows, columns)
    module = _Module(files, given, name.removesuffix(".weight"), (rows, columns))
    if given.method in ("awq", "gptq") and module.has("qweight"):
        matrix = module.awq() if given.method == "awq" else module.gptq()
    elif given.method == "compressed-tensors" and module.has("weight_packed"):
        matrix = module.compressed()
    elif given.tile and files.entry(name).get("dtype") == FP8_CODE:
        matrix = module.fp8(given.tile)
    else:
        return files.tensor(name, rows, columns)
    module.leave_out_the_rest()
    return matrix


def read_fused_experts(
    files: SafetensorsFiles, given: Quantization | None, name: str, shape: tuple[int, int, int]
) -> Stack:
    if not (given and given.tile and files.entry(name).get("dtype") == FP8_CODE):
        return files.stacked(name, shape)
    stored, tile = files.stacked(name, shape, (FP8_CODE,)), given.tile
    scales = files.stacked(f"{name}_scale_inv", (shape[0], *_tiles(shape, tile)), _FP8_SCALES)
    files.unread.discard(f"{name}_activation_scale")

    def matrix(expert: int) -> Tensor:
        def read_rows(start: int, end: int) -> Array:
            return stored.read(expert)[start:end]

        read_tiles = partial(scales.read, expert)
        return _fp8(stored.describe(expert), shape[1:], tile, read_rows, read_tiles)

    return stack_of([matrix(expert) for expert in range(shape[0])])
