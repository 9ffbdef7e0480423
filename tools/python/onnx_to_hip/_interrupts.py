"""Ctrl-C, and the other signals that ask the tool to stop."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@contextmanager
def on_stop_signals(handler: Callable[[int, FrameType | None], object]) -> Iterator[None]:
    """Signals that are ignored, as under nohup, stay so."""
    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in STOP_SIGNALS:
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    restore.callback(signal.signal, number, signal.signal(number, handler))
        yield


def _is_stopping() -> bool:
    failure = sys.exception()
    while failure and not isinstance(failure, KeyboardInterrupt):
        failure = failure.__context__
    return failure is not None


@contextmanager
def stops_as_interrupts() -> Iterator[None]:
    """A stop signal raises KeyboardInterrupt, and raises it again if a library swallows it."""

    def interrupt(number: int, _frame: FrameType | None) -> None:
        def repeat(_alarm: int, _frame: FrameType | None) -> None:
            if not _is_stopping():
                signal.raise_signal(number)

        signal.signal(signal.SIGALRM, repeat)
        signal.setitimer(signal.ITIMER_REAL, 0.1, 0.1)
        raise KeyboardInterrupt

    with on_stop_signals(interrupt):
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
