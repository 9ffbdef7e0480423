"""Tool calls and reasoning as each family writes them. A script stands in for the training."""

import json
from contextlib import ExitStack

import openai
import pytest

from generate_runner import generate, original_export
from onnx_to_hip._generate.tokenizer import Tokenizer
from scripted import Script
from serving import HI, serving_here
from tiny_export import SPECIAL, byte_level_tokenizer, write_json

__all__ = ["generate", "original_export"]

PARAMETERS = {
    "type": "object",
    "properties": {"city": {"type": "string", "maxLength": 9}, "days": {"enum": [1, 2, 3]}},
    "required": ["city", "days"],
    "additionalProperties": False,
}
TOOLS = [
    {"type": "function", "function": {"name": name, "parameters": PARAMETERS}}
    for name in ("weather", "tide")
]
# A string that looks like a number, since some families write strings without quotes.
ARGUMENTS = {"city": "42", "days": 2}
JSON = json.dumps(ARGUMENTS)
CALL = json.dumps({"name": "weather", "arguments": ARGUMENTS})
TAGS, THINK = ["<tool_call>", "</tool_call>"], ["<think>", "</think>"]
BEGIN, BEGIN_ONE, SEPARATOR, END_ONE, END = DEEPSEEK = [
    f"<\uff5ctool▁{name}\uff5c>"
    for name in ("calls▁begin", "call▁begin", "sep", "call▁end", "calls▁end")
]
# The control tokens, a word in the template that tells the family, and one call.
FAMILIES = {
    "qwen3": (TAGS, "<tool_call>", f"<tool_call>\n{CALL}\n</tool_call>"),
    "qwen3.5": (
        TAGS,
        "<function=",
        "<tool_call>\n<function=weather>\n<parameter=city>\n42\n</parameter>\n"
        "<parameter=days>\n2\n</parameter>\n</function>\n</tool_call>",
    ),
    "glm": (
        TAGS,
        "<arg_key>",
        "<tool_call>weather\n<arg_key>city</arg_key>\n<arg_value>42</arg_value>\n"
        "<arg_key>days</arg_key>\n<arg_value>2</arg_value>\n</tool_call>",
    ),
    "granite": (["<|tool_call|>"], "", f"<|tool_call|>[{CALL}]"),
    "granite-in-plain-text": (["<|tool_call|>"], "", f"<tool_call>[{CALL}]"),
    "mixtral": (["[TOOL_CALLS]"], "", f"[TOOL_CALLS][{CALL}]"),
    "mistral": (["[TOOL_CALLS]", "[ARGS]"], "[ARGS]", f"[TOOL_CALLS]weather[ARGS]{JSON}"),
    "gemma4": (
        ["<|tool_call>", "<tool_call|>", '<|"|>'],
        "",
        '<|tool_call>call:weather{city:<|"|>42<|"|>,days:2}<tool_call|>',
    ),
    "lfm2": (
        ["<|tool_call_start|>", "<|tool_call_end|>"],
        "",
        '<|tool_call_start|>[weather(city="42", days=2)]<|tool_call_end|>',
    ),
    "deepseek": (
        DEEPSEEK,
        "",
        f"{BEGIN}{BEGIN_ONE}function{SEPARATOR}weather\n```json\n{JSON}\n```{END_ONE}{END}",
    ),
    "gpt-oss": (
        SPECIAL[2:],
        "",
        f"<|channel|>commentary to=functions.weather <|constrain|>json<|message|>{JSON}",
    ),
}
each_family = pytest.mark.parametrize("family", FAMILIES)
TEMPLATE = """\
{{ tools | map(attribute='function') | map(attribute='name') | join(',') if tools }}
{% for m in messages %}{{ m.role }} {{ m.name }}:{{ m.content }}
{%- for call in m.tool_calls %}({{ call.function.arguments | tojson }}){% endfor %}</s>{% endfor %}
"""


@pytest.fixture
def start(generate, monkeypatch):
    """Gives a server, whose `says` sets all its answers and whose `prompt` is the last one."""
    with ExitStack() as stack:

        def start_with(controls, evidence="", ending="assistant:"):
            write_json(
                generate.export / "tokenizer.json", byte_level_tokenizer([*SPECIAL[:2], *controls])
            )
            ending = "<|start|>assistant" if "<|channel|>" in controls else ending
            (generate.export / "chat_template.jinja").write_text(
                f"{{# {evidence} #}}{TEMPLATE}{ending}"
            )
            tokenizer, script = Tokenizer(generate.export), Script(monkeypatch)
            server = stack.enter_context(serving_here(generate.export))

            def says(*pieces, end="</s>"):
                """The pieces are tokenized apart."""
                script.tokens = [
                    token
                    for piece in (*pieces, end)
                    for token in tokenizer.encode(piece, add_special_tokens=False)
                ]

            server.says, server.prompt = says, lambda: tokenizer.decode(script.prompts[-1])
            return server

        yield start_with


def answers(server, *arguments, **options):
    """Whole and streamed, each as its reasoning, content, calls and reason to finish."""
    found = []
    for ask in (server.chat, server.streamed):
        [choice] = ask(*arguments, max_tokens=300, **options).choices
        message = choice.message
        calls = [
            (one.function.name, json.loads(one.function.arguments))
            for one in message.tool_calls or ()
        ]
        reasoning = getattr(message, "reasoning_content", None)
        found.append((reasoning, message.content or "", calls, choice.finish_reason))
    assert found[0] == found[1]
    return found[0]


@each_family
def test_calls(start, family):
    controls, evidence, call = FAMILIES[family]
    server = start(controls, evidence)
    server.says(call)
    assert answers(server, tools=TOOLS) == (None, "", [("weather", ARGUMENTS)], "tool_calls")
    assert server.prompt().startswith("weather,tide")
    assert server.chat(tools=TOOLS, max_tokens=300, logprobs=True).choices[0].logprobs.content == []


@each_family
def test_a_random_model_makes_the_calls_that_it_must(start, family):
    server = start(*FAMILIES[family][:2])
    forced = {"type": "function", "function": {"name": "tide"}}
    if family == "gpt-oss":  # It may reason first, which this model would never finish.
        server.says("<|channel|>c", end="")
    options = {"tools": TOOLS, "parallel_tool_calls": False}
    for choice, names in (("required", {"weather", "tide"}), (forced, {"tide"})):
        *_, [(name, arguments)], reason = answers(server, tool_choice=choice, **options)
        assert (name in names, reason) == (True, "tool_calls")
        assert (type(arguments["city"]), arguments["days"] in (1, 2, 3)) == (str, True)


def test_text_and_several_calls(start):
    server, call = start(TAGS + THINK, "<tool_call>"), FAMILIES["qwen3"][2]
    server.says(f"<think>\nHm.</think>\n\nLet me see.{call}\n{call.replace('weather', 'tide')}")
    expected = ("Hm.", "Let me see.", [("weather", ARGUMENTS), ("tide", ARGUMENTS)], "tool_calls")
    strict = [tool | {"function": tool["function"] | {"strict": True}} for tool in TOOLS]
    assert answers(server, tools=TOOLS) == answers(server, tools=strict) == expected


def test_what_is_no_call_stays_content(start):
    server = start(TAGS, "<function=")
    server.says("<tool_call>{broken</tool_call>")
    assert answers(server, tools=TOOLS) == (None, "{broken", [], "stop")
    server.says("<tool", f"_call>{CALL}")
    assert answers(server, tools=TOOLS) == (None, f"<tool_call>{CALL}", [], "stop")
    server.says(call := FAMILIES["qwen3"][2])
    assert answers(server, tools=TOOLS, tool_choice="none") == (None, call, [], "stop")
    assert "weather" not in server.prompt()


def test_a_schema_binds_only_as_far_as_it_was_asked_to(start):
    server, turned = start(TAGS, "<tool_call>"), {"days": 9, "city": "Rome"}
    server.says(f"<tool_call>\n{json.dumps({'name': 'tide', 'arguments': turned})}\n</tool_call>")
    assert answers(server, tools=TOOLS)[2] == [("tide", turned)]
    parameters = {"properties": {"city": {"type": "string", "pattern": "(?=R)"}}}
    tool = {"type": "function", "function": {"name": "tide", "parameters": parameters}}
    assert answers(server, tools=[tool], tool_choice="required")[2] == [("tide", turned)]
    tool["function"]["strict"] = True
    with pytest.raises(openai.BadRequestError, match="look-around"):
        server.chat(tools=[tool])


def test_a_call_and_its_result_go_back_to_the_model(start):
    server = start(TAGS, "<tool_call>")
    server.says(FAMILIES["qwen3"][2])
    for ask in (server.chat, server.streamed):
        message = ask(tools=TOOLS, max_tokens=99).choices[0].message
        result = {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "Sun</s>"}
        answer = server.chat([*HI, message, result], tools=TOOLS)
        assert f"assistant :({JSON})</s>tool weather:Sun</s></s>" in server.prompt()
        # Three ends of a turn are tokens. The one in the result is text.
        assert answer.usage.prompt_tokens == len(server.prompt()) - 3 * len("/s>")


@pytest.mark.parametrize(
    ("controls", "ending", "said"),
    [
        (THINK, "assistant:", "<think>\nHm. No.</think>\n\n{}"),
        (THINK, "assistant:<think>\n", "Hm. No.</think>\n\n{}"),
        (["<|channel>", "<channel|>"], "model\n", "<|channel>thought\nHm. No.<channel|>{}"),
        (
            SPECIAL[2:],
            "",
            "<|channel|>analysis<|message|>Hm. No.<|end|>"
            "<|start|>assistant<|channel|>final<|message|>{}",
        ),
    ],
    ids=["qwen3", "opened-by-the-template", "gemma4", "gpt-oss"],
)
def test_reasoning_has_its_own_field(start, controls, ending, said):
    server = start(controls, ending=ending)
    server.says(said.format("Yes. No."))
    assert answers(server) == ("Hm. No.", "Yes. No.", [], "stop")
    assert answers(server, stop="No") == ("Hm. No.", "Yes. ", [], "stop")
    answer = server.chat(max_tokens=99, logprobs=True)
    assert answer.usage.completion_tokens_details.reasoning_tokens >= len("Hm. No.")
    assert "".join(one.token for one in answer.choices[0].logprobs.content).strip() == "Yes. No."
    server.says(said.format(JSON))
    form = {"type": "json_schema", "json_schema": {"name": "trip", "schema": PARAMETERS}}
    assert answers(server, response_format=form) == ("Hm. No.", JSON, [], "stop")


def test_the_templates_own_settings(start):
    server = start(THINK, ending="{{ reasoning_effort }} {{ enable_thinking }}")
    server.chat(
        reasoning_effort="high", extra_body={"chat_template_kwargs": {"enable_thinking": True}}
    )
    assert server.prompt().endswith("high True")
    server.chat(reasoning_effort="none")
    assert server.prompt().endswith("</s> False")
