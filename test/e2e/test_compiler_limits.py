"""A model past the limits is refused at once, and no small file costs unbounded time or memory."""

import os
import re
import resource
import subprocess

import pytest

from graphs import Graph

MEMORY, CPU_SECONDS = 768 << 20, 10
# A sanitizer reserves terabytes of addresses, and has its own allocator.
IS_SANITIZED = "-fsanitize" in os.environ.get("CFLAGS", "")


def capped(work, *flags, status=1, tool="onnx-to-hip"):
    def cap():
        if not IS_SANITIZED:
            resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
            resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))

    command = [work.tools.bin / tool, work.source, "-o", work.output, *flags]
    done = subprocess.run(
        command, capture_output=True, text=True, preexec_fn=cap, timeout=120, check=False
    )
    assert done.returncode == status, done.stderr
    assert work.output.exists() == (status == 0)
    return done.stderr


def write_mlir(work, text):
    work.source = work.folder / "model.mlir"
    work.source.write_text(text)


def field(number, content):
    """Protobuf's own writer refuses to nest deeply."""
    length, rest = bytearray(), len(content)
    while rest > 127:
        length.append(rest & 127 | 128)
        rest >>= 7
    return bytes([number << 3 | 2, *length, rest]) + content


def nested(numbers, count):
    content = b""
    for number in reversed(numbers * count):
        content = field(number, content)
    return content


GRAPH, NODE, ATTRIBUTE, SUBGRAPH, INPUT, TYPE, SEQUENCE, ELEMENT = 7, 1, 5, 6, 11, 2, 4, 1
GRAPHS = {
    "subgraphs": (lambda: nested([NODE, ATTRIBUTE, SUBGRAPH], 2000), "nested graphs and types"),
    "types": (lambda: field(INPUT, field(TYPE, nested([SEQUENCE, ELEMENT], 2000))), "nested"),
    "nodes": (lambda: field(NODE, b"") * 8_000_000, "over 2097152 nodes, names and other"),
    "inputs": (lambda: field(NODE, field(1, b"") * 30_000_000), "over 2097152"),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_file_that_would_exhaust_the_parser(work, name):
    graph, words = GRAPHS[name]
    work.source.write_bytes(field(GRAPH, graph()))
    assert words in capped(work)


@pytest.mark.parametrize("name", ["model.onnx", "model.mlir"])
def test_huge_file(work, name):
    work.source = work.folder / name
    work.source.touch()
    os.truncate(work.source, 1 << 33)
    assert f"size in bytes is {1 << 33}; expected at most" in capped(work)


def test_huge_tensor_without_data(work, rng):
    graph = Graph(rng, "float32")
    graph.case("y", "Sigmoid", graph.weight(1))
    graph.proto.initializer[0].dims[0] = 1 << 40
    graph.save(work.folder)
    assert f"holds 4 bytes; expected {4 << 40}" in capped(work)


def chain(rng, length, op, *constants):
    graph = Graph(rng, "float32")
    tensor, others = graph.input("x", ["n"]), [graph.constant(values) for values in constants]
    for _ in range(length - 1):
        tensor = graph.node(op, [tensor, *others])
    graph.case("y", op, tensor, *others)
    return graph


def test_too_many_nodes(work, rng):
    chain(rng, 16385, "Sigmoid").save(work.folder)
    assert "the number of nodes is 16385; expected at most 16384" in capped(work)
    capped(work, "--output=/graph/Sigmoid_9/output_0", status=0)


def test_too_many_outputs(work, rng):
    graph = chain(rng, 4097, "Sigmoid")
    for node in graph.proto.node[:-1]:
        graph.output(node.output[0])
    graph.save(work.folder)
    assert "the number of outputs is 4097; expected at most 4096" in capped(work)


def test_too_many_views(work, rng):
    graph = chain(rng, 3000, "Reshape", [-1])
    column = graph.constant([-1, 1])
    for node in graph.proto.node[::2]:
        node.input[1] = column
    graph.save(work.folder)
    assert "Reshape_256: error: the number of reshaped views of one tensor is 257" in capped(work)


def test_longest_shape_arithmetic_takes_linear_time(work, rng):
    graph = Graph(rng, "int64")
    size, one = graph.node("Shape", [graph.input("x", ["n"])]), graph.constant([1])
    for _ in range(16382):
        size = graph.node("Mul", [size, one])
    graph.case("y", "Add", size, one)
    graph.save(work.folder)
    capped(work, status=0)


def test_chain_of_shortcuts_is_broken_by_copies(work, rng):
    graph = chain(rng, 40, "Transpose")
    graph.proto.input[0].type.tensor_type.shape.dim.add(dim_param="m")
    graph.save(work.folder)
    work.compile("--emit=hip")
    assert work.output.read_text().count("hip.shortcut") == 38


def test_stack_does_not_grow_with_the_model(work, rng):
    def stack_slots(length):
        chain(rng, length, "Sigmoid").save(work.folder)
        work.compile("--emit=llvm")
        return re.findall("alloca .*", work.output.read_text())

    assert stack_slots(16) == stack_slots(160) != []


def aliases(count, uses):
    lines = [f"#a{i + 1} = [{', '.join([f'#a{i}'] * uses)}]" for i in range(count)]
    return "\n".join(["#a0 = 1", *lines, f"module attributes {{a.b = #a{count}}} {{}}"])


DEEP = 100_000
TEXTS = {
    "regions": ("module {" * DEEP + "}" * DEEP, "number of nested levels"),
    "arrays": ('// ]]\n#a = ["]", ' + "[" * DEEP, "number of nested levels"),
    "types": ("!a = " + "tuple<() -> i1, " * DEEP, "number of nested levels"),
    "affine": ("#a = affine_map<(d) -> (" + "-" * DEEP + "d)>", "number of nested levels"),
    "few regions": ("module {" * 101 + "}" * 101, "nested levels is 101; expected at most 100"),
    "aliases": (aliases(1000, 1), "number of nested levels"),
    "doubling": (aliases(60, 2), "aliases expand to over"),
}


@pytest.mark.parametrize("tool", ["onnx-to-hip", "hip-opt"])
@pytest.mark.parametrize("name", TEXTS)
def test_nested_mlir(work, name, tool):
    text, words = TEXTS[name]
    write_mlir(work, text)
    assert words in capped(work, tool=tool)


def splats(count, size, spelling='"c" {{value = dense<1> : {0}}} : {0}'):
    tensor = f"tensor<{size}xui8>"
    lines = [f"%c{i} = onnx.Constant {spelling.format(tensor)}" for i in range(count)]
    return "\n".join([f"func.func @main() -> {tensor} {{", *lines, f"return %c0 : {tensor} }}"])


def test_splats_count_together(work):
    for text in (splats(3, 1 << 28), splats(1, 3 << 28, "dense<1> : {0}")):
        write_mlir(work, text)
        assert f"splat constants so far is {3 << 28}; expected at most" in capped(work)


@pytest.mark.skipif(IS_SANITIZED, reason="memory cannot be capped under a sanitizer")
def test_out_of_memory(work):
    write_mlir(work, splats(1, 1 << 29))
    assert "error: out of memory" in capped(work)


@pytest.mark.parametrize("shared", ["constant", "input", "result"])
def test_time_does_not_grow_with_the_square_of_a_tensors_uses(work, rng, shared):
    seconds = []
    for count in (500, 4000):
        graph = Graph(rng, "float32")
        x = graph.input("x", ["n", 4])
        other = {"constant": graph.weight(4), "input": x, "result": graph.node("Sigmoid", [x])}
        for _ in range(count):
            x = graph.node("Add", [x, other[shared]])
        graph.output(x)
        graph.save(work.folder)
        before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
        work.compile()
        seconds.append(resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before)
    assert seconds[1] < 2 * 8 * seconds[0]
