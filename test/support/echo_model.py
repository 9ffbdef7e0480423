"""Runs hip-run on a model that copies each input to an output, and needs no compiler."""

import numpy as np

from toolchain import save_inputs

# The inputs of echo_model.c. Each has shape [?, ?, 2], and an output "<name>.out".
TYPES = {
    "half": np.float16,
    "half=brain": np.float32,
    "float ü": np.float32,
    "byte": np.uint8,
    "int": np.int32,
    "long": np.int64,
}
VALUES = np.arange(24).reshape(3, 4, 2)
FEEDS = {name: VALUES.astype(kind) for name, kind in TYPES.items()}


class Echo:
    def __init__(self, tools, folder):
        self.tools, self.folder = tools, folder
        self.model = tools.bin / "../test/runtime/model/echo-model.so"

    def inputs(self, without=None):
        feeds = {name: values for name, values in FEEDS.items() if name != without}
        return save_inputs(self.folder, feeds)

    def call(self, *arguments, without=None, **options):
        return self.tools.call("hip-run", self.model, *self.inputs(without), *arguments, **options)

    def send(self, name, contents, *arguments, status=0):
        source, target = self.folder / "a=b.npy", self.folder / "out.npy"
        source.write_bytes(contents)
        files = ("-i", f"{name}={source}", "-o", f"{name}.out={target}")
        done = self.call(*files, *arguments, without=name, status=status)
        return done.stderr if status else np.load(target)
