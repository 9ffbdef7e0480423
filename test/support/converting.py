"""Whole checkpoints for the tests, and ways to convert and to run them."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime_genai

import onnx_to_hip
from onnx_to_hip._decoder import Decoder
from peer import OnnxRuntime
from quantizing import call_main, copy_checkpoint
from reference import TOLERANCES, worst_row_error
from tiny_export import BOS, CHAT_TEMPLATE, EOS, byte_level_tokenizer, write_json

DECODERS, QUANTIZED, EXPORTS = (
    Path(__file__).parent / name for name in ("decoders", "quantized", "exports")
)
EXACT = ("--type", "float32")
# A dozen roundings to float16 in a row, of which these models' sharp attention makes much.
FLOAT16_DECODER = 1e-2


def saved_run(name, origin=DECODERS):
    """Ids, and the logits that transformers gives for them."""
    with np.load(origin / name / "run.npz") as run:
        return run["ids"].tolist(), run["logits"]


def add_tokenizer(folder):
    write_json(folder / "tokenizer.json", byte_level_tokenizer())
    write_json(folder / "tokenizer_config.json", {"bos_token": BOS, "eos_token": EOS})
    (folder / "chat_template.jinja").write_text(CHAT_TEMPLATE)
    return folder


def checkpoint(name, folder, origin=DECODERS, **settings):
    """A copy with a tokenizer. The settings change config.json."""
    return add_tokenizer(copy_checkpoint(name, folder, origin, **settings))


def convert(source, folder, *options):
    status, _, stderr = call_main(source, "-o", folder, *options)
    assert status == 0, stderr
    return folder


def genai_config(export):
    return json.loads((export / "genai_config.json").read_text())


def prompt_feeds(export, ids, dtype):
    rows = {"input_ids": ids, "attention_mask": [1] * len(ids), "position_ids": range(len(ids))}
    feeds = {}
    for port in onnx.load(export / "model.onnx", load_external_data=False).graph.input:
        shape = [1, *(size.dim_value for size in port.type.tensor_type.shape.dim[1:])]
        is_row = port.name in rows
        feeds[port.name] = np.array([rows[port.name]]) if is_row else np.zeros(shape, dtype)
    return feeds


def _at_once(model, export, ids):
    return model.run(prompt_feeds(export, ids, np.float32), "logits")["logits"][0]


def _in_steps(model, ids, steps):
    decoder, parts = Decoder(model, len(ids)), (ids[:-steps], *([one] for one in ids[-steps:]))
    return np.stack([decoder.logits_after(part) for part in parts])


def our_logits(export, ids, backend="cpu"):
    with onnx_to_hip.compile(export / "model.onnx", backend=backend) as model:
        return _at_once(model, export, ids).astype(np.float32)


def stepped_logits(export, ids, steps, backend="cpu"):
    """Those after a prompt, and after each of the last ids."""
    with onnx_to_hip.compile(export / "model.onnx", backend=backend) as model:
        return _in_steps(model, ids, steps)


def assert_runs_as_saved(export, ids, expected):
    """In float32: at once, and as a prompt and 20 steps."""
    with onnx_to_hip.compile(export / "model.onnx", backend="cpu") as model:
        assert worst_row_error(_at_once(model, export, ids), expected) < TOLERANCES["float32"]
        assert worst_row_error(_in_steps(model, ids, 20), expected[-21:]) < TOLERANCES["float32"]


def onnx_runtime_logits(export, ids):
    feeds = prompt_feeds(export, ids, np.float32)
    return OnnxRuntime(export / "model.onnx").run_widened(feeds)["logits"][0]


def genai_tokens(export, prompt, count):
    """Greedy."""
    model = onnxruntime_genai.Model(str(export))
    settings = onnxruntime_genai.GeneratorParams(model)
    settings.set_search_options(max_length=len(prompt) + count)
    generator = onnxruntime_genai.Generator(model, settings)
    generator.append_tokens(prompt)
    while not generator.is_done():
        generator.generate_next_token()
    return generator.get_sequence(0).tolist()[len(prompt) :]


def files_below(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))
