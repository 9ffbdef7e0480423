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
    LENT_PRODUCT,
    MATRIX_PRODUCT,
    VECTOR_ALU,
    Loop,
    inner_loops,
    matching,
)
from tables import Chip, amd_chips

# GEMV has dot products, or else decodes into float16 for single ones.
PRODUCTS = {
    "gemv": rf"{DOT_PRODUCT}|v_fma_mix_f32|v_pk_\w+_f16",
    "wmma": f"{MATRIX_PRODUCT}|{LENT_PRODUCT}",
}
SIMDS = 4  # That share one LDS: those of CDNA's compute unit, or of RDNA's workgroup processor.


@dataclass
class Figures:
    chip: Chip
    name: str
    kernel: Kernel
    launch: Launch

    @cached_property
    def loops(self) -> list[Loop]:
        return inner_loops(self.kernel.instructions, PRODUCTS[self.launch.kind])

    @cached_property
    def hot_loop(self) -> Loop:
        """WMMA's is that of a full tile. GEMV's has no branch, unlike those for a row's end, and is
        the shortest where each kind of zero point has its own."""
        if self.launch.kind == "wmma":
            return max(self.loops, key=lambda loop: len(matching(PRODUCTS["wmma"], loop.steady)))
        return min(self.loops, key=lambda loop: (loop.blocks, len(loop.whole)))

    def alu_per_weight(self) -> float:
        """For each lane, apart from a tile's products."""
        vector = matching(VECTOR_ALU, self.hot_loop.steady)
        products = matching(PRODUCTS["wmma"], vector) if self.launch.kind == "wmma" else []
        return (len(vector) - len(products)) * self.chip.lanes / self.launch.trip_weights

    def lds_bytes(self) -> int:
        return self.launch.lds_bytes + self.kernel.metadata["group_segment_fixed_size"]

    def waves_by_registers(self) -> int:
        chip, used = self.chip, self.kernel.metadata
        granule = chip.registers // 64
        # Only CDNA's waves share scalar registers, 800 of them.
        slots = min(8, 800 // used["sgpr_count"]) if chip.is_cdna else 16
        return min(slots, chip.registers // granule // math.ceil(used["vgpr_count"] / granule))

    def resident_waves(self) -> int:
        """In a compute unit, given that only whole workgroups fit."""
        waves = self.launch.threads // self.chip.lanes
        by_lds = self.chip.lds_bytes // max(self.lds_bytes(), 1)
        return min(by_lds, self.waves_by_registers() * SIMDS // waves) * waves

    def cells(self) -> dict[str, object]:
        used, is_fast = self.kernel.metadata, self.launch.kind in PRODUCTS
        return {
            "Target": self.chip.name,
            "Kernel": self.name.removeprefix("rt_"),
            "VALU per weight": f"{self.alu_per_weight():.2f}" if is_fast else "",
            "Loads in flight": self.hot_loop.loads_in_flight()
            if self.launch.kind == "gemv"
            else "",
            "VGPRs": used["vgpr_count"],
            "SGPRs": used["sgpr_count"],
            "SGPR spills": used["sgpr_spill_count"],
            "Scratch": used["private_segment_fixed_size"],
            "LDS": self.lds_bytes(),
            "Occupancy": f"{self.resident_waves() / SIMDS:g}",
        }


def read_figures(build: Path, wanted: re.Pattern[str]) -> list[Figures]:
    return [
        Figures(amd_chips()[code.target], name, code.kernels[name], launch)
        for code in read_code_objects(build, wanted)
        for name, launch in read_launches(build, code.target).items()
        if wanted.search(name)
    ]


def markdown(rows: list[dict[str, object]], text_columns: int) -> str:
    rule = "|" + "---|" * text_columns + "--:|" * (len(rows[0]) - text_columns)
    lines = [f"| {' | '.join(map(str, cells))} |" for cells in (rows[0], *map(dict.values, rows))]
    return "\n".join([lines[0], rule, *lines[1:]])


def figures_from_arguments(description: str | None, kernels: str) -> list[Figures]:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--build", type=Path, default=Path("build"), help="the build's folder")
    parser.add_argument(
        "--kernels", type=re.compile, default=kernels, help="only names that match this"
    )
    args = parser.parse_args()
    if missing := missing_tools():
        sys.exit(f"{parser.prog}: cannot find {' or '.join(missing)}")
    try:
        found = read_figures(args.build, args.kernels)
    except OSError as error:
        sys.exit(f"{parser.prog}: the amd back end is not built: {error}")
    if not found:
        sys.exit(f"{parser.prog}: no kernel's name matches {args.kernels.pattern}")
    return found


if __name__ == "__main__":
    print(markdown([each.cells() for each in figures_from_arguments(__doc__, "")], 2))
