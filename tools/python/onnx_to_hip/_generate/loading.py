"""From an export to a model on a device, through the cache if it can be used."""

import tempfile
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from .._command_line import describe
from .._compiler import run_compiler
from .._context import Context
from .._errors import Error
from .._messages import note, progress_bar, say
from .._model import Model
from .cache import Entry, fingerprint
from .export import Export


def _is_the_caches_fault(failure: Exception, entry: Entry) -> bool:
    """On a full, read-only or noexec disk, the compiler or the runtime names the library."""
    return isinstance(failure, OSError) or str(entry.library) in str(failure)


def open_context(backend: str) -> Context:
    with warnings.catch_warnings(record=True, action="always") as notices:
        context = Context(backend, 0, False)
    for notice in notices:
        note(str(notice.message))
    say(f"back end {context.backend} ({context.device_name})")
    return context


class Loader:
    def __init__(self, export: Export, layout: str | None, context: Context) -> None:
        self._export, self._layout, self._context = export, layout, context
        self._lock = ExitStack()

    def load(self) -> Model:
        key, entry = fingerprint(self._export, self._layout), None
        try:
            entry = Entry(self._export.folder, key)
            return self._from_cache(entry)
        except (OSError, Error) as failure:
            if entry and not _is_the_caches_fault(failure, entry):
                raise
            note(f"using a temporary folder in place of the cache: {describe(failure)}")
        with tempfile.TemporaryDirectory(prefix="onnx-to-hip-") as folder:
            library = Path(folder, "model.so")
            return self._open(library, self._compile(library))

    def _from_cache(self, entry: Entry) -> Model:
        with self._lock:
            self._lock.enter_context(entry.locked())
            notes = entry.notes_if_current()
            if notes is None:
                entry.remove_debris()
                try:
                    notes = self._compile(entry.library)
                finally:
                    entry.remove_debris()  # An interrupted compiler leaves its temporary files.
                entry.record(notes)
            else:
                say(f"using the compiled model in {entry.folder}")
            return self._open(entry.library, notes)

    def _compile(self, library: Path) -> list[str]:
        say(f"compiling {self._export.model} into {library.parent}")
        options = [f"--weights-layout={self._layout}"] if self._layout else []
        warnings = run_compiler(self._export.model, library, options)
        return [warnings] if warnings else []

    def _open(self, library: Path, notes: list[str]) -> Model:
        for text in notes:
            note(text)
        with ExitStack() as bar:
            advance: Callable[[int], object] | None = None
            shown = 0

            def on_progress(loaded: int, total: int) -> None:
                nonlocal advance, shown
                self._lock.close()  # The library is open by now, so other runs need not wait.
                advance = advance or bar.enter_context(progress_bar("loading", total, "B"))
                advance(loaded - shown)
                shown = loaded

            return Model(self._context, library, on_progress)
