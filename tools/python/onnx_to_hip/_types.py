"""Element types, in libruntime's, NumPy's and DLPack's terms."""

from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from ._errors import Error

Array = NDArray[Any]
DType = np.dtype[Any]
DLPackType = tuple[int, int, int]

_INT, _UINT, _FLOAT, _BFLOAT, _E4M3FN, _E8M0 = 0, 1, 2, 4, 10, 14
_DLPACK_CODES: dict[DType, int] = {
    **{np.dtype(f"i{size}"): _INT for size in (1, 2, 4, 8)},
    **{np.dtype(f"u{size}"): _UINT for size in (1, 2, 4, 8)},
    **{np.dtype(f"f{size}"): _FLOAT for size in (2, 4, 8)},
    np.dtype(ml_dtypes.bfloat16): _BFLOAT,
    np.dtype(ml_dtypes.float8_e4m3fn): _E4M3FN,
    np.dtype(ml_dtypes.float8_e8m0fnu): _E8M0,
}
TO_DLPACK = {dtype: (code, 8 * dtype.itemsize, 1) for dtype, code in _DLPACK_CODES.items()}
FROM_DLPACK = {element: dtype for dtype, element in TO_DLPACK.items()}

FROM_RUNTIME: dict[int, DType] = {
    1: np.dtype(np.float32),
    2: np.dtype(np.uint8),
    6: np.dtype(np.int32),
    7: np.dtype(np.int64),
    10: np.dtype(np.float16),
    16: np.dtype(ml_dtypes.bfloat16),
    17: np.dtype(ml_dtypes.float8_e4m3fn),
    24: np.dtype(ml_dtypes.float8_e8m0fnu),
}
TO_RUNTIME = {dtype: number for number, dtype in FROM_RUNTIME.items()}


def _kind(dtype: DType) -> str | None:
    code = _DLPACK_CODES.get(dtype if dtype.isnative else dtype.newbyteorder("="))
    return None if code is None else "integer" if code in (_INT, _UINT) else "float"


def converted(array: Array, dtype: DType) -> Array:
    """Dense and aligned. Floats are rounded, but integers and float8 weights must stay exact."""
    if array.dtype == dtype:
        return np.require(array, requirements=["C", "A"])
    if _kind(array.dtype) != _kind(dtype):
        raise Error(f"its type is {array.dtype}, expected {dtype}")
    result = array.astype(dtype, order="C")
    must_be_exact = _kind(dtype) == "integer" or dtype.itemsize == 1
    if must_be_exact and not np.array_equal(result, array, equal_nan=True):
        raise Error(f"it holds values that do not fit in {dtype}")
    return result
