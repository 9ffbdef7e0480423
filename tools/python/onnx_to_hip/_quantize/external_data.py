"""Finds the bytes of an ONNX model's external tensors, by the compiler's rules."""

import math
import os
from pathlib import Path

import ml_dtypes
import onnx
from onnx import helper

from .._checkpoint.tensors import FileRange
from .._messages import InputError, about
from .._text_files import regular_file_size
from .rounding import float_limits


def is_external(tensor: onnx.TensorProto) -> bool:
    return tensor.data_location == onnx.TensorProto.EXTERNAL


def _byte_count(tensor: onnx.TensorProto) -> int:
    if tensor.data_type not in helper.get_all_tensor_dtypes() or min(tensor.dims, default=0) < 0:
        raise InputError(f"type {tensor.data_type} with shape {tensor.dims} is not valid")
    dtype = helper.tensor_dtype_to_np_dtype(tensor.data_type)
    bits = 8 * dtype.itemsize
    if dtype.name.startswith(("int", "uint")):
        bits = ml_dtypes.iinfo(dtype).bits  # type: ignore[no-untyped-call]
    elif dtype.name.startswith("float"):
        bits = float_limits(dtype).bits
    return -(-math.prod(tensor.dims) * bits // 8)


def _number(entries: dict[str, str], key: str, default: int) -> int:
    text = entries.get(key, str(default))
    if not (text.isascii() and text.isdigit() and len(text) < 20):
        raise InputError(f"its external {key} is '{text}'; expected a number of bytes")
    return int(text)


class ExternalData:
    def __init__(self, model_path: Path) -> None:
        self._folder = model_path.absolute().parent.resolve()
        # In a Hugging Face cache, the model and its data are links into one other folder.
        self._linked_folder = model_path.resolve().parent

    def _path(self, location: str) -> Path:
        if not isinstance(location, str) or not location or "\0" in location:
            raise InputError("its external data's location is missing or malformed")
        path = Path(os.path.normpath(self._folder / location))
        real = Path(os.path.realpath(path))
        is_allowed = real.is_relative_to(self._folder) or real.is_relative_to(self._linked_folder)
        if not (path.is_relative_to(self._folder) and is_allowed):
            raise InputError(f"data file '{location}' is outside the model's folder")
        return path

    def locate(self, tensor: onnx.TensorProto) -> FileRange:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        if len(entries) != len(tensor.external_data):
            raise InputError("its external data has a key twice")
        path, expected = self._path(entries.get("location", "")), _byte_count(tensor)
        offset, length = _number(entries, "offset", 0), _number(entries, "length", expected)
        if length != expected:
            raise InputError(
                f"its external length is {length}; expected {expected} for shape {tensor.dims}"
            )
        with about(f"data file '{entries['location']}'"):
            size = regular_file_size(path)
            if offset + length > size:
                raise InputError(f"it has {size} bytes; expected at least {offset + length}")
        return FileRange(path, offset, length)
