"""Writes OUT.onnx and OUT.onnx.data, so that a failure leaves the old pair whole."""

import os
import secrets
from collections.abc import Collection
from contextlib import ExitStack, suppress
from pathlib import Path

import onnx

from .._interrupts import on_stop_signals
from .._messages import InputError, about
from .graphs import serialize

# ONNX recommends whole pages, so that a reader can map a tensor; small ones are not worth it.
_PAGE, _SMALL_ALIGNMENT = 4096, 64


def _check_target(path: Path, sources: Collection[Path]) -> None:
    if not path.parent.is_dir():
        raise InputError("its folder does not exist")
    # /dev/stdout can lead to a regular file, and the link itself would be replaced.
    if path == Path("-") or path.parent.resolve() == Path("/dev"):
        raise InputError("it is a stream or a device; expected a file's name")
    if not path.exists():
        return
    if not path.is_file():
        raise InputError("it is not a regular file")
    if any(source.exists() and path.samefile(source) for source in sources):
        raise InputError("it is one of the source's own files; choose another output")


def _temporary_beside(path: Path) -> Path:
    return path.with_name(f".qmoe-quantize.{secrets.token_hex(8)}")


class _StagedFile:
    """Has a temporary name until it replaces its target."""

    def __init__(self, target: Path, cleanup: ExitStack) -> None:
        self.target, self._temporary = target, _temporary_beside(target)
        cleanup.callback(self._discard)
        with about(target):
            self._file = cleanup.enter_context(self._temporary.open("xb", buffering=0))

    def _discard(self) -> None:
        with suppress(OSError):
            self._temporary.unlink()

    def write(self, offset: int, data: bytes) -> None:
        rest = memoryview(data)
        with about(self.target):
            self._file.seek(offset)
            while rest:
                rest = rest[self._file.write(rest) :]

    def finish(self, size: int) -> None:
        with about(self.target):
            self._file.truncate(size)
            os.fsync(self._file.fileno())

    def replace_target(self) -> None:
        with about(self.target):
            self._temporary.replace(self.target)


class Output:
    def __init__(self, path: Path, sources: Collection[Path], cleanup: ExitStack) -> None:
        """The sources are never replaced. Closing cleanup removes what has not been committed."""
        self.path, self.data_path = path, Path(f"{path}.data")
        self.data_size = 0
        for target in (self.path, self.data_path):
            with about(target):
                _check_target(target, sources)
        try:
            self.data_path.name.encode()
        except UnicodeEncodeError:
            raise InputError(f"{path}: its name is not UTF-8, which ONNX requires") from None
        self._model = _StagedFile(self.path, cleanup)
        self._data = _StagedFile(self.data_path, cleanup)

    def place(self, tensor: onnx.TensorProto, length: int) -> int:
        """Makes room in the data file, points the tensor there, and returns the offset."""
        offset = self.data_size + -self.data_size % (_PAGE if length >= _PAGE else _SMALL_ALIGNMENT)
        self.data_size = offset + length
        tensor.data_location = onnx.TensorProto.EXTERNAL
        del tensor.external_data[:]
        entries = {"location": self.data_path.name, "offset": offset, "length": length}
        for key, value in entries.items():
            tensor.external_data.add(key=key, value=str(value))
        return offset

    def write(self, offset: int, data: bytes) -> None:
        self._data.write(offset, data)

    def commit(self, model: onnx.ModelProto) -> int:
        """Returns the size of both files together."""
        with about(self.path):
            encoded = serialize(model)
        self._model.write(0, encoded)
        self._model.finish(len(encoded))
        self._data.finish(self.data_size)
        with on_stop_signals(lambda *_: None):  # It is too late to stop.
            self._replace_both()
        return len(encoded) + self.data_size

    def _replace_both(self) -> None:
        """The old data waits aside, since the old model would misread the new."""
        old_data = _temporary_beside(self.data_path)
        with ExitStack() as undo:
            if os.path.lexists(self.data_path):
                with about(self.data_path):
                    self.data_path.rename(old_data)
                undo.callback(old_data.replace, self.data_path)
            self._data.replace_target()
            undo.callback(self.data_path.unlink)
            self._model.replace_target()
            undo.pop_all()
        old_data.unlink(missing_ok=True)
