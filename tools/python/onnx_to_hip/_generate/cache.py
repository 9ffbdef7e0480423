"""The cache of compiled models, which has one entry for each export's folder."""

import hashlib
import json
import os
import platform
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .. import __version__
from .._folders import locked
from .._native_files import COMPILER
from .export import Export


def identity(path: Path) -> str | None:
    """Copying can keep a file's size, inode and modification time, but not its change time."""
    with suppress(OSError, ValueError):
        facts = path.stat()
        times = f"{facts.st_mtime_ns} {facts.st_ctime_ns}"
        return f"{path.resolve()} {facts.st_size} {facts.st_ino} {times}"
    return None


def fingerprint(export: Export, layout: str | None) -> dict[str, object]:
    """All that decides what the compiler writes, but for itself, the data files and the place."""
    return {
        "version": __version__,
        "machine": platform.machine(),
        "model": identity(export.model),
        "layout": layout,
        "providers": export.providers,
    }


def cache_root() -> Path:
    base = Path(os.environ.get("XDG_CACHE_HOME", ""))
    try:
        return (base if base.is_absolute() else Path.home() / ".cache") / "onnx-to-hip"
    except RuntimeError:
        raise OSError("neither XDG_CACHE_HOME nor HOME is set") from None


class Entry:
    """A model.so, and a record of what it was made from. Use it only while it is locked."""

    def __init__(self, export_folder: Path, fingerprint: dict[str, object]) -> None:
        name = hashlib.sha256(os.fsencode(export_folder.resolve())).hexdigest()[:16]
        self.folder = Path(os.path.realpath(cache_root() / name))
        self.library = self.folder / "model.so"
        self._record = self.folder / "record.json"
        # A model.so names its data files relative to itself.
        self._key = {**fingerprint, "place": str(self.folder)}
        self._compiler = identity(COMPILER)

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if os.statvfs(self.folder).f_flag & os.ST_NOEXEC:
            raise OSError(f"{self.folder} is on a file system that runs no code")
        with locked(self.folder):
            yield

    def notes_if_current(self) -> list[str] | None:
        """None if the entry is absent, stale or damaged."""
        with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
            record = json.loads(self._record.read_bytes())
            if (
                record["key"] == self._key
                and self._compiler in (None, record["compiler"])
                and all(identity(Path(file)) == was for file, was in record["data"].items())
                and record["sha256"] == self._digest()
            ):
                return list(record["notes"])
        return None

    def remove_debris(self) -> None:
        """The entry's two files stay until they are replaced, in case the compiler fails."""
        for path in self.folder.iterdir():
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            elif path.is_symlink() or path not in (self.library, self._record):
                path.unlink()

    def record(self, notes: list[str], data: dict[str, str | None]) -> None:
        made = {"data": data, "compiler": self._compiler, "sha256": self._digest(), "notes": notes}
        self._record.write_text(json.dumps({"key": self._key, **made}, indent=2))

    def _digest(self) -> str:
        with self.library.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
