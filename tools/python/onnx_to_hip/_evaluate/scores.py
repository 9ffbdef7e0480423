"""Perplexity, KL divergence and top-1 agreement, from logits."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from .._errors import Error
from .._types import Array

_ROWS_AT_ONCE = 64


def _log_probabilities(logits: Array, owner: str) -> Array:
    shifted: Array = logits.astype(np.float64)
    if not np.isfinite(shifted).all():
        raise Error(f"the {owner}'s logits hold NaN or infinity, expected finite numbers")
    shifted -= shifted.max(axis=1, keepdims=True)
    shifted -= np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return shifted


class Scores:
    def __init__(self) -> None:
        self._by_token: defaultdict[str, list[float]] = defaultdict(list)

    def add(self, tokens: Sequence[int], logits: Array, reference: Array | None) -> None:
        """Each row of logits predicts the token in its place."""
        if reference is not None and reference.shape != logits.shape:
            raise Error(
                f"the reference has {reference.shape[1]} logits for a token, "
                f"expected the model's {logits.shape[1]}"
            )
        for start in range(0, len(tokens), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            ours = _log_probabilities(logits[rows], "model")
            actual = np.arange(len(ours)), tokens[rows]
            found = {"surprise": -ours[actual]}
            if reference is not None:
                theirs = _log_probabilities(reference[rows], "reference")
                found["reference_surprise"] = -theirs[actual]
                found["kl"] = (np.exp(theirs) * (theirs - ours)).sum(axis=1)
                found["agrees"] = ours.argmax(axis=1) == theirs.argmax(axis=1)
            for name, values in found.items():
                self._by_token[name] += values.tolist()

    def figures(self) -> dict[str, float]:
        means = {name: float(np.mean(values)) for name, values in self._by_token.items()}
        count = len(self._by_token["surprise"])
        figures = {"tokens": count, "perplexity": float(np.exp(means["surprise"]))}
        if "kl" in means:
            figures |= {
                "reference_perplexity": float(np.exp(means["reference_surprise"])),
                "mean_kl": means["kl"],
                "mean_kl_error": float(np.std(self._by_token["kl"])) / math.sqrt(count),
                "top1_agreement": means["agrees"],
            }
        return figures

    def text(self) -> str:
        figures = self.figures()
        lines = [f"tokens: {figures['tokens']}", f"perplexity: {figures['perplexity']:.3f}"]
        if "mean_kl" in figures:
            lines += [
                f"reference perplexity: {figures['reference_perplexity']:.3f}",
                f"mean KL divergence: {figures['mean_kl']:.6f} "
                f"(standard error {figures['mean_kl_error']:.6f})",
                f"top-1 agreement: {figures['top1_agreement']:.2%}",
            ]
        return "\n".join(lines)
