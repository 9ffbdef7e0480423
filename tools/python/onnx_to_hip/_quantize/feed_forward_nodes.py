"""The nodes of MLPs and of experts."""

from .._checkpoint.layer import Attributes, Fc, Layer
from .._checkpoint.parts import Mlp, Moe
from .._checkpoint.tensors import halves
from . import published, qmoe
from .compatibility import runtime_notes
from .dense_nodes import linear, linears
from .graph_builder import GraphBuilder
from .router_nodes import epsilon_share, route


def mlp(graph: GraphBuilder, at: str, part: Mlp, x: str, beside: str = "") -> str:
    """Its result is added to `beside`, if there is one."""
    parts = [part.gate, part.up, *([part.share] if part.share else [])]
    gate, up, *share = linears(graph, f"{at}/gate_up_proj", x, *parts)
    if part.activation == "geglu":
        gate = graph.node(f"{at}/act_fn/Gelu", [gate], approximate="tanh")
    else:
        gate = graph.node(f"{at}/act_fn/Mul", [gate, graph.node(f"{at}/act_fn/Sigmoid", [gate])])
    y = linear(graph, f"{at}/down_proj", graph.node(f"{at}/Mul", [gate, up]), part.down)
    if share:
        return graph.node(f"{at}/GatedAdd", [beside, y, graph.node(f"{at}/Sigmoid", share)])
    return graph.node(f"{at}/Add", [beside, y]) if beside else y


def _layer(graph: GraphBuilder, at: str, part: Moe) -> Layer:
    if not part.attributes.get("use_sparse_mixer"):
        return Layer(at, graph.dtype, part.fcs, part.attributes)
    # ONNX Runtime's CPU provider would ignore the mixer. With an FC3, it refuses the node.
    both, down = part.fcs
    gate, up = both.weights if len(both.weights) == 2 else halves(both.weights[0])
    attributes: Attributes = {**part.attributes, "activation_type": "silu", "swiglu_fusion": 0}
    return Layer(at, graph.dtype, (Fc((gate,)), down, Fc((up,))), attributes)


def _experts(graph: GraphBuilder, layer: Layer, x: str, ranks: str, scores: str) -> str:
    form, formats = graph.recipe.experts, graph.formats["experts"]
    if graph.recipe.keeps_codes and all(fc.mxfp4 for fc in layer.fcs):
        formats.append("MXFP4, as published")
        graph.notes.append(
            "the experts keep their MXFP4, which ONNX Runtime runs only on CUDA; "
            "--requantize gives them the format of --bits and --block-size"
        )
        attributes = qmoe.MXFP4_ATTRIBUTES
        fcs = [qmoe.mxfp4_weights(fc, layer.dtype) for fc in layer.fcs]
    elif graph.recipe.keeps_codes and (kept := published.survey_experts(layer.fcs, layer.dtype)):
        formats.append(str(kept))
        graph.notes += list(kept.notes(layer.dtype)) or runtime_notes(layer, kept.form)
        attributes = published.expert_attributes(kept, layer.fcs)
        fcs = [published.expert_weights(fc, kept) for fc in layer.fcs]
    else:
        qmoe.check_sizes(layer, form)
        formats.append(str(form))
        graph.notes += runtime_notes(layer, form)
        attributes = qmoe.integer_attributes(form)
        fcs = [qmoe.integer_weights(fc, form, layer.dtype) for fc in layer.fcs]
    for number, fc in enumerate(fcs, 1):
        graph.add(f"{layer.name}/fc{number}", fc)
    inputs = [x, ranks, *qmoe.weight_inputs(fcs, scores)]
    return graph.node(f"{layer.name}/QMoE", inputs, **(layer.attributes | attributes))


def moe(graph: GraphBuilder, at: str, part: Moe, x: str, routed: str) -> str:
    """The router sees `routed`, and the experts see x."""
    ranks, scores = route(graph, f"{at}/router", part, routed)
    y = _experts(graph, _layer(graph, at, part), x, ranks, scores)
    if part.routing.epsilon:
        share = epsilon_share(graph, f"{at}/share", part, ranks, scores, x)
        y = graph.node(f"{at}/share/Mul", [y, share])
    if part.routing.gain != 1:
        y = graph.node(f"{at}/Mul", [y, graph.number(part.routing.gain, "routed_scaling_factor")])
    return mlp(graph, f"{at}/shared_expert", part.shared, x, y) if part.shared else y
