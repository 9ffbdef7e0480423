"""An rt_decoder of one sequence, for its logits."""

from collections.abc import Sequence
from ctypes import byref, c_void_p

import numpy as np
from numpy.typing import NDArray

from . import _c_api
from ._c_api import runtime
from ._context import when_collected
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
        ids = np.array(tokens, np.int64)
        args = _c_api.StepArgs(count=len(ids), token_ids=ids.ctypes.data, logits=logits.ctypes.data)
        self._context.call(runtime.rt_decoder_step, self._handle, args)
        return logits
