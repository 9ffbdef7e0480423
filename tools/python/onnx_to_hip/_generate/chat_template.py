"""Finding an export's chat template, and rendering it as the transformers library does."""

import json
import os
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, NoReturn

from jinja2 import TemplateError, TemplateSyntaxError, ext, nodes
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from .._errors import Error
from .._text_files import read_json_if_present, read_text, unexpected


class _GenerationTag(ext.Extension):
    """Marks the assistant's words for training, and changes no text."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return nodes.Scope(body, lineno=line)


def _raise_exception(message: str) -> NoReturn:
    raise TemplateError(message)


def _to_json(value: object, ensure_ascii: bool = False, **layout: Any) -> str:  # noqa: ANN401
    """Jinja's own filter escapes HTML and sorts keys."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **layout)


def _environment() -> ImmutableSandboxedEnvironment:
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[_GenerationTag, ext.loopcontrols]
    )
    environment.filters["tojson"] = _to_json
    environment.globals.update(
        raise_exception=_raise_exception, strftime_now=datetime.now().strftime
    )
    return environment


@dataclass(frozen=True)
class ChatTemplate:
    path: Path
    source: str
    special_tokens: dict[str, str]

    def render(self, prompt: str, system: str | None) -> str:
        messages = [] if system is None else [{"role": "system", "content": system}]
        messages.append({"role": "user", "content": prompt})
        try:
            template = _environment().from_string(self.source)
            text = template.render(
                self.special_tokens,
                messages=messages,
                tools=None,
                documents=None,
                add_generation_prompt=True,
            )
        except TemplateSyntaxError as failure:
            where = f"line {failure.lineno} of the chat template"
            raise Error(f"{self.path}: {where}: {failure.message}") from None
        except Exception as failure:  # A template's expressions can raise anything.
            raise Error(f"{self.path}: the chat template failed: {failure}") from None
        if not text.strip():
            raise Error(f"{self.path}: the chat template gave no text, expected the conversation")
        return text


def special_tokens(folder: Path) -> dict[str, str]:
    """Such as bos_token."""
    tokens = {}
    for file in ("special_tokens_map.json", "tokenizer_config.json"):
        for name, value in read_json_if_present(folder / file).items():
            content = value.get("content") if isinstance(value, dict) else value
            if name.endswith("_token") and isinstance(content, str):
                tokens[name] = content
    return tokens


def _default_source(path: Path, templates: object) -> str:
    for candidate in templates if isinstance(templates, list) else [templates]:
        match candidate:
            case str(source) | {"name": "default", "template": str(source)}:
                return source
    expected = 'a template, or a list with one named "default"'
    raise unexpected(path, "chat_template", templates, expected)


def find_chat_template(folder: Path) -> ChatTemplate | None:
    if os.path.lexists(path := folder / "chat_template.jinja"):
        return ChatTemplate(path, read_text(path), special_tokens(folder))
    for path in (folder / "chat_template.json", folder / "tokenizer_config.json"):
        if templates := read_json_if_present(path).get("chat_template"):
            return ChatTemplate(path, _default_source(path, templates), special_tokens(folder))
    return None
