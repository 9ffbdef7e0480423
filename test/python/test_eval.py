"""hip-eval's figures, against the same formulas on logits from elsewhere."""

import json
from functools import partial

import numpy as np
import pytest
from test_generate import ids

import tiny_decoder
from converting import checkpoint, convert, our_logits
from onnx_to_hip._checkpoint.decoder import read_decoder
from onnx_to_hip._checkpoint.float_decoder import FloatDecoder
from onnx_to_hip._evaluate.cli import main
from tiny_export import byte_level_tokenizer, sentence_piece_tokenizer, write_json

TEXT = "Rain, then a café.\nA </s> in a text is text."


@pytest.fixture
def evaluate(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "text").write_text(f"{TEXT}\n", "utf-8-sig", newline="\r\n")

    def run(*arguments, status=0):
        found = main(["--text", f"{tmp_path}/text", "--backend", "cpu", *map(str, arguments)])
        stdout, stderr = capsys.readouterr()
        assert found == status, stderr
        return stderr if status else json.loads(stdout) if "--json" in arguments else stdout

    return run


@pytest.fixture
def source(tmp_path):
    return checkpoint("mixtral", tmp_path)


def probabilities(logits_of, pieces):
    weights = np.exp(np.concatenate([logits_of(piece) for piece in pieces]).astype(float))
    return weights / weights.sum(axis=1, keepdims=True)


def perplexity(rows, tokens):
    return pytest.approx(np.prod(rows[range(len(tokens)), tokens] ** (-1 / len(tokens))), rel=1e-4)


def test_figures(evaluate, source, tmp_path):
    export = convert(checkpoint("granitemoe", tmp_path), tmp_path / "export", "--type", "float32")
    tokens = ids(TEXT)
    pieces = [[0, *tokens[at : at + 20][:-1]] for at in (0, 20, 40)]
    ours = probabilities(partial(our_logits, export), pieces)
    theirs = probabilities(FloatDecoder(read_decoder(source)).logits, pieces)
    kl = (theirs * np.log(theirs / ours)).sum(axis=1)
    alone = {"tokens": len(tokens), "perplexity": perplexity(ours, tokens)}
    assert evaluate(export, "--context", 20, "--json") == alone
    assert evaluate(export, "--context", 20, "--json", "--reference", source) == alone | {
        "reference_perplexity": perplexity(theirs, tokens),
        "mean_kl": pytest.approx(kl.mean(), rel=1e-4),
        "mean_kl_error": pytest.approx(kl.std() / len(kl) ** 0.5, rel=1e-4),
        "top1_agreement": np.mean(ours.argmax(axis=1) == theirs.argmax(axis=1)),
    }
    itself = evaluate(export, "--reference", export, "--max-tokens", 7).splitlines()
    assert itself[0] == "tokens: 7"
    assert itself[3:] == [
        "mean KL divergence: 0.000000 (standard error 0.000000)",
        "top-1 agreement: 100.00%",
    ]


def test_without_a_start_token_the_first_is_not_scored(evaluate, source):
    write_json(source / "tokenizer.json", byte_level_tokenizer() | {"post_processor": None})
    tokens = ids(TEXT)
    rows = probabilities(FloatDecoder(read_decoder(source)).logits, [tokens[:30], tokens[30:-1]])
    figures = evaluate(source, "--type", "float32", "--context", 30, "--json")
    assert figures == {"tokens": len(tokens) - 1, "perplexity": perplexity(rows, tokens[1:])}


def test_refusals(evaluate, source, tmp_path):
    assert "expected at most the context length, 256" in evaluate(
        source, "--context", 257, status=1
    )
    other = checkpoint("llama", tmp_path)
    write_json(other / "tokenizer.json", sentence_piece_tokenizer())
    assert "gives other tokens than" in evaluate(source, "--reference", other, status=1)
    (tmp_path / "text").write_text("")
    assert "text is empty" in evaluate(source, status=1)


def test_pruned_head(evaluate, source, tmp_path):
    export = convert(source, tmp_path / "export", "--type", "float32")
    whole = evaluate(export, "--json")
    tiny_decoder.prune_head(export / "model.onnx")
    assert evaluate(export, "--json") == pytest.approx(whole, rel=1e-4)
