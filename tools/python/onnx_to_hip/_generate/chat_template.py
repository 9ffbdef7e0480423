"""Finding an export's chat template, and rendering it as the transformers library does."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

from jinja2 import Template, TemplateError, TemplateSyntaxError, ext, meta, nodes
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from .._errors import Error
from .._text_files import read_json_if_present, read_text, unexpected

Message = Mapping[str, Any]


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
        raise_exception=_raise_exception, strftime_now=lambda form: datetime.now().strftime(form)
    )
    return environment


@dataclass(frozen=True)
class ChatTemplate:
    path: Path
    source: str
    special_tokens: dict[str, str]

    @cached_property
    def _compiled(self) -> Template:
        return _environment().from_string(self.source)

    @cached_property
    def variables(self) -> frozenset[str]:
        """Those that it reads. It must have rendered before, so that its syntax is right."""
        return frozenset(meta.find_undeclared_variables(_environment().parse(self.source)))

    def render(self, messages: Sequence[Message], **variables: object) -> str:
        usual = {"tools": None, "documents": None, "add_generation_prompt": True}
        try:
            text = self._compiled.render(self.special_tokens | usual | variables, messages=messages)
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
