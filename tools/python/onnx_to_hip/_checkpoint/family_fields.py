"""The fields of a config.json, with the defaults of the family that it names."""

import re
from collections.abc import Mapping
from typing import Any

from .._messages import one_of
from .families import Family
from .fields import Fields

# A field that we do not read is refused if its name speaks of the mathematics, unless it is one
# that only training, the outputs, drafting or a choice of kernels goes by.
_MATHEMATICAL = re.compile(
    "(^|_)act|alibi|attention|attn|bias|cap|clamp|clip|embed|expert|gate|glu|head|layer|limit|"
    "logit|mlp|moe|multiplier|norm|parallel|position|residual|rope|rotary|rout|scal|sink|window|"
    "group|scoring|shared|topk"
)
_HARMLESS = re.compile(
    "^_|^output_|drop|loss|jitter|implementation|flash|(^|_)init|^max_window_layers$|_token_ids?$|"
    "(^|_)mtp_|^vocab_size_per_layer_input$"
)
_ON_BY_DEFAULT = ("is_causal", "norm_topk_prob", "use_rope", "scale_attn_weights")
_OF_THE_WHOLE = ("tie_word_embeddings", "quantization_config")
_FACTOR = re.compile("factor|multiplier|scal")


def _changes_the_result(key: str, value: object) -> bool:
    if key in _ON_BY_DEFAULT:
        return not value
    if _HARMLESS.search(key) or not _MATHEMATICAL.search(key):
        return False
    is_factor = type(value) in (int, float) and _FACTOR.search(key)
    return value != 1 if is_factor else bool(value)


class FamilyFields(Fields):
    """Of a model that also sees or hears, these are the fields of its text decoder."""

    def __init__(self, values: Mapping[str, Any], families: Mapping[str, Family]) -> None:
        outer = Fields(values)
        self.model_type = str(outer.get("model_type"))
        if self.model_type not in families:
            raise outer.refuse("model_type", one_of(families))
        self.family = families[self.model_type]
        self._outer = {key: outer.get(key) for key in _OF_THE_WHOLE if outer.get(key) is not None}
        if outer.get("text_config") is None:
            super().__init__(values)
        else:
            super().__init__({**outer.inner("text_config").values, **self._outer}, "text_config.")
        activations = self.family.fixed.get("hidden_activation", ("silu", "swish"))
        for key in ("hidden_act", "activation_function"):
            self.require(key, *activations)
        for key, implemented in self.family.fixed.items():
            self.require(key, *implemented)

    def _path(self, key: str) -> str:
        return key if key in self._outer else super()._path(key)

    def has(self, key: str) -> bool:
        return key in self.family.fields

    def get(self, key: str, default: object = None) -> Any:  # noqa: ANN401
        """The family's default comes before the caller's."""
        usual = self.family.fields.get(key)
        return super().get(key, default if usual is None else usual)

    def own_flag(self, key: str, otherwise: bool = False) -> bool:
        """Where the family has no such field, it stays unread."""
        return self.flag(key) if self.has(key) else otherwise

    def own_positive(self, key: str, otherwise: float = 1) -> float:
        return self.positive(key) if self.has(key) else otherwise

    def own_whole(self, key: str) -> int:
        return self.whole(key) if self.has(key) else 0

    def count_unless_null(self, key: str) -> int | None:
        """Here null is none, where an absent field is the default."""
        is_none = self.values.get(key, self.family.fields[key]) is None
        return None if is_none else self.count(key)

    @property
    def positions(self) -> int:
        return self.count("max_position_embeddings")

    def refuse_the_rest(self) -> None:
        for key in sorted(self.unread):
            if _changes_the_result(key, self.values[key]):
                reason = f"as it is not implemented for {self.model_type}"
                raise self.refuse(key, f"no such field, {reason}")
