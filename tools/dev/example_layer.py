"""Write a QMoE layer with random weights, compile it, run it, and check it against a reference."""

import argparse
import os
import shlex
import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "test/support"))

from builders import qmoe
from reference import TOLERANCE, worst_row_error
from toolchain import Toolchain, ToolError

HIDDEN, INTER, EXPERTS, TOP_K, TOKENS = 1024, 1024, 8, 2, 4


def run_example(folder: Path, tools: Toolchain, backend: str) -> float:
    def show_and_call(tool: str, *arguments: str) -> str:
        print("$", shlex.join([os.path.relpath(tools.bin / tool), *arguments]), flush=True)
        done = tools.call(tool, *arguments)
        print(done.stderr, end="")
        return done.stdout.strip()

    rng = np.random.default_rng(0)
    layer = qmoe(rng, hidden=HIDDEN, inter=INTER, experts=EXPERTS, k=TOP_K, zp=("packed", "packed"))
    feeds = layer.feeds(rng, TOKENS)
    folder.mkdir(parents=True, exist_ok=True)
    model, output = str(folder / "model.so"), folder / "y.npy"
    print(f"\nAn int4 QMoE layer: {HIDDEN} x {INTER}, top {TOP_K} of {EXPERTS}, {TOKENS} tokens")

    show_and_call("onnx-to-hip", str(layer.save(folder, external=True)), "-o", model)
    files = []
    for name, file in {"input": "x.npy", "router_probs": "logits.npy"}.items():
        np.save(folder / file, feeds[name])
        files += ["-i", f"{name}={folder / file}"]
    files += ["-o", f"y={output}"]
    time = show_and_call("hip-run", model, *files, "--backend", backend, "--repeat", "20")
    error = worst_row_error(np.load(output), layer.expected(feeds))
    print(f"error: {error:.1e} against a float64 reference (worst row; {TOLERANCE:.0e} is allowed)")
    print(f"time:  {time}")
    return error


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the model and its tensors go")
    parser.add_argument("--bin", type=Path, default=Path("build/bin"), help="the tools' folder")
    parser.add_argument("--backend", default="auto")
    args = parser.parse_args()
    try:
        error = run_example(args.folder, Toolchain(args.bin), args.backend)
    except ToolError as failure:
        sys.exit(str(failure))
    if not error <= TOLERANCE:
        sys.exit("The result is wrong.")


if __name__ == "__main__":
    main()
