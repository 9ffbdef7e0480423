"""Add the models of a new compiled format to released/. Those that are there never change.

PYTHONPATH=build/lib/python:tools/bench python test/support/make_released.py build/bin FORMAT
"""

import sys
from pathlib import Path

import numpy as np

import builders
import tiny_decoder
from peer_decoder import PeerDecoder
from toolchain import Toolchain

SMALL = {"hidden": 64, "inter": 64, "experts": 2}
LAYERS = {
    "zero-points": {"zp": ("packed", "float16")},
    "prepacked": {"weights_prepacked": 1},
    "mxfp4": {"quant_type": "fp4"},
    "limit-of-zero": {"swiglu_limit": 0.0},
}


def keep(tools, source, feeds, expected):
    tools.compile(source)
    arrays = {f"in:{name}": x for name, x in feeds.items()}
    arrays |= {f"out:{name}": y.astype(np.float32) for name, y in expected.items()}
    np.savez_compressed(source.with_name("run.npz"), **arrays)
    source.unlink()


def main():
    tools, rng = Toolchain(Path(sys.argv[1])), np.random.default_rng(0)
    root = Path(__file__).parent / f"released/format-{sys.argv[2]}"
    for name, options in LAYERS.items():
        (root / name).mkdir(parents=True)
        layer = builders.qmoe(rng, **SMALL, **options)
        feeds = layer.feeds(rng, 9)
        keep(tools, layer.save(root / name, external=True), feeds, {"y": layer.expected(feeds)})

    config = tiny_decoder.Config(layers=1, intermediate=64, experts=4, positions=32, vocabulary=64)
    source = tiny_decoder.write(root / "decoder", config, filled=True)
    peer = PeerDecoder(source)
    prompt = peer.run(peer.clear_ids(rng, 6))
    keep(tools, source, prompt.feeds, {"logits": prompt.outputs["logits"]})
    source.with_name("weights.json").unlink()


if __name__ == "__main__":
    main()
