"""/v1/completions. A prompt is taken as it is, so a control token that it spells counts as one."""

from collections.abc import Sequence

from llguidance import LLMatcher

from .._engine import Event, Request
from .._generate.sections import Part, PlainReader
from .._generate.settings import Rule
from .._generate.stop_strings import StopStrings
from .._generate.text_stream import TextStream
from .choice import Choice, Json, Plan, finite
from .fields import Fields, refuse
from .grammar import Wanted, make_matcher
from .parameters import MOST_ALTERNATIVES, Common, read_common
from .served import Served

_USUAL_TOKENS = 16
_LOGPROB_LISTS = ("tokens", "token_logprobs", "top_logprobs", "text_offset")


class TextChoice(Choice):
    def __init__(
        self,
        served: Served,
        common: Common,
        index: int,
        request: Request,
        matcher: LLMatcher | None,
        echo: str | None,
    ) -> None:
        stops = StopStrings(common.settings.stop_strings)
        super().__init__(index, request, matcher, PlainReader(served.tokenizer, stops), stops)
        self._table = None if request.alternatives is None else served.token_table
        self._only_echoes = not common.settings.max_new_tokens
        self._text, self._offset = echo or "", 0
        self._offsets = TextStream(served.tokenizer, continues=echo is None)
        self._logprobs: Json = {name: [] for name in _LOGPROB_LISTS}
        self._has_begun = False
        if request.scores_prompt:
            self._list(request.prompt[0], None, None)

    def take(self, event: Event) -> None:
        self._has_begun = True
        if event.position < len(self.request.prompt):
            self._note_token(event)
        elif self._only_echoes:
            self.finish_reason = "length"
        else:
            super().take(event)

    def _spelled(self, token: int) -> str:
        spelled = self._table.decode_bytes([token]) if self._table else b""
        try:
            return spelled.decode()
        except UnicodeDecodeError:
            return "bytes:" + "".join(f"\\x{byte:02x}" for byte in spelled)

    def _list(self, token: int, logprob: float | None, top: dict[str, float] | None) -> None:
        entries = (self._spelled(token), logprob, top, self._offset)
        for name, entry in zip(_LOGPROB_LISTS, entries, strict=True):
            self._logprobs[name].append(entry)
        self._offset += len(self._offsets.push(token))

    def _note_token(self, event: Event) -> None:
        if self._table:
            top: dict[str, float] = {}
            for token, logprob in (*event.alternatives, (event.token, event.logprob)):
                top.setdefault(self._spelled(token), finite(logprob))
            self._list(event.token, finite(event.logprob), top)

    def _add(self, parts: Sequence[Part]) -> None:
        self._text += "".join(part.text for part in parts)

    def news(self) -> list[Json]:
        return [self.whole()] if self._has_begun and (self._text or self.finish_reason) else []

    def whole(self) -> Json:
        text, self._text = self._text, ""
        logprobs = None
        if self._table:
            logprobs, self._logprobs = self._logprobs, {name: [] for name in _LOGPROB_LISTS}
        return {
            "index": self.index,
            "text": text,
            "logprobs": logprobs,
            "finish_reason": self.finish_reason,
        }


def is_token_list(value: object, vocabulary: int) -> bool:
    return isinstance(value, list) and all(
        type(one) is int and 0 <= one < vocabulary for one in value
    )


def _read_prompts(body: Fields, vocabulary: int) -> list[str | list[int]]:
    expected = f"a string, a list of token ids below {vocabulary}, or a list of either"
    given = body.take("prompt", expected, required=True)
    is_one = not isinstance(given, list) or not given or type(given[0]) is int
    prompts: list[str | list[int]] = [given] if is_one else given
    if not all(isinstance(one, str) or is_token_list(one, vocabulary) for one in prompts):
        refuse("prompt", given, expected)
    return prompts


def plan_completion(body: Fields, served: Served) -> Plan:
    most = body.number("max_tokens", Rule(int, "a whole number from 0", lambda count: count >= 0))
    common = read_common(body, served, _USUAL_TOKENS if most is None else most)
    prompts, echoes = _read_prompts(body, served.info.vocabulary), body.flag("echo")
    alternatives = body.count("logprobs", 0, MOST_ALTERNATIVES)
    body.choice("best_of", (common.choices,))
    body.choice("suffix", ("",))
    adds_start = body.flag("add_special_tokens", True)
    body.finish()
    served.check_answers("prompt", len(prompts) * common.choices)

    matcher = make_matcher(served, Wanted(common.schema), None)
    more = {
        "alternatives": alternatives,
        "scores_prompt": echoes and alternatives is not None,
        "max_tokens": max(common.settings.max_new_tokens, 1),  # An engine's 0 has no limit.
    }
    choices: list[Choice] = []
    for prompt in prompts:
        if isinstance(prompt, str):
            tokens, text = served.tokenizer.encode(prompt, add_special_tokens=adds_start), prompt
        else:
            tokens, text = prompt, served.tokenizer.decode(prompt) if echoes else ""
        served.check_length("prompt", tokens)
        for request in common.requests(served, tokens, **more):
            own = matcher and matcher.deep_copy()
            choices.append(
                TextChoice(served, common, len(choices), request, own, text if echoes else None)
            )
    return Plan("cmpl", "text_completion", "text_completion", common, choices)
