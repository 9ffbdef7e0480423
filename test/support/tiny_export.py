"""Writes an onnxruntime-genai export of a tiny decoder with random weights, for hip-generate."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import tiny_decoder

# The vocabulary is padded past the tokenizer's, as usual. In float32, near-ties are rare.
CONFIG = replace(tiny_decoder.TINY, vocabulary=384, dtype="float32")
BOS, EOS = "<s>", "</s>"
SPECIAL = [BOS, EOS, "<|start|>", "<|channel|>", "<|message|>", "<|end|>", "<|constrain|>"]
CHAT_TEMPLATE = """\
{{ bos_token }}
{%- for message in messages %}
{{ message.role }}: {{ message.content }}{{ eos_token }}
{% endfor %}
{% if add_generation_prompt %}assistant:{% endif %}
"""


def _tokenizer(pieces: list[str], special: list[str], **parts: object) -> dict[str, Any]:
    """As JSON, since the library's classes differ between its versions."""
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    first, text = {"SpecialToken": {"id": BOS, "type_id": 0}}, {"id": "A", "type_id": 0}
    return {
        "version": "1.0",
        "added_tokens": [
            {"id": token, "content": piece, "special": True, **flags}
            for token, piece in enumerate(special)
        ],
        "model": {
            "type": "BPE",
            "vocab": {piece: token for token, piece in enumerate(special + pieces)},
            "merges": [],
            "byte_fallback": "<0x00>" in pieces,
        },
        "post_processor": {
            "type": "TemplateProcessing",
            "single": [first, {"Sequence": text}],
            "pair": [first, {"Sequence": text}, {"Sequence": {"id": "B", "type_id": 1}}],
            "special_tokens": {BOS: {"id": BOS, "ids": [0], "tokens": [BOS]}},
        },
        **parts,
    }


def byte_level_tokenizer(special: list[str] = SPECIAL[:2]) -> dict[str, Any]:
    """Like GPT-2's, with a token for each byte and a few longer ones."""
    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    hidden = [byte for byte in range(256) if byte not in visible]
    letters = {b: chr(b) for b in visible} | {b: chr(256 + n) for n, b in enumerate(hidden)}
    longer = [b" the", b" sky", b" is", b" blue", b"a\xe2", b"\x82\xac!", b"\x9f\x98", b"\xa9\xc3"]
    pieces = [bytes([byte]) for byte in range(256)] + longer
    stage = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    spelled = ["".join(letters[byte] for byte in piece) for piece in pieces]
    return _tokenizer(spelled, special, pre_tokenizer=stage, decoder=stage)


def sentence_piece_tokenizer() -> dict[str, Any]:
    """Like Llama 2's, which drops the first space and falls back to bytes."""
    pieces = [f"<0x{byte:02X}>" for byte in range(256)] + ["▁", "▁▁", "▁the", "▁sky", "a", "é"]
    decoders = [
        {"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
        {"type": "ByteFallback"},
        {"type": "Fuse"},
        {"type": "Strip", "content": " ", "start": 1, "stop": 0},
    ]
    return _tokenizer(pieces, SPECIAL[:2], decoder={"type": "Sequence", "decoders": decoders})


def write_json(path: Path, content: object) -> None:
    path.write_text(json.dumps(content, indent=2, ensure_ascii=False), encoding="utf-8")


def write_export(folder: Path) -> Path:
    """Returns the folder."""
    model = tiny_decoder.write(folder, CONFIG, filled=True)
    decoder = {"filename": model.name, "session_options": {"provider_options": []}}
    about = {"context_length": CONFIG.positions, "decoder": decoder, "eos_token_id": 1}
    write_json(folder / "genai_config.json", {"model": about})
    write_json(folder / "tokenizer.json", byte_level_tokenizer())
    write_json(folder / "tokenizer_config.json", {"bos_token": BOS, "eos_token": EOS})
    (folder / "chat_template.jinja").write_text(CHAT_TEMPLATE, encoding="utf-8")
    return folder
