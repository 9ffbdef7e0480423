"""Drawing a token from logits, in a few passes over them and without sorting."""

import numpy as np
from numpy.typing import NDArray

from .._errors import Error
from .settings import Settings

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
    """Applies the temperature, top-k, top-p and min-p in that order, as transformers does."""

    def __init__(self, settings: Settings, seed: int) -> None:
        # A factor of 0 or infinity would make NaN.
        self._sharpness = np.clip(
            1 / settings.temperature, _FLOAT32.tiny, _FLOAT32.max, dtype=float
        )
        self._settings = settings
        self._random = np.random.default_rng(seed)

    def sample(self, logits: Floats) -> int:
        """A token whose logit is -inf is never drawn."""
        with np.errstate(over="ignore"):
            weights = logits - highest(logits)
            weights *= np.float32(self._sharpness)
        np.exp(weights, out=weights)
        settings = self._settings
        if 0 < settings.top_k < len(logits):
            least = np.partition(logits, -settings.top_k)[-settings.top_k]
            is_kept = logits > least
            ties = np.flatnonzero(logits == least)  # They go to the lower ids.
            is_kept[ties[: settings.top_k - np.count_nonzero(is_kept)]] = True
            weights *= is_kept
        mass = settings.top_p * float(weights.sum())
        if settings.min_p:
            weights[weights < settings.min_p] = 0  # The likeliest weighs 1.
        return (
            self._draw(weights) if settings.top_p == 1 else self._draw_from_nucleus(weights, mass)
        )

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
