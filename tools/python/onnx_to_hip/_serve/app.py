"""The routes, and what each request goes through: the guard, the limits and the errors."""

import asyncio
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from .._command_line import describe
from .._errors import Error
from .._messages import say
from .chat import plan_chat
from .choice import Json, Plan
from .completions import plan_completion
from .fields import Fields, RefusalError, parse_strictly
from .guard import allow_local_pages, check_access
from .metrics import Metrics
from .options import ServerOptions
from .responses import PATIENCE, Responder, dumps
from .served import Served
from .tokens import describe_tokenizer, detokenize, tokenize
from .worker import Worker

LARGEST_BODY = 8 << 20
_CLIENT_LEFT = 499  # As nginx counts it.
Result = TypeVar("Result")


def _as_response(refusal: RefusalError) -> web.Response:
    headers = {429: {hdrs.RETRY_AFTER: "1"}, 401: {hdrs.WWW_AUTHENTICATE: "Bearer"}}
    return web.json_response(
        refusal.as_json(), status=refusal.status, headers=headers.get(refusal.status)
    )


def _too_large() -> RefusalError:
    return RefusalError(
        f"the body has over {LARGEST_BODY >> 20} MiB, expected at most that", status=413
    )


async def _read_body(request: web.Request) -> bytes:
    if (request.content_length or 0) > LARGEST_BODY:
        raise _too_large()
    # No web page can send this type without the browser asking us first.
    if request.content_type != "application/json":
        raise RefusalError(
            "the body is not marked as JSON, expected the header Content-Type: application/json",
            status=415,
        )
    try:
        async with asyncio.timeout(PATIENCE):
            return await request.read()
    except web.HTTPRequestEntityTooLarge:
        raise _too_large() from None
    except TimeoutError:
        raise RefusalError(f"the body did not come within {PATIENCE} s", status=408) from None
    except web.RequestPayloadError:
        raise RefusalError("the body is not encoded as its headers say") from None


class Application:
    def __init__(self, served: Served, options: ServerOptions) -> None:
        self._served, self._key, self._metrics = served, options.api_key, Metrics()
        self.worker = Worker(served.model.engine, self._metrics)
        self._places = 0
        self._readers, self._started = ThreadPoolExecutor(2), int(time.time())
        follow, info = self._metrics.follow, served.info
        follow("running_sequences", "Answers that are being computed.", lambda: info.running)
        follow("waiting_sequences", "Answers that wait for room.", lambda: info.waiting)
        follow("cache_use_ratio", "The share that running answers hold.", lambda: info.cache_use)

        self.web = web.Application(middlewares=[self._around], client_max_size=LARGEST_BODY + 1)
        self.web.on_response_prepare.append(allow_local_pages)
        self.web.add_routes(
            [
                web.post("/v1/chat/completions", partial(self._generate, plan_chat)),
                web.post("/v1/completions", partial(self._generate, plan_completion)),
                web.get("/v1/models", self._list_models),
                web.get("/v1/models/{name:.+}", self._describe_model),
                web.get("/health", self._report_health),
                web.get("/metrics", self._report_metrics),
                web.get("/tokenizer_info", self._describe_tokenizer),
                web.post("/tokenize", partial(self._convert, tokenize)),
                web.post("/detokenize", partial(self._convert, detokenize)),
            ]
        )

    @web.middleware
    async def _around(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        status = _CLIENT_LEFT
        try:
            response = await self._handle(request, handler)
            status = response.status
            return response
        finally:
            resource = request.match_info.route.resource
            self._metrics.requests.labels(resource.canonical if resource else "other", status).inc()

    async def _handle(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            check_access(request, self._key)
            return (
                web.Response(status=204)
                if request.method == hdrs.METH_OPTIONS
                else await handler(request)
            )
        except RefusalError as refusal:
            return _as_response(refusal)
        except web.HTTPException as failure:
            message = f"there is no {request.method} {request.path[:200]}"
            return _as_response(RefusalError(message, status=failure.status))
        except (ConnectionError, TimeoutError):
            if request.transport:
                request.transport.abort()
            return web.Response(status=_CLIENT_LEFT)
        except Exception as failure:
            say(f"error: {describe(failure)}")
            return _as_response(RefusalError(describe(failure), status=500))

    @contextmanager
    def _holding(self, places: int) -> Iterator[None]:
        if self._places + places > self._served.places:
            message = f"the server is full: it takes {self._served.places} answers at a time"
            raise RefusalError(message, status=429, code="rate_limit_exceeded")
        self._places += places
        try:
            yield
        finally:
            self._places -= places

    def _read(self, body: bytes, read: Callable[[Fields], Result]) -> Result:
        try:
            fields = Fields(parse_strictly(body))
        except ValueError as failure:
            raise RefusalError(f"the body is not valid JSON: {failure}") from None
        try:
            return read(fields)
        except RecursionError:
            raise RefusalError("the body is nested too deeply") from None
        except Error as failure:  # Clients need not learn where the model's files lie.
            raise RefusalError(str(failure).replace(f"{self._served.model.folder}/", "")) from None

    async def _read_aside(self, request: web.Request, read: Callable[[Fields], Result]) -> Result:
        """Tokenizing and compiling a schema would hold up every stream."""
        body = await _read_body(request)
        return await asyncio.get_running_loop().run_in_executor(
            self._readers, self._read, body, read
        )

    async def _generate(
        self, make_plan: Callable[[Fields, Served], Plan], request: web.Request
    ) -> web.StreamResponse:
        arrival, served = time.perf_counter(), self._served
        with self._holding(1):
            plan = await self._read_aside(request, lambda body: make_plan(body, served))
            with self._holding(len(plan.choices) - 1):
                return await Responder(
                    plan, served.name, self.worker, self._metrics, arrival
                ).respond(request)

    async def _convert(
        self, convert: Callable[[Fields, Served], Json], request: web.Request
    ) -> web.Response:
        with self._holding(1):
            return web.json_response(
                await self._read_aside(request, lambda body: convert(body, self._served)),
                dumps=dumps,
            )

    def _model(self) -> Json:
        return {
            "id": self._served.name,
            "object": "model",
            "created": self._started,
            "owned_by": "onnx-to-hip",
            "max_model_len": self._served.info.max_length,
        }

    async def _list_models(self, _: web.Request) -> web.Response:
        return web.json_response({"object": "list", "data": [self._model()]})

    async def _describe_model(self, request: web.Request) -> web.Response:
        self._served.check_name(request.match_info["name"])
        return web.json_response(self._model())

    async def _describe_tokenizer(self, _: web.Request) -> web.Response:
        return web.json_response(describe_tokenizer(self._served))

    async def _report_health(self, _: web.Request) -> web.Response:
        if self.worker.failure:
            raise RefusalError("the last step failed", status=503)
        return web.json_response({"status": "ok"})

    async def _report_metrics(self, _: web.Request) -> web.Response:
        text = generate_latest(self._metrics.registry)
        return web.Response(body=text, headers={hdrs.CONTENT_TYPE: CONTENT_TYPE_LATEST})
