from .quantization_config import Quantization
from .safetensors_files import SafetensorsFiles
from .tensors import Tensor


def read_matrix(
    files: SafetensorsFiles, quantization: Quantization | None, name: str, rows: int, columns: int
) -> Tensor:
    return files.tensor(name, rows, columns)
