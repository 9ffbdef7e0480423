"""The rotary embedding's frequencies, for each way of stretching them to a longer context."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .._messages import one_of
from .._types import Array
from .family_fields import FamilyFields
from .fields import Fields
from .tensors import Tensor

_SHARE = "partial_rotary_factor"


@dataclass(frozen=True, eq=False)
class Rotary:
    frequencies: Array
    """In radians a position, for each pair of a head's elements that turns."""
    amplitude: float = 1
    sharpening: float = 1
    """What DeepSeek's attention multiplies its logits by."""
    reach: int | None = None
    beyond: "Rotary | None" = None
    """It stands in for this one, at all positions, in a context that is longer than the reach."""

    def tables(self, positions: int) -> tuple[Tensor, Tensor]:
        """The cosines and the sines, each [positions, pairs]."""
        if self.beyond and positions > (self.reach or 0):
            return self.beyond.tables(positions)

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
    return Rotary(
        frequencies, given.positive("attention_factor", amplitude), (1 + below * growth) ** 2
    )


def _proportional(plain: _Unstretched, given: Fields) -> Rotary:
    """The pairs are those of the whole head, but the slower ones stand still."""
    pairs = len(plain.frequencies)
    turns = np.arange(pairs) < int(given.positive(_SHARE, 1) * pairs)
    return Rotary(plain.frequencies * turns / given.positive("factor", 1))


_KINDS: dict[str, Callable[[_Unstretched, Fields], Rotary]] = {
    "default": lambda plain, _: Rotary(plain.frequencies),
    "linear": lambda plain, given: Rotary(plain.slowed(1, given.positive("factor"))),
    "dynamic": _dynamic,
    "llama3": _llama3,
    "yarn": _yarn,
    "proportional": _proportional,
}


def _longrope(plain: _Unstretched, given: Fields) -> Rotary:
    """Phi-3.5-MoE's, which has one set of factors for the trained context and one for beyond."""

    def stretched(length: str) -> Rotary:
        factors, pairs = given.get(key := f"{length}_factor"), len(plain.frequencies)
        if not isinstance(factors, list) or len(factors) != pairs:
            raise given.refuse(key, f"a list of {pairs} numbers")
        if not all(type(one) in (int, float) and 0 < one < math.inf for one in factors):
            raise given.refuse(key, "numbers above 0")
        return Rotary(plain.frequencies / factors, given.positive(f"{length}_mscale"))

    given.get("factor")  # It would only give the amplitudes.
    return replace(stretched("short"), reach=plain.positions, beyond=stretched("long"))


def _turned_size(config: FamilyFields, given: Fields, head_size: int) -> int:
    if not config.has(_SHARE):
        for fields in (config, given):
            fields.require(_SHARE, 1)
        return head_size
    share = given.positive(_SHARE, config.positive(_SHARE))
    if config.values.get(_SHARE) not in (None, share):
        raise config.refuse(_SHARE, f"{share}, as in the rotary parameters")
    if not 0 < (size := int(head_size * share)) <= head_size or size % 2:
        where = given if _SHARE in given.values else config
        raise where.refuse(_SHARE, f"a share of a head's {head_size} elements that is whole pairs")
    return size


def _parameters(config: FamilyFields, layer_kind: str) -> Fields:
    """transformers 4 writes rope_theta and rope_scaling, and 5 has both in rope_parameters."""
    config.get("rope_parameters")
    given = config.inner("rope_scaling" if config.get("rope_scaling") else "rope_parameters", {})
    return given.inner(layer_kind) if config.family.sandwich else given


def read_rotary(config: FamilyFields, layer_kind: str, head_size: int) -> Rotary:
    given = _parameters(config, layer_kind)
    base = given.positive("rope_theta", config.positive("rope_theta"))
    if base <= 1:
        raise (given if "rope_theta" in given.values else config).refuse(
            "rope_theta", "more than 1"
        )
    original = "original_max_position_embeddings"
    trained = config.count(original, given.count(original, config.positions))
    kinds = _KINDS | ({"longrope": _longrope} if config.family.longrope else {})
    kind_key = given.spelling("rope_type", "type")
    if (stretch := kinds.get(str(given.get(kind_key, "default")))) is None:
        raise given.refuse(kind_key, one_of(kinds))
    if config.has("mrope_section"):  # It deals the pairs out to three positions, equal in text.
        given.unread -= {"mrope_section", "mrope_interleaved"}

    size = head_size if stretch is _proportional else _turned_size(config, given, head_size)
    rotary = stretch(_Unstretched(base, base ** -(np.arange(0, size, 2) / size), trained), given)
    given.refuse_unread()
    return rotary
