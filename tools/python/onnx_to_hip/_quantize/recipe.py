"""The formats that weights are to get."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Format:
    bits: int
    block_size: int | None
    """None is one scale a row."""
    zero_points: Literal["none", "packed", "float16"] = "none"

    @property
    def codes_per_byte(self) -> int:
        return 8 // self.bits

    def __str__(self) -> str:
        scales = f"in blocks of {self.block_size}" if self.block_size else "with one scale a row"
        points = "" if self.zero_points == "none" else f", {self.zero_points} zero points"
        return f"int{self.bits} {scales}{points}"


@dataclass(frozen=True)
class Recipe:
    """For a whole decoder."""

    experts: Format
    dense_bits: int = 8
    type_name: str = "float16"
    context_length: int | Literal["whole", "economical"] = "economical"
    keeps_codes: bool = True
    """Weights that are quantized already stay as they are."""

    def dense(self, columns: int) -> Format:
        """The blocks divide a row if they can."""
        # Beside 4-bit experts, the error of 8 bits is too small to spend more scales on.
        sizes = (64, 32, 16) if self.dense_bits > self.experts.bits else (32, 16)
        return Format(self.dense_bits, next((size for size in sizes if columns % size == 0), 32))
