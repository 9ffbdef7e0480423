"""/v1/chat/completions."""

import json
import secrets
import string
from collections.abc import Sequence
from typing import Any

from llguidance import LLMatcher

from .._engine import END_TOKEN, Event, Request
from .._generate.channels import has_channels
from .._generate.chat_template import ChatTemplate
from .._generate.sections import AnswerReader, Part, reasoning_marks
from .._generate.settings import RULES
from .._generate.stop_strings import StopStrings
from .choice import Choice, Json, Plan, finite
from .fields import Fields, RefusalError, refuse
from .grammar import Tool, Wanted, make_matcher
from .messages import read_messages, read_tools
from .parameters import MOST_ALTERNATIVES, Common, read_common
from .served import Served

_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh")
_OUR_VARIABLES = ("messages", "tools", "add_generation_prompt")
_ID_LETTERS, _ID_LENGTH = string.ascii_letters + string.digits, 9  # Mistral's templates insist.


class ChatChoice(Choice):
    def __init__(
        self,
        served: Served,
        common: Common,
        wanted: Wanted,
        index: int,
        request: Request,
        matcher: LLMatcher | None,
    ) -> None:
        stops = StopStrings(common.settings.stop_strings)
        self._dialect = served.dialect if wanted.tools else None
        marks = self._dialect.marks if self._dialect else None
        reader = AnswerReader(served.tokenizer, request.prompt, stops, marks)
        super().__init__(index, request, matcher, reader, stops)
        self._table = None if request.alternatives is None else served.token_table
        self._schemas = {tool.name: tool.parameters for tool in wanted.tools}
        self._message: Json = {"role": "assistant", "content": ""}
        self._logprobs: list[Json] = []
        self._call_count = 0

    def take(self, event: Event) -> None:
        super().take(event)
        if self._call_count and self.finish_reason == "stop":
            self.finish_reason = "tool_calls"

    def _note_token(self, event: Event) -> None:
        table, reader = self._table, self._reader
        if reader.kind == "call" and not reader.has_content:
            self._logprobs.clear()  # Its start has passed for content until now.
        if (
            not table
            or event.finish == END_TOKEN
            or not reader.took_text
            or reader.kind != "content"
        ):
            return

        def described(token: int, logprob: float) -> Json:
            spelled = table.decode_bytes([token])
            text = spelled.decode(errors="backslashreplace")
            return {"token": text, "logprob": finite(logprob), "bytes": list(spelled)}

        alternatives = [described(*one) for one in event.alternatives]
        self._logprobs.append(
            described(event.token, event.logprob) | {"top_logprobs": alternatives}
        )

    def _add(self, parts: Sequence[Part]) -> None:
        for kind, text in parts:
            # What cannot be read as a call is content, so that nothing is lost.
            calls = (
                self._dialect.calls_in(text, self._schemas)
                if self._dialect and kind == "call"
                else []
            )
            for name, arguments in calls:
                function = {"name": name, "arguments": json.dumps(arguments, ensure_ascii=False)}
                call_id = "".join(secrets.choice(_ID_LETTERS) for _ in range(_ID_LENGTH))
                call = {
                    "index": self._call_count,
                    "id": call_id,
                    "type": "function",
                    "function": function,
                }
                self._message.setdefault("tool_calls", []).append(call)
                self._call_count += 1
            if not calls:
                field = "reasoning_content" if kind == "reasoning" else "content"
                self._message[field] = self._message.get(field, "") + text

    def _taken(self, field: str) -> Json:
        logprobs = None if self._table is None else {"content": self._logprobs, "refusal": None}
        message, self._message, self._logprobs = self._message, {}, []
        return {
            "index": self.index,
            field: message,
            "logprobs": logprobs,
            "finish_reason": self.finish_reason,
        }

    def news(self) -> list[Json]:
        chunks: list[Json] = []
        # The official client would count whatever else a first chunk holds twice.
        if role := self._message.pop("role", None):
            opening = {"delta": {"role": role, "content": ""}, "logprobs": None}
            chunks.append({"index": self.index, **opening, "finish_reason": None})
        if any(self._message.values()) or self.finish_reason:
            chunks.append(self._taken("delta"))
        return chunks

    def whole(self) -> Json:
        for call in self._message.get("tool_calls", ()):
            del call["index"]
        if self._call_count and not self._message["content"].strip():
            self._message["content"] = None
        return self._taken("message")


def _read_wanted(body: Fields, served: Served, common: Common, tools: Sequence[Tool]) -> Wanted:
    given, several = body.take("tool_choice"), body.flag("parallel_tool_calls", True)
    if isinstance(given, dict):
        choice = Fields(given, "tool_choice")
        choice.choice("type", ("function",), required=True)
        function = choice.inner("function", required=True)
        name = function.text("name", required=True)
        function.finish()
        choice.finish()
        tools, several = [tool for tool in tools if tool.name == name], False
    elif given not in (None, "none", "auto", "required"):
        refuse("tool_choice", given, '"none", "auto", "required" or a function')
    must_call = given not in (None, "none", "auto")
    if must_call and not tools:
        refuse("tool_choice", given, "one that the tools can meet")
    if tools and given != "none" and not served.dialect:
        raise RefusalError(
            "tools is set, but this model has no way of calling them that we know", "tools"
        )
    wanted = Wanted(common.schema, () if given == "none" else tools, must_call, several)
    if wanted.tools and "end_tokens" in common.overrides:
        refuse("ignore_eos", True, "false with tools")
    return wanted


def _read_variables(body: Fields, template: ChatTemplate, may_reason: bool) -> dict[str, Any]:
    name = "chat_template_kwargs"
    variables: dict[str, Any] = (
        body.take(name, "an object", lambda value: isinstance(value, dict)) or {}
    )
    for key in variables:
        if key not in template.variables or key in _OUR_VARIABLES or key in template.special_tokens:
            refuse(name, key, "only variables that the model's chat template leaves open")
    effort = body.choice("reasoning_effort", _EFFORTS)
    if effort == "none" and "enable_thinking" in template.variables:
        return variables | {"enable_thinking": False}
    if effort == "none" and not may_reason:
        return variables
    if effort is not None and "reasoning_effort" not in template.variables:
        refuse(
            "reasoning_effort",
            effort,
            "it to be left out, since the model's chat template has no such setting",
        )
    return variables if effort is None else variables | {"reasoning_effort": effort}


def _read_alternatives(body: Fields) -> int | None:
    wants_logprobs, count = body.flag("logprobs"), body.count("top_logprobs", 0, MOST_ALTERNATIVES)
    if count and not wants_logprobs:
        refuse("top_logprobs", count, "none without logprobs")
    return count or 0 if wants_logprobs else None


def _read_max_tokens(body: Fields) -> int | None:
    newer, older = (
        body.number(name, RULES["max_new_tokens"])
        for name in ("max_completion_tokens", "max_tokens")
    )
    if newer and older and newer != older:
        refuse("max_tokens", older, "the same as max_completion_tokens, or only one of them")
    most: int | None = newer or older
    return most


def plan_chat(body: Fields, served: Served) -> Plan:
    if not (chat := served.chat):
        raise RefusalError("this model has no chat template; use /v1/completions", "messages")
    common = read_common(body, served, _read_max_tokens(body))
    tools, described = read_tools(body)
    wanted = _read_wanted(body, served, common, tools)
    messages = read_messages(body, chat.template, served.dialect)
    may_reason = has_channels(served.tokenizer) or bool(reasoning_marks(served.tokenizer))
    variables, alternatives = (
        _read_variables(body, chat.template, may_reason),
        _read_alternatives(body),
    )
    body.choice("store", (False,))
    body.choice("modalities", (["text"],))
    body.choice("service_tier", ("auto", "default"))
    body.finish()
    served.check_answers("n", common.choices)

    prompt = chat.encode(messages, tools=described if wanted.tools else None, **variables)
    served.check_length("messages", prompt)
    matcher = make_matcher(served, wanted, prompt)
    choices = [
        ChatChoice(served, common, wanted, index, request, matcher and matcher.deep_copy())
        for index, request in enumerate(common.requests(served, prompt, alternatives=alternatives))
    ]
    return Plan("chatcmpl", "chat.completion", "chat.completion.chunk", common, choices)
