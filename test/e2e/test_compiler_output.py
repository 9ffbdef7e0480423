"""Whatever goes wrong, onnx-to-hip loses no file and leaves none behind."""

import os
import resource
import signal
import subprocess
from functools import partial
from pathlib import Path

import onnx
import pytest
from onnx import TensorProto, helper

import builders
from builders import DATA_FILE
from workspace import Workspace


@pytest.fixture
def work(tools, tmp_path, rng):
    builders.matmul_nbits(rng).save(tmp_path, external=True)
    return Workspace(tools, tmp_path)


def command(work, *flags):
    return [work.tools.bin / "onnx-to-hip", work.source, "-o", work.output, *flags]


@pytest.mark.parametrize("target", ["model.onnx", DATA_FILE, "hard-link", "link", "branch.data"])
def test_output_never_replaces_a_source(work, target):
    model = onnx.load(work.source, load_external_data=False)
    inner = TensorProto(name="inner", data_location=TensorProto.EXTERNAL)
    inner.external_data.add(key="location", value="branch.data")
    branch = helper.make_graph([], "branch", [], [], [inner])
    model.graph.node.append(helper.make_node("If", [], ["unused"], then_branch=branch))
    work.save(model)
    (work.folder / "branch.data").write_text("weights")
    os.link(work.source, work.folder / "hard-link")
    (work.folder / "link").symlink_to(DATA_FILE)
    work.output = work.folder / target
    before = work.output.read_bytes()
    # This cut uses no weight at all.
    assert "one of the model's own files" in work.refusal("--output", "A")
    assert work.output.read_bytes() == before


def test_unwritable_output(work):
    work.output = work.folder
    assert "not a regular file" in work.refusal()
    work.output = "/dev/stdout"
    assert "it is a device; - is standard output" in work.refusal()
    work.output = work.folder / "absent" / "model.so"
    assert "folder does not exist" in work.refusal()


@pytest.mark.parametrize("stage", ["hip", "obj", "so"])
def test_failed_write_leaves_the_old_output(work, stage):
    work.output.write_text("old")
    before = sorted(work.folder.iterdir())
    done = subprocess.run(
        command(work, f"--emit={stage}"),
        capture_output=True,
        env={**os.environ, "TMPDIR": str(work.folder)},
        preexec_fn=partial(resource.setrlimit, resource.RLIMIT_FSIZE, (100, 100)),
        check=False,
    )
    assert (done.returncode, b"cannot write" in done.stderr) == (1, True)
    assert work.output.read_text() == "old"
    assert sorted(work.folder.iterdir()) == before


@pytest.mark.parametrize("flag", ["--emit=so", "--help"])
def test_closed_pipe(work, flag):
    reader, writer = os.pipe()
    os.close(reader)
    work.output = "-"
    done = subprocess.run(command(work, flag), stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (done.returncode, b"Broken pipe" in done.stderr) == (1, True)


def test_closed_standard_streams(work):
    subprocess.run(command(work), preexec_fn=partial(os.closerange, 0, 3), check=True)
    assert work.output.read_bytes().startswith(b"\x7fELF")


def is_writing(process, folder):
    """The output is the only file in the folder that the compiler opens."""
    try:
        with os.scandir(f"/proc/{process.pid}/fd") as files:
            return any(os.path.realpath(file).startswith(f"{folder}/") for file in files)
    except FileNotFoundError:
        return False


def test_kill_while_writing(work, rng):
    builders.matmul_nbits(rng, n=2048, k=8192).save(work.folder)
    folder = work.folder.resolve() / "out"
    folder.mkdir()
    try:
        os.close(os.open(folder, os.O_TMPFILE | os.O_WRONLY))
    except OSError:
        pytest.skip("this file system has no unnamed files")
    work.output = folder / "model.mlir"
    work.output.write_text("old")
    with subprocess.Popen(command(work, "--emit=onnx")) as process:
        while process.poll() is None and not is_writing(process, folder):
            pass
        process.kill()
    assert list(folder.iterdir()) == [work.output]
    # On a busy machine the kill can come too late.
    text = work.output.read_text()
    assert (process.returncode, text) == (-signal.SIGKILL, "old") or text.rstrip().endswith("#-}")


@pytest.fixture(scope="module")
def without_unnamed_files(tmp_path_factory):
    """The environment in which O_TMPFILE fails, as it does on NFS."""
    shim = tmp_path_factory.mktemp("shim") / "no_tmpfile.so"
    source = Path(__file__).with_name("no_tmpfile.c")
    flags = ["-D_GNU_SOURCE", "-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", "-o", shim]
    subprocess.run([os.environ.get("CC", "cc"), *flags, source], check=True)
    # A shared AddressSanitizer would insist on being loaded first.
    options = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    return {**os.environ, "LD_PRELOAD": str(shim), "ASAN_OPTIONS": options}


@pytest.mark.parametrize(
    ("fault", "status"), [(None, 0), ("full", 1), ("SIGTERM", -15), ("SIGKILL", -9)]
)
def test_file_system_without_unnamed_files(work, without_unnamed_files, fault, status):
    work.output.write_text("old")
    before = set(work.folder.iterdir())
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (100, 100))
    done = subprocess.run(
        command(work, "--emit=onnx"),
        capture_output=True,
        text=True,
        env=without_unnamed_files | ({"SIGNAL_AT_FSYNC": str(-status)} if status < 0 else {}),
        preexec_fn=limit if fault == "full" else None,
        check=False,
    )
    assert (done.returncode, "O_TMPFILE refused" in done.stderr) == (status, True)
    left = [path.stem for path in set(work.folder.iterdir()) - before]
    assert left == ([".onnx-to-hip"] if fault == "SIGKILL" else [])
    written = work.output.read_text()
    work.compile("--emit=onnx")
    assert written == ("old" if fault else work.output.read_text())


@pytest.mark.parametrize("stage", ["onnx", "hip"])
def test_hip_opt_keeps_data_files(work, stage):
    source, data = work.folder / "model.mlir", work.folder / DATA_FILE
    work.compile(f"--emit={stage}")
    text = work.output.read_text().replace(f"{work.folder.resolve()}/", "")
    before = data.read_bytes()
    for parts, flags in (([text], []), ([text, text], ["--split-input-file"])):
        source.write_text("// -----\n".join(parts))
        assert (
            "own files" in work.tools.call("hip-opt", source, "-o", data, *flags, status=1).stderr
        )
    assert data.read_bytes() == before
    work.tools.call("hip-opt", source, "-o", work.output, *flags)


def test_hip_opt_keeps_its_standard_input(work):
    work.output.write_text("module {}")
    with work.output.open() as source:
        command = [work.tools.bin / "hip-opt", "-o", work.output]
        done = subprocess.run(command, stdin=source, capture_output=True, check=False)
    assert (done.returncode, b"own files" in done.stderr) == (1, True)


def test_hip_opt_keeps_its_files(work):
    source = work.folder / "bad.mlir"
    source.write_text("nonsense")
    work.output.write_text("old")
    work.tools.call("hip-opt", source, "-o", work.output, status=1)
    assert work.output.read_text() == "old"
    assert "own files" in work.tools.call("hip-opt", source, "-o", source, status=1).stderr
