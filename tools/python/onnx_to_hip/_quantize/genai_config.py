"""The genai_config.json of a converted checkpoint."""

import os
from pathlib import Path
from typing import Any

from .._checkpoint.config import CONFIG, DecoderConfig
from .._checkpoint.families import CONVOLUTION, FULL
from .._checkpoint.fields import Fields
from .._checkpoint.hub import GENERATION_CONFIG, TOKENIZER
from .._checkpoint.mixer_config import ConvolutionConfig
from .._generate.chat_template import special_tokens
from .._messages import about
from .._text_files import read_json, read_json_if_present
from .attention_nodes import PAST, PRESENT
from .decoder_graph import DecoderGraph
from .recurrent_nodes import PAST_STATE, PRESENT_STATE

MODEL_FILE = "model.onnx"
# Each with the value that turns it off, since onnxruntime-genai's own defaults do not.
_SEARCH = {"do_sample": False, "temperature": 1, "top_k": 0, "top_p": 1, "repetition_penalty": 1}


def _token_ids(path: Path, key: str) -> list[int]:
    fields = Fields(read_json(path) if os.path.lexists(path) else {})
    if fields.get(key) is None and isinstance(fields.get("text_config"), dict):
        fields = fields.inner("text_config")
    given = fields.get(key, [])
    tokens = given if isinstance(given, list) else [given]
    if any(type(token) is not int for token in tokens):
        with about(path):
            raise fields.refuse(key, "a token's id or a list of them")
    return [token for token in tokens if token >= 0]  # Some write -1 for none.


def _tokenizers_end(checkpoint: Path) -> list[int]:
    end = special_tokens(checkpoint).get("eos_token")
    added = read_json_if_present(checkpoint / TOKENIZER).get("added_tokens") if end else None
    for token in added if isinstance(added, list) else []:
        match token:
            case {"content": content, "id": int(number)} if content == end:
                return [number]
    return []


def _ports(graph: DecoderGraph) -> dict[str, dict[str, str]]:
    names = [port.name for port in graph.graph.input]
    inputs, outputs = {name: name for name in names if "." not in name}, {"logits": "logits"}
    for part in dict.fromkeys(name.rpartition(".")[2] for name in names if "." in name):
        past, present = (PAST, PRESENT) if part in ("key", "value") else (PAST_STATE, PRESENT_STATE)
        inputs[f"past_{part}_names"] = past.format(part)
        outputs[f"present_{part}_names"] = present.format(part)
    return {"inputs": inputs, "outputs": outputs}


def genai_config(checkpoint: Path, config: DecoderConfig, graph: DecoderGraph) -> dict[str, Any]:
    path = checkpoint / GENERATION_CONFIG
    settings = Fields(read_json(path) if os.path.lexists(path) else {})
    first, ends, padding = (
        _token_ids(path, key) or _token_ids(checkpoint / CONFIG, key)
        for key in ("bos_token_id", "eos_token_id", "pad_token_id")
    )
    if not _token_ids(path, "eos_token_id"):  # config.json may only name the end of a document.
        ends = list(dict.fromkeys(ends + _tokenizers_end(checkpoint)))
    (heads, kv_heads, head_size), context_length = config.head_shape, graph.context_length
    decoder = {
        "filename": MODEL_FILE,
        "session_options": {"provider_options": []},
        "hidden_size": config.hidden,
        "head_size": head_size,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
        "num_hidden_layers": len(config.layers),
        **_ports(graph),
    }
    kinds = [isinstance(layer.mixer, ConvolutionConfig) for layer in config.layers]
    # onnxruntime-genai keeps a convolution's state on its own only for a model of this type.
    for mixer in (layer.mixer for layer in config.layers):
        if isinstance(mixer, ConvolutionConfig):
            decoder["layer_types"] = [CONVOLUTION if is_one else FULL for is_one in kinds]
            decoder["conv_cache_size"] = mixer.taps - 1
    model = {
        "type": "lfm2_moe" if any(kinds) else "decoder",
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
