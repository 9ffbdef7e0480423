"""Compiling an export, with the order of its QMoE weights where that is certain."""

import filecmp
from pathlib import Path

from .._compiler import run_compiler
from .._errors import CompileError
from .export import CONFIG, Export

_PREPACKED = "--weights-layout=cuda"


def _differs_if_prepacked(export: Export, library: Path) -> bool:
    """It does not if the model states its layout, or has weights that are never prepacked."""
    other = library.with_name("prepacked.so")
    try:
        run_compiler(export.model, other, [_PREPACKED])
        return not filecmp.cmp(library, other, shallow=False)
    except CompileError:
        return False
    finally:
        other.unlink(missing_ok=True)


def compile_export(export: Export, layout: str | None, library: Path) -> list[str]:
    """Returns the notes that each run of the library should show."""
    undecided = export.for_cuda and not layout
    options = [f"--weights-layout={layout}"] if layout else []
    try:
        warnings, remark = run_compiler(export.model, library, options), ""
    except CompileError as refusal:
        # The compiler asks about weights of the legacy shape. In a CUDA export they are prepacked.
        if not (undecided and _PREPACKED in str(refusal)):
            raise
        warnings = run_compiler(export.model, library, [_PREPACKED])
        remark = f"taking {_PREPACKED}, since {CONFIG} names the CUDA provider"
    else:
        # With the standard shape, those from Quark are raw and those from 2025 are prepacked.
        if undecided and _differs_if_prepacked(export, library):
            remark = (
                "this export for CUDA does not say whether its weights are prepacked, and they are "
                f"taken as raw; if the text is nonsense, pass {_PREPACKED}"
            )
    return [text for text in (warnings, remark) if text]
