"""What the shared libraries show to the dynamic loader."""

import re
import subprocess
from fnmatch import fnmatchcase

import pytest

from conftest import ROOT


def exported(library):
    symbols = subprocess.check_output(["nm", "--dynamic", "--defined-only", library], text=True)
    # The names of versions are listed too, as absolute symbols.
    return set(re.findall(r"^\w+ [^A] ([^@\s]+)", symbols, re.MULTILINE))


def listed(version_script):
    sections = re.findall(r"global:(.*?)(?:local:|})", version_script.read_text(), re.DOTALL)
    return re.findall(r"[\w*]+", " ".join(sections))


def assert_exports_just(library, patterns):
    names = exported(library)
    assert [n for n in names if not any(fnmatchcase(n, pattern) for pattern in patterns)] == []
    assert [p for p in patterns if not any(fnmatchcase(name, p) for name in names)] == []


def test_libruntime_exports_its_version_script(tools):
    assert_exports_just(tools.bin / "../lib/libruntime.so", listed(ROOT / "runtime/libruntime.map"))


def test_back_ends_export_their_version_script(tools):
    libraries = list((tools.bin / "../lib").glob("libruntime-*.so"))
    if not libraries:
        pytest.skip("no loadable back end is built")
    for library in libraries:
        assert_exports_just(library, listed(ROOT / "runtime/backends/gpu/backend.map"))


def test_amd_back_end_is_tied_to_no_hip_version(amd_build):
    library = amd_build / "lib/libruntime-amd.so"
    headers = subprocess.check_output(["objdump", "--private-headers", library], text=True)
    needed = re.findall(r"NEEDED +(\S+)", headers)
    assert "libc.so.6" in needed
    assert [name for name in needed if re.search("amd|hip|hsa", name)] == []
