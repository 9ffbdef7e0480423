"""An rt_decoder of one sequence, for hip-generate."""

from collections.abc import Sequence
from ctypes import addressof, byref, c_int64, c_void_p

import numpy as np
from numpy.typing import NDArray

from . import _c_api
from ._c_api import runtime
from ._context import when_collected
from ._errors import Error
from ._model import Model


def _destroy(model: Model, handle: c_void_p) -> None:
    model._context.call(runtime.rt_decoder_destroy, handle)


class Decoder:
    """The model must not be closed while this lives."""

    def __init__(self, model: Model, capacity: int) -> None:
        self._context, self._handle = model._context, c_void_p()
        when_collected(self, _destroy, model, self._handle)
        options = _c_api.DecoderOptions(capacity=capacity)
        self._context.call(runtime.rt_decoder_create, model._handle, options, byref(self._handle))
        self.vocabulary: int = runtime.rt_decoder_describe(self._handle).contents.vocabulary

    def logits_after(self, tokens: Sequence[int]) -> NDArray[np.float32]:
        """Appends the tokens."""
        logits = np.empty(self.vocabulary, np.float32)
        self._step(tokens, logits=logits.ctypes.data)
        return logits

    def best_after(self, tokens: Sequence[int]) -> int:
        """Appends the tokens. The logits stay on the device."""
        best = c_int64()
        self._step(tokens, best_tokens=addressof(best))
        if best.value < 0:
            raise Error("the model's logits are all NaN")
        return best.value

    def take_back(self, count: int) -> None:
        """Removes the last tokens."""
        length = runtime.rt_decoder_describe(self._handle).contents.lengths[0]
        self._context.call(runtime.rt_decoder_rewind, self._handle, 0, length - count)

    def _step(self, tokens: Sequence[int], **results: int) -> None:
        ids = np.array(tokens, np.int64)
        args = _c_api.StepArgs(count=len(ids), token_ids=ids.ctypes.data, **results)
        self._context.call(runtime.rt_decoder_step, self._handle, args)
