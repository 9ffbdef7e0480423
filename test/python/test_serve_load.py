"""hip-serve under many clients: their answers, its queue and its memory."""

import asyncio
import json
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import aiohttp
import numpy as np
import pytest
from test_engine import conversations

import serve_load
from converting import checkpoint
from generate_runner import original_export
from serving import COMPLETIONS, serving

__all__ = ["original_export"]

RUNNING, QUEUE = 4, 8
LONG = {"prompt": "Hi", "max_tokens": 500, "ignore_eos": True}


@pytest.fixture(scope="module")
def small(tools, original_export, tmp_path_factory):
    sizes, cache = (
        ("--max-running", RUNNING, "--max-queue", QUEUE),
        tmp_path_factory.mktemp("cache"),
    )
    with serving(tools, original_export, *sizes, XDG_CACHE_HOME=cache) as started:
        yield started


@pytest.mark.parametrize("name", ["gpt_oss", "qwen3_5_moe"], ids=["windowed", "recurrent"])
def test_32_clients_get_what_each_gets_alone(tools, tmp_path, rng, backend, name):
    model, requests, rounds = checkpoint(name, tmp_path), conversations(rng, 32), []
    for reuse in (["--no-prefix-reuse"], []):
        options = ["--batch-invariant", "--max-running", 32, *reuse]
        with (
            serving(tools, model, *options, backend=backend, XDG_CACHE_HOME=tmp_path) as server,
            ThreadPoolExecutor(32) as clients,
        ):

            def ask(request):
                answer = server.complete(request.prompt, max_tokens=request.max_tokens, logprobs=0)
                return answer["choices"]

            rounds += [list(each(ask, requests)) for each in (clients.map, map)]
            assert (server.metrics()["cached_prompt_tokens_total"] == 0) == bool(reuse)
    assert rounds == [rounds[0]] * 4
    assert len({choice["text"] for [choice] in rounds[0]}) > 16


@pytest.mark.parametrize("stream", [False, True])
def test_a_full_queue_refuses_and_a_client_that_leaves_frees_its_place(small, stream):
    before = small.metrics()["generated_tokens_total"]
    with small.connect() as connection:
        body = json.dumps(LONG | {"n": RUNNING + QUEUE, "stream": stream})
        connection.request("POST", COMPLETIONS, body, {"Content-Type": "application/json"})
        small.await_metrics(running_sequences=RUNNING)
        refused = small.send(COMPLETIONS, LONG)
        assert (refused.status, refused.getheader("Retry-After")) == (429, "1")
    small.await_metrics(running_sequences=0, waiting_sequences=0, cache_use_ratio=0)
    assert small.metrics()["generated_tokens_total"] - before < 500 * (RUNNING + QUEUE)
    assert small.complete("Hi", n=RUNNING + QUEUE)["usage"]["completion_tokens"] > 0


async def _visit(session, rng):
    """How it ended. Half of the clients leave at some point, which may be too late."""
    count, streams = int(rng.integers(1, 12)), bool(rng.integers(2))
    body = {"prompt": rng.integers(60, size=rng.integers(1, 40)).tolist(), "max_tokens": count}
    body |= {"ignore_eos": True, "stream": streams, "stream_options": {"include_usage": True}}
    try:
        async with asyncio.timeout(rng.exponential(0.1) if rng.integers(2) else None):
            async with session.post(COMPLETIONS, json=body) as response:
                text = await response.text()
    except TimeoutError:
        return "left"
    if response.status == 429:
        await asyncio.sleep(rng.exponential(0.03))
        return "refused"
    *_, last, whole = map(
        str.strip, ["", "", *text.removesuffix("data: [DONE]\n\n").split("data: {")]
    )
    assert (response.status, text.endswith("[DONE]\n\n")) == (200, streams)
    whole = json.loads("{" * streams + whole)
    [choice] = (json.loads("{" + last) if streams else whole)["choices"]
    assert (whole["usage"]["completion_tokens"], choice["finish_reason"]) == (count, "length")
    return "ended"


async def _crowd(server, rng, visits):
    outcomes, unlimited = Counter(), aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(
        f"http://127.0.0.1:{server.port}", connector=unlimited
    ) as session:

        async def client():
            for _ in range(visits):
                outcome = await _visit(session, rng)
                outcomes[outcome] += 1

        await asyncio.gather(*(client() for _ in range(10 * (RUNNING + QUEUE))))
    return outcomes


def test_ten_times_the_queue_with_clients_that_drop(small, rng):
    def after_a_crowd(visits):
        outcomes = asyncio.run(_crowd(small, rng, visits))
        assert min(outcomes[name] for name in ("ended", "left", "refused")) > 0, outcomes
        small.await_metrics(running_sequences=0, waiting_sequences=0, cache_use_ratio=0)
        return small.metrics()

    memory = [after_a_crowd(40)["process_resident_memory_bytes"] for _ in range(4)]
    # The heap reaches its peak in a few jumps, but a leak would grow with each 4,800 requests.
    assert min(np.diff(memory)) < 4800 * 100
    assert small.metrics()["process_open_fds"] < 20
    assert small.complete("Hi", n=RUNNING + QUEUE)["usage"]["completion_tokens"] > 0


def test_the_load_generator(small):
    options = f"--url {small.url} --streams 1 3 --rounds 2 --input 20 --output 30 --vocabulary 60"
    printed = subprocess.check_output(
        [sys.executable, serve_load.__file__, *options.split()], text=True
    )
    header, *rows = (line.split(",") for line in printed.splitlines())
    assert [row[:2] for row in rows] == [["1", "2"], ["3", "6"]]
    assert all(len(row) == len(header) and min(map(float, row)) >= 0 for row in rows)
