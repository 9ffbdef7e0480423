"""From OpenAI's messages and tools to those that a chat template takes."""

import json
import re
from collections.abc import Sequence
from typing import Any

from .._generate.chat_prompt import Marked
from .._generate.chat_template import ChatTemplate, Message
from .dialects import CHANNELS, Dialect
from .fields import Fields, parse_strictly, refuse
from .grammar import Tool
from .parameters import read_schema

_ROLES = ("system", "developer", "user", "assistant", "tool")
_MOST_TOOLS = 128


def _read_function_name(function: Fields) -> str:
    def is_name(value: object) -> object:
        return isinstance(value, str) and re.fullmatch(r"[A-Za-z0-9_.-]{1,128}", value)

    return str(function.take("name", "1 to 128 letters, digits or _.-", is_name, required=True))


def read_tools(body: Fields) -> tuple[list[Tool], list[dict[str, Any]]]:
    """Each for the grammar, and for the template."""
    tools: list[Tool] = []
    described = []
    for entry in body.each("tools"):
        entry.choice("type", ("function",), required=True)
        function = entry.inner("function", required=True)
        name, description = _read_function_name(function), function.text("description") or ""
        parameters = read_schema(function, "parameters") or {"type": "object", "properties": {}}
        if len(tools) == _MOST_TOOLS or any(name == other.name for other in tools):
            refuse(
                function.name_of("name"),
                name,
                f"at most {_MOST_TOOLS} tools, each with its own name",
            )
        tools.append(Tool(name, parameters, function.flag("strict")))
        own = {"name": name, "description": description, "parameters": parameters}
        described.append({"type": "function", "function": own})
        function.finish()
        entry.finish()
    return tools, described


def _read_content(message: Fields, may_lack: bool) -> str:
    expected, name = "a string or a list of text parts", message.name_of("content")
    content = message.take(
        "content", expected, lambda value: isinstance(value, str | list), not may_lack
    )
    if not isinstance(content, list):
        return content or ""
    texts = []
    for at, given in enumerate(content):
        part = Fields(given, f"{name}[{at}]")
        part.choice("type", ("text",), required=True)
        texts.append(part.text("text", required=True))
        part.inner("cache_control")  # Every prefix is kept anyway.
        part.finish()
    return "\n".join(texts)


def _read_call(call: Fields) -> dict[str, Any]:
    call.choice("type", ("function",))
    call.take("index")  # Clients send back what they have put together from a stream.
    function, call_id = call.inner("function", required=True), call.text("id") or ""
    name, text = _read_function_name(function), function.text("arguments") or "{}"
    try:
        arguments = parse_strictly(text)
    except ValueError:
        arguments = None
    if not isinstance(arguments, dict):
        refuse(function.name_of("arguments"), text, "a JSON object in a string")
    function.take("parsed_arguments")
    function.finish()
    call.finish()
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def _with_calls_spelled_out(content: str, calls: Sequence[Any], dialect: Dialect | None) -> Marked:
    """For a template that would drop them."""
    texts = [json.dumps(call["function"], ensure_ascii=False) for call in calls]
    if not dialect:
        return Marked(["\n".join([content, *texts]).strip()])
    pieces = [content]
    for text in [f"[{', '.join(texts)}]"] if dialect.is_list else texts:
        pieces += [
            dialect.marks.opener,
            dialect.edge + text + dialect.edge,
            dialect.marks.closer or "",
            "",
        ]
    return Marked(pieces)


def _read_answer(
    message: Fields, template: ChatTemplate, dialect: Dialect | None
) -> dict[str, Any]:
    own: dict[str, Any] = {"content": _read_content(message, True) or message.text("refusal") or ""}
    reasoning = [message.text(name) for name in ("reasoning_content", "reasoning")]
    message.choice("annotations", ([],))
    message.take("parsed")  # The official client's reading of the content.
    calls = [_read_call(call) for call in message.each("tool_calls")]
    if text := reasoning[0] or reasoning[1]:
        own |= {"reasoning_content": text, "reasoning": text}
        # gpt-oss's template takes only one of the two before a call.
        own |= {} if dialect is CHANNELS and calls and own["content"] else {"thinking": text}
    if calls and "tool_calls" in template.source:
        own["tool_calls"] = calls
    elif calls:
        own["content"] = _with_calls_spelled_out(own["content"], calls, dialect)
    return own


def _in_turns(messages: Sequence[dict[str, Any]]) -> list[Message]:
    """gpt-oss's template shows only a message's first call, so each is put before its result."""
    ordered: list[Message] = []
    due: dict[str, Message] = {}
    for message in messages:
        if message["role"] != "tool":
            ordered += due.values()
            due = {}
        elif call := due.pop(message["tool_call_id"], None):
            ordered.append(call)
        calls = message.get("tool_calls", ())
        if len(calls) < 2:
            ordered.append(message)
        for number, one in enumerate(calls if len(calls) > 1 else ()):
            alone = {"role": "assistant", "content": ""} if number else message
            due[one["id"] or str(number)] = alone | {"tool_calls": [one]}
    return [*ordered, *due.values()]


def read_messages(body: Fields, template: ChatTemplate, dialect: Dialect | None) -> list[Message]:
    messages: list[dict[str, Any]] = []
    functions: dict[str, str] = {}
    for message in body.each("messages") or refuse("messages", None, "a list of at least one"):
        role = message.choice("role", _ROLES, required=True)
        own: dict[str, Any] = (
            _read_answer(message, template, dialect)
            if role == "assistant"
            else {"content": _read_content(message, False)}
        )
        functions |= {call["id"]: call["function"]["name"] for call in own.get("tool_calls", ())}
        if role == "tool":
            own["tool_call_id"] = message.text("tool_call_id") or ""
        if name := message.text("name") or functions.get(own.get("tool_call_id", "\0")):
            own["name"] = name
        message.finish()
        is_unknown = role == "developer" and role not in template.source
        messages.append({"role": "system" if is_unknown else role, **own})
    return _in_turns(messages) if dialect is CHANNELS else list(messages)
