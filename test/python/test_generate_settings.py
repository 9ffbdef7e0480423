"""hip-generate's prompt, its ways to choose tokens, and the model's own settings for them."""

import json
import pty
import subprocess

import numpy as np
import pytest
from test_generate import ids

from generate_runner import generate, original_export
from scripted import Script, fix_logits
from tiny_export import CONFIG, write_json

__all__ = ["generate", "original_export"]


@pytest.fixture
def with_logits(generate):
    def fix(**by_letter):
        logits = np.full(CONFIG.vocabulary, -np.inf, np.float32)
        logits[ids("".join(by_letter))] = list(by_letter.values())
        fix_logits(generate.export, logits)

    return fix


def set_search(generate, **search):
    path = generate.export / "genai_config.json"
    write_json(path, json.loads(path.read_bytes()) | {"search": search})


def letters(generate, *options):
    return "".join(sorted(set(generate("--max-tokens", "200", "--seed", "1", *options).text[:-1])))


def test_filters_turn_sampling_on(generate, with_logits):
    with_logits(w=0, x=-0.5, y=-1, z=-1.5)
    assert letters(generate) == "w"
    assert letters(generate, "--top-k", "0") == "wxyz"
    assert letters(generate, "--top-k", "2") == "wx"
    assert letters(generate, "--min-p", "0.3") == "wxy"


def test_repetition_penalty(generate, with_logits):
    with_logits(H=9, x=8, y=6, z=5)  # The prompt has an H.
    assert generate("--repetition-penalty", "2", "--max-tokens", "5").text == "xyzHH\n"
    with_logits(x=-1, y=-1.5, z=-2.5)
    assert generate("--repetition-penalty", "2", "--max-tokens", "4").text == "xyxx\n"


def test_presence_and_frequency_penalties(generate, with_logits):
    with_logits(H=3, x=2.5, y=0.25)  # The prompt's H does not count.
    assert generate("--presence-penalty", "1", "--max-tokens", "5").text == "HxHHH\n"
    assert generate("--frequency-penalty", "1", "--max-tokens", "7").text == "HxHxHxy\n"


def test_the_models_settings_are_the_defaults(generate, with_logits):
    with_logits(w=0, x=-0.5, y=-1, z=-1.5)
    set_search(generate, do_sample=True, temperature=0.9, top_k=3)
    assert "sampling with --temperature 0.9 --top-k 3 --seed " in generate().messages
    assert letters(generate) == "wxy"
    assert letters(generate, "--top-k", "0") == "wxyz"
    assert "--temperature 0.9 --top-k 0 --seed " in generate("--top-k", "0").messages
    assert letters(generate, "--temperature", "0") == "w"

    own = {"min_p": 0.5, "top_k": 1, "max_new_tokens": 3, "stop_strings": "z", "num_beams": 2}
    write_json(generate.export / "generation_config.json", own)
    assert letters(generate) == "wx"
    assert "generation_config.json sets num_beams, which is not applied" in generate().messages


def test_a_model_that_does_not_sample_has_only_placeholders(generate, with_logits):
    with_logits(w=2, x=1.5)
    set_search(generate, do_sample=False, temperature=0.6, top_k=1, repetition_penalty=1.0)
    assert letters(generate) == "w"
    assert letters(generate, "--temperature", "1") == "wx"
    set_search(generate, do_sample=False, repetition_penalty=2)
    assert generate("--max-tokens", "3").text == "wxw\n"


@pytest.mark.parametrize(
    ("name", "value"), [("temperature", -1), ("top_k", 1.5), ("top_p", "0.9"), ("do_sample", "no")]
)
def test_bad_settings(generate, name, value):
    set_search(generate, **{"do_sample": True, name: value})
    assert f"genai_config.json: {name} is {json.dumps(value)}, expected " in generate.error()


def test_stop_strings(generate, monkeypatch):
    def answer(*options):
        return generate("--max-tokens", "99", *options)

    Script(monkeypatch).tokens = [*ids("One é. Two"), 1]
    stopped = answer("--stop", "Two", "--stop", "é.")
    assert stopped.text == "One \n"
    assert "stopped at the stop string 'é.'" in stopped.messages
    assert answer("--stop", "Two!").text == "One é. Two\n"
    assert "--stop: it is empty" in generate.error("--stop", "")
    write_json(generate.export / "generation_config.json", {"stop_strings": [" "]})
    assert answer().text == "One\n"


@pytest.fixture
def prompted(tools, generate):
    def run(*options, status=0, **how):
        command = [tools.bin / "hip-generate", generate.export, "--max-tokens", "12", *options]
        done = subprocess.run([*command, "--backend", "cpu"], capture_output=True, **how)
        assert done.returncode == status, done.stderr
        return done.stderr.decode() if status else done.stdout

    return run


def test_prompt_from_a_file_or_a_pipe(prompted, tmp_path):
    expected, file = prompted("--prompt", "Un café\n noir"), tmp_path / "prompt.txt"
    file.write_text("Un café\n noir\n", "utf-8-sig", newline="\r\n")
    assert prompted("--prompt-file", file) == expected
    assert prompted("--prompt-file", "-", input=file.read_bytes()) == expected
    assert prompted(input="Un café\n noir\n".encode()) == expected
    assert prompted("--prompt", "Un café\n noir", input=b"unread") == expected


def test_bad_prompts(prompted, tmp_path):
    for content, expected in [
        (b"\n", "standard input is empty"),
        ("café".encode("cp1252"), "byte 0xE9 at offset 3, expected UTF-8"),
        ("Hi".encode("utf-16-le"), "as UTF-16 does"),
    ]:
        assert expected in prompted(input=content, status=1)
    assert "has over 16 MiB" in prompted("--prompt-file", "/dev/zero", status=1)
    assert "absent: No such file" in prompted("--prompt-file", tmp_path / "absent", status=1)
    assert "not allowed with" in prompted("--prompt", "a", "--prompt-file", "-", status=1)
    ours, theirs = pty.openpty()
    with open(ours), open(theirs) as terminal:  # noqa: PTH123
        assert "expected --prompt, --prompt-file or" in prompted("--raw", stdin=terminal, status=1)
