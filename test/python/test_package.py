"""The onnx_to_hip package, on host tensors."""

import gc
import os
import shutil
import signal
import subprocess
import sys
import textwrap
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from ctypes import Structure, sizeof
from functools import partial
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from builders import DATA_FILE, qmoe
from conftest import ROOT
from echo_model import FEEDS, VALUES
from reference import TOLERANCE, worst_row_error

onnx_to_hip = pytest.importorskip("onnx_to_hip", reason="the Python package is not built")
Error = onnx_to_hip.Error
load = partial(onnx_to_hip.load, backend="cpu")
compile_model = partial(onnx_to_hip.compile, backend="cpu")


@pytest.fixture
def layer(rng):
    return qmoe(rng, hidden=64, inter=32)


@pytest.fixture
def echoing(echo):
    return load(echo.model)


def assert_right(model, layer, rng, tokens=3):
    feeds = layer.feeds(rng, tokens)
    assert worst_row_error(model.run(feeds)["y"], layer.expected(feeds)) <= TOLERANCE


def test_compile_and_run(layer, rng, tmp_path, backend):
    model = compile_model(layer.save(tmp_path, external=True), backend=backend)
    assert model.backend == backend
    assert model.device_name
    assert [tensor.name for tensor in model.inputs] == ["input", "router_probs"]
    assert model.outputs == (onnx_to_hip.TensorInfo("y", np.dtype(np.float16), (None, 64)),)
    for tokens in (1, 40):
        assert_right(model, layer, rng, tokens)
    assert model.run(layer.feeds(rng, 0))["y"].shape == (0, 64)
    assert {path.name for path in tmp_path.iterdir()} == {"model.onnx", DATA_FILE}


def test_a_path_compiled_anew_gives_the_new_model(rng, tmp_path):
    layers = [qmoe(rng, hidden=32, inter=32) for _ in range(3)]
    models = [compile_model(each.save(tmp_path), tmp_path / "m.so") for each in layers]
    for model, each in zip(models, layers, strict=True):
        assert_right(model, each, rng)
    assert_right(load(tmp_path / "m.so"), layers[-1], rng)


def test_a_hard_link_never_takes_another_folders_weights(rng, tmp_path):
    old, new = (qmoe(rng, hidden=32, inter=32) for _ in range(2))
    (other := tmp_path / "other").mkdir()
    new.save(other, external=True)
    with compile_model(old.save(tmp_path, external=True), tmp_path / "m.so"):
        os.link(tmp_path / "m.so", other / "m.so")
        with pytest.raises(Error, match="already open from another folder"):
            load(other / "m.so")
        (tmp_path / "m.so").rename(tmp_path / "renamed.so")
        with load(tmp_path / "renamed.so") as renamed:
            assert_right(renamed, old, rng)
    with pytest.raises(Error, match=r"other/weights\.data has other contents"):
        load(other / "m.so")


def test_cut_and_odd_paths(layer, rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    layer.save(tmp_path).rename("-a 'ü'.onnx")
    cut = {"inputs": ["router_probs", "input"], "outputs": "y", "weights_layout": "raw"}
    model = compile_model("-a 'ü'.onnx", "-", **cut)
    assert [tensor.name for tensor in model.inputs] == cut["inputs"]
    assert_right(load("-"), layer, rng)


def test_loading_needs_neither_the_compiler_nor_llvm(tools, layer, tmp_path):
    library = tools.compile(layer.save(tmp_path))
    shutil.copytree(tools.bin / "../lib/python", tmp_path / "lib/python")
    shutil.copy(tools.bin / "../lib/libruntime.so.1", tmp_path / "lib")
    script = (
        "import onnx_to_hip, sys; model = onnx_to_hip.load(sys.argv[1]);"
        "print(open('/proc/self/maps').read(), flush=True); onnx_to_hip.compile('model.onnx')"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, library],
        env={"PYTHONPATH": tmp_path / "lib/python"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert str(library) in done.stdout
    assert "libLLVM" not in done.stdout
    assert "CompileError: this package has no compiler" in done.stderr


def test_errors_carry_the_diagnostic(layer, tmp_path):
    layer.constants["fc2_scales"] = layer.constants["fc2_scales"][:, 1:]
    with pytest.raises(onnx_to_hip.CompileError, match=r"model.onnx: .*fc2_scales has shape"):
        compile_model(layer.save(tmp_path))
    with pytest.raises(Error, match=r"model\.onnx is not a compiled model"):
        load(tmp_path / "model.onnx")
    with pytest.raises(Error, match=r"cannot read absent\.so"):
        load("absent.so")
    with pytest.raises(Error, match="tpu"):
        load("absent.so", backend="tpu")


def test_newer_and_truncated_models_are_refused(echo, tmp_path):
    with pytest.raises(Error, match="compiled for ABI version"):
        load(echo.model.with_name("future-model.so"))
    (tmp_path / "short.so").write_bytes(echo.model.read_bytes()[:5000])
    with pytest.raises(Error, match="cut short"):
        load(tmp_path / "short.so")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("half", VALUES.astype(">f8")),
        ("half", np.asfortranarray(VALUES.astype(np.float16))),
        ("half", VALUES.astype(float).tolist()),
        ("half=brain", VALUES.astype(ml_dtypes.bfloat16)),
        ("float ü", VALUES.astype(ml_dtypes.bfloat16)),
        ("int", VALUES.astype(np.uint64)),
        ("long", np.frombuffer(b"\0" + VALUES.tobytes(), VALUES.dtype, offset=1).reshape(3, 4, 2)),
    ],
)
def test_host_inputs_are_converted(echoing, name, value):
    results = echoing.run({**FEEDS, name: value}, f"{name}.out")
    assert list(results) == [f"{name}.out"]
    np.testing.assert_array_equal(results[f"{name}.out"].astype(np.float64), VALUES)


def test_outputs_have_the_models_types(echoing):
    names = [result.dtype.name for result in echoing.run(FEEDS).values()]
    assert names == ["float16", "bfloat16", "float32", "uint8", "int32", "int64"]


def test_outputs_come_in_the_order_asked_for(echoing):
    names = ["long.out", "half.out", "int.out"]
    assert list(echoing.run(FEEDS, names)) == names


@pytest.mark.parametrize("kind", [np.float64, np.float32, ml_dtypes.bfloat16])
def test_an_input_that_overflows_is_refused(echoing, kind):
    with pytest.raises(Error, match="input 'half': it holds values that do not fit in float16"):
        echoing.run({**FEEDS, "half": np.full((1, 1, 2), 1e6, kind)})


def test_float8_weights_are_never_rounded(echo):
    model = load(echo.model.with_name("echo-float8-model.so"))
    feeds = {"e4m3": [[[1.125, np.nan]]], "e8m0": [[[0.5, 4.0]]]}
    np.testing.assert_array_equal(model.run(feeds)["e4m3.out"].astype(float), feeds["e4m3"])
    with pytest.raises(Error, match="input 'e4m3': it holds values that do not fit"):
        model.run({**feeds, "e4m3": [[[1.1, 0.0]]]})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([{"half": FEEDS["half"]}], "input 'half=brain': it is missing"),
        ([{**FEEDS, "x": 0}], "'x' is no input of the model, which has 'half', "),
        ([FEEDS, ["y"]], "'y' is no output"),
        ([{**FEEDS, "half": VALUES}], "input 'half': its type is int64, expected float16"),
        ([{**FEEDS, "half": None}], "input 'half': its type is object"),
        ([{**FEEDS, "half": [[1.0], [1.0, 2.0]]}], "input 'half': .*inhomogeneous"),
        ([{**FEEDS, "byte": VALUES - 1}], "input 'byte': it holds values that do not fit in uint8"),
        ([{**FEEDS, "long": np.full((1, 1, 2), 2**63, np.uint64)}], "do not fit in int64"),
        ([{**FEEDS, "int": VALUES[0]}], r"input 'int': .*\[4, 2\]"),
        ([{**FEEDS, "int": np.zeros((1,) * 9, int)}], "input 'int': its rank is 9"),
    ],
)
def test_bad_runs_leave_the_model_working(echoing, arguments, message):
    with pytest.raises(Error, match=message):
        echoing.run(*arguments)
    np.testing.assert_array_equal(echoing.run(FEEDS)["int.out"], VALUES)


def test_out_is_written_in_place(echoing):
    room = np.zeros((3, 4, 2), np.int32)
    assert echoing.run(FEEDS, [], out={"int.out": room}) == {"int.out": pytest.approx(VALUES)}
    np.testing.assert_array_equal(room, VALUES)
    for bad, message in [
        (room[:2], r"its shape is \[2, 4, 2\]"),
        (room.astype(np.int64), "its type is int64"),
        (np.asfortranarray(room), "it is not contiguous"),
        (np.frombuffer(room.tobytes(), np.int32).reshape(room.shape), "it is read-only"),
        (room.tolist(), "it is a list"),
        (FEEDS["int"], "it overlaps input 'int'"),
    ]:
        with pytest.raises(Error, match=f"output 'int.out': {message}"):
            echoing.run(FEEDS, out={"int.out": bad})


def test_threads_share_a_model(echoing):
    def echoes(count):
        sent = np.full((count, 50, 2), count)
        return all((echoing.run({**FEEDS, "int": sent})["int.out"] == sent).all() for _ in range(9))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(echoes, range(1, 20)))


def test_closing_and_collecting_unload(tools, layer, rng, tmp_path):
    library = tools.compile(layer.save(tmp_path))

    def is_loaded():
        return str(library) in Path("/proc/self/maps").read_text()

    with load(library) as model:
        assert is_loaded()
    assert not is_loaded()
    with pytest.raises(Error, match="the model is closed"):
        model.run(layer.feeds(rng, 1))
    load(library)
    gc.collect()
    assert not is_loaded()


def test_progress_and_cancelling(tools, layer, tmp_path):
    library, seen = tools.compile(layer.save(tmp_path)), []
    load(library, progress=lambda *counts: seen.append(counts))
    total = sum(constant.nbytes for constant in layer.constants.values())
    assert (seen[0], seen[-1]) == ((0, total), (total, total))
    with pytest.raises(ZeroDivisionError):
        load(library, progress=lambda loaded, total: total / loaded)

    def interrupt(loaded, _total):
        seen.append(loaded)
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(0.3)

    seen.clear()
    with pytest.raises(KeyboardInterrupt):
        load(library, progress=interrupt)
    assert seen == [0]


def test_ctrl_c_that_lands_on_the_loading_thread_cancels(tools, layer, tmp_path):
    library, seen = tools.compile(layer.save(tmp_path)), []

    def interrupt(loaded, _total):
        seen.append(loaded)
        time.sleep(0.1)  # Until the main thread is waiting.
        signal.raise_signal(signal.SIGINT)
        time.sleep(0.5)

    with pytest.raises(KeyboardInterrupt):
        load(library, progress=interrupt)
    assert seen == [0]


def test_ctrl_c_while_the_loading_thread_starts_leaves_no_load_behind(
    tools, layer, tmp_path, monkeypatch
):
    library, seen, start = tools.compile(layer.save(tmp_path)), [], threading.Thread.start

    def start_and_interrupt(thread):
        start(thread)
        time.sleep(0.1)
        raise KeyboardInterrupt

    monkeypatch.setattr(threading.Thread, "start", start_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        load(library, progress=lambda *counts: seen.append(counts))
    assert seen == []


def test_progress_does_not_keep_a_model_alive(tools, layer, tmp_path):
    library = tools.compile(layer.save(tmp_path))

    class Owner:
        def __init__(self):
            self.model = load(library, progress=self.show)

        def show(self, *_):
            pass

    owner = weakref.ref(Owner())
    with pytest.raises(ZeroDivisionError):
        load(library, progress=lambda loaded, total: total / loaded)
    gc.collect()
    assert owner() is None
    assert str(library) not in Path("/proc/self/maps").read_text()


def output_of(script, library):
    """Of a process of its own, whose CPU back end has helper threads."""
    return subprocess.run(
        [sys.executable, "-c", textwrap.dedent(script), library],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), "ONNX_TO_HIP_THREADS": "4"},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
        timeout=120,
    ).stdout


def test_a_thread_can_load_after_the_main_one_has_ended(echo):
    script = """
        import sys, threading, onnx_to_hip
        def serve():
            threading.main_thread().join()
            print(onnx_to_hip.load(sys.argv[1], backend="cpu").backend)
        threading.Thread(target=serve).start()
    """
    assert output_of(script, echo.model) == "cpu\n"


def test_a_forked_child_must_load_its_own_model(echo):
    script = """
        import os, sys, onnx_to_hip
        model = onnx_to_hip.load(sys.argv[1], backend="cpu")
        if os.fork():
            sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
        try:
            model.run({})
        except onnx_to_hip.Error as error:
            print(error)
        model.close()
        del model
        onnx_to_hip.load(sys.argv[1], backend="cpu").close()
    """
    assert "loaded before a fork" in output_of(script, echo.model)


def test_structs_match_the_headers(tmp_path):
    headers = ("onnx-to-hip/decoder.h", "onnx-to-hip/engine.h", "stddef.h")
    api, lines = onnx_to_hip._c_api, [f"#include <{header}>" for header in headers]
    for struct in [*Structure.__subclasses__(), *api.Sized.__subclasses__()]:
        if struct.__module__ == api.__name__ and struct is not api.Sized:
            name = "rt" + "".join(f"_{c.lower()}" if c.isupper() else c for c in struct.__name__)
            facts = [
                f"offsetof({name}, {f}) == {getattr(struct, f).offset}" for f, _ in struct._fields_
            ]
            facts.append(f"sizeof({name}) == {sizeof(struct)}")
            lines += [f'static_assert({fact}, "");' for fact in facts]
    assert len(lines) > 50
    (tmp_path / "layouts.c").write_text("\n".join(lines))
    subprocess.run(["cc", "-fsyntax-only", f"-I{ROOT}/include", tmp_path / "layouts.c"], check=True)
