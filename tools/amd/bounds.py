"""Estimate what bounds each hot kernel on each AMD card, and print that as a Markdown table.

It counts the instructions of a kernel's loop, and divides by the rates that AMD publishes. Nothing
is timed. docs/amd.md explains the figures."""

import re
import sys
from dataclasses import dataclass

from inner_loops import LDS_LOAD, LDS_STORE, VECTOR_ALU, matching
from kernel_figures import PRODUCTS, SIMDS, Figures, figures_from_arguments, markdown

HOT_KERNELS = r"rt_(gemv|wmma)_\d+_(int4|mxfp4|int8)$"


@dataclass(frozen=True)
class Card:
    name: str
    units: int  # CDNA's compute units, or RDNA's workgroup processors.
    gigahertz: float  # At its peak.
    gigabytes_per_second: float
    lds_bytes_per_cycle: int  # Of one unit.


CARDS = {
    "gfx1030": Card("RX 6900 XT", 40, 2.25, 512, 256),
    "gfx1100": Card("RX 7900 XTX", 48, 2.5, 960, 256),
    "gfx1151": Card("Radeon 8060S", 20, 2.9, 256, 256),
    "gfx1201": Card("RX 9070 XT", 32, 2.97, 640, 256),
    "gfx90a": Card("MI210", 104, 1.7, 1638, 128),
    "gfx942": Card("MI300X", 304, 2.1, 5300, 128),
    "gfx950": Card("MI355X", 256, 2.4, 8000, 256),
}


def bits_per_weight(name: str) -> float:
    """With a 16-bit scale for every 32 integers, and one byte for a block of FP4."""
    scales = {"mxfp4": 8 / 32, "nvfp4": 8 / 16, "fp8": 0.0}
    codes = 8 if re.search("int8|fp8", name) else 4
    return codes + next((bits for key, bits in scales.items() if key in name), 16 / 32)


def lds_bytes_per_lane(operation: str) -> int:
    """A narrow access takes a whole bank. Some instructions have two addresses."""
    bits = re.search(r"_[biu](\d+)", operation)
    assert bits, operation
    return max(4, int(bits[1]) // 8) * (2 if re.search("read2|write2|_2addr", operation) else 1)


@dataclass(frozen=True)
class Estimate:
    """The cycles of a compute unit that each resource needs for one wave's trip."""

    figures: Figures
    memory: float
    matrix: float
    lds: float
    unpacking: float

    @classmethod
    def of(cls, figures: Figures) -> "Estimate":
        chip, launch, card = figures.chip, figures.launch, CARDS[figures.chip.name]
        loop = figures.hot_loop.steady
        bytes_per_cycle = card.gigabytes_per_second / card.gigahertz / card.units
        vector = matching(VECTOR_ALU, loop)
        # CDNA's matrix unit works beside the vector one, which only has to issue to it.
        if launch.kind == "wmma" and not chip.is_cdna:
            vector = [name for name in vector if not re.match(PRODUCTS["wmma"], name)]
        lds = sum(map(lds_bytes_per_lane, matching(f"{LDS_LOAD}|{LDS_STORE}", loop)))
        flops = 2 * launch.trip_weights * launch.rows if launch.kind == "wmma" else 0
        return cls(
            figures,
            memory=launch.trip_weights * bits_per_weight(figures.name) / 8 / bytes_per_cycle,
            matrix=flops / chip.flops,
            lds=lds * chip.lanes / card.lds_bytes_per_cycle,
            unpacking=len(vector) * (4 if chip.is_cdna else 1) / SIMDS,
        )

    def costs(self) -> dict[str, float]:
        return {
            "memory": self.memory,
            "matrix unit": self.matrix,
            "LDS": self.lds,
            "unpacking": self.unpacking,
        }

    def cycles(self) -> float:
        """RDNA's products and its unpacking take turns on the same ALUs."""
        shared = 0 if self.figures.chip.is_cdna else self.matrix + self.unpacking
        return max(shared, *self.costs().values())

    def bound(self) -> str:
        costs = self.costs()
        return max(costs, key=costs.__getitem__)

    def cells(self) -> dict[str, object]:
        target = self.figures.chip.name
        shares = {
            name[0].upper() + name[1:]: f"{cost / self.cycles():.0%}" if cost else ""
            for name, cost in self.costs().items()
        }
        return {
            "Card": f"{target}, {CARDS[target].name}",
            "Kernel": self.figures.name.removeprefix("rt_"),
            "Bound by": self.bound(),
            **shares,
        }


def hot_ones(kernels: list[Figures]) -> list[Figures]:
    """Each card's kernels for decoding and for prompts: GEMV, and the largest tile."""
    fast = [each for each in kernels if each.chip.name in CARDS and each.launch.kind in PRODUCTS]
    fast.sort(key=lambda each: (list(CARDS).index(each.chip.name), each.launch.rows))
    largest = {each.chip: each.launch.rows for each in fast}
    return [each for each in fast if each.launch.rows in (1, largest[each.chip])]


def table(kernels: list[Figures]) -> str:
    rows = [Estimate.of(each).cells() for each in hot_ones(kernels)]
    return markdown(rows, 3) if rows else ""


if __name__ == "__main__":
    printed = table(figures_from_arguments(__doc__, HOT_KERNELS))
    if not printed:
        sys.exit(f"bounds.py: it has rates only for the fast kernels of {', '.join(CARDS)}")
    print(printed)
