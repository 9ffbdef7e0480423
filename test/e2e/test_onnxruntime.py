"""The same files in a live ONNX Runtime, for the forms that its CPU provider computes correctly.

It has no bfloat16 or float weights. In QMoE it rejects float zero points, FC3 and any swiglu_fusion
but 1, always normalizes the softmax, ignores the sparse mixer and breaks ties the other way. It
takes prepacked weights as raw. Those are left to test_layers.py.
"""

from functools import partial

import pytest

from builders import matmul_nbits, qmoe
from peer import OnnxRuntime
from reference import worst_row_error

BOTH_PACKED = ("packed", "packed")
LAYERS = {
    "symmetric": partial(qmoe, k=4),
    "packed_odd_blocks": partial(qmoe, hidden=160, inter=96, zp=BOTH_PACKED),
    "fc2_zero_points_only": partial(qmoe, zp=(None, "packed")),
    "per_row": partial(qmoe, block=0, bias=False),
    "per_row_packed": partial(qmoe, block=0, zp=BOTH_PACKED),
    "short_last_block": partial(qmoe, hidden=320, block=128, zp=BOTH_PACKED),
    "int8_per_row": partial(qmoe, bits=8, block=0),
    # It is off by 1e-2 with 8 bits in whole blocks, and with 2 bits if N is a multiple of 128.
    "int8": partial(qmoe, bits=8, hidden=144, inter=80, zp=BOTH_PACKED),
    "int2": partial(qmoe, bits=2, hidden=160, inter=96, zp=BOTH_PACKED),
    "int2_per_row_packed": partial(qmoe, bits=2, block=0, zp=BOTH_PACKED),
    "float32": partial(qmoe, dtype="float32", zp=BOTH_PACKED),
    "legacy_shape": partial(qmoe, bits=8, legacy_shape=True, weights_layout="raw"),
    **{
        name: partial(qmoe, activation_type=name, swiglu_fusion=0, dtype="float32")
        for name in ("relu", "gelu", "silu", "identity")
    },
    "router_weights": partial(qmoe, router_weights=True, normalize_routing_weights=0),
    "router_weights_normalized": partial(qmoe, router_weights=True),
    "matmul": matmul_nbits,
    "matmul_float16": partial(matmul_nbits, zp="float16"),
    "matmul_padded_rows": partial(matmul_nbits, n=7, k=48, zp="packed"),
    "matmul_int2": partial(matmul_nbits, bits=2, zp="packed"),
    "matmul_int8": partial(matmul_nbits, bits=8, zp="packed", dtype="float32"),
    # With g_idx it ignores packed zero points.
    "matmul_g_idx": partial(matmul_nbits, g_idx="plain", zp="float32", dtype="float32"),
}


@pytest.mark.parametrize("name", LAYERS)
def test_matches_onnx_runtime(tools, tmp_path, rng, backend, name):
    layer = LAYERS[name](rng)
    source = layer.save(tmp_path)
    model, peer = tools.compile(source, *layer.flags), OnnxRuntime(source)
    for tokens in (1, 40):
        feeds = layer.feeds(rng, tokens)
        theirs = peer.run(feeds)
        error = worst_row_error(theirs, layer.expected(feeds))
        assert error <= layer.tolerance, "the reference differs"
        assert worst_row_error(tools.run(model, feeds, backend).y, theirs) <= layer.tolerance
