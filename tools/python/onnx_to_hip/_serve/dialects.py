"""How each family of models writes tool calls. Its tokenizer and its template tell which it is."""

import ast
import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._generate.channels import CHANNEL, has_channels
from .._generate.sections import Marks
from .._generate.tokenizer import Tokenizer
from .fields import parse_strictly

Schemas = Mapping[str, Mapping[str, Any]]
"""Of each function's parameters."""


class Call(NamedTuple):
    name: str
    arguments: dict[str, Any]


def _from_json(text: str, _: Schemas) -> list[Call]:
    value = parse_strictly(text)
    return [
        Call(one["name"], one.get("arguments", one.get("parameters", {})))
        for one in (value if isinstance(value, list) else [value])
    ]


def _named_json(pattern: str) -> Callable[[str, Schemas], list[Call]]:
    def parse(text: str, _: Schemas) -> list[Call]:
        found = re.fullmatch(pattern, text.strip(), re.DOTALL)
        return [Call(found[1], parse_strictly(found[2]))] if found else []

    return parse


def _allows_text(schema: object) -> bool:
    if not isinstance(schema, dict):
        return False
    kinds, branches = schema.get("type"), schema.get("anyOf") or schema.get("oneOf") or ()
    return "string" in (kinds if isinstance(kinds, list) else [kinds]) or any(
        map(_allows_text, branches)
    )


def _typed(name: str, pairs: Sequence[tuple[str, str]], schemas: Schemas) -> list[Call]:
    """Strings come without quotes, so only the schema tells 42 from "42"."""
    arguments: dict[str, Any] = {}
    for key, text in pairs:
        arguments[key] = text
        if not _allows_text(schemas.get(name, {}).get("properties", {}).get(key)):
            with suppress(ValueError):
                spelled = {"True": "true", "False": "false", "None": "null"}.get(text, text)
                arguments[key] = parse_strictly(spelled)
    return [Call(name, arguments)]


def _from_tags(text: str, schemas: Schemas) -> list[Call]:
    found = re.fullmatch(r"\s*<function=([^>\n]+)>(.*)</function>\s*", text, re.DOTALL)
    pair = r"<parameter=([^>\n]+)>\n?(.*?)\n?</parameter>\s*(?=<parameter=|\Z)"
    if not found or re.sub(pair, "", found[2], flags=re.DOTALL).strip():
        return []
    return _typed(found[1], re.findall(pair, found[2], re.DOTALL), schemas)


def _from_keys_and_values(text: str, schemas: Schemas) -> list[Call]:
    pair = r"<arg_key>(.*?)</arg_key>\s*<arg_value>(.*?)</arg_value>"
    name = re.sub(pair, "", text, flags=re.DOTALL).strip()
    return _typed(name, re.findall(pair, text, re.DOTALL), schemas)


def _from_bare_keys(text: str, _: Schemas) -> list[Call]:
    """Gemma's call:name{key:<|"|>text<|"|>}."""
    name, brace, rest = text.strip().removeprefix("call:").partition("{")
    pieces = (brace + rest).split('<|"|>')
    pieces[1::2] = map(json.dumps, pieces[1::2])
    pieces[::2] = (re.sub(r"([{,])\s*([^{}\[\],:]+?)\s*:", r'\1"\2":', one) for one in pieces[::2])
    return [Call(name, parse_strictly("".join(pieces)))]


class _JsonNames(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Constant(json.loads(node.id))


def _from_python(text: str, _: Schemas) -> list[Call]:
    calls = []
    listed = ast.parse(text.strip(), mode="eval").body
    for call in listed.elts if isinstance(listed, ast.List) else [listed]:
        if not isinstance(call, ast.Call) or call.args:
            return []
        values = {one.arg: ast.literal_eval(_JsonNames().visit(one.value)) for one in call.keywords}
        calls.append(Call(ast.unparse(call.func), parse_strictly(json.dumps(values))))
    return calls


@dataclass(frozen=True)
class Dialect:
    marks: Marks
    evidence: str
    """In the template, where the opener alone does not settle it."""
    read: Callable[[str, Schemas], list[Call]] = _from_json
    is_list: bool = False
    """All calls stand in one JSON list, and else each between its own marks."""
    edge: str = ""
    """Between the marks and a call."""

    @property
    def is_json(self) -> bool:
        return self.read is _from_json

    def calls_in(self, text: str, schemas: Schemas) -> list[Call]:
        """None, unless all of the text is calls."""
        text = text.lstrip().removeprefix(self.marks.spelled)
        for read in (_from_json, self.read):
            with suppress(
                ValueError, LookupError, TypeError, AttributeError, SyntaxError, RecursionError
            ):
                calls = read(text, schemas)
                if calls and all(
                    re.fullmatch(r"[\w.-]+", one.name) and isinstance(one.arguments, dict)
                    for one in calls
                ):
                    return calls
        return []


_TAGS = Marks("<tool_call>", "</tool_call>")
_SEPARATOR = "<\uff5ctool▁sep\uff5c>"
CHANNELS = Dialect(Marks(CHANNEL), "", _named_json(r"(\S+) (.*)"))
# The first that fits.
_DIALECTS = (
    Dialect(_TAGS, "<function=", _from_tags, edge="\n"),
    Dialect(_TAGS, "<arg_key>", _from_keys_and_values),
    Dialect(_TAGS, _TAGS.opener, edge="\n"),
    Dialect(Marks("<|tool_call|>", spelled="<tool_call>"), "tools", is_list=True),
    Dialect(Marks("[TOOL_CALLS]"), "[ARGS]", _named_json(r"(.+?)(?:\[CALL_ID\]\w*)?\[ARGS\](.*)")),
    Dialect(Marks("[TOOL_CALLS]"), "tools", is_list=True),
    Dialect(Marks("<|tool_call>", "<tool_call|>"), "tools", _from_bare_keys),
    Dialect(Marks("<|tool_call_start|>", "<|tool_call_end|>"), "tools", _from_python),
    Dialect(
        Marks(
            "<\uff5ctool▁call▁begin\uff5c>",
            "<\uff5ctool▁call▁end\uff5c>",
            ("<\uff5ctool▁calls▁begin\uff5c>", "<\uff5ctool▁calls▁end\uff5c>"),
        ),
        "tools",
        _named_json(rf"(?:function{_SEPARATOR})?([\w.-]+)(?:{_SEPARATOR}|\n```json)(.*?)(?:```)?"),
    ),
)


def find_dialect(tokenizer: Tokenizer, template: str) -> Dialect | None:
    if has_channels(tokenizer):
        return CHANNELS
    for dialect in _DIALECTS:
        marks = filter(None, (dialect.marks.opener, dialect.marks.closer))
        if dialect.evidence in template and None not in map(tokenizer.token, marks):
            return dialect
    return None
