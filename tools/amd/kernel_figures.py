"""Print the registers, LDS, occupancy and inner-loop cost of each AMD kernel as a Markdown table.

The figures are read from the built code objects. docs/development.md explains them."""

import argparse
import math
import re
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from code_objects import Kernel, Launch, missing_tools, read_code_objects, read_launches
from inner_loops import (
    DOT_PRODUCT,
    MATRIX_PRODUCT,
    MEMORY_LOAD,
    MIXED_PRODUCT,
    PAIR_ARITHMETIC,
    VECTOR_ALU,
    Loop,
    inner_loops,
    matching,
)
from tables import read_table

PRODUCTS = {"gemv": f"{DOT_PRODUCT}|{MIXED_PRODUCT}", "wmma": MATRIX_PRODUCT}
# With float zero points or bfloat16, a dot product in the loop does not stand for two weights.
COUNTED = re.compile(r"rt_gemv_1_(int4|int4_packed_zp|mxfp4|nvfp4|fp8)")
WEIGHTS_PER_LOAD = 32
SIMDS = 4  # That share one LDS: those of CDNA's compute unit, or of RDNA's workgroup processor.


@dataclass(frozen=True)
class Chip:
    lanes: int
    wave_slots: int  # Of one SIMD, like the registers.
    registers: int
    register_granule: int
    lds_bytes: int


def chip_of(target: str) -> Chip:
    """One that targets.def lacks is taken as a small RDNA chip."""
    row = next((row for row in read_table("targets", "TARGET") if row[0] == target), None)
    lanes, lds_kib, registers = map(int, row[2:5]) if row else (32, 64, 1024)
    if lanes == 64:
        return Chip(lanes, 8, registers, registers // 64, lds_kib << 10)
    return Chip(lanes, 16, registers, registers // 64, 2 * lds_kib << 10)


@dataclass
class Figures:
    target: str
    name: str
    kernel: Kernel
    launch: Launch

    @cached_property
    def loops(self) -> list[Loop]:
        widens = self.launch.family == "gemv" and self.name.endswith("_bf16")
        product = PAIR_ARITHMETIC if widens else PRODUCTS[self.launch.family]
        return inner_loops(self.kernel.instructions, product)

    def alu_per_weight(self) -> float:
        """In a GEMV's whole usual loop, which is shorter than the one for a spilled h."""
        loop = min(self.loops, key=lambda loop: len(loop.whole))
        dots, mixed = (len(matching(one, loop.whole)) for one in (DOT_PRODUCT, MIXED_PRODUCT))
        weights = 2 * dots or mixed
        if weights > WEIGHTS_PER_LOAD * len(matching(MEMORY_LOAD, loop.whole)):
            raise ValueError(f"{self.name} has more dot products than its loads have weights for")
        return len(matching(VECTOR_ALU, loop.whole)) / weights

    def lds_bytes(self) -> int:
        return self.launch.lds_bytes + self.kernel.metadata["group_segment_fixed_size"]

    def waves_by_registers(self) -> int:
        chip, used = chip_of(self.target), self.kernel.metadata
        granules = math.ceil(used["vgpr_count"] / chip.register_granule)
        # Only CDNA's waves share scalar registers, 800 of them.
        by_scalars = 800 // used["sgpr_count"] if chip.lanes == 64 else chip.wave_slots
        return min(chip.wave_slots, by_scalars, chip.registers // chip.register_granule // granules)

    def occupancy(self) -> float:
        """Waves on a SIMD, given that only whole workgroups fit."""
        chip = chip_of(self.target)
        waves = self.launch.threads // chip.lanes
        by_lds = chip.lds_bytes // max(self.lds_bytes(), 1)
        return min(by_lds, self.waves_by_registers() * SIMDS // waves) * waves / SIMDS

    def cells(self) -> dict[str, object]:
        used = self.kernel.metadata
        counted = COUNTED.fullmatch(self.name)
        return {
            "Target": self.target,
            "Kernel": self.name.removeprefix("rt_"),
            "VALU per weight": f"{self.alu_per_weight():.2f}" if counted else "",
            "VGPRs": used["vgpr_count"],
            "SGPRs": used["sgpr_count"],
            "SGPR spills": used["sgpr_spill_count"],
            "Scratch": used["private_segment_fixed_size"],
            "LDS": self.lds_bytes(),
            "Occupancy": f"{self.occupancy():g}",
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"), help="the build's folder")
    parser.add_argument("--kernels", type=re.compile, default="", help="only names that match this")
    args = parser.parse_args()
    if missing := missing_tools():
        sys.exit(f"kernel_figures: cannot find {' or '.join(missing)}")
    try:
        rows = [
            Figures(code.target, name, code.kernels[name], launch).cells()
            for code in read_code_objects(args.build, args.kernels)
            for name, launch in read_launches(args.build, chip_of(code.target).lanes).items()
            if args.kernels.search(name)
        ]
    except OSError as error:
        sys.exit(f"kernel_figures: the amd back end is not built: {error}")
    if not rows:
        sys.exit(f"kernel_figures: no kernel's name matches {args.kernels.pattern}")
    print("|", " | ".join(rows[0]), "|")
    print("|---|---|" + "--:|" * (len(rows[0]) - 2))
    for row in rows:
        print("|", " | ".join(map(str, row.values())), "|")


if __name__ == "__main__":
    main()
