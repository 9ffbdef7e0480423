"""Converting a whole checkpoint as a process: its folder, its memory, and being stopped."""

import json
import math
import signal
import subprocess
import sys
import time

import pytest
from test_quantize_files import PRINT_PEAK, contents

from converting import DECODERS, checkpoint, convert, files_below
from quantizing import refusal

EXPORT = [
    ".written-by-qmoe-quantize",
    "genai_config.json",
    "generation_config.json",
    "model.onnx",
    "model.onnx.data",
]


def large_checkpoint(folder, vocabulary):
    """Its embedding is zeros, which take no room on the disk."""
    source = checkpoint("llama-tied", folder, vocab_size=vocabulary)
    stored = (source / "model.safetensors").read_bytes()
    start = 8 + int.from_bytes(stored[:8], "little")
    header, data = json.loads(stored[8:start]), stored[start:]
    embedding = header["model.embed_tokens.weight"]
    embedding["shape"][0] = vocabulary
    embedding["data_offsets"] = [len(data), len(data) + 2 * math.prod(embedding["shape"])]
    text = json.dumps(header).encode()
    with (source / "model.safetensors").open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text + data)
        file.truncate(8 + len(text) + embedding["data_offsets"][1])
    return source


def stopped_while_writing(command, folder, number):
    with subprocess.Popen(command, stderr=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        while process.poll() is None and not list(folder.rglob(".qmoe-quantize.*")):
            time.sleep(0.01)
        process.send_signal(number)
        return process.communicate()[1].decode(), process.returncode


def test_memory_does_not_grow_with_a_tensor(tools, tmp_path):
    peaks = []
    for vocabulary in (1 << 20, 1 << 22):
        source = large_checkpoint(tmp_path / str(vocabulary), vocabulary)
        command = [tools.bin / "qmoe-quantize", source, "-o", tmp_path / "export"]
        printed = subprocess.check_output([sys.executable, "-c", PRINT_PEAK, *command])
        peaks.append(1024 * int(printed.split()[-1]))
    (tmp_path / "export/model.onnx.data").unlink()
    # The second reads 200 MB more, and writes 100 MB more.
    assert peaks[1] - peaks[0] < 40e6
    assert peaks[1] < 500e6


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_interruption_keeps_the_old_export(tools, tmp_path, number):
    export = convert(DECODERS / "llama", tmp_path / "export")
    before = contents(export)
    command = [tools.bin / "qmoe-quantize", large_checkpoint(tmp_path, 1 << 24), "-o", export]
    stderr, status = stopped_while_writing(command, export, number)
    assert {name: (export / name).read_bytes() for name in before} == before
    if number == signal.SIGKILL:
        convert(DECODERS / "llama", export)
    else:
        assert (status, stderr.splitlines()[-1]) == (1, "qmoe-quantize: error: interrupted")
    assert files_below(export) == EXPORT


def test_a_run_that_was_killed_between_its_renames(tmp_path):
    export = convert(DECODERS / "llama", tmp_path)
    (export / ".unfinished").mkdir()
    (export / "genai_config.json").rename(export / ".unfinished/genai_config.json")
    assert files_below(convert(DECODERS / "llama", export)) == EXPORT


def test_replaces_only_its_own_files(tmp_path):
    source = checkpoint("llama", tmp_path)
    export = convert(source, tmp_path / "new/modèle 模型")
    (export / "notes.txt").write_text("mine")
    assert files_below(convert(DECODERS / "mixtral", export)) == [*EXPORT, "notes.txt"]

    before = contents(source)
    assert "tokenizer.json that qmoe-quantize did not write" in refusal(source, source, output=".")
    assert contents(source) == before
    (export / "tokenizer.json").write_text("mine")
    assert (convert(DECODERS / "llama", export) / "tokenizer.json").read_text() == "mine"
    assert "did not write; choose another output" in refusal(source, export, output=".")
    assert "notes.txt: " in refusal(source, export, output="notes.txt")
    assert (export / "notes.txt").read_text() == "mine"


def test_no_room(tmp_path, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: type("Usage", (), {"free": 1000}))
    assert "has 1.0 kB free; expected " in refusal(DECODERS / "llama", tmp_path, output="a/b/c")
