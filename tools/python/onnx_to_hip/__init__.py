"""Compile quantized mixture-of-experts models from ONNX, and run them on a GPU or the CPU."""

from ._c_api import version as _version
from ._compiler import compile
from ._errors import CompileError, Error
from ._model import Model, TensorInfo, load
from ._tensors import DeviceArray

__all__ = ["CompileError", "DeviceArray", "Error", "Model", "TensorInfo", "compile", "load"]
__version__: str = _version()
