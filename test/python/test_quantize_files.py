"""qmoe-quantize as a process: its files, its memory, its progress bar, and being stopped."""

import math
import os
import pty
import resource
import signal
import subprocess
import sys
import termios
import time
from pathlib import Path

import onnx
import pytest

from quantizing import CHECKPOINTS, FloatMoe, call_main, error_line, quantize, refusal, save

# A child's peak counts the pages of the process that forked it, so a small one starts the tool.
PRINT_PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


@pytest.fixture
def source(tmp_path, rng):
    return save(FloatMoe(rng).model(), tmp_path, external=True)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def large_model(folder, rng, experts):
    """Each expert has 2 MB of zeros, which take no room on the disk."""
    model = FloatMoe(rng, hidden=2, inter=2, bias=False).model()
    shape = (experts, 512, 512)
    size = 4 * math.prod(shape)
    for index, tensor in enumerate(model.graph.initializer):
        tensor.dims[:] = shape
        onnx.external_data_helper.set_external_data(tensor, "zeros", index * size, size)
        tensor.ClearField("raw_data")
    kept = model.graph.initializer.add()
    kept.CopyFrom(model.graph.initializer[0])
    kept.name = "kept"
    with (folder / "zeros").open("wb") as data:
        data.truncate(2 * size)
    return save(model, folder)


def test_help_and_version(tools):
    assert tools.call("qmoe-quantize", "--version").stdout == "qmoe-quantize 0.1.0\n"
    text = tools.call("qmoe-quantize", "--help").stdout
    assert all(word in text for word in ("--block-size", "--zero-points", "--layer", "examples:"))
    error_line(tools.call("qmoe-quantize", status=1).stderr)


def test_memory_stays_flat(tools, tmp_path, rng):
    peaks = []
    for experts in (8, 40):
        command = [tools.bin / "qmoe-quantize", large_model(tmp_path, rng, experts), "--bits", "8"]
        command = [sys.executable, "-c", PRINT_PEAK, *command, "-o", tmp_path / "out.onnx"]
        peaks.append(1024 * int(subprocess.check_output(command).split()[-1]))
    for name in ("zeros", "out.onnx.data"):
        (tmp_path / name).unlink()
    # The second reads 100 MB more, and writes 50 MB more.
    assert peaks[1] - peaks[0] < 10e6


def test_progress_bar_on_a_terminal(tools, source, tmp_path):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    command = [tools.bin / "qmoe-quantize", source, "-o", tmp_path / "out.onnx"]
    stdout = subprocess.check_output(command, stderr=theirs, text=True)
    shown = os.read(ours, 4096).decode()
    os.close(ours)
    os.close(theirs)
    assert "layer 1 of 1:   0%|" in shown
    assert "|" not in stdout


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_interruption(tools, tmp_path, rng, number):
    model, folder = large_model(tmp_path, rng, 1024), tmp_path / "out"
    folder.mkdir()
    (folder / "out.onnx").write_text("old")
    with subprocess.Popen(
        [tools.bin / "qmoe-quantize", model, "-o", folder / "out.onnx"],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not any(folder.glob(".*/data")):
            time.sleep(0.01)
        time.sleep(0.05)
        process.send_signal(number)
        assert process.communicate()[1] == "qmoe-quantize: error: interrupted\n"
    assert process.returncode == 1
    assert contents(folder) == {"out.onnx": b"old"}


def test_no_room_keeps_the_old_files(tools, source, tmp_path):
    old = quantize(source, tmp_path)
    before = contents(tmp_path)
    done = subprocess.run(
        [tools.bin / "qmoe-quantize", source, "-o", old.path, "--bits", "8"],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000)),
    )
    assert done.returncode == 1
    assert "quantized.onnx.data: File too large" in error_line(done.stderr)
    assert contents(tmp_path) == before


def test_closed_standard_output(tools, source, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    command = [tools.bin / "qmoe-quantize", source, "-o", tmp_path / "out.onnx"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert done.returncode == 1
    assert "standard output: Broken pipe" in error_line(done.stderr)


def test_failed_rename_restores_the_old_data(source, tmp_path, monkeypatch):
    old, replace = quantize(source, tmp_path), Path.replace
    before = contents(tmp_path)

    def refuse_the_model(path, target):
        if target == old.path:
            raise PermissionError("not permitted")
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", refuse_the_model)
    assert "quantized.onnx: not permitted" in refusal(source, tmp_path, "--bits", 8)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
@pytest.mark.parametrize("name", ["quantized.onnx", "quantized.onnx.data"])
@pytest.mark.parametrize("victim", ["float.onnx", "float.data"])
def test_never_replaces_the_source(source, tmp_path, link, name, victim):
    link(tmp_path / name, tmp_path / victim)
    assert f"{name}: it is one of the source's own files" in refusal(source, tmp_path)


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ("float.onnx", "one of the source's own files"),
        ("float", "float.data: it is one of the source's own files"),
        ("absent/out.onnx", "its folder does not exist"),
        (".", "it is not a regular file"),
        ("\udcff.onnx", "its name is not UTF-8"),
    ],
)
def test_bad_output(source, tmp_path, output, message):
    assert message in refusal(source, tmp_path, output=output)


def test_standard_output_is_no_file(source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "expected a file's name" in error_line(call_main(source, "-o", "-")[2])


def test_model_in_a_hub_cache(source, tmp_path):
    expected = quantize(source, tmp_path).model
    (tmp_path / "snapshot").mkdir()
    for name in ("float.onnx", "float.data"):
        (tmp_path / name).rename(tmp_path / f"blob-{name}")
        (tmp_path / "snapshot" / name).symlink_to(f"../blob-{name}")
    assert quantize(tmp_path / "snapshot/float.onnx", tmp_path).model == expected


def test_unusual_names_and_replacing(tools, tmp_path):
    output = tmp_path / "couche n°1 层.onnx"
    output.write_text("old")
    Path(f"{output}.data").write_text("old")
    tools.call("qmoe-quantize", CHECKPOINTS / "mixtral", "-o", output, env={"LC_ALL": "C"})
    assert sorted(contents(tmp_path)) == [output.name, f"{output.name}.data"]
    tools.compile(output)
