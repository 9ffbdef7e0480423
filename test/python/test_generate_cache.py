"""hip-generate's cache of compiled models, and the layout that it compiles with."""

import errno
import os
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import onnx
import pytest

import tiny_decoder
from generate_runner import generate, original_export
from tiny_export import CONFIG

pytest.importorskip("onnx_to_hip", reason="the Python package is not built")

__all__ = ["generate", "original_export"]


def cached_files(generate):
    return sorted(path.name for path in generate.cache.glob("onnx-to-hip/*/*"))


def test_second_run_needs_no_compiler(generate, monkeypatch):
    first = generate()
    for module in ("_compiler", "_generate.cache"):
        monkeypatch.setattr(f"onnx_to_hip.{module}.COMPILER", generate.cache / "absent")
    assert "has no compiler" in generate.error("--weights-layout", "raw")
    second = generate()
    assert (first.compiled, second.compiled, second.text) == (True, False, first.text)
    assert "using the compiled model in" in second.messages


def test_changes_lead_to_a_recompile(generate, monkeypatch):
    text = generate().text

    def check_recompiles(*options):
        result = generate(*options)
        assert (result.compiled, result.text) == (True, text)
        assert not generate(*options).compiled
        assert cached_files(generate) == ["model.so", "record.json"]

    model = generate.export / "model.onnx"
    before = model.stat()
    model.write_bytes(model.read_bytes())
    os.utime(model, ns=(before.st_atime_ns, before.st_mtime_ns))
    check_recompiles()
    with (generate.export / "model.onnx.data_1").open("ab") as data:
        data.write(b"\0")
    check_recompiles()
    monkeypatch.setattr("onnx_to_hip._generate.cache.__version__", "99.0")
    check_recompiles()
    generate.cache = generate.cache.rename(generate.export / "deeper")
    monkeypatch.setenv("XDG_CACHE_HOME", str(generate.cache))
    check_recompiles()
    check_recompiles("--weights-layout", "raw")


def test_moved_and_relinked_export(generate, tmp_path):
    text = generate().text
    blobs = generate.export.rename(tmp_path / "blobs")
    generate.export.mkdir()
    for blob in list(blobs.iterdir()):
        (generate.export / blob.name).symlink_to(blob.rename(blobs / f"{blob.name}.0"))
    assert generate().text == text

    # As after a download of new weights, the old ones stay, and only a link changes.
    link = generate.export / "model.onnx.data"
    (blobs / "zeros").write_bytes(bytes(link.stat().st_size))
    link.unlink()
    link.symlink_to(blobs / "zeros")
    assert generate().text != text


def test_damaged_entry(generate):
    text = generate().text
    (library,) = generate.cache.glob("*/*/model.so")
    record = library.with_name("record.json")
    for path, content in [
        (library, library.read_bytes()[:-1] + b"!"),
        (record, b"[]"),
        (library, None),
    ]:
        path.unlink()
        path.mkdir() if content is None else path.write_bytes(content)
        library.with_name("left behind").touch()
        result = generate()
        assert (result.compiled, result.text) == (True, text)
        assert cached_files(generate) == ["model.so", "record.json"]


def test_place_of_the_cache(generate, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", "")
    text = generate().text
    assert list(tmp_path.glob(".cache/onnx-to-hip/*/model.so"))

    shutil.rmtree(tmp_path / ".cache")
    (tmp_path / ".cache").touch()
    result = generate()
    assert result.text == text
    assert "note: using a temporary folder in place of the cache" in result.messages


def test_full_disk(generate, monkeypatch):
    def write_outside_the_cache(path, content, write=Path.write_bytes):
        if path.is_relative_to(generate.cache):
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    monkeypatch.setattr(Path, "write_bytes", write_outside_the_cache)
    assert "note: using a temporary folder in place of the cache" in generate().messages


def test_concurrent_runs_compile_once(tools, generate):
    command = [tools.bin / "hip-generate", *generate.arguments()]
    runs = [
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) for _ in range(2)
    ]
    texts, messages = zip(*(run.communicate(timeout=600) for run in runs), strict=True)
    assert [run.returncode for run in runs] == [0, 0]
    assert texts[0] == texts[1]
    assert b"".join(messages).count(b"compiling") == 1


def declare(generate, *, provider, legacy_shape=False, states_layout=False):
    """Changes what the export says about its weights. They get sizes that can be prepacked."""
    config = replace(CONFIG, layers=1, intermediate=128)
    path = tiny_decoder.write(generate.export, config, filled=True)
    model = onnx.load(path, load_external_data=False)
    for tensor in model.graph.initializer:
        if legacy_shape and tensor.name.endswith(".experts_weights"):
            tensor.dims[1:] = [tensor.dims[2] * 2, tensor.dims[1] // 2]
    for node in model.graph.node:
        for item in list(node.attribute):
            if item.name == "weights_prepacked" and not states_layout:
                node.attribute.remove(item)
    path.write_bytes(model.SerializeToString())
    session = {"provider_options": [{provider: {}}]}
    generate.configure(decoder={"filename": path.name, "session_options": session})


def test_legacy_shape_is_prepacked_only_in_an_export_for_cuda(generate):
    declare(generate, provider="webgpu", legacy_shape=True)
    assert "--weights-layout=raw" in generate.error()
    declare(generate, provider="cuda", legacy_shape=True)
    first, second = generate(), generate()
    assert first.text == second.text == generate("--weights-layout", "cuda").text
    assert first.text != generate("--weights-layout", "raw").text


def test_standard_shape_in_an_export_for_cuda_needs_its_layout(generate):
    declare(generate, provider="cuda")
    assert "genai_config.json names the CUDA provider" in generate.error()
    raw = generate("--weights-layout", "raw")
    declare(generate, provider="cuda", states_layout=True)
    assert generate().text == raw.text
