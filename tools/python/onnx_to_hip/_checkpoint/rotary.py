"""The rotary embedding's frequencies, for each way of stretching them to a longer context."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from .._messages import one_of
from .._types import Array
from .fields import Fields
from .tensors import Tensor


@dataclass(frozen=True)
class Rotary:
    frequencies: Array
    """In radians a position, for each pair of a head's elements."""
    amplitude: float = 1

    def tables(self, positions: int) -> tuple[Tensor, Tensor]:
        """The cosines and the sines, each [positions, pairs]."""

        def table(wave: np.ufunc) -> Tensor:
            def read_rows(start: int, end: int) -> Array:
                values: Array = wave(np.outer(np.arange(start, end), self.frequencies))
                return values

            shape = (positions, len(self.frequencies))
            return Tensor("the rotary table", shape, read_rows, self.amplitude)

        return table(np.cos), table(np.sin)


@dataclass(frozen=True)
class _Unstretched:
    base: float
    frequencies: Array
    positions: int
    """The context that it was trained on."""

    def slowed(self, share: Array | float, factor: float) -> Array:
        """Each frequency is blended, by its share, with one that is `factor` times as slow."""
        blend: Array = self.frequencies * (1 + np.clip(share, 0, 1) * (1 / factor - 1))
        return blend


def _dynamic(plain: _Unstretched, given: Fields) -> Rotary:
    given.positive("factor")  # It only acts past max_position_embeddings, where a context ends.
    return Rotary(plain.frequencies)


def _llama3(plain: _Unstretched, given: Fields) -> Rotary:
    few, many = given.positive("low_freq_factor"), given.positive("high_freq_factor")
    if many <= few:
        raise given.refuse("high_freq_factor", "more than low_freq_factor")
    turns = plain.frequencies * plain.positions / math.tau
    return Rotary(plain.slowed((many - turns) / (many - few), given.positive("factor")))


def _yarn(plain: _Unstretched, given: Fields) -> Rotary:
    pairs, factor = len(plain.frequencies), given.positive("factor")
    # The pairs that turn this often over the trained context.
    first, last = (
        pairs * math.log(plain.positions / math.tau / given.positive(key, turns), plain.base)
        for key, turns in (("beta_fast", 32), ("beta_slow", 1))
    )
    if given.flag("truncate", True):
        first, last = math.floor(first), math.ceil(last)
    first, last = max(first, 0), min(last, 2 * pairs - 1)
    frequencies = plain.slowed((np.arange(pairs) - first) / (last - first or 1e-3), factor)

    growth = 0.1 * math.log(max(factor, 1))
    above, below = given.number("mscale", 0), given.number("mscale_all_dim", 0)
    amplitude = (1 + above * growth) / (1 + below * growth) if above and below else 1 + growth
    return Rotary(frequencies, given.positive("attention_factor", amplitude))


_KINDS: dict[str, Callable[[_Unstretched, Fields], Rotary]] = {
    "default": lambda plain, _: Rotary(plain.frequencies),
    "linear": lambda plain, given: Rotary(plain.slowed(1, given.positive("factor"))),
    "dynamic": _dynamic,
    "llama3": _llama3,
    "yarn": _yarn,
}


def read_rotary(
    config: Fields, defaults: Mapping[str, object], head_size: int, positions: int
) -> Rotary:
    """transformers 4 writes rope_theta and rope_scaling, and 5 has both in rope_parameters."""
    newer = config.get("rope_parameters", defaults.get("rope_parameters", {}))
    key = "rope_scaling" if config.get("rope_scaling") else "rope_parameters"
    if not isinstance(values := config.get("rope_scaling") or newer, dict):
        raise config.refuse(key, "an object")
    given = Fields(values, f"{key}.")

    base = given.positive("rope_theta", config.positive("rope_theta", defaults["rope_theta"]))
    if base <= 1:
        raise (given if "rope_theta" in values else config).refuse("rope_theta", "more than 1")
    for fields in (config, given):
        fields.require("partial_rotary_factor", 1)
    original = "original_max_position_embeddings"
    trained = config.count(original, given.count(original, positions))
    kind_key = given.spelling("rope_type", "type")
    if (stretch := _KINDS.get(str(given.get(kind_key, "default")))) is None:
        raise given.refuse(kind_key, one_of(_KINDS))

    frequencies = base ** -(np.arange(0, head_size, 2) / head_size)
    rotary = stretch(_Unstretched(base, frequencies, trained), given)
    if given.unread:
        raise given.refuse(min(given.unread), "no such field, as it is not implemented")
    return rotary
