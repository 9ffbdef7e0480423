"""Showing the headers of gpt-oss's messages as headings, such as [analysis] and [final].

A message is <|start|>assistant<|channel|>NAME<|message|>TEXT<|end|>.
"""

from collections.abc import Sequence

from .stop_strings import StopStrings
from .text_stream import StoppedStream
from .tokenizer import Tokenizer

START, CHANNEL, MESSAGE, END = _MARKS = ("<|start|>", "<|channel|>", "<|message|>", "<|end|>")
LONGEST_HEADER = 32  # In tokens. A model that never ends one must not fall silent.


def has_channels(tokenizer: Tokenizer) -> bool:
    return all(tokenizer.token(mark) is not None for mark in _MARKS)


class ChannelStream:
    """Used like a StoppedStream. Stop strings do not match the headings, which are ours."""

    def __init__(self, tokenizer: Tokenizer, prompt: Sequence[int], stops: StopStrings) -> None:
        self._tokenizer, self._stops = tokenizer, StopStrings(())
        self._body = StoppedStream(tokenizer, self._stops)
        self._header: list[int] = []
        self._any_text = False
        for token in prompt[-LONGEST_HEADER:]:  # It usually ends inside a header.
            self.push(token)
        self._stops = stops
        self._body, self._any_text = StoppedStream(tokenizer, stops), False

    def push(self, token: int) -> str:
        piece = self._tokenizer.piece(token)
        if piece in (MESSAGE, END) or len(self._header) == LONGEST_HEADER:
            text = self.rest()
            self._body, self._header = StoppedStream(self._tokenizer, self._stops), []
            if piece not in (MESSAGE, END):
                return self._shown(text) + self.push(token)
        elif self._header or piece in (START, CHANNEL):
            self._header.append(token)
            text = ""
        else:
            text = self._body.push(token)
        return self._shown(text)

    def rest(self) -> str:
        text = self._body.rest()
        header = self._tokenizer.decode(self._header).removeprefix(f"{START}assistant")
        for mark in (START, CHANNEL, "<|constrain|>"):
            header = header.replace(mark, " ")
        if not (words := header.split()):
            return text
        gap = "\n\n" if text or self._any_text else ""
        return f"{text}{gap}[{' '.join(words)}]\n"

    def _shown(self, text: str) -> str:
        self._any_text |= bool(text)
        return text
