"""What the build enforces, and which GPUs it builds for."""

import re
import shutil
import subprocess

import pytest

from conftest import ROOT
from tables import amd_chips


def cmake(*arguments):
    return subprocess.run(["cmake", *arguments], capture_output=True, text=True, check=False)


@pytest.fixture
def project(tmp_path):
    """A copy without the compiler and the GPUs, and a function that builds a target of it."""
    source, build = tmp_path / "source", tmp_path / "build"
    for folder in ("cmake", "docs", "include", "runtime", "tools"):
        shutil.copytree(ROOT / folder, source / folder)
    for name in ("CMakeLists.txt", "README.md", "CHANGELOG.md"):
        shutil.copy(ROOT / name, source)
    off = ["COMPILER=OFF", "TESTS=OFF", "AMD_TARGETS=", "NVIDIA_TARGETS="]
    options = [f"-DONNX_TO_HIP_{option}" for option in off] + ["-DCMAKE_BUILD_TYPE=None"]
    done = cmake("-S", source, "-B", build, "-GNinja", *options)
    assert done.returncode == 0, done.stderr
    return source, lambda target: cmake("--build", build, "--target", target)


def prepend(path, line):
    path.write_text(f"{line}\n{path.read_text()}")


@pytest.mark.parametrize("header", ["core/context.h", "../core/context.h"])
def test_a_layer_cannot_include_one_above_it(project, header):
    source, build = project
    prepend(source / "runtime/platform/pool.c", f'#include "{header}"')
    done = build("layer-platform")
    assert done.returncode
    assert "may include only from" in " ".join(done.stdout.split())


def test_a_job_without_a_kernel_fails_the_build(project):
    source, build = project
    table = source / "runtime/tables/calls.def"
    row = "JOB(draw, rt_sampling)"
    table.write_text(table.read_text().replace(row, f"{row}\nJOB(worst, rt_sampling)"))
    done = build("runtime")
    assert done.returncode
    assert "rt_cpu_worst" in done.stdout


def chosen_targets(folder, versions, *options):
    for index, version in enumerate(versions):
        (folder / str(index)).mkdir()
        (folder / f"{index}/properties").write_text(f"simd_count 0\ngfx_target_version {version}\n")
    script = folder / "show.cmake"
    script.write_text(f'include("{ROOT}/cmake/Targets.cmake")\nmessage(STATUS "${{amd_targets}}")')
    places = [f"-DPROJECT_SOURCE_DIR={ROOT}", f"-DONNX_TO_HIP_KFD_NODES={folder}"]
    return re.findall(r"gfx\w+", cmake(*places, *options, "-P", script).stdout)


@pytest.mark.parametrize(
    ("versions", "expected"),
    [
        ([], []),
        ([0, 110501], ["gfx1151"]),
        ([0, 90010, 90010, 120001], ["gfx90a", "gfx1201"]),
        ([90012, 110002], ["gfx1102"]),
    ],
)
def test_this_machines_gpus(tmp_path, versions, expected):
    assert chosen_targets(tmp_path, versions, "-DONNX_TO_HIP_THIS_MACHINE=ON") == expected


def test_a_full_build_has_every_target(tmp_path):
    codes = {chip.code for chip in amd_chips().values()}
    assert sorted(chosen_targets(tmp_path, [110501])) == sorted(codes)
