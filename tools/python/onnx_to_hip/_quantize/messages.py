"""What the tool says: results on stdout, notes and errors on stderr, one line each."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .._command_line import printable, say
from .._errors import Error

PROGRAM = "qmoe-quantize"


class QuantizeError(Error):
    """A failure that the user can act on."""

    def __init__(self, message: str) -> None:
        super().__init__(printable(message))


@contextmanager
def about(subject: str | Path) -> Iterator[None]:
    """Names the file or node that any failure inside concerns."""
    try:
        yield
    except QuantizeError as error:
        raise QuantizeError(f"{subject}: {error}") from error
    except OSError as error:
        raise QuantizeError(f"{subject}: {error.strerror or error}") from error


def one_of(choices: Iterable[object]) -> str:
    *others, last = map(str, choices)
    return f"{', '.join(others)} or {last}" if others else last


def size_text(count: float) -> str:
    for unit, size in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return f"{count} bytes"


def report(text: str) -> None:
    with about("standard output"):
        print(printable(text), flush=True)


def note(text: str) -> None:
    say(PROGRAM, f"note: {printable(text)}")
