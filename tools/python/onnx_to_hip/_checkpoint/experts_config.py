"""What config.json says of the experts and their routing."""

from dataclasses import dataclass

from .._messages import InputError
from .families import Family
from .family_fields import FamilyFields
from .layer import Attributes


@dataclass(frozen=True)
class Routing:
    """What QMoE's attributes do not say."""

    is_sigmoid: bool
    has_choice_bias: bool
    groups: int
    kept_groups: int
    """Experts are chosen from the groups whose best two have the highest scores."""
    epsilon: float
    gain: float


@dataclass(frozen=True)
class ExpertsConfig:
    family: Family
    count: int
    hidden: int
    intermediate: int
    attributes: Attributes
    """Those of QMoE, for the activation and the routing."""
    routing: Routing


def _groups(fields: FamilyFields, count: int, k: int) -> tuple[int, int]:
    if not fields.has("n_group"):
        return 1, 1
    groups, kept = fields.count("n_group"), fields.count("topk_group")
    if count % groups or (groups > 1 and count < 2 * groups):
        raise fields.refuse("n_group", f"equal groups of two or more of the {count} experts")
    if kept > groups or kept * (count // groups) < k:
        raise fields.refuse("topk_group", f"at most {groups} groups that hold {k} experts or more")
    return (1, 1) if kept == groups else (groups, kept)


def experts_config(fields: FamilyFields) -> ExpertsConfig:
    family = fields.family
    count = fields.count(fields.spelling("num_local_experts", "num_experts", "n_routed_experts"))
    hidden, intermediate = fields.count("hidden_size"), fields.count(family.expert_size)
    k = fields.count(fields.spelling("num_experts_per_tok", "experts_per_token", "top_k_experts"))
    if k > count:
        raise InputError(f"each token is to use {k} experts; expected at most {count}")
    is_mixer = family.routing == "sparse_mixer"
    normalizes = not is_mixer and fields.own_flag("norm_topk_prob", True)
    attributes: Attributes = {
        "activation_type": family.activation,
        "swiglu_fusion": 1,
        "k": k,
        "normalize_routing_weights": int(normalizes),
    }
    if is_mixer:
        attributes["use_sparse_mixer"] = 1
    if fields.has("swiglu_limit"):
        attributes["activation_alpha"] = fields.positive("swiglu_alpha")
        attributes["activation_beta"] = 1.0
        attributes["swiglu_limit"] = fields.positive("swiglu_limit")
    routing = Routing(
        family.routing == "sigmoid",
        bool(family.choice_bias) and fields.own_flag("use_expert_bias", True),
        *_groups(fields, count, k),
        epsilon=family.routing_epsilon if normalizes else 0,
        gain=fields.own_positive("routed_scaling_factor"),
    )
    return ExpertsConfig(family, count, hidden, intermediate, attributes, routing)
