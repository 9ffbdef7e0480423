def view(
    capsule: object,
) -> tuple[int, tuple[int, int, int], tuple[int, ...], tuple[int, ...] | None]:
    """The address, type, shape and strides of a capsule's tensor.

    The capsule is not consumed, and keeps the memory alive.
    """

def export(
    owner: object,
    address: int,
    device: tuple[int, int],
    element: tuple[int, int, int],
    shape: tuple[int, ...],
) -> object:
    """A capsule of a dense tensor, which keeps its owner alive."""
