"""Times onnxruntime-genai on an export, with our provider and with its own CPU provider.

Prints tokens per second as CSV, each the best of its rounds. Beside the first export, it times our
own decoder, and a session of ONNX Runtime alone. Those two end at the logits, where genai also
chooses a token. ONNX_TO_HIP_BACKEND chooses our device.
"""

import argparse
import os
import time
from collections.abc import Callable
from functools import partial
from itertools import count, cycle
from pathlib import Path

import numpy as np
import onnxruntime as ort
import onnxruntime_genai as genai

import onnx_to_hip
from onnx_to_hip._decoder import Decoder

Times = tuple[float, float]  # Of the prompt, and of one step.
STEPS = 64
NAME = "onnx_to_hip"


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
    decoder, later = Decoder(model, len(ids) + STEPS), cycle(ids)
    return timed(lambda: decoder.logits_after(ids), lambda: decoder.logits_after([next(later)]))


def time_session(session: ort.InferenceSession, ids: list[int]) -> Times:
    """Past and present share a buffer in the provider's memory, and the logits go to the host."""
    binding, room = session.io_binding(), len(ids) + STEPS
    [device] = (one for one in ort.get_ep_devices() if one.ep_name == NAME)
    memory = device.memory_info(ort.OrtDeviceMemoryType.DEFAULT)
    place = ("gpu", memory.device_id, memory.device_vendor_id) if memory else ()
    logits, *presents = session.get_outputs()
    pasts = [one for one in session.get_inputs() if one.name.startswith("past")]
    dtype = np.float16 if logits.type == "tensor(float16)" else np.float32
    for past, present in zip(pasts, presents, strict=True):
        zeros = np.zeros((1, past.shape[1], room, past.shape[3]), dtype)
        cache = ort.OrtValue.ortvalue_from_numpy(zeros, *place)
        binding.bind_ortvalue_input(past.name, cache)
        binding.bind_ortvalue_output(present.name, cache)
    mask, later, totals = np.ones((1, room), np.int64), cycle(ids), count(len(ids))

    def advance(tokens: list[int]) -> None:
        binding.bind_cpu_input("input_ids", np.array([tokens]))
        binding.bind_cpu_input("attention_mask", mask[:, : next(totals)])
        binding.bind_output(logits.name)
        session.run_with_iobinding(binding)

    return timed(lambda: advance(ids), lambda: advance([next(later)]))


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
    name = NAME if compiled.backend == "cpu" else "AMDGPUExecutionProvider"
    genai.register_execution_provider_library(name, onnx_to_hip.provider_path())
    ort.register_execution_provider_library(NAME, onnx_to_hip.provider_path())
    session = ort.InferenceSession(args.export / "model.onnx", providers=[NAME])
    ours = load(args.export, name)
    runs = {
        "our decoder": partial(time_decoder, compiled, ids),
        "our provider without genai": partial(time_session, session, ids),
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
