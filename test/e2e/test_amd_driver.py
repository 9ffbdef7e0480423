"""The AMD driver, over our stand-ins for HIP. A real ROCm stays unused."""

import re
from pathlib import Path

import pytest

from code_objects import unbundle

LIBRARY, KERNEL = "ONNX_TO_HIP_HIP_LIBRARY", "ONNX_TO_HIP_KERNEL"
NAMES = {version: f"libamdhip64.so.{version}" for version in (5, 6, 7)}
HAS_GPU = any(Path(node).exists() for node in ("/dev/kfd", "/dev/nvidiactl"))


class Machine:
    """One that has HIP 7 and a GPU for which code was built, until a test changes that."""

    def __init__(self, echo, build):
        self.echo, self.tools, self.folder = echo, echo.tools, echo.folder
        self.stand_ins = build / "test/runtime/backends"
        self.target = min(unbundle((build / "lib/libruntime-amd.so").read_bytes()))
        self.env = {
            LIBRARY: "",
            KERNEL: "",
            "LD_LIBRARY_PATH": str(self.folder / "lib"),
            "ROCM_PATH": str(self.folder / "rocm"),
            "CUDA_VISIBLE_DEVICES": "",
            "STAND_IN_ARCHITECTURE": self.target,
            "STAND_IN_LOG": str(self.folder / "launches"),
        }
        self.install(7)

    def install(self, *versions, into="lib"):
        """An empty file takes each other version's place, and ends the loader's search for it."""
        (self.folder / into).mkdir(parents=True, exist_ok=True)
        for version, name in NAMES.items():
            path = self.folder / into / name
            path.write_bytes((self.stand_ins / name).read_bytes() if version in versions else b"")

    def run(self, *arguments, status=0):
        return self.echo.call(*arguments, status=status, env=self.env).stderr

    def device(self):
        return re.search(r"using back end amd \((\S+) \(", self.run())[1]

    def launches(self):
        log = self.folder / "launches"
        return log.read_text().split() if log.exists() else []

    def families(self, model, tokens):
        """Those that run a layer. Nothing is computed, which hip-bench must notice."""
        arguments = ["--backend", "amd", "--models", model, "--tokens", str(tokens)]
        assert (
            "is off by" in self.tools.call("hip-bench", *arguments, status=1, env=self.env).stderr
        )
        helpers = {"route", "group", "level", "combine"}
        return {name.split("_")[1] for name in self.launches()} - helpers


@pytest.fixture
def machine(echo, amd_build):
    return Machine(echo, amd_build)


@pytest.mark.parametrize("versions", [(5, 6, 7), (5, 7), (5, 6), (5,), (6,), (7,)], ids=str)
def test_newest_wins(machine, versions):
    machine.install(*versions)
    assert machine.device() == NAMES[max(versions)]


def test_rocm_folder_is_searched_too(machine):
    machine.install(5)
    machine.install(6, into="rocm/lib")
    assert machine.device() == NAMES[6]


def test_already_loaded_wins(machine):
    machine.env["LD_PRELOAD"] = str(machine.stand_ins / NAMES[5])
    assert machine.device() == NAMES[5]


def test_variable_overrides_both(machine):
    machine.env["LD_PRELOAD"] = str(machine.stand_ins / NAMES[6])
    machine.env[LIBRARY] = str(machine.stand_ins / NAMES[5])
    assert machine.device() == NAMES[5]


@pytest.mark.parametrize("choice", ["auto", "amd"])
@pytest.mark.parametrize(
    ("file", "words"),
    [
        ("absent.so", "absent.so"),
        ("CTestTestfile.cmake", "invalid ELF header"),
        ("without-launch.so", "has no hipLaunchKernel"),
    ],
)
def test_bad_library_names_the_variable(machine, choice, file, words):
    machine.env[LIBRARY] = str(machine.stand_ins / file)
    message = machine.run("--backend", choice, status=1)
    assert LIBRARY in message
    assert words in message


def assert_unusable(machine, *words):
    """Named, the back end fails. Otherwise the same reason comes before the CPU is taken."""
    refusal = machine.run("--backend", "amd", status=1)
    reason, taken = machine.run().splitlines()
    assert "using back end" not in refusal
    assert "using back end cpu" in taken
    for word in words:
        assert word in refusal
        assert word in reason


def test_unbuilt_architecture(machine):
    machine.env["STAND_IN_ARCHITECTURE"] = "gfx906:xnack-"
    assert_unusable(machine, "add gfx906 to the CMake option ONNX_TO_HIP_AMD_TARGETS")


def test_part_of_a_built_name_is_not_enough(machine):
    machine.env["STAND_IN_ARCHITECTURE"] = machine.target[:-1]
    assert_unusable(machine, "ONNX_TO_HIP_AMD_TARGETS")


def test_features_after_the_architecture_are_ignored(machine):
    machine.env["STAND_IN_ARCHITECTURE"] += ":sramecc+:xnack-"
    assert f"({machine.target})" in machine.run()


def test_missing_symbol(machine):
    incomplete = (machine.stand_ins / "without-launch.so").read_bytes()
    (machine.folder / "lib" / NAMES[7]).write_bytes(incomplete)
    assert_unusable(machine, "libamdhip64 has no hipLaunchKernel")


@pytest.mark.parametrize(
    "call", ["GetDeviceCount", "GetDevice", "GetDeviceProperties", "DeviceGetAttribute"]
)
def test_failing_driver(machine, call):
    machine.env["STAND_IN_FAILS"] = f"hip{call}"
    assert_unusable(machine, f"{call} failed", "injected error")


def test_refused_kernels(machine):
    machine.env["STAND_IN_FAILS"] = "__hipRegisterFatBinary"
    assert_unusable(machine, "refused the kernels")


@pytest.mark.parametrize(
    ("versions", "words"), [((7,), "finds no GPU"), ((), "install ROCm, or set " + LIBRARY)]
)
def test_absence_is_news_only_where_there_is_a_gpu(machine, versions, words):
    machine.install(*versions)
    machine.env["STAND_IN_ARCHITECTURE"] = ""
    assert words in machine.run("--backend", "amd", status=1)
    *reasons, taken = machine.run().splitlines()
    assert "using back end cpu" in taken
    assert len(reasons) == HAS_GPU


def test_full_device(machine):
    machine.env["STAND_IN_FAILS"] = "hipMalloc"
    assert "has no room for" in machine.run(status=1)


def test_failed_launch_names_the_kernel(machine):
    machine.env |= {"STAND_IN_FAILS": "hipLaunchKernel", KERNEL: "gemv"}
    arguments = ["--backend", "amd", "--models", "64x64x4x2", "--tokens", "1"]
    done = machine.tools.call("hip-bench", *arguments, status=1, env=machine.env)
    assert re.search(r"rt_gemv\w+ failed on the GPU: injected error", done.stderr)


@pytest.mark.parametrize(("file", "graphs"), [(NAMES[7], True), ("without-graphs.so", False)])
def test_timing_uses_graphs_where_they_exist(machine, file, graphs):
    machine.env[LIBRARY] = str(machine.stand_ins / file)
    done = machine.echo.call("--backend", "amd", "--repeat", "3", env=machine.env)
    assert done.stdout == "median 1000.0 us\n"
    assert ("graph" in machine.launches()) == graphs


@pytest.mark.parametrize(("tokens", "family"), [(1, "gemv"), (200, "wmma")])
def test_dispatch_follows_the_tokens(machine, tokens, family):
    assert machine.families("64x64x4x2", tokens) == {family}


@pytest.mark.parametrize("tokens", [1, 200])
@pytest.mark.parametrize("family", ["gemv", "wmma", "general"])
def test_variable_forces_a_family(machine, family, tokens):
    machine.env[KERNEL] = family
    assert machine.families("64x64x4x2", tokens) == {family}


@pytest.mark.parametrize("family", ["gemv", "wmma"])
def test_forced_family_leaves_other_shapes_to_the_general_kernel(machine, family):
    machine.env[KERNEL] = family
    assert machine.families("70x38x4x2", 3) == {"general"}
