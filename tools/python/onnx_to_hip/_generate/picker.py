"""Choosing the next token, among those that the tokenizer has."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from .._decoder import Decoder
from .._errors import Error
from .sampling import Floats, Sampler, highest
from .tokenizer import Tokenizer


class Picker:
    """Greedy without a sampler."""

    def __init__(
        self, decoder: Decoder, tokenizer: Tokenizer, sampler: Sampler | None, penalty: float
    ) -> None:
        self._decoder, self._tokenizer, self._sampler = decoder, tokenizer, sampler
        self._penalty, self._is_seen = penalty, np.zeros(decoder.vocabulary, bool)
        self._needs_logits = bool(sampler) or penalty != 1
        self._history: list[int] = []
        if self._needs_logits:
            _ = self._unknown_tokens  # Now, so that it does not count as the prompt's time.

    def next_after(self, tokens: Sequence[int]) -> int:
        """Appends the tokens."""
        if not self._needs_logits:
            self._history += tokens
            best = self._decoder.best_after(tokens)
            if self._tokenizer.piece(best) is not None:
                return best
            tokens = self._take_back()
        logits = self._logits_after(tokens)
        if self._sampler:
            return self._sampler.sample(logits)
        return int(np.argmax(logits == highest(logits)))

    def _take_back(self) -> list[int]:
        """Removes the last token or more, and returns them."""
        try:
            self._decoder.take_back(1)
        except Error:  # A recurrent state can only start anew, which once is enough.
            self._decoder.take_back(len(self._history))
            self._needs_logits = True
            return self._history
        return self._history[-1:]

    def _logits_after(self, tokens: Sequence[int]) -> Floats:
        logits = self._decoder.logits_after(tokens)
        logits[self._unknown_tokens] = -np.inf
        if self._penalty != 1:
            self._is_seen[list(tokens)] = True
            seen = logits[self._is_seen]
            logits[self._is_seen] = np.where(seen < 0, seen * self._penalty, seen / self._penalty)
        return logits

    @cached_property
    def _unknown_tokens(self) -> NDArray[np.intp]:
        known = np.fromiter(self._tokenizer.tokens(), np.intp)
        return np.flatnonzero(~np.isin(np.arange(self._decoder.vocabulary), known))
