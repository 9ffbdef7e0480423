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
    """Makes and locks it. One that was made here is removed again if it stays empty."""
    with ExitStack() as lock:
        while True:
            is_new = not os.path.lexists(folder)
            folder.mkdir(parents=True, exist_ok=True)
            with suppress(FileNotFoundError):  # Another run may have removed it meanwhile.
                if os.path.samestat(os.fstat(lock.enter_context(locked(folder))), folder.stat()):
                    break
        try:
            yield
        finally:
            if is_new:
                with suppress(OSError):
                    folder.rmdir()


def remove_staging(folder: Path) -> None:
    """The folder must be locked."""
    shutil.rmtree(folder / STAGING, ignore_errors=True)
