"""Reads the code objects that libruntime-amd.so embeds, through LLVM's tools."""

import csv
import re
import shutil
import struct
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

BUNDLE_MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
READELF, OBJDUMP = "llvm-readelf-22", "llvm-objdump-22"


@dataclass(frozen=True)
class Instruction:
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
class CodeObject:
    target: str
    version: int
    kernels: dict[str, Kernel]


def missing_tools() -> list[str]:
    return [tool for tool in (READELF, OBJDUMP) if not shutil.which(tool)]


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def unbundle(library: bytes) -> dict[str, bytes]:
    start = library.index(BUNDLE_MAGIC)
    (count,) = struct.unpack_from("<Q", library, start + len(BUNDLE_MAGIC))
    at = start + len(BUNDLE_MAGIC) + 8
    objects = {}
    for _ in range(count):
        offset, size, name_size = struct.unpack_from("<3Q", library, at)
        at += 24 + name_size
        if target := re.search(r"gfx\w+", library[at - name_size : at].decode()):
            objects[target[0]] = library[start + offset : start + offset + size]
    return objects


def parse_metadata(notes: str) -> dict[str, dict[str, int]]:
    """The numbers that the notes' YAML gives for each kernel."""
    kernels = {}
    for entry in re.split(r"^  - ", notes, flags=re.MULTILINE)[1:]:
        fields = dict(re.findall(r"^(?: {4})?\.(\w+): +(\S+)$", entry, re.MULTILINE))
        if "name" in fields:
            kernels[fields["name"]] = {key: int(n) for key, n in fields.items() if n.isdigit()}
    return kernels


def parse_disassembly(text: str) -> dict[str, list[Instruction]]:
    functions: dict[str, list[Instruction]] = {}
    start, body = 0, list[Instruction]()
    for line in text.splitlines():
        if label := re.fullmatch(r"([0-9a-f]+) <(\w+)>:", line):
            start, body = int(label[1], 16), functions.setdefault(label[2], [])
        elif found := re.fullmatch(r"\t(.*?)// (\w+):.*?(<\w+(?:\+(\w+))?>)?", line):
            operations = tuple(part.split()[0] for part in found[1].split("::"))
            target = start + int(found[4] or "0", 16) if found[3] else None
            body.append(Instruction(int(found[2], 16), operations, target))
    return functions


def read_code_object(target: str, elf: bytes) -> CodeObject:
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(elf)
        metadata = parse_metadata(output_of(READELF, "--notes", file.name))
        code = parse_disassembly(output_of(OBJDUMP, "--disassemble", file.name))
    version = elf[8] + 2  # EI_ABIVERSION counts from code object version 2.
    kernels = {name: Kernel(fields, code[name]) for name, fields in metadata.items()}
    return CodeObject(target, version, kernels)


def read_code_objects(build: Path) -> list[CodeObject]:
    objects = unbundle((build / "lib/libruntime-amd.so").read_bytes())
    return [read_code_object(target, objects[target]) for target in sorted(objects)]


def read_launches(build: Path, lanes: int) -> dict[str, Launch]:
    """Every kernel that dispatch can choose, by name."""
    listed = csv.DictReader(output_of(build / "tools/amd/list-kernels", str(lanes)).splitlines())
    return {
        row["name"]: Launch(row["family"], *(int(row[n]) for n in ("threads", "lds_bytes")))
        for row in listed
    }
