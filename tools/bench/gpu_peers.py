"""Time the floor and the PyTorch peer of each cell in `hip-bench --csv` files, on the GPU at hand.

floor  The longer of two times: one kernel that streams the cell's active bytes from cold memory,
       and the layer's FLOPs at the measured rate of a dense float16 product.
torch  The whole layer on unquantized bfloat16 weights, compiled and replayed as a graph.

Needs PyTorch and Triton. Prints microseconds for one layer, as CSV. With --floor-only it takes
seconds, and prints each cell's own time and its ratio to the floor in place of the peer.
"""

import argparse
import csv
import statistics
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import torch
import triton
import triton.language as tl


class Model(NamedTuple):
    hidden: int
    inter: int
    experts: int
    top_k: int


class Cell(NamedTuple):
    file: str
    model: str
    tokens: int
    us: float
    active_mb: float


MODELS = {
    "gpt-oss-20b": Model(2880, 2880, 32, 4),
    "qwen3-30b-a3b": Model(2048, 768, 128, 8),
    "mixtral-8x7b": Model(4096, 14336, 8, 2),
    "gpt-oss-120b": Model(2880, 2880, 128, 4),
    "qwen3.5-35b-a3b": Model(2048, 512, 256, 8),
}
LAYERS = 8  # As in hip-bench: no weight is still cached when its turn comes again.


def replay_us(work: Callable[[], object], repeats: int = 15) -> float:
    work()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work()
    times: list[float] = []
    for _ in range(repeats):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        graph.replay()
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) * 1e3)
    return statistics.median(times)


@triton.jit  # type: ignore[untyped-decorator]
def read_all(source: tl.tensor, sink: tl.tensor, count: tl.tensor, tile: tl.constexpr) -> None:
    at = tl.program_id(0).to(tl.int64) * tile + tl.arange(0, tile)
    tl.store(sink + tl.program_id(0), tl.sum(tl.load(source + at, mask=at < count, other=0)))


@cache
def stream_us(megabytes: float) -> float:
    count = int(megabytes * 1e6) // 256 * 64
    buffers = torch.randint(1 << 30, (LAYERS, count), dtype=torch.int32, device="cuda")
    sink = torch.empty(count // 1024 + 1, dtype=torch.int32, device="cuda")

    def run(tile: int) -> None:
        for buffer in buffers:
            read_all[(triton.cdiv(count, tile),)](buffer, sink, count, tile, num_warps=8)

    return min(replay_us(partial(run, tile)) for tile in (4096, 8192, 16384)) / LAYERS


def dense_flops_per_us(products: int) -> float:
    a, b = torch.randn(2, 8192, 8192, dtype=torch.float16, device="cuda")
    return products * 2 * 8192**3 / replay_us(lambda: [a @ b.T for _ in range(products)])


def moe_layer(
    x: torch.Tensor, logits: torch.Tensor, fc1: torch.Tensor, fc2: torch.Tensor, top_k: int
) -> torch.Tensor:
    best, experts = logits.topk(top_k)
    sorted_experts, order = experts.flatten().sort()
    every_expert = torch.arange(len(fc1), device=x.device)
    ends = (sorted_experts[None] <= every_expert[:, None]).sum(1).int()
    gate, up = torch._grouped_mm(x[order // top_k], fc1.mT, ends).chunk(2, dim=1)
    rows = torch._grouped_mm(torch.nn.functional.silu(gate) * up, fc2.mT, ends)
    place = torch.empty_like(order).scatter_(0, order, torch.arange(len(order), device=x.device))
    return (rows[place].view(len(x), top_k, -1) * best.softmax(1)[..., None]).sum(1).to(x.dtype)


def torch_us(model: Model, tokens: int, fc1: torch.Tensor, fc2: torch.Tensor) -> float:
    torch.compiler.reset()
    layer = torch.compile(moe_layer, dynamic=False)
    x = torch.randn(tokens, model.hidden, dtype=torch.bfloat16, device="cuda")
    logits = torch.randn(LAYERS, tokens, model.experts, device="cuda")
    layers = list(zip(logits, fc1, fc2, strict=True))
    return replay_us(lambda: [layer(x, *each, model.top_k) for each in layers]) / LAYERS


def random_weights(*shape: int) -> torch.Tensor:
    return torch.empty(LAYERS, *shape, dtype=torch.bfloat16, device="cuda").normal_(std=0.02)


def read_cells(path: Path) -> Iterator[Cell]:
    """Several runs may share a file, so lines that are not cells are passed over."""
    for row in csv.reader(path.read_text().splitlines()):
        if len(row) > 3 and row[1].isdigit():
            yield Cell(path.stem, row[0], int(row[1]), float(row[2]), float(row[3]))


def model_of(name: str) -> Model:
    return MODELS.get(name) or Model(*map(int, name.split("x")))


def floor_us(cell: Cell, flops_per_us: float) -> float:
    hidden, inter, _, top_k = model_of(cell.model)
    return max(stream_us(cell.active_mb), 6 * hidden * inter * top_k * cell.tokens / flops_per_us)


def print_floors(cells: list[Cell], flops_per_us: float) -> None:
    print("model,tokens,floor_us,us,ratio,file")
    for cell in cells:
        floor = floor_us(cell, flops_per_us)
        figures = f"{floor:.1f},{cell.us:.1f},{cell.us / floor:.2f}"
        print(cell.model, cell.tokens, figures, cell.file, sep=",", flush=True)


def print_peers(cells: list[Cell], flops_per_us: float) -> None:
    print("model,tokens,floor_us,torch_us")
    for name, own_cells in groupby(cells, key=lambda cell: cell.model):
        hidden, inter, experts, _ = model = model_of(name)
        fc1 = random_weights(experts, 2 * inter, hidden)
        fc2 = random_weights(experts, hidden, inter)
        for cell in own_cells:
            floor, peer = floor_us(cell, flops_per_us), torch_us(model, cell.tokens, fc1, fc2)
            print(name, cell.tokens, f"{floor:.1f}", f"{peer:.1f}", sep=",", flush=True)
        del fc1, fc2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cells", type=Path, nargs="+", help="what hip-bench --csv printed")
    parser.add_argument("--floor-only", action="store_true", help="skip the slow-to-compile peer")
    args = parser.parse_args()
    cells = [cell for path in args.cells for cell in read_cells(path)]

    torch.manual_seed(0)
    rate = dense_flops_per_us(1)
    heading = f"# {torch.cuda.get_device_name()}: dense float16 {rate / 1e6:.0f} TFLOP/s in a burst"
    if args.floor_only:
        print(heading)
        print_floors(cells, rate)
    else:
        sustained = dense_flops_per_us(24)  # Reaches the power limit, as large cells do.
        print(f"{heading}, {sustained / 1e6:.0f} sustained")
        print_peers(cells, rate)


if __name__ == "__main__":
    main()
