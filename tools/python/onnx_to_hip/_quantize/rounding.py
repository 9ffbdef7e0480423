"""Turns one float matrix into integer codes, scales and zero points."""

from dataclasses import dataclass

import numpy as np

from .._types import Array, DType
from .layer import Format
from .messages import QuantizeError
from .tensors import float_limits

# The search passes over its weights many times, so it takes as many as stay in the cache.
_CHUNK_WEIGHTS = 1 << 16
# NumPy is slow along a short axis, so groups up to this size lie across memory instead.
_SHORT_GROUP = 128


@dataclass
class Quantized:
    codes: Array
    """uint8 [rows, columns], not yet packed."""
    scales: Array
    zero_points: Array
    """Both are [rows, blocks]."""
    squared_error: float = 0.0
    squared_norm: float = 0.0


def check_range(values: Array, dtype: DType) -> None:
    largest, limit = float(np.abs(values).max()), float(float_limits(dtype).max)
    if not np.isfinite(largest):
        raise QuantizeError(f"found {'NaN' if np.isnan(largest) else 'infinity'}; expected numbers")
    if largest > limit:
        raise QuantizeError(
            f"found a magnitude of {largest:g}; expected at most {limit:g} for {dtype}, "
            "so use another --type"
        )


def _range_factors(bits: int, group_size: int) -> tuple[float, ...]:
    """The shares of a group's range to try. Clipping pays with few codes and many weights."""
    if bits == 8:
        return ()
    if group_size <= 64:
        return 1.06, 0.94, 0.88
    return (0.93, 0.86, 0.79, 0.72) if group_size <= 256 else (0.88, 0.78, 0.69, 0.6, 0.52)


def _dot(left: Array, right: Array) -> Array:
    sums: Array = np.einsum("gw,gw->g", left, right)
    return sums.astype(np.float64)


class _Search:
    """Keeps, for each group of weights, the best of the scales and zero points that it is offered.

    An offer is first rounded to the types that store it, so errors are those of the written model.
    """

    def __init__(self, groups: Array, form: Format, dtype: DType) -> None:
        self._groups, self._form, self._dtype = groups, form, dtype
        self._top_code = 2**form.bits - 1
        self._steps, self._levels = np.empty_like(groups), np.empty_like(groups)
        self.scales = np.ones(len(groups), np.float32)
        self.zero_points = np.zeros(len(groups), np.float32)
        self.errors = np.full(len(groups), np.inf)

    def _storable(self, scales: Array, zero_points: Array) -> Array:
        """Never zero, and never so large that a code would decode to infinity."""
        limits = float_limits(self._dtype)
        least = max(float(limits.smallest_subnormal), float(np.finfo(np.float32).smallest_normal))
        farthest = np.maximum(zero_points, self._top_code - zero_points).astype(np.float64)
        most = float(limits.max) * (1 - float(limits.eps)) / farthest
        bounded: Array = np.copysign(np.clip(np.abs(scales), least, most), scales)
        return bounded.astype(self._dtype).astype(np.float32)

    def _round(self, scales: Array, zero_points: Array) -> None:
        """Leaves each weight in _steps, in units of its scale, and its code in _levels."""
        np.divide(self._groups, scales[:, None], out=self._steps)
        np.add(self._steps, zero_points[:, None], out=self._levels)
        np.rint(self._levels, out=self._levels)
        self._levels.clip(0, self._top_code, out=self._levels)

    def _subtract_rounded(self, scales: Array, zero_points: Array) -> None:
        """Leaves each decoded weight in _levels, and what it lacks in _steps, in those units."""
        self._round(scales, zero_points)
        self._levels -= zero_points[:, None]
        self._steps -= self._levels

    def offer(self, scales: Array, zero_points: Array) -> None:
        zero_points = zero_points.clip(0, self._top_code)
        if self._form.zero_points == "float16":
            zero_points = zero_points.astype(np.float16).astype(np.float32)
        else:
            zero_points = np.rint(zero_points).astype(np.float32)
        scales = self._storable(scales, zero_points)
        self._subtract_rounded(scales, zero_points)
        errors = _dot(self._steps, self._steps) * np.square(scales, dtype=np.float64)
        better = errors < self.errors
        np.copyto(self.scales, scales, where=better)
        np.copyto(self.zero_points, zero_points, where=better)
        np.copyto(self.errors, errors, where=better)

    def refit(self) -> None:
        """Offers the least-squares fit to the best codes so far."""
        self._subtract_rounded(self.scales, self.zero_points)
        zero_points = self.zero_points
        if self._form.zero_points == "float16":
            drift = self._steps.mean(axis=1)
            self._steps -= drift[:, None]
            self._levels += drift[:, None]
            zero_points = zero_points - drift
        stretch = _dot(self._steps, self._levels) / np.maximum(_dot(self._levels, self._levels), 1)
        self.offer(self.scales * (1 + stretch), zero_points)

    def codes(self) -> Array:
        self._round(self.scales, self.zero_points)
        return self._levels.astype(np.uint8)


def _search(groups: Array, form: Format, dtype: DType) -> _Search:
    # The range includes 0, which keeps zero points among the codes and serves constant groups.
    low = np.minimum(groups.min(axis=1), 0).astype(np.float64)
    high = np.maximum(groups.max(axis=1), 0).astype(np.float64)
    check_range(np.maximum(high, -low), dtype)
    if form.zero_points == "none":
        # There is one more code below the middle than above; the scale's sign puts it to use.
        middle = 2 ** (form.bits - 1)
        near, far = np.minimum(high, -low), np.maximum(high, -low)
        scales = np.maximum(far / middle, near / (middle - 0.5)) * np.where(high > -low, -1, 1)
        zero_points = np.full(len(groups), middle)
    else:
        scales = (high - low) / (2**form.bits - 1)
        zero_points = -low / np.where(scales > 0, scales, 1)

    search = _Search(groups, form, dtype)
    search.offer(scales, zero_points)
    # The nearest scale can clip badly if it is subnormal or a bfloat16. The next one up cannot,
    # and with a whole zero point it keeps 0, for weights that are below every scale.
    limits = float_limits(dtype)
    spacing = np.maximum(np.abs(scales) * float(limits.eps), float(limits.smallest_subnormal))
    search.offer(scales + np.copysign(spacing / 2, scales), np.rint(zero_points))
    for factor in _range_factors(form.bits, groups.shape[1]):
        search.offer(scales * factor, zero_points)
    search.refit()
    return search


def quantize_matrix(matrix: Array, form: Format, dtype: DType) -> Quantized:
    """Scales get the type dtype. The last block of a row may be short."""
    rows, columns = matrix.shape
    block = min(form.block_size or columns, columns)
    blocks, whole = -(-columns // block), columns // block
    result = Quantized(
        np.empty((rows, columns), np.uint8),
        np.empty((rows, blocks), dtype),
        np.empty((rows, blocks), np.float16),
    )
    spans = [(slice(0, whole), slice(0, whole * block), block)]
    if blocks > whole:
        spans.append((slice(whole, blocks), slice(whole * block, columns), columns % block))

    for span_blocks, span_columns, size in spans:
        chunk_rows = max(1, _CHUNK_WEIGHTS // (span_columns.stop - span_columns.start))
        for first in range(0, rows, chunk_rows):
            chunk = slice(first, first + chunk_rows)
            weights = matrix[chunk, span_columns].astype(np.float32, order="C")
            groups = weights.reshape(-1, size)
            search = _search(
                np.asfortranarray(groups) if size <= _SHORT_GROUP else groups, form, dtype
            )
            result.codes[chunk, span_columns] = search.codes().reshape(weights.shape)
            result.scales[chunk, span_blocks] = search.scales.reshape(len(weights), -1)
            result.zero_points[chunk, span_blocks] = search.zero_points.reshape(len(weights), -1)
            result.squared_error += float(search.errors.sum())
            result.squared_norm += float(np.square(weights, dtype=np.float64).sum())
    return result


def pack(codes: Array, bits: int) -> Array:
    """Packs the last axis, low bits first, and pads it to a whole byte."""
    if bits == 8:
        return codes
    packed = codes[..., 0::2].copy()
    packed[..., : codes.shape[-1] // 2] |= codes[..., 1::2] << 4
    return packed
