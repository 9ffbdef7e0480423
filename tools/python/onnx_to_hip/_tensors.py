"""Tensors on their way to and from a run: NumPy's, and any that speak DLPack."""

import ctypes
import math
from dataclasses import dataclass
from typing import Any, NoReturn, Protocol

import numpy as np
from numpy.typing import DTypeLike

from . import _c_api, _dlpack
from ._c_api import runtime
from ._context import Context, when_collected
from ._errors import Error
from ._types import FROM_DLPACK, TO_DLPACK, TO_RUNTIME, Array, DType, converted, named_type

_CPU, _CUDA, _CUDA_HOST, _ROCM, _ROCM_HOST = 1, 2, 3, 10, 11
_BACKENDS = {_CUDA: "nvidia", _ROCM: "amd"}
# How each vendor names the default stream, on which models run.
_DEFAULT_STREAMS = {_CUDA: 1, _ROCM: 0}
_NOT_DENSE = "it is not contiguous, expected a dense row-major tensor"


class SupportsDLPack(Protocol):
    def __dlpack__(self, *args: Any, **kwargs: Any) -> object: ...  # noqa: ANN401

    def __dlpack_device__(self) -> tuple[int, int]: ...


@dataclass
class Memory:
    """A dense tensor, and whatever keeps it alive."""

    owner: object
    address: int
    dtype: DType
    shape: tuple[int, ...]
    on_device: bool = False
    writable: bool = True

    def describe(self) -> _c_api.Tensor:
        if len(self.shape) > _c_api.MAX_RANK:
            raise Error(f"its rank is {len(self.shape)}, expected at most {_c_api.MAX_RANK}")
        return _c_api.Tensor(
            data=self.address,
            bytes=math.prod(self.shape) * self.dtype.itemsize,
            memory=_c_api.DEVICE if self.on_device else _c_api.HOST,
            type=TO_RUNTIME[self.dtype.name],
            rank=len(self.shape),
            shape=self.shape,
        )


def _dlpack_device(context: Context) -> tuple[int, int] | None:
    kinds = [kind for kind, backend in _BACKENDS.items() if backend == context.backend]
    return (kinds[0], context.index) if kinds else None


class DeviceArray:
    """A finished output on the GPU. `torch.from_dlpack` shares it, and `np.asarray` copies it."""

    def __init__(self, context: Context, dtype: DType, shape: tuple[int, ...]) -> None:
        self._context, self._dtype, self._shape = context, dtype, shape
        self._address = ctypes.c_void_p()
        when_collected(self, context.call, runtime.rt_device_free, context.handle, self._address)
        size = math.prod(shape) * dtype.itemsize
        context.call(runtime.rt_device_alloc, context.handle, size, ctypes.byref(self._address))

    def __reduce__(self) -> NoReturn:
        """A shallow copy would outlive the memory."""
        raise TypeError("a DeviceArray cannot be copied or pickled; np.asarray copies its values")

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype})"

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a DeviceArray has to be copied to the host")
        host = np.empty(self.shape, self.dtype)
        handle = self._context.handle
        self._context.call(
            runtime.rt_copy_to_host, handle, host.ctypes.data, self._address, host.nbytes
        )
        return host if dtype is None else host.astype(dtype, copy=False)

    def __dlpack_device__(self) -> tuple[int, int]:
        device = _dlpack_device(self._context)
        assert device, "only a GPU's context makes these"
        return device

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """The run has finished, so no stream needs to wait."""
        device = self.__dlpack_device__()
        if copy or dl_device not in (None, device):
            raise BufferError("a DeviceArray is handed over as it is; np.asarray copies it")
        address = self._address.value or 0
        return _dlpack.export(self, address, device, TO_DLPACK[self.dtype.name], self.shape)


class _Borrowed:
    """A DLPack tensor, for as long as this lives."""

    def __init__(self, tensor: SupportsDLPack, stream: int | None) -> None:
        # PyTorch exports such a view without its sign.
        if hasattr(tensor, "is_neg") and tensor.is_neg():
            raise Error("it is a negated view; pass its resolve_neg()")
        try:
            self.capsule = tensor.__dlpack__(stream=stream)
            found = _dlpack.view(self.capsule)
        except BufferError as failure:
            raise Error(str(failure)) from failure
        self.address, element, self.shape, self.strides = found
        if element not in FROM_DLPACK:
            raise Error(f"its DLPack type {element} is not supported")
        self.dtype = named_type(FROM_DLPACK[element])

    @property
    def __array_interface__(self) -> dict[str, object]:
        """As raw bytes, since NumPy imports no bfloat16 or float8."""
        size = self.dtype.itemsize
        return {
            "version": 3,
            "data": (self.address, False),
            "typestr": f"|V{size}",
            "shape": self.shape,
            "strides": self.strides and tuple(stride * size for stride in self.strides),
        }

    def on_host(self) -> Array:
        if 0 in self.shape:
            return np.empty(self.shape, self.dtype)
        return np.asarray(self).view(self.dtype)

    def on_device(self) -> Memory:
        for axis, stride in enumerate(self.strides or ()):
            matters = self.shape[axis] > 1 and 0 not in self.shape
            if matters and stride != math.prod(self.shape[axis + 1 :]):
                raise Error(_NOT_DENSE)
        return Memory(self, self.address, self.dtype, self.shape, on_device=True)


def _borrow(context: Context, value: Any) -> Array | Memory:  # noqa: ANN401
    """Without a copy: an array on the host, or the device's memory."""
    if isinstance(value, np.ndarray) or not hasattr(value, "__dlpack__"):
        try:
            return np.asarray(value)
        except ValueError as failure:
            raise Error(str(failure)) from failure
    kind, index = map(int, value.__dlpack_device__())
    if kind in (_CPU, _CUDA_HOST, _ROCM_HOST):
        return _Borrowed(value, None).on_host()
    if kind not in _BACKENDS:
        raise Error(f"it is on DLPack's device type {kind}, expected the host or a GPU")
    if (kind, index) != _dlpack_device(context):
        raise Error(
            f"it is on {_BACKENDS[kind]} GPU {index}, but the model was loaded with "
            f"backend={context.backend!r}, device={context.index}"
        )
    return _Borrowed(value, _DEFAULT_STREAMS[kind]).on_device()


def _as_it_is(tensor: Array | Memory, dtype: DType) -> Memory:
    if tensor.dtype != dtype:
        raise Error(f"its type is {tensor.dtype}, expected {dtype}")
    if isinstance(tensor, Memory):
        return tensor
    if not tensor.flags.c_contiguous:
        raise Error(_NOT_DENSE)
    return Memory(tensor, tensor.ctypes.data, dtype, tensor.shape, writable=tensor.flags.writeable)


def readable(context: Context, value: object, dtype: DType) -> Memory:
    """On the host it is converted if need be. On the device it is never copied."""
    tensor = _borrow(context, value)
    return _as_it_is(tensor if isinstance(tensor, Memory) else converted(tensor, dtype), dtype)


def writable(context: Context, value: object, dtype: DType, shape: tuple[int, ...]) -> Memory:
    if not hasattr(value, "__dlpack__"):
        raise Error(f"it is a {type(value).__name__}, expected an array or a DLPack tensor")
    memory = _as_it_is(_borrow(context, value), dtype)
    if memory.shape != shape:
        raise Error(f"its shape is {list(memory.shape)}, expected {list(shape)}")
    if not memory.writable:
        raise Error("it is read-only")
    return memory
