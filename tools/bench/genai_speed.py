"""Times onnxruntime-genai on an export, with our provider and with its own CPU provider.

Prints tokens per second as CSV, each the best of its rounds. Beside the first export, it times our
own decoder on the same tokens. ONNX_TO_HIP_BACKEND chooses our device.
"""

import argparse
import os
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime_genai as genai

import onnx_to_hip
from onnx_to_hip._decoder import Decoder

Times = tuple[float, float]  # Of the prompt, and of one step.
STEPS = 64


def load(export: Path, provider: str | None, *switches: str) -> genai.Model:
    config = genai.Config(str(export))
    config.clear_providers()
    if provider:
        config.append_provider(provider)
    for switch in switches:
        config.set_provider_option(provider, switch, "1")
    return genai.Model(config)


def timed(prompt: Callable[[], object], step: Callable[[], object]) -> Times:
    times = []
    for work in (prompt, *[step] * STEPS):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return times[0], float(np.median(times[1:]))


def time_genai(model: genai.Model, ids: list[int], shares: bool) -> Times:
    settings, length = genai.GeneratorParams(model), len(ids) + STEPS + 1
    settings.set_search_options(
        max_length=length, min_length=length, do_sample=False, past_present_share_buffer=shares
    )
    generator = genai.Generator(model, settings)

    def prompt() -> None:
        generator.append_tokens(ids)
        generator.generate_next_token()

    return timed(prompt, generator.generate_next_token)


def time_decoder(model: onnx_to_hip.Model, ids: list[int]) -> Times:
    decoder, last = Decoder(model, len(ids) + STEPS), list(ids)

    def advance() -> None:
        last[:] = [int(decoder.logits_after(last).argmax())]

    return timed(advance, advance)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("export", type=Path)
    parser.add_argument("--own", type=Path, nargs="*", default=[], help="exports for its provider")
    parser.add_argument("--prompt", type=int, default=512, help="its tokens")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    ids = np.random.default_rng(0).integers(256, size=args.prompt).tolist()
    backend = os.environ.get("ONNX_TO_HIP_BACKEND", "auto")
    compiled = onnx_to_hip.compile(args.export / "model.onnx", backend=backend)
    # Only under this name does it keep its cache on a GPU.
    name = "onnx_to_hip" if compiled.backend == "cpu" else "AMDGPUExecutionProvider"
    genai.register_execution_provider_library(name, onnx_to_hip.provider_path())
    ours = load(args.export, name)
    runs = {
        "our decoder": partial(time_decoder, compiled, ids),
        "our provider": partial(time_genai, ours, ids, True),
    }
    if compiled.backend == "cpu":
        rounding = load(args.export, name, "int8_activations")
        runs["our provider with a growing cache"] = partial(time_genai, ours, ids, False)
        runs["our provider with int8_activations"] = partial(time_genai, rounding, ids, True)
    for export in args.own:
        runs[f"its provider on {export}"] = partial(time_genai, load(export, None), ids, True)
    # They take turns, so that a change in the machine's speed meets all.
    rounds = np.array([[run() for run in runs.values()] for _ in range(args.rounds)])
    print("run,prompt_tokens_per_s,tokens_per_s")
    for name, (prompt, step) in zip(runs, rounds.min(0), strict=True):
        print(f"{name},{args.prompt / prompt:.0f},{1 / step:.1f}")


if __name__ == "__main__":
    main()
