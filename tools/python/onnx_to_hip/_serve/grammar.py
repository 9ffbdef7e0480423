"""Grammars for llguidance, which hold an answer to a JSON schema or to well-formed tool calls."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from llguidance import LLMatcher, LLParserLimits

from .._generate.channels import CHANNEL, END, MESSAGE, START, has_channels
from .._generate.sections import reasoning_marks, starts_in_reasoning
from .fields import RefusalError
from .served import Served

# With more whitespace a small model may write nothing else, and with less it garbles its keys.
_LAYOUT = {"whitespace_pattern": r" |\n[ \t]{0,40}"}
_LOOSELY = {"lenient": True, "coerce_one_of": True}


@dataclass(frozen=True)
class Tool:
    name: str
    parameters: Mapping[str, Any]
    is_strict: bool


@dataclass(frozen=True)
class Wanted:
    """What an answer may be: content, by a schema or free, or calls of some tools."""

    schema: Mapping[str, Any] | None = None
    tools: Sequence[Tool] = ()
    must_call: bool = False
    may_call_several: bool = True

    @property
    def is_binding(self) -> bool:
        """Whether the request asks for what only a grammar can promise."""
        binds_calls = (
            self.must_call or not self.may_call_several or any(one.is_strict for one in self.tools)
        )
        return self.schema is not None or (bool(self.tools) and binds_calls)


def _json_rule(name: str, schema: Mapping[str, Any], is_strict: bool) -> str:
    options = _LAYOUT if is_strict else _LAYOUT | _LOOSELY
    return f"{name}: %json {json.dumps({**schema, 'x-guidance': options})}"


def _arguments_rule(name: str, tool: Tool, must_call: bool) -> str:
    """A schema also fixes the order of its keys, so a call that is free gets only a strict one."""
    rule = _json_rule(name, {"type": "object", **tool.parameters}, tool.is_strict)
    if tool.is_strict or (must_call and not LLMatcher.validate_grammar(f"start: {name}\n{rule}")):
        return rule
    return _json_rule(name, {"type": "object"}, True)


class _Writer:
    def __init__(self, served: Served, wanted: Wanted) -> None:
        self._served, self._wanted = served, wanted
        self._content = "TEXT?" if wanted.schema is None else "content"

    def _token(self, piece: str | None) -> str:
        return "" if piece is None else f"<[{self._served.tokenizer.token(piece)}]>"

    def _in_channels(self) -> tuple[str, str, str]:
        start, channel, message, end = map(self._token, (START, CHANNEL, MESSAGE, END))
        constrain = "<|constrain|>"
        typed = (
            ""
            if self._served.tokenizer.token(constrain) is None
            else f'" " {self._token(constrain)} "json"'
        )
        calls = " | ".join(
            f'{channel} "commentary to=functions.{tool.name}" {typed} {message} arguments{number}'
            for number, tool in enumerate(self._wanted.tools)
        )
        reasoning = f'({channel} "analysis" {message} TEXT? {end} {start} "assistant")?'
        return reasoning, f'{channel} "final" {message} {self._content}', calls

    def _reasoning(self, prompt: Sequence[int]) -> str:
        marks = reasoning_marks(self._served.tokenizer)
        if not marks or not self._served.chat:
            return ""
        rest = f"TEXT? {self._token(marks.closer)} GAP?"
        if starts_in_reasoning(self._served.tokenizer, prompt):
            return rest
        return f"(GAP? {self._token(marks.opener)} {rest})?"

    def _calls(self) -> str:
        wanted, dialect = self._wanted, self._served.dialect
        if not wanted.tools or not dialect:
            return ""
        heads = (json.dumps(f'{{"name": "{tool.name}", "arguments": ') for tool in wanted.tools)
        call = " | ".join(f'{head} arguments{number} "}}"' for number, head in enumerate(heads))
        opener, closer = self._token(dialect.marks.opener), self._token(dialect.marks.closer)
        if dialect.marks.spelled:
            opener = f"({opener} | {json.dumps(dialect.marks.spelled)})"
        edge = json.dumps(dialect.edge) if dialect.edge else ""
        one = f"({call})" if dialect.is_list else f"{opener} {edge} ({call}) {edge} {closer}"
        between = '", "' if dialect.is_list else edge
        several = f"{one} ({between} {one})*" if wanted.may_call_several else one
        calls = f'{opener} "[" {several} "]"' if dialect.is_list else several
        return calls if wanted.must_call or wanted.schema is not None else f"TEXT? {calls}"

    def _text(self) -> str:
        """It has no control token, and does not pass for a call."""
        spelled = self._served.dialect.marks.spelled if self._served.dialect else ""
        return "/(?s:.+)/" + (f" & ~(/\\s*/ {json.dumps(spelled)} /(?s:.*)/)" if spelled else "")

    def write(self, prompt: Sequence[int] | None) -> str:
        wanted, reasoning, content, calls = self._wanted, "", self._content, ""
        if prompt is not None and has_channels(self._served.tokenizer):
            reasoning, content, calls = self._in_channels()
        elif prompt is not None:
            reasoning, calls = self._reasoning(prompt), self._calls()
        branches = filter(None, ("" if wanted.must_call else content, calls))
        rules = [
            f"start: {reasoning} ({' | '.join(branches)})",
            f"TEXT: {self._text()}",
            r"GAP: /\n{1,2}/",
        ]
        if wanted.schema is not None:
            rules.append(_json_rule("content", wanted.schema, True))
        for number, tool in enumerate(wanted.tools):
            rules.append(_arguments_rule(f"arguments{number}", tool, wanted.must_call))
        return "\n".join(rules)


def make_matcher(
    served: Served, wanted: Wanted, chat_prompt: Sequence[int] | None
) -> LLMatcher | None:
    """Only an answer in a chat may reason first, or call tools."""
    # Left to themselves, small models often misplace a brace. Other forms of call have no grammar.
    if not (wanted.is_binding or (wanted.tools and served.dialect and served.dialect.is_json)):
        return None
    grammar = LLMatcher.grammar_from_lark(_Writer(served, wanted).write(chat_prompt))
    limits = LLParserLimits(verbose_errors=False)
    matcher = LLMatcher(served.token_table, grammar, log_level=0, limits=limits)
    matcher.compute_bitmask()  # Some faults show only now.
    if not matcher.is_error():
        return matcher
    first, *more = matcher.get_error().splitlines()
    reason = " ".join(
        [first.rpartition("JSON schema: ")[2], *(one for one in more if one.startswith("error: "))]
    )
    param = "tools" if wanted.schema is None else "response_format"
    raise RefusalError(f"a schema cannot be enforced: {reason}", param)
