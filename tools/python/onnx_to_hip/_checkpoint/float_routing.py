"""How the float decoder chooses and weighs experts."""

import numpy as np

from .._types import Array
from .experts_config import Routing
from .float_math import sigmoid, softmax
from .parts import Moe

_RIVAL_GAP = 0.02


def _best(ranks: Array, count: int) -> Array:
    return np.argsort(-ranks, kind="stable")[:, :count]


def _within_groups(ranks: Array, routing: Routing) -> Array:
    by_group = ranks.reshape(len(ranks), routing.groups, -1)
    kept = _best(np.sort(by_group)[..., -2:].sum(axis=-1), routing.kept_groups)
    is_kept = (kept[..., None] == np.arange(routing.groups)).any(axis=1)
    return np.where(is_kept[..., None], by_group, -np.inf).reshape(ranks.shape)


def _mixer_shares(logits: Array, chosen: Array) -> Array:
    """Each is a softmax over the expert and its close rivals below it."""
    shares, left = [], np.ones(logits.shape, bool)
    for expert in chosen.T[..., None]:
        own = np.take_along_axis(logits, expert, axis=1)
        is_rival = left & (own - logits <= _RIVAL_GAP * np.maximum(np.abs(logits), own))
        shares.append(np.take_along_axis(softmax(np.where(is_rival, logits, -np.inf)), expert, 1))
        np.put_along_axis(left, expert, False, axis=1)
    return np.hstack(shares)


def route(logits: Array, moe: Moe) -> tuple[Array, Array]:
    """The chosen experts and their weights, each [tokens, k]."""
    routing = moe.routing
    scores = sigmoid(logits) if routing.is_sigmoid else softmax(logits)
    ranks = scores if routing.is_sigmoid else logits
    if moe.choice_bias:
        ranks = ranks + moe.choice_bias.read()
    chosen = _best(_within_groups(ranks, routing), int(moe.attributes["k"]))
    if moe.attributes.get("use_sparse_mixer"):
        return chosen, _mixer_shares(logits, chosen)
    shares = np.take_along_axis(scores, chosen, axis=1)
    if moe.attributes["normalize_routing_weights"]:
        shares /= shares.sum(axis=1, keepdims=True) + (routing.epsilon or np.finfo("f").tiny)
    return chosen, shares * routing.gain
