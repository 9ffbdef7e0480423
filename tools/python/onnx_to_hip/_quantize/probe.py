"""A short run of a checkpoint, to see what its matrices' inputs are like.

A few channels are up to a hundred times as strong as the rest, whatever the text. So random tokens
find those, and favour no language or subject.
"""

from collections.abc import Iterator

import numpy as np

from .._checkpoint.float_decoder import FloatDecoder
from .._checkpoint.parts import Decoder
from .._types import Array
from .weights import Inputs

_SEQUENCES, _LENGTH = 4, 64


def probe(decoder: Decoder) -> Iterator[Inputs]:
    """For each layer, and then for the head."""
    shares = np.random.default_rng(0).random((_SEQUENCES, _LENGTH))
    tokens = (shares**3 * decoder.config.vocabulary).astype(int)  # Lower ids are more common.
    seen: dict[str, Array] = {}
    for _ in FloatDecoder(decoder, seen.__setitem__).states(tokens):
        yield seen
        seen.clear()
