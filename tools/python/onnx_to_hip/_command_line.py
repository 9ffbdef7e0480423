"""What the package's tools share: arguments, usage errors and the exit status."""

import argparse
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

from . import __version__, _messages
from ._errors import Error
from ._interrupts import STOP_SIGNALS, on_stop_signals, stops_as_interrupts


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


def name_argument(text: str) -> str:
    """Path("") would be the current folder."""
    if not text:
        raise argparse.ArgumentTypeError("the path is empty")
    return text


def path_argument(text: str) -> Path:
    return Path(name_argument(text))


def number_argument(
    kind: Callable[[str], float], expected: str, fits: Callable[[float], bool]
) -> Callable[[str], float]:
    def parse(text: str) -> float:
        with suppress(ValueError):
            if fits(value := kind(text)):
                return value
        raise argparse.ArgumentTypeError(f"found '{text}', expected {expected}")

    return parse


def whole_number_from(least: int) -> Callable[[str], float]:
    return number_argument(int, f"a whole number from {least}", lambda count: count >= least)


def text_argument(argument: str) -> str:
    """Bytes that the locale cannot decode arrive as surrogates, and may still be UTF-8."""
    with suppress(UnicodeError):
        return argument.encode(errors="surrogateescape").decode()
    raise argparse.ArgumentTypeError(f"found {os.fsencode(argument)[:40]!r}, expected UTF-8")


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


@contextmanager
def ends_at_once_if_stopped() -> Iterator[None]:
    """For a long call into libruntime, in which Python runs no handler. Nothing is cleaned up."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    program = _messages.program.get()

    def watch() -> None:
        while number := os.read(reader, 1):
            if number[0] in STOP_SIGNALS:
                _messages.program.set(program)
                _messages.say(f"error: {describe(KeyboardInterrupt())}")
                os._exit(1)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    earlier = signal.set_wakeup_fd(writer)
    try:
        with on_stop_signals(lambda *_: None):
            yield
    finally:
        signal.set_wakeup_fd(earlier)
        os.close(writer)
        watcher.join()
        os.close(reader)


def exit_status(program: str, job: Callable[[], None]) -> int:
    """Runs the job. Any failure becomes one message and status 1."""
    _messages.program.set(program)
    status = 0
    try:
        # SystemExit follows --help and --version.
        with stops_as_interrupts(), suppress(SystemExit):
            job()
    except BaseException as failure:  # A panic in a Rust library is no Exception.
        _messages.say(f"error: {describe(failure)}")
        status = 1
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:  # Python would try again at exit, complain and end with status 120.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    return status
