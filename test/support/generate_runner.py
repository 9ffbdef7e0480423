"""Runs hip-generate inside the tests' process, which saves starting Python each time."""

import json
import shutil
from dataclasses import dataclass

import pytest

from tiny_export import write_export, write_json

pytest.importorskip("onnx_to_hip", reason="the Python package is not built")
from onnx_to_hip._generate.cli import main


@dataclass
class Result:
    text: str
    messages: str

    @property
    def compiled(self):
        return "hip-generate: compiling " in self.messages


class Runner:
    """Has an export and a cache of its own."""

    def __init__(self, original, folder, capsys):
        self.export = shutil.copytree(original, folder / "my modèle")
        self.cache = folder / "cache"
        self._capsys = capsys

    def arguments(self, *options):
        """Later options override these."""
        usual = ["--prompt", "Hi", "--max-tokens", "12", "--backend", "cpu"]
        return [str(self.export), *usual, *options]

    def __call__(self, *options, status=0):
        found = main(self.arguments(*options))
        result = Result(*self._capsys.readouterr())
        assert found == status, result.messages
        return result

    def error(self, *options):
        result = self(*options, status=1)
        assert result.text == ""
        _, message = result.messages.split("hip-generate: error: ")
        return message

    def configure(self, **changes):
        path = self.export / "genai_config.json"
        write_json(path, {"model": json.loads(path.read_bytes())["model"] | changes})


@pytest.fixture(scope="session")
def original_export(tmp_path_factory):
    return write_export(tmp_path_factory.mktemp("export"))


@pytest.fixture
def generate(original_export, tmp_path, capsys, monkeypatch):
    runner = Runner(original_export, tmp_path, capsys)
    monkeypatch.setenv("XDG_CACHE_HOME", str(runner.cache))
    return runner
