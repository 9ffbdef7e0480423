"""What the AMD kernels' machine code must look like on every target that was built."""

import re
import subprocess
import sys

import pytest

from bounds import HOT_KERNELS, Estimate, hot_ones, table
from code_objects import Instruction, missing_tools, read_code_objects, read_launches
from conftest import ROOT
from inner_loops import DOT_PRODUCT, MEMORY_LOAD, inner_loops, matching
from kernel_figures import PRODUCTS, Figures
from tables import amd_chips

MOST_ALU_PER_WEIGHT = 2.3
# By the start of a target's name: the wave size and the matrix instruction, less its type.
FAMILIES = {
    "gfx10": (32, "v_(dot2c_f32_{0}|fmac_f32)_dpp"),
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
    return [(code, read_launches(amd_build, code.target)) for code in objects]


@pytest.fixture(scope="module")
def kernels(built):
    return [
        Figures(amd_chips()[code.target], name, code.kernels[name], launch)
        for code, launches in built
        for name, launch in launches.items()
    ]


def of_kinds(kernels, *kinds):
    found = [figures for figures in kernels if figures.launch.kind in kinds]
    assert found
    return found


def offenders(among, is_wrong):
    return ", ".join(
        f"{figures.chip.name} {figures.name}" for figures in among if is_wrong(figures)
    )


def test_every_target_has_what_dispatch_can_choose(built):
    for code, launches in built:
        assert set(code.kernels) == set(launches), code.target


def test_code_object_version_is_5(built):
    assert all(code.versions == {5} for code, _ in built)


def test_wave_and_workgroup_sizes(kernels):
    for figures in kernels:
        metadata, where = figures.kernel.metadata, (figures.chip.name, figures.name)
        assert metadata["wavefront_size"] == family_of(figures.chip.name)[0], where
        assert metadata["max_flat_workgroup_size"] >= figures.launch.threads, where


def test_wmma_kernels_use_the_matrix_instruction(kernels):
    for figures in of_kinds(kernels, "wmma"):
        used = {name for loop in figures.loops for name in matching(PRODUCTS["wmma"], loop.steady)}
        expected = family_of(figures.chip.name)[1].format(
            "bf16" if "bf16" in figures.name else "f16"
        )
        assert len(used) == 1, (figures.chip.name, figures.name)
        assert re.fullmatch(expected, used.pop()), (figures.chip.name, figures.name)


def test_gfx90a_has_no_dot_instruction(kernels):
    """It would flush subnormals, and the compiler makes one of any two fitting products."""

    def has_dot(figures):
        operations = (name for one in figures.kernel.instructions for name in one.operations)
        return figures.chip.name == "gfx90a" and matching(DOT_PRODUCT, operations)

    assert offenders(kernels, has_dot) == ""


def test_inner_loops_load_16_bytes_at_a_time(kernels):
    for figures in of_kinds(kernels, "gemv", "wmma"):
        widths = [
            {re.split("_load_| ", load)[1] for load in matching(MEMORY_LOAD, loop.steady)}
            for loop in figures.loops
        ]
        assert widths, (figures.chip.name, figures.name)
        assert all(w in ({"b128"}, {"dwordx4"}) for w in widths), (figures.chip.name, figures.name)


@pytest.mark.parametrize("field", ["private_segment_fixed_size", "vgpr_spill_count"])
def test_fast_kernels_spill_nothing(kernels, field):
    tuned = re.compile("attend|dense|scan|summarize|recur|convolution|norm|map|append|draw|each")
    hot = [*of_kinds(kernels, "gemv", "wmma"), *(f for f in kernels if tuned.search(f.name))]
    spilling = offenders(hot, lambda f: f.kernel.metadata[field])
    assert not spilling, spilling


def test_lds_is_dynamic_and_fits(kernels):
    assert offenders(kernels, lambda f: f.lds_bytes() != f.launch.lds_bytes) == ""
    most = {"gfx950": 160 << 10}
    assert offenders(kernels, lambda f: f.lds_bytes() > most.get(f.chip.name, 64 << 10)) == ""


def test_as_many_waves_fit_as_the_table_says_on_every_chip_that_shares_the_code(kernels):
    shared = [
        Figures(chip, each.name, each.kernel, each.launch)
        for each in kernels
        for chip in amd_chips().values()
        if each.chip.name in (chip.name, chip.code)
    ]
    assert offenders(shared, lambda f: not f.resident_waves()) == ""
    fast = of_kinds(shared, "gemv", "wmma")
    assert offenders(fast, lambda f: f.resident_waves() < f.launch.resident) == ""


def test_loads_stay_in_flight_across_gemvs_loop(kernels):
    """A step is a unit of each of a lane's rows, and one of the activations."""
    for figures in of_kinds(kernels, "gemv"):
        loop, where = figures.hot_loop, (figures.chip.name, figures.name)
        step = 128 // figures.chip.lanes + 1
        loads = matching(MEMORY_LOAD, loop.whole)
        assert len(loads) == 2 * step, where
        assert loop.loads_in_flight() >= step, where
        assert sum(load.endswith("streaming") for load in loads) == 2 * (step - 1), where


@pytest.mark.parametrize(
    ("chips", "kernel", "operation"),
    [
        ("gfx950", "(gemv_1|wmma_.*)_(mx|nv)fp4", "v_cvt_scalef32_pk_f16_fp4"),
        ("gfx950", "gemv_1_mxfp4_bf16", "v_cvt_scalef32_pk_bf16_fp4"),
        ("gfx950", "gemv_1_fp8", "v_cvt_scalef32_pk_f16_fp8"),
        ("gfx1[12].*|gfx950", "gemv_1_(mx|nv)fp4_bf16", "v_dot2c?_f32_bf16"),
        ("gfx9.*", "gemv_1_int4", "v_and_or_b32"),
    ],
)
def test_chips_use_what_they_have(kernels, chips, kernel, operation):
    chosen = [
        f for f in kernels if re.fullmatch(f"({chips}) rt_({kernel})", f"{f.chip.name} {f.name}")
    ]
    if not chosen:
        pytest.skip("no such kernel is built")
    assert offenders(chosen, lambda f: not matching(operation, f.hot_loop.steady)) == ""


@pytest.fixture(scope="module")
def hot(kernels):
    return hot_ones([each for each in kernels if re.search(HOT_KERNELS, each.name)])


def test_memory_bounds_decoding_and_the_matrix_unit_prompts(hot):
    """One tile of 8-bit weights may wait for memory instead, unless L2 serves it."""
    for figures in hot:
        allowed = {"memory"} if figures.launch.kind == "gemv" else {"matrix unit"}
        allowed |= {"memory"} if figures.name.endswith("int8") else set()
        assert Estimate.of(figures).bound() in allowed, (figures.chip.name, figures.name)


def test_manual_has_the_bounds(hot):
    """Shares move a little with the compiler's version, so only the verdicts are compared."""
    page = (ROOT / "docs/amd.md").read_text()
    verdicts = re.findall(
        r"^\| gfx(?:1100|1151|1201|942|950)(?:[^|]+\|){3}", table(hot), re.MULTILINE
    )
    assert [verdict for verdict in verdicts if verdict not in page] == []


def test_one_token_loop_is_lean(built, kernels):
    costs = {f.chip.name: f.alu_per_weight() for f in kernels if f.name == "rt_gemv_1_int4"}
    assert len(costs) == len(built)
    # gfx90a takes two instructions for each dot product.
    assert costs.pop("gfx90a", 0) <= MOST_ALU_PER_WEIGHT + 0.5
    assert max(costs.values(), default=0) <= MOST_ALU_PER_WEIGHT, costs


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
