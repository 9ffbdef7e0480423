"""The cache of converted checkpoints, which has one export for each checkpoint and recipe."""

import hashlib
import json
import os
import re
import shutil
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from .._checkpoint.config import CONFIG
from .._checkpoint.hub import TEXT_FILES, Checkpoint
from .._checkpoint.safetensors_files import SafetensorsFiles
from .._command_line import describe
from .._errors import Error
from .._folders import STAGING, locked, own_folder, remove_staging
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


def _identities(checkpoint: Checkpoint) -> list[str | None]:
    texts = [checkpoint.folder / name for name in (CONFIG, *TEXT_FILES)]
    return [identity(path) for path in (*texts, *sorted(SafetensorsFiles(checkpoint.folder).files))]


def _files(export: Path) -> dict[str, list[int]]:
    facts = {path.name: path.stat() for path in export.iterdir() if path.name != STAGING}
    return {name: [file.st_size, file.st_mtime_ns] for name, file in facts.items()}


def _sweep(entries: Path) -> None:
    """Removes what killed runs left of other models."""
    for entry in entries.iterdir():
        with suppress(OSError), locked(entry, wait=False):
            remove_staging(entry / _EXPORT)
            if not (entry / _RECORD).exists():
                shutil.rmtree(entry)


class Converted:
    """One entry: an export, and a record of what it was made from, which is written last."""

    def __init__(self, checkpoint: Checkpoint, revision: str | None, recipe: Recipe) -> None:
        self._checkpoint, self._recipe = checkpoint, recipe
        origin = checkpoint.hub_name or str(checkpoint.folder.resolve())
        digest = hashlib.sha256(os.fsencode(f"{origin} {revision or 'main'} {recipe!r}"))
        label = re.sub(r"[^\w.-]", "_", Path(origin).name, flags=re.ASCII)[:64]
        self._entry = cache_root() / "converted" / f"{label}-{digest.hexdigest()[:16]}"
        self._commit = checkpoint.hub_name and checkpoint.folder.name
        self._converter = _converter_digest()
        self.folder = self._entry / _EXPORT

    def _record(self) -> dict[str, Any]:
        """Empty if the export is absent, damaged or from another converter."""
        with suppress(OSError, ValueError, LookupError, TypeError):
            record = dict(json.loads((self._entry / _RECORD).read_bytes()))
            if (record["converter"], record["files"]) == (self._converter, _files(self.folder)):
                return record
        return {}

    def is_of_this_commit(self) -> bool:
        """Then nothing more is needed from the hub, and the download may have been deleted."""
        return bool(self._commit) and self._record().get("commit") == self._commit

    def _convert(self) -> str:
        # ONNX takes a moment to load, which later runs should not wait for.
        from .._quantize.export_folder import Conversion

        checkpoint = self._checkpoint
        conversion = Conversion(checkpoint.folder, self._recipe)
        say(f"converting {checkpoint.hub_name or checkpoint.folder}: {conversion.formats}")
        if not self._record():  # A sound export stays until it is replaced.
            (self._entry / _RECORD).unlink(missing_ok=True)
            shutil.rmtree(self.folder, ignore_errors=True)
        _sweep(self._entry.parent)
        say(f"wrote {size_text(conversion.write(self.folder))} to {self.folder}")
        return conversion.formats

    def _update(self) -> None:
        remove_staging(self.folder)
        before = self._record()
        record = dict(before)
        if not self.is_of_this_commit():
            self._checkpoint.fetch_decoder()
            # A commit that changed only the model's card links to the same files.
            record |= {"commit": self._commit, "sources": _identities(self._checkpoint)}
        if before and record["sources"] == before.get("sources"):
            say(f"using the converted model in {self.folder}: {record.get('formats')}")
        else:
            record |= {"formats": self._convert(), "converter": self._converter}
            record["files"] = _files(self.folder)
        if record != before:
            (self._entry / _RECORD).write_text(json.dumps(record, indent=2))

    def make_current(self) -> None:
        with ExitStack() as lock:
            try:
                for private in (cache_root(), self._entry.parent):
                    private.mkdir(mode=0o700, parents=True, exist_ok=True)
                lock.enter_context(own_folder(self._entry))
            except OSError as failure:
                raise Error(
                    f"cannot keep a converted model: {describe(failure)}; set XDG_CACHE_HOME to a "
                    "folder that you can write, or convert it with qmoe-quantize"
                ) from None
            self._update()
