"""Compare a decoder of random_decoder.py within a memory budget with the same one without.

Both get the same random tokens. Prints, as CSV:

prompt_error, step_error  The distance of the logits from the unrestricted run's, relative to their
                          size: after the prompt, and the median of the steps. Batch-invariant mode
                          only rounds otherwise, and so shows what rounding alone does.
limit                     The tokens/s if a step did nothing but read the chosen experts that are in
                          host memory, at the rate at which all cores can read it.
"""

import argparse
import os
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import onnx_to_hip
from onnx_to_hip._c_api import runtime
from onnx_to_hip._decoder import Decoder
from random_decoder import MODELS

Logits = NDArray[np.float32]
PROMPT, CONTEXT, STEPS = 2048, 512, 128
BYTES_PER_CORE = 512 << 20  # Far more than any cache.


class Run(NamedTuple):
    logits: Logits
    prompt_seconds: float
    step_seconds: float
    host_bytes: int


def host_bytes_per_second() -> float:
    parts = [np.ones(BYTES_PER_CORE // 8, np.uint64) for _ in os.sched_getaffinity(0)]
    times = []
    with ThreadPoolExecutor(len(parts)) as pool:
        for _ in range(15):
            start = time.perf_counter()
            list(pool.map(np.max, parts))
            times.append(time.perf_counter() - start)
    return BYTES_PER_CORE * len(parts) / min(times)


def timed_steps(model: onnx_to_hip.Model, lengths: list[int]) -> tuple[Logits, list[float]]:
    """The logits and the seconds of each."""
    decoder, rng = Decoder(model, sum(lengths)), np.random.default_rng(0)
    logits, times = np.empty((len(lengths), decoder.vocabulary), np.float32), []
    for row, length in enumerate(lengths):
        ids = rng.integers(decoder.vocabulary, size=length).tolist()
        start = time.perf_counter()
        found = decoder.logits_after(ids)
        times.append(time.perf_counter() - start)
        logits[row] = found
    return logits, times


def measure(model: onnx_to_hip.Model) -> Run:
    with model:
        timed_steps(model, [PROMPT])  # The first run also loads kernels and allocates.
        first, [prompt_seconds] = timed_steps(model, [PROMPT])
        later, times = timed_steps(model, [CONTEXT, *[1] * STEPS])
        host_bytes = runtime.rt_model_placement(model._handle).contents.host_bytes
    return Run(np.concatenate([first, later[1:]]), prompt_seconds, fmean(times[1:]), host_bytes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("shape", choices=MODELS)
    parser.add_argument("model", type=Path, help="its model.so")
    parser.add_argument("budgets", nargs="+", help="such as 16G")
    args = parser.parse_args()
    warnings.filterwarnings("ignore", ".*in host memory")
    fields = MODELS[args.shape]
    chosen = fields["num_experts_per_tok"] / fields.get(
        "num_experts", fields.get("num_local_experts")
    )
    bandwidth = host_bytes_per_second()
    print(f"# the host reads {bandwidth / 1e9:.0f} GB/s")
    print("run,host_gb,prompt_error,step_error,prompt_tokens_per_s,tokens_per_s,limit")
    options: dict[str, dict[str, Any]] = {
        "unrestricted": {},
        "batch-invariant": {"batch_invariant": True},
        **{budget: {"memory_budget": budget} for budget in args.budgets},
    }
    whole = None
    for name, own in options.items():
        run = measure(onnx_to_hip.load(args.model, **own))
        whole = whole or run
        errors = np.linalg.norm(run.logits - whole.logits, axis=1) / np.linalg.norm(
            whole.logits, axis=1
        )
        limit = f"{bandwidth / (run.host_bytes * chosen):.1f}" if run.host_bytes else ""
        print(
            f"{name},{run.host_bytes / 1e9:.1f},{errors[0]:.1e},{np.median(errors[1:]):.1e},"
            f"{PROMPT / run.prompt_seconds:.0f},{1 / run.step_seconds:.1f},{limit}",
            flush=True,
        )


if __name__ == "__main__":
    main()
