"""A compiled model loads only the data that it was compiled with."""

import numpy as np
import pytest

import builders
from builders import DATA_FILE

LAYERS = {"raw": {}, "prepacked": {"weights_prepacked": 1}, "mxfp4": {"quant_type": "fp4"}}
CHANGES = {
    "one bit": lambda data: data[:70_000] + bytes([data[70_000] ^ 1]) + data[70_001:],
    "last byte": lambda data: data[:-1] + bytes([data[-1] ^ 1]),
    "half downloaded": lambda data: data[: len(data) // 2].ljust(len(data), b"\0"),
}


@pytest.mark.parametrize("kind", LAYERS)
def test_other_data_of_the_same_size_is_refused(work, rng, kind):
    layer = builders.qmoe(rng, **LAYERS[kind])
    layer.save(work.folder, external=True)
    work.compile()
    path = work.folder / DATA_FILE
    data = path.read_bytes()
    for change in CHANGES.values():
        path.write_bytes(change(data))
        assert f"{DATA_FILE} has other contents" in work.failed_run(layer.feeds(rng, 1))
    path.write_bytes(data)
    work.check_layer(layer, rng)


@pytest.mark.parametrize("binding", ["contents", "size"])
def test_another_fine_tune(work, rng, binding):
    builders.qmoe(rng).save(work.folder, external=True)
    work.compile(f"--bind-data={binding}")
    other = builders.qmoe(np.random.default_rng(1))
    other.save(work.folder, external=True)
    if binding == "contents":
        assert "compile the model again" in work.failed_run(other.feeds(rng, 1))
        work.compile()
    work.check_layer(other, rng)
