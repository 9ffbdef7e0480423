"""hip-bench --decoder, on a tiny gpt-oss."""

import csv
import os
import timeit
from dataclasses import replace

import numpy as np
import pytest

import tiny_decoder
from builders import qmoe

SMALL = ["--prefill", "20", "--context", "3", "--repeat", "1", "--backend", "cpu"]


@pytest.fixture
def decoder(tools, tmp_path):
    return tools.compile(tiny_decoder.write(tmp_path, tiny_decoder.TINY, filled=True))


@pytest.mark.parametrize("mode", [[], ["--batch-invariant"]], ids=str)
def test_both_phases(tools, decoder, mode):
    printed = tools.call("hip-bench", "--decoder", decoder, "--csv", *mode, *SMALL).stdout
    rows = list(csv.DictReader(printed.splitlines()))
    sizes = [(row["phase"], row["context"], row["tokens"]) for row in rows]
    assert sizes == [("prefill", "0", "20"), ("decode", "3", "128")]
    for row in rows:
        milliseconds = 1e3 * int(row["tokens"]) / float(row["tokens_per_s"])
        assert milliseconds == pytest.approx(float(row["ms"]), rel=0.01, abs=0.01)


def test_drafts_save_steps_where_the_answer_repeats_its_prompt(tools, tmp_path):
    source = tiny_decoder.write(tmp_path, replace(tiny_decoder.TINY, positions=512), filled=True)
    options = ["--draft-tokens", "7", "--context", "140", "--csv", *SMALL[4:]]
    printed = tools.call("hip-bench", "--decoder", tools.compile(source), *options).stdout
    plain, new, *_, edited, copy = rows = list(csv.DictReader(printed.splitlines()))
    assert all(int(row["steps"]) + int(row["accepted"]) == 128 for row in rows)
    assert (plain["draft_tokens"], plain["drafted"], new["drafted"]) == ("0", "0", "0")
    assert int(copy["steps"]) < 32 < int(edited["steps"]) < 96


def test_logits_must_be_finite(tools, decoder):
    for data in decoder.parent.glob("*data*"):
        data.write_bytes(b"\xff" * data.stat().st_size)
    tools.compile(decoder.with_suffix(".onnx"))
    done = tools.call("hip-bench", "--decoder", decoder, *SMALL, status=1)
    assert "expected a finite number" in done.stderr
    assert "prefill" not in done.stdout


def test_recorded_logits_choose_the_experts(tools, tmp_path):
    logits, path = np.zeros((2, 5, 8)), tmp_path / "logits.npy"
    logits[..., 3] = 1
    np.save(path, logits)
    options = ["--routing", path, "--tokens", "200", "--repeat", "1", "--backend", "cpu", "--csv"]

    def active_mb(*chosen):
        printed = tools.call("hip-bench", "--models", "512x512x8x1", *chosen).stdout
        return float(next(csv.DictReader(printed.splitlines()))["active_mb"])

    assert active_mb(*options) < active_mb(*options[2:]) / 5
    refused = tools.call("hip-bench", "--models", "64x64x4x1", *options, status=1)
    assert "has logits for 8 experts, expected the 4 of 64x64x4x1" in refused.stderr
    np.save(path, logits[:, :0])
    assert "has no logits of the shape" in tools.call("hip-bench", *options, status=1).stderr


def test_host_bandwidth_is_that_of_memory(tools):
    """Reads that were left out, or came from a cache, would be far faster than NumPy's."""
    printed = tools.call("hip-bench", "--host-bandwidth", "--csv", "--repeat=1").stdout
    [row] = csv.DictReader(printed.splitlines())
    assert int(row["threads"]) == len(os.sched_getaffinity(0))
    gigabyte = np.ones(10**9 // 8, np.uint64)
    one_core = 1 / min(timeit.repeat(gigabyte.max, number=1, repeat=3))
    assert 0 < float(row["gb_per_s"]) < 4 * one_core * int(row["threads"])


def test_a_layer_is_no_decoder(tools, tmp_path, rng):
    model = tools.compile(qmoe(rng).save(tmp_path))
    assert "not a decoder" in tools.call("hip-bench", "--decoder", model, *SMALL, status=1).stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--host-bandwidth", "--tokens", "5"], "--host-bandwidth takes no --tokens"),
        (["--context", "5"], "--context applies only with --decoder"),
        (["--decoder", "a.so", "--tokens", "5"], "--tokens applies only without --decoder"),
        (["--decoder", "a.so", "--prefill", "0"], "expected a number from 1 to"),
        (["--decoder", "missing.so", "--backend", "cpu"], "cannot read missing.so"),
    ],
)
def test_refused_options(tools, arguments, words):
    assert words in tools.call("hip-bench", *arguments, status=1).stderr
