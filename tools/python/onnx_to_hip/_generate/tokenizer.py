"""An export's tokenizer.json, through any version of the tokenizers library."""

import copy
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import tokenizers

from .._errors import Error
from .._text_files import read_text

AddedToken = dict[str, Any]
"""As tokenizer.json has it."""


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
        self._description = read_text(self.path)
        try:
            self._library = _without_padding_or_truncation(self._description)
        except Exception as failure:  # Older versions raise nothing narrower.
            reader = f"tokenizers {tokenizers.__version__}"
            raise Error(f"{self.path}: not a tokenizer that {reader} reads: {failure}") from None

    def _encode(self, text: str, **options: bool) -> list[int]:
        try:
            return list(self._library.encode(text, **options).ids)
        except Exception as failure:
            raise Error(f"{self.path}: cannot encode the text: {failure}") from None

    def encode(self, text: str, *, add_special_tokens: bool) -> list[int]:
        return self._encode(text, add_special_tokens=add_special_tokens)

    def encode_plain(self, text: str) -> list[int]:
        """Adds no special token, and takes none from its spelling in the text."""
        if not hasattr(self._library, "encode_special_tokens"):  # From version 1.0.
            return self._encode(text, add_special_tokens=False, encode_special_tokens=True)
        self._library.encode_special_tokens = True
        try:
            return self._encode(text, add_special_tokens=False)
        finally:
            self._library.encode_special_tokens = False

    def added_tokens(self) -> list[AddedToken]:
        return list(json.loads(self._description).get("added_tokens") or [])

    def renaming(self, names: Mapping[str, str]) -> tuple[Self, dict[int, int]]:
        """A copy in which added tokens have other spellings, and our id for each of its own."""
        description, other = json.loads(self._description), copy.copy(self)
        originals, last_id = {}, max(self.tokens())
        for token in description["added_tokens"]:
            name = names.get(token["content"], token["content"])
            originals[name] = self._library.token_to_id(token["content"])
            if name != token["content"]:
                token["content"], token["id"] = name, last_id + len(originals)
        other._library = _without_padding_or_truncation(json.dumps(description))
        return other, {other._library.token_to_id(name): one for name, one in originals.items()}

    def start_tokens(self) -> list[int]:
        """Those that the tokenizer puts before a text, such as a BOS."""
        plain, whole = (self.encode("a", add_special_tokens=adds) for adds in (False, True))
        return whole[: whole.index(plain[0])] if plain else whole

    def check_within(self, tokens: Sequence[int], vocabulary: int) -> None:
        if max(tokens) >= vocabulary:
            raise Error(
                f"{self.path} gives the token {max(tokens)}, "
                f"expected one below {vocabulary}, the model's vocabulary"
            )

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
