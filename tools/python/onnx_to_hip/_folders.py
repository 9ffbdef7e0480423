"""Folders that several runs may write at once, and that a killed run may have left unfinished."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

STAGING = ".unfinished"


@contextmanager
def locked(folder: Path, *, wait: bool = True) -> Iterator[int]:
    """Gives its descriptor."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def own_folder(folder: Path) -> Iterator[None]:
    """Makes and locks it. Folders that it made are removed again if they stay empty."""
    with ExitStack() as lock:
        while True:
            made = [path for path in (folder, *folder.parents) if not os.path.lexists(path)]
            folder.mkdir(parents=True, exist_ok=True)
            with suppress(FileNotFoundError):  # Another run may have removed it meanwhile.
                if os.path.samestat(os.fstat(lock.enter_context(locked(folder))), folder.stat()):
                    break
        try:
            yield
        finally:
            with suppress(OSError):
                for path in made:
                    path.rmdir()


def remove_staging(folder: Path) -> None:
    """The folder must be locked."""
    shutil.rmtree(folder / STAGING, ignore_errors=True)
