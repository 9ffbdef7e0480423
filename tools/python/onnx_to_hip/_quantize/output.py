"""Writes OUT.onnx and OUT.onnx.data, so that a failure leaves the old pair whole."""

import os
from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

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
        with about(path):
            self._staging = Path(
                cleanup.enter_context(TemporaryDirectory(prefix=".qmoe-quantize.", dir=path.parent))
            )
            (self._staging / "data").touch()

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
        with about(self.data_path), (self._staging / "data").open("r+b") as file:
            file.seek(offset)
            file.write(data)

    def commit(self, model: onnx.ModelProto) -> int:
        """Returns the size of both files together."""
        with about(self.path):
            encoded = serialize(model)
            (self._staging / "model").write_bytes(encoded)
            os.truncate(self._staging / "data", self.data_size)
            for name in ("data", "model"):
                with (self._staging / name).open("rb") as file:
                    os.fsync(file)
        with about(self.path), on_stop_signals(lambda *_: None):  # It is too late to stop.
            self._replace_both()
        return len(encoded) + self.data_size

    def _replace_both(self) -> None:
        """The old data waits aside, since the old model would misread the new."""
        with ExitStack() as undo:
            if os.path.lexists(self.data_path):
                undo.callback(self.data_path.rename(self._staging / "old").replace, self.data_path)
            undo.callback((self._staging / "data").replace(self.data_path).unlink)
            (self._staging / "model").replace(self.path)
            undo.pop_all()
