"""The nodes of norms and of dense matrices."""

from collections.abc import Hashable, Sequence

from .._checkpoint.parts import Linear, Norm
from .._checkpoint.tensors import Codes, Tensor
from . import published
from .graph_builder import GraphBuilder
from .weights import dense_weights


def norm_of_sum(graph: GraphBuilder, at: str, norm: Norm, x: str, skip: str) -> tuple[str, str]:
    """Returns x + skip, normalized and as it is. The skip may be empty."""
    weights = [graph.floats(f"{at}/weight", norm.gain)]
    if norm.bias:
        weights.append(graph.floats(f"{at}/bias", norm.bias))
    operator = "LayerNormalization" if norm.bias else "SimplifiedLayerNormalization"
    if skip:
        total = f"{at}/output_3"
        graph.node(f"{at}/Skip{operator}", [x, skip, *weights], "", "", total, epsilon=norm.epsilon)
    else:
        total = x
        graph.node(f"{at}/{operator}", [x, *weights], epsilon=norm.epsilon, axis=-1, stash_type=1)
    return graph.rename_output(f"{at}/output_0"), total


def normalized(graph: GraphBuilder, at: str, norm: Norm | None, x: str) -> str:
    return norm_of_sum(graph, at, norm, x, "")[0] if norm else x


def _kept_codes(graph: GraphBuilder, matrix: Tensor) -> Codes | None:
    return matrix.codes if graph.recipe.keeps_codes else None


def _matmul(graph: GraphBuilder, at: str, parts: Sequence[Tensor], x: str) -> str:
    rows, columns = sum(part.shape[0] for part in parts), parts[0].shape[1]
    formats, form = graph.formats["dense matrices"], graph.recipe.dense(columns)
    if codes := _kept_codes(graph, parts[0]):
        kept, weights = published.dense_weights(parts, graph.dtype)
        form = kept.form
        formats.append(str(kept))
        graph.notes += kept.notes(graph.dtype)
        if (order := codes.read_order()) is not None:
            x = graph.node(f"{at}/Gather", [x, graph.constant(order, f"{at}/order")], axis=-1)
    else:
        weights = dense_weights(parts, form, graph.dtype, padded=True)
        formats.append(f"int{form.bits}")
    inputs = [x, *graph.add(at, weights)]
    if codes and codes.fp8_rows:
        return graph.node(f"{at}/MatMulBlockQuantizedFp8Weight", inputs, block_size=form.block_size)
    sizes = {"K": columns, "N": rows, "bits": form.bits, "block_size": form.block_size}
    return graph.node(f"{at}/MatMulNBits", inputs, **sizes)


def with_bias(graph: GraphBuilder, at: str, x: str, *parts: Linear) -> str:
    biases = [part.bias for part in parts if part.bias]
    return graph.node(f"{at}/Add", [x, graph.floats(f"{at}/bias", *biases)]) if biases else x


def _format_of(graph: GraphBuilder, part: Linear) -> Hashable:
    if not (codes := _kept_codes(graph, part.weight)):
        return bool(part.bias)
    order = codes.read_order()
    return bool(part.bias), codes.kind, codes.block, None if order is None else order.tobytes()


def can_join(graph: GraphBuilder, *parts: Linear) -> bool:
    return len({_format_of(graph, part) for part in parts}) == 1


def linear(graph: GraphBuilder, at: str, x: str, *parts: Linear) -> str:
    """The results side by side, of parts that can be joined."""
    return with_bias(graph, at, _matmul(graph, at, [part.weight for part in parts], x), *parts)


def linears(graph: GraphBuilder, at: str, x: str, *parts: Linear) -> list[str]:
    """Each part's result. A step is bound by launches, so those of one format share a node."""
    groups: dict[Hashable, list[Linear]] = {}
    for part in dict.fromkeys(parts):
        groups.setdefault(_format_of(graph, part), []).append(part)
    results: dict[Linear, str] = {}
    for number, group in enumerate(groups.values()):
        path, widths = f"{at}_{number}" if number else at, [one.weight.shape[0] for one in group]
        results |= zip(
            group, graph.split(path, linear(graph, path, x, *group), widths), strict=True
        )
    return [results[part] for part in parts]
