"""Checkpoints from the Hugging Face hub, through huggingface_hub and its cache."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._messages import InputError, say
from .config import CONFIG, read_decoder_config
from .safetensors_files import INDEX_FILE, SINGLE_FILE, read_index

TOKENIZER = "tokenizer.json"
GENERATION_CONFIG = "generation_config.json"
TEXT_FILES = (
    TOKENIZER,
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
    "chat_template.json",
    GENERATION_CONFIG,
)
"""What an export takes over from its checkpoint."""

_HUB_NAME = re.compile(r"[A-Za-z0-9][\w.-]*/\w[\w.-]*", re.ASCII)


def is_hub_name(name: str) -> bool:
    """A file or a folder of that name comes first."""
    looks_like_file = name.endswith((".onnx", ".safetensors"))
    return bool(_HUB_NAME.fullmatch(name)) and not looks_like_file and not os.path.lexists(name)


@contextmanager
def _hub_errors(subject: str) -> Iterator[None]:
    try:
        yield
    except Exception as failure:  # Those of its HTTP library have no base class of their own.
        from huggingface_hub.constants import HF_HUB_OFFLINE

        reason = "it is not in the cache, and HF_HUB_OFFLINE is set" if HF_HUB_OFFLINE else failure
        raise InputError(f"{subject}: {' '.join(str(reason).split())}") from None


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    hub_name: str | None = None
    """If it has one, the folder is named after a commit, and may lack all but config.json."""

    def fetch_texts(self) -> None:
        if not self.hub_name:
            return
        from huggingface_hub import hf_hub_download, snapshot_download
        from tqdm.auto import tqdm

        class NoBar(tqdm):  # type: ignore[type-arg]
            def __init__(self, *arguments: Any, **options: Any) -> None:  # noqa: ANN401
                options["disable"] = True
                super().__init__(*arguments, **options)

        wanted = [INDEX_FILE, *TEXT_FILES]
        for name in wanted:  # On this thread, as the weights are.
            with suppress(Exception):
                hf_hub_download(self.hub_name, name, revision=self.folder.name)
        # Only this tells a file that the repository lacks from one that did not arrive.
        with _hub_errors(f"{self.hub_name}: cannot download its tokenizer and settings"):
            snapshot_download(
                self.hub_name,
                revision=self.folder.name,
                allow_patterns=wanted,
                tqdm_class=NoBar,
            )

    def fetch_weights(self, prefix: str = "") -> None:
        """Only the safetensors files that hold tensors whose names start so."""
        if not self.hub_name:
            return
        from huggingface_hub import hf_hub_download

        files = {self.folder / SINGLE_FILE}
        if (self.folder / INDEX_FILE).exists():
            shards = read_index(self.folder / INDEX_FILE)
            files = {file for name, file in shards.items() if name.startswith(prefix)}
        # One by one and on this thread, since only then does Ctrl-C remove the unfinished file.
        for file in sorted(file for file in files if not file.exists()):
            name = file.relative_to(self.folder).as_posix()
            if file.suffix != ".safetensors":
                raise InputError(f"{self.hub_name}: its index names {name}; expected safetensors")
            say(f"downloading {name} of {self.hub_name}")
            with _hub_errors(f"{self.hub_name}: cannot download {name}"):
                hf_hub_download(self.hub_name, name, revision=self.folder.name)

    def fetch_decoder(self) -> None:
        """A model that we cannot run is refused before its gigabytes are downloaded."""
        read_decoder_config(self.folder)
        self.fetch_texts()
        self.fetch_weights()


def find_checkpoint(name: str, revision: str | None) -> Checkpoint:
    """Of a hub's model, this fetches only config.json."""
    if not is_hub_name(name):
        if revision is not None:
            raise InputError(f"{name}: --revision is for a model on the hub, not for a folder")
        return Checkpoint(Path(name))
    from huggingface_hub import hf_hub_download

    with _hub_errors(f"{name} is no folder, and the hub did not give its {CONFIG}"):
        return Checkpoint(Path(hf_hub_download(name, CONFIG, revision=revision)).parent, name)
