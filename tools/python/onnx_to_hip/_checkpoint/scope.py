"""The tensors whose names start alike, such as those of one layer."""

from dataclasses import dataclass, replace

from .config import DecoderConfig
from .parts import Linear, Norm
from .quantized_matrices import read_matrix
from .safetensors_files import SafetensorsFiles
from .tensors import Tensor


@dataclass(frozen=True)
class Scope:
    """It takes Llama's names, and knows the family's."""

    files: SafetensorsFiles
    config: DecoderConfig
    prefix: str

    def _name(self, word: str) -> str:
        return self.prefix + self.config.family.names.get(word, word)

    def below(self, word: str) -> "Scope":
        return replace(self, prefix=f"{self._name(word)}.")

    def tensor(self, word: str, *shape: int) -> Tensor:
        return self.files.tensor(self._name(word), *shape)

    def linear(self, word: str, rows: int, columns: int, bias: bool = False) -> Linear:
        biases = self.below(word).tensor("bias", rows) if bias else None
        name, quantization = f"{self._name(word)}.weight", self.config.quantization
        return Linear(read_matrix(self.files, quantization, name, rows, columns), biases)

    def output(self, word: str, columns: int, bias: bool = False) -> Linear:
        """A matrix whose result joins the residual."""
        linear, gain = (
            self.linear(word, self.config.hidden, columns, bias),
            self.config.residual_gain,
        )
        return Linear(linear.weight.times(gain), linear.bias and linear.bias.times(gain))

    def norm(self, word: str, size: int | None = None) -> Norm:
        scope, kind, size = self.below(word), self.config.family.norm, size or self.config.hidden
        gain = scope.tensor("weight", size)
        return Norm(
            gain.changed(lambda values: values + 1) if kind == "rms_from_one" else gain,
            self.config.epsilon,
            scope.tensor("bias", size) if kind == "layer" else None,
        )

    def leave_out(self, *words: str) -> None:
        starts = tuple(f"{self._name(word)}." for word in words)
        self.files.unread -= {name for name in self.files.unread if name.startswith(starts)}
