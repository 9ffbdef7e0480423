"""AMD's own HIP runtime, over our mock of its driver. Kernels are dispatched, but none runs."""

import os
import re
import subprocess
import sys

import pytest

from code_objects import list_modules, read_launches
from conftest import ROOT
from launchers import on_ranks
from splitting import experts_placed, small, weight_bytes
from tables import amd_chips

OLDEST, NEWEST = "6.0.2", "6.3.3"
UNSUPPORTED = "gfx906"
# A HIP does not list a GPU that came out after it.
TOO_NEW = {
    NEWEST: {"gfx950", "gfx1152", "gfx1153"},
    OLDEST: {"gfx950", "gfx1152", "gfx1153", "gfx1200", "gfx1201"},
}


class Machine:
    def __init__(self, work, build, model, feeds):
        self.tools, self.build, self.model, self.feeds = work.tools, build, model, feeds
        self.log = work.folder / "dispatches"

    def environment(self, gpus, version=NEWEST):
        hip = ROOT / ".venv/hip" / version / "lib"
        mock = self.build / "test/runtime/backends/mock_rocr/libmock-rocr.so"
        if not (mock.exists() and hip.exists()):
            pytest.skip(f"HIP {version} is not installed; run tools/dev/get-hip, and build again")
        codes = {
            amd_chips()[name].code for name in re.findall(r"gfx\w+", gpus) if name != UNSUPPORTED
        }
        if missing := codes - set(list_modules(self.build)):
            pytest.skip(f"{missing} is not built")
        self.log.write_text("")
        return {
            "LD_PRELOAD": f"{mock}:{hip}/libstdc++.so.6",
            "ONNX_TO_HIP_HIP_LIBRARY": str(hip / "libamdhip64.so.6"),
            "ONNX_TO_HIP_KERNEL": "",
            "CUDA_VISIBLE_DEVICES": "",
            "HIP_VISIBLE_DEVICES": ",".join(map(str, range(gpus.count(",") + 1))),
            "MOCK_ROCR_GPUS": gpus,
            "MOCK_ROCR_LOG": str(self.log),
        }

    def dispatches(self):
        return re.findall(r"^(\d+) (rt_\w+)$", self.log.read_text(), re.MULTILINE)

    def used_gpus(self):
        return {int(number) for number, _ in self.dispatches()}

    def run(self, gpus, *flags, backend="auto", version=NEWEST):
        env = self.environment(gpus, version) | {"AMD_LOG_LEVEL": "3"}
        return self.tools.run(self.model, self.feeds, backend, *flags, repeat=2, env=env).stderr


@pytest.fixture
def machine(work, amd_build, layer, rng):
    model = work.tools.compile(layer.save(work.folder))
    return Machine(work, amd_build, model, layer.feeds(rng, 3))


def assert_runs_as_a_graph(machine, printed, chip, number):
    assert f"using back end amd (Mock GPU ({chip}))" in printed
    assert machine.used_gpus() == {number}
    launches = len(re.findall(r"hipModuleLaunchKernel: Returned hipSuccess", printed))
    assert "hipGraphLaunch: Returned hipSuccess" in printed
    assert len(machine.dispatches()) > launches > 0


@pytest.mark.parametrize("layout", ["{}", UNSUPPORTED + "/32,{}", "{}," + UNSUPPORTED + "/32"])
@pytest.mark.parametrize("chip", [chip for chip in amd_chips() if chip not in TOO_NEW[NEWEST]])
def test_every_chip_dispatches(machine, chip, layout):
    printed = machine.run(layout.format(chip))
    assert_runs_as_a_graph(machine, printed, chip, int(layout.startswith(UNSUPPORTED)))
    assert (f"({UNSUPPORTED}) is not supported" in printed) == (UNSUPPORTED in layout)


@pytest.mark.parametrize("chip", ["gfx1031", "gfx1100", "gfx1102", "gfx90a", "gfx942"])
def test_oldest_hip(machine, chip):
    printed = machine.run(f"{UNSUPPORTED},{chip}", version=OLDEST)
    assert_runs_as_a_graph(machine, printed, chip, 1)


@pytest.mark.parametrize("chip", sorted(TOO_NEW[NEWEST]))
def test_chip_that_this_hip_does_not_know(machine, chip):
    done = machine.tools.call("hip-bench", "--backend=amd", status=1, env=machine.environment(chip))
    assert "finds no GPU that it knows" in done.stderr


@pytest.mark.parametrize("choice", ["auto", "amd"])
@pytest.mark.parametrize(
    ("gpus", "best"),
    [
        ("gfx1036,gfx1100", 1),
        ("gfx1100,gfx1036", 0),
        ("gfx1151/96,gfx1102/8", 1),
        ("gfx1201/16,gfx1100/24", 1),
        ("gfx1030,gfx1201,gfx1201", 1),
    ],
)
def test_best_gpu_is_taken(machine, gpus, best, choice):
    assert "notice" not in machine.run(gpus, backend=choice)
    assert machine.used_gpus() == {best}


@pytest.mark.parametrize("choice", ["auto", "amd"])
@pytest.mark.parametrize("number", [0, 1])
def test_device_option(machine, number, choice):
    machine.run("gfx1036,gfx1100", f"--device={number}", backend=choice)
    assert machine.used_gpus() == {number}


def test_device_option_of_hip_bench(machine):
    arguments = ["--models=64x64x4x2", "--tokens=1", "--device"]
    env = machine.environment("gfx1036,gfx1100")
    assert "(gfx1036)" in machine.tools.call("hip-bench", *arguments, "0", status=1, env=env).stderr
    assert machine.used_gpus() == {0}
    done = machine.tools.call("hip-bench", *arguments, "2", status=1, env=env)
    assert "device is 2, expected 0 to 1" in done.stderr


@pytest.mark.parametrize("version", [OLDEST, NEWEST])
def test_experts_stream_from_pinned_memory(machine, rng, tmp_path, version):
    layer = small(rng, k=12)
    machine.model, machine.feeds = machine.tools.compile(layer.save(tmp_path)), layer.feeds(rng, 2)
    flags = [f"--memory-budget={weight_bytes(layer)}B", "--batch-invariant"]
    printed = machine.run("gfx1100", *flags, version=version)
    assert "in host memory" in printed
    for call in (
        "MemGetInfo",
        "HostRegister",
        "HostGetDevicePointer",
        "EventRecord",
        "HostUnregister",
    ):
        assert set(re.findall(rf"hip{call}: Returned (\w+)", printed)) == {"hipSuccess"}


def test_ranks_take_the_best_gpus_in_turn(machine):
    env = machine.environment("gfx1036,gfx1201/16,gfx1100/24,gfx1102/8")
    env["ONNX_TO_HIP_COLLECTIVES_LIBRARY"] = str(machine.build / "lib/libsimulated-rccl.so")
    ranks = on_ranks(machine.tools, "mpich", 2)
    ranks.launcher += ["env", *(f"{name}={value}" for name, value in env.items())]
    assert len(experts_placed(ranks.run(machine.model, machine.feeds, "auto").stderr)) == 2
    assert machine.used_gpus() == {1, 2}


def test_python_and_a_zeroed_struct(machine):
    script = f"""if True:
        import ctypes, onnx_to_hip
        from onnx_to_hip._c_api import ContextOptions, runtime
        for device in (None, 0):
            print(onnx_to_hip.load({str(machine.model)!r}, device=device).device_name)
        for backend in (None, b"amd"):
            context = ctypes.c_void_p()
            runtime.rt_context_create(ContextOptions(backend=backend), ctypes.byref(context))
            print(runtime.rt_context_describe(context).contents.device.decode())
    """
    env = os.environ | machine.environment("gfx1036,gfx1100")
    env["PYTHONPATH"] = str(machine.build / "lib/python")
    printed = subprocess.check_output([sys.executable, "-c", script], env=env, text=True)
    assert re.findall(r"gfx\w+", printed) == ["gfx1100", "gfx1036"] * 2


@pytest.mark.parametrize("chip", ["gfx1032", "gfx1103", "gfx1150", "gfx1200", "gfx942"])
def test_doctor_dispatches_every_matmul_and_sees_that_none_ran(machine, chip):
    env = machine.environment(f"{UNSUPPORTED}/4,{chip}")
    report = machine.tools.call("hip-run", "--doctor", status=1, env=env).stdout
    assert re.search(r"runtime +HIP 6\.3, \S*libamdhip64", report)
    assert re.search(rf"device 0 +Mock GPU \({UNSUPPORTED}\).* 4\.0 GiB", report)
    assert f"back end amd, device 1: Mock GPU ({chip})" in report
    assert "checks FAILED" in report
    matmuls = {name for name, launch in read_launches(machine.build, chip).items() if launch.kind}
    assert matmuls <= {name for _, name in machine.dispatches()}
