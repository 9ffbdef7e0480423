"""Time the CPU back end and ONNX Runtime's CPU QMoE side by side, on a gpt-oss-20b-sized layer.

Both get the same file, inputs and thread count, and take turns, so that other load on the machine
falls on both. A figure is the lowest of the rounds' medians.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "test/support"))

import builders
import peer
from reference import TOLERANCE, worst_row_error
from toolchain import Toolchain

SPIN_SECONDS = 0.5  # ONNX Runtime's idle threads spin for a while, which would slow our turn.


def compare(args: argparse.Namespace, folder: Path) -> None:
    rng = np.random.default_rng(0)
    layer = builders.qmoe(rng, hidden=2880, inter=2880, experts=32, k=4, block=args.block_size)
    source = layer.save(folder, external=True)
    tools = Toolchain(args.bin)
    model, theirs = tools.compile(source), peer.OnnxRuntime(source, args.threads)
    env = {"ONNX_TO_HIP_THREADS": str(args.threads)}

    print(f"{args.threads} threads, ONNX Runtime {peer.VERSION}")
    print("tokens   ours, ms   ONNX Runtime, ms   speed-up   difference")
    for tokens in args.tokens:
        feeds = layer.feeds(rng, tokens)
        expected = theirs.run(feeds)
        our_ms, their_ms = [], []
        for _ in range(args.rounds):
            timer = timeit.Timer(partial(theirs.run, feeds))
            their_ms.append(statistics.median(timer.repeat(args.repeat, 1)) * 1e3)
            time.sleep(SPIN_SECONDS)
            run = tools.run(model, feeds, "cpu", repeat=args.repeat, env=env)
            our_ms.append(run.microseconds / 1e3)
        difference = worst_row_error(run.y, expected)
        if not difference <= TOLERANCE:
            sys.exit(f"at {tokens} tokens the two results differ by {difference:.1e}")
        ours, other = min(our_ms), min(their_ms)
        print(f"{tokens:6} {ours:10.2f} {other:18.2f} {other / ours:10.1f} {difference:12.1e}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, default=Path("build/bin"), help="the tools' folder")
    parser.add_argument("--tokens", type=int, nargs="+", default=[1, 16])
    parser.add_argument("--block-size", type=int, default=32, help="0 for per-row scales")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--repeat", type=int, default=7, help="timed runs in a round")
    with tempfile.TemporaryDirectory() as folder:
        compare(parser.parse_args(), Path(folder))


if __name__ == "__main__":
    main()
