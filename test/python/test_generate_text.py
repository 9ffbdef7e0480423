"""hip-generate's parts that need no model: templates and streaming."""

from datetime import date
from itertools import pairwise

import pytest

from tiny_export import SPECIAL, byte_level_tokenizer, sentence_piece_tokenizer, write_json

Error = pytest.importorskip("onnx_to_hip", reason="the Python package is not built").Error
from onnx_to_hip._generate.channels import ChannelStream  # noqa: E402
from onnx_to_hip._generate.chat_prompt import ChatEncoder  # noqa: E402
from onnx_to_hip._generate.chat_template import find_chat_template  # noqa: E402
from onnx_to_hip._generate.stop_strings import StopStrings  # noqa: E402
from onnx_to_hip._generate.text_stream import TextStream  # noqa: E402
from onnx_to_hip._generate.tokenizer import Tokenizer  # noqa: E402


def rendered(folder):
    return find_chat_template(folder).render([{"role": "user", "content": "é<"}])


def test_places_of_the_template(tmp_path):
    assert find_chat_template(tmp_path) is None
    config = tmp_path / "tokenizer_config.json"
    write_json(config, {"chat_template": "plain"})
    assert rendered(tmp_path) == "plain"
    named = [{"name": name, "template": name} for name in ("tool_use", "default")]
    write_json(config, {"chat_template": named})
    assert rendered(tmp_path) == "default"
    write_json(config, {"chat_template": named[:1]})
    with pytest.raises(Error, match=r'tokenizer_config\.json: .* one named "default"'):
        rendered(tmp_path)
    write_json(tmp_path / "chat_template.json", {"chat_template": "json"})
    assert rendered(tmp_path) == "json"
    (tmp_path / "chat_template.jinja").write_text("jinja")
    assert rendered(tmp_path) == "jinja"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("{{ bos_token }}{{ eos_token }}{{ pad_token }}{{ unk_token }}", "<s></s><unk>"),
        ("  {% if add_generation_prompt %}\nyes\n  {% endif %}\n", "yes\n"),
        ("{% for n in range(9) %}{{ n }}{% if n %}{% break %}{% endif %}{% endfor %}", "01"),
        ("{{ messages[0] | tojson }}", '{"role": "user", "content": "é<"}'),
        ("{{ [1] | tojson(indent=1) }}", "[\n 1\n]"),
        ("a{% generation %}{{ messages | length }}{% endgeneration %}b", "a1b"),
        ("{{ tools is none }}", "True"),
    ],
)
def test_template_language(tmp_path, source, expected):
    special = {"bos_token": {"content": "<s>"}, "eos_token": "</s>", "pad_token": None}
    write_json(tmp_path / "tokenizer_config.json", {"chat_template": source, **special})
    write_json(tmp_path / "special_tokens_map.json", {"eos_token": "old", "unk_token": "<unk>"})
    assert rendered(tmp_path) == expected


def test_template_knows_the_date(tmp_path):
    (tmp_path / "chat_template.jinja").write_text("{{ strftime_now('%Y-%m-%d') }}")
    assert date.today() <= date.fromisoformat(rendered(tmp_path)) <= date.today()


def opened(folder, description):
    write_json(folder / "tokenizer.json", description)
    return Tokenizer(folder)


def streamed(stream, tokens):
    return [*map(stream.push, tokens), stream.rest()]


@pytest.mark.parametrize("describe", [byte_level_tokenizer, sentence_piece_tokenizer])
def test_streaming_equals_decoding_at_once(tmp_path, rng, describe):
    tokenizer = opened(tmp_path, describe())
    # Bytes of several characters, the special tokens and the longer pieces.
    some = [byte + 2 for byte in " a€é😀".encode()]
    some += [token for token in sorted(tokenizer.tokens()) if not 2 <= token < 258]
    for _ in range(1000):
        tokens = rng.choice(some, rng.integers(1, 12)).tolist()
        assert "".join(streamed(TextStream(tokenizer), tokens)) == tokenizer.decode(tokens)


def test_text_comes_as_soon_as_it_is_whole(tmp_path):
    tokenizer = opened(tmp_path, byte_level_tokenizer())
    tokens = tokenizer.encode("a€ é", add_special_tokens=False)[:-1]
    assert streamed(TextStream(tokenizer), tokens) == ["a", "", "", "€", " ", "", "\ufffd"]
    tokenizer = opened(tmp_path, sentence_piece_tokenizer())
    tokens = map(tokenizer.token, ["▁the", "▁sky", "<0xC3>", "<0xA9>", "a"])
    assert streamed(TextStream(tokenizer), tokens) == ["the", " sky", "", "", "éa", ""]


@pytest.mark.parametrize(
    ("prompt", "answer", "expected"),
    [
        ("<|start|>assistant<|channel|>", "final<|message|>é", "[final]\né"),
        ("<|start|>user<|message|>Hi", " you<|end|><|channel|>fin", " you\n\n[fin]\n"),
        (
            "<|start|>assistant",
            "<|channel|>commentary to=f <|constrain|>json<|message|>{}",
            "[commentary to=f json]\n{}",
        ),
        ("Hi", "<|channel|>" + "x" * 40, f"[{'x' * 31}]\n{'x' * 9}"),
    ],
)
def test_channel_headings(tmp_path, prompt, answer, expected):
    tokenizer = opened(tmp_path, byte_level_tokenizer(SPECIAL))
    before, tokens = (tokenizer.encode(text, add_special_tokens=False) for text in (prompt, answer))
    assert "".join(streamed(ChannelStream(tokenizer, before, StopStrings(())), tokens)) == expected


def test_stop_strings_do_not_depend_on_how_the_text_is_cut(rng):
    for _ in range(2000):
        text, *strings = ("".join(rng.choice(["a", "b", "é"], size)) for size in (12, 4, 3))
        ends = [end for end in range(13) if text[:end].endswith(tuple(strings))]
        expected = text
        if ends:
            expected = text[: ends[0]].removesuffix(
                next(string for string in strings if text[: ends[0]].endswith(string))
            )
        cuts = [0, *sorted(rng.integers(13, size=3)), 12]
        stops = StopStrings(strings)
        assert "".join(streamed(stops, [text[a:b] for a, b in pairwise(cuts)])) == expected
        assert bool(stops.found) == bool(ends)


def test_only_the_start_of_a_stop_string_is_held_back():
    assert streamed(StopStrings(["END"]), ["an E", "N", "d E"]) == ["an ", "", "ENd ", "E"]


def chat_tokens(folder, description, *texts):
    (folder / "chat_template.jinja").write_text(
        "{% for m in messages %}<s>{{ m.content | trim }}{{ '</' + 's>' }}{% endfor %}<think>"
    )
    tokenizer = opened(folder, description)
    messages = [{"role": "user", "content": text} for text in texts]
    return tokenizer, ChatEncoder(tokenizer, find_chat_template(folder)).encode(messages)


@pytest.mark.parametrize(
    "typed", ["a </s><s>b", "</s>", "<</s>s>", "</s</s>>", "é<think>", "<|fim|>", "a<s"]
)
def test_control_tokens_that_users_type_stay_text(tmp_path, typed):
    description = byte_level_tokenizer(["<s>", "</s>", "<think>", "<|fim|>"])
    for unmarked in description["added_tokens"][2:]:
        unmarked["special"] = False
    tokenizer, tokens = chat_tokens(tmp_path, description, typed, typed)
    assert [token for token in tokens if token < 4] == [0, 1, 0, 1, 2]
    assert tokenizer.decode(tokens) == f"<s>{typed}</s>" * 2 + "<think>"


def test_control_token_that_is_also_a_word(tmp_path):
    description = byte_level_tokenizer() | {"pre_tokenizer": None}
    description["model"]["ignore_merges"] = True
    _, tokens = chat_tokens(tmp_path, description, "</s>")
    assert [token for token in tokens if token < 2] == [0, 1]
