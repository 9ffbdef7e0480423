"""The rt_decoder API, through decoder_driver.c."""

import os
import shlex
import subprocess
from contextlib import contextmanager
from pathlib import Path

import numpy as np

STEP, REWIND = 1, 2
RT_INVALID_ARGUMENT = 1


class DecoderError(Exception):
    def __init__(self, status, message):
        super().__init__(message)
        self.status = status


def build_driver(tools, folder, headers):
    driver, libraries = folder / "decoder_driver", tools.bin.parent / "lib"
    compiler = [os.environ.get("CC", "cc"), *shlex.split(os.environ.get("CFLAGS", ""))]
    flags = ["-std=c11", "-Wall", "-Wextra", "-Werror", f"-I{headers}", "-o", driver]
    linked = [f"-L{libraries}", "-lruntime", "-ldl", f"-Wl,-rpath,{libraries}"]
    subprocess.run([*compiler, *flags, Path(__file__).with_suffix(".c"), *linked], check=True)
    return driver


class Decoder:
    """After each call, `lengths` is rt_decoder_info's, and after a step `best` its best tokens."""

    def __init__(self, process, batch):
        self._process, self._batch = process, batch
        self._vocabulary = int(self._read_line())
        self.lengths, self.best = [0] * batch, None

    def _read_line(self):
        line = self._process.stdout.readline().decode()
        assert line, f"the driver ended with {self._process.wait()}"
        return line

    def _read(self, dtype, count):
        return np.frombuffer(self._process.stdout.read(count * np.dtype(dtype).itemsize), dtype)

    def _call(self, *words):
        self._process.stdin.write(np.array(words, np.int64).tobytes())
        self._process.stdin.flush()
        status, _, message = self._read_line().partition(" ")
        self.lengths = self._read(np.int64, self._batch).tolist()
        if int(status):
            raise DecoderError(int(status), message)

    def step(self, *rows):
        """Appends a row of ids to each sequence, and returns the logits after them."""
        counts = [len(row) for row in rows]
        count, ragged = max(counts), len(set(counts)) > 1
        # The padding must not be read, so it is no valid id.
        ids = [word for row in rows for word in (*row, *[2**40] * (count - len(row)))]
        self._call(STEP, count, ragged, *ids, *(counts if ragged else []))
        self.best = self._read(np.int64, self._batch).tolist()
        logits = self._read(np.float32, self._batch * self._vocabulary).reshape(self._batch, -1)
        assert self.best == logits.argmax(axis=1).tolist()
        return logits

    def rewind(self, sequence, length):
        self._call(REWIND, sequence, length)


@contextmanager
def open_decoder(driver, model, backend, capacity, batch=1):
    command = [driver, model, backend, str(batch), str(capacity)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield Decoder(process, batch)
    assert process.returncode == 0
