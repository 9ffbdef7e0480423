"""What the package's tools share: usage errors, messages and the exit status."""

import argparse
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from . import __version__
from ._errors import Error


class Parser(argparse.ArgumentParser):
    """Has --version, and raises usage errors instead of exiting with status 2."""

    def __init__(self, program: str, description: str, examples: str) -> None:
        layout = argparse.RawDescriptionHelpFormatter
        super().__init__(
            program, None, description, examples, formatter_class=layout, allow_abbrev=False
        )
        self.add_argument("--version", action="version", version=f"{program} {__version__}")

    def error(self, message: str) -> NoReturn:
        raise Error(f"{message}; see --help")


def path_argument(text: str) -> Path:
    """Path("") would be the current folder."""
    if not text:
        raise argparse.ArgumentTypeError("the path is empty")
    return Path(text)


def printable(text: str) -> str:
    """Names come from files, and may hold line breaks or terminal escapes."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def say(program: str, text: str) -> None:
    """Writes to stderr, if it can."""
    shown = "\n".join(map(printable, text.split("\n")))
    if sys.stderr:
        with suppress(OSError):
            print(f"{program}: {shown}", file=sys.stderr, flush=True)


def describe(failure: BaseException) -> str:
    match failure:
        case Error():
            return str(failure)
        case KeyboardInterrupt():
            return "interrupted"
        case MemoryError():
            return "out of memory"
        case ModuleNotFoundError():
            return f"{sys.executable} lacks {failure.name}; install it with pip"
        case OSError():
            return f"{failure.filename}: {failure.strerror}" if failure.filename else str(failure)
    return f"unexpected {type(failure).__name__}: {failure}"


def exit_status(program: str, job: Callable[[], None]) -> int:
    """Runs the job. Any failure becomes one message and status 1."""
    status = 0
    try:
        with suppress(SystemExit):  # After --help or --version.
            job()
    except BaseException as failure:  # A panic in a Rust library is no Exception.
        say(program, f"error: {describe(failure)}")
        status = 1
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:  # Python would try again at exit, complain and end with status 120.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    return status
