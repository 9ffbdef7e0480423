"""Turns one float matrix into integer codes, scales and zero points. rounding.c does the search."""

import ctypes
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

from .._messages import InputError
from .._native_files import LIBROUNDING
from .._types import Array, DType
from .recipe import Format

_BAND_WEIGHTS = 1 << 17  # One thread's share at a time.
_LANES = 8
_MOST_IMPORTANCE = 100
_ZERO_POINT_KINDS = ("none", "packed", "float16")


class _Job(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_int64) for name in ("rows", "columns", "block")),
        *((name, ctypes.c_int32) for name in ("bits", "zero_point_kind")),
        *((name, ctypes.c_double) for name in ("epsilon", "least", "most")),
        *((name, ctypes.c_void_p) for name in ("weights", "importance")),
        *((name, ctypes.c_void_p) for name in ("codes", "scales", "zero_points")),
        *((name, ctypes.c_double) for name in ("squared_error", "squared_norm")),
    )


_search = ctypes.CDLL(str(LIBROUNDING)).onnx_to_hip_round
_search.argtypes, _search.restype = [ctypes.POINTER(_Job)], ctypes.c_bool


@dataclass
class Quantized:
    codes: Array
    """uint8 [rows, bytes], packed."""
    scales: Array
    zero_points: Array
    """Both are [rows, blocks]."""
    squared_error: float = 0.0
    squared_norm: float = 0.0


def float_limits(dtype: DType) -> "np.finfo[Any]":
    """Unlike NumPy's finfo, this knows bfloat16 and the smaller types."""
    return ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]


def check_range(values: Array, dtype: DType) -> None:
    largest, limit = float(np.abs(values).max()), float(float_limits(dtype).max)
    if not np.isfinite(largest):
        raise InputError(f"found {'NaN' if np.isnan(largest) else 'infinity'}; expected numbers")
    if largest > limit:
        raise InputError(
            f"found a magnitude of {largest:g}; expected at most {limit:g} for {dtype}, "
            "so use another --type"
        )


def _importance(inputs: Array | None, columns: int) -> Array:
    """The 1 stands for all the inputs that were not seen."""
    squares = np.zeros(columns) if inputs is None else np.square(inputs, dtype=float).sum(axis=0)
    typical = np.median(squares)
    relative = squares / typical if 0 < typical < np.inf else np.zeros(columns)
    return np.array(1 + relative.clip(0, _MOST_IMPORTANCE), np.float32)


def quantize_matrix(matrix: Array, form: Format, dtype: DType, inputs: Array | None) -> Quantized:
    """Scales get the type dtype. The last block of a row may be short.

    Given some rows of inputs, an error counts for more in a column where they are large.
    """
    rows, columns = matrix.shape
    block = min(form.block_size or columns, columns)
    blocks, limits = -(-columns // block), float_limits(dtype)
    # Some kernels read a subnormal float32 as zero.
    least = max(float(limits.smallest_subnormal), float(np.finfo(np.float32).smallest_normal))
    settings = (form.bits, _ZERO_POINT_KINDS.index(form.zero_points))
    scale_type = (float(limits.eps), least, float(limits.max))
    result = Quantized(
        np.empty((rows, -(-columns // form.codes_per_byte)), np.uint8),
        np.empty((rows, blocks), dtype),
        np.empty((rows, blocks), np.float16),
    )

    counts = _importance(inputs, columns)

    def quantize_band(band: slice) -> _Job:
        with np.errstate(invalid="ignore"):  # check_range names a NaN.
            weights = matrix[band].astype(np.float32, order="C")
            check_range(weights, dtype)
        codes = np.empty(weights.shape, np.uint8)
        scales, zero_points = np.empty((2, len(weights), blocks), np.float32)
        addresses = (array.ctypes.data for array in (weights, counts, codes, scales, zero_points))
        job = _Job(len(weights), columns, block, *settings, *scale_type, *addresses)
        if not _search(job):
            raise MemoryError
        result.codes[band] = pack(codes, form.bits)
        result.scales[band], result.zero_points[band] = scales, zero_points
        return job

    height = max(1, _BAND_WEIGHTS // columns // _LANES) * _LANES
    bands = [slice(first, first + height) for first in range(0, rows, height)]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for job in pool.map(quantize_band, bands):
            result.squared_error += job.squared_error
            result.squared_norm += job.squared_norm
    return result


def pack(codes: Array, bits: int) -> Array:
    """Packs the last axis, low bits first, and pads it to a whole byte."""
    if bits == 8:
        return codes
    packed = codes[..., 0::2].copy()
    packed[..., : codes.shape[-1] // 2] |= codes[..., 1::2] << 4
    return packed
