"""The parameters that chats and completions share."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from .._engine import Request
from .._generate.settings import RULES, Rule, Settings
from .fields import Fields, RefusalError, refuse
from .served import Served

MOST_ALTERNATIVES, MOST_CHOICES = 20, 128
_MOST_STOPS, _LONGEST_STOP, _MOST_BIASES = 32, 256, 4096
_MOST_SCHEMA_OBJECTS = 10_000
_NUMBERS = {name: rule for name, rule in RULES.items() if name != "max_new_tokens"} | {
    "top_k": Rule(int, "a whole number from -1", lambda count: count >= -1),
    "top_p": RULES["min_p"],  # OpenAI takes a top_p of 0 too.
}
_BIAS = Rule(float, "a number from -100 to 100", lambda by: -100 <= by <= 100)
# These only label a request. Nothing is stored, and the cache needs no key.
_LABELS = ("user", "safety_identifier", "prompt_cache_key")
_SEED_STRIDE = 0x9E3779B97F4A7C15


@dataclass(frozen=True)
class Common:
    settings: Settings
    seed: int | None
    choices: int
    streams: bool
    reports_usage: bool
    """In a stream."""
    schema: Mapping[str, Any] | None
    overrides: Mapping[str, Any]
    """Fields of the engine's request."""

    def requests(self, served: Served, prompt: Sequence[int], **more: Any) -> list[Request]:  # noqa: ANN401
        seed = secrets.randbits(64) if self.seed is None else self.seed
        first = served.model.request(prompt, self.settings, seed, **self.overrides, **more)
        return [replace(first, seed=seed + index * _SEED_STRIDE) for index in range(self.choices)]


def _read_stops(body: Fields) -> tuple[str, ...] | None:
    given = body.take("stop")
    stops = given if isinstance(given, list) else [given]
    if given is not None and not (
        len(stops) <= _MOST_STOPS
        and all(isinstance(one, str) and 0 < len(one) <= _LONGEST_STOP for one in stops)
    ):
        refuse("stop", given, f"up to {_MOST_STOPS} strings of 1 to {_LONGEST_STOP} characters")
    return None if given is None else tuple(stops)


def _read_biases(body: Fields, vocabulary: int) -> dict[int, float]:
    def is_short(value: object) -> bool:
        return isinstance(value, dict) and len(value) <= _MOST_BIASES

    given = body.take("logit_bias", f"an object of up to {_MOST_BIASES} tokens", is_short) or {}
    for token, bias in given.items():
        if not (
            token.isascii() and token.isdigit() and len(token) < 12 and int(token) < vocabulary
        ):
            refuse("logit_bias", token, f"keys that are token ids below {vocabulary}")
        if not _BIAS.accepts(bias):
            refuse("logit_bias", bias, f"for each token {_BIAS.expected}")
    return {int(token): bias for token, bias in given.items()}


def _is_schema(value: object) -> bool:
    objects, waiting = 0, [value]
    while waiting and objects <= _MOST_SCHEMA_OBJECTS:
        part = waiting.pop()
        objects += isinstance(part, dict)
        waiting += (
            part.values() if isinstance(part, dict) else part if isinstance(part, list) else ()
        )
    return isinstance(value, dict) and objects <= _MOST_SCHEMA_OBJECTS


def read_schema(owner: Fields, name: str) -> Mapping[str, Any] | None:
    expected = f"a JSON schema of up to {_MOST_SCHEMA_OBJECTS} objects"
    schema: Mapping[str, Any] | None = owner.take(name, expected, _is_schema)
    return schema


def _read_format(body: Fields) -> Mapping[str, Any] | None:
    given = body.take("response_format")
    if given is None:
        return None
    form = Fields(given, "response_format")
    kind, schema = form.choice("type", ("text", "json_object", "json_schema"), required=True), None
    if kind == "json_schema":
        inner = form.inner("json_schema", required=True)
        inner.text("name")
        inner.text("description")
        inner.flag("strict")  # It always is.
        schema = read_schema(inner, "schema")
        inner.finish()
    form.finish()
    return schema if schema is not None or kind == "text" else {"type": "object"}


def read_common(body: Fields, served: Served, max_tokens: int | None) -> Common:
    served.read_name(body)
    given = {name: body.number(name, rule) for name, rule in _NUMBERS.items()}
    given |= {"max_new_tokens": max_tokens, "stop_strings": _read_stops(body)}
    if given["top_k"] == -1:  # As vLLM spells "off".
        given["top_k"] = 0
    overrides: dict[str, Any] = {"biases": _read_biases(body, served.info.vocabulary)}
    if body.flag("ignore_eos"):
        overrides["end_tokens"] = ()
    for name in _LABELS:
        body.text(name)
    body.inner("metadata")
    body.choice("prompt_cache_retention", ("in_memory", "in-memory"))

    streams, options = body.flag("stream"), body.inner("stream_options")
    reports_usage = options.flag("include_usage")
    options.choice("include_obfuscation", (False,))
    options.finish()
    schema = _read_format(body)
    if schema is not None and "end_tokens" in overrides:
        raise RefusalError(
            "ignore_eos is true, expected false with a response_format", "ignore_eos"
        )
    return Common(
        served.settings(**{name: value for name, value in given.items() if value is not None}),
        body.count("seed", -(2**63), 2**64 - 1),
        body.count("n", 1, MOST_CHOICES) or 1,
        streams,
        reports_usage,
        schema,
        overrides,
    )
