"""Write the random weights that a manifest from random_decoder.py describes. Needs only NumPy.

The data files go beside the manifest, and need not exist yet. So a small machine can write and
compile the graph, with `--bind-data size`, and only the one that runs it holds the weights.
"""

import argparse
import json
import math
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Array = NDArray[Any]

# Drawing 13 GB would take minutes, so a large tensor is pieced together from one pool of values.
PIECE, POOL = 1 << 22, 1 << 23


@dataclass(frozen=True)
class Values:
    """Codes are uniform bytes, and middles the zero points that centre them.

    Scales are about `size` large, and have either sign.
    """

    kind: Literal["codes", "middles", "scales", "normal", "cosines", "sines"]
    dtype: str
    size: float = 1.0
    mean: float = 0.0


@dataclass
class Entry:
    file: str
    offset: int
    shape: list[int]
    values: Values


@dataclass
class Manifest:
    file_sizes: dict[str, int]
    entries: list[Entry]

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self)))

    @staticmethod
    def load(path: Path) -> "Manifest":
        saved = json.loads(path.read_text())
        entries = [Entry(**e | {"values": Values(**e["values"])}) for e in saved["entries"]]
        return Manifest(saved["file_sizes"], entries)

    def create_files(self, folder: Path) -> None:
        """New files are sparse, and read as zeros."""
        for name, size in self.file_sizes.items():
            (folder / name).touch()
            os.truncate(folder / name, size)


def _stored(values: Array, dtype: str) -> Array:
    if dtype == "bfloat16":
        return ((values.astype(np.float32).view(np.uint32) + 0x8000) >> 16).astype(np.uint16)
    return values.astype(dtype)


def _draw(rng: Generator, values: Values, count: int) -> Array:
    if values.kind == "codes":
        return rng.integers(0, 256, count, np.uint8)
    if values.kind == "middles":
        return np.full(count, 0x88, np.uint8)
    if values.kind == "normal":
        return _stored(rng.normal(values.mean, values.size, count), values.dtype)
    # Codes minus 8 average -0.5. Scales of one sign would add that up along a row.
    signed = rng.uniform(-1, 1, count)
    return _stored((signed + np.copysign(0.5, signed)) * values.size, values.dtype)


def _rotary_cache(values: Values, positions: int, pairs: int) -> Array:
    angles = np.outer(np.arange(positions), 150000.0 ** (-np.arange(pairs) / pairs))
    wave = np.cos(angles) if values.kind == "cosines" else np.sin(angles)
    return _stored(wave.ravel(), values.dtype)


def _pieces(manifest: Manifest, rng: Generator) -> Iterator[tuple[str, int, Array]]:
    """Each is a file, an offset and what goes there."""
    pools: dict[Values, Array] = {}
    for entry in manifest.entries:
        values, count = entry.values, math.prod(entry.shape)
        if values.kind in ("cosines", "sines"):
            yield entry.file, entry.offset, _rotary_cache(values, *entry.shape)
        elif count <= PIECE // 8:
            yield entry.file, entry.offset, _draw(rng, values, count)
        else:
            if values not in pools:
                pools[values] = _draw(rng, values, POOL)
            for done in range(0, count, PIECE):
                piece = pools[values][rng.integers(POOL - PIECE) :][: min(PIECE, count - done)]
                yield entry.file, entry.offset + done * piece.itemsize, piece


def _write(descriptor: int, offset: int, piece: Array) -> None:
    rest = piece.view(np.uint8).data
    while rest:
        written = os.pwrite(descriptor, rest, offset)
        rest, offset = rest[written:], offset + written


def fill(path: Path, seed: int = 0) -> None:
    manifest, rng = Manifest.load(path), np.random.default_rng(seed)
    manifest.create_files(path.parent)
    pieces = list(_pieces(manifest, rng))
    with ExitStack() as stack:
        files = {
            name: stack.enter_context((path.parent / name).open("r+b")).fileno()
            for name in manifest.file_sizes
        }
        pool = stack.enter_context(ThreadPoolExecutor())
        # Writers of one file wait for each other, so mix the files.
        mixed = (pieces[index] for index in rng.permutation(len(pieces)))
        for job in [pool.submit(_write, files[name], at, piece) for name, at, piece in mixed]:
            job.result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path, help="the weights.json beside model.onnx")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    fill(args.manifest, args.seed)


if __name__ == "__main__":
    main()
