"""One run of hip-generate, from the prompt to the last token."""

import io
import secrets
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._command_line import ends_at_once_if_stopped
from .._decoder import Decoder
from .._errors import Error
from .._messages import counted, note, say, write
from .._model import Model
from .._model_options import ModelOptions
from .channels import ChannelStream, has_channels
from .chat_prompt import encode_chat
from .chat_template import find_chat_template
from .export import CONFIG, Export
from .loading import Loader, open_context
from .model_source import ModelSource
from .picker import Picker
from .sampling import Sampler
from .settings import Settings, choose_settings
from .stop_strings import StopStrings
from .text_stream import StoppedStream
from .tokenizer import Tokenizer


@dataclass(frozen=True)
class Request:
    model: ModelOptions
    prompt: str
    system: str | None
    raw: bool
    settings: Mapping[str, Any]
    """Those of the command line."""
    seed: int | None


def _encode_prompt(request: Request, folder: Path, tokenizer: Tokenizer) -> list[int]:
    if not request.raw:
        if template := find_chat_template(folder):
            return encode_chat(tokenizer, template, request.prompt, request.system)
        if request.system is not None:
            raise Error(f"{request.model.model} has no chat template, which --system needs")
        note(f"{request.model.model} has no chat template, so the prompt is taken as it is")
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


def _sampler(settings: Settings, request: Request) -> Sampler | None:
    options = " ".join(settings.as_options(request.settings))
    if not settings.temperature:
        if options:
            say(f"taking the likeliest tokens, with {options}")
        return None
    seed = secrets.randbits(32) if request.seed is None else request.seed
    say(f"sampling with {options} --seed {seed}")
    return Sampler(settings, seed)


def _open_decoder(model: Model, export: Export, capacity: int) -> Decoder:
    try:
        return Decoder(model, capacity)
    except Error as failure:
        raise Error(f"{export.model}: cannot decode {counted(capacity)}: {failure}") from None


def _timed_tokens(picker: Picker, prompt: list[int], count: int) -> Iterator[tuple[int, float]]:
    """Each token with its seconds. The first one's are those of the prompt."""
    tokens = prompt
    for _ in range(count):
        start = time.perf_counter()
        with ends_at_once_if_stopped() if tokens is prompt else nullcontext():
            tokens = [picker.next_after(tokens)]
        yield tokens[0], time.perf_counter() - start


def _speed(tokens: int, seconds: float) -> str:
    rate = f", {tokens / seconds:.1f} tokens/s" if tokens else ""
    return f"{counted(tokens)} in {seconds:.3f} s{rate}"


def run(request: Request) -> None:
    if sys.stdout is None:
        raise Error("cannot write to standard output: it is closed")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")

    source = ModelSource(request.model)
    tokenizer = Tokenizer(source.folder)
    prompt = _encode_prompt(request, source.folder, tokenizer)
    settings = choose_settings(source.folder, request.settings)
    context = open_context(request.model)

    export = source.export()
    most = min(settings.max_new_tokens, _room_after(prompt, export, tokenizer))
    model = Loader(export, request.model.weights_layout, context).load()
    decoder = _open_decoder(model, export, len(prompt) + most)
    tokenizer.check_within(prompt, decoder.vocabulary)
    picker = Picker(decoder, tokenizer, _sampler(settings, request), settings.repetition_penalty)
    stops = StopStrings(settings.stop_strings)
    stream = (
        ChannelStream(tokenizer, prompt, stops)
        if has_channels(tokenizer)
        else StoppedStream(tokenizer, stops)
    )

    reason = f"--max-tokens {most}"
    if most < settings.max_new_tokens:
        reason = f"the context length of {export.context_length}"
    seconds: list[float] = []
    try:
        for token, step_seconds in _timed_tokens(picker, prompt, most):
            seconds.append(step_seconds)
            if token in export.end_tokens:
                reason = f"the end token {tokenizer.piece(token)}"
                break
            write(stream.push(token))
            if stops.found:
                break
    except BaseException:
        if seconds:
            with suppress(Error):
                write("\n")  # So that the message starts a line.
        raise
    write(f"{stream.rest()}\n")
    say(f"stopped at {f'the stop string {stops.found!r}' if stops.found else reason}")
    say(f"prompt: {_speed(len(prompt), seconds[0])}")
    say(f"decoding: {_speed(len(seconds) - 1, sum(seconds[1:]))}")
