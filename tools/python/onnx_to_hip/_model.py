"""Loading and running a compiled model."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from ctypes import byref, c_void_p
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from . import _c_api
from ._c_api import runtime, text
from ._context import Context, Progress, when_collected
from ._errors import Error
from ._tensors import DeviceArray, SupportsDLPack, readable, writable
from ._types import FROM_RUNTIME, Array, DType, named_type

StrPath = str | os.PathLike[str]


@dataclass(frozen=True)
class TensorInfo:
    """An input or an output. Each run decides the dimensions that are None."""

    name: str
    dtype: DType
    shape: tuple[int | None, ...]


def _described(tensors: Iterable[_c_api.TensorInfo]) -> tuple[TensorInfo, ...]:
    return tuple(
        TensorInfo(
            text(tensor.name),
            named_type(FROM_RUNTIME[tensor.type]),
            tuple(None if size == _c_api.DYNAMIC else size for size in tensor.shape[: tensor.rank]),
        )
        for tensor in tensors
    )


def _check_names(role: str, names: Iterable[str], tensors: Sequence[TensorInfo]) -> None:
    known = [tensor.name for tensor in tensors]
    for name in names:
        if name not in known:
            raise Error(
                f"{name!r} is no {role} of the model, which has {', '.join(map(repr, known))}"
            )


@contextmanager
def _naming(role: str, tensor: TensorInfo) -> Iterator[None]:
    try:
        yield
    except Error as failure:
        raise Error(f"{role} {tensor.name!r}: {failure}") from None


def _unload(context: Context, model: c_void_p, program: c_void_p) -> None:
    with context.lock:
        runtime.rt_model_destroy(model)
        runtime.rt_program_close(program)
        model.value = program.value = None


class Model:
    """A model with its weights on a device. `load` and `compile` make one.

    Threads may share it; their runs take turns.
    """

    def __init__(self, context: Context, path: StrPath, progress: Progress | None) -> None:
        if "\0" in os.fspath(path):
            raise Error(f"the path {path!r} holds a null character")
        self._context, self._handle, program = context, c_void_p(), c_void_p()
        self._unload = when_collected(self, _unload, context, self._handle, program)
        info = _c_api.ModelInfo()
        context.call(runtime.rt_program_open, context.handle, os.fsencode(path), byref(program))
        context.call(runtime.rt_model_describe, context.handle, program, info)
        self._inputs = _described(info.inputs[: info.input_count])
        self._outputs = _described(info.outputs[: info.output_count])
        context.create_model(program, self._handle, progress)

    @property
    def inputs(self) -> tuple[TensorInfo, ...]:
        return self._inputs

    @property
    def outputs(self) -> tuple[TensorInfo, ...]:
        return self._outputs

    @property
    def backend(self) -> str:
        """The one that was taken, so never "auto"."""
        return self._context.backend

    @property
    def device_name(self) -> str:
        return self._context.device_name

    def run(
        self,
        inputs: Mapping[str, ArrayLike | SupportsDLPack],
        outputs: Iterable[str] | None = None,
        *,
        out: Mapping[str, Array | SupportsDLPack] | None = None,
    ) -> dict[str, Any]:
        """Runs the model, waits, and returns the named outputs in that order, by default all.

        They are NumPy arrays, or DeviceArrays if any input is on the GPU. Those that `out` names
        are written there instead.
        """
        out = out or {}
        wanted = (
            name_list(outputs) if outputs is not None else [tensor.name for tensor in self.outputs]
        )
        wanted += out
        _check_names("input", inputs, self.inputs)
        _check_names("output", wanted, self.outputs)
        args = _c_api.RunArgs(
            input_count=len(self.inputs),
            output_count=len(self.outputs),
            inputs=(_c_api.Tensor * len(self.inputs))(),
            outputs=(_c_api.Tensor * len(self.outputs))(),
        )
        context, alive, results = self._context, [], {}
        with context.lock:
            if not self._handle:
                raise Error("the model is closed")
            for index, tensor in enumerate(self.inputs):
                with _naming("input", tensor):
                    if tensor.name not in inputs:
                        raise Error("it is missing")
                    alive.append(readable(context, inputs[tensor.name], tensor.dtype))
                    args.inputs[index] = alive[-1].describe()
            on_device = any(memory.on_device for memory in alive)
            context.call(runtime.rt_model_prepare, self._handle, args)

            for index, tensor in enumerate(self.outputs):
                if tensor.name not in wanted:
                    continue
                shape = tuple(args.outputs[index].shape[: len(tensor.shape)])
                with _naming("output", tensor):
                    result = (
                        out[tensor.name]
                        if tensor.name in out
                        else self._empty(tensor.dtype, shape, on_device)
                    )
                    alive.append(writable(context, result, tensor.dtype, shape))
                results[tensor.name], args.outputs[index] = result, alive[-1].describe()
            try:
                context.call(runtime.rt_model_run, self._handle, args)
            finally:
                # Even a run that failed halfway may still be using the tensors.
                context.call(runtime.rt_context_synchronize, context.handle)
        return {name: results[name] for name in wanted}

    def _empty(self, dtype: DType, shape: tuple[int, ...], on_device: bool) -> Array | DeviceArray:
        return DeviceArray(self._context, dtype, shape) if on_device else np.empty(shape, dtype)

    def close(self) -> None:
        """Frees the weights now. Outputs stay valid."""
        self._unload()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def name_list(names: Iterable[str]) -> list[str]:
    """One name alone is not a list of its letters."""
    return [names] if isinstance(names, str) else list(names)


def load(
    path: StrPath,
    *,
    backend: str = "auto",
    device: int | None = None,
    batch_invariant: bool = False,
    progress: Progress | None = None,
) -> Model:
    """Loads a compiled model. That needs no LLVM, and runs the file's native code.

    `backend` is "auto", "amd", "nvidia" or "cpu", and `device` a GPU's number or None for the
    best. With `batch_invariant`, a token's bits do not depend on the rest of its batch. `progress`
    is called with the bytes of weights loaded and in all.
    """
    return Model(Context(backend, device, batch_invariant), path, progress)
