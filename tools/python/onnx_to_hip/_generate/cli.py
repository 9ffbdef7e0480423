"""The command line of hip-generate."""

import argparse
import math
import os
from collections.abc import Callable, Sequence
from contextlib import suppress

from .._command_line import Parser, exit_status, path_argument
from .messages import PROGRAM

_DESCRIPTION = """\
Generate text with a model that onnxruntime-genai's builder exported.

The model is compiled once, into $XDG_CACHE_HOME/onnx-to-hip or
~/.cache/onnx-to-hip. The text goes to standard output as it comes, and all
else to standard error. Unless --temperature or --top-p asks for sampling, each
token is the likeliest one."""
_EXAMPLES = f"""\
examples:
  {PROGRAM} gpt-oss-20b/ --prompt "Why is the sky blue?"
  {PROGRAM} gpt-oss-20b/ --prompt "Write a haiku." --top-p 0.9 --seed 1"""


def _number(
    kind: Callable[[str], float], expected: str, fits: Callable[[float], bool]
) -> Callable[[str], float]:
    def parse(text: str) -> float:
        with suppress(ValueError):
            if fits(value := kind(text)):
                return value
        raise argparse.ArgumentTypeError(f"found '{text}', expected {expected}")

    return parse


def _text(argument: str) -> str:
    """Bytes that the locale cannot decode arrive as surrogates, and may still be UTF-8."""
    with suppress(UnicodeError):
        return argument.encode(errors="surrogateescape").decode()
    raise argparse.ArgumentTypeError(f"found {os.fsencode(argument)[:40]!r}, expected UTF-8")


def _prompt(argument: str) -> str:
    if not argument:
        raise argparse.ArgumentTypeError("it is empty, expected some text")
    return _text(argument)


def _parser() -> Parser:
    parser = Parser(PROGRAM, _DESCRIPTION, _EXAMPLES)
    parser.add_argument(
        "folder",
        metavar="MODEL_DIR",
        type=path_argument,
        help="the folder with genai_config.json, tokenizer.json and the model",
    )
    parser.add_argument(
        "--prompt", metavar="TEXT", type=_prompt, required=True, help="the user's message"
    )
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--system", metavar="TEXT", type=_text, help="a system message before it")
    form.add_argument(
        "--raw", action="store_true", help="continue the prompt, without the chat template"
    )
    parser.add_argument(
        "--max-tokens",
        metavar="N",
        type=_number(int, "a whole number from 1", lambda count: count >= 1),
        default=2048,
        help="the most to generate (default: %(default)s)",
    )
    parser.add_argument(
        "--temperature",
        metavar="T",
        type=_number(float, "a finite number from 0", lambda value: 0 <= value < math.inf),
        help="sample if above 0 (default: 0, or 1 with --top-p)",
    )
    parser.add_argument(
        "--top-p",
        metavar="P",
        type=_number(float, "a number above 0 and at most 1", lambda share: 0 < share <= 1),
        help="sample from the fewest tokens whose probabilities add up to P (default: 1)",
    )
    parser.add_argument(
        "--seed",
        metavar="N",
        type=_number(int, "a whole number from 0", lambda seed: seed >= 0),
        help="makes sampling repeatable (default: a random one, which is printed)",
    )
    parser.add_argument(
        "--backend",
        metavar="NAME",
        type=_text,
        default="auto",
        help="amd, nvidia, cpu, or auto for the first of them that works (default: auto)",
    )
    parser.add_argument(
        "--weights-layout",
        choices=("raw", "cuda"),
        help="the order of QMoE's integer weights, where the model does not state it",
    )
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    def job() -> None:
        options = _parser().parse_args(argv)
        # The libraries take a moment to load, which --help should not wait for.
        from .job import Request, run

        run(Request(**vars(options)))

    return exit_status(PROGRAM, job)
