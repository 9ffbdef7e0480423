"""The command line of qmoe-quantize."""

import argparse
from collections.abc import Sequence

from .._command_line import Parser, exit_status, name_argument, path_argument, whole_number_from
from .._types import ACTIVATION_TYPES

PROGRAM = "qmoe-quantize"
_BLOCK_SIZES = [2**power for power in range(4, 21)]
_DESCRIPTION = """\
Quantize mixture-of-experts weights into com.microsoft::QMoE.

A Hugging Face checkpoint becomes an export's folder, which hip-generate, ONNX
Runtime and onnxruntime-genai run. With -o OUT.onnx, only the experts of one
layer become a model, with the inputs `input` and `router_probs` (the router's
logits) and the output `y`. In an ONNX model, every float com.microsoft::MoE
node is converted and the rest is kept."""
_EXAMPLES = f"""\
examples:
  {PROGRAM} ibm-granite/granite-3.1-1b-a400m-instruct -o granite --block-size 32
  {PROGRAM} Qwen3-30B-A3B/ -o layer5.onnx --layer 5 --bits 8
  {PROGRAM} model.onnx -o int4.onnx --block-size 32"""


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
        type=name_argument,
        help="a checkpoint's folder or its name on the hub, an ONNX model, "
        "or for one layer a .safetensors file beside its config.json",
    )
    parser.add_argument(
        "-o",
        dest="output",
        metavar="OUT",
        type=path_argument,
        required=True,
        help="a folder, or a model OUT.onnx whose weights go to OUT.onnx.data",
    )
    parser.add_argument(
        "--bits",
        type=int,
        choices=(4, 8),
        default=4,
        help="of each weight of the experts (default: 4)",
    )
    parser.add_argument(
        "--block-size",
        metavar="N",
        type=_block_size,
        help="one scale for each N weights of an expert's row, a power of two from 16 "
        "(default: one scale a row, and no block_size attribute)",
    )
    parser.add_argument(
        "--zero-points",
        choices=("none", "packed", "float16"),
        default="none",
        help="one beside each scale; ONNX Runtime does not load float16 ones (default: none)",
    )
    parser.add_argument(
        "--not-for-onnxruntime",
        dest="for_onnxruntime",
        action="store_false",
        help="write even routing that ONNX Runtime would compute differently",
    )
    checkpoints = parser.add_argument_group("options for checkpoints")
    checkpoints.add_argument(
        "--revision", metavar="NAME", help="a branch, tag or commit on the hub (default: main)"
    )
    checkpoints.add_argument(
        "--type",
        choices=ACTIVATION_TYPES,
        help="of the activations, the scales and the biases (default: float16)",
    )
    checkpoints.add_argument(
        "--layer",
        metavar="N",
        type=int,
        help="take only this one, counted from 0 (default for OUT.onnx: the first with experts)",
    )
    whole = parser.add_argument_group("options for whole checkpoints")
    whole.add_argument(
        "--dense-bits",
        type=int,
        choices=(4, 8),
        help="of the embedding, attention and other dense matrices (default: 8)",
    )
    whole.add_argument(
        "--context-length",
        metavar="N",
        type=whole_number_from(1),
        help="the most tokens in a sequence (default: the model's own, but past 32768 only as "
        "far as the rotary tables stay within 1%% of the weights)",
    )
    whole.add_argument(
        "--requantize",
        action="store_const",
        const=True,
        help="round the weights of a quantized checkpoint anew, instead of keeping them",
    )
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    def job() -> None:
        options = _parser().parse_args(argv)
        # ONNX takes a moment to load, which --help should not wait for.
        from .job import Request, run

        run(Request(**vars(options)))

    return exit_status(PROGRAM, job)
