"""Decoding tokens one by one into the text that decoding them all at once gives."""

import re

from .stop_strings import StopStrings
from .tokenizer import Tokenizer

_FALLBACK_BYTE = re.compile(r"<0x[0-9A-Fa-f]{2}>")


class TextStream:
    def __init__(self, tokenizer: Tokenizer, continues: bool = False) -> None:
        self._tokenizer = tokenizer
        # Decoders treat a first token differently, such as by dropping its leading space.
        self._before = tokenizer.encode("a", add_special_tokens=False) if continues else []
        self._pending: list[int] = []

    def push(self, token: int) -> str:
        """Returns the new text that no later token can change."""
        self._pending.append(token)
        # One bad byte turns its whole run of such tokens into U+FFFD.
        if _FALLBACK_BYTE.fullmatch(self._tokenizer.piece(token) or ""):
            return ""
        text = self.rest()
        if not text or text.endswith("\N{REPLACEMENT CHARACTER}"):
            return ""
        self._before, self._pending = self._pending, []
        return text

    def rest(self) -> str:
        """What is held back, with U+FFFD for an unfinished character."""
        decode = self._tokenizer.decode
        return decode(self._before + self._pending)[len(decode(self._before)) :]


class StoppedStream:
    """A TextStream that ends before a stop string."""

    def __init__(self, tokenizer: Tokenizer, stops: StopStrings, continues: bool = False) -> None:
        self._whole, self._stops = TextStream(tokenizer, continues), stops

    def push(self, token: int) -> str:
        return self._stops.push(self._whole.push(token))

    def rest(self) -> str:
        return self._stops.push(self._whole.rest()) + self._stops.rest()
