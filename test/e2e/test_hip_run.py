"""hip-run's command line and files, on a model that copies each input to an output."""

import io
import itertools
import os
import re
import resource
import shutil
import signal
import subprocess
import tempfile
import time

import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e8m0fnu

from echo_model import TYPES, VALUES, Echo
from toolchain import save_inputs


def npy(array, version=None):
    buffer = io.BytesIO()
    np.lib.format.write_array(buffer, array, version)
    return buffer.getvalue()


def handwritten(header, data=b""):
    return b"\x93NUMPY\x01\x00" + len(header).to_bytes(2, "little") + header.encode() + data


@pytest.mark.parametrize("name", TYPES)
@pytest.mark.parametrize("values", [VALUES, VALUES[:0]], ids=["full", "empty"])
def test_every_type_passes_through(echo, backend, name, values):
    sent = values.astype(TYPES[name])
    np.testing.assert_array_equal(
        echo.send(name, npy(sent), "--backend", backend), sent, strict=True
    )


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f2", ">f2", "<f4", ">f4", "<f8", ">f8"])
def test_npy_forms(echo, version, order, dtype):
    sent = npy(VALUES.astype(dtype, order=order), version)
    np.testing.assert_array_equal(echo.send("half", sent), VALUES)


@pytest.mark.parametrize("dtype", ["i1", ">i2", "<i4", ">i8", "u1", "<u2", ">u4", "<u8"])
def test_integers_convert(echo, dtype):
    sent = (VALUES * 5 - (9 if "i" in dtype else -130)).astype(dtype)
    np.testing.assert_array_equal(echo.send("int", npy(sent)), sent)


def test_other_writers_headers(echo):
    header = '{"shape":(1L,1L,2L),"fortran_order":False,"descr":"<f4"}'
    sent = handwritten(header, np.array([1, 2], "<f4").tobytes())
    assert echo.send("half", sent).tolist() == [[[1, 2]]]


def test_long_header(echo):
    header = (HEADER % "(1, 1, 2)").ljust(1 << 20).encode()
    sent = b"\x93NUMPY\x02\x00" + len(header).to_bytes(4, "little") + header + GOOD[-4:]
    assert echo.send("half", sent).tolist() == [[[22, 23]]]


def test_every_float16_widens_exactly(echo):
    halves = np.arange(1 << 16).astype(np.uint16).view(np.float16).reshape(1, -1, 2)
    np.testing.assert_array_equal(echo.send("float ü", npy(halves)), halves.astype(np.float32))


def test_float64_rounds_once_to_float16(echo):
    halves = np.arange(0x7C00).astype(np.uint16).view(np.float16).astype(np.float64)
    ties = (halves + np.append(halves[1:], 65536)) / 2
    extremes = [np.inf, np.nan, 1e-300]
    values = np.concatenate(
        [halves, ties, np.nextafter(ties, 0), np.nextafter(ties, 1e9), extremes]
    )
    values = values[~np.isfinite(values) | (values < ties[-1])]
    values = np.stack([values, -values], axis=-1)[None]
    np.testing.assert_array_equal(echo.send("half", npy(values)), values.astype(np.float16))


def test_bfloat16_rounds_to_even(echo):
    step = 2.0**-7
    sent = np.array([[[1 + step / 2, 1 + 3 * step / 2], [1 + step / 2 + 1e-12, np.nan]]])
    expected = [[[1, 1 + 2 * step], [1 + step, np.nan]]]
    np.testing.assert_array_equal(echo.send("half=brain", npy(sent)), expected)


def test_bfloat16_as_numpy_saves_it(echo):
    np.testing.assert_array_equal(echo.send("half=brain", npy(VALUES.astype(bfloat16))), VALUES)


FLOAT8 = {"e4m3": float8_e4m3fn, "e8m0": float8_e8m0fnu}
CODES = np.arange(256, dtype=np.uint8).reshape(4, -1, 2)


class Float8Echo(Echo):
    def __init__(self, tools, folder):
        super().__init__(tools, folder)
        self.model = self.model.with_name("echo-float8-model.so")

    def inputs(self, without=None):
        return save_inputs(self.folder, {name: CODES for name in FLOAT8 if name != without})


@pytest.fixture
def float8_echo(tools, tmp_path):
    return Float8Echo(tools, tmp_path)


@pytest.mark.parametrize("name", FLOAT8)
def test_every_float8_passes_through_in_each_form(float8_echo, name):
    values = CODES.view(FLOAT8[name])
    expected = values.astype(np.float32)
    for sent in (values, CODES, np.asfortranarray(CODES), expected, expected.astype(">f8")):
        np.testing.assert_array_equal(float8_echo.send(name, npy(sent)), expected, strict=True)


@pytest.mark.parametrize(
    ("name", "value"),
    [("e4m3", value) for value in (1.0625, 1 + 1e-12, 480, 512, 2**-10, np.inf)]
    + [("e8m0", value) for value in (0, -1, 3, 2.0**-128, 2.0**128)],
)
def test_float8_is_never_rounded(float8_echo, name, value):
    message = float8_echo.send(name, npy(np.array([[[1.0, value]]])), status=1)
    assert re.search("element 1 of .* does not fit in float8", message)


def test_float8_takes_no_other_integers(float8_echo):
    assert "holds integers, expected float8" in float8_echo.send("e4m3", npy(VALUES), status=1)


GOOD = npy(VALUES.astype(np.float16))
HEADER = "{'descr': '<f2', 'fortran_order': False, 'shape': %s}"
BAD_INPUTS = {
    "empty": ("half", b"", "not a .npy file"),
    "text": ("half", b"1, 2, 3, 4, 5, 6", "not a .npy file"),
    "version": ("half", GOOD[:6] + b"\x04" + GOOD[7:], "version"),
    "cut_header": ("half", GOOD[:40], "ends inside its header"),
    "cut_data": ("half", GOOD[:-2], "has 46 bytes of data, expected 48"),
    "extra_data": ("half", GOOD + b"xx", "has 50 bytes of data, expected 48"),
    "no_shape": ("half", handwritten("{'descr': '<f2', 'fortran_order': False}"), "malformed"),
    "negative": ("half", handwritten(HEADER % "(-1, 1, 2)"), "malformed"),
    "overflow": ("half", handwritten(HEADER % f"({2**62}, 8, 2)"), "too large"),
    "lying_shape": ("half", handwritten(HEADER % f"({2**40}, 1, 2)"), "has 0 bytes of data"),
    "lying_length": ("half", b"\x93NUMPY\x02\x00\xff\xff\xff\xff{}", "ends inside its header"),
    "empty_but_vast": ("half", handwritten(HEADER % f"(0, {2**62}, 2)"), "below 2^63 bytes"),
    "pickle": ("half", npy(np.array([None])), "its elements are not"),
    "deep": ("half", npy(np.zeros((1,) * 9)), "more dimensions"),
    "complex": ("half", npy(VALUES.astype(complex)), "its elements are not"),
    "record": ("half", npy(np.zeros(1, "f4,f4")), "its elements are not"),
    "integers": ("half", npy(VALUES), "holds integers, expected float16"),
    "raw": ("half", npy(VALUES.astype(bfloat16)), "holds raw bytes of another type"),
    "floats": ("long", GOOD, "holds floats, expected int64"),
    "above_int32": ("int", npy(VALUES + 2**31 - 1), "element 1 of"),
    "tie_past_float16": ("half", npy(np.full((1, 1, 2), -65520.0)), "does not fit in float16"),
    "past_float32": ("half", npy(np.full((1, 1, 2), 1e300)), "does not fit in float16"),
    "below_uint8": ("byte", npy(VALUES - 1), "does not fit in uint8"),
    "above_int64": ("long", npy(np.full((1, 1, 2), 2**63, np.uint64)), "does not fit in int64"),
    "rank": ("half", npy(np.zeros((3, 2))), "shape is [3, 2], expected [?, ?, 2]"),
    "width": ("half", npy(np.zeros((1, 2, 3))), "shape is [1, 2, 3], expected [?, ?, 2]"),
}


@pytest.mark.parametrize("case", BAD_INPUTS)
def test_bad_input_is_named_and_old_output_stays(echo, tmp_path, case):
    name, contents, words = BAD_INPUTS[case]
    (tmp_path / "out.npy").write_text("old")
    message = echo.send(name, contents, status=1)
    assert f"input '{name}'" in message
    assert words in message
    assert (tmp_path / "out.npy").read_text() == "old"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--bogus"], "unknown option --bogus"),
        (["-x"], "unknown option -x"),
        (["--repeat"], "--repeat needs a value"),
        (["--repeat", "0"], "expected a number"),
        (["--repeat", "3x"], "expected a number"),
        (["second.so"], "expected one model"),
        (["--backend", "abacus"], "abacus"),
        (["-i", "nobody=a.npy"], "which has:\n  half\n"),
        (["-i", "half=a.npy"], "input 'half' is given twice"),
        (["-o", "half.out"], "is not NAME=FILE"),
        (["-o", "half.out="], "empty file name"),
        (["-o", "half.out=a.npy", "-o", "int.out=a.npy"], "both be written to a.npy"),
        (["-o", "half.out=nowhere/a.npy"], "cannot write nowhere/a.npy"),
        (["-o", "half.out=."], "cannot write ."),
    ],
)
def test_bad_command_line(echo, tmp_path, arguments, words):
    assert words in echo.call(*arguments, status=1, cwd=tmp_path).stderr


def test_missing_input(echo, tmp_path):
    assert "input 'int' is missing" in echo.call(without="int", status=1).stderr
    done = echo.call("-i", "int=absent.npy", without="int", status=1, cwd=tmp_path)
    assert "cannot read absent.npy" in done.stderr


def test_not_a_model(tools, tmp_path):
    assert "no model is given" in tools.call("hip-run", status=1).stderr
    assert "absent.so" in tools.call("hip-run", tmp_path / "absent.so", status=1).stderr
    done = tools.call("hip-run", tools.bin / "../lib/libruntime.so", status=1)
    assert "is not a compiled model" in done.stderr


def test_model_in_current_folder_writes_only_what_is_asked(echo, tmp_path):
    shutil.copy(echo.model, tmp_path / "local.so")
    inputs = echo.inputs()
    before = set(tmp_path.iterdir())
    echo.tools.call("hip-run", "local.so", *inputs, "-o", "int.out=y.npy", cwd=tmp_path)
    assert set(tmp_path.iterdir()) - before == {tmp_path / "y.npy"}


def test_damaged_model(echo, tmp_path):
    whole, model = echo.model.read_bytes(), tmp_path / "model.so"
    for size in (0, 10, 64, 200, 4096, 5000, len(whole) // 2, len(whole) - 1):
        model.write_bytes(whole[:size])
        words = "is not a compiled model" if size < 64 else f"is cut short: it has {size} bytes"
        assert f"model.so {words}" in echo.tools.call("hip-run", model, status=1).stderr
    model.write_bytes(GOOD)
    os.mkfifo(tmp_path / "pipe")
    for other in (model, tmp_path / "pipe", tmp_path):
        assert "is not a compiled model" in echo.tools.call("hip-run", other, status=1).stderr


def test_newer_model_is_refused_with_both_versions(echo):
    done = echo.tools.call("hip-run", echo.model.with_name("future-model.so"), status=1)
    assert re.search(r"ABI version 77, but this libruntime supports up to version \d", done.stderr)


@pytest.fixture
def weighted_echo(tools, tmp_path):
    """A copy of the model and its data file, in a folder with an awkward name."""
    echo = Echo(tools, tmp_path / """it's "é" = $HOME; %s 模型""")
    (echo.folder / "data").mkdir(parents=True)
    (echo.folder / "data/echo weights.bin").write_text("1234")
    echo.model = shutil.copy(echo.model.with_name("echo-weighted-model.so"), echo.folder / "m.so")
    return echo


def test_awkward_paths(weighted_echo):
    np.testing.assert_array_equal(weighted_echo.send("float ü", GOOD), VALUES)


@pytest.mark.parametrize("own", ["m.so", "data/echo weights.bin"])
def test_output_never_overwrites_the_model(weighted_echo, tmp_path, own):
    path = weighted_echo.folder / own
    contents = path.read_bytes()
    (tmp_path / "soft").symlink_to(path)
    (tmp_path / "hard").hardlink_to(path)
    (tmp_path / "folder").symlink_to(weighted_echo.folder)
    (tmp_path / "linked.so").symlink_to(weighted_echo.model)
    weighted_echo.model = "linked.so"
    for name in (path, "soft", "hard", f"folder/data/../{own}"):
        done = weighted_echo.call("-o", f"int.out={name}", status=1, cwd=tmp_path)
        assert f"output 'int.out' would overwrite {path.resolve()}" in done.stderr
    assert path.read_bytes() == contents


def test_outputs_never_share_a_file(echo, tmp_path):
    def refused(other):
        done = echo.call("-o", "half.out=y", "-o", f"int.out={other}", status=1, cwd=tmp_path)
        return "output 'half.out' and output 'int.out' would both be written to" in done.stderr

    (tmp_path / "soft").symlink_to("y")
    (tmp_path / "here").symlink_to(".")
    assert all(map(refused, ["./y", "soft", "here/y"]))
    (tmp_path / "y").write_text("old")
    (tmp_path / "hard").hardlink_to(tmp_path / "y")
    assert all(map(refused, ["./y", "soft", "here/y", "hard"]))


class OldOutputs:
    """A folder with two files to replace. The first output is smaller than the second."""

    def __init__(self, echo):
        self.folder = echo.folder / "outputs"
        self.folder.mkdir()
        self.first, self.second = self.folder / "first", self.folder / "second"
        self.arguments = [echo.model, *echo.inputs(), "--backend", "cpu"]
        self.arguments += ["-o", f"byte.out={self.first}", "-o", f"long.out={self.second}"]
        self.reset()

    def reset(self):
        self.first.write_text("old")
        self.second.write_text("old")

    def are_untouched(self):
        return [path.read_bytes() for path in self.folder.iterdir()] == [b"old", b"old"]


def test_full_disk_leaves_all_old_files(echo):
    old = OldOutputs(echo)
    done = subprocess.run(
        [echo.tools.bin / "hip-run", *old.arguments],
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200)),
        check=False,
    )
    assert done.returncode == 1
    assert b"second: File too large" in done.stderr
    assert old.are_untouched()


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_kill_leaves_the_old_file(echo, ending):
    old = OldOutputs(echo)
    # Nobody reads this pipe, so hip-run waits there once it has written the first output.
    old.second.unlink()
    os.mkfifo(old.second)
    with subprocess.Popen([echo.tools.bin / "hip-run", *old.arguments]) as process:
        deadline = time.monotonic() + 60
        while not any(old.folder.glob(".hip-run-*")) and time.monotonic() < deadline:
            time.sleep(0.01)
        process.send_signal(ending)
    assert process.returncode == -ending
    assert old.first.read_text() == "old"
    assert len(list(old.folder.glob(".hip-run-*"))) == (ending == signal.SIGKILL)


def test_each_allocation_failing(weighted_echo):
    old = OldOutputs(weighted_echo)
    program = weighted_echo.tools.bin / "../test/runtime/model/failing-hip-run"
    refusals = 0
    for number in itertools.count(1):
        old.reset()
        done = subprocess.run(
            [program, *old.arguments, "--repeat", "1", "--trace", os.devnull],
            capture_output=True,
            text=True,
            env={**os.environ, "FAILING_ALLOCATION": str(number), "ONNX_TO_HIP_THREADS": "2"},
            check=False,
        )
        assert done.returncode in (0, 1), (number, done.stderr)
        assert "Sanitizer" not in done.stderr, number
        if done.returncode:
            refusals += 1
            assert "hip-run: error: " in done.stderr
            assert old.are_untouched()
        else:
            np.testing.assert_array_equal(np.load(old.second), VALUES)
        if "was made to fail" not in done.stderr:
            break
    assert done.returncode == 0
    assert refusals > 40


def test_links_and_pipes_are_written_through(echo, tmp_path):
    (tmp_path / "real.npy").touch()
    (tmp_path / "link.npy").symlink_to("real.npy")
    os.mkfifo(tmp_path / "pipe")
    with os.fdopen(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        echo.call("-o", "int.out=link.npy", "-o", "long.out=pipe", cwd=tmp_path)
        np.testing.assert_array_equal(np.load(io.BytesIO(pipe.read())), VALUES)
    np.testing.assert_array_equal(np.load(tmp_path / "real.npy"), VALUES)


def test_standard_output_may_be_a_nameless_file(echo, tmp_path):
    command = [echo.tools.bin / "hip-run", echo.model, *echo.inputs(), "-o", "int.out=/dev/stdout"]
    with tempfile.TemporaryFile(dir=tmp_path) as nameless:
        subprocess.run(command, stdout=nameless, check=True)
        nameless.seek(0)
        np.testing.assert_array_equal(np.load(nameless), VALUES)


def test_standard_output_is_appended_to(echo, tmp_path):
    command = [echo.tools.bin / "hip-run", echo.model, *echo.inputs(), "-o", "int.out=/dev/stdout"]
    with (tmp_path / "log").open("a+b") as log:
        for _ in range(2):
            subprocess.run(command, stdout=log, check=True)
        log.seek(0)
        np.testing.assert_array_equal([np.load(log), np.load(log)], [VALUES, VALUES])


def test_an_onnx_file_is_not_overwritten(echo, tmp_path):
    (tmp_path / "model.onnx").write_text("source")
    done = echo.call("-o", "int.out=model.onnx", cwd=tmp_path, status=1)
    assert "would overwrite model.onnx" in done.stderr
    assert (tmp_path / "model.onnx").read_text() == "source"


@pytest.mark.parametrize("name", ["model.onnx", "model.onnx.data", "tokenizer.json"])
@pytest.mark.parametrize("cache", ["models--owner--name", "elsewhere"])
def test_a_link_does_not_lead_into_a_model(echo, tmp_path, cache, name):
    blob, link = tmp_path / cache / "blobs/0123", tmp_path / cache / "snapshots" / name
    for folder in (blob.parent, link.parent):
        folder.mkdir(parents=True)
    blob.write_text("source")
    link.symlink_to("../blobs/0123")
    is_a_models = cache != "elsewhere" or name != "tokenizer.json"
    for option in (("-o", f"int.out={link}"), ("--trace", link)):
        echo.call(*option, status=int(is_a_models))
        assert (blob.read_bytes() == b"source") == is_a_models


def test_the_trace_does_not_overwrite_an_input(echo, tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "input0.npy")
    for name in ("input0.npy", "link"):
        done = echo.call("--trace", name, cwd=tmp_path, status=1)
        assert f"the trace would overwrite {name}, which is input 'half'" in done.stderr
    np.testing.assert_array_equal(np.load(tmp_path / "input0.npy"), VALUES)


def test_input_that_overflows_its_type_is_refused(echo, tmp_path):
    np.save(tmp_path / "x.npy", np.array([[[-np.inf, np.inf], [65504, 1e6]]]))
    done = echo.call("-i", "half=x.npy", without="half", cwd=tmp_path, status=1)
    assert "input 'half': element 3 of x.npy does not fit in float16" in done.stderr


def test_link_to_a_new_file_stays_a_link(echo, tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/link.npy").symlink_to("../new.npy")
    (tmp_path / "loop").symlink_to("loop")
    echo.call("-o", "int.out=sub/link.npy", cwd=tmp_path)
    np.testing.assert_array_equal(np.load(tmp_path / "new.npy"), VALUES)
    assert "cannot write loop" in echo.call("-o", "int.out=loop", status=1, cwd=tmp_path).stderr


def test_only_auto_says_what_it_took(echo):
    assert re.search(r"using back end (amd|nvidia|cpu) \(.+\)", echo.call().stderr)
    assert echo.call("--backend", "cpu").stderr == ""


def test_repeat_prints_the_median(echo, backend):
    done = echo.call("--repeat", "3", "--backend", backend)
    assert re.fullmatch(r"median \d+\.\d us\n", done.stdout)


def test_help_and_version(tools):
    assert tools.call("hip-run", "--help").stdout.startswith("Usage: hip-run MODEL.so")
    assert re.fullmatch(r"hip-run \d+\.\d+\.\d+\n", tools.call("hip-run", "--version").stdout)
