"""A float MoE layer as both kinds of source describe it."""

from dataclasses import dataclass

from .._types import DType
from .tensors import Stack

Attributes = dict[str, int | float | str]


@dataclass(frozen=True)
class Fc:
    """One projection, whose rows are those of its parts in order.

    Rows are quantized on their own, so gate and up are only interleaved once they are small.
    """

    weights: tuple[Stack, ...]
    """Each is [experts, rows, columns]."""
    biases: tuple[Stack | None, ...] = ()
    """None at all, or for each part one of [experts, rows], where None stands for zeros."""
    interleave_halves: bool = False
    """The first half of the rows is the gate and the second is up, and they are to alternate."""
    mxfp4: tuple[Stack, Stack] | None = None
    """The blocks and the scales that the weights are decoded from."""

    @property
    def shape(self) -> tuple[int, int, int]:
        experts, rows, columns = self.weights[0].shape
        return experts, rows * len(self.weights), columns

    @property
    def has_bias(self) -> bool:
        return any(self.biases)


@dataclass(frozen=True)
class Layer:
    name: str
    dtype: DType
    """Of the activations, and so of the scales and biases."""
    fcs: tuple[Fc, ...]
    attributes: Attributes
    """Those that MoE and QMoE share. Any swiglu has fusion 1."""

    @property
    def experts(self) -> int:
        return self.fcs[1].shape[0]

    @property
    def hidden(self) -> int:
        return self.fcs[1].shape[1]

    @property
    def intermediate(self) -> int:
        return self.fcs[1].shape[2]

    @property
    def is_plain_softmax(self) -> bool:
        """Whether routing weights are a softmax over all experts, not only the chosen ones."""
        rules = ("normalize_routing_weights", "use_sparse_mixer")
        return not any(self.attributes.get(rule) for rule in rules)
