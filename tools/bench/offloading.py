"""Compare a decoder of random_decoder.py within a memory budget with the same one without.

Both get the same random tokens. Prints, as CSV:

prompt_error, step_error  The distance of the logits from the unrestricted run's, relative to their
                          size: medians of 7 prompts and of 128 steps. Batch-invariant mode only
                          rounds otherwise, and so shows what rounding alone does.
limit                     The tokens/s if a step did nothing but read the chosen experts that are in
                          host memory, at the rate of `hip-bench --host-bandwidth`. That varies on a
                          shared host, so it is the higher one of before and after the run.
"""

import argparse
import subprocess
import time
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import onnx_to_hip
from onnx_to_hip._c_api import runtime
from onnx_to_hip._checkpoint.config import decoder_config
from onnx_to_hip._decoder import Decoder
from random_decoder import MODELS

PROMPTS, PROMPT, CONTEXT, STEPS = 7, 2048, 512, 128


class Steps(NamedTuple):
    logits: NDArray[np.float32]
    seconds: NDArray[np.float64]


class Run(NamedTuple):
    prompts: Steps
    steps: Steps
    host_bytes: int


def host_bytes_per_second() -> float:
    printed = subprocess.check_output(["hip-bench", "--host-bandwidth", "--csv"], text=True)
    return float(printed.rpartition(",")[2]) * 1e9


def timed_steps(model: onnx_to_hip.Model, lengths: list[int], seed: int = 0) -> Steps:
    decoder, rng = Decoder(model, sum(lengths)), np.random.default_rng(seed)
    steps = Steps(np.empty((len(lengths), decoder.vocabulary), np.float32), np.empty(len(lengths)))
    for row, length in enumerate(lengths):
        ids = rng.integers(decoder.vocabulary, size=length).tolist()
        start = time.perf_counter()
        found = decoder.logits_after(ids)
        steps.seconds[row] = time.perf_counter() - start
        steps.logits[row] = found
    return steps


def measure(model: onnx_to_hip.Model) -> Run:
    with model:
        prompts = [timed_steps(model, [PROMPT], seed) for seed in range(PROMPTS)]
        logits, seconds = timed_steps(model, [CONTEXT, *[1] * STEPS])
        return Run(
            Steps(*map(np.concatenate, zip(*prompts, strict=True))),
            Steps(logits[1:], seconds[1:]),
            runtime.rt_model_placement(model._handle).contents.host_bytes,
        )


def median_error(found: Steps, wanted: Steps) -> float:
    """Now and then, a last bit makes a token choose another expert."""
    distances = np.linalg.norm(found.logits - wanted.logits, axis=1)
    return float(np.median(distances / np.linalg.norm(wanted.logits, axis=1)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("shape", choices=MODELS)
    parser.add_argument("model", type=Path, help="its model.so")
    parser.add_argument("budgets", nargs="+", help="such as 16G")
    args = parser.parse_args()
    warnings.filterwarnings("ignore", ".*in host memory")
    experts = next(one.experts for one in decoder_config(MODELS[args.shape]).layers if one.experts)
    chosen = int(experts.attributes["k"]) / experts.count
    print("run,host_gb,prompt_error,step_error,prompt_tokens_per_s,tokens_per_s,gb_per_s,limit")
    options: dict[str, dict[str, Any]] = {
        "unrestricted": {},
        "batch-invariant": {"batch_invariant": True},
        **{budget: {"memory_budget": budget} for budget in args.budgets},
    }
    whole = None
    for name, own in options.items():
        before = host_bytes_per_second() if name in args.budgets else 0
        run = measure(onnx_to_hip.load(args.model, **own))
        whole, limit = whole or run, ","
        if run.host_bytes:
            bandwidth = max(before, host_bytes_per_second())
            limit = f"{bandwidth / 1e9:.0f},{bandwidth / (run.host_bytes * chosen):.1f}"
        errors = median_error(run.prompts, whole.prompts), median_error(run.steps, whole.steps)
        rates = PROMPT / np.median(run.prompts.seconds), 1 / run.steps.seconds.mean()
        figures = "{:.1f},{:.1e},{:.1e},{:.0f},{:.1f}".format(run.host_bytes / 1e9, *errors, *rates)
        print(name, figures, limit, sep=",", flush=True)


if __name__ == "__main__":
    main()
