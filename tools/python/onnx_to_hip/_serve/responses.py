"""Runs a plan's choices, and answers at their end or in a stream of server-sent events."""

import asyncio
import json
import secrets
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import partial

from aiohttp import hdrs, web

from .._command_line import describe
from .choice import Choice, Json, Plan
from .fields import RefusalError
from .metrics import Metrics
from .worker import Job, Outcome, Worker

PATIENCE = 60
"""The seconds for which a client may neither send its body nor read its answer."""
dumps = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def _event(data: Json) -> str:
    # Some clients also end a line at the breaks that only Unicode has, so these are escaped.
    return f"data: {json.dumps(data, separators=(',', ':'))}\n\n"


class Responder:
    def __init__(
        self, plan: Plan, name: str, worker: Worker, metrics: Metrics, arrival: float
    ) -> None:
        self._plan, self._worker, self._metrics = plan, worker, metrics
        self._head = {
            "id": f"{plan.id_prefix}-{secrets.token_hex(12)}",
            "object": plan.chunk_kind if plan.common.streams else plan.kind,
            "created": int(time.time()),
            "model": name,
        }
        self._last_token_at = dict.fromkeys(plan.choices, arrival)
        self._jobs: dict[Choice, Job] = {}
        self._changed: dict[Choice, None] = {}
        self._failure: RefusalError | None = None
        self._has_news = asyncio.Event()

    def _count(self, choice: Choice) -> None:
        metrics, now = self._metrics, time.perf_counter()
        if choice.tokens == 1:
            metrics.prompt_tokens.inc(len(choice.request.prompt))
            metrics.cached_tokens.inc(choice.cached_tokens)
        histogram = metrics.first_token if choice.tokens == 1 else metrics.next_token
        histogram.observe(now - self._last_token_at[choice])
        metrics.generated_tokens.inc()
        self._last_token_at[choice] = now

    def _receive(self, choice: Choice, outcome: Outcome) -> None:
        if choice not in self._jobs:
            return
        self._has_news.set()
        if isinstance(outcome, RefusalError):
            self._failure = outcome
            return
        tokens = choice.tokens
        try:
            choice.take(outcome)
        except Exception as failure:  # The other requests' events are delivered in the same call.
            self._failure = RefusalError(describe(failure), status=500)
        if choice.tokens > tokens:
            self._count(choice)
        self._changed[choice] = None
        if choice.finish_reason:
            self._worker.cancel(self._jobs.pop(choice))

    async def _changes(self) -> AsyncGenerator[list[Choice]]:
        """A slow client gets several tokens at a time."""
        try:
            for choice in self._plan.choices:
                self._jobs[choice] = Job(
                    choice.request, choice.matcher, partial(self._receive, choice)
                )
                self._worker.submit(self._jobs[choice])
            while self._jobs or self._changed:
                await self._has_news.wait()
                self._has_news.clear()
                if self._failure:
                    raise self._failure
                changed, self._changed = self._changed, {}
                yield list(changed)
        finally:
            while self._jobs:
                self._worker.cancel(self._jobs.popitem()[1])

    async def _answer_whole(self) -> web.Response:
        async with aclosing(self._changes()) as changes:
            async for _ in changes:
                pass
        choices = [choice.whole() for choice in self._plan.choices]
        return web.json_response(
            self._head | {"choices": choices, "usage": self._plan.usage()}, dumps=dumps
        )

    async def _stream(self, request: web.Request) -> web.StreamResponse:
        headers = {hdrs.CONTENT_TYPE: "text/event-stream", hdrs.CACHE_CONTROL: "no-cache"}
        response, reports_usage = (
            web.StreamResponse(headers=headers),
            self._plan.common.reports_usage,
        )
        head = self._head | ({"usage": None} if reports_usage else {})
        await response.prepare(request)

        async def send(text: str) -> None:
            async with asyncio.timeout(PATIENCE):
                await response.write(text.encode())

        try:
            async with aclosing(self._changes()) as changes:
                async for changed in changes:
                    news = (chunk for choice in changed for chunk in choice.news())
                    if text := "".join(_event(head | {"choices": [one]}) for one in news):
                        await send(text)
            last = (
                _event(head | {"choices": [], "usage": self._plan.usage()}) if reports_usage else ""
            )
        except RefusalError as failure:
            last = _event(failure.as_json())
        await send(f"{last}data: [DONE]\n\n")
        return response

    async def respond(self, request: web.Request) -> web.StreamResponse:
        return await (self._stream(request) if self._plan.common.streams else self._answer_whole())
