"""The genai_config.json of a converted checkpoint."""

import os
from pathlib import Path
from typing import Any

from .._checkpoint.config import CONFIG, DecoderConfig
from .._checkpoint.fields import Fields
from .._checkpoint.hub import GENERATION_CONFIG
from .._messages import about
from .._text_files import read_json
from .decoder_graph import PAST, PRESENT

MODEL_FILE = "model.onnx"
# Each with the value that turns it off, since onnxruntime-genai's own defaults do not.
_SEARCH = {"do_sample": False, "temperature": 1, "top_k": 0, "top_p": 1, "repetition_penalty": 1}


def _token_ids(path: Path, key: str) -> list[int]:
    fields = Fields(read_json(path) if os.path.lexists(path) else {})
    given = fields.get(key, [])
    tokens = given if isinstance(given, list) else [given]
    if any(type(token) is not int for token in tokens):
        with about(path):
            raise fields.refuse(key, "a token's id or a list of them")
    return [token for token in tokens if token >= 0]  # Some write -1 for none.


def genai_config(checkpoint: Path, config: DecoderConfig, context_length: int) -> dict[str, Any]:
    path = checkpoint / GENERATION_CONFIG
    settings = Fields(read_json(path) if os.path.lexists(path) else {})
    first, ends, padding = (
        _token_ids(path, key) or _token_ids(checkpoint / CONFIG, key)
        for key in ("bos_token_id", "eos_token_id", "pad_token_id")
    )
    decoder = {
        "filename": MODEL_FILE,
        "session_options": {"provider_options": []},
        "hidden_size": config.hidden,
        "head_size": config.head_size,
        "num_attention_heads": config.heads,
        "num_key_value_heads": config.kv_heads,
        "num_hidden_layers": len(config.layers),
        "inputs": {
            **{name: name for name in ("input_ids", "attention_mask")},
            **{f"past_{part}_names": PAST.format(part) for part in ("key", "value")},
        },
        "outputs": {
            "logits": "logits",
            **{f"present_{part}_names": PRESENT.format(part) for part in ("key", "value")},
        },
    }
    model = {
        "type": "decoder",
        "vocab_size": config.vocabulary,
        "context_length": context_length,
        "bos_token_id": next(iter(first + ends), 0),
        "eos_token_id": ends,
        "pad_token_id": next(iter(padding + ends), 0),
        "decoder": decoder,
    }
    search = {key: settings.get(key, off) for key, off in _SEARCH.items()}
    # A shared buffer would be allocated for the whole context at once.
    search |= {"max_length": context_length, "past_present_share_buffer": False}
    return {"model": model, "search": search}
