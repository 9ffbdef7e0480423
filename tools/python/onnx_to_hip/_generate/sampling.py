"""Drawing a token from logits, in a few passes over them and without sorting."""

import numpy as np
from numpy.typing import NDArray

from .._errors import Error

Floats = NDArray[np.float32]
_BLOCK = 512
_FLOAT32 = np.finfo(np.float32)


def highest(logits: Floats) -> np.float32:
    peak: np.float32 = logits.max()  # NaN if any is.
    if not np.isfinite(peak):
        found = "NaN" if np.isnan(peak) else peak
        raise Error(f"the model's logits hold {found}, expected finite numbers")
    return peak


class Sampler:
    def __init__(self, temperature: float, top_p: float, seed: int) -> None:
        # A factor of 0 or infinity would make NaN.
        self._sharpness = min(max(1 / temperature, float(_FLOAT32.tiny)), float(_FLOAT32.max))
        self._top_p = top_p
        self._random = np.random.default_rng(seed)

    def sample(self, logits: Floats) -> int:
        """A token whose logit is -inf is never drawn."""
        with np.errstate(over="ignore"):
            weights = logits - highest(logits)
            weights *= np.float32(self._sharpness)
        np.exp(weights, out=weights)
        if self._top_p == 1:
            return self._draw(weights)
        return self._draw_from_nucleus(weights, self._top_p * float(weights.sum()))

    def _draw_from_nucleus(self, weights: Floats, mass: float) -> int:
        """A token is in the nucleus if those that rank before it weigh less than `mass`.

        If a drawn one is not, the whole nucleus ranks before it, so the next draw is among those.
        Each miss halves their weight on average, and a hit has the right distribution.
        """
        drawn = self._draw(weights)
        ranks_before = weights > weights[drawn]
        ranks_before[:drawn] = weights[:drawn] >= weights[drawn]  # Ties go to the lower id.
        tokens = np.flatnonzero(ranks_before)
        heavier = weights[tokens]
        if float(heavier.sum()) < mass:
            return drawn
        return int(tokens[self._draw_from_nucleus(heavier, mass)])

    def _draw(self, weights: Floats) -> int:
        """First a block, since a running sum over a whole vocabulary is slow."""
        starts = np.arange(0, len(weights), _BLOCK)
        start = int(starts[self._draw_from_few(np.add.reduceat(weights, starts))])
        return start + self._draw_from_few(weights[start : start + _BLOCK])

    def _draw_from_few(self, weights: Floats) -> int:
        running = np.cumsum(weights, dtype=np.float64)
        # A point in (0, total] never lands on a weight of 0.
        return int(np.searchsorted(running, (1 - self._random.random()) * running[-1]))
