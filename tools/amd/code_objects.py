"""Reads the code objects that libruntime-amd.so embeds, through LLVM's tools."""

import csv
import re
import shutil
import struct
import subprocess
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

BUNDLE_MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
READELF, OBJDUMP = "llvm-readelf-22", "llvm-objdump-22"
FUNCTION_START = re.compile(r"^([0-9a-f]+) <(\w+)>:$", re.MULTILINE)
# The operation, a dual instruction's second one, the address, and a branch's label with its offset.
INSTRUCTION = re.compile(
    r"^\t(\w+)[^:/\n]*(?::: (\w+))?[^/\n]*// (\w+):[^<\n]*(<\w+(?:\+(\w+))?>$)?", re.MULTILINE
)


class Instruction(NamedTuple):
    address: int
    operations: tuple[str, ...]  # RDNA packs two into a v_dual instruction.
    target: int | None  # Of a branch.


@dataclass(frozen=True)
class Launch:
    """What the host code asks for. Only the matmuls have a family."""

    family: str
    threads: int
    lds_bytes: int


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


def unbundle(library: bytes) -> dict[str, list[bytes]]:
    """Each target's code objects, one from each module."""
    objects: dict[str, list[bytes]] = {}
    for bundle in re.finditer(BUNDLE_MAGIC, library):
        (count,) = struct.unpack_from("<Q", library, bundle.end())
        at = bundle.end() + 8
        for _ in range(count):
            offset, size, name_size = struct.unpack_from("<3Q", library, at)
            at += 24 + name_size
            if target := re.search(r"gfx\w+", library[at - name_size : at].decode()):
                start = bundle.start() + offset
                objects.setdefault(target[0], []).append(library[start : start + size])
    return objects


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


def parse_function(start: int, text: str) -> list[Instruction]:
    return [
        Instruction(
            int(address, 16),
            operations_of(first, second),
            start + int(offset or "0", 16) if label else None,
        )
        for first, second, address, label, offset in INSTRUCTION.findall(text)
    ]


def parse_disassembly(text: str) -> dict[str, list[Instruction]]:
    _, *parts = FUNCTION_START.split(text)
    return {
        name: parse_function(int(start, 16), body)
        for start, name, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True)
    }


def read_kernels(elf: bytes, wanted: re.Pattern[str]) -> dict[str, Kernel]:
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(elf)
        metadata = parse_metadata(output_of(READELF, "--notes", file.name))
        names = [name for name in metadata if wanted.search(name)]
        option = f"--disassemble-symbols={','.join(names)}"
        code = parse_disassembly(output_of(OBJDUMP, option, file.name)) if names else {}
    return {name: Kernel(fields, code.get(name, [])) for name, fields in metadata.items()}


def read_code_objects(build: Path, wanted: re.Pattern[str]) -> list[TargetCode]:
    """Only the wanted kernels have their instructions read, which is slow."""
    targets = []
    for target, modules in sorted(unbundle((build / "lib/libruntime-amd.so").read_bytes()).items()):
        versions = {elf[8] + 2 for elf in modules}  # EI_ABIVERSION counts from version 2.
        kernels = {n: kernel for elf in modules for n, kernel in read_kernels(elf, wanted).items()}
        targets.append(TargetCode(target, versions, kernels))
    return targets


def read_launches(build: Path, lanes: int) -> dict[str, Launch]:
    """Every kernel that dispatch can choose, by name."""
    listed = csv.DictReader(output_of(build / "tools/amd/list-kernels", str(lanes)).splitlines())
    return {
        row["name"]: Launch(row["family"], *(int(row[n]) for n in ("threads", "lds_bytes")))
        for row in listed
    }
