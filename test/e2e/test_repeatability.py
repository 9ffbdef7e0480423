"""hip-run gives the same bits every time, and with --batch-invariant in every batch."""

import numpy as np

from builders import qmoe
from toolchain import save_inputs


def run(tools, model, feeds, *flags, threads=None):
    output = model.with_name("y.npy")
    arguments = [*save_inputs(model.parent, feeds), "-o", f"y={output}", *flags]
    tools.call("hip-run", model, *arguments, env={"ONNX_TO_HIP_THREADS": str(threads or "")})
    return np.load(output).view(f"u{next(iter(feeds.values())).itemsize}")


def test_runs_repeat_on_any_number_of_threads(tools, tmp_path, rng, backend):
    layer = qmoe(rng, dtype="float32")
    model = tools.compile(layer.save(tmp_path))
    for tokens in (3, 70):
        feeds = layer.feeds(rng, tokens)
        first = run(tools, model, feeds, "--backend", backend, threads=1)
        for flags, threads in (([], 1), ([], 5), (["--repeat", "2"], None)):
            again = run(tools, model, feeds, "--backend", backend, *flags, threads=threads)
            np.testing.assert_array_equal(again, first)


def test_packed_requests_equal_the_same_ones_alone(tools, tmp_path, rng, backend):
    layer = qmoe(rng)
    model = tools.compile(layer.save(tmp_path))
    feeds = layer.feeds(rng, 150)
    flags = ("--backend", backend, "--batch-invariant")
    packed = run(tools, model, feeds, *flags)
    for request in (slice(0, 1), slice(1, 4), slice(4, 21), slice(21, 150)):
        alone = run(tools, model, {name: x[request] for name, x in feeds.items()}, *flags)
        np.testing.assert_array_equal(alone, packed[request])
