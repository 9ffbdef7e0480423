"""Reads the code objects that libruntime-amd.so embeds, through LLVM's tools."""

import csv
import re
import shutil
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

from tables import amd_chips

CODE_FOLDER = "runtime/backends/amd"
READELF, OBJDUMP = "llvm-readelf-22", "llvm-objdump-22"
FUNCTION_START = re.compile(r"^([0-9a-f]+) <(\w+)>:$", re.MULTILINE)
# The operation, its operands, the address, and a branch's label with its offset.
INSTRUCTION = re.compile(r"^\t(\w+)([^/\n]*)// (\w+):[^<\n]*(<\w+(?:\+(\w+))?>$)?", re.MULTILINE)


class Instruction(NamedTuple):
    address: int
    operations: tuple[str, ...]  # RDNA packs two into a v_dual instruction.
    target: int | None  # Of a branch.


@dataclass(frozen=True)
class Launch:
    """What the host code asks for. Only the matmuls have a kind, and the last three."""

    kind: str
    threads: int
    lds_bytes: int
    rows: int
    resident: int
    trip_weights: int  # That a wave takes on in one trip through its loop.


@dataclass
class Kernel:
    metadata: dict[str, int]
    instructions: list[Instruction]


@dataclass
class TargetCode:
    target: str
    versions: set[int]  # Of its code objects.
    kernels: dict[str, Kernel]


def missing_tools() -> list[str]:
    return [tool for tool in (READELF, OBJDUMP) if not shutil.which(tool)]


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def list_modules(build: Path) -> dict[str, list[Path]]:
    """Each target's code objects, in the order in which the library embeds them."""
    folder = build / CODE_FOLDER
    modules: dict[str, list[Path]] = {}
    for target, name in re.findall(r"MODULE\((\w+), (\w+)\)", (folder / "modules.def").read_text()):
        modules.setdefault(target, []).append(folder / f"{target}-{name}.code")
    return modules


def parse_metadata(notes: str) -> dict[str, dict[str, int]]:
    """The numbers that the notes' YAML gives for each kernel."""
    kernels = {}
    for entry in re.split(r"^  - ", notes, flags=re.MULTILINE)[1:]:
        fields = dict(re.findall(r"^(?: {4})?\.(\w+): +(\S+)$", entry, re.MULTILINE))
        if "name" in fields:
            kernels[fields["name"]] = {key: int(n) for key, n in fields.items() if n.isdigit()}
    return kernels


@cache
def operations_of(first: str, second: str) -> tuple[str, ...]:
    """Millions of instructions share a few hundred of these."""
    return (first, second) if second else (first,)


def with_details(operation: str, operands: str) -> str:
    """A wait for loads from memory becomes "await N", for the N that may stay in flight. A load
    that passes the caches by ends in " streaming"."""
    if operation.startswith("s_wait"):
        if operation == "s_wait_loadcnt":
            return f"await {int(operands, 0)}"
        if operation == "s_wait_loadcnt_dscnt":
            return f"await {int(operands, 0) >> 8}"
        if count := re.search(r"vmcnt\((\d+)\)", operands):
            return f"await {count[1]}"
    elif operation.startswith("global_load") and re.search(r" (slc|nt|th)\b", operands):
        return f"{operation} streaming"
    return operation


def parse_function(start: int, text: str) -> list[Instruction]:
    """A branch that is too far for one instruction adds a constant to the program counter."""
    code = []
    base = far = 0  # No code lies at address 0.
    for first, operands, address, label, offset in INSTRUCTION.findall(text):
        at, target = int(address, 16), start + int(offset or "0", 16) if label else None
        if first == "s_getpc_b64":
            base = at + 4
        elif base and first in ("s_add_u32", "s_add_co_u32"):
            base, far = 0, (base + int(operands.split()[-1], 0)) % 2**32
        elif first == "s_setpc_b64" and far:
            first, target, far = "s_branch", far, 0
        second = operands.partition(":: ")[2].partition(" ")[0]
        code.append(Instruction(at, operations_of(with_details(first, operands), second), target))
    return code


def parse_disassembly(text: str) -> dict[str, list[Instruction]]:
    _, *parts = FUNCTION_START.split(text)
    return {
        name: parse_function(int(start, 16), body)
        for start, name, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True)
    }


def read_kernels(elf: Path, wanted: re.Pattern[str]) -> dict[str, Kernel]:
    metadata = parse_metadata(output_of(READELF, "--notes", elf))
    names = [name for name in metadata if wanted.search(name)]
    option = f"--disassemble-symbols={','.join(names)}"
    code = parse_disassembly(output_of(OBJDUMP, option, elf)) if names else {}
    return {name: Kernel(fields, code.get(name, [])) for name, fields in metadata.items()}


def read_code_objects(build: Path, wanted: re.Pattern[str]) -> list[TargetCode]:
    """Only the wanted kernels have their instructions read, which is slow."""
    targets = []
    for target, modules in list_modules(build).items():
        versions = {elf.read_bytes()[8] + 2 for elf in modules}  # EI_ABIVERSION counts from 2.
        kernels = {n: kernel for elf in modules for n, kernel in read_kernels(elf, wanted).items()}
        targets.append(TargetCode(target, versions, kernels))
    return targets


def read_launches(build: Path, target: str) -> dict[str, Launch]:
    """Every kernel that dispatch can choose, by name."""
    listed = output_of(build / "tools/amd/list-kernels", amd_chips()[target].family)
    _, *rows = csv.reader(listed.splitlines())
    return {name: Launch(kind, *map(int, numbers)) for name, kind, *numbers in rows}
