"""Who may use hip-serve, and how it starts and stops."""

import json
import signal

import openai
import pytest

from generate_runner import original_export
from serving import CHAT, COMPLETIONS, HI, serving

__all__ = ["original_export"]

BODY = {"messages": HI, "max_tokens": 1}


@pytest.fixture(scope="module")
def start(tools, original_export, tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")
    return lambda *options, **variables: serving(
        tools, original_export, *options, XDG_CACHE_HOME=cache, **variables
    )


@pytest.fixture(scope="module")
def server(start):
    with start() as started:
        yield started


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://example.com"},
        {"Origin": "http://localhost.example.com"},
        {"Origin": "http://127.0.0.1@example.com"},
        {"Origin": "null"},
        {"Sec_Fetch_Site": "cross-site"},
        {"Host": "example.com"},
        {"Host": "127.0.0.1.example.com:8000"},
    ],
    ids=str,
)
def test_pages_from_elsewhere_are_refused(server, headers):
    for path, body, method in (
        (CHAT, BODY, None),
        (CHAT, None, "OPTIONS"),
        ("/metrics", None, None),
    ):
        response = server.send(path, body, method, **headers)
        assert (response.status, response.getheader("Access-Control-Allow-Origin")) == (403, None)


def test_local_pages_are_served(server):
    page = {"Origin": "http://localhost:3000", "Host": "[::1]:8000", "Sec_Fetch_Site": "cross-site"}
    asked = server.send(
        CHAT, None, "OPTIONS", Access_Control_Request_Headers="content-type", **page
    )
    assert (asked.status, asked.getheader("Access-Control-Allow-Headers")) == (204, "content-type")
    response = server.send(CHAT, BODY, **page)
    assert (response.status, response.getheader("Access-Control-Allow-Origin")) == (
        200,
        page["Origin"],
    )


def test_a_form_cannot_post(server):
    response = server.send(CHAT, BODY, Content_Type="text/plain")
    assert (response.status, "application/json" in response.text) == (415, True)


def test_a_large_body_is_refused_before_it_comes(server):
    with server.connect() as connection:
        headers = {"Content-Type": "application/json", "Content-Length": str((8 << 20) + 1)}
        connection.request("POST", CHAT, headers=headers)
        assert connection.getresponse().status == 413
    assert server.send(CHAT, iter([b" " * (1 << 20)] * 9)).status == 413
    largest = json.dumps(BODY).encode().ljust(8 << 20)
    assert server.send(CHAT, largest).status == 200


def test_no_answer_tells_where_the_model_lies(server, original_export):
    assert server.name == original_export.name
    assert str(original_export.parent) not in server.send("/v1/models").text


def test_a_key(start):
    with start(ONNX_TO_HIP_API_KEY="s3cret") as server:
        for sent in (
            {},
            {"Authorization": "Bearer s3cre"},
            {"Authorization": "Basic s3cret"},
            {"Authorization": "Bearer é"},
        ):
            for path, body in (
                (CHAT, BODY),
                ("/v1/models", None),
                ("/metrics", None),
                ("/other", None),
            ):
                assert server.send(path, body, **sent).status == 401
        assert server.send("/health").status == 200
        with pytest.raises(openai.AuthenticationError):
            server.chat()
        server.client.api_key = "s3cret"
        assert server.chat(extra_headers={"Host": "behind.a.proxy"}).usage.completion_tokens == 12


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--host", "0.0.0.0"], "needs an API key"),
        (["--host", "::"], "needs an API key"),
        (["--host", "0.0.0.0", "--api-key", ""], "the API key is empty"),
        (["--port", "65536"], "expected a whole number from 0 to 65535"),
        (["--max-running", "0"], "expected a whole number from 1"),
    ],
)
def test_refused_starts(tools, options, expected):
    assert expected in tools.call("hip-serve", "unread", *options, status=1).stderr


def test_help(tools):
    assert "--max-queue N" in tools.call("hip-serve", "--help").stdout


def test_a_taken_port_is_found_before_the_model_loads(tools, server):
    message = tools.call("hip-serve", "unread", "--port", str(server.port), status=1).stderr
    assert f"port {server.port}: Address already in use" in message


def test_stopping_ends_the_streams(start):
    body = {"prompt": "Hi", "max_tokens": 500, "n": 128, "ignore_eos": True, "stream": True}
    with start("--max-running", 1) as server, server.connect() as connection:
        connection.request(
            "POST", COMPLETIONS, json.dumps(body), {"Content-Type": "application/json"}
        )
        response = connection.getresponse()
        response.readline()
        server.process.send_signal(signal.SIGINT)
        assert response.read().endswith(b"[DONE]\n\n")
        assert server.process.wait(20) == 0
