"""Finds a kernel's inner loops in its machine code, and the part of each that always matters."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from code_objects import Instruction

DOT_PRODUCT = r"v_(dual_)?dot2"
LENT_PRODUCT = r"v_(dot2c_f32_f16|fmac_f32)_dpp"  # RDNA2's stand-in for a matrix instruction.
MATRIX_PRODUCT = r"v_(wmma|mfma)_"
VECTOR_ALU = r"v_"
MEMORY_LOAD = r"(global|flat|buffer)_load"
LDS_LOAD = r"ds_(load|read)"
LDS_STORE = r"ds_(store|write)"
INDIRECT_JUMPS = ("s_setpc", "s_set_pc", "s_swappc", "s_swap_pc")

# Each basic block's neighbors. A block goes by the address of its first instruction.
Edges = dict[int, set[int]]


@dataclass
class Loop:
    """The operations of one trip, each counted once, whichever way the branches go."""

    whole: list[str]
    steady: list[str]  # Without the refill of the scale window.
    blocks: int

    def loads_in_flight(self) -> int:
        """The fewest that any of its waits leaves."""
        return min(int(wait.split()[1]) for wait in matching("await ", self.steady))


def matching(pattern: str, operations: Iterable[str]) -> list[str]:
    return list(filter(re.compile(pattern).match, operations))


def reach(start: int, edges: Edges, within: set[int]) -> set[int]:
    found, pending = {start}, [start]
    while pending:
        new = (edges[pending.pop()] & within) - found
        found |= new
        pending += new
    return found


class FlowGraph:
    def __init__(self, instructions: list[Instruction]) -> None:
        self.entry = instructions[0].address
        self.code: dict[int, list[str]] = {}
        self.after: Edges = {}
        targets = {instruction.target for instruction in instructions}
        block, ended, falls_through = self.entry, True, False
        for instruction in instructions:
            if ended or instruction.address in targets:
                if falls_through:
                    self.after[block].add(instruction.address)
                block = instruction.address
                self.code[block], self.after[block] = [], set()
            self.code[block] += instruction.operations
            operation = instruction.operations[0]
            if operation.startswith(INDIRECT_JUMPS):
                raise ValueError(f"cannot follow the jump at {instruction.address:#x}")
            if instruction.target is not None:
                self.after[block].add(instruction.target)
            falls_through = not operation.startswith(("s_branch", "s_endpgm"))
            ended = instruction.target is not None or not falls_through
        self.before: Edges = {block: set() for block in self.code}
        for block, successors in self.after.items():
            for successor in successors:
                self.before[successor].add(block)

    def operations(self, blocks: set[int]) -> list[str]:
        return [operation for block in sorted(blocks) for operation in self.code[block]]

    def circuit(self, block: int, within: set[int]) -> set[int]:
        """The blocks on any way from this one back to it."""
        found = reach(block, self.after, within) & reach(block, self.before, within)
        return found if self.before[block] & found else set()

    def innermost_loop(self, block: int) -> set[int]:
        """Without its entries, a loop falls apart into the loops that it holds."""
        loop: set[int] = set()
        within = set(self.code)
        while block in within and (inner := self.circuit(block, within)):
            loop, within = inner, inner - self.entries(inner)
        return loop

    def entries(self, loop: set[int]) -> set[int]:
        return {block for block in loop if self.before[block] - loop or block == self.entry}

    def without_refills(self, loop: set[int], products: set[int]) -> set[int]:
        """A refill is a stretch that a trip through all products can skip, and that copies from
        memory to LDS. Other stretches that can be skipped, such as the next loads, stay in."""
        first, needed = min(products), products | self.entries(loop)
        optional = {b for b in loop - needed if needed <= self.circuit(first, loop - {b})}
        neighbors = {block: self.after[block] | self.before[block] for block in optional}
        steady = set(loop)
        while optional:
            stretch = reach(min(optional), neighbors, optional)
            optional -= stretch
            operations = self.operations(stretch)
            if matching(MEMORY_LOAD, operations) and matching(LDS_STORE, operations):
                steady -= stretch
        return steady


def inner_loops(instructions: list[Instruction], product: str) -> list[Loop]:
    """The innermost loops that hold an operation of this pattern."""
    graph = FlowGraph(instructions)
    products = {block for block, code in graph.code.items() if matching(product, code)}
    loops = {frozenset(graph.innermost_loop(block)) for block in products}
    return [
        Loop(
            graph.operations(loop),
            graph.operations(graph.without_refills(loop, loop & products)),
            len(loop),
        )
        for loop in sorted((set(loop) for loop in loops if loop), key=min)
    ]
