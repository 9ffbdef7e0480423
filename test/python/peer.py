"""ONNX Runtime's CPU provider, as an independent implementation of the same operators."""

from pathlib import Path

import numpy as np
import onnxruntime

from builders import Tensors
from dequantize import Array

VERSION: str = onnxruntime.__version__


class OnnxRuntime:
    def __init__(self, model: Path, threads: int = 1) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])

    def run(self, feeds: Tensors) -> Array:
        return np.asarray(self._session.run(["y"], feeds)[0])
