"""Models in every compiled format that was released still load, and give their answers."""

import re
from pathlib import Path

import numpy as np
import pytest

from decoder_driver import open_decoder
from reference import TOLERANCE, worst_row_error

RELEASED = Path(__file__).parents[1] / "support/released"


def stored(folder, side):
    with np.load(folder / "run.npz") as run:
        return {name.removeprefix(side): run[name] for name in run if name.startswith(side)}


def each(pattern):
    names = [str(path.relative_to(RELEASED)) for path in sorted(RELEASED.glob(pattern))]
    return pytest.mark.parametrize("name", names)


@each("*/*")
def test_answers(tools, backend, name):
    folder = RELEASED / name
    expected = stored(folder, "out:")
    found = tools.outputs(folder / "model.so", stored(folder, "in:"), expected, backend)
    assert all(worst_row_error(found[one], expected[one]) <= TOLERANCE for one in expected)


@each("*/*decoder")
def test_decoding(decoder_driver, backend, name):
    folder = RELEASED / name
    [ids], [logits] = stored(folder, "in:")["input_ids"], stored(folder, "out:")["logits"]
    with open_decoder(decoder_driver, folder / "model.so", backend, len(ids)) as decoder:
        found = np.concatenate([decoder.step(ids[:-2]), *(decoder.step([one]) for one in ids[-2:])])
    assert worst_row_error(found, logits[-3:]) <= TOLERANCE


def test_todays_format_has_its_models():
    header = Path(__file__).parents[2] / "include/onnx-to-hip/program.h"
    newest = int(re.search(r"#define RT_ABI_VERSION (\d+)", header.read_text())[1])
    assert {path.name for path in RELEASED.iterdir()} == {f"format-{n + 1}" for n in range(newest)}
