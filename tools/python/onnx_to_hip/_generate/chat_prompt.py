"""A conversation's tokens. Only the template writes control tokens: what users type stays text."""

import re
import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from .chat_template import ChatTemplate, Message
from .tokenizer import AddedToken, Tokenizer


@dataclass(frozen=True)
class Marked:
    """Content that we have put together, in which text and control tokens take turns."""

    pieces: Sequence[str]


def _is_control(token: AddedToken, template: ChatTemplate) -> bool:
    """Many tokenizers leave some unmarked, such as <think>. Others add plain runs of spaces."""
    text = token["content"]
    is_markup = text.startswith("<|") or (text in template.source and not text.isspace())
    return bool(token.get("special")) or is_markup


def _with_texts(value: Any, change: Callable[[str], str]) -> Any:  # noqa: ANN401
    match value:
        case str():
            return change(value)
        case Marked():
            return "".join(one if at % 2 else change(one) for at, one in enumerate(value.pieces))
        case Mapping():
            return {change(key): _with_texts(inner, change) for key, inner in value.items()}
        case list() | tuple():
            return [_with_texts(inner, change) for inner in value]
    return value


class ChatEncoder:
    """The template writes the BOS token, if the model has one."""

    def __init__(self, tokenizer: Tokenizer, template: ChatTemplate) -> None:
        self._tokenizer, self.template = tokenizer, template
        added = tokenizer.added_tokens()
        self._controls = [one["content"] for one in added if _is_control(one, template)]
        self._control_ids = {tokenizer.token(text): text for text in self._controls}
        longest_first = sorted(self._controls, key=len, reverse=True)
        self._spelling = re.compile("|".join(map(re.escape, longest_first)) or "(?!)")
        self._renaming = secrets.token_hex(8)

    def encode(self, messages: Sequence[Message], **variables: object) -> list[int]:
        texts: list[str] = []

        def noted(text: str) -> str:
            texts.append(text)
            return text

        given = {"messages": messages, **variables}
        plain, typed = _with_texts(given, noted), "\n".join(texts)
        # A normalizer may make a control token of another spelling.
        if self._spelling.search(typed) or not self._control_ids.keys().isdisjoint(
            self._tokenizer.encode(typed, add_special_tokens=False)
        ):
            return self._encode_apart(given, typed)
        return self._tokenizer.encode(self.template.render(**plain), add_special_tokens=False)

    @cached_property
    def _renamed(self) -> tuple[Tokenizer, dict[int, int]]:
        return self._tokenizer.renaming({one: self._renaming + one for one in self._controls})

    def _encode_apart(self, given: Mapping[str, object], typed: str) -> list[int]:
        """Users' spellings hide while the template's are renamed, and then match no added token."""
        hiding, spelling, controls = secrets.token_hex(8), self._spelling, self._controls
        numbers = {control: number for number, control in enumerate(controls)}

        def hidden(text: str) -> str:
            return spelling.sub(lambda found: f"{hiding}{numbers[found[0]]}.", text)

        text = self.template.render(**_with_texts(given, hidden))
        text = spelling.sub(lambda found: self._renaming + found[0], text)
        text = re.sub(rf"{hiding}(\d+)\.", lambda found: controls[int(found[1])], text)
        renamed, original_ids = self._renamed

        tokens = []
        for token in renamed.encode(text, add_special_tokens=False):
            if token in original_ids:
                tokens.append(original_ids[token])
            elif token in self._control_ids and self._control_ids[token] in typed:
                # The vocabulary itself has this piece.
                for letter in self._control_ids[token]:
                    tokens += renamed.encode(letter, add_special_tokens=False)
            else:
                tokens.append(token)
        return tokens
