"""An export's tokenizer.json, through any version of the tokenizers library."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import tokenizers

from .._errors import Error
from .files import read_text


def _without_padding_or_truncation(description: str) -> Any:  # noqa: ANN401
    tokenizer: Any = tokenizers.Tokenizer.from_str(description)
    if hasattr(tokenizer, "compile"):  # From version 1.0.
        tokenizer.padding = tokenizer.truncation = None
        return tokenizer.compile()
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


class Tokenizer:
    def __init__(self, folder: Path) -> None:
        self.path = folder / "tokenizer.json"
        description = read_text(self.path)
        try:
            self._library = _without_padding_or_truncation(description)
        except Exception as failure:  # Older versions raise nothing narrower.
            reader = f"tokenizers {tokenizers.__version__}"
            raise Error(f"{self.path}: not a tokenizer that {reader} reads: {failure}") from None

    def encode(self, text: str, *, add_special_tokens: bool) -> list[int]:
        try:
            return list(self._library.encode(text, add_special_tokens=add_special_tokens).ids)
        except Exception as failure:
            raise Error(f"{self.path}: cannot encode the prompt: {failure}") from None

    def decode(self, tokens: Sequence[int]) -> str:
        """Special tokens stay, since the words on their two sides would otherwise run together."""
        return str(self._library.decode(tokens, skip_special_tokens=False))

    def piece(self, token: int) -> str | None:
        """A token as the vocabulary spells it. Models often have more ids than their tokenizers."""
        piece: str | None = self._library.id_to_token(token)
        return piece

    def token(self, piece: str) -> int | None:
        token: int | None = self._library.token_to_id(piece)
        return token

    def tokens(self) -> Iterable[int]:
        vocabulary: dict[str, int] = self._library.get_vocab()
        return vocabulary.values()
