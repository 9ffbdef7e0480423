"""The cache of converted checkpoints, which has one export for each checkpoint and recipe."""

import hashlib
import json
import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from .._checkpoint.config import CONFIG
from .._checkpoint.hub import TEXT_FILES, Checkpoint
from .._checkpoint.safetensors_files import SafetensorsFiles
from .._command_line import describe
from .._errors import Error
from .._folders import locked, own_folder
from .._messages import say, size_text
from .._native_files import LIBROUNDING
from .._quantize.recipe import Recipe
from .cache import cache_root, identity

_PACKAGE = Path(__file__).parents[1]
_RECORD, _EXPORT = "record.json", "export"


def _converter_digest() -> str:
    """Converting takes minutes, so installing the same code again should not repeat it."""
    code = [*_PACKAGE.glob("_checkpoint/*.py"), *_PACKAGE.glob("_quantize/*.py"), LIBROUNDING]
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(code))).hexdigest()


def _contents(checkpoint: Checkpoint) -> object:
    """A commit says all, so the downloaded weights may be deleted once they are converted."""
    if checkpoint.hub_name:
        return checkpoint.folder.name
    texts = [checkpoint.folder / name for name in (CONFIG, *TEXT_FILES)]
    return [identity(path) for path in (*texts, *sorted(SafetensorsFiles(checkpoint.folder).files))]


def _files(export: Path) -> dict[str, list[int]]:
    facts = {path.name: path.stat() for path in export.iterdir()}
    return {name: [file.st_size, file.st_mtime_ns] for name, file in facts.items()}


def _entry(checkpoint: Checkpoint, revision: str | None, recipe: Recipe) -> Path:
    origin = checkpoint.hub_name or str(checkpoint.folder.resolve())
    digest = hashlib.sha256(os.fsencode(f"{origin} {revision or 'main'} {recipe!r}")).hexdigest()
    label = re.sub(r"[^\w.-]", "_", Path(origin).name, flags=re.ASCII)[:64]
    return cache_root() / "converted" / f"{label}-{digest[:16]}"


def _formats_if_current(entry: Path, key: object) -> str | None:
    with suppress(OSError, ValueError, LookupError, TypeError):
        record = json.loads((entry / _RECORD).read_bytes())
        if record["key"] == key and record["files"] == _files(entry / _EXPORT):
            return str(record["formats"])
    return None


def _sweep(entries: Path) -> None:
    """Removes what killed runs left of other models."""
    for entry in entries.iterdir():
        with suppress(OSError), locked(entry, wait=False):
            if not (entry / _RECORD).exists():
                shutil.rmtree(entry)


def _convert(checkpoint: Checkpoint, recipe: Recipe, entry: Path, key: object) -> None:
    # ONNX takes a moment to load, which later runs should not wait for.
    from .._quantize.export_folder import Conversion

    checkpoint.fetch_decoder()
    conversion = Conversion(checkpoint.folder, recipe)
    say(f"converting {checkpoint.hub_name or checkpoint.folder}: {conversion.formats}")
    (entry / _RECORD).unlink(missing_ok=True)
    shutil.rmtree(entry / _EXPORT, ignore_errors=True)
    _sweep(entry.parent)
    say(f"wrote {size_text(conversion.write(entry / _EXPORT))} to {entry / _EXPORT}")
    record = {"key": key, "files": _files(entry / _EXPORT), "formats": conversion.formats}
    (entry / _RECORD).write_text(json.dumps(record, indent=2))


def converted(checkpoint: Checkpoint, revision: str | None, recipe: Recipe) -> Path:
    """The export's folder."""
    key = {"converter": _converter_digest(), "checkpoint": _contents(checkpoint)}
    try:
        entry = _entry(checkpoint, revision, recipe)
        cache_root().mkdir(mode=0o700, parents=True, exist_ok=True)
        entry.parent.mkdir(mode=0o700, exist_ok=True)
    except OSError as failure:
        raise Error(
            f"cannot keep a converted model: {describe(failure)}; set XDG_CACHE_HOME to a folder "
            "that you can write, or convert it with qmoe-quantize"
        ) from None
    with own_folder(entry):
        if formats := _formats_if_current(entry, key):
            say(f"using the converted model in {entry / _EXPORT}: {formats}")
        else:
            _convert(checkpoint, recipe, entry, key)
    return entry / _EXPORT
