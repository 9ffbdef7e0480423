"""What the AMD kernels' machine code must look like on every target that was built."""

import re
import subprocess
import sys

import pytest

from code_objects import Instruction, missing_tools, read_code_objects, read_launches
from conftest import ROOT
from inner_loops import DOT_PRODUCT, MATRIX_PRODUCT, MEMORY_LOAD, inner_loops, matching
from kernel_figures import Figures

MOST_LDS_BYTES = 64 << 10
MOST_ALU_PER_WEIGHT = 3
# By the start of a target's name: the wave size and the matrix instruction, less its type.
FAMILIES = {
    "gfx11": (32, "v_wmma_f32_16x16x16_{}"),
    "gfx12": (32, "v_wmma_f32_16x16x16_{}"),
    "gfx90a": (64, "v_mfma_f32_16x16x16{}(_1k)?"),
    "gfx942": (64, "v_mfma_f32_16x16x16_{}"),
    "gfx950": (64, "v_mfma_f32_16x16x32_{}"),
}


def family_of(target):
    return next(facts for start, facts in FAMILIES.items() if target.startswith(start))


@pytest.fixture(scope="module")
def built(amd_build):
    """Each code object, with the launches that the host code may make of it."""
    if missing := missing_tools():
        pytest.skip(f"the AMD code objects are unchecked without {' and '.join(missing)}")
    objects = read_code_objects(amd_build, re.compile(""))
    assert objects
    return [(code, read_launches(amd_build, family_of(code.target)[0])) for code in objects]


@pytest.fixture(scope="module")
def kernels(built):
    return [
        Figures(code.target, name, code.kernels[name], launch)
        for code, launches in built
        for name, launch in launches.items()
    ]


def of_families(kernels, *families):
    found = [figures for figures in kernels if figures.launch.family in families]
    assert found
    return found


def offenders(among, is_wrong):
    return ", ".join(f"{figures.target} {figures.name}" for figures in among if is_wrong(figures))


def test_every_target_has_what_dispatch_can_choose(built):
    for code, launches in built:
        assert set(code.kernels) == set(launches), code.target


def test_driver_accepts_just_the_built_targets(built, amd_build):
    library = (amd_build / "lib/libruntime-amd.so").read_bytes()
    accepted = re.search(rb"only for ([\w ]+);", library)[1].decode().split()
    assert sorted(accepted) == [code.target for code, _ in built]


def test_code_object_version_is_5(built):
    assert all(code.versions == {5} for code, _ in built)


def test_wave_and_workgroup_sizes(kernels):
    for figures in kernels:
        metadata, where = figures.kernel.metadata, (figures.target, figures.name)
        assert metadata["wavefront_size"] == family_of(figures.target)[0], where
        assert metadata["max_flat_workgroup_size"] >= figures.launch.threads, where


def test_wmma_kernels_use_the_matrix_instruction(kernels):
    for figures in of_families(kernels, "wmma"):
        used = {name for loop in figures.loops for name in matching(MATRIX_PRODUCT, loop.steady)}
        expected = family_of(figures.target)[1].format("bf16" if "bf16" in figures.name else "f16")
        assert len(used) == 1, (figures.target, figures.name)
        assert re.fullmatch(expected, used.pop()), (figures.target, figures.name)


def test_gfx90a_has_no_dot_instruction(kernels):
    """It would flush subnormals, and the compiler makes one of any two fitting products."""

    def has_dot(figures):
        operations = (name for one in figures.kernel.instructions for name in one.operations)
        return figures.target == "gfx90a" and matching(DOT_PRODUCT, operations)

    assert offenders(kernels, has_dot) == ""


def test_inner_loops_load_16_bytes_at_a_time(kernels):
    for figures in of_families(kernels, "gemv", "wmma"):
        widths = [
            {load.split("_load_")[1] for load in matching(MEMORY_LOAD, loop.steady)}
            for loop in figures.loops
        ]
        assert widths, (figures.target, figures.name)
        assert all(w in ({"b128"}, {"dwordx4"}) for w in widths), (figures.target, figures.name)


@pytest.mark.parametrize("field", ["private_segment_fixed_size", "vgpr_spill_count"])
def test_fast_kernels_spill_nothing(kernels, field):
    spilling = offenders(of_families(kernels, "gemv", "wmma"), lambda f: f.kernel.metadata[field])
    assert not spilling, spilling


def test_lds_is_dynamic_and_fits(kernels):
    assert offenders(kernels, lambda f: f.lds_bytes() != f.launch.lds_bytes) == ""
    assert offenders(kernels, lambda f: f.lds_bytes() > MOST_LDS_BYTES) == ""


def test_one_token_loop_is_lean(built, kernels):
    costs = {f.target: f.alu_per_weight() for f in kernels if f.name == "rt_gemv_1_int4"}
    assert len(costs) == len(built)
    assert max(costs.values()) <= MOST_ALU_PER_WEIGHT, costs


def test_table_has_a_row_for_each_target(built, amd_build):
    tool = [sys.executable, ROOT / "tools/amd/kernel_figures.py", "--build", amd_build]
    table = subprocess.check_output([*tool, "--kernels", "gemv_1_int4$"], text=True)
    rows = re.findall(r"^\| (\w+) \| gemv_1_int4 \| \d\.\d\d \|", table, re.MULTILINE)
    assert rows == [code.target for code, _ in built]


def test_loop_finder_leaves_out_only_the_refill():
    listing = [
        ("v_outer",),
        ("v_head",),
        ("s_cbranch_scc1", 7),
        ("global_load_u8",),
        ("ds_store_b8",),
        ("s_cbranch_execnz", 3),
        ("v_refill",),
        ("s_cbranch_scc1", 10),
        ("v_address",),
        ("global_load_b128",),
        ("v_dot2_f32_f16",),
        ("s_cbranch_scc1", 1),
        ("s_cbranch_scc1", 0),
        ("s_endpgm",),
    ]
    code = [Instruction(i, line[:1], (*line, None)[1]) for i, line in enumerate(listing)]
    (loop,) = inner_loops(code, DOT_PRODUCT)
    assert matching("v_", loop.steady) == ["v_head", "v_address", "v_dot2_f32_f16"]
    assert matching("v_", loop.whole) == ["v_head", "v_refill", "v_address", "v_dot2_f32_f16"]
