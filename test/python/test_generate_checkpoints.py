"""hip-generate on checkpoints: from a folder or the hub, converted once, and interrupted."""

import os
import shutil
import signal
import subprocess

import pytest
from test_convert_files import large_checkpoint, stopped_while_writing
from test_generate import CHAT, KNOWN

from converting import checkpoint, convert, files_below
from generate_runner import generate, original_export
from local_hub import NAME, LocalHub
from onnx_to_hip._checkpoint.decoder import read_decoder
from onnx_to_hip._checkpoint.float_decoder import FloatDecoder
from onnx_to_hip._generate.tokenizer import Tokenizer
from quantizing import edited_tensors

__all__ = ["generate", "original_export"]
CONVERTING = "hip-generate: converting "


def float_text(source, count=12):
    decoder, tokens = FloatDecoder(read_decoder(source)), []
    while len(tokens) < count:
        if (token := int(decoder.logits(CHAT + tokens)[-1, :KNOWN].argmax())) == 1:
            break
        tokens.append(token)
    return Tokenizer(source).decode(tokens) + "\n"


@pytest.fixture
def source(generate, tmp_path):
    generate.export = checkpoint("mixtral", tmp_path / "modèles")
    return generate.export


def test_converts_once_and_says_how(generate, source):
    before = files_below(source)
    first, second = generate(), generate()
    assert first.text == second.text == float_text(source)
    assert [CONVERTING in run.messages for run in (first, second)] == [True, False]
    assert [run.compiled for run in (first, second)] == [True, False]
    for run in (first, second):
        assert "experts int4 in blocks of 32" in run.messages
    assert "experts int8 in blocks of 32" in generate("--bits", "8").messages
    assert CONVERTING not in generate("--bits", "4").messages
    assert files_below(source) == before


def test_changes_and_damage_lead_to_a_new_conversion(generate, source):
    text = generate().text
    with edited_tensors(source) as tensors:
        tensors["lm_head.weight"] *= -1
    changed = generate().text
    assert changed == float_text(source) != text
    [entry] = generate.cache.glob("onnx-to-hip/converted/*")
    before, data = files_below(entry), entry / "export/model.onnx.data"
    for damage in (
        lambda: data.write_bytes(bytes(data.stat().st_size)),
        (entry / "export/genai_config.json").unlink,
        lambda: (entry / "record.json").write_text("{"),
    ):
        damage()
        result = generate()
        assert (CONVERTING in result.messages, result.text) == (True, changed)
        assert files_below(entry) == before


def test_a_failed_conversion_keeps_the_old_one(generate, source):
    generate()
    before = files_below(generate.cache)
    with edited_tensors(source) as tensors:
        tensors["lm_head.weight"][0] = float("nan")
    assert "found NaN" in generate.error()
    assert files_below(generate.cache) == before


@pytest.mark.parametrize("name", ["llama", "gpt_oss-mxfp4"])
def test_bits_without_float_experts(generate, tmp_path, name):
    generate.export = checkpoint(name, tmp_path)
    generate()
    messages = generate("--bits", "8").messages
    assert "--bits changes nothing" in messages
    assert CONVERTING not in messages


def test_mistakes_are_found_before_converting(generate, source):
    assert "tpu" in generate.error("--backend", "tpu")
    assert "--weights-layout is for exports" in generate.error("--weights-layout", "raw")
    assert "--revision is for a model on the hub" in generate.error("--revision", "v2")
    (source / "tokenizer.json").unlink()
    assert "tokenizer.json: No such file" in generate.error()
    assert not generate.cache.exists()


def test_an_export_is_not_converted_again(generate):
    assert "is an export already; --bits is for checkpoints" in generate.error("--bits", "8")


def test_cache_that_cannot_be_written(generate, source):
    generate.cache.touch()
    assert "set XDG_CACHE_HOME" in generate.error()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_interrupted_conversion(tools, generate, source, tmp_path, number):
    large = large_checkpoint(tmp_path, 1 << 24)
    command = [tools.bin / "hip-generate", large, "--prompt", "Hi"]
    assert stopped_while_writing(command, generate.cache, number)[1] in (1, -signal.SIGKILL)
    if number == signal.SIGKILL:
        generate()
    assert not list(generate.cache.glob("onnx-to-hip/converted/llama*"))


def test_concurrent_runs_convert_once(tools, generate, source):
    command = [tools.bin / "hip-generate", *generate.arguments()]
    runs = [
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) for _ in range(2)
    ]
    texts, messages = zip(*(run.communicate(timeout=600) for run in runs), strict=True)
    assert [run.returncode for run in runs] == [0, 0]
    assert texts[0] == texts[1]
    assert b"".join(messages).count(CONVERTING.encode()) == 1


@pytest.fixture
def hub(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("HF_", "HUGGING"))]:
        monkeypatch.delenv(name)
    with LocalHub() as server:
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        yield server
        server.shutdown()


@pytest.fixture
def from_hub(tools, hub):
    def run(*options, name=NAME, status=0, **variables):
        usual = ["--prompt", "Hi", "--max-tokens", "12", "--backend", "cpu"]
        variables["PYTHONIOENCODING"] = "utf-8"
        return tools.call("hip-generate", name, *usual, *options, status=status, env=variables)

    return run


def assert_text(done, source):
    assert done.stdout == float_text(source).replace("\r", "\n")


def test_downloads_only_what_it_needs_and_once(hub, from_hub, tmp_path):
    source = checkpoint("qwen3_moe", tmp_path)
    needed = [name for name in files_below(source) if name != "run.npz"]
    for name in ("modeling.py", "pytorch_model.bin", "consolidated.safetensors"):
        (source / name).write_text(name)
    hub.publish(source)
    assert_text(from_hub(), source)
    assert sorted(hub.downloads) == needed

    for shard in tmp_path.glob("hf/hub/*/snapshots/*/*.safetensors"):
        shard.resolve().unlink()
    for again in (from_hub(), from_hub(HF_HUB_OFFLINE="1")):
        assert_text(again, source)
        assert CONVERTING not in again.stderr
    assert sorted(hub.downloads) == needed


def test_revisions(hub, from_hub, tools, tmp_path):
    first, second = (checkpoint(name, tmp_path) for name in ("llama", "mixtral"))
    hub.publish(first)
    hub.publish(first, "v1")
    assert_text(from_hub(), first)
    (first / "README.md").write_text("A better card.")
    hub.publish(first)
    assert CONVERTING not in from_hub().stderr
    hub.publish(second)
    assert_text(from_hub(), second)
    assert len(list(tmp_path.glob("cache/onnx-to-hip/converted/*"))) == 1
    assert_text(from_hub("--revision", "v1"), first)
    assert "v3" in from_hub("--revision", "v3", status=1).stderr

    tools.call("qmoe-quantize", NAME, "--revision", "v1", "-o", tmp_path / "fetched")
    local = convert(first, tmp_path / "local") / "model.onnx.data"
    assert (tmp_path / "fetched/model.onnx.data").read_bytes() == local.read_bytes()
    tools.call("qmoe-quantize", NAME, "-o", tmp_path / "layer.onnx")


def test_refusals_of_the_hub(hub, from_hub, tmp_path):
    assert "someone/else is no folder" in from_hub(name="someone/else", status=1).stderr
    assert "HF_HUB_OFFLINE" in from_hub(status=1, HF_HUB_OFFLINE="1").stderr
    hub.publish(checkpoint("llama", tmp_path / "gelu", hidden_act="gelu"))
    assert 'hidden_act is "gelu"' in from_hub(status=1).stderr
    pickled = checkpoint("llama", tmp_path)
    shutil.move(pickled / "model.safetensors", pickled / "pytorch_model.bin")
    hub.publish(pickled)
    assert "cannot download model.safetensors" in from_hub(status=1).stderr
    assert not [name for name in hub.downloads if name.endswith((".bin", ".safetensors"))]


@pytest.mark.parametrize("file", ["model.safetensors", "chat_template.jinja"])
def test_interrupted_download(hub, from_hub, tools, tmp_path, file):
    source = checkpoint("llama", tmp_path)
    hub.publish(source)
    hub.stalls_at = file
    command = [tools.bin / "hip-generate", NAME, "--prompt", "Hi"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert hub.stalled.wait(120)
        process.terminate()
        assert process.communicate()[1].endswith("hip-generate: error: interrupted\n")
    assert not list(tmp_path.rglob("*.incomplete"))
    assert "cannot download " in from_hub(status=1, HF_HUB_OFFLINE="1").stderr
    hub.stalls_at = ()
    assert_text(from_hub(), source)
