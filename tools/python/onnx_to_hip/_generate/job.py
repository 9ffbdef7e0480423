"""One run of hip-generate, from the prompt to the last token."""

import io
import secrets
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from .._decoder import Decoder
from .._errors import Error
from .channels import ChannelStream, has_channels
from .chat_template import find_chat_template
from .export import CONFIG, Export, read_export
from .loading import Loader
from .messages import counted, note, report
from .picker import Picker
from .sampling import Sampler
from .text_stream import TextStream
from .tokenizer import Tokenizer


@dataclass(frozen=True)
class Request:
    folder: Path
    prompt: str
    system: str | None
    raw: bool
    max_tokens: int
    temperature: float | None
    top_p: float | None
    seed: int | None
    backend: str
    weights_layout: str | None


def _encode_prompt(request: Request, tokenizer: Tokenizer) -> list[int]:
    if not request.raw:
        if template := find_chat_template(request.folder):
            # The template writes the BOS token, if the model has one.
            text = template.render(request.prompt, request.system)
            return tokenizer.encode(text, add_special_tokens=False)
        if request.system is not None:
            raise Error(f"{request.folder} has no chat template, which --system needs")
        note(f"{request.folder} has no chat template, so the prompt is taken as it is")
    return tokenizer.encode(request.prompt, add_special_tokens=True)


def _room_after(prompt: list[int], export: Export, tokenizer: Tokenizer) -> int:
    if not prompt:
        raise Error(f"{tokenizer.path} turns the prompt into no tokens, expected at least one")
    if len(prompt) >= export.context_length:
        raise Error(
            f"the prompt has {counted(len(prompt))}, expected fewer than the context_length "
            f"of {export.context_length} in {export.folder / CONFIG}"
        )
    return export.context_length - len(prompt)


def _sampler(request: Request) -> Sampler | None:
    temperature = request.temperature
    if temperature is None:
        temperature = 0 if request.top_p is None else 1
    if temperature == 0:
        return None
    seed = request.seed
    if seed is None:
        seed = secrets.randbits(32)
        report(f"sampling with --seed {seed}")
    return Sampler(temperature, request.top_p or 1, seed)


def _open_decoder(request: Request, export: Export, capacity: int) -> Decoder:
    model = Loader(export, request.weights_layout, request.backend).load()
    try:
        return Decoder(model, capacity)
    except Error as failure:
        raise Error(f"{export.model}: cannot decode {counted(capacity)}: {failure}") from None


def _timed_tokens(picker: Picker, prompt: list[int], count: int) -> Iterator[tuple[int, float]]:
    """Each token with its seconds. The first one's are those of the prompt."""
    tokens = prompt
    for _ in range(count):
        start = time.perf_counter()
        tokens = [picker.next_after(tokens)]
        yield tokens[0], time.perf_counter() - start


def _write(text: str) -> None:
    try:
        print(text, end="", flush=True)
    except OSError as failure:
        raise Error(f"cannot write to standard output: {failure.strerror}") from None


def _speed(tokens: int, seconds: float) -> str:
    rate = f", {tokens / seconds:.1f} tokens/s" if tokens else ""
    return f"{counted(tokens)} in {seconds:.3f} s{rate}"


def run(request: Request) -> None:
    if sys.stdout is None:
        raise Error("cannot write to standard output: it is closed")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")

    export = read_export(request.folder)
    tokenizer = Tokenizer(export.folder)
    prompt = _encode_prompt(request, tokenizer)
    most = min(request.max_tokens, _room_after(prompt, export, tokenizer))
    decoder = _open_decoder(request, export, len(prompt) + most)
    if max(prompt) >= decoder.vocabulary:
        raise Error(
            f"{tokenizer.path} gives the prompt token {max(prompt)}, "
            f"expected one below {decoder.vocabulary}, the vocabulary of {export.model}"
        )
    picker = Picker(decoder, tokenizer, _sampler(request))
    stream = ChannelStream(tokenizer, prompt) if has_channels(tokenizer) else TextStream(tokenizer)

    stop = f"--max-tokens {most}"
    if most < request.max_tokens:
        stop = f"the context length of {export.context_length}"
    seconds: list[float] = []
    try:
        for token, step_seconds in _timed_tokens(picker, prompt, most):
            seconds.append(step_seconds)
            if token in export.end_tokens:
                stop = f"the end token {tokenizer.piece(token)}"
                break
            _write(stream.push(token))
    except BaseException:
        if seconds:
            with suppress(Error):
                _write("\n")  # So that the message starts a line.
        raise
    _write(stream.rest() + "\n")
    report(f"stopped at {stop}")
    report(f"prompt: {_speed(len(prompt), seconds[0])}")
    report(f"decoding: {_speed(len(seconds) - 1, sum(seconds[1:]))}")
