"""hip-run --doctor. test_real_hip.py has it find kernels that are wrong."""

import re

import pytest

SIMULATED = "sim-rdna4"


def test_report_on_a_simulated_gpu(tools, tmp_path):
    if not (tools.bin / f"../lib/libruntime-{SIMULATED}.so").exists():
        pytest.skip("the simulator is not built")
    env = {"HOME": str(tmp_path), "ROCM_PATH": f"{tmp_path}/rocm", "ONNX_TO_HIP_KERNEL": "gemv"}
    report = tools.call("hip-run", "--doctor", "--backend", SIMULATED, env=env).stdout
    assert re.search(r"device 0 +simulated rdna4", report)
    assert "ROCM_PATH=~/rocm" in report
    assert str(tmp_path) not in report
    assert re.search(r"^  int4 +gemv_1 \de-0\d$", report, re.MULTILINE)
    assert re.search(r"^  attention, 128 +float16 \de-0\d", report, re.MULTILINE)
    assert report.endswith("Every check passed.\n")


def test_report_on_a_back_end(tools, backend):
    report = tools.call("hip-run", "--doctor", "--backend", backend).stdout
    assert f"back end {backend}, device" in report
    verdict = "no kernel was checked." if backend == "cpu" else "Every check passed."
    assert report.endswith(verdict + "\n")


def test_back_end_that_fails_is_in_the_report(tools):
    done = tools.call("hip-run", "--doctor", "--backend", "absent", status=1)
    assert re.search("FAILED +back end absent: not built", done.stdout)


@pytest.mark.parametrize("extra", ["model.so", "--profile", "--repeat=2"])
def test_takes_no_model(tools, extra):
    assert "runs no model" in tools.call("hip-run", "--doctor", extra, status=1).stderr


@pytest.mark.parametrize("tool", ["hip-run", "hip-bench"])
@pytest.mark.parametrize("value", ["-1", "one", ""])
def test_bad_device(tools, tool, value):
    assert f"--device is '{value}'" in tools.call(tool, f"--device={value}", status=1).stderr
