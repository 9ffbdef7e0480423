"""The same files in a live ONNX Runtime, for the forms that its CPU provider computes correctly.

It rejects float zero points in QMoE and any swiglu_fusion but 1, always normalizes the routing
weights, and breaks ties the other way, so those are left to test_layers.py.
"""

from functools import partial

import pytest

from builders import matmul_nbits, qmoe
from peer import OnnxRuntime
from reference import TOLERANCE, worst_row_error

BOTH_PACKED = ("packed", "packed")
LAYERS = {
    "symmetric": partial(qmoe, k=4),
    "packed_odd_blocks": partial(qmoe, hidden=160, inter=96, zp=BOTH_PACKED),
    "fc2_zero_points_only": partial(qmoe, zp=(None, "packed")),
    "per_row": partial(qmoe, block=0, bias=False),
    "per_row_packed": partial(qmoe, block=0, zp=BOTH_PACKED),
    "short_last_block": partial(qmoe, hidden=320, block=128, zp=BOTH_PACKED),
    "matmul": matmul_nbits,
    "matmul_float16": partial(matmul_nbits, zp="float16"),
    "matmul_padded_rows": partial(matmul_nbits, n=7, k=48, zp="packed"),
}


@pytest.mark.parametrize("name", LAYERS)
def test_matches_onnx_runtime(tools, tmp_path, rng, backend, name):
    layer = LAYERS[name](rng)
    source = layer.save(tmp_path)
    model, peer = tools.compile(source), OnnxRuntime(source)
    for tokens in (1, 40):
        feeds = layer.feeds(rng, tokens)
        theirs = peer.run(feeds)
        assert worst_row_error(theirs, layer.expected(feeds)) <= TOLERANCE, "the reference differs"
        assert worst_row_error(tools.run(model, feeds, backend).y, theirs) <= TOLERANCE
