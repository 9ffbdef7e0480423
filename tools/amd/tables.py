"""Reads the rows of runtime/tables/*.def."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

TABLES = Path(__file__).resolve().parents[2] / "runtime/tables"


def read_table(name: str, macro: str) -> list[list[str]]:
    """The cells of each row that takes one line. A string loses its quotes."""
    rows = re.findall(
        rf"^ *(?:{macro})\((.*)\)", (TABLES / f"{name}.def").read_text(), re.MULTILINE
    )
    return [[cell.strip(' "') for cell in re.findall(r' *"[^"]*"|[^,]+', row)] for row in rows]


@dataclass(frozen=True)
class Chip:
    name: str
    family: str
    code: str  # The chip whose machine code it runs by default.
    lds_bytes: int  # Of a compute unit, which on RDNA is a workgroup processor.
    registers: int  # Of one SIMD, for each lane.
    flops: int  # Of a compute unit in a cycle.

    @property
    def is_cdna(self) -> bool:
        return self.family.startswith("cdna")

    @property
    def lanes(self) -> int:
        return 64 if self.is_cdna else 32


@cache
def amd_chips() -> dict[str, Chip]:
    chips = {}
    for name, family, code, _, lds_kib, registers, flops, *_ in read_table("targets", "TARGET"):
        lds_bytes = int(lds_kib) << (10 if family.startswith("cdna") else 11)
        if name.startswith("gfx"):
            chips[name] = Chip(name, family, code, lds_bytes, int(registers), int(flops))
    return chips
