"""The command line of qmoe-quantize."""

import argparse
import signal
from collections.abc import Sequence

from .._command_line import Parser, exit_status, path_argument
from .interrupts import on_stop_signals
from .messages import PROGRAM

_BLOCK_SIZES = [2**power for power in range(4, 21)]
_DESCRIPTION = """\
Quantize mixture-of-experts weights into com.microsoft::QMoE.

In an ONNX model, every float com.microsoft::MoE node is converted and the rest
is kept. From a Hugging Face checkpoint of gpt-oss, Qwen-MoE or Mixtral, the
experts of one layer become a model with the inputs `input` and `router_probs`
(the router's logits) and the output `y`."""
_EXAMPLES = f"""\
examples:
  {PROGRAM} model.onnx -o int4.onnx --block-size 32
  {PROGRAM} Qwen3-30B-A3B/ -o layer5.onnx --layer 5 --bits 8"""


def _block_size(text: str) -> int:
    if text not in map(str, _BLOCK_SIZES):
        raise argparse.ArgumentTypeError(
            f"found '{text}', expected a power of two from {_BLOCK_SIZES[0]} to {_BLOCK_SIZES[-1]}"
        )
    return int(text)


def _parser() -> Parser:
    parser = Parser(PROGRAM, _DESCRIPTION, _EXAMPLES)
    parser.add_argument(
        "source",
        metavar="SOURCE",
        type=path_argument,
        help="an ONNX model, a checkpoint's folder, or a .safetensors file beside its config.json",
    )
    parser.add_argument(
        "-o",
        dest="output",
        metavar="OUT.onnx",
        type=path_argument,
        required=True,
        help="the model to write; its weights go to OUT.onnx.data",
    )
    parser.add_argument(
        "--bits", type=int, choices=(4, 8), default=4, help="of each weight (default: 4)"
    )
    parser.add_argument(
        "--block-size",
        metavar="N",
        type=_block_size,
        help="one scale for each N weights of a row, a power of two from 16 "
        "(default: one scale a row, and no block_size attribute)",
    )
    parser.add_argument(
        "--zero-points",
        choices=("none", "packed", "float16"),
        default="none",
        help="one beside each scale; ONNX Runtime does not load float16 ones (default: none)",
    )
    checkpoints = parser.add_argument_group("options for checkpoints")
    checkpoints.add_argument(
        "--layer", metavar="N", type=int, help="counted from 0 (default: the first with experts)"
    )
    checkpoints.add_argument(
        "--type",
        choices=("float16", "bfloat16", "float32"),
        help="of the inputs, the output, the scales and the biases (default: float16)",
    )
    return parser


def _run(argv: Sequence[str] | None) -> None:
    options = _parser().parse_args(argv)
    # ONNX takes a moment to load, which --help should not wait for.
    from .job import run
    from .layer import Format

    form = Format(options.bits, options.block_size, options.zero_points)
    run(options.source, options.output, form, options.layer, options.type)


def main(argv: Sequence[str] | None = None) -> int:
    with on_stop_signals(signal.default_int_handler):
        return exit_status(PROGRAM, lambda: _run(argv))
